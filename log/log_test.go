package log

import (
	"bytes"
	"errors"
	"math"
	"path/filepath"
	"runtime"
	"strings"
	"sync"
	"syscall"
	"testing"
	"time"
	"unsafe"

	"github.com/minnow/minnow/internal/platform/memfs"
	"github.com/minnow/minnow/internal/platform/vfs"
	"github.com/minnow/minnow/log/datadir"
	"github.com/minnow/minnow/log/journal"
	"github.com/minnow/minnow/protocol"
	"github.com/minnow/minnow/protocol/batch"
	"github.com/minnow/minnow/protocol/errcode"
)

func TestEmptyPartitionNeedsNoFileAndLittleMemory(t *testing.T) {
	f := newFixture(t, testConfig())
	// Without a file system, any file operation would panic.
	l, err := Open(Options{Topic: "idle", Manifest: f.dir.Manifest(), Config: testConfig()})
	f.must(err)
	l.BeginEpoch(4)
	_, syncErr := l.Sync()
	fetched, readErr := l.Read(0, ToLogEnd, 100, true)
	_, found, timeErr := l.MaxTimestamp()
	l.ExpireProducers(f.now, 0)
	f.must(errors.Join(syncErr, readErr, timeErr, l.Checkpoint(), l.ApplyRetention(f.now), l.DeleteBefore(0), l.Close(), l.Remove()))
	equal(t, "offsets", fetched.Offsets, Offsets{})
	equal(t, "a record is found", found, false)
	equal(t, "listed partitions", len(f.dir.Manifest().Keys()), 0)
	if size := unsafe.Sizeof(*l); size > 576 {
		t.Fatalf("a Log takes %d bytes", size)
	}
}

func TestSegmentHoldsTheBatchesByteForByte(t *testing.T) {
	f := newFixture(t, testConfig())
	f.epoch = 7
	first, second := stamped(batch.Plain(), 1, 2, 3), stamped(batch.Plain(), 4)
	f.add(first)
	appended, err := f.Append(second, f.options())
	f.must(err)
	equal(t, "appended", appended, Appended{BaseOffset: 3, End: 4, LogAppendTime: -1})
	equal(t, "leader epoch", second.LeaderEpoch(), 7)

	data, err := vfs.ReadFile(f.disk, "data/partitions/ab0000000000000000000000000000cd-3/00000000000000000000.log")
	f.must(err)
	equal(t, "the segment is the two batches", bytes.Equal(data, append(first, second...)), true)
	equal(t, "size", f.SizeBytes(), int64(len(data)))
	identity, err := vfs.ReadFile(f.disk, f.path(identityName))
	f.must(err)
	equal(t, "the directory names its topic", bytes.Contains(identity, []byte("\ntopic=orders\n")), true)
}

func TestLogAppendTimeIsReported(t *testing.T) {
	topic := testConfig()
	topic.Batch.LogAppendTime = true
	f := newFixture(t, topic)
	appended, err := f.Append(sized(200, 1234), f.options())
	f.must(err)
	equal(t, "log append time", appended.LogAppendTime, 1234)
}

func describe(operations []memfs.Op) string {
	var words []string
	for _, op := range operations {
		name := strings.TrimLeft(filepath.Base(op.Path), "0")
		if journal.IsFile(name) {
			name = "JOURNAL"
		}
		words = append(words, string(op.Kind)+" "+name)
	}
	return strings.ReplaceAll(strings.Join(words, ", "), directoryName(testKey()), "DIR")
}

