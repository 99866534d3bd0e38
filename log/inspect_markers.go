package log

import (
	"cmp"
	"maps"
	"slices"

	"github.com/minnow/minnow/log/producer"
	"github.com/minnow/minnow/protocol/batch"
)

// markerBytes is the size of a transaction marker as a coordinator writes it.
const markerBytes = 78

// markerFinder follows the transactions in a damaged log, and decides which markers Repair must put
// back into its holes. Without its marker a transaction would stay open for ever, or get the outcome
// of its producer's next transaction.
type markerFinder struct {
	saved *snapshot
	open  map[int64]*openTransaction
	// wanted has the transactions that may have ended in a hole.
	wanted []*openTransaction
}

// openTransaction is a transaction whose marker has not been found yet.
type openTransaction struct {
	producerID  int64
	epoch       int16
	first, last int64
	timestamp   int64
	// holes are those since its last batch that may have held its marker.
	holes []*hole

	commit bool
	// certain is set if its marker is known to be lost, and final if its producer has no later batch.
	certain, final bool
}

// addBatch processes a valid batch.
func (f *markerFinder) addBatch(b batch.Batch, marker batch.Marker) {
	if !b.IsTransactional() || b.IsControl() && b.Count() == 0 {
		return
	}
	t := f.open[b.ProducerID()]
	if t != nil && len(t.holes) > 0 {
		// Under transaction version 2 a marker raises the epoch by one.
		ownMarker := b.IsControl() && int(b.ProducerEpoch())-int(t.epoch) <= 1 && (marker.Commit || !f.isCommitted(t))
		if !ownMarker {
			t.certain = b.IsControl() || b.ProducerEpoch() != t.epoch
			f.wanted, t = append(f.wanted, t), nil
		}
	}
	if b.IsControl() {
		delete(f.open, b.ProducerID())
		return
	}
	if t == nil {
		t = &openTransaction{producerID: b.ProducerID(), first: b.BaseOffset()}
		f.open[t.producerID] = t
	}
	t.epoch, t.last, t.timestamp = b.ProducerEpoch(), b.LastOffset(), b.MaxTimestamp()
}

// addHole processes a hole. header is that of the hole's only batch, or nil.
func (f *markerFinder) addHole(h *hole, header batch.Batch) {
	if f.saved != nil {
		for _, a := range f.saved.aborted.From(h.from.offset) {
			if a.MarkerOffset >= h.to.offset {
				break
			}
			t := cmp.Or(f.open[a.ProducerID], &openTransaction{producerID: a.ProducerID, timestamp: noTimestamp})
			h.inserted[a.MarkerOffset] = t.marker()
			delete(f.open, a.ProducerID)
		}
	}
	// The header is damaged, but it is very unlikely that both its length and its attributes are.
	if header != nil && !header.IsControl() && header.Size() != markerBytes {
		return
	}
	for id, t := range f.open {
		isOthers := header != nil && header.ProducerID() != id && f.open[header.ProducerID()] != nil
		if !isOthers && f.earliestEnd(t) < h.to.offset {
			t.holes = append(t.holes, h)
		}
	}
}

// earliestEnd returns the lowest offset that a transaction's marker can have, according to the
// checkpoint.
func (f *markerFinder) earliestEnd(t *openTransaction) int64 {
	if f.saved == nil || t.last >= f.saved.end {
		return t.last + 1
	}
	if p, known := f.saved.producers[t.producerID]; known && p.InTransaction() && p.TransactionStart <= t.last {
		return f.saved.end
	}
	for _, a := range f.saved.aborted.From(t.last) {
		if a.ProducerID == t.producerID && a.FirstOffset <= t.last {
			return a.MarkerOffset
		}
	}
	return t.last + 1
}

// isCommitted reports whether the checkpoint shows a transaction as neither open nor aborted. The
// result is meaningful only for a transaction that has holes.
func (f *markerFinder) isCommitted(t *openTransaction) bool {
	if f.saved == nil || t.last+1 >= f.saved.end {
		return false
	}
	return f.earliestEnd(t) == t.last+1 && !slices.ContainsFunc(f.saved.aborted.From(t.last), func(a producer.Abort) bool {
		return a.ProducerID == t.producerID && a.FirstOffset <= t.last
	})
}

func (t *openTransaction) marker() batch.Batch {
	return batch.NewMarker(t.producerID, t.epoch, batch.Marker{Commit: t.commit}, t.timestamp)
}

// finish puts markers into the holes. A transaction whose outcome is unknown is
// aborted. It returns those, and the markers that found no free offset and must
// follow the log's end.
func (f *markerFinder) finish() (aborted []AbortedTransaction, late []batch.Batch) {
	for _, id := range slices.Sorted(maps.Keys(f.open)) {
		if t := f.open[id]; len(t.holes) > 0 {
			t.final, f.wanted = true, append(f.wanted, t)
		}
	}
	// Transactions whose marker must be in a hole get a free offset first.
	slices.SortStableFunc(f.wanted, func(a, b *openTransaction) int {
		return cmp.Or(cmp.Compare(boolToInt(b.certain), boolToInt(a.certain)), cmp.Compare(boolToInt(a.final), boolToInt(b.final)))
	})
	for _, t := range f.wanted {
		t.commit = f.isCommitted(t)
		placed := f.place(t)
		if !placed && t.final {
			late, placed = append(late, t.marker()), true
		}
		if placed && !t.commit {
			aborted = append(aborted, AbortedTransaction{ProducerID: t.producerID, FirstOffset: t.first})
		}
	}
	return aborted, late
}

func (f *markerFinder) place(t *openTransaction) bool {
	for _, h := range t.holes {
		for offset := max(h.from.offset, f.earliestEnd(t)); offset < h.to.offset; offset++ {
			if h.inserted[offset] == nil {
				h.inserted[offset] = t.marker()
				return true
			}
		}
	}
	return false
}
