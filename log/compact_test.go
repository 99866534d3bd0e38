package log

import (
	"context"
	"errors"
	"fmt"
	"math"
	"reflect"
	"strings"
	"sync"
	"testing"
	"testing/synctest"
	"time"

	"github.com/minnow/minnow/internal/config"
	"github.com/minnow/minnow/internal/platform/memfs"
	"github.com/minnow/minnow/internal/platform/vfs"
	"github.com/minnow/minnow/protocol/batch"
)

// compactedConfig compacts whenever anything is dirty, and keeps tombstones for an hour.
func compactedConfig(segmentBytes int64) *config.Topic {
	topic := segmentsOf(segmentBytes)
	topic.Delete, topic.Compact, topic.DeleteRetentionMillis = false, true, time.Hour.Milliseconds()
	return topic
}

// put appends one batch of records written as "key=value", or "key" for a tombstone.
func (f *fixture) put(header batch.Header, records ...string) {
	f.t.Helper()
	var builder batch.Builder
	builder.Reset(header)
	for _, text := range records {
		key, value, hasValue := strings.Cut(text, "=")
		record := batch.Record{Timestamp: f.now.UnixMilli(), Key: []byte(key)}
		if hasValue {
			record.Value = []byte(value)
		}
		builder.Add(record)
	}
	f.add(builder.Finish())
}

// segmentOf appends a batch of plain records, and ends the segment.
func (f *fixture) segmentOf(records ...string) {
	f.t.Helper()
	f.put(batch.Plain(), records...)
	f.roll()
}

// roll acknowledges the active segment and ends it.
func (f *fixture) roll() {
	f.t.Helper()
	f.acknowledge()
	f.mu.Lock()
	defer f.mu.Unlock()
	f.last().rolled = true
}

// compact compacts with the smallest cleaner, which holds one chunk of keys.
func (f *fixture) compact() {
	f.t.Helper()
	f.must(f.Compact(f.t.Context(), f.now, NewCleaner(0)))
}

// holds checks the log's batches, each written as "base-last[records]".
func (f *fixture) holds(want string) {
	f.t.Helper()
	var got []string
	for _, b := range f.all() {
		var records []string
		for _, r := range keyedRecords(f.t, b) {
			records = append(records, strings.TrimSuffix(r.key+"="+r.value, "="))
		}
		if marker, err := b.Marker(); err == nil {
			records = []string{map[bool]string{true: "commit", false: "abort"}[marker.Commit]}
		}
		got = append(got, fmt.Sprintf("%d-%d%v", b.BaseOffset(), b.LastOffset(), records))
	}
	equal(f.t, "batches", strings.Join(got, " "), want)
}

func inTransaction(id int64, sequence int32) batch.Header {
	return batch.Header{ProducerID: id, BaseSequence: sequence, Transactional: true}
}

func TestCompactionKeepsTheLatestOfEachKeyAndSparesTheActiveSegment(t *testing.T) {
	f := newFixture(t, compactedConfig(1<<20))
	f.add(sized(200, testMillis)) // no key
	f.put(batch.Plain(), "a=1", "b=1", "c=1")
	f.segmentOf("a=2")
	f.segmentOf("a=3", "c=", "=empty")
	f.put(batch.Plain(), "b=2", "b=3")
	f.acknowledge()
	f.compact()
	f.holds("1-3[b=1] 5-7[a=3 c =empty] 8-9[b=2 b=3]")
	equal(t, "segments", len(f.files(segmentSuffix)), 2)
	equal(t, "log start", f.Offsets().Start, 0)
}

func TestCompactionKeepsEachBatchsCodecAndEpoch(t *testing.T) {
	f := newFixture(t, compactedConfig(1<<20))
	for codec := range batch.Zstd + 1 {
		f.epoch = int32(codec)
		f.put(batch.Header{ProducerID: -1, Codec: codec}, "same=x", codec.String()+"=x")
	}
	f.roll()
	f.compact()
	f.holds("0-1[uncompressed=x] 2-3[gzip=x] 4-5[snappy=x] 6-7[lz4=x] 8-9[same=x zstd=x]")
	for i, b := range f.all() {
		equal(t, "codec", b.Codec(), batch.Codec(i))
		equal(t, "leader epoch", b.LeaderEpoch(), int32(i))
	}
}

