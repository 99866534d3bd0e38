package log

import (
	"bytes"
	"cmp"
	"maps"
	"math"
	"math/rand/v2"
	"slices"
	"time"

	"github.com/minnow/minnow/internal/config"
	"github.com/minnow/minnow/log/journal"
	"github.com/minnow/minnow/log/producer"
	"github.com/minnow/minnow/protocol/batch"
)

// model is a log as a slice. Everything else is worked out from the slice when
// it is asked for, in the plainest way.
type model struct {
	// batches holds all that was ever appended, deleted or not.
	batches []batch.Batch
	// synced is the highest offset that a successful call reported as durable.
	synced int64
	// The log start is known to lie between these, which differ if a deletion
	// was cut short.
	minStart, maxStart int64
}

func (m *model) end() int64 {
	if len(m.batches) == 0 {
		return 0
	}
	return m.batches[len(m.batches)-1].LastOffset() + 1
}

// from returns the batches that end above offset.
func (m *model) from(offset int64) []batch.Batch {
	return slices.DeleteFunc(slices.Clone(m.batches), func(b batch.Batch) bool { return b.LastOffset() < offset })
}

// state replays the slice for its producers and its aborted transactions.
func (m *model) state() (map[int64]Producer, []producer.Abort) {
	all := map[int64]Producer{}
	var aborted []producer.Abort
	for _, b := range m.batches {
		if b.ProducerID() < 0 {
			continue
		}
		p, known := all[b.ProducerID()]
		if !known {
			p = Producer{ID: b.ProducerID(), Epoch: -1, CoordinatorEpoch: -1, TransactionStart: -1}
		}
		if p.Epoch != b.ProducerEpoch() {
			p.Epoch, p.LastSequence = b.ProducerEpoch(), -1
		}
		p.LastTimestamp = b.MaxTimestamp()
		if b.IsControl() {
			marker, _ := b.Marker()
			if !marker.Commit && p.TransactionStart >= 0 {
				aborted = append(aborted, producer.Abort{ProducerID: p.ID, FirstOffset: p.TransactionStart, MarkerOffset: b.BaseOffset()})
			}
			p.CoordinatorEpoch, p.TransactionStart = marker.CoordinatorEpoch, -1
		} else {
			p.LastSequence = b.LastSequence()
			if b.IsTransactional() && p.TransactionStart < 0 {
				p.TransactionStart = b.BaseOffset()
			}
		}
		all[p.ID] = p
	}
	return all, aborted
}

// nextBatch returns a valid batch: plain, idempotent, transactional or a marker.
func (m *model) nextBatch(rng *rand.Rand, nowMillis int64) batch.Batch {
	timestamps := make([]int64, 1+rng.IntN(12))
	for i := range timestamps {
		timestamps[i] = nowMillis - rng.Int64N(3000)
	}
	id := rng.Int64N(6) - 1
	if id < 0 {
		header := batch.Plain()
		header.Codec = []batch.Codec{batch.Uncompressed, batch.Snappy}[rng.IntN(2)]
		return stamped(header, timestamps...)
	}
	all, _ := m.state()
	p, known := all[id]
	if !known {
		p = Producer{LastSequence: -1, TransactionStart: -1}
	}
	if p.TransactionStart >= 0 && rng.IntN(2) == 0 {
		return batch.NewMarker(id, p.Epoch+int16(rng.IntN(2)), batch.Marker{Commit: rng.IntN(2) == 0}, nowMillis)
	}
	return stamped(batch.Header{ProducerID: id, ProducerEpoch: p.Epoch, BaseSequence: p.LastSequence + 1, Transactional: id >= 2}, timestamps...)
}

// workloadConfig rolls every few batches, by size and by time.
func workloadConfig() *config.Topic {
	topic := segmentsOf(1500)
	topic.SegmentMillis, topic.RetentionMillis, topic.RetentionBytes = 12_000, 40_000, 6000
	return topic
}

// step does one random thing to the log and the model alike.
func (m *model) step(f *fixture, rng *rand.Rand) error {
	f.now = f.now.Add(time.Duration(rng.IntN(1500)) * time.Millisecond)
	offsets := f.Offsets()
	var err error
	switch choice := rng.IntN(40); {
	case choice < 25:
		b, options := m.nextBatch(rng, f.now.UnixMilli()), f.options()
		if b.IsControl() {
			options.Origin = FromCoordinator
		}
		if f.withLargeBatches && rng.IntN(8) == 0 {
			b, options = large(journal.MaxEntryBytes+rng.IntN(5000)), f.options()
		}
		if _, err = f.Append(b, options); err == nil {
			m.batches = append(m.batches, b)
		}
	case choice < 30:
		var synced int64
		if synced, err = f.Sync(); err == nil {
			f.AdvanceHighWatermark(synced)
		}
	case choice < 32:
		// As with --durability os.
		f.AdvanceHighWatermark(offsets.End)
	case choice < 34:
		err = f.Checkpoint()
	case choice < 35:
		err = cmp.Or(f.dir.Manifest().Flush(), f.trimJournal())
	case choice < 36:
		f.epoch++
		f.BeginEpoch(f.epoch)
	case choice < 38:
		m.maxStart = offsets.HighWatermark - rng.Int64N(offsets.HighWatermark-offsets.Start+1)*rng.Int64N(2)
		err = f.DeleteBefore(m.maxStart)
	default:
		m.maxStart = offsets.HighWatermark
		err = f.ApplyRetention(f.now)
	}
	offsets = f.Offsets()
	m.synced, m.minStart = offsets.Synced, offsets.Start
	if err == nil {
		m.maxStart = offsets.Start
	}
	return err
}

