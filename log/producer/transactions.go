package producer

import (
	"slices"
	"sort"
)

// endedTransaction is a transaction whose marker is in the log.
type endedTransaction struct {
	FirstOffset  int64
	MarkerOffset int64
}

// Abort is an aborted transaction, like an entry of Kafka's transaction index.
type Abort struct {
	ProducerID, FirstOffset, MarkerOffset int64
	// StableOffset is where the oldest transaction still open at the marker
	// began, or else the offset after the marker. No later abort begins below it.
	StableOffset int64
}

// Aborts lists aborted transactions in the order of their markers. Elements are
// never changed or moved, so a reader may keep the slice without the mutex.
type Aborts []Abort

// From returns the aborts whose markers are at or above offset.
func (a Aborts) From(offset int64) Aborts {
	return a[sort.Search(len(a), func(i int) bool { return a[i].MarkerOffset >= offset }):]
}

// Covers reports whether a producer's batch at an offset belongs to an aborted transaction.
func (a Aborts) Covers(producerID, offset int64) bool {
	for _, candidate := range a.From(offset) {
		if candidate.ProducerID == producerID {
			return candidate.FirstOffset <= offset
		}
		if candidate.StableOffset > offset {
			break
		}
	}
	return false
}

// Transactions tracks a partition's open and aborted transactions, from which the last stable offset
// follows.
type Transactions struct {
	// open holds the first offsets of the open transactions, rising.
	open []int64
	// unreplicated has the ended transactions whose markers are not yet below the high watermark, in
	// marker order. They still hold back the last stable offset.
	unreplicated []endedTransaction
	Aborted      Aborts
}

func (t *Transactions) begin(firstOffset int64) {
	t.open = append(t.open, firstOffset)
}

func (t *Transactions) end(producerID, firstOffset, markerOffset int64, commit bool) {
	if i, found := slices.BinarySearch(t.open, firstOffset); found {
		t.open = slices.Delete(t.open, i, i+1)
	}
	ended := endedTransaction{FirstOffset: firstOffset, MarkerOffset: markerOffset}
	t.unreplicated = append(t.unreplicated, ended)
	if commit {
		return
	}
	stableOffset := markerOffset + 1
	if len(t.open) > 0 {
		stableOffset = t.open[0]
	}
	t.Aborted = append(t.Aborted, Abort{ProducerID: producerID, FirstOffset: firstOffset, MarkerOffset: markerOffset, StableOffset: stableOffset})
}

// LastStableOffset returns the last stable offset for a high watermark, which must
// not be lower than the one before.
func (t *Transactions) LastStableOffset(highWatermark int64) int64 {
	t.unreplicated = slices.DeleteFunc(t.unreplicated, func(ended endedTransaction) bool { return ended.MarkerOffset < highWatermark })
	stable := highWatermark
	if len(t.open) > 0 {
		stable = min(stable, t.open[0])
	}
	for _, ended := range t.unreplicated {
		stable = min(stable, ended.FirstOffset)
	}
	return stable
}

// DropFrom undoes the batches from offset on. ps is the producer state without those batches.
func (t *Transactions) DropFrom(offset int64, ps *State) {
	t.open = nil
	for _, p := range ps.byID {
		if p.InTransaction() {
			t.open = append(t.open, p.TransactionStart)
		}
	}
	slices.Sort(t.open)
	t.unreplicated = slices.DeleteFunc(t.unreplicated, func(ended endedTransaction) bool { return ended.MarkerOffset >= offset })
	// Without spare capacity, the next append leaves the readers' copies alone.
	t.Aborted = slices.Clip(t.Aborted[:len(t.Aborted)-len(t.Aborted.From(offset))])
}

// DropBefore forgets the aborted transactions whose markers are below offset.
func (t *Transactions) DropBefore(offset int64) {
	if kept := t.Aborted.From(offset); len(kept) < len(t.Aborted) {
		t.Aborted = slices.Clone(kept)
	}
}

// Open returns the first offsets of the open transactions, in rising order.
func (t *Transactions) Open() []int64 { return t.open }
