package node

import (
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	"github.com/twmb/franz-go/pkg/kgo"
	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/minnow/minnow/protocol/batch"
	"github.com/minnow/minnow/protocol/errcode"
)

// nearest lets a test read what a follower holds.
func nearest(more ...string) []string {
	return append([]string{"replica.selector.class", "org.apache.kafka.common.replica.RackAwareReplicaSelector"}, more...)
}

func (w *wire) produceWith(acks int16, timeoutMillis int32, value string) kmsg.ProduceResponseTopicPartition {
	w.t.Helper()
	request := produceRequest("t", 0, batchOf(batch.Plain(), value))
	request.Acks, request.TimeoutMillis = acks, timeoutMillis
	return ask[*kmsg.ProduceResponse](w, request).Topics[0].Partitions[0]
}

func (w *wire) latestOffset() kmsg.ListOffsetsResponseTopicPartition {
	w.t.Helper()
	return w.listOffset(7, 0, -1)
}

func (b *testBroker) segments() []string {
	segments, _ := filepath.Glob(filepath.Join(b.settings["log.dirs"], "partitions", "*", "*.log"))
	return segments
}

func (b *testBroker) damageFirstRecord() {
	b.t.Helper()
	segment, err := os.OpenFile(b.segments()[0], os.O_WRONLY, 0)
	if err != nil {
		b.t.Fatal(err)
	}
	if _, err := segment.WriteAt([]byte("!"), batch.HeaderSize+8); err != nil || segment.Close() != nil {
		b.t.Fatal(err)
	}
}

func TestRecordIsCommittedOnlyWhenEveryInSyncReplicaHasIt(t *testing.T) {
	c := startCluster(t)
	c.createTopic([]int32{1, 2, 3})
	w := c.brokers[1].dial()
	w.mustProduce("t", 0, "a")
	resume := c.stall(3)
	wantCode(t, w.produceWith(1, 60_000, "b").ErrorCode, errcode.None)
	if result := w.produceWith(-1, 20, "c"); result.ErrorCode != errcode.RequestTimedOut || result.BaseOffset != 2 {
		t.Fatalf("got %+v", result)
	}
	if result := w.fetch(fetchRequest("t", 2))[0]; result.ErrorCode != errcode.None || result.HighWatermark != 1 || len(result.RecordBatches) > 0 {
		t.Fatalf("above the high watermark a consumer got %+v", result)
	}
	resume()
	w.awaitValues(0, "a", "b", "c")

	misdirected := ask[*kmsg.ProduceResponse](c.brokers[2].dial(), produceRequest("t", 0, batchOf(batch.Plain(), "d")))
	result := misdirected.Topics[0].Partitions[0]
	if wantCode(t, result.ErrorCode, errcode.NotLeaderForPartition); result.CurrentLeader.LeaderID != 1 || misdirected.Brokers[0].NodeID != 1 {
		t.Fatalf("a follower answered %+v", misdirected)
	}
}

func TestLaggingFollowersLeaveTheISRAndComeBack(t *testing.T) {
	c := startCluster(t, "replica.lag.time.max.ms", "600", "replica.fetch.wait.max.ms", "50")
	c.createTopic([]int32{1, 2, 3}, "min.insync.replicas", "2")
	resume := c.stall(2, 3)
	wantCode(t, c.brokers[1].dial().produceWith(1, 60_000, "a").ErrorCode, errcode.None)
	w := c.awaitState(1, 1)
	if result := w.produceWith(-1, 60_000, "refused"); result.ErrorCode != errcode.NotEnoughReplicas || result.BaseOffset != -1 {
		t.Fatalf("got %+v", result)
	}
	if got := w.latestOffset().Offset; got != 0 {
		t.Fatalf("the high watermark moved to %d with too few replicas", got)
	}
	resume()
	c.awaitState(1, 1, 2, 3).awaitValues(0, "a")
}

func TestOldLeaderFailsItsWaitersAndDropsWhatWasNeverCommitted(t *testing.T) {
	c := startCluster(t, nearest()...)
	c.createTopic([]int32{1, 2, 3})
	old := c.brokers[1].dial()
	old.mustProduce("t", 0, "a")
	resume := c.stall(2, 3)
	wantCode(t, old.produceWith(1, 60_000, "lost").ErrorCode, errcode.None)
	pending := produceRequest("t", 0, batchOf(batch.Plain(), "lost too"))
	old.send(pending)
	c.stop(1)
	if response, err := old.receive(pending); err == nil && produceCode(response.(*kmsg.ProduceResponse)) == errcode.None {
		t.Fatal("a record that no follower has was acknowledged")
	}
	resume()
	c.awaitState(2, 2, 3).mustProduce("t", 0, "b")
	c.brokers[1].start()
	c.awaitState(2, 1, 2, 3)
	c.brokers[1].dial().awaitValues(0, "a", "b")
}

