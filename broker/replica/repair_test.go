package replica_test

import (
	"bytes"
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	"github.com/twmb/franz-go/pkg/kgo"

	"github.com/minnow/minnow/broker/node/nodetest"
	"github.com/minnow/minnow/protocol/batch"
	"github.com/minnow/minnow/protocol/errcode"
)

// withRecords starts a cluster whose topic has six batches on some replicas, and returns their values.
func withRecords(t *testing.T, replicas []int32, configs ...string) (*nodetest.Cluster, []string) {
	t.Parallel()
	c := nodetest.StartCluster(t, nearest()...)
	c.CreateTopic(replicas, configs...)
	w := c.Brokers[replicas[0]].Dial()
	var values []string
	for i := range 6 {
		values = append(values, fmt.Sprintf("record %d %s", i, strings.Repeat("x", 400)))
		w.MustProduce("t", 0, values[i])
	}
	return c, values
}

// editSegmentWith changes the segment of a broker that holds some text, given where the text is.
func editSegmentWith(b *nodetest.Broker, text string, change func(data []byte, position int) []byte) {
	b.T.Helper()
	for _, path := range segments(b) {
		data, err := os.ReadFile(path)
		if position := bytes.Index(data, []byte(text)); err == nil && position >= 0 {
			if err := os.WriteFile(path, change(data, position), 0o600); err != nil {
				b.T.Fatal(err)
			}
			return
		}
	}
	b.T.Fatalf("no segment has %q", text)
}

func flipRecord(b *nodetest.Broker, index int) {
	b.T.Helper()
	editSegmentWith(b, fmt.Sprint("record ", index), func(data []byte, position int) []byte {
		data[position] ^= 1
		return data
	})
}

func runScrub(b *nodetest.Broker) { b.Scrubber().Run(b.T.Context()) }

// awaitRepaired waits until every replica is in sync and serves all the values.
func awaitRepaired(c *nodetest.Cluster, values []string, replicas ...int32) {
	c.T.Helper()
	for _, id := range replicas {
		b := c.Brokers[id]
		w := b.Dial()
		nodetest.Eventually(c.T, fmt.Sprintf("broker %d serves every record", id), func() bool {
			var got []string
			for len(got) < len(values) {
				result := w.Fetch(nodetest.FetchRequest("t", int64(len(got))))[0]
				if len(result.RecordBatches) == 0 {
					return false
				}
				got = append(got, nodetest.ValuesOf(c.T, result.RecordBatches)...)
			}
			return slices.Equal(got, values) && len(b.Image().Topic("t").Partitions[0].ISR) == len(replicas)
		})
	}
}

func TestReplicasThatAreAllDamagedRepairEachOther(t *testing.T) {
	for _, replicas := range [][]int32{{1, 2}, {1, 2, 3}} {
		t.Run(fmt.Sprint(len(replicas), " replicas"), func(t *testing.T) {
			c, values := withRecords(t, replicas, "min.insync.replicas", "2")
			// Each record that is damaged is intact on one replica only.
			for i, id := range replicas {
				for other := range replicas {
					if other != i {
						flipRecord(c.Brokers[id], 2*other+1)
					}
				}
			}
			for _, id := range replicas {
				runScrub(c.Brokers[id])
			}
			awaitRepaired(c, values, replicas...)
		})
	}
}

func TestRepairFindsTheDamageOfItsSource(t *testing.T) {
	c, values := withRecords(t, []int32{1, 2})
	flipRecord(c.Brokers[1], 1)
	flipRecord(c.Brokers[2], 3)
	c.Brokers[1].Replicas().Checkpoint()
	runScrub(c.Brokers[2])
	awaitRepaired(c, values, 1, 2)
}

func TestMissingAndShortFilesAreRepairedAtTheStart(t *testing.T) {
	c, values := withRecords(t, []int32{1, 2, 3}, "internal.segment.bytes", "1024")
	for i, harm := range []func(b *nodetest.Broker) error{
		func(b *nodetest.Broker) error { return os.Remove(segments(b)[1]) },
		func(b *nodetest.Broker) error { return os.Truncate(segments(b)[2], 600) },
		// By now this is the last replica in the ISR.
		func(b *nodetest.Broker) error { return os.RemoveAll(filepath.Dir(segments(b)[0])) },
	} {
		id := int32(i + 1)
		c.Stop(id)
		if err := harm(c.Brokers[id]); err != nil {
			t.Fatal(err)
		}
		c.Brokers[id].Start()
	}
	awaitRepaired(c, values, 1, 2, 3)
}

func TestOnlyInSyncReplicaWaitsForOneThatIsAway(t *testing.T) {
	c, values := withRecords(t, []int32{1, 2})
	c.Stop(2)
	w := c.AwaitState(1, 1)
	w.MustProduce("t", 0, "only here")
	flipRecord(c.Brokers[1], 2)
	runScrub(c.Brokers[1])
	c.Brokers[1].AwaitLog("keeping a damaged replica")
	nodetest.WantCode(t, w.Fetch(nodetest.FetchRequest("t", 2))[0].ErrorCode, errcode.KafkaStorageError)
	c.Brokers[2].Start()
	awaitRepaired(c, append(values, "only here"), 1, 2)
}

func TestRecordsOfAnotherEpochRepairNothing(t *testing.T) {
	c, _ := withRecords(t, []int32{1, 2})
	resume := c.Stall(1, 2)
	nodetest.WantCode(t, produceWith(c.Brokers[1].Dial(), 1, 60_000, "never committed").ErrorCode, errcode.None)
	c.Stop(1)
	resume()
	w := c.AwaitState(2, 2)
	w.MustProduce("t", 0, "record 6 to keep")
	flipRecord(c.Brokers[2], 6)
	runScrub(c.Brokers[2])
	c.Brokers[1].Start()
	c.Brokers[2].AwaitLog("does not have the same leader epochs")
	nodetest.WantCode(t, w.Fetch(nodetest.FetchRequest("t", 6))[0].ErrorCode, errcode.KafkaStorageError)
}

