package log

import (
	"cmp"
	"maps"
	"slices"

	"github.com/minnow/minnow/protocol/batch"
)

// markerBytes is the size of a transaction marker as a coordinator writes it.
const markerBytes = 78

// transactionWatch follows transactions through a damaged log, and decides which
// markers its holes must get back. Without them, a transaction would stay open
// for ever, or share the fate of its producer's next one.
type transactionWatch struct {
	saved *snapshot
	open  map[int64]*watched
	// wanted has the transactions that may have ended in a hole.
	wanted []*watched
}

// watched is a transaction whose marker has not been met.
type watched struct {
	producerID  int64
	epoch       int16
	first, last int64
	timestamp   int64
	// holes are those since its last batch that may have held its marker.
	holes []*hole

	commit bool
	// certain says that its marker is lost, and final that its producer has no later batch.
	certain, final bool
}

// see takes in a sound batch.
func (w *transactionWatch) see(b batch.Batch, marker batch.Marker) {
	if !b.IsTransactional() || b.IsControl() && b.Count() == 0 {
		return
	}
	t := w.open[b.ProducerID()]
	if t != nil && len(t.holes) > 0 {
		// Under transaction version 2 a marker raises the epoch by one.
		ownMarker := b.IsControl() && int(b.ProducerEpoch())-int(t.epoch) <= 1 && (marker.Commit || !w.isCommitted(t))
		if !ownMarker {
			t.certain = b.IsControl() || b.ProducerEpoch() != t.epoch
			w.wanted, t = append(w.wanted, t), nil
		}
	}
	if b.IsControl() {
		delete(w.open, b.ProducerID())
		return
	}
	if t == nil {
		t = &watched{producerID: b.ProducerID(), first: b.BaseOffset()}
		w.open[t.producerID] = t
	}
	t.epoch, t.last, t.timestamp = b.ProducerEpoch(), b.LastOffset(), b.MaxTimestamp()
}

// cross takes in a hole. header is that of its only batch, or nil.
func (w *transactionWatch) cross(h *hole, header batch.Batch) {
	if w.saved != nil {
		for _, a := range w.saved.aborted.from(h.from.offset) {
			if a.markerOffset >= h.to.offset {
				break
			}
			t := cmp.Or(w.open[a.producerID], &watched{producerID: a.producerID, timestamp: noTimestamp})
			h.inserted[a.markerOffset] = t.marker()
			delete(w.open, a.producerID)
		}
	}
	// The header is damaged, but hardly in both its length and its attributes.
	if header != nil && !header.IsControl() && header.Size() != markerBytes {
		return
	}
	for id, t := range w.open {
		anothers := header != nil && header.ProducerID() != id && w.open[header.ProducerID()] != nil
		if !anothers && w.earliestEnd(t) < h.to.offset {
			t.holes = append(t.holes, h)
		}
	}
}

// earliestEnd returns the lowest offset that a transaction's marker can have, by
// the checkpoint's word.
func (w *transactionWatch) earliestEnd(t *watched) int64 {
	if w.saved == nil || t.last >= w.saved.end {
		return t.last + 1
	}
	if p, known := w.saved.producers[t.producerID]; known && p.inTransaction() && p.transactionStart <= t.last {
		return w.saved.end
	}
	for _, a := range w.saved.aborted.from(t.last) {
		if a.producerID == t.producerID && a.firstOffset <= t.last {
			return a.markerOffset
		}
	}
	return t.last + 1
}

// isCommitted reports whether the checkpoint has a transaction as neither open
// nor aborted. It is asked only of those that cross gave a hole.
func (w *transactionWatch) isCommitted(t *watched) bool {
	if w.saved == nil || t.last+1 >= w.saved.end {
		return false
	}
	return w.earliestEnd(t) == t.last+1 && !slices.ContainsFunc(w.saved.aborted.from(t.last), func(a abort) bool {
		return a.producerID == t.producerID && a.firstOffset <= t.last
	})
}

func (t *watched) marker() batch.Batch {
	return batch.NewMarker(t.producerID, t.epoch, batch.Marker{Commit: t.commit}, t.timestamp)
}

// finish puts markers into the holes. A transaction whose outcome is unknown is
// aborted. It returns those, and the markers that found no free offset and must
// follow the log's end.
func (w *transactionWatch) finish() (aborted []AbortedTransaction, late []batch.Batch) {
	for _, id := range slices.Sorted(maps.Keys(w.open)) {
		if t := w.open[id]; len(t.holes) > 0 {
			t.final, w.wanted = true, append(w.wanted, t)
		}
	}
	// Those that have nowhere else to go choose first.
	slices.SortStableFunc(w.wanted, func(a, b *watched) int {
		return cmp.Or(cmp.Compare(flag(b.certain), flag(a.certain)), cmp.Compare(flag(a.final), flag(b.final)))
	})
	for _, t := range w.wanted {
		t.commit = w.isCommitted(t)
		placed := w.place(t)
		if !placed && t.final {
			late, placed = append(late, t.marker()), true
		}
		if placed && !t.commit {
			aborted = append(aborted, AbortedTransaction{ProducerID: t.producerID, FirstOffset: t.first})
		}
	}
	return aborted, late
}

func (w *transactionWatch) place(t *watched) bool {
	for _, h := range t.holes {
		for offset := max(h.from.offset, w.earliestEnd(t)); offset < h.to.offset; offset++ {
			if h.inserted[offset] == nil {
				h.inserted[offset] = t.marker()
				return true
			}
		}
	}
	return false
}
