package log

import (
	"errors"
	"fmt"
	"maps"
	"math"
	"math/rand/v2"
	"slices"
	"testing"
	"time"

	"github.com/minnow/minnow/internal/platform/memfs"
	"github.com/minnow/minnow/protocol/batch"
)

// keyed is a record as a consumer sees it. A tombstone has no value.
type keyed struct {
	offset, timestamp int64
	key, value        string
}

func keyedRecords(t testing.TB, b batch.Batch) (records []keyed) {
	t.Helper()
	err := batch.Scan(b, func(r *batch.Record) bool {
		records = append(records, keyed{r.Offset, r.Timestamp, string(r.Key), string(r.Value)})
		return true
	})
	if err != nil {
		t.Fatal(err)
	}
	return records
}

// consume reads from the log start as Java's read_committed consumer does, and
// fails unless its position reaches the last stable offset.
func (f *fixture) consume() (records []keyed) {
	f.t.Helper()
	offsets := f.Offsets()
	for position := offsets.Start; position < offsets.LastStable; {
		batches, fetched := f.fetch(position, ToLastStable, 1500, true)
		if len(batches) == 0 {
			f.t.Fatalf("a consumer is stuck at offset %d, below %d", position, offsets.LastStable)
		}
		aborting := make(map[int64]bool)
		for _, b := range batches {
			for ; len(fetched.Aborted) > 0 && fetched.Aborted[0].FirstOffset <= b.LastOffset(); fetched.Aborted = fetched.Aborted[1:] {
				aborting[fetched.Aborted[0].ProducerID] = true
			}
			if marker, err := b.Marker(); err == nil && !marker.Commit {
				delete(aborting, b.ProducerID())
			}
			if !b.IsControl() && (!b.IsTransactional() || !aborting[b.ProducerID()]) {
				records = append(records, slices.DeleteFunc(keyedRecords(f.t, b), func(r keyed) bool { return r.offset < position })...)
			}
			position = b.LastOffset() + 1
		}
	}
	return records
}

// table folds records into the map that they stand for.
func table(records []keyed) map[string]keyed {
	latest := make(map[string]keyed)
	for _, r := range records {
		if latest[r.key] = r; r.value == "" {
			delete(latest, r.key)
		}
	}
	return latest
}

// keyedHistory drives a compacted log, and remembers every batch as it was appended.
type keyedHistory struct {
	*fixture
	rng     *rand.Rand
	batches []keyedBatch
	// keys is how many there are to choose from, and width the most in one batch.
	keys, width int
	// compresses is set for some seeds only, since codecs are slow under the race detector.
	compresses bool
}

type keyedBatch struct {
	batch.Batch
	records []keyed
}

func newKeyedHistory(t *testing.T, seed uint64) *keyedHistory {
	t.Helper()
	h := &keyedHistory{rng: seeded(seed), keys: 25, width: 4, compresses: seed%5 == 0}
	topic := compactedConfig(700)
	if seed%4 == 3 { // more keys than the smallest cleaner holds
		h.keys, h.width, topic.SegmentBytes = 3000, 400, 20_000
	}
	topic.DeleteRetentionMillis = h.rng.Int64N(3) * 40
	topic.MinCompactionLagMillis = h.rng.Int64N(2) * 30
	topic.MinCleanableRatio = float64(h.rng.IntN(2)) / 3
	if h.rng.IntN(3) == 0 {
		topic.Delete, topic.RetentionMillis = true, 400
	}
	h.fixture = newFixture(t, topic)
	return h
}

