package replica_test

import (
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	"github.com/twmb/franz-go/pkg/kgo"
	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/minnow/minnow/broker/node/nodetest"
	"github.com/minnow/minnow/protocol/batch"
	"github.com/minnow/minnow/protocol/errcode"
)

// nearest lets a test read what a follower holds.
func nearest(more ...string) []string {
	return append([]string{"replica.selector.class", "org.apache.kafka.common.replica.RackAwareReplicaSelector"}, more...)
}

func produceWith(w *nodetest.Wire, acks int16, timeoutMillis int32, value string) kmsg.ProduceResponseTopicPartition {
	w.T.Helper()
	request := nodetest.ProduceRequest("t", 0, nodetest.BatchOf(batch.Plain(), value))
	request.Acks, request.TimeoutMillis = acks, timeoutMillis
	return nodetest.Ask[*kmsg.ProduceResponse](w, request).Topics[0].Partitions[0]
}

func latestOffset(w *nodetest.Wire) kmsg.ListOffsetsResponseTopicPartition {
	w.T.Helper()
	return w.ListOffset(7, 0, -1)
}

func segments(b *nodetest.Broker) []string {
	segments, _ := filepath.Glob(filepath.Join(b.Values["log.dirs"], "partitions", "*", "*.log"))
	return segments
}

func damageFirstRecord(b *nodetest.Broker) {
	b.T.Helper()
	segment, err := os.OpenFile(segments(b)[0], os.O_WRONLY, 0)
	if err != nil {
		b.T.Fatal(err)
	}
	if _, err := segment.WriteAt([]byte("!"), batch.HeaderSize+8); err != nil || segment.Close() != nil {
		b.T.Fatal(err)
	}
}

func TestRecordIsCommittedOnlyWhenEveryInSyncReplicaHasIt(t *testing.T) {
	c := nodetest.StartCluster(t)
	c.CreateTopic([]int32{1, 2, 3})
	w := c.Brokers[1].Dial()
	w.MustProduce("t", 0, "a")
	resume := c.Stall(3)
	nodetest.WantCode(t, produceWith(w, 1, 60_000, "b").ErrorCode, errcode.None)
	if result := produceWith(w, -1, 20, "c"); result.ErrorCode != errcode.RequestTimedOut || result.BaseOffset != 2 {
		t.Fatalf("got %+v", result)
	}
	if result := w.Fetch(nodetest.FetchRequest("t", 2))[0]; result.ErrorCode != errcode.None || result.HighWatermark != 1 || len(result.RecordBatches) > 0 {
		t.Fatalf("above the high watermark a consumer got %+v", result)
	}
	resume()
	w.AwaitValues(0, "a", "b", "c")

	misdirected := nodetest.Ask[*kmsg.ProduceResponse](c.Brokers[2].Dial(), nodetest.ProduceRequest("t", 0, nodetest.BatchOf(batch.Plain(), "d")))
	result := misdirected.Topics[0].Partitions[0]
	if nodetest.WantCode(t, result.ErrorCode, errcode.NotLeaderForPartition); result.CurrentLeader.LeaderID != 1 || misdirected.Brokers[0].NodeID != 1 {
		t.Fatalf("a follower answered %+v", misdirected)
	}
}

func TestLaggingFollowersLeaveTheISRAndComeBack(t *testing.T) {
	c := nodetest.StartCluster(t, "replica.lag.time.max.ms", "600", "replica.fetch.wait.max.ms", "50")
	c.CreateTopic([]int32{1, 2, 3}, "min.insync.replicas", "2")
	resume := c.Stall(2, 3)
	nodetest.WantCode(t, produceWith(c.Brokers[1].Dial(), 1, 60_000, "a").ErrorCode, errcode.None)
	w := c.AwaitState(1, 1)
	if result := produceWith(w, -1, 60_000, "refused"); result.ErrorCode != errcode.NotEnoughReplicas || result.BaseOffset != -1 {
		t.Fatalf("got %+v", result)
	}
	if got := latestOffset(w).Offset; got != 0 {
		t.Fatalf("the high watermark moved to %d with too few replicas", got)
	}
	resume()
	c.AwaitState(1, 1, 2, 3).AwaitValues(0, "a")
}

func TestOldLeaderFailsItsWaitersAndDropsWhatWasNeverCommitted(t *testing.T) {
	c := nodetest.StartCluster(t, nearest()...)
	c.CreateTopic([]int32{1, 2, 3})
	old := c.Brokers[1].Dial()
	old.MustProduce("t", 0, "a")
	resume := c.Stall(2, 3)
	nodetest.WantCode(t, produceWith(old, 1, 60_000, "lost").ErrorCode, errcode.None)
	pending := nodetest.ProduceRequest("t", 0, nodetest.BatchOf(batch.Plain(), "lost too"))
	old.Send(pending)
	c.Stop(1)
	if response, err := old.Receive(pending); err == nil && nodetest.ProduceCode(response.(*kmsg.ProduceResponse)) == errcode.None {
		t.Fatal("a record that no follower has was acknowledged")
	}
	resume()
	c.AwaitState(2, 2, 3).MustProduce("t", 0, "b")
	c.Brokers[1].Start()
	c.AwaitState(2, 1, 2, 3)
	c.Brokers[1].Dial().AwaitValues(0, "a", "b")
}

