//go:build synctests

package replica_test

import (
	"maps"
	"slices"
	"strings"
	"testing"
	"testing/synctest"
	"time"

	"github.com/twmb/franz-go/pkg/kgo"
	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/minnow/minnow/broker/node/nodetest"
	"github.com/minnow/minnow/internal/platform/memfs"
	"github.com/minnow/minnow/log"
	"github.com/minnow/minnow/log/datadir"
	"github.com/minnow/minnow/protocol"
	"github.com/minnow/minnow/protocol/batch"
	"github.com/minnow/minnow/protocol/errcode"
)

const copiedAgain = "copying a replica again from the start"

// compacted is a cluster whose topic "t" is compacted quickly, and is led by broker 1.
type compacted struct {
	*nodetest.Simulated
	plain, transactional *kgo.Client
}

func withCompacted(t *testing.T, test func(*testing.T, compacted)) {
	synctest.Test(t, func(t *testing.T) {
		s := nodetest.NewSimulatedCluster(t, nearest("log.cleaner.backoff.ms", "200", "log.initial.task.delay.ms", "200")...)
		s.Start(1, 2, 3)
		s.CreateTopic("t", []int32{1, 2, 3}, "cleanup.policy", "compact,delete", "segment.ms", "100", "delete.retention.ms", "500", "min.cleanable.dirty.ratio", "0")
		options := []kgo.Opt{kgo.SeedBrokers("node1:9092", "node2:9092"), kgo.Dialer(s.DialContext), kgo.DefaultProduceTopic("t"), kgo.ProducerBatchCompression(kgo.NoCompression())}
		test(t, compacted{s, s.Nodes[1].Client(options...), s.Nodes[1].Client(append(options, kgo.TransactionalID("x"))...)})
	})
}

func (c compacted) must(err error) {
	c.T.Helper()
	if err != nil {
		c.T.Fatal(err)
	}
}

func (c compacted) write(client *kgo.Client, key string, value []byte) {
	c.T.Helper()
	c.must(client.ProduceSync(c.T.Context(), &kgo.Record{Key: []byte(key), Value: value}).FirstErr())
}

// begin writes a key that finish deletes, and opens a transaction that finish aborts.
func (c compacted) begin() {
	c.write(c.plain, "deleted", []byte("v"))
	c.must(c.transactional.BeginTransaction())
	c.write(c.transactional, "aborted", []byte("v"))
}

// finish returns when the tombstone and the abort marker have been purged.
func (c compacted) finish() {
	c.must(c.transactional.EndTransaction(c.T.Context(), kgo.TryAbort))
	c.write(c.plain, "deleted", nil)
	c.must(c.transactional.BeginTransaction())
	c.write(c.transactional, "committed", []byte("v"))
	c.must(c.transactional.EndTransaction(c.T.Context(), kgo.TryCommit))
	c.fill()
	if c.logOf(1).Purged() == 0 {
		c.T.Fatal("nothing was purged")
	}
}

func (c compacted) fill() {
	for range 15 {
		c.write(c.plain, "filler", []byte("v"))
		<-time.After(200 * time.Millisecond)
	}
}

func (c compacted) logOf(id int32) *log.Log {
	c.T.Helper()
	replica, err := c.Nodes[id].Replicas().Partition(c.Nodes[id].Image().Topic("t").ID, 0)
	c.must(err)
	return replica.Log()
}

func (c compacted) leader() int32 { return c.Nodes[1].Image().Topic("t").Partitions[0].Leader }

// wantKeys checks the keys that have a value in a replica that has caught up, and that no transaction is open there.
func (c compacted) wantKeys(id int32, want ...string) {
	c.T.Helper()
	<-time.After(2 * time.Second)
	live := make(map[string]bool)
	for _, stored := range c.Dial(id).Stored("t") {
		c.must(batch.Scan(stored, func(record *batch.Record) bool {
			if live[string(record.Key)] = true; record.Value == nil || stored.IsControl() {
				delete(live, string(record.Key))
			}
			return true
		}))
	}
	if got := slices.Sorted(maps.Keys(live)); !slices.Equal(got, want) || c.logOf(id).HasOpenTransaction() {
		c.T.Fatalf("broker %d has the keys %q and the offsets %+v", id, got, c.logOf(id).Offsets())
	}
}

