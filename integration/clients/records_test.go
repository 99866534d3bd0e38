package clients

import (
	"cmp"
	"encoding/json"
	"fmt"
	"slices"
	"strings"
	"testing"

	"github.com/twmb/franz-go/pkg/kgo"

	"github.com/minnow/minnow/integration/harness"
)

// compressibleBytes is a value size at which no client finds compression not worth the while.
const compressibleBytes = 500

// sampleRecords returns records of every shape. Those with a key that starts with "key-" have values that rise.
func sampleRecords(topic, label string, ordinary int) []record {
	at, none := position{Topic: topic}, [][2]string{}
	records := []record{
		{at, nil, new("no key"), none},
		{at, new("no value"), nil, none},
		{at, new("empty value"), new(""), none},
		{at, new("ключ"), new("小魚 🐟"), [][2]string{{"trace", "a1"}, {"où", "là"}}},
		{at, new("large"), new(strings.Repeat("larger than a block of any codec ", 5000)), none},
	}
	for i := range ordinary {
		value := fmt.Sprintf("%s %04d %s", label, i, strings.Repeat("x", compressibleBytes))
		records = append(records, record{at, new(fmt.Sprintf("key-%d", i%17)), &value, none})
	}
	return records
}

// content is a record's topic, key, value and headers as text.
func (r record) content() string {
	text, _ := json.Marshal([]any{r.Topic, r.Key, r.Value, append([][2]string{}, r.Headers...)})
	return string(text)
}

func (r record) String() string {
	return fmt.Sprintf("%d@%d %s", r.Partition, r.Offset, r.content())
}

// requireContents fails unless got and want hold the same records, wherever they are stored.
func requireContents(t *testing.T, what string, got, want []record) {
	t.Helper()
	contents := func(records []record) (lines []string) {
		for _, r := range records {
			lines = append(lines, r.content())
		}
		slices.Sort(lines)
		return lines
	}
	requireLines(t, what, contents(got), contents(want))
}

// requireSequences fails unless got and want hold the same records at the same offsets, in the same order in each partition.
func requireSequences(t *testing.T, what string, got, want []record) {
	t.Helper()
	sequences := func(records []record) (lines []string) {
		for _, r := range slices.SortedStableFunc(slices.Values(records), func(a, b record) int {
			return cmp.Or(cmp.Compare(a.Topic, b.Topic), cmp.Compare(a.Partition, b.Partition))
		}) {
			lines = append(lines, r.String())
		}
		return lines
	}
	requireLines(t, what, sequences(got), sequences(want))
}

func requireLines(t *testing.T, what string, got, want []string) {
	t.Helper()
	for i := range min(len(got), len(want)) {
		if got[i] != want[i] {
			t.Fatalf("%s: of %d records (want %d), number %d is\n%.200s\nwant\n%.200s", what, len(got), len(want), i, got[i], want[i])
		}
	}
	if len(got) != len(want) {
		t.Fatalf("%s: %d records, want %d", what, len(got), len(want))
	}
}

// requireSendOrder fails unless each partition has the ordinary records of sampleRecords in the order of their values.
func requireSendOrder(t *testing.T, stored []record) {
	t.Helper()
	last := map[position]string{}
	for _, r := range stored {
		if r.Key == nil || !strings.HasPrefix(*r.Key, "key-") {
			continue
		}
		partition := position{Topic: r.Topic, Partition: r.Partition}
		if *r.Value <= last[partition] {
			t.Fatalf("%.100s is stored after %.40q", r, last[partition])
		}
		last[partition] = *r.Value
	}
}

// requireCodec fails unless every record that is worth compressing is stored with codec.
func requireCodec(t *testing.T, stored []*kgo.Record, codec string) {
	t.Helper()
	for _, r := range stored {
		if got := allCodecs()[r.Attrs.CompressionType()]; got != codec && len(r.Value) >= compressibleBytes {
			t.Fatalf("%s-%d@%d is stored with the codec %s, want %s", r.Topic, r.Partition, r.Offset, got, codec)
		}
	}
}

// awaitRecords returns the records of topic once there are count of them: a producer with acks=0 does not wait for that.
func awaitRecords(t *testing.T, broker *harness.Broker, topic string, count int) (stored []*kgo.Record) {
	t.Helper()
	harness.Eventually(t, func() error {
		if stored = broker.ReadCommitted(t, topic); len(stored) < count {
			return fmt.Errorf("%s has %d records, want %d", topic, len(stored), count)
		}
		return nil
	})
	return stored
}