func (m *model) run(f *fixture, rng *rand.Rand, steps int) error {
	for range steps {
		if err := m.step(f, rng); err != nil {
			return err
		}
	}
	return nil
}

// recovered checks a log that has just been opened, and returns the model of
// what it kept.
func (m *model) recovered(f *fixture) *model {
	offsets := f.Offsets()
	if offsets.End < m.synced || offsets.Synced != offsets.End || offsets.Start < m.minStart || offsets.Start > m.maxStart {
		f.t.Fatalf("recovered %+v, after syncing to %d with the start from %d to %d", offsets, m.synced, m.minStart, m.maxStart)
	}
	kept := &model{synced: offsets.End, minStart: offsets.Start, maxStart: offsets.Start}
	kept.batches = slices.Clone(m.batches[:len(m.batches)-len(m.from(offsets.End))])
	kept.compare(f)
	return kept
}

// compare checks everything that the log can be asked.
func (m *model) compare(f *fixture) {
	offsets := f.AdvanceHighWatermark(math.MaxInt64)
	equal(f.t, "log end", offsets.End, m.end())
	live := m.from(offsets.Start)
	if offsets.Start == offsets.End {
		live = nil
	}
	if got := f.all(); !slices.EqualFunc(got, live, func(a, b batch.Batch) bool { return bytes.Equal(a, b) }) {
		f.t.Fatalf("the log has batches at %v, want those at %v", baseOffsets(got), baseOffsets(live))
	}
	for _, b := range live {
		equal(f.t, "leader epoch", f.EpochAt(b.LastOffset()), b.LeaderEpoch())
	}

	all, aborted := m.state()
	producers := slices.SortedFunc(maps.Values(all), func(a, b Producer) int { return cmp.Compare(a.ID, b.ID) })
	equalSlices(f.t, "producers", f.Producers(), producers)
	stable := offsets.End
	for _, p := range producers {
		if p.TransactionStart >= 0 {
			stable = min(stable, max(p.TransactionStart, offsets.Start))
		}
	}
	equal(f.t, "last stable offset", offsets.LastStable, stable)

	rng := seeded(uint64(offsets.End))
	for range min(len(live), 3) {
		offset := offsets.Start + rng.Int64N(offsets.End-offsets.Start)
		m.compareRead(f, offset, rng.Int32N(1200), aborted)
		m.compareTime(f, live[rng.IntN(len(live))].MaxTimestamp()-rng.Int64N(500)+1)
	}
}

func (m *model) compareRead(f *fixture, offset int64, maxBytes int32, aborted []producer.Abort) {
	got, fetched := f.fetch(offset, ToLastStable, maxBytes, true)
	f.mu.Lock()
	limit := min(fetched.LastStable, f.segments[f.segmentIndex(offset)].end)
	f.mu.Unlock()
	var want []int64
	size, end := 0, offset
	for _, b := range m.from(offset) {
		if size += len(b); b.LastOffset() >= limit || size > int(maxBytes) && len(want) > 0 {
			break
		}
		want, end = append(want, b.BaseOffset()), b.LastOffset()+1
	}
	equalSlices(f.t, "batches read", baseOffsets(got), want)

	var wantAborted []AbortedTransaction
	for _, a := range aborted {
		if len(want) > 0 && a.FirstOffset < end && a.MarkerOffset >= offset {
			wantAborted = append(wantAborted, AbortedTransaction{a.ProducerID, a.FirstOffset})
		}
	}
	slices.SortFunc(wantAborted, func(a, b AbortedTransaction) int { return cmp.Compare(a.FirstOffset, b.FirstOffset) })
	equalSlices(f.t, "aborted transactions", fetched.Aborted, wantAborted)
}

func (m *model) compareTime(f *fixture, timestamp int64) {
	start := f.Offsets().Start
	var want []TimestampOffset
	for _, b := range m.from(start) {
		f.must(batch.Scan(b, func(record *batch.Record) bool {
			if record.Offset >= start && record.Timestamp >= timestamp {
				want = append(want, TimestampOffset{record.Offset, record.Timestamp, b.LeaderEpoch()})
			}
			return true
		}))
		if len(want) > 0 {
			break
		}
	}
	got, ok, err := f.OffsetForTime(timestamp)
	f.must(err)
	equal(f.t, "a record is found", ok, len(want) > 0)
	if ok {
		equal(f.t, "record found by time", got, want[0])
	}
}
