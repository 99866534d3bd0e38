package log

import (
	"bytes"
	"errors"
	"io/fs"
	"math"
	"strings"
	"testing"
	"testing/synctest"

	"github.com/minnow/minnow/internal/platform/vfs"
	"github.com/minnow/minnow/protocol/batch"
	"github.com/minnow/minnow/protocol/errcode"
)

// warmAndCold runs check against the places kept in memory, and then against the
// files alone.
func warmAndCold(f *fixture, check func()) {
	check()
	highWatermark := f.Offsets().HighWatermark
	f.restart()
	f.AdvanceHighWatermark(highWatermark)
	check()
}

func TestReadBounds(t *testing.T) {
	f := newFixture(t, segmentsOf(1000))
	f.fill(8)
	f.AdvanceHighWatermark(7)
	warmAndCold(f, func() {
		for _, c := range []struct {
			name       string
			offset     int64
			limit      Isolation
			maxBytes   int32
			atLeastOne bool
			want       []int64
			more       bool
		}{
			{"whole batches only", 0, ToLogEnd, 599, false, []int64{0, 1}, true},
			{"an exact fit", 0, ToLogEnd, 600, false, []int64{0, 1, 2}, true},
			{"too small", 1, ToLogEnd, 199, false, nil, true},
			{"too small for the first partition", 1, ToLogEnd, 199, true, []int64{1}, true},
			{"a negative size", 1, ToLogEnd, -1, true, []int64{1}, true},
			{"the end of a segment", 3, ToLogEnd, math.MaxInt32, false, []int64{3, 4}, true},
			{"the log end", 5, ToLogEnd, math.MaxInt32, false, []int64{5, 6, 7}, false},
			{"the high watermark", 5, ToHighWatermark, math.MaxInt32, false, []int64{5, 6}, false},
			{"at the high watermark", 7, ToHighWatermark, 1000, true, nil, false},
			{"above the high watermark", 8, ToHighWatermark, 1000, true, nil, false},
		} {
			batches, fetched := f.fetch(c.offset, c.limit, c.maxBytes, c.atLeastOne)
			equalSlices(t, c.name, baseOffsets(batches), c.want)
			equal(t, c.name+": more", fetched.Next < fetched.Upto(c.limit), c.more)
			equal(t, c.name+": next", fetched.Next, c.offset+int64(len(c.want)))
		}
	})
}

func TestReadOutsideTheLogIsOutOfRange(t *testing.T) {
	f := newFixture(t, testConfig())
	f.fill(4)
	f.acknowledge()
	f.must(f.DeleteBefore(2))
	for _, offset := range []int64{math.MinInt64, -1, 1, 5, math.MaxInt64} {
		fetched, err := f.Read(offset, ToHighWatermark, 1000, true)
		wantCode(t, err, errcode.OffsetOutOfRange)
		equal(t, "offsets", fetched.Offsets, Offsets{Start: 2, End: 4, Synced: 4, HighWatermark: 4, LastStable: 4})
	}
}

func TestReadReturnsTheBatchThatHoldsTheOffset(t *testing.T) {
	f := newFixture(t, testConfig())
	f.add(stamped(batch.Plain(), 1, 2, 3))
	f.add(stamped(batch.Plain(), 4, 5, 6))
	warmAndCold(f, func() {
		for offset, want := range []int64{0, 0, 0, 3, 3, 3} {
			batches, _ := f.fetch(int64(offset), ToLogEnd, 1, true)
			equalSlices(t, "batch", baseOffsets(batches), []int64{want})
		}
	})
}

// thinOut replaces the segments from first up to end with one that has only the
// batches at the given offsets.
func thinOut(f *fixture, first, end int, keep ...int64) error {
	all := f.all()
	r, err := f.beginReplacement(f.segments[first:end])
	if err != nil {
		return err
	}
	for _, b := range all {
		if len(keep) > 0 && b.BaseOffset() == keep[0] {
			keep, err = keep[1:], errors.Join(err, r.add(b))
		}
	}
	return errors.Join(err, r.commit(func() {}))
}

