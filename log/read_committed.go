package log

import (
	"iter"
	"slices"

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