func TestFileOperationsOfAppendSyncAndCheckpoint(t *testing.T) {
	const flush, commit = "write minnow.manifest, sync minnow.manifest, write minnow.manifest", "write JOURNAL, sync JOURNAL"
	const save = "create checkpoint.tmp, write checkpoint.tmp, sync checkpoint.tmp, rename checkpoint, syncdir DIR"
	f := newFixture(t, segmentsOf(400))
	appendOne := func() { f.fill(1) }
	checkpoint := func() { f.must(f.Checkpoint()) }
	trim := func() { f.must(f.dir.Journal().Trim()) }
	for _, step := range []struct {
		name   string
		action func()
		want   string
	}{
		{"first append", appendOne, "mkdir DIR, create partition, write partition, create .log, write .log"},
		{"first sync", f.acknowledge, "create JOURNAL, syncdir partitions, write JOURNAL, " + commit},
		{"append", appendOne, "write .log"},
		{"sync", f.acknowledge, commit},
		{"idle sync", f.acknowledge, ""},
		{"roll", appendOne, "create 2.log, write 2.log"},
		{"sync after a roll", f.acknowledge, commit},
		{"checkpoint", checkpoint, "sync .log, sync 2.log, syncdir DIR, syncdir partitions, " + flush + ", " + save},
		{"trim", trim, "create JOURNAL, syncdir partitions, rename JOURNAL, syncdir partitions"},
		{"idle trim", trim, ""},
		{"large append", func() { f.SetConfig(testConfig()); f.add(large(100_000)) }, "write 2.log"},
		{"large sync", f.acknowledge, "sync 2.log, write JOURNAL, " + commit},
		{"second checkpoint", checkpoint, save},
		{"idle checkpoint", checkpoint, ""},
		{"new epoch", func() { f.BeginEpoch(9); checkpoint() }, ""},
	} {
		equal(t, step.name, describe(f.operations(step.action)), step.want)
	}
}

func TestRollsBySize(t *testing.T) {
	f := newFixture(t, segmentsOf(600))
	f.fill(7)
	equalSlices(t, "segments", f.files(segmentSuffix),
		[]string{"00000000000000000000.log", "00000000000000000003.log", "00000000000000000006.log"})
	_, err := f.Append(sized(601, testMillis), f.options())
	wantCode(t, err, errcode.RecordListTooLarge)

	f.SetConfig(segmentsOf(1000))
	equal(t, "offset after the refusal", f.add(sized(601, testMillis)), 7)
	equal(t, "segments after the new size", len(f.files(segmentSuffix)), 3)
}

func TestRollsByTheRecordsTimeAcrossRestarts(t *testing.T) {
	topic := testConfig()
	topic.SegmentMillis = 1000
	f := newFixture(t, topic)
	f.add(sized(200, 5000))
	f.restart()
	f.now = f.now.Add(time.Hour)
	f.add(sized(200, 6000))
	f.add(sized(200, math.MinInt64+1))
	equal(t, "segments", len(f.files(segmentSuffix)), 1)
	f.add(sized(200, 6001))
	equal(t, "segments", len(f.files(segmentSuffix)), 2)
}

func TestRecordsWithoutTimestampsRollByTheClock(t *testing.T) {
	topic := testConfig()
	topic.Compact, topic.MaxCompactionLagMillis = true, 1000
	f := newFixture(t, topic)
	for _, want := range []int{1, 1, 2} {
		f.add(sized(200, noTimestamp))
		equal(t, "segments", len(f.files(segmentSuffix)), want)
		f.now = f.now.Add(time.Second)
	}
}

func TestJitterSpreadsPartitionsWithinItsBound(t *testing.T) {
	topic := testConfig()
	topic.SegmentMillis, topic.SegmentJitterMillis = 10_000, 1000
	seen := map[int64]bool{}
	for partition := range int32(50) {
		l := &Log{key: protocol.TopicIDPartition{Partition: partition}, config: topic}
		millis := l.rollMillis(newSegment(segmentID{}))
		equal(t, "within the jitter", millis > 9000 && millis <= 10_000, true)
		seen[millis] = true
	}
	equal(t, "spread", len(seen) > 40, true)
}