func TestNewLeaderWithholdsTheLatestOffsetUntilItIsSure(t *testing.T) {
	c := startCluster(t, "replica.fetch.wait.max.ms", "20000")
	c.createTopic([]int32{1, 2, 3})
	// The followers' next fetches wait, so they never hear that this is committed.
	c.brokers[1].dial().mustProduce("t", 0, "a")
	resume := c.stall(2, 3)
	c.stop(1)
	w := c.awaitState(2, 2, 3)
	wantCode(t, w.latestOffset().ErrorCode, errcode.OffsetNotAvailable)
	wantCode(t, w.listOffset(4, 0, -1).ErrorCode, errcode.LeaderNotAvailable)
	wantCode(t, w.listOffset(7, 0, 0).ErrorCode, errcode.OffsetNotAvailable)
	wantCode(t, w.listOffset(7, 0, -2).ErrorCode, errcode.None)
	resume()
	eventually(t, "the latest offset is known", func() bool { return w.latestOffset().Offset == 1 })
}

func TestConsumerIsSentToTheReplicaInItsRack(t *testing.T) {
	c := startCluster(t, nearest()...)
	c.createTopic([]int32{1, 2, 3})
	w := c.brokers[1].dial()
	w.mustProduce("t", 0, "a")
	for rack, want := range map[string]int32{"rack1": -1, "rack3": 3, "elsewhere": -1} {
		request := waiting(fetchRequest("t", 0))
		request.Rack = rack
		if result := w.fetch(request)[0]; result.PreferredReadReplica != want || (len(result.RecordBatches) > 0) != (want == -1) {
			t.Errorf("from %s: got %+v", rack, result)
		}
	}
	follower := c.brokers[3].dial()
	if got := valuesOf(t, follower.fetch(waiting(fetchRequest("t", 0)))[0].RecordBatches); !slices.Equal(got, []string{"a"}) {
		t.Fatalf("the follower served %q", got)
	}
	wantCode(t, follower.fetch(fetchRequest("t", 9))[0].ErrorCode, errcode.NotLeaderForPartition)
}

func TestFollowerThatFellBehindTheLogStartBeginsAgainThere(t *testing.T) {
	c := startCluster(t, nearest()...)
	c.createTopic([]int32{1, 2, 3})
	c.brokers[1].dial().mustProduce("t", 0, "a")
	c.stop(3)
	w := c.awaitState(1, 1, 2)
	w.mustProduce("t", 0, "b")
	w.mustProduce("t", 0, "c", "d")
	deleted := ask[*kmsg.DeleteRecordsResponse](w, &kmsg.DeleteRecordsRequest{TimeoutMillis: 60_000, Topics: []kmsg.DeleteRecordsRequestTopic{
		{Topic: "t", Partitions: []kmsg.DeleteRecordsRequestTopicPartition{{Offset: 3}}},
	}}).Topics[0].Partitions[0]
	if start := c.brokers[2].dial().fetch(fetchRequest("t", 3))[0].LogStartOffset; deleted.LowWatermark != 3 || start != 3 {
		t.Fatalf("DeleteRecords gave %+v while the live follower starts at %d", deleted, start)
	}
	c.brokers[3].start()
	c.awaitState(1, 1, 2, 3)
	c.brokers[3].dial().awaitValues(3, "c", "d")
}

func TestDamagedReplicaGivesUpLeadershipAndIsCopiedAfresh(t *testing.T) {
	c := startCluster(t, nearest("minnow.scrub.interval.ms", "20")...)
	c.createTopic([]int32{1, 2, 3})
	c.brokers[1].dial().mustProduce("t", 0, "precious")
	c.brokers[1].damageFirstRecord()
	c.awaitState(2, 1, 2, 3)
	c.brokers[1].dial().awaitValues(0, "precious")
}

func TestLeaderFindsTheDamageThatKeepsAFollowerFromCopying(t *testing.T) {
	c := startCluster(t, nearest()...)
	c.createTopic([]int32{1, 2})
	w := c.brokers[1].dial()
	w.mustProduce("t", 0, "precious")
	c.brokers[1].damageFirstRecord()
	w.reassign(1, 2, 3)
	c.awaitState(2, 1, 2, 3)
	for _, b := range c.brokers {
		b.dial().awaitValues(0, "precious")
	}
}