func TestDamageInATailThatWasNeverCommittedIsCutOff(t *testing.T) {
	c, values := withRecords(t, []int32{1, 2})
	resume := c.Stall(1, 2)
	for _, value := range []string{"record 6", "record 7"} {
		nodetest.WantCode(t, produceWith(c.Brokers[1].Dial(), 1, 60_000, value).ErrorCode, errcode.None)
	}
	c.Stop(1)
	resume()
	c.AwaitState(2, 2).MustProduce("t", 0, "kept")
	flipRecord(c.Brokers[1], 6)
	if err := os.Remove(filepath.Join(filepath.Dir(segments(c.Brokers[1])[0]), "checkpoint")); err != nil {
		t.Fatal(err)
	}
	c.Brokers[1].Start()
	awaitRepaired(c, append(values, "kept"), 1, 2)
}

func TestRangeThatNoReplicaHasIsNeitherServedNorGivenUp(t *testing.T) {
	c, _ := withRecords(t, []int32{1, 2})
	for _, id := range []int32{1, 2} {
		flipRecord(c.Brokers[id], 3)
		runScrub(c.Brokers[id])
	}
	for _, id := range []int32{1, 2} {
		b := c.Brokers[id]
		b.AwaitLog("no replica has given offsets 3;")
		nodetest.WantCode(t, b.Dial().Fetch(nodetest.FetchRequest("t", 3))[0].ErrorCode, errcode.KafkaStorageError)
		editSegmentWith(b, "record 5", func(data []byte, _ int) []byte { return data })
	}
}

func TestReplicaThatWasCompactedLessIsCopiedWhole(t *testing.T) {
	t.Parallel()
	c := nodetest.StartCluster(t, nearest("log.cleaner.backoff.ms", "3600000", "log.initial.task.delay.ms", "3600000")...)
	c.CreateTopic([]int32{1, 2},
		"cleanup.policy", "compact", "delete.retention.ms", "0", "min.cleanable.dirty.ratio", "0", "internal.segment.bytes", "1024")
	producer := c.Brokers[1].Client(kgo.DefaultProduceTopic("t"), kgo.ProducerBatchCompression(kgo.NoCompression()), kgo.ProducerLinger(0))
	write := func(key string, value []byte) {
		if err := producer.ProduceSync(t.Context(), &kgo.Record{Key: []byte(key), Value: value}).FirstErr(); err != nil {
			t.Fatal(err)
		}
	}
	keysOf := func(id int32) (keys []string) {
		for _, stored := range c.Brokers[id].Dial().Stored("t") {
			_ = batch.Scan(stored, func(record *batch.Record) bool {
				if key := string(record.Key); key != "filler" {
					keys = append(keys, key)
				}
				return true
			})
		}
		return keys
	}
	write("deleted", []byte("old"))
	write("kept", []byte("record 0"))
	write("deleted", nil)
	write("last", []byte("record 1"))
	nodetest.Eventually(t, "the leader has purged the tombstone", func() bool {
		write("filler", make([]byte, 600))
		c.Brokers[1].Replicas().Compact(t.Context(), 1<<20)
		return slices.Equal(keysOf(1), []string{"kept", "last"})
	})
	// Without its tombstone, the follower would keep the deleted key for ever.
	editSegmentWith(c.Brokers[2], "record 1", func(data []byte, _ int) []byte {
		data[bytes.LastIndex(data, []byte("deleted"))] ^= 1
		return data
	})
	runScrub(c.Brokers[2])
	c.Brokers[2].AwaitLog("repaired a replica from other replicas")
	c.AwaitState(1, 1, 2)
	if keys := keysOf(2); !slices.Equal(keys, []string{"kept", "last"}) {
		t.Fatalf("the follower has the keys %q", keys)
	}
}

func TestConsumerGetsTheBatchesBeforeDamageAndNoMore(t *testing.T) {
	c, values := withRecords(t, []int32{1})
	c.Stop(1)
	flipRecord(c.Brokers[1], 4)
	c.Brokers[1].Start()
	w := c.AwaitState(1, 1)
	w.AwaitValues(0, values[:4]...)
	nodetest.WantCode(t, w.Fetch(nodetest.FetchRequest("t", 4))[0].ErrorCode, errcode.KafkaStorageError)
}

func TestOnlyReplicaStaysOfflineAfterARestart(t *testing.T) {
	c, _ := withRecords(t, []int32{1})
	b := c.Brokers[1]
	flipRecord(b, 4)
	runScrub(b)
	nodetest.Eventually(t, "the replica is marked", func() bool {
		_, err := os.Stat(filepath.Join(filepath.Dir(segments(b)[0]), "damaged"))
		return err == nil
	})
	c.Stop(1)
	b.Start()
	b.AwaitLog("damage was found earlier")
	nodetest.WantCode(t, b.Dial().Fetch(nodetest.FetchRequest("t", 0))[0].ErrorCode, errcode.KafkaStorageError)
}

func TestMovedBatchOfTheLeaderIsNotCopiedToANewReplica(t *testing.T) {
	c, values := withRecords(t, []int32{1, 2})
	editSegmentWith(c.Brokers[1], "record 0", func(data []byte, _ int) []byte {
		data[2*batch.Batch(data).Size()+7] ^= 1 // Base offset 2 becomes 3.
		return data
	})
	c.Brokers[1].Replicas().Checkpoint()
	c.Brokers[1].Dial().Reassign(1, 2, 3)
	awaitRepaired(c, values, 1, 2, 3)
}