func TestReadCrossesGapsAndEmptiedSegments(t *testing.T) {
	f := newFixture(t, segmentsOf(600))
	f.fill(13)
	f.must(thinOut(f, 0, 2, 1, 3))
	f.must(thinOut(f, 1, 2))
	f.must(thinOut(f, 2, 3, 11))
	check := func() {
		for offset, want := range []int64{1, 1, 3, 3, 11, 11, 11, 11, 11, 11, 11, 11, 12} {
			batches, _ := f.fetch(int64(offset), ToLogEnd, 1, true)
			equalSlices(t, "batch", baseOffsets(batches), []int64{want})
		}
	}
	warmAndCold(f, check)

	disk := f.stop()
	f.must(disk.Remove(f.path(checkpointName)))
	f.must(f.openOn(disk))
	check()
}

func TestReplacementIsAllOrNothing(t *testing.T) {
	for n, reached := 0, true; reached; n++ {
		f := newFixture(t, segmentsOf(400))
		f.fill(5)
		f.acknowledge()
		happened := killAt(f.disk, n)
		err := thinOut(f, 0, 2, 1, 2)
		if reached = happened(); !reached {
			f.must(err)
		}
		crashed := f.disk
		for seed := range uint64(8) {
			f.must(f.openOn(crashed.PowerCut(seeded(seed))))
			want, files := []int64{1, 2, 4}, []string{"00000000000000000000.1.log", "00000000000000000004.log"}
			if reached && len(f.all()) == 5 {
				want, files = []int64{0, 1, 2, 3, 4}, []string{"00000000000000000000.log", "00000000000000000002.log", "00000000000000000004.log"}
			}
			equalSlices(t, "batches", baseOffsets(f.all()), want)
			equalSlices(t, "segments", f.files(segmentSuffix), files)
			equal(t, "unfinished files", len(f.files(unfinishedSuffix)), 0)
		}
	}
}

func TestSliceOutlivesItsSegment(t *testing.T) {
	for name, takeAway := range map[string]func(*fixture) error{
		"deletion":    func(f *fixture) error { return f.DeleteBefore(4) },
		"replacement": func(f *fixture) error { return thinOut(f, 0, 2, 3) },
	} {
		t.Run(name, func(t *testing.T) {
			f := newFixture(t, segmentsOf(400))
			f.fill(5)
			f.acknowledge()
			want, err := vfs.ReadFile(f.disk, f.segmentPath(0))
			f.must(err)
			fetched, err := f.Read(0, ToHighWatermark, 1000, true)
			f.must(err)
			f.must(takeAway(f))

			var sent bytes.Buffer
			f.must(fetched.Records.SendTo(&sent))
			equal(t, "the slice is unchanged", bytes.Equal(sent.Bytes(), want), true)
			fetched.Records.Release()
			_, err = f.disk.Open(f.segmentPath(0))
			equal(t, "the file is gone", errors.Is(err, fs.ErrNotExist), true)
		})
	}
}

func TestRemoveWaitsForSlices(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		f := newFixture(t, testConfig())
		f.fill(1)
		fetched, err := f.Read(0, ToLogEnd, 1000, true)
		f.must(err)
		removed := make(chan error)
		go func() { removed <- f.Remove() }()
		synctest.Wait()
		data, err := fetched.Records.AppendTo(nil)
		equal(t, "the slice is readable", len(data) == 200 && err == nil, true)
		fetched.Records.Release()
		f.must(<-removed)
		_, err = f.disk.List(f.directory())
		equal(t, "the directory is gone", errors.Is(err, fs.ErrNotExist), true)
	})
}

func TestTailReadsTouchNoFile(t *testing.T) {
	f := newFixture(t, testConfig())
	f.fill(1000)
	f.AdvanceHighWatermark(999)
	f.disk.Kill()
	for offset := int64(1000 - maxRecentBatches/2); offset < 998; offset++ {
		fetched, err := f.Read(offset, ToHighWatermark, 450, true)
		f.must(err)
		equal(t, "size", fetched.Records.Len(), 400)
		fetched.Records.Release()
	}
}