func TestATombstoneStaysForItsRetentionFromWhenItWasFirstCompacted(t *testing.T) {
	f := newFixture(t, compactedConfig(1<<20))
	f.segmentOf("a=1", "a", "b=1")
	f.now = f.now.Add(24 * time.Hour)
	f.compact()
	f.restart()
	f.now = f.now.Add(time.Hour - time.Millisecond)
	f.segmentOf("c=1")
	f.compact()
	f.holds("0-2[a b=1] 3-3[c=1]")
	equal(t, "the tombstone's timestamp", f.consume()[0].timestamp, testMillis)
	f.now = f.now.Add(time.Millisecond)
	f.segmentOf("c=2")
	f.compact()
	f.holds("0-2[b=1] 4-4[c=2]")
}

func TestAClientsDeleteHorizonAndAnEndlessRetentionExpireNothing(t *testing.T) {
	topic := compactedConfig(1 << 20)
	topic.DeleteRetentionMillis = math.MaxInt64
	f := newFixture(t, topic)
	var source, stamper batch.Builder
	source.Reset(batch.Plain())
	source.Add(batch.Record{Timestamp: testMillis, Key: []byte("a")})
	forged, err := stamper.Filter(source.Finish(), 1, func(*batch.Record) bool { return true })
	f.must(err)
	f.add(forged)
	for range 2 {
		f.segmentOf("b=1")
		f.compact()
	}
	f.holds("0-0[a] 2-2[b=1]")
}

func TestCompactionWaitsForTheRatioTheLeastLagOrTheGreatest(t *testing.T) {
	topic := compactedConfig(1 << 20)
	topic.MinCleanableRatio, topic.MinCompactionLagMillis, topic.MaxCompactionLagMillis = 0.5, 1000, 5000
	f := newFixture(t, topic)
	idleAfter := func(wait time.Duration) {
		t.Helper()
		f.now = f.now.Add(wait)
		equalSlices(t, "file operations", f.operations(f.compact), nil)
	}
	f.segmentOf("a=1", "a=2", "b="+strings.Repeat("x", 30))
	idleAfter(999 * time.Millisecond)
	f.now = f.now.Add(time.Millisecond)
	f.compact()
	equal(t, "records", len(f.consume()), 2)

	f.segmentOf("b=2")
	f.restart()
	f.acknowledge()
	f.put(batch.Plain(), "c=1")
	f.roll()
	f.topic.MinCleanableRatio = 0.9
	idleAfter(5000 * time.Millisecond)
	f.now = f.now.Add(time.Millisecond)
	f.compact()
	f.holds("0-2[a=2] 3-3[b=2] 4-4[c=1]")
}

func TestCompactionCostsNothingWhenNothingIsDue(t *testing.T) {
	f := newFixture(t, compactedConfig(1<<20))
	f.compact()
	f.segmentOf("a=1", "a=2")
	cleaner := NewCleaner(1 << 20)
	f.must(f.Compact(t.Context(), f.now, cleaner))
	if !reflect.DeepEqual(cleaner, NewCleaner(1<<20)) {
		t.Error("the cleaner holds on to memory")
	}
	f.cutPower()
	f.acknowledge()
	equalSlices(t, "file operations", f.operations(f.compact), nil)
	equal(t, "allocations", testing.AllocsPerRun(10, func() { f.must(f.Compact(t.Context(), f.now, cleaner)) }), 0)

	f.SetConfig(testConfig())
	f.segmentOf("a=3")
	equalSlices(t, "file operations under the delete policy", f.operations(f.compact), nil)
}

func TestASegmentThatLosesNothingIsNotRewritten(t *testing.T) {
	f := newFixture(t, compactedConfig(100))
	f.segmentOf("a=1")
	f.segmentOf("b=1", "b=2")
	f.segmentOf("c=1")
	f.compact()
	f.cutPower()
	equalSlices(t, "segments", f.files(segmentSuffix), []string{
		"00000000000000000000.log", "00000000000000000001.1.log", "00000000000000000003.log",
	})
	equal(t, "cleaned offset", f.cleanedOffset, 4)
}

func TestMergingDoesNotPutOffRetention(t *testing.T) {
	topic := compactedConfig(1 << 20)
	topic.Delete, topic.RetentionMillis = true, (3 * time.Hour).Milliseconds()
	f := newFixture(t, topic)
	for i := range 20 {
		f.segmentOf(fmt.Sprint(i, "=x"))
		f.compact()
		f.must(f.ApplyRetention(f.now))
		if age := f.now.UnixMilli() - f.consume()[0].timestamp; age > 2*topic.RetentionMillis || len(f.segments) > 2 {
			t.Fatalf("after %d hours the oldest record is %d ms old, in %d segments", i, age, len(f.segments))
		}
		f.now = f.now.Add(time.Hour)
	}
}

