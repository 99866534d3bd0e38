package harness

import (
	"context"
	"errors"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strings"
	"sync"
	"time"

	"github.com/twmb/franz-go/pkg/kgo"
	"github.com/twmb/franz-go/pkg/kmsg"
)

// ClusterID is the cluster id of every Kafka that StartKafka formats.
const ClusterID = "bWlubm93LWV4YW1wbGUtMQ"

// Broker is a Minnow or Kafka process, and the means to start it again on the same address and data.
// Its Process is the latest incarnation.
type Broker struct {
	*Process

	Address string
	DataDir string

	start func() *Process
}

// Restart kills the broker with SIGKILL unless it has ended, starts it again, and returns when it is ready.
func (b *Broker) Restart() {
	b.t.Helper()
	b.Kill()
	if code := b.command.ProcessState.ExitCode(); code > 0 && !b.stopped {
		b.t.Fatalf("the broker had exited by itself, with code %d", code)
	}
	b.replaced = true
	b.Process = b.start()
}

// StartBroker starts the broker under test. That is Minnow, on its default settings but for overrides. To tell a fault
// of Minnow from a fault of the test, set MINNOW_TEST_BROKER=kafka, and it is Apache Kafka.
func StartBroker(t T, overrides Properties) *Broker {
	t.Helper()
	if os.Getenv("MINNOW_TEST_BROKER") == "kafka" {
		return StartKafka(t, SingleNode(t, Properties{"group.initial.rebalance.delay.ms": "0"}, overrides))
	}
	address, dataDir := FreeAddress(t), filepath.Join(t.TempDir(), "data")
	flags := []string{"--listen", address, "--data-dir", dataDir}
	for key, value := range overrides {
		flags = append(flags, "--set", key+"="+value)
	}
	return startMinnow(t, MinnowBinary(t), dataDir, flags)
}

// StartMinnow starts Minnow from properties, such as SingleNode's, and further command-line flags.
func StartMinnow(t T, properties Properties, flags ...string) *Broker {
	t.Helper()
	return StartMinnowBinary(t, MinnowBinary(t), properties, flags...)
}

// StartMinnowBinary is StartMinnow for a binary from BuildMinnow.
func StartMinnowBinary(t T, binary string, properties Properties, flags ...string) *Broker {
	t.Helper()
	return startMinnow(t, binary, properties["log.dirs"], append([]string{"--config", properties.File(t)}, flags...))
}

func startMinnow(t T, binary, dataDir string, flags []string) *Broker {
	t.Helper()
	broker := &Broker{DataDir: dataDir}
	broker.start = func() *Process {
		t.Helper()
		command := exec.Command(binary, append([]string{"serve", "--http", "off"}, flags...)...)
		// Minnow takes settings from the environment, and those of the developer's shell are not the test's.
		command.Env = slices.DeleteFunc(os.Environ(), func(variable string) bool { return strings.HasPrefix(variable, "MINNOW_") })
		process := Start(t, command)
		broker.Address, _, _ = strings.Cut(process.AwaitLine("ready kafka="), " ")
		return process
	}
	broker.Process = broker.start()
	return broker
}

// StartKafka formats a data directory and starts Apache Kafka from properties, such as SingleNode's.
// That takes several seconds, so share the broker between tests.
func StartKafka(t T, properties Properties) *Broker {
	t.Helper()
	file := properties.File(t)
	Output(t, Tool(t, "storage", "format", "--cluster-id", ClusterID, "--config", file))
	broker := &Broker{Address: properties.clientAddress(), DataDir: properties["log.dirs"]}
	broker.start = func() *Process {
		t.Helper()
		process := Start(t, Java(t, nil, "kafka.Kafka", file))
		process.Await(func() error { return listsABroker(broker.Address) })
		return process
	}
	broker.Process = broker.start()
	return broker
}

func listsABroker(address string) error {
	client, err := kgo.NewClient(kgo.SeedBrokers(address))
	if err != nil {
		return err
	}
	defer client.Close()
	ctx, cancel := context.WithTimeout(context.Background(), 5*time.Second)
	defer cancel()
	response, err := kmsg.NewPtrMetadataRequest().RequestWith(ctx, client)
	if err == nil && len(response.Brokers) == 0 {
		return errors.New("the broker does not list itself yet")
	}
	return err
}

// built remembers the one build of Minnow that all tests of a test binary use.
var built struct { //nolint:gochecknoglobals // Tests have nothing else in common to keep it in.
	sync.Mutex
	path string
}

// MinnowBinary returns the path of the minnow command, built from this checkout.
func MinnowBinary(t T) string {
	t.Helper()
	built.Lock()
	defer built.Unlock()
	if built.path == "" {
		path := filepath.Join(Root(t), ".cache", "bin", "minnow")
		defer lockFile(t, path+".lock")()
		BuildMinnow(t, path)
		built.path = path
	}
	return built.path
}

// BuildMinnow builds the minnow command at path, with further flags for go build.
func BuildMinnow(t T, path string, flags ...string) {
	t.Helper()
	arguments := append(append([]string{"build", "-o", path}, flags...), "./cmd/minnow")
	command := exec.Command("go", arguments...)
	command.Dir = Root(t)
	fetch(t, command)
}