func TestLeaderEpochs(t *testing.T) {
	f := newFixture(t, testConfig())
	end := func(epoch int32) [2]int64 {
		found, offset := f.EndOfEpoch(epoch)
		return [2]int64{int64(found), offset}
	}
	equal(t, "before any epoch", end(0), [2]int64{-1, -1})
	for _, epoch := range []int32{2, 5} {
		f.epoch = epoch
		f.BeginEpoch(epoch)
		f.fill(3)
	}
	f.acknowledge()
	f.cutPower()
	f.BeginEpoch(6)
	f.BeginEpoch(8)
	f.BeginEpoch(7)

	for epoch, want := range map[int32][2]int64{
		-1: {-1, -1}, 1: {1, 0}, 2: {2, 3}, 4: {2, 3}, 5: {5, 6}, 6: {5, 6}, 8: {8, 6}, 9: {-1, -1},
	} {
		equal(t, "end of epoch", end(epoch), want)
	}
	equalSlices(t, "epochs", []int32{f.EpochAt(0), f.EpochAt(2), f.EpochAt(3), f.EpochAt(6)}, []int32{2, 2, 5, 8})
	_, err := f.Append(sized(200, testMillis), AppendOptions{LeaderEpoch: 7})
	wantCode(t, err, errcode.NotLeaderForPartition)

	f.AdvanceHighWatermark(6)
	f.must(f.DeleteBefore(4))
	equal(t, "a deleted epoch", end(2), [2]int64{2, 4})
	equal(t, "epoch below the start", f.EpochAt(3), -1)
}

func TestFailedSyncIsFinal(t *testing.T) {
	f := newFixture(t, testConfig())
	f.fill(1)
	f.acknowledge()
	f.fill(1)
	atOperation(f.disk, 0, func() error { return syscall.EIO })
	for range 2 {
		synced, err := f.Sync()
		equal(t, "synced", synced, 1)
		equal(t, "the disk's error", errors.Is(err, syscall.EIO), true)
	}
	_, appendErr := f.Append(sized(200, testMillis), f.options())
	for _, err := range []error{appendErr, f.Checkpoint(), f.DeleteBefore(1), f.ApplyRetention(f.now), f.Close()} {
		equal(t, "the disk's error", errors.Is(err, syscall.EIO), true)
	}
}

func TestAppendsAndReadsGoOnDuringASync(t *testing.T) {
	f := newFixture(t, testConfig())
	f.fill(1)
	f.acknowledge()
	f.fill(1)
	atOperation(f.disk, 0, func() error {
		f.fill(1)
		equal(t, "batches read", len(f.all()), 3)
		return nil
	})
	synced, err := f.Sync()
	f.must(err)
	equal(t, "synced, without the append that came too late", synced, 2)
}

func TestCheckpointIsNeverAheadOfTheSyncedLog(t *testing.T) {
	// The append slips in before each of the checkpoint's operations in turn.
	for n, reached := 0, true; reached; n++ {
		f := newFixture(t, testConfig())
		f.add(idempotent(1, 0, 0, 1))
		happened := atOperation(f.disk, n, func() error {
			f.add(idempotent(1, 0, 1, 1))
			return nil
		})
		f.must(f.Checkpoint())
		reached = happened()
		f.cutPower()
		equal(t, "last sequence", int64(f.Producers()[0].LastSequence), f.Offsets().End-1)
	}
}

func TestClosedLogRefusesWork(t *testing.T) {
	f := newFixture(t, testConfig())
	f.fill(1)
	f.must(f.Close())
	f.must(f.Close())
	_, appendErr := f.Append(sized(200, testMillis), f.options())
	_, readErr := f.Read(0, ToLogEnd, 100, true)
	_, syncErr := f.Sync()
	_, _, timeErr := f.OffsetForTime(0)
	for _, err := range []error{appendErr, readErr, syncErr, timeErr, f.Checkpoint(), f.ApplyRetention(f.now)} {
		equal(t, "closed", errors.Is(err, ErrClosed), true)
	}
}

