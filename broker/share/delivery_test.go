package share_test

import (
	"context"
	"os"
	"path/filepath"
	"strconv"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/twmb/franz-go/pkg/kgo"
	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/minnow/minnow/broker/node/nodetest"
	"github.com/minnow/minnow/internal/platform/memfs"
	"github.com/minnow/minnow/metadata/quorum"
	"github.com/minnow/minnow/protocol/errcode"
)

// sharing returns settings with small internal topics, and then those given.
func sharing(more ...string) []string {
	return append([]string{"offsets.topic.num.partitions", "1", "share.coordinator.state.topic.num.partitions", "2"}, more...)
}

// run plays a transcript: commands, each with its answer indented on the next line.
func (s *shareScript) run(transcript string) {
	s.t.Helper()
	var line string
	for next := range strings.Lines(transcript) {
		switch text := strings.TrimSpace(next); {
		case text == "" || text[0] == '#':
		case line == "":
			line = text
		default:
			s.want(line, text)
			line = ""
		}
	}
}

func (s *shareScript) want(line, answer string) {
	s.t.Helper()
	if got := s.play(line); got != answer {
		s.t.Errorf("%s\n got %s\nwant %s", line, got, answer)
	}
}

// longWait makes a fetch wait for records that are sure to come.
const longWait = " wait=60000"

func TestShareDeliveryFollowsItsTranscripts(t *testing.T) {
	b := nodetest.Start(t, sharing()...)
	paths, err := filepath.Glob("testdata/*.txt")
	if err != nil || len(paths) == 0 {
		t.Fatal("no transcripts: ", err)
	}
	for _, path := range paths {
		t.Run(filepath.Base(path), func(t *testing.T) {
			transcript, err := os.ReadFile(path)
			if err != nil {
				t.Fatal(err)
			}
			newShareScript(t, b.Addr(), filepath.Base(path)).run(string(transcript))
		})
	}
}

func TestAnExpiredLockGoesToAWaitingMember(t *testing.T) {
	b := nodetest.Start(t, sharing("group.share.min.record.lock.duration.ms", "1000")...)
	s := newShareScript(t, b.Addr(), "queue")
	s.want("alter 0", "NONE | p0")
	s.want("config share.record.lock.duration.ms=1000", "NONE")
	s.want("produce 2", "ok")
	s.want("fetch a 0", "NONE lock=1000 | p0 0-1#1")
	s.want("fetch b 0"+longWait, "NONE lock=1000 | p0 0-1#2")
	s.want("ack a 1 0-1:1", "NONE lock=1000 | p0 INVALID_RECORD_STATE")
}

func TestAWaitingShareFetchIsWokenByRecordsAndByRoom(t *testing.T) {
	s := newShareScript(t, nodetest.Start(t, sharing()...).Addr(), "queue")
	s.want("alter 0", "NONE | p0")
	s.want("config share.partition.max.record.locks=100", "NONE")
	s.want("fetch a 0", "NONE | p0")
	s.want("fetch b 0", "NONE | p0")
	var waiting sync.WaitGroup
	waiting.Go(func() { s.want("fetch a 1"+longWait, "NONE | p0 0-99#1") })
	s.want("produce 100 1", "ok")
	waiting.Wait()
	waiting.Go(func() { s.want("fetch b 1"+longWait, "NONE | p0 100-100#1") })
	s.want("ack a 2 0-0:1", "NONE | p0")
	waiting.Wait()
}

func TestShareProgressSurvivesAPowerCut(t *testing.T) {
	disk, store := memfs.New(), quorum.NewMemory()
	b := nodetest.StartOn(t, nodetest.InMemory(disk, store), sharing()...)
	s := newShareScript(t, b.Addr(), "queue")
	s.want("produce 2", "ok")
	s.want("join a", "NONE")
	s.want("fetch a 0 partitions=0,1", "NONE | p0 | p1")
	s.want("produce 6", "ok")
	s.want("fetch a 1", "NONE | p0 2-7#1")
	s.want("ack a 2 2-2:1 4-6:1,2,3", "NONE | p0")
	s.want("produce 1 partition=1", "ok")

	b.Options.Disk = nodetest.InMemory(disk.PowerCut(nil), store)
	_ = b.Close() // It cannot save anything more.
	b.Start()
	s.connect(b.Addr())
	s.want("ack a 3 3-3:1", "SHARE_SESSION_NOT_FOUND lock=0")
	// A delivery in progress is not counted, and "latest" is not chosen again.
	s.want("fetch a 0 partitions=0,1"+longWait, "NONE | p0 3-3#1 5-5#2 7-7#1 | p1 0-0#1")
}

func TestNothingIsDeliveredUntilTheStartIsStored(t *testing.T) {
	disk := memfs.New()
	b := nodetest.StartOn(t, nodetest.InMemory(disk, quorum.NewMemory()), sharing("share.coordinator.write.timeout.ms", "200")...)
	s := newShareScript(t, b.Addr(), "queue")
	s.want("config share.auto.offset.reset=earliest", "NONE")
	s.want("produce 2", "ok")
	nodetest.Eventually(t, "the group has state without a start", func() bool { return s.play("alter -1") == "NONE | p0" })

	var stalled sync.RWMutex
	stalled.Lock()
	disk.Intercept(func(op memfs.Op) error {
		if op.Kind == memfs.Sync {
			stalled.RLock()
			defer stalled.RUnlock()
		}
		return nil
	})
	s.want("fetch a 0", "NONE")
	s.want("fetch a 1", "NONE")
	stalled.Unlock()
	nodetest.Eventually(t, "the records are delivered", func() bool { return s.play("fetch a 0") == "NONE | p0 0-1#1" })
}

