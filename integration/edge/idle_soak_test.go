//go:build linux && soak

package edge

import (
	"fmt"
	"os"
	"path/filepath"
	"testing"
	"time"

	"github.com/twmb/franz-go/pkg/kadm"
	"github.com/twmb/franz-go/pkg/kgo"

	"github.com/minnow/minnow/integration/harness"
)

// cpuTime is exact, where /proc/PID/stat counts in hundredths of a second.
func cpuTime(t *testing.T, broker *harness.Broker) (total time.Duration) {
	threads, err := filepath.Glob(fmt.Sprintf("/proc/%d/task/*/schedstat", broker.PID()))
	harness.Must(t, err)
	for _, thread := range threads {
		text, err := os.ReadFile(thread)
		harness.Must(t, err)
		var nanoseconds int64
		_, err = fmt.Sscan(string(text), &nanoseconds)
		harness.Must(t, err)
		total += time.Duration(nanoseconds)
	}
	return total
}

func TestAnIdleBrokerWritesNothing(t *testing.T) {
	// The first covers the checkpoint of what was written, and the second every periodic task.
	const warmUp, period = 75 * time.Second, 6 * time.Minute
	broker := startEdge(t, nil, "--http", harness.FreeAddress(t))
	broker.CreateTopic(t, "readings", 100, nil)
	broker.CreateTopic(t, "state", 4, harness.Properties{"cleanup.policy": "compact"})
	client := broker.Client(t, kgo.TransactionalID("site"))
	harness.Must(t, client.BeginTransaction())
	for number := range 1000 {
		key := fmt.Append(nil, number)
		harness.Must(t, client.ProduceSync(t.Context(), &kgo.Record{Topic: "readings", Key: key}, &kgo.Record{Topic: "state", Key: key}).FirstErr())
	}
	harness.Must(t, client.EndTransaction(t.Context(), kgo.TryCommit))
	var offsets kadm.Offsets
	offsets.AddOffset("readings", 0, 1, -1)
	harness.Must(t, kadm.NewClient(client).CommitAllOffsets(t.Context(), "readers", offsets))
	client.Close()

	<-time.After(warmUp)
	cpu, written := cpuTime(t, broker), procField(t, broker, "io", "write_bytes")
	<-time.After(period)
	t.Logf("in %v: %.4f%% of a core", period, 100*(cpuTime(t, broker)-cpu).Seconds()/period.Seconds())
	if more := procField(t, broker, "io", "write_bytes") - written; more > 0 || written == 0 {
		t.Errorf("%d bytes were written while idle, and %d before", more, written)
	}
}
