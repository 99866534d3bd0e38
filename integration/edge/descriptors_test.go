//go:build linux

package edge

import (
	"fmt"
	"net"
	"os"
	"path/filepath"
	"strings"
	"testing"

	"github.com/twmb/franz-go/pkg/kgo"

	"github.com/minnow/minnow/integration/harness"
)

func openSockets(t *testing.T, broker *harness.Broker) (count int) {
	t.Helper()
	paths, err := filepath.Glob(fmt.Sprintf("/proc/%d/fd/*", broker.PID()))
	harness.Must(t, err)
	for _, path := range paths {
		if target, _ := os.Readlink(path); strings.HasPrefix(target, "socket:") {
			count++
		}
	}
	return count
}

func TestStalledConsumersAndHTTPClientsLeaveDescriptorsForTheDisk(t *testing.T) {
	const consumers = 110
	limited := filepath.Join(t.TempDir(), "limited")
	harness.Must(t, os.WriteFile(limited, fmt.Appendf(nil, "#!/bin/sh\nulimit -n 256\nexec %q \"$@\"\n", harness.MinnowBinary(t)), 0o700))
	g := &target{t: t, httpAddress: harness.FreeAddress(t)}
	g.Broker = harness.StartMinnowBinary(t, limited, harness.SingleNode(t), "--durability", "os", "--http", g.httpAddress)
	g.CreateTopic(t, "old", consumers, nil)
	g.CreateTopic(t, "live", 1, nil)
	producer := g.Client(t, kgo.RecordPartitioner(kgo.ManualPartitioner()), kgo.ProducerBatchCompression(kgo.NoCompression()), kgo.RecordRetries(1))
	for partition := range int32(consumers) {
		harness.Must(t, producer.ProduceSync(harness.Context(t), &kgo.Record{Topic: "old", Partition: partition, Value: make([]byte, 900_000)}).FirstErr())
	}

	for partition := range int32(consumers) {
		fetch, socket := fetchFrom("old", 1), g.dial(g.Address)
		defer socket.Close()
		fetch.Topics[0].Partitions[0].Partition = partition
		stall(socket, frameOf(fetch), false)
		_, err := socket.Read(make([]byte, 1))
		harness.Must(t, err)
	}
	for range 200 {
		if socket, err := new(net.Dialer).DialContext(t.Context(), "tcp", g.httpAddress); err == nil {
			defer socket.Close()
		}
	}
	harness.Must(t, producer.ProduceSync(harness.Context(t), &kgo.Record{Topic: "live"}).FirstErr())
	if open, _ := os.ReadDir(fmt.Sprintf("/proc/%d/fd", g.PID())); len(open) > 240 {
		t.Errorf("%d of 256 descriptors are in use", len(open))
	}
}