func TestNewLeaderWithholdsTheLatestOffsetUntilItIsSure(t *testing.T) {
	c := nodetest.StartCluster(t, "replica.fetch.wait.max.ms", "20000")
	c.CreateTopic([]int32{1, 2, 3})
	// The followers' next fetches wait, so they never hear that this is committed.
	c.Brokers[1].Dial().MustProduce("t", 0, "a")
	resume := c.Stall(2, 3)
	c.Stop(1)
	w := c.AwaitState(2, 2, 3)
	nodetest.WantCode(t, latestOffset(w).ErrorCode, errcode.OffsetNotAvailable)
	nodetest.WantCode(t, w.ListOffset(4, 0, -1).ErrorCode, errcode.LeaderNotAvailable)
	nodetest.WantCode(t, w.ListOffset(7, 0, 0).ErrorCode, errcode.OffsetNotAvailable)
	nodetest.WantCode(t, w.ListOffset(7, 0, -2).ErrorCode, errcode.None)
	resume()
	nodetest.Eventually(t, "the latest offset is known", func() bool { return latestOffset(w).Offset == 1 })
}

func TestConsumerIsSentToTheReplicaInItsRack(t *testing.T) {
	c := nodetest.StartCluster(t, nearest()...)
	c.CreateTopic([]int32{1, 2, 3})
	w := c.Brokers[1].Dial()
	w.MustProduce("t", 0, "a")
	for rack, want := range map[string]int32{"rack1": -1, "rack3": 3, "elsewhere": -1} {
		request := nodetest.Waiting(nodetest.FetchRequest("t", 0))
		request.Rack = rack
		if result := w.Fetch(request)[0]; result.PreferredReadReplica != want || (len(result.RecordBatches) > 0) != (want == -1) {
			t.Errorf("from %s: got %+v", rack, result)
		}
	}
	follower := c.Brokers[3].Dial()
	if got := nodetest.ValuesOf(t, follower.Fetch(nodetest.Waiting(nodetest.FetchRequest("t", 0)))[0].RecordBatches); !slices.Equal(got, []string{"a"}) {
		t.Fatalf("the follower served %q", got)
	}
	nodetest.WantCode(t, follower.Fetch(nodetest.FetchRequest("t", 9))[0].ErrorCode, errcode.NotLeaderForPartition)
}

func TestFollowerThatFellBehindTheLogStartBeginsAgainThere(t *testing.T) {
	c := nodetest.StartCluster(t, nearest()...)
	c.CreateTopic([]int32{1, 2, 3})
	c.Brokers[1].Dial().MustProduce("t", 0, "a")
	c.Stop(3)
	w := c.AwaitState(1, 1, 2)
	w.MustProduce("t", 0, "b")
	w.MustProduce("t", 0, "c", "d")
	deleted := nodetest.Ask[*kmsg.DeleteRecordsResponse](w, &kmsg.DeleteRecordsRequest{TimeoutMillis: 60_000, Topics: []kmsg.DeleteRecordsRequestTopic{
		{Topic: "t", Partitions: []kmsg.DeleteRecordsRequestTopicPartition{{Offset: 3}}},
	}}).Topics[0].Partitions[0]
	if start := c.Brokers[2].Dial().Fetch(nodetest.FetchRequest("t", 3))[0].LogStartOffset; deleted.LowWatermark != 3 || start != 3 {
		t.Fatalf("DeleteRecords gave %+v while the live follower starts at %d", deleted, start)
	}
	c.Brokers[3].Start()
	c.AwaitState(1, 1, 2, 3)
	c.Brokers[3].Dial().AwaitValues(3, "c", "d")
}

func TestDamagedReplicaGivesUpLeadershipAndIsRepaired(t *testing.T) {
	c := nodetest.StartCluster(t, nearest("minnow.scrub.interval.ms", "20")...)
	c.CreateTopic([]int32{1, 2, 3})
	c.Brokers[1].Dial().MustProduce("t", 0, "precious")
	damageFirstRecord(c.Brokers[1])
	c.AwaitState(2, 1, 2, 3)
	c.Brokers[1].Dial().AwaitValues(0, "precious")
}

func TestLeaderFindsTheDamageThatKeepsAFollowerFromCopying(t *testing.T) {
	c := nodetest.StartCluster(t, nearest()...)
	c.CreateTopic([]int32{1, 2})
	w := c.Brokers[1].Dial()
	w.MustProduce("t", 0, "precious")
	damageFirstRecord(c.Brokers[1])
	w.Reassign(1, 2, 3)
	c.AwaitState(2, 1, 2, 3)
	for _, b := range c.Brokers {
		b.Dial().AwaitValues(0, "precious")
	}
}

