//go:build synctests

package node_test

import (
	"slices"
	"strings"
	"sync/atomic"
	"testing"
	"testing/synctest"
	"time"

	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/minnow/minnow/broker/node/nodetest"
	"github.com/minnow/minnow/internal/platform/memfs"
	"github.com/minnow/minnow/internal/platform/vfs"
	"github.com/minnow/minnow/log/datadir"
	"github.com/minnow/minnow/log/journal"
	"github.com/minnow/minnow/protocol/batch"
	"github.com/minnow/minnow/protocol/errcode"
)

// startLone starts a lone broker on fake time, with the topics t and wide.
func startLone(t *testing.T, settings ...string) (*nodetest.Simulated, *nodetest.Wire, *memfs.FS) {
	s := nodetest.NewSimulated(t)
	b := s.Add(1, append(settings, "minnow.topics", "t,wide:100")...)
	s.Start(1)
	files, _ := b.Options.Disk.Files.(*memfs.FS)
	return s, s.Dial(1), files
}

// produceWide sends one batch to each partition of the topic wide, in one request.
func produceWide(w *nodetest.Wire, value string) {
	request := nodetest.ProduceRequest("wide", 0, nil)
	request.Topics[0].Partitions = nil
	for partition := range int32(100) {
		request.Topics[0].Partitions = append(request.Topics[0].Partitions,
			kmsg.ProduceRequestTopicPartition{Partition: partition, Records: nodetest.BatchOf(batch.Plain(), value)})
	}
	for _, result := range nodetest.Ask[*kmsg.ProduceResponse](w, request).Topics[0].Partitions {
		nodetest.WantCode(w.T, result.ErrorCode, errcode.None)
	}
}

// countOperations returns how many of the file operations of an action pass a test.
func countOperations(files *memfs.FS, counts func(memfs.Op) bool, action func()) int {
	var count atomic.Int64
	synctest.Wait()
	files.Intercept(func(op memfs.Op) error {
		if counts(op) {
			count.Add(1)
		}
		return nil
	})
	defer files.Intercept(nil)
	action()
	return int(count.Load())
}

func isSync(op memfs.Op) bool { return op.Kind == memfs.Sync || op.Kind == memfs.SyncDir }

func TestProduceToAHundredPartitionsNeedsOneSync(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		s, w, files := startLone(t)
		w.MustProduce("t", 0, "this makes the journal's file")
		for _, records := range []string{"their first records", "later records"} {
			if syncs := countOperations(files, isSync, func() { produceWide(w, records) }); syncs != 1 {
				t.Errorf("%s took %d syncs", records, syncs)
			}
		}
		s.Stop(1)
		s.Start(1)
		w = s.Dial(1)
		if syncs := countOperations(files, isSync, func() { produceWide(w, "v") }); syncs != 1 {
			t.Errorf("the first records after a restart took %d syncs", syncs)
		}
	})
}

func TestJournalIsNotWrittenWithoutSyncDurabilityOrWhileIdle(t *testing.T) {
	isJournal := func(op memfs.Op) bool { return journal.IsFile(op.Path) }
	synctest.Test(t, func(t *testing.T) {
		_, w, files := startLone(t, "minnow.durability", "os")
		if count := countOperations(files, isJournal, func() { produceWide(w, "v"); time.Sleep(3 * time.Minute) }); count > 0 {
			t.Errorf("--durability os made %d operations on the journal", count)
		}
	})
	synctest.Test(t, func(t *testing.T) {
		_, w, files := startLone(t)
		produceWide(w, "v")
		time.Sleep(90 * time.Second)
		if count := countOperations(files, isJournal, func() { time.Sleep(time.Hour) }); count > 0 {
			t.Errorf("an idle broker made %d operations on the journal", count)
		}
	})
}

func TestBytesWrittenForEachByteProduced(t *testing.T) {
	// The figures are those of a new journal, whose pages are first filled with zeros. A sync writes at least a page.
	for name, test := range map[string]struct {
		valueBytes int
		produce    func(w *nodetest.Wire, value string) (batches int)
		most       float64
	}{
		"batches of 1 MB":          {1_000_000, produceOne, 1.02},
		"batches of 100 kB":        {100_000, produceOne, 1.2},
		"1 kB to each of 100":      {1000, func(w *nodetest.Wire, value string) int { produceWide(w, value); return 100 }, 4},
		"100 bytes, one at a time": {100, produceOne, 70},
	} {
		synctest.Test(t, func(t *testing.T) {
			s, w, files := startLone(t)
			value, produced := strings.Repeat("x", test.valueBytes), 0
			before := files.SyncedBytes()
			for range 40 {
				produced += test.produce(w, value) * len(nodetest.BatchOf(batch.Plain(), value))
			}
			s.Nodes[1].Replicas().Checkpoint()
			ratio := float64(files.SyncedBytes()-before) / float64(produced)
			if t.Logf("%s: %.3f bytes reach the disk for each byte produced", name, ratio); ratio > test.most {
				t.Errorf("%s: that is more than %.2f", name, test.most)
			}
		})
	}
}

func produceOne(w *nodetest.Wire, value string) (batches int) {
	w.MustProduce("t", 0, value)
	return 1
}

func TestDamagedJournalStopsTheStartOrIsListedAsALoss(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		s, w, files := startLone(t)
		w.MustProduce("t", 0, "kept")
		w.MustProduce("wide", 0, "damaged")
		w.MustProduce("t", 0, "kept too")
		b, crashed := s.Nodes[1], files.PowerCut(nil)
		_ = b.Close() // Its disk is gone.
		entries, _ := crashed.List("data/partitions")
		path := "data/partitions/" + entries[slices.IndexFunc(entries, func(e vfs.Entry) bool { return journal.IsFile(e.Name) })].Name
		if err := crashed.FlipBit(path, journal.PageBytes+80, 0); err != nil {
			t.Fatal(path, err)
		}

		b.Options.Disk.Files = crashed
		if err := b.TryStart(); err == nil || !strings.Contains(err.Error(), path) || !strings.Contains(err.Error(), "minnow check") {
			t.Fatalf("the start ended with %v", err)
		}
		b.Values["minnow.quarantine.enable"] = "true"
		b.Start()
		s.Dial(1).AwaitValues(0, "kept", "kept too")
		if losses := b.Replicas().Dir.Losses().List().Losses; len(losses) != 1 || losses[0].Cause != datadir.LossUnlisted {
			t.Fatalf("the losses are %v", losses)
		}
		b.Values["minnow.quarantine.enable"] = "false"
		b.Restart()
	})
}