func TestRemoveCanBeCutShortAnywhere(t *testing.T) {
	for n, reached := 0, true; reached; n++ {
		f := newFixture(t, segmentsOf(400))
		f.fill(5)
		f.restart()
		happened := killAt(f.disk, n)
		err := f.Remove()
		if reached = happened(); !reached {
			f.must(err)
		}
		disk := f.disk.PowerCut(seeded(uint64(n)))
		dir, err := datadir.Open(disk, "data", datadir.OpenOptions{NodeID: 1, MetadataInMemory: true})
		f.must(err)
		if _, listed := dir.Manifest().Get(testKey()); listed {
			equal(t, "listed after Remove returned", reached, true)
			f.must(f.openOn(disk.Kill()))
			equal(t, "batches of a partition that is still listed", len(f.all()), 5)
			continue
		}
		f.must(RemoveStored(disk, dir.PartitionsPath(), testKey()))
		stored, err := ListStored(disk, dir.PartitionsPath())
		f.must(err)
		equal(t, "stored partitions", len(stored), 0)
	}
}

func TestStoredListsOnlyPartitionDirectories(t *testing.T) {
	disk := memfs.New()
	stored, err := ListStored(disk, "root")
	equal(t, "without a root", len(stored) == 0 && err == nil, true)
	name := directoryName(testKey())
	for _, other := range []string{name, "lost+found", "orders-3", "ab-3", strings.ToUpper(name) + "0", name + "x"} {
		equal(t, "mkdir", disk.MkdirAll(filepath.Join("root", other)), nil)
	}
	stored, err = ListStored(disk, "root")
	equal(t, "stored", len(stored) == 1 && stored[testKey()] && err == nil, true)
}

// TestConcurrentUse runs on real files, behind a cache so small that descriptors
// keep being given up.
func TestConcurrentUse(t *testing.T) {
	const batches = 3000
	topic := segmentsOf(50_000)
	topic.RetentionBytes = 100_000
	l, files := openOnDisk(t, topic, 2)

	done := make(chan struct{})
	var group sync.WaitGroup
	repeat := func(action func() error) {
		group.Go(func() {
			for {
				if err := action(); err != nil && errcode.Of(err) != errcode.OffsetOutOfRange {
					t.Error(err)
					return
				}
				select {
				case <-done:
					return
				default:
					runtime.Gosched()
				}
			}
		})
	}
	repeat(func() error { return errors.Join(l.Checkpoint(), l.ApplyRetention(time.UnixMilli(testMillis))) })
	repeat(func() error { _, _, err := l.OffsetForTime(l.Offsets().End - 300); return err })
	for _, lag := range []int64{1, 200, batches} {
		repeat(func() error { return readAndCheck(l, max(l.Offsets().Start, l.Offsets().End-lag)) })
	}
	for offset := range int64(batches) {
		_, appendErr := l.Append(sized(200, offset), AppendOptions{})
		synced, syncErr := l.Sync()
		l.AdvanceHighWatermark(synced)
		if err := errors.Join(appendErr, syncErr); err != nil {
			t.Error(err)
			break
		}
	}
	close(done)
	group.Wait()
	equal(t, "end", l.Offsets().End, batches)
	equal(t, "close", l.Close(), nil)
	equal(t, "open descriptors", files.Descriptors(), 0)
}

// readAndCheck expects one-record batches whose timestamps are their offsets.
func readAndCheck(l *Log, offset int64) error {
	fetched, err := l.Read(offset, ToHighWatermark, 3000, true)
	if err != nil {
		return err
	}
	defer fetched.Records.Release()
	data, err := fetched.Records.AppendTo(nil)
	for ; err == nil && len(data) > 0; offset++ {
		var b batch.Batch
		if b, data, err = batch.Next(data); err == nil && (b.BaseOffset() != offset || b.MaxTimestamp() != offset || offset >= fetched.HighWatermark) {
			err = errors.New("a read returned the wrong batch")
		}
	}
	return err
}