// write appends one batch of any kind: plain, idempotent, transactional or a marker.
func (h *keyedHistory) write() {
	h.now = h.now.Add(time.Duration(h.rng.IntN(10)) * time.Millisecond)
	header := batch.Plain()
	if id := h.rng.Int64N(6); id < 4 {
		// A producer that has expired comes back with a sequence that it has never used.
		header = batch.Header{ProducerID: id, BaseSequence: int32(h.Offsets().End), Transactional: id > 0}
	}
	open := false
	for _, p := range h.Producers() {
		if p.ID == header.ProducerID {
			header.BaseSequence, open = p.LastSequence+1, p.TransactionStart >= 0
		}
	}
	if h.compresses {
		header.Codec = batch.Codec(max(h.rng.IntN(12)-7, 0))
	}
	var builder batch.Builder
	builder.Reset(header)
	for range 1 + h.rng.IntN(h.width) {
		record := batch.Record{Timestamp: h.now.UnixMilli(), Key: fmt.Append(nil, h.rng.IntN(h.keys))}
		if h.rng.IntN(4) > 0 {
			record.Value = fmt.Append(nil, h.rng.Uint32())
		}
		builder.Add(record)
	}
	b := builder.Finish()
	if open && h.rng.IntN(3) > 0 {
		b = batch.NewMarker(header.ProducerID, 0, batch.Marker{Commit: h.rng.IntN(3) > 0}, h.now.UnixMilli())
	}
	end := h.Offsets().End
	equal(h.t, "base offset", h.add(b), end)
	h.batches = append(h.batches, keyedBatch{b, keyedRecords(h.t, b)})
	// The high watermark runs ahead of the disk, as it does without sync durability.
	h.AdvanceHighWatermark(h.Offsets().End - h.rng.Int64N(2)*int64(b.Count()))
}

// resume starts on a disk, and forgets what a crash has taken from the log's end.
func (h *keyedHistory) resume(disk *memfs.FS) {
	h.t.Helper()
	h.must(h.openOn(disk))
	end := h.AdvanceHighWatermark(math.MaxInt64).End
	h.batches = slices.DeleteFunc(slices.Clone(h.batches), func(b keyedBatch) bool { return b.BaseOffset() >= end })
}

// committed returns what a consumer would see had nothing been compacted.
func (h *keyedHistory) committed() (records []keyed) {
	offsets := h.Offsets()
	stable := offsets.HighWatermark
	outcomes := make(map[int64]batch.Marker)
	for _, b := range slices.Backward(h.batches) {
		outcome, ended := outcomes[b.ProducerID()]
		switch {
		case b.BaseOffset() >= offsets.HighWatermark:
		case b.IsControl():
			outcomes[b.ProducerID()], _ = b.Marker()
		case b.IsTransactional() && !ended:
			stable = b.BaseOffset()
		case !b.IsTransactional() || outcome.Commit:
			records = append(records, b.records...)
		}
	}
	equal(h.t, "last stable offset", offsets.LastStable, max(stable, offsets.Start))
	slices.SortFunc(records, func(a, b keyed) int { return int(a.offset - b.offset) })
	return slices.DeleteFunc(records, func(r keyed) bool { return r.offset < offsets.Start || r.offset >= stable })
}

// check holds the log to the model.
func (h *keyedHistory) check() {
	h.t.Helper()
	want, got := h.committed(), h.consume()
	if !maps.Equal(table(got), table(want)) {
		h.t.Fatalf("the log stands for\n%v\nand the model for\n%v", table(got), table(want))
	}
	latest := make(map[string]int64)
	for _, r := range want {
		latest[r.key] = r.offset
	}
	clean := make(map[string]bool)
	for _, r := range want {
		ageMillis := h.now.UnixMilli() - r.timestamp
		switch {
		case len(got) > 0 && got[0] == r:
			if got = got[1:]; r.offset < h.cleanedOffset && clean[r.key] {
				h.t.Fatalf("%+v is its key's second record below the cleaned offset %d", r, h.cleanedOffset)
			}
			clean[r.key] = true
		case ageMillis < h.topic.MinCompactionLagMillis:
			h.t.Fatalf("%+v went before its least lag", r)
		case latest[r.key] == r.offset && ageMillis < h.topic.DeleteRetentionMillis:
			h.t.Fatalf("the tombstone %+v went before its time", r)
		}
	}
	equalSlices(h.t, "records that were never committed", got, nil)
}