func (c compacted) moveAway() {
	c.Stop(3)
	c.Dial(1).Reassign(1, 2)
}

func TestReplicaThatWasMovedAwayAndBackCopiesAgain(t *testing.T) {
	for name, meanwhile := range map[string]func(compacted){
		"from the same leader": func(compacted) {},
		"after restarts": func(c compacted) {
			for id := range int32(2) {
				c.Stop(id + 1)
				c.Start(id + 1)
				c.AwaitState(2-id, 1, 2)
			}
		},
		"from a leader that has copied the gaps and never compacted": func(c compacted) {
			c.Nodes[2].Values["log.cleaner.enable"] = "false"
			c.Dial(1).Reassign(1)
			c.Stop(2)
			c.Start(2)
			c.Dial(1).Reassign(2)
			c.AwaitState(2, 2)
		},
	} {
		t.Run(name, func(t *testing.T) {
			withCompacted(t, func(_ *testing.T, c compacted) {
				c.begin()
				c.moveAway()
				c.finish()
				meanwhile(c)
				c.Dial(1).Reassign(1, 2, 3)
				c.Start(3)
				c.AwaitState(c.leader(), 1, 2, 3)
				c.wantKeys(3, "committed", "filler")
			})
		})
	}
}

func TestReplicaRestoredFromBeforeAPurgeCopiesAgain(t *testing.T) {
	withCompacted(t, func(_ *testing.T, c compacted) {
		c.begin()
		disk := c.Nodes[3].Options.Disk
		old := disk.Files.(*memfs.FS).Copy()
		c.finish()
		c.Stop(3)
		disk.Files = old
		c.Start(3)
		c.AwaitState(1, 1, 2, 3)
		c.wantKeys(3, "committed", "filler")
	})
}

func TestReturningReplicaRepairsItsOnlyLeaderBeforeItCopiesAgain(t *testing.T) {
	withCompacted(t, func(t *testing.T, c compacted) {
		c.write(c.plain, "flipped", []byte("the only intact copy"))
		c.begin()
		c.Stop(3)
		c.Dial(1).Reassign(1)
		c.finish()
		c.Stop(1)
		c.flipIn(1, "the only intact copy")
		c.Nodes[1].Values["log.cleaner.enable"] = "false" // Compaction would meet the damage first.
		c.Start(1)
		c.Dial(1).Reassign(1, 3)
		c.Start(3)
		c.AwaitState(1, 1, 3)
		c.Nodes[1].AwaitLog("repaired a replica from other replicas")
		c.wantKeys(3, "committed", "filler", "flipped")
	})
}

// flipIn damages the segment of a broker that holds some text.
func (c compacted) flipIn(id int32, text string) {
	c.T.Helper()
	disk := c.Nodes[id].Options.Disk
	files := disk.Files.(*memfs.FS)
	directory := log.Directory(datadir.PartitionsPath(disk.Path), protocol.TopicIDPartition{TopicID: c.Nodes[id].Image().Topic("t").ID})
	entries, err := files.List(directory)
	c.must(err)
	for _, entry := range entries {
		path := directory + "/" + entry.Name
		if position := strings.Index(string(files.Contents(path)), text); position >= 0 {
			c.must(files.FlipBit(path, int64(position), 0))
			return
		}
	}
	c.T.Fatalf("no segment has %q", text)
}

func TestReplicaThatOnlyWasDownKeepsItsLog(t *testing.T) {
	withCompacted(t, func(t *testing.T, c compacted) {
		c.begin()
		c.finish()
		c.Stop(3)
		c.write(c.plain, "committed", nil)
		c.fill()
		c.Start(3)
		c.AwaitState(1, 1, 2, 3)
		if c.wantKeys(3, "filler"); strings.Contains(c.Nodes[3].Log.String(), copiedAgain) {
			t.Fatal("it was copied again")
		}
	})
}