func TestOnlyRequiredBatchesStayAsEmptyBatches(t *testing.T) {
	f := newFixture(t, compactedConfig(1<<20))
	f.put(batch.Header{ProducerID: 7}, "a=1")
	f.put(batch.Header{ProducerID: 7, BaseSequence: 1}, "a=2", "a=3")
	f.put(batch.Plain(), "a=4")
	f.add(sized(200, testMillis)) // no key
	f.roll()
	f.compact()
	f.holds("1-2[] 3-3[a=4] 4-4[]")
	equal(t, "the empty batch's last sequence", f.all()[0].LastSequence(), 2)

	f.ExpireProducers(f.now.Add(time.Hour), time.Minute)
	f.segmentOf("b=1")
	f.compact()
	f.holds("3-3[a=4] 5-5[b=1]")
}

func TestCompactionStopsAtAnOpenTransactionAndOutlivesItWithItsMarker(t *testing.T) {
	f := newFixture(t, compactedConfig(1<<20))
	f.segmentOf("a=old", "b=old")
	f.put(inTransaction(1, 0), "a=aborted")
	f.put(inTransaction(2, 0), "b=committed")
	f.add(commitMarker(2, 0))
	f.roll()
	f.compact()
	f.holds("0-1[a=old b=old] 2-2[a=aborted] 3-3[b=committed] 4-4[commit]")

	f.add(abortMarker(1, 1))
	f.roll()
	f.compact()
	f.holds("0-1[a=old] 3-3[b=committed] 4-4[commit] 5-5[abort]")
	equal(t, "aborted transactions", len(f.transactions.Aborted), 0)

	// Each marker now waits for its records to go, its horizon, and its producer to expire.
	f.now = f.now.Add(2 * time.Hour)
	f.segmentOf("b=new")
	f.compact()
	f.holds("0-1[a=old] 3-3[] 4-4[commit] 5-5[abort] 6-6[b=new]")
	f.ExpireProducers(f.now, time.Minute)
	f.segmentOf("c=1")
	f.compact()
	f.holds("0-1[a=old] 4-4[commit] 6-6[b=new] 7-7[c=1]")
	f.now = f.now.Add(time.Hour)
	f.segmentOf("c=2")
	f.compact()
	f.holds("0-1[a=old] 6-6[b=new] 8-8[c=2]")
}

func TestABatchWithMoreKeysThanFitTakesSeveralPasses(t *testing.T) {
	topic := compactedConfig(1 << 20)
	topic.DeleteRetentionMillis = 0
	f := newFixture(t, topic)
	var values, tombstones []string
	for i := range 3*1024 + 10 {
		values, tombstones = append(values, fmt.Sprint(i, "=x")), append(tombstones, fmt.Sprint(i))
	}
	f.segmentOf(values...)
	f.segmentOf(tombstones[1:]...)
	f.compact()
	equal(t, "records", len(f.consume()), len(values))
	f.segmentOf("end=x")
	f.compact()
	f.holds("0-3081[0=x] 6163-6163[end=x]")
}

func TestRollingEarlyKeepsALogOfCommitsSmall(t *testing.T) {
	topic := compactedConfig(100 << 20)
	topic.MinCleanableRatio = 0.5
	f := newFixture(t, topic)
	for i := range 100 {
		f.put(batch.Plain(), fmt.Sprint(i%3, "=", strings.Repeat("x", 100<<10)))
		f.acknowledge()
		f.RollForCompaction()
		f.compact()
		if f.SizeBytes() > 3*minEarlyRollBytes/2 || len(f.segments) > 2 {
			t.Fatalf("after %d commits the log has %d bytes in %d segments", i, f.SizeBytes(), len(f.segments))
		}
	}
	equal(t, "live keys", len(table(f.consume())), 3)
}

func TestCompactionReportsDamageAndDoesNotCopyIt(t *testing.T) {
	f := newFixture(t, compactedConfig(1<<20))
	f.segmentOf("a=1", "a=2")
	f.edit(f.disk, f.segmentPath(0), func(data []byte) []byte { data[len(data)-2]++; return data })
	if err := f.Compact(t.Context(), f.now, NewCleaner(0)); !errors.Is(err, vfs.ErrCorrupt) {
		t.Fatalf("got %v", err)
	}
	equalSlices(t, "segments", f.files(segmentSuffix), []string{"00000000000000000000.log"})
}

// compactAround runs action when the compaction first writes its new segment.
func compactAround(ctx context.Context, f *fixture, action func()) error {
	f.segmentOf("a=1", "b=1")
	f.segmentOf("a=2", "b=2")
	f.disk.Intercept(func(op memfs.Op) error {
		if op.Kind == memfs.Write && strings.HasSuffix(op.Path, unfinishedSuffix) {
			f.disk.Intercept(nil)
			action()
		}
		return nil
	})
	return f.Compact(ctx, f.now, NewCleaner(0))
}

