package log

import (
	"cmp"
	"iter"
	"slices"

	"github.com/minnow/minnow/log/producer"
	"github.com/minnow/minnow/protocol/batch"
)

// FetchedBatch is one batch of a read_committed read.
type FetchedBatch struct {
	batch.Batch
	// IsAborted is set if the batch has records of an aborted transaction. It is never set for a marker.
	IsAborted bool
}

// IsVisible reports whether a read_committed consumer gets the batch's records.
func (b FetchedBatch) IsVisible() bool { return !b.IsAborted && !b.IsControl() }

// ReadCommitted iterates over the batches of a read, and applies the read's list of aborted
// transactions as a read_committed consumer does (KIP-98). It yields every batch, so that callers
// can account for each offset. A batch that is cut short ends the iteration with an error.
func ReadCommitted(batches []byte, aborted []AbortedTransaction) iter.Seq2[FetchedBatch, error] {
	return func(yield func(FetchedBatch, error) bool) {
		var aborting []int64 // the producers whose current transaction is aborted
		for rest, pending := batches, aborted; len(rest) > 0; {
			b, after, err := batch.Next(rest)
			if err != nil {
				yield(FetchedBatch{}, err)
				return
			}
			rest = after
			for ; len(pending) > 0 && pending[0].FirstOffset <= b.LastOffset(); pending = pending[1:] {
				aborting = append(aborting, pending[0].ProducerID)
			}
			if b.IsControl() {
				aborting = slices.DeleteFunc(aborting, func(id int64) bool { return id == b.ProducerID() })
			}
			if !yield(FetchedBatch{b, b.IsTransactional() && slices.Contains(aborting, b.ProducerID())}, nil) {
				return
			}
		}
	}
}

// AbortedTransaction tells a read_committed consumer to skip a producer's
// records from FirstOffset to its next marker.
type AbortedTransaction struct {
	ProducerID  int64
	FirstOffset int64
}

// abortedBetween returns the aborted transactions that reach into the offsets from
// start up to end, sorted by first offset because some clients rely on that.
func abortedBetween(a producer.Aborts, start, end int64) []AbortedTransaction {
	var found []AbortedTransaction
	for _, candidate := range a.From(start) {
		if candidate.FirstOffset < end {
			found = append(found, AbortedTransaction{ProducerID: candidate.ProducerID, FirstOffset: candidate.FirstOffset})
		}
		if candidate.StableOffset >= end {
			break
		}
	}
	slices.SortFunc(found, func(a, b AbortedTransaction) int { return cmp.Compare(a.FirstOffset, b.FirstOffset) })
	return found
}