func TestIndexMemoryIsBounded(t *testing.T) {
	f := newFixture(t, testConfig())
	for range 30 {
		for range 100 {
			f.add(sized(512, testMillis))
		}
		f.acknowledge()
		equal(t, "bounded", len(f.last().index.newest) < keptIndexEntries+indexSpillEntries, true)
	}
	f.must(errors.Join(f.Checkpoint(), f.Checkpoint()))
	equal(t, "entries kept while idle", cap(f.last().index.newest)+cap(f.recent), 0)
	equal(t, "entries in the file", f.last().index.stored, 2999)
}

func TestIndexIsRebuilt(t *testing.T) {
	for name, spoil := range map[string]func([]byte) []byte{
		"missing":   nil,
		"shortened": func(data []byte) []byte { return data[:len(data)/3] },
		"zeroed":    func(data []byte) []byte { return make([]byte, len(data)) },
		"shifted":   func(data []byte) []byte { return append(data[indexEntryBytes:], data[:indexEntryBytes]...) },
		"flipped":   func(data []byte) []byte { data[10] ^= 1; return data },
	} {
		t.Run(name, func(t *testing.T) {
			f := newFixture(t, testConfig())
			for offset := range int64(100) {
				f.add(sized(200, offset))
			}
			disk, path := f.stop(), f.path(segmentID{}.fileName(indexSuffix))
			want, err := vfs.ReadFile(disk, path)
			f.must(err)
			if spoil == nil {
				f.must(disk.Remove(path))
			} else {
				f.edit(disk, path, spoil)
			}
			f.must(f.openOn(disk))
			f.AdvanceHighWatermark(100)
			for offset := range int64(100) {
				f.must(readAndCheck(f.Log, offset))
			}
			got, err := vfs.ReadFile(disk, path)
			f.must(err)
			equal(t, "the index is as it was", bytes.Equal(got, want), true)
			equal(t, "rebuilds", strings.Count(f.warnings.String(), "rebuilding an index"), 1)
		})
	}
}

func TestTimeLookupFindsTheRecord(t *testing.T) {
	f := newFixture(t, segmentsOf(200))
	f.add(stamped(batch.Plain(), noTimestamp))
	first, ok, err := f.MaxTimestamp()
	f.must(err)
	equal(t, "as in Kafka, the first of records without timestamps has the greatest", ok && first.Offset == 0, true)

	compressed := batch.Plain()
	compressed.Codec = batch.Gzip
	f.add(stamped(batch.Plain(), 100, 300, 200))
	f.epoch = 2
	f.add(stamped(batch.Plain(), 50, 60))
	f.add(stamped(compressed, 250, 900, 900))
	f.add(stamped(batch.Plain(), 900, 400))
	f.acknowledge()
	lookUp := func(timestamp int64) TimestampOffset {
		found, ok, err := f.OffsetForTime(timestamp)
		f.must(err)
		equal(t, "found", ok, timestamp <= 900)
		return found
	}
	warmAndCold(f, func() {
		equal(t, "before all", lookUp(0), TimestampOffset{1, 100, 0})
		equal(t, "inside a batch", lookUp(200), TimestampOffset{2, 300, 0})
		equal(t, "past timestamps that run backwards", lookUp(301), TimestampOffset{7, 900, 2})
		lookUp(901)
		greatest, _, err := f.MaxTimestamp()
		f.must(err)
		equal(t, "greatest", greatest, TimestampOffset{7, 900, 2})
	})
	f.must(f.DeleteBefore(3))
	equal(t, "from the log start", lookUp(0), TimestampOffset{3, 200, 0})
	equal(t, "in a later segment than the deleted match", lookUp(250), TimestampOffset{6, 250, 2})
}