func TestDeletionMayOvertakeACompaction(t *testing.T) {
	f := newFixture(t, compactedConfig(1<<20))
	f.must(compactAround(t.Context(), f, func() { f.must(f.DeleteBefore(2)) }))
	equalSlices(t, "files", f.files("0.log"), nil)
	equalSlices(t, "unfinished files", f.files(unfinishedSuffix), nil)
	f.cutPower()
	f.holds("2-3[a=2 b=2]")
}

func TestRemovalDuringACompactionLeavesNoFile(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		f := newFixture(t, compactedConfig(1<<20))
		removed := make(chan error)
		beginRemoval := func() {
			go func() { removed <- f.Remove() }()
			synctest.Wait()
		}
		if err := compactAround(t.Context(), f, beginRemoval); !errors.Is(err, ErrClosed) {
			t.Fatalf("got %v", err)
		}
		f.must(<-removed)
		stored, err := ListStored(f.disk, f.root)
		f.must(err)
		equal(t, "directories", len(stored), 0)
	})
}

func TestACancelledCompactionIsTakenUpByTheNext(t *testing.T) {
	f := newFixture(t, compactedConfig(100))
	f.segmentOf("c=1", "c=2")
	ctx, cancel := context.WithCancel(t.Context())
	defer cancel()
	if err := compactAround(ctx, f, cancel); !errors.Is(err, context.Canceled) {
		t.Fatalf("got %v", err)
	}
	f.holds("0-1[c=2] 2-3[a=1 b=1] 4-5[a=2 b=2]")
	f.compact()
	f.holds("0-1[c=2] 4-5[a=2 b=2]")
}

func TestAHeldSliceOutlivesTheCompactionOfItsSegment(t *testing.T) {
	f := newFixture(t, compactedConfig(1<<20))
	f.segmentOf("a=1", "a=2")
	fetched, err := f.Read(0, ToLogEnd, 1<<20, true)
	f.must(err)
	f.compact()
	data, err := fetched.Records.AppendTo(nil)
	f.must(err)
	equal(t, "records in the held slice", len(keyedRecords(t, data)), 2)
	fetched.Records.Release()
	equalSlices(t, "segments", f.files(segmentSuffix), []string{"00000000000000000000.1.log"})
}

func TestCompactionBesideAppendsReadsAndRetention(t *testing.T) {
	const keys, writes = 20, 1500
	topic := compactedConfig(600)
	topic.Delete, topic.RetentionBytes = true, 3000
	f := newFixture(t, topic)
	ctx, stop := context.WithCancel(t.Context())
	var workers sync.WaitGroup
	defer workers.Wait()
	defer stop()
	nudges := make([]chan struct{}, 0, 4)
	for _, work := range []func() error{
		func() error { return f.Compact(t.Context(), f.now, NewCleaner(0)) },
		func() error { return f.Compact(t.Context(), f.now, NewCleaner(0)) },
		func() error { return errors.Join(f.ApplyRetention(f.now), f.Checkpoint()) },
		func() error { return readRising(f.Log) },
	} {
		nudge := make(chan struct{})
		nudges = append(nudges, nudge)
		workers.Go(func() {
			for {
				select {
				case <-ctx.Done():
					return
				case <-nudge:
				}
				if err := work(); err != nil {
					t.Error(err)
				}
			}
		})
	}
	for i := range writes {
		f.put(batch.Plain(), fmt.Sprint(i%keys, "=", i))
		f.acknowledge()
		nudges[i%len(nudges)] <- struct{}{}
	}
	stop()
	workers.Wait()

	f.cutPower()
	f.acknowledge()
	latest := table(f.consume())
	for i := writes - keys; i < writes; i++ {
		equal(t, "latest value", latest[fmt.Sprint(i%keys)].value, fmt.Sprint(i))
	}
}

// readRising reads a log whose records hold their own offsets, and checks them.
func readRising(l *Log) error {
	for offset, end := int64(0), l.Offsets().HighWatermark; offset < end; {
		fetched, err := l.Read(offset, ToHighWatermark, 0, true)
		if offset < fetched.Start {
			offset = fetched.Start
			continue
		}
		data, readErr := fetched.Records.AppendTo(nil)
		fetched.Records.Release()
		intact := false
		scanErr := batch.Scan(data, func(r *batch.Record) bool {
			intact = r.Offset >= offset && string(r.Value) == fmt.Sprint(r.Offset)
			return intact
		})
		if err := errors.Join(err, readErr, scanErr); err != nil || !intact {
			return errors.Join(fmt.Errorf("the read at offset %d is wrong", offset), err)
		}
		offset = fetched.Next
	}
	return nil
}