func TestFirstCopyCrossesOldGapsAndMissesNoNewTombstone(t *testing.T) {
	withCompacted(t, func(t *testing.T, c compacted) {
		c.Dial(1).Reassign(1, 2)
		c.Stop(3)
		c.write(c.plain, "late", []byte("v"))
		for _, key := range []string{"a", "b", "c"} {
			c.write(c.plain, key, make([]byte, 600_000))
		}
		c.begin()
		c.finish()
		c.LimitDownload(3, 200_000)
		c.Start(3)
		c.Dial(1).Reassign(1, 2, 3)
		nodetest.Eventually(t, "the copy has begun", func() bool { return c.logOf(3).Offsets().End > 0 })
		c.write(c.plain, "late", nil)
		c.fill()
		c.AwaitState(1, 1, 2, 3)
		if c.wantKeys(3, "a", "b", "c", "committed", "filler"); strings.Contains(c.Nodes[3].Log.String(), copiedAgain) {
			t.Fatal("the copy began again")
		}
	})
}

func TestTransactionEndsOnAReplicaWhoseMarkerWasDeleted(t *testing.T) {
	for name, uncommitted := range map[string]int{"its log ends below the leader's start": 0, "its log has diverged below the leader's start": 5} {
		t.Run(name, func(t *testing.T) {
			withCompacted(t, func(t *testing.T, c compacted) {
				c.begin()
				heal := c.Network.Partition([]string{"node1"}, []string{"node2", "node3"})
				for range uncommitted {
					var builder batch.Builder
					builder.Reset(batch.Plain())
					builder.Add(batch.Record{Key: []byte("lost"), Value: []byte("v"), Timestamp: time.Now().UnixMilli()})
					request := nodetest.ProduceRequest("t", 0, builder.Finish())
					request.Acks = 1
					nodetest.WantCode(t, nodetest.ProduceCode(nodetest.Ask[*kmsg.ProduceResponse](c.Dial(1), request)), errcode.None)
				}
				c.must(c.Nodes[1].Kill())
				w := c.AwaitState(2, 2, 3)
				c.must(c.transactional.EndTransaction(t.Context(), kgo.TryAbort))
				nodetest.Eventually(t, "the marker is written", func() bool { return c.logOf(2).Offsets().LastStable == 3 })
				c.write(c.plain, "deleted", nil)
				nodetest.Ask[*kmsg.DeleteRecordsResponse](w, &kmsg.DeleteRecordsRequest{TimeoutMillis: 60_000, Topics: []kmsg.DeleteRecordsRequestTopic{
					{Topic: "t", Partitions: []kmsg.DeleteRecordsRequestTopicPartition{{Offset: 4}}},
				}})
				c.write(c.plain, "kept", []byte("v"))
				heal()
				c.Start(1)
				c.AwaitState(2, 1, 2, 3)
				<-time.After(time.Second)
				if offsets := c.logOf(1).Offsets(); offsets.Start != 4 || offsets.LastStable != 5 {
					t.Fatalf("the replica has %+v", offsets)
				}
			})
		})
	}
}

func TestReplicaCompactedPastAnUncleanLeaderCopiesAgain(t *testing.T) {
	withCompacted(t, func(t *testing.T, c compacted) {
		c.Dial(1).Reassign(1, 2)
		c.write(c.plain, "first", []byte("v"))
		c.write(c.plain, "key", []byte("old"))
		c.write(c.plain, "last", []byte("v"))
		c.Stop(2)
		c.write(c.plain, "key", []byte("lost"))
		c.fill()
		c.Stop(1)
		c.Start(2)
		election := &kmsg.ElectLeadersRequest{Version: 2, ElectionType: 1, TimeoutMillis: 60_000}
		nodetest.Eventually(t, "broker 2 leads", func() bool {
			nodetest.Ask[*kmsg.ElectLeadersResponse](c.Dial(2), election)
			return c.HasState(2, 2)
		})
		c.Start(1)
		c.AwaitState(2, 1, 2)
		c.wantKeys(1, "first", "key", "last")
	})
}