// compactUntil compacts with a fault at the nth file operation, if there are so many.
func (h *keyedHistory) compactUntil(n int, fault func() error) (faulted bool) {
	h.t.Helper()
	happened := atOperation(h.disk, n, fault)
	err := h.Compact(h.t.Context(), h.now, NewCleaner(0))
	h.disk.Intercept(nil)
	if !happened() {
		h.must(err)
	}
	return happened()
}

func (h *keyedHistory) kill() error {
	h.disk.Kill()
	return memfs.ErrCrashed
}

func (h *keyedHistory) step() {
	for range h.rng.IntN(12) {
		h.write()
	}
	switch h.rng.IntN(12) {
	case 0:
		h.resume(h.stop())
	case 1:
		h.resume(h.disk.PowerCut(h.rng))
	case 2:
		// Recovery must also make sense of compacted segments by themselves. Only
		// the checkpoint knows of an open transaction whose records were deleted.
		disk := h.stop()
		if open := h.transactions.Open(); len(open) == 0 || open[0] >= h.Offsets().Start {
			h.must(removeIfPresent(disk, h.path(checkpointName)))
		}
		h.resume(disk)
	case 3:
		h.ExpireProducers(h.now, 20*time.Millisecond)
		h.must(h.ApplyRetention(h.now))
	case 4:
		h.must(h.DeleteBefore(h.rng.Int64N(h.Offsets().LastStable/3 + 1)))
	case 5, 6:
		if h.compactUntil(h.rng.IntN(40), h.kill) {
			h.resume(h.disk.PowerCut(h.rng))
		}
	default:
		h.compact()
	}
}

func holdToModel(t *testing.T, seed uint64, steps int) {
	t.Run(fmt.Sprint("seed ", seed), func(t *testing.T) {
		h := newKeyedHistory(t, seed)
		if h.width > 100 {
			steps /= 4
		}
		for range steps {
			h.step()
			h.check()
		}
		if h.compact(); h.cleanedOffset == 0 {
			t.Error("nothing was ever compacted")
		}
	})
}

func TestCompactionMatchesAMapThroughCrashesAndRestarts(t *testing.T) {
	for seed := range uint64(12) {
		holdToModel(t, seed, 60)
	}
}

// dirtyHistory returns a log that has been compacted once, and is due again.
func dirtyHistory(t *testing.T, seed uint64) *keyedHistory {
	t.Helper()
	h := newKeyedHistory(t, seed)
	h.topic.MinCleanableRatio = 0
	for i := range 70 {
		if h.write(); i == 25 {
			// The least lag can leave nothing to compact, and a power cut then takes a log that was never synced.
			h.acknowledge()
			h.compact()
		}
	}
	return h
}

// faultEverywhere stops the same compaction at each of its file operations in turn.
func faultEverywhere(t *testing.T, seed uint64, interrupt func(h *keyedHistory, n int) bool) {
	t.Helper()
	n := 0
	for ; ; n++ {
		h := dirtyHistory(t, seed)
		if !interrupt(h, n) {
			break
		}
		h.check()
		h.compact()
		h.check()
		equal(t, "unfinished files", len(h.files(unfinishedSuffix)), 0)
		equal(t, "segment files", len(h.files(segmentSuffix)), len(h.segments))
	}
	if n < 30 {
		t.Fatalf("the compaction took only %d operations", n)
	}
}

func cutPowerAt(h *keyedHistory, n int) bool {
	if !h.compactUntil(n, h.kill) {
		return false
	}
	crashed, batches := h.disk, h.batches
	for _, disk := range []*memfs.FS{crashed.PowerCut(nil), crashed.Kill(), crashed.PowerCut(h.rng), crashed.PowerCut(h.rng)} {
		h.batches = batches
		h.resume(disk)
		h.check()
	}
	return true
}

func failAt(h *keyedHistory, n int) bool {
	if !h.compactUntil(n, func() error { return errors.New("no space left") }) {
		return false
	}
	h.check()
	h.resume(h.disk.Kill())
	return true
}

func TestPowerCutAtEveryOperationOfACompaction(t *testing.T) { faultEverywhere(t, 1, cutPowerAt) }
func TestErrorAtEveryOperationOfACompaction(t *testing.T)    { faultEverywhere(t, 2, failAt) }
