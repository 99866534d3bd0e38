package node_test

import (
	"errors"
	"fmt"
	"slices"
	"strings"
	"sync/atomic"
	"testing"
	"time"

	"github.com/twmb/franz-go/pkg/kgo"
	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/minnow/minnow/broker/node/nodetest"
	"github.com/minnow/minnow/internal/platform/memfs"
	"github.com/minnow/minnow/metadata"
	"github.com/minnow/minnow/metadata/quorum"
	"github.com/minnow/minnow/protocol/batch"
	"github.com/minnow/minnow/protocol/errcode"
)

// compacting returns the settings of a broker whose topic "table" rolls with
// every batch of keyedWriter and is compacted at once, and then those given.
func compacting(more ...string) []string {
	return append([]string{
		"minnow.topics", "table:1", "log.cleanup.policy", "compact", "log.roll.ms", "1",
		"log.cleaner.backoff.ms", "1", "log.cleaner.min.cleanable.ratio", "0",
	}, more...)
}

// keyedWriter returns a function that produces records written as "key=value",
// or "key" for a tombstone, each call a second later by their timestamps.
func keyedWriter(t *testing.T, client *kgo.Client) func(records ...string) {
	timestamp := time.Now().Add(-time.Hour)
	return func(texts ...string) {
		t.Helper()
		timestamp = timestamp.Add(time.Second)
		var records []*kgo.Record
		for _, text := range texts {
			key, value, hasValue := strings.Cut(text, "=")
			record := &kgo.Record{Topic: "table", Key: []byte(key), Timestamp: timestamp}
			if hasValue {
				record.Value = []byte(value)
			}
			records = append(records, record)
		}
		if err := client.ProduceSync(t.Context(), records...).FirstErr(); err != nil {
			t.Fatal(err)
		}
	}
}

// wantTable waits until compaction has left as many records as are wanted, and
// reads them, as "offset:key=value", with a new client.
func wantTable(b *nodetest.Broker, want ...string) {
	b.T.Helper()
	w := b.Dial()
	nodetest.Eventually(b.T, "the topic is compacted", func() bool { return w.StoredRecords("table") == len(want) })
	var got []string
	for _, record := range nodetest.Consume(b.T, b.Client(kgo.ConsumeTopics("table")), len(want)) {
		got = append(got, strings.TrimSuffix(fmt.Sprintf("%d:%s=%s", record.Offset, record.Key, record.Value), "="))
	}
	if !slices.Equal(got, want) {
		b.T.Fatalf("got %v, want %v", got, want)
	}
}

func TestACompactedTopicShrinksToItsLatestRecords(t *testing.T) {
	b := nodetest.Start(t, compacting("log.cleaner.enable", "false")...)
	write := keyedWriter(t, b.Client(kgo.ProducerBatchCompression(kgo.ZstdCompression())))
	long := strings.Repeat("x", 200)
	write("a=1", "b="+long, "c=1")
	write("a=2", "c")
	write("end=1")
	wantTable(b, "0:a=1", "1:b="+long, "2:c=1", "3:a=2", "4:c", "5:end=1")

	b.Values["log.cleaner.enable"], b.Values["log.cleaner.delete.retention.ms"] = "true", "0"
	b.Restart()
	wantTable(b, "1:b="+long, "3:a=2", "4:c", "5:end=1")
	if codec := b.Dial().Stored("table")[0].Codec(); codec != batch.Zstd {
		t.Errorf("the rewritten batch is %s", codec)
	}
	write("end=2")
	b.Restart()
	wantTable(b, "1:b="+long, "3:a=2", "5:end=1", "6:end=2")
}

func TestCompactionTakesAbortedRecordsFromEveryReader(t *testing.T) {
	b := nodetest.Start(t, compacting()...)
	client := b.Client(kgo.TransactionalID("writer"))
	write := keyedWriter(t, client)
	for _, step := range []struct {
		record string
		end    kgo.TransactionEndTry
	}{{"a=committed", kgo.TryCommit}, {"a=aborted", kgo.TryAbort}, {"b=committed", kgo.TryCommit}} {
		if err := client.BeginTransaction(); err != nil {
			t.Fatal(err)
		}
		write(step.record)
		if err := client.EndTransaction(t.Context(), step.end); err != nil {
			t.Fatal(err)
		}
	}
	wantTable(b, "0:a=committed", "4:b=committed")
}

func TestAFailedCompactionLeavesThePartitionInService(t *testing.T) {
	disk := memfs.New()
	var attempts atomic.Int32
	disk.Intercept(func(op memfs.Op) error {
		if op.Kind == memfs.Write && strings.HasSuffix(op.Path, ".unfinished") {
			attempts.Add(1)
			return errors.New("no space left")
		}
		return nil
	})
	b := nodetest.StartOn(t, nodetest.InMemory(disk, quorum.NewMemory()), compacting()...)
	write := keyedWriter(t, b.Client())
	write("a=1", "a=2")
	write("a=3")
	nodetest.Eventually(t, "the failure is logged", func() bool { return strings.Contains(b.Log.String(), "no space left") })
	write("a=4")
	wantTable(b, "0:a=1", "1:a=2", "2:a=3", "3:a=4")
	if attempts.Load() != 1 {
		t.Errorf("%d attempts", attempts.Load())
	}
}

func TestOldCommitsLeaveTheOffsetsTopicLongBeforeItsSegmentIsFull(t *testing.T) {
	const commits = 400
	b := nodetest.Start(t, "minnow.topics", "orders:1", "offsets.topic.num.partitions", "1", "log.cleaner.backoff.ms", "1", "minnow.durability", "os")
	client := b.Client()
	note := strings.Repeat("x", 4000)
	for offset := range int64(commits) {
		request := kmsg.NewPtrOffsetCommitRequest()
		request.Group, request.Generation = "readers", -1
		request.Topics = []kmsg.OffsetCommitRequestTopic{{Topic: "orders", Partitions: []kmsg.OffsetCommitRequestTopicPartition{{Offset: offset, Metadata: &note}}}}
		response, err := request.RequestWith(t.Context(), client)
		if err != nil {
			t.Fatal(err)
		}
		nodetest.WantCode(t, response.Topics[0].Partitions[0].ErrorCode, errcode.None)
	}
	w := b.Dial()
	nodetest.Eventually(t, "the commits are compacted", func() bool { return w.StoredRecords(metadata.OffsetsTopic) < commits/2 })

	b.Restart()
	request := kmsg.NewPtrOffsetFetchRequest()
	request.Group = "readers"
	response, err := request.RequestWith(t.Context(), b.Client())
	if err != nil || len(response.Topics) != 1 || response.Topics[0].Partitions[0].Offset != commits-1 {
		t.Fatalf("got %+v, error %v", response, err)
	}
}