func TestAResetReachesALeaderThatStillHasASession(t *testing.T) {
	s := newShareScript(t, nodetest.Start(t, sharing()...).Addr(), "queue")
	s.want("alter 0", "NONE | p0")
	s.want("produce 4", "ok")
	s.want("fetch a 0", "NONE | p0 0-3#1")
	s.want("alter 1", "NONE | p0")
	s.want("ack a 1 0-2:1", "NONE | p0 NOT_LEADER_FOR_PARTITION leader=1/0")
	s.want("fetch a 2", "NONE | p0 1-3#1")
	s.want("alter 2", "NONE | p0")
	s.want("fetch b 0", "NONE | p0 2-3#1")
}

func TestShareIsolationLevels(t *testing.T) {
	b := nodetest.Start(t, sharing("transaction.state.log.num.partitions", "1")...)
	s := newShareScript(t, b.Addr(), "queue")
	s.want("alter 0", "NONE | p0")
	s.want("alter 0 group=uncommitted", "NONE | p0")
	s.want("config share.isolation.level=read_committed", "NONE")
	client := b.Client(kgo.TransactionalID("writer"), kgo.RecordPartitioner(kgo.ManualPartitioner()))
	write := func() {
		t.Helper()
		if err := client.BeginTransaction(); err != nil {
			t.Fatal(err)
		}
		if err := client.ProduceSync(t.Context(), &kgo.Record{Topic: "queue"}).FirstErr(); err != nil {
			t.Fatal(err)
		}
	}
	end := func(how kgo.TransactionEndTry) {
		t.Helper()
		if err := client.EndTransaction(t.Context(), how); err != nil {
			t.Fatal(err)
		}
	}
	write()
	s.want("fetch a 0", "NONE | p0")
	s.want("fetch b 0 group=uncommitted", "NONE | p0 0-0#1")
	end(kgo.TryAbort)
	// Markers are delivered, and clients acknowledge them as gaps.
	s.want("fetch a 1"+longWait, "NONE | p0 1-1#1")
	write()
	end(kgo.TryCommit)
	s.want("fetch a 2 1-1:0"+longWait, "NONE | p0 2-3#1")
	s.want("ack a 3 2-3:1,0", "NONE | p0")
	s.want("describe", "NONE | p0 start=4 lag=0 epoch=0")
}

func TestShareSessionsAreLimited(t *testing.T) {
	s := newShareScript(t, nodetest.Start(t, sharing("group.share.max.share.sessions", "1")...).Addr(), "queue")
	s.want("fetch a 0 partitions=", "NONE")
	s.want("fetch b 0 partitions=", "SHARE_SESSION_LIMIT_REACHED lock=0")
	s.want("fetch a 0 partitions=", "NONE")
	s.want("ack a -1", "NONE")
	s.want("fetch b 0 partitions=", "NONE")
}

func TestShareDeliveryStopsWithItsFeature(t *testing.T) {
	s := newShareScript(t, nodetest.Start(t, sharing()...).Addr(), "queue")
	nodetest.WantCode(t, nodetest.Ask[*kmsg.UpdateFeaturesResponse](s.admin, &kmsg.UpdateFeaturesRequest{
		Version: 2, TimeoutMillis: 30_000, FeatureUpdates: []kmsg.UpdateFeaturesRequestFeatureUpdate{{Feature: "share.version", UpgradeType: 2}},
	}).ErrorCode, errcode.None)
	for _, line := range []string{"fetch a 0", "ack a 1", "alter 0", "describe", "delete-offsets"} {
		if got := s.play(line); !strings.HasPrefix(got, "UNSUPPORTED_VERSION") {
			t.Errorf("%s: got %s", line, got)
		}
	}
}

func TestFiveShareConsumersAcceptEachRecordOnce(t *testing.T) {
	const batches, batchRecords, consumers = 100, 10, 5
	b := nodetest.Start(t, sharing("group.share.assignment.interval.ms", "0")...)
	s := newShareScript(t, b.Addr(), "queue")
	s.want("config share.auto.offset.reset=earliest", "NONE")
	s.want("produce"+strings.Repeat(" "+strconv.Itoa(batchRecords), batches), "ok")

	ctx, finish := context.WithTimeout(t.Context(), nodetest.Timeout)
	defer finish()
	var mu sync.Mutex
	accepted := make(map[int64]int)
	var running sync.WaitGroup
	for range consumers {
		client := b.Client(kgo.ShareGroup("queue"), kgo.ConsumeTopics("queue"), kgo.ShareMaxRecords(25), kgo.FetchMaxWait(20*time.Millisecond))
		running.Go(func() {
			for ctx.Err() == nil {
				client.PollFetches(ctx).EachRecord(func(record *kgo.Record) {
					if record.Offset%7 == 0 && record.DeliveryCount() == 1 {
						record.Ack(kgo.AckRelease)
						return
					}
					record.Ack(kgo.AckAccept)
					mu.Lock()
					defer mu.Unlock()
					accepted[record.Offset]++
					if accepted[record.Offset] > 1 {
						t.Errorf("offset %d came back after it was accepted", record.Offset)
					}
					if len(accepted) == batches*batchRecords {
						finish()
					}
				})
			}
			if err := client.FlushAcks(t.Context()); err != nil {
				t.Error(err)
			}
		})
	}
	running.Wait()
	s.want("describe", "NONE | p0 start=1000 lag=0 epoch=0")
}