func TestReassignmentKeepsToItsThrottleAndRemovesTheOldReplica(t *testing.T) {
	for _, side := range []string{"leader", "follower"} {
		t.Run(side, func(t *testing.T) {
			c := nodetest.StartCluster(t, "replica.fetch.max.bytes", "1", "replica.fetch.wait.max.ms", "10")
			c.CreateTopic([]int32{1}, side+".replication.throttled.replicas", "*")
			w := c.Brokers[1].Dial()
			values := slices.Repeat([]string{strings.Repeat("x", 10_000)}, 5)
			for _, value := range values {
				w.MustProduce("t", 0, value)
			}
			rate := side + ".replication.throttled.rate"
			w.MustEditConfigs(kmsg.ConfigResourceTypeBroker, "", rate+"=1")
			c.Brokers[2].Dial().Reassign(2)

			// One batch puts the copy hours into debt, so it is all that can arrive.
			nodetest.Eventually(t, "the first batch has been copied", func() bool { return len(segments(c.Brokers[2])) > 0 })
			idle := nodetest.FetchRequest("t", 5)
			idle.MaxWaitMillis = 200
			w.Fetch(idle)
			if copied, err := os.Stat(segments(c.Brokers[2])[0]); err != nil || copied.Size() > 20_000 {
				t.Fatalf("the throttle let more through: %v, %v", copied, err)
			}
			w.MustEditConfigs(kmsg.ConfigResourceTypeBroker, "", rate+"=100000000")
			c.AwaitState(2, 2).AwaitValues(0, values...)
			nodetest.Eventually(t, "the old replica is gone", func() bool { return len(segments(c.Brokers[1])) == 0 })
		})
	}
}

func TestTombstoneOutlivesCompactionWhileAReplicaIsAway(t *testing.T) {
	c := nodetest.StartCluster(t, "log.cleaner.backoff.ms", "10")
	c.CreateTopic([]int32{1, 2, 3},
		"cleanup.policy", "compact", "delete.retention.ms", "0", "min.cleanable.dirty.ratio", "0", "internal.segment.bytes", "1024")
	producer := c.Brokers[1].Client(kgo.DefaultProduceTopic("t"), kgo.ProducerBatchCompression(kgo.NoCompression()), kgo.ProducerLinger(0))
	write := func(key string, value []byte) {
		if err := producer.ProduceSync(t.Context(), &kgo.Record{Key: []byte(key), Value: value}).FirstErr(); err != nil {
			t.Fatal(err)
		}
	}
	w := c.Brokers[1].Dial()
	// churn gives the cleaner work, and returns what the leader then has of the key.
	churn := func() (found []string) {
		write("filler", make([]byte, 600))
		for _, stored := range w.Stored("t") {
			_ = batch.Scan(stored, func(record *batch.Record) bool {
				if string(record.Key) == "key" {
					found = append(found, string(record.Value))
				}
				return true
			})
		}
		return found
	}
	write("key", []byte("old"))
	c.Stop(3)
	write("key", nil)
	nodetest.Eventually(t, "the old value is gone", func() bool { return !slices.Contains(churn(), "old") })
	for range 3 {
		before := w.StoredRecords("t")
		nodetest.Eventually(t, "the log is compacted again", func() bool { return len(churn()) != 1 || w.StoredRecords("t") <= before })
	}
	if found := churn(); len(found) != 1 {
		t.Fatalf("with a replica away, the key has the records %q", found)
	}
	c.Brokers[3].Start()
	nodetest.Eventually(t, "the tombstone is gone", func() bool { return len(churn()) == 0 })
}

func TestLostLeadershipEndsWaitsAndLeavesAWritesOutcomeOpen(t *testing.T) {
	c := nodetest.StartCluster(t)
	c.CreateTopic([]int32{1, 2, 3})
	producer, consumer, admin := c.Brokers[1].Dial(), c.Brokers[1].Dial(), c.Brokers[1].Dial()
	producer.MustProduce("t", 0, "a")
	c.Stall(3)
	write, read := nodetest.ProduceRequest("t", 0, nodetest.BatchOf(batch.Plain(), "b")), nodetest.Waiting(nodetest.FetchRequest("t", 1))
	write.TimeoutMillis = 3_600_000
	consumer.Send(read)
	producer.Send(write)
	nodetest.Eventually(t, "the record is appended", func() bool { return admin.Fetch(nodetest.FetchRequest("t", 2))[0].ErrorCode == errcode.None })
	admin.Reassign(2)
	if result := nodetest.Answer[*kmsg.ProduceResponse](producer, write).Topics[0].Partitions[0]; result.ErrorCode != errcode.RequestTimedOut || result.BaseOffset != 1 {
		t.Errorf("the write got %+v", result)
	}
	nodetest.WantCode(t, nodetest.Answer[*kmsg.FetchResponse](consumer, read).Topics[0].Partitions[0].ErrorCode, errcode.NotLeaderForPartition)
}
