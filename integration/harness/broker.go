package harness

import (
	"context"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strings"
	"sync"

	"github.com/twmb/franz-go/pkg/kgo"
	"github.com/twmb/franz-go/pkg/kmsg"
)

// ClusterID is the cluster id of every Kafka that StartKafka formats.
const ClusterID = "bWlubm93LWV4YW1wbGUtMQ"

// Broker is a Minnow or Kafka process, and the means to start it again on the same address and data.
// Its Process is the latest incarnation.
type Broker struct {
	*Process
	Endpoint

	ID      int32
	DataDir string

	launch     func() *Process
	awaitReady func()
}

// Restart kills the broker with SIGKILL unless it has ended, starts it again, and returns when it is ready.
func (b *Broker) Restart() {
	b.t.Helper()
	b.relaunch()
	b.awaitReady()
}

func (b *Broker) relaunch() {
	b.t.Helper()
	b.Kill()
	if code := b.command.ProcessState.ExitCode(); code > 0 && !b.stopped {
		b.t.Fatalf("the broker had exited by itself, with code %d", code)
	}
	b.replaced = true
	b.Process = b.launch()
}

func (b *Broker) ready() *Broker {
	b.t.Helper()
	b.awaitReady()
	return b
}

// TestingKafka reports whether MINNOW_TEST_BROKER=kafka has put Apache Kafka in Minnow's place, which tells a fault of
// Minnow from a fault of the test.
func TestingKafka() bool { return os.Getenv("MINNOW_TEST_BROKER") == "kafka" }

// StartBroker starts the broker under test, on its default settings but for overrides. See TestingKafka.
func StartBroker(t T, overrides Properties) *Broker {
	t.Helper()
	if TestingKafka() {
		return StartKafka(t, SingleNode(t, Properties{"group.initial.rebalance.delay.ms": "0"}, overrides))
	}
	address, dataDir := FreeAddress(t), filepath.Join(t.TempDir(), "data")
	flags := []string{"--listen", address, "--data-dir", dataDir}
	for key, value := range overrides {
		flags = append(flags, "--set", key+"="+value)
	}
	return launchMinnow(t, MinnowBinary(t), &Broker{ID: 1, DataDir: dataDir, Endpoint: Endpoint{Address: address, Replicas: 1}}, flags).ready()
}

// StartNode starts the broker under test from properties, such as SingleNode's. See TestingKafka.
func StartNode(t T, properties Properties) *Broker {
	t.Helper()
	if TestingKafka() {
		return StartKafka(t, properties)
	}
	return StartMinnow(t, properties)
}

// StartMinnow starts Minnow from properties, such as SingleNode's, and further command-line flags.
func StartMinnow(t T, properties Properties, flags ...string) *Broker {
	t.Helper()
	return StartMinnowBinary(t, MinnowBinary(t), properties, flags...)
}

// StartMinnowBinary is StartMinnow for a binary from BuildMinnow.
func StartMinnowBinary(t T, binary string, properties Properties, flags ...string) *Broker {
	t.Helper()
	return launchMinnow(t, binary, properties.broker(t), append([]string{"--config", properties.File(t)}, flags...)).ready()
}

func launchMinnow(t T, binary string, broker *Broker, flags []string) *Broker {
	t.Helper()
	broker.launch = func() *Process {
		command := exec.Command(binary, append([]string{"serve", "--http", "off"}, flags...)...)
		// Minnow takes settings from the environment, and those of the developer's shell are not the test's.
		command.Env = slices.DeleteFunc(os.Environ(), func(variable string) bool { return strings.HasPrefix(variable, "MINNOW_") })
		return Start(t, command)
	}
	broker.awaitReady = func() { broker.Address, _, _ = strings.Cut(broker.AwaitLine("ready kafka="), " ") }
	broker.Process = broker.launch()
	return broker
}

// StartKafka formats a data directory and starts Apache Kafka from properties, such as SingleNode's.
// That takes several seconds, so share the broker between tests.
func StartKafka(t T, properties Properties) *Broker {
	t.Helper()
	return launchKafka(t, properties).ready()
}

func launchKafka(t T, properties Properties) *Broker {
	t.Helper()
	file := properties.File(t)
	Output(t, Tool(t, "storage", "format", "--cluster-id", ClusterID, "--config", file))
	broker := properties.broker(t)
	broker.launch = func() *Process { return Start(t, Java(t, nil, "kafka.Kafka", file)) }
	broker.awaitReady = func() { broker.Await(broker.listsItself) }
	broker.Process = broker.launch()
	return broker
}

func (b *Broker) listsItself() error {
	metadata, err := b.Metadata()
	if err == nil && !slices.ContainsFunc(metadata.Brokers, func(listed kmsg.MetadataResponseBroker) bool { return listed.NodeID == b.ID }) {
		return fmt.Errorf("broker %d does not list itself yet", b.ID)
	}
	return err
}

// Metadata returns this broker's own view of all brokers and topics.
func (b *Broker) Metadata() (*kmsg.MetadataResponse, error) {
	response, err := b.Ask(kmsg.NewPtrMetadataRequest())
	if err != nil {
		return nil, err
	}
	return response.(*kmsg.MetadataResponse), nil
}

// Ask sends request once, on a new connection, to this very broker.
func (b *Broker) Ask(request kmsg.Request) (kmsg.Response, error) {
	client, err := kgo.NewClient(append([]kgo.Opt{kgo.SeedBrokers(b.Address)}, b.Options...)...)
	if err != nil {
		return nil, err
	}
	defer client.Close()
	ctx, cancel := context.WithTimeout(context.Background(), WaitTimeout)
	defer cancel()
	return client.SeedBrokers()[0].Request(ctx, request)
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
