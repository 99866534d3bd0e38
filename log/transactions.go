package log

import (
	"cmp"
	"slices"
	"sort"
)

// AbortedTransaction tells a read_committed consumer to skip a producer's
// records from FirstOffset to its next marker.
type AbortedTransaction struct {
	ProducerID  int64
	FirstOffset int64
}

// endedTransaction is a transaction whose marker is in the log.
type endedTransaction struct {
	firstOffset  int64
	markerOffset int64
}

type abort struct {
	endedTransaction
	producerID int64
	// stableOffset is where the oldest transaction still open at the marker
	// began, or else the offset after the marker. No later abort begins below it.
	stableOffset int64
}

// aborts lists aborted transactions in the order of their markers. Elements are
// never changed or moved, so a reader may keep the slice without the mutex.
type aborts []abort

// from returns the aborts whose markers are at or above offset.
func (a aborts) from(offset int64) aborts {
	return a[sort.Search(len(a), func(i int) bool { return a[i].markerOffset >= offset }):]
}

// overlapping returns the aborted transactions that reach into the offsets from
// start up to end, sorted by first offset because some clients rely on that.
func (a aborts) overlapping(start, end int64) []AbortedTransaction {
	var found []AbortedTransaction
	for _, candidate := range a.from(start) {
		if candidate.firstOffset < end {
			found = append(found, AbortedTransaction{ProducerID: candidate.producerID, FirstOffset: candidate.firstOffset})
		}
		if candidate.stableOffset >= end {
			break
		}
	}
	slices.SortFunc(found, func(a, b AbortedTransaction) int { return cmp.Compare(a.FirstOffset, b.FirstOffset) })
	return found
}

// transactions is what decides the last stable offset and the aborted lists.
type transactions struct {
	// open holds the first offsets of the open transactions, rising.
	open []int64
	// unsettled holds those whose markers the high watermark has not passed, in
	// the order of the markers. They still hold back the last stable offset.
	unsettled []endedTransaction
	aborted   aborts
}

func (t *transactions) begin(firstOffset int64) {
	t.open = append(t.open, firstOffset)
}

func (t *transactions) end(producerID, firstOffset, markerOffset int64, commit bool) {
	if i, found := slices.BinarySearch(t.open, firstOffset); found {
		t.open = slices.Delete(t.open, i, i+1)
	}
	ended := endedTransaction{firstOffset: firstOffset, markerOffset: markerOffset}
	t.unsettled = append(t.unsettled, ended)
	if commit {
		return
	}
	stableOffset := markerOffset + 1
	if len(t.open) > 0 {
		stableOffset = t.open[0]
	}
	t.aborted = append(t.aborted, abort{endedTransaction: ended, producerID: producerID, stableOffset: stableOffset})
}

// stableBelow returns the last stable offset for a high watermark, which must
// not be lower than the one before.
func (t *transactions) stableBelow(highWatermark int64) int64 {
	t.unsettled = slices.DeleteFunc(t.unsettled, func(ended endedTransaction) bool { return ended.markerOffset < highWatermark })
	stable := highWatermark
	if len(t.open) > 0 {
		stable = min(stable, t.open[0])
	}
	for _, ended := range t.unsettled {
		stable = min(stable, ended.firstOffset)
	}
	return stable
}

// dropFrom takes back the batches from offset on, given the producers without them.
func (t *transactions) dropFrom(offset int64, ps *producers) {
	t.open = nil
	for _, p := range ps.byID {
		if p.inTransaction() {
			t.open = append(t.open, p.transactionStart)
		}
	}
	slices.Sort(t.open)
	t.unsettled = slices.DeleteFunc(t.unsettled, func(ended endedTransaction) bool { return ended.markerOffset >= offset })
	// Without spare capacity, the next append leaves the readers' copies alone.
	t.aborted = slices.Clip(t.aborted[:len(t.aborted)-len(t.aborted.from(offset))])
}

func (t *transactions) dropBefore(offset int64) {
	if kept := t.aborted.from(offset); len(kept) < len(t.aborted) {
		t.aborted = slices.Clone(kept)
	}
}
