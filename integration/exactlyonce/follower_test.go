package exactlyonce

import (
	"fmt"
	"testing"

	"github.com/twmb/franz-go/pkg/kgo"

	"github.com/minnow/minnow/integration/harness"
)

// follower reads the committed records of a topic while they are written, across restarts of the broker.
type follower struct {
	topic   string
	client  *kgo.Client
	records []*kgo.Record
}

func follow(t *testing.T, broker *harness.Broker, topic string) *follower {
	t.Helper()
	return &follower{topic: topic, client: broker.Client(t, kgo.ConsumeTopics(topic), kgo.FetchIsolationLevel(kgo.ReadCommitted()))}
}

// count returns how many records have arrived so far.
func (f *follower) count() int {
	// Errors are those of a broker that is down, or show as records that never arrive.
	f.records = append(f.records, f.client.PollFetches(nil).Records()...) //nolint:staticcheck // A nil context is how franz-go polls without waiting.
	return len(f.records)
}

// await waits until writer has brought the topic to count records.
func (f *follower) await(writer *harness.Process, count int) {
	writer.Await(func() error {
		if f.count() < count {
			return fmt.Errorf("%s has %d committed records, want %d", f.topic, len(f.records), count)
		}
		return nil
	})
}

// requireCounting fails unless the values are the numbers from first upwards.
func requireCounting(t *testing.T, what string, values []string, first int) {
	t.Helper()
	for i, value := range values {
		if value != fmt.Sprint(first+i) {
			t.Fatalf("%s: value %d of %d is %q, want %d", what, i, len(values), value, first+i)
		}
	}
}

func valuesOf(records []*kgo.Record) (values []string) {
	for _, record := range records {
		values = append(values, string(record.Value))
	}
	return values
}