func TestReassignmentKeepsToItsThrottleAndRemovesTheOldReplica(t *testing.T) {
	for _, side := range []string{"leader", "follower"} {
		t.Run(side, func(t *testing.T) {
			c := startCluster(t, "replica.fetch.max.bytes", "1", "replica.fetch.wait.max.ms", "10")
			c.createTopic([]int32{1}, side+".replication.throttled.replicas", "*")
			w := c.brokers[1].dial()
			values := slices.Repeat([]string{strings.Repeat("x", 10_000)}, 5)
			for _, value := range values {
				w.mustProduce("t", 0, value)
			}
			rate := side + ".replication.throttled.rate"
			w.mustEditConfigs(kmsg.ConfigResourceTypeBroker, "", rate+"=1")
			c.brokers[2].dial().reassign(2)

			// One batch puts the copy hours into debt, so it is all that can arrive.
			eventually(t, "the first batch has been copied", func() bool { return len(c.brokers[2].segments()) > 0 })
			idle := fetchRequest("t", 5)
			idle.MaxWaitMillis = 200
			w.fetch(idle)
			if copied, err := os.Stat(c.brokers[2].segments()[0]); err != nil || copied.Size() > 20_000 {
				t.Fatalf("the throttle let more through: %v, %v", copied, err)
			}
			w.mustEditConfigs(kmsg.ConfigResourceTypeBroker, "", rate+"=100000000")
			c.awaitState(2, 2).awaitValues(0, values...)
			eventually(t, "the old replica is gone", func() bool { return len(c.brokers[1].segments()) == 0 })
		})
	}
}

func TestTombstoneOutlivesCompactionWhileAReplicaIsAway(t *testing.T) {
	c := startCluster(t, "log.cleaner.backoff.ms", "10")
	c.createTopic([]int32{1, 2, 3},
		"cleanup.policy", "compact", "delete.retention.ms", "0", "min.cleanable.dirty.ratio", "0", "internal.segment.bytes", "1024")
	producer := c.brokers[1].client(kgo.DefaultProduceTopic("t"), kgo.ProducerBatchCompression(kgo.NoCompression()), kgo.ProducerLinger(0))
	write := func(key string, value []byte) {
		if err := producer.ProduceSync(t.Context(), &kgo.Record{Key: []byte(key), Value: value}).FirstErr(); err != nil {
			t.Fatal(err)
		}
	}
	w := c.brokers[1].dial()
	// churn gives the cleaner work, and returns what the leader then has of the key.
	churn := func() (found []string) {
		write("filler", make([]byte, 600))
		for _, stored := range w.stored("t") {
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
	c.stop(3)
	write("key", nil)
	eventually(t, "the old value is gone", func() bool { return !slices.Contains(churn(), "old") })
	for range 3 {
		before := w.storedRecords("t")
		eventually(t, "the log is compacted again", func() bool { return len(churn()) != 1 || w.storedRecords("t") <= before })
	}
	if found := churn(); len(found) != 1 {
		t.Fatalf("with a replica away, the key has the records %q", found)
	}
	c.brokers[3].start()
	eventually(t, "the tombstone is gone", func() bool { return len(churn()) == 0 })
}

func TestTransactionsAndGroupsSpanBrokersAndSurviveTheLossOfEach(t *testing.T) {
	inBothProtocols(t, func(t *testing.T, protocol txnProtocol) {
		c := startCluster(t, "minnow.topics", "t:3:3")
		var seeds []string
		for _, b := range c.brokers {
			seeds = append(seeds, b.Addr())
		}
		producer := c.brokers[1].client(protocol.clientOptions(kgo.SeedBrokers(seeds...))...)
		for id := int32(1); id <= 3; id++ {
			for _, outcome := range []kgo.TransactionEndTry{kgo.TryAbort, kgo.TryCommit} {
				beginWith(t, producer, slices.Repeat([]string{fmt.Sprint(id, outcome)}, 6)...)
				mustEnd(t, producer, outcome)
			}
			c.stop(id)
			consumer := c.brokers[id%3+1].client(kgo.ConsumerGroup("g"), kgo.ConsumeTopics("t"), kgo.FetchIsolationLevel(kgo.ReadCommitted()))
			for _, record := range consume(t, consumer, 6) {
				if string(record.Value) != fmt.Sprint(id, kgo.TryCommit) {
					t.Fatalf("in round %d the group read %q", id, record.Value)
				}
			}
			if err := consumer.CommitUncommittedOffsets(t.Context()); err != nil {
				t.Fatal(err)
			}
			consumer.Close()
			c.brokers[id].start()
		}
	})
}
