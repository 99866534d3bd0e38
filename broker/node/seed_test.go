package node_test

import (
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	"github.com/twmb/franz-go/pkg/kgo"

	"github.com/minnow/minnow/broker/node/nodetest"
)

func seedFile(t *testing.T, content string) string {
	t.Helper()
	path := filepath.Join(t.TempDir(), "seed.yaml")
	if err := os.WriteFile(path, []byte(content), 0o600); err != nil {
		t.Fatal(err)
	}
	return path
}

func TestSeededRecordsAreThereAtTheFirstRequestAndOnlyOnce(t *testing.T) {
	const file = `
topics:
  - name: orders
    configs: {cleanup.policy: compact, compression.type: zstd, max.message.bytes: 200}
    records:
      - {key: a, value: {id: 1}, headers: {source: seed}, timestamp: 1700000000123}
      - {key: b, value: null}
      - {key: c, value: %[1]s}
      - {key: d, value: %[1]s}
`
	long := strings.Repeat("x", 100)
	b := nodetest.Start(t, "minnow.seed", seedFile(t, fmt.Sprintf(file, long)), "minnow.topics", "orders:1,prices:1:1:compact")
	for range 2 {
		if got := b.Dial().Fetch(nodetest.FetchRequest("orders", 0))[0].HighWatermark; got != 4 {
			t.Fatalf("the high watermark is %d, want 4", got)
		}
		b.Restart()
	}
	records := nodetest.Consume(t, b.Client(kgo.ConsumeTopics("orders")), 4)
	if first := records[0]; fmt.Sprintf("%s %s %s %d", first.Key, first.Value, first.Headers, first.Timestamp.UnixMilli()) != `a {"id":1} [{source seed}] 1700000000123` {
		t.Errorf("the first record is %+v", first)
	}
	if records[1].Value != nil || string(records[3].Value) != long {
		t.Errorf("the values are %q and %q", records[1].Value, records[3].Value)
	}
	for _, name := range []string{"orders", "prices"} {
		if got := b.Image().Topic(name).Configs["cleanup.policy"]; got != "compact" {
			t.Errorf("the cleanup.policy of %s is %q", name, got)
		}
	}
}

func TestEachLeaderOfAClusterSeedsItsOwnPartitions(t *testing.T) {
	const file = "topics: [{name: seeded, partitions: 3, replicas: 3, records: [{value: a}, {value: b}, {value: c}, {value: d}]}]"
	c := nodetest.FormCluster(t, "minnow.seed", seedFile(t, file))
	for index, want := range [][]string{{"a", "d"}, {"b"}, {"c"}} {
		leader := c.Brokers[c.Brokers[1].Image().Topic("seeded").Partitions[index].Leader]
		if got := nodetest.ValuesOf(t, leader.Dial().Fetch(nodetest.FetchRequest("seeded", 0, 0, 0))[index].RecordBatches); !slices.Equal(got, want) {
			t.Errorf("partition %d has %q, want %q", index, got, want)
		}
	}
}

func TestSeedingThatWasCutShortIsCompleted(t *testing.T) {
	// Each record fills a batch. The shorter file leaves the log as a kill after the second would.
	file := func(letters ...string) string {
		text := "topics:\n- name: t\n  records:\n"
		for _, letter := range letters {
			text += "  - value: " + strings.Repeat(letter, 10_000) + "\n"
		}
		return text
	}
	path := seedFile(t, file("a", "b"))
	b := nodetest.Start(t, "minnow.seed", path)
	for _, step := range []struct {
		file    string
		wantEnd int64
	}{{file("a", "x", "c"), 2}, {file("a", "b", "c", "d"), 4}, {file("a", "b", "c", "d"), 4}} {
		if err := os.WriteFile(path, []byte(step.file), 0o600); err != nil {
			t.Fatal(err)
		}
		b.Restart()
		if got := b.Dial().Fetch(nodetest.FetchRequest("t", 0))[0].HighWatermark; got != step.wantEnd {
			t.Fatalf("the high watermark is %d, want %d", got, step.wantEnd)
		}
	}
}
