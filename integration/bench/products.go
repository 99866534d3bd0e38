//go:build linux

package main

import (
	"fmt"
	"net"
	"os"
	"os/exec"
	"path/filepath"
	"strconv"
	"strings"
	"time"

	"github.com/minnow/minnow/integration/harness"
)

// The columns of the table.
const (
	minnow = "Minnow"
	kafka  = "Kafka 4.4"
	kfake  = "kfake"
	limit  = "Bare server"
)

// durability is what an acknowledgement means.
type durability int

const (
	asShipped durability = iota
	// defaultDurability is asShipped, except that Kafka removes deleted topics at once, as in the modes below.
	defaultDurability
	cached
	fsynced
)

// product is a broker that can be measured.
type product struct {
	name string
	// prepare does what comes before a node's first launch, and returns the maker of its command.
	prepare func(t harness.T, properties harness.Properties, mode durability) func() *exec.Cmd
}

// newProduct takes a name that parseOptions has passed.
func newProduct(t harness.T, name, minnowBinary string) product {
	switch name {
	case "kafka":
		return product{kafka, prepareKafka}
	case "kfake":
		return product{kfake, kfakeAt(build(t, filepath.Join(harness.Root(t), "integration"), "./bench/kfake"))}
	}
	if minnowBinary == "" {
		minnowBinary = build(t, harness.Root(t), "./cmd/minnow")
	}
	return product{minnow, minnowAt(minnowBinary)}
}

// build compiles a command as a release would.
func build(t harness.T, module, path string) string {
	binary := filepath.Join(t.TempDir(), filepath.Base(path))
	command := exec.Command("go", "build", "-ldflags=-s -w", "-o", binary, path)
	command.Dir, command.Env = module, append(os.Environ(), "CGO_ENABLED=0")
	harness.Start(t, command).WaitUpTo(time.Hour)
	return binary
}

func minnowAt(binary string) func(harness.T, harness.Properties, durability) func() *exec.Cmd {
	return func(t harness.T, properties harness.Properties, mode durability) func() *exec.Cmd {
		if !strings.Contains(properties["controller.quorum.voters"], ",") {
			// A lone Minnow needs no controller listener. With one, it first waits for any old peers to connect.
			properties = harness.Properties{"listeners": "PLAINTEXT://" + addressOf(properties, "PLAINTEXT"), "log.dirs": properties["log.dirs"]}
		}
		arguments := []string{"--http", harness.FreeAddress(t), "--config", properties.File(t)}
		if level := map[durability]string{cached: "os", fsynced: "sync"}[mode]; level != "" {
			arguments = append(arguments, "--durability", level)
		}
		return func() *exec.Cmd { return exec.Command(binary, arguments...) }
	}
}

func prepareKafka(t harness.T, properties harness.Properties, mode durability) func() *exec.Cmd {
	if mode != asShipped {
		// The others free a deleted topic's page cache at once. Kafka polls at this interval, so 0 would wake it every millisecond.
		properties["log.segment.delete.delay.ms"] = "100"
	}
	if mode == fsynced {
		properties["log.flush.interval.messages"] = "1"
	}
	file := properties.File(t)
	harness.Output(t, harness.Tool(t, "storage", "format", "--cluster-id", harness.ClusterID, "--config", file))
	// These are the options of Kafka's own start script.
	options := []string{
		"-server", "-Xms1G", "-Xmx1G", "-XX:+UseG1GC", "-XX:MaxGCPauseMillis=20", "-XX:InitiatingHeapOccupancyPercent=35",
		"-XX:+ExplicitGCInvokesConcurrent", "-XX:MaxInlineLevel=15",
	}
	return func() *exec.Cmd { return harness.JavaWith(t, options, nil, "kafka.Kafka", file) }
}

func kfakeAt(binary string) func(harness.T, harness.Properties, durability) func() *exec.Cmd {
	return func(_ harness.T, properties harness.Properties, mode durability) func() *exec.Cmd {
		_, port, _ := net.SplitHostPort(addressOf(properties, "PLAINTEXT"))
		return func() *exec.Cmd {
			return exec.Command(binary, "-port", port, "-data-dir", properties["log.dirs"], "-sync="+strconv.FormatBool(mode == fsynced))
		}
	}
}

func addressOf(properties harness.Properties, listener string) string {
	_, address, _ := strings.Cut(properties["listeners"], listener+"://")
	address, _, _ = strings.Cut(address, ",")
	return address
}

// deployment is one product's nodes.
type deployment struct {
	t         harness.T
	name      string
	addresses []string
	commands  []func() *exec.Cmd
	processes []*harness.Process
	// launched is when the nodes were last started.
	launched time.Time
	topics   int
}

// deploy starts a lone broker or a cluster, and returns when the first node lists all.
func (p product) deploy(t harness.T, size int, mode durability) *deployment {
	d := &deployment{t: t, name: p.name}
	var nodes []harness.Properties
	var voters []string
	for id := 1; id <= size; id++ {
		nodes = append(nodes, harness.SingleNode(t, harness.Properties{"node.id": strconv.Itoa(id)}))
		voters = append(voters, fmt.Sprintf("%d@%s", id, addressOf(nodes[id-1], "CONTROLLER")))
	}
	for _, properties := range nodes {
		properties["controller.quorum.voters"] = strings.Join(voters, ",")
		d.addresses = append(d.addresses, addressOf(properties, "PLAINTEXT"))
		d.commands = append(d.commands, p.prepare(t, properties, mode))
	}
	d.launch()
	return d
}

func (d *deployment) launch() {
	commands := make([]*exec.Cmd, len(d.commands))
	for i, makeCommand := range d.commands {
		commands[i] = makeCommand()
	}
	d.processes, d.launched = nil, time.Now()
	for _, command := range commands {
		d.processes = append(d.processes, harness.Start(d.t, command))
	}
	d.await(func() error {
		metadata, err := askMetadata(d.addresses[0])
		if err == nil && len(metadata.Brokers) < len(d.addresses) {
			err = fmt.Errorf("%d brokers are listed", len(metadata.Brokers))
		}
		return err
	})
}

func (d *deployment) kill() {
	for _, process := range d.processes {
		process.Kill()
	}
}

// await looks often at first, to time what is quick, and then seldom, to leave the cores to what is slow.
func (d *deployment) await(check func() error) {
	for start := time.Now(); ; time.Sleep(min(max(time.Since(start)/50, 200*time.Microsecond), 100*time.Millisecond)) {
		err := check()
		if err == nil {
			return
		}
		if d.processes[0].Exited() || time.Since(start) > 3*harness.WaitTimeout {
			d.t.Fatalf("%s: %v", d.name, err)
		}
	}
}
