package log

import (
	"math"

	"github.com/minnow/minnow/protocol/batch"
	"github.com/minnow/minnow/protocol/errcode"
)

// checkMarker refuses a marker that may belong to an earlier transaction of the
// producer p, which is nil if the partition does not know it.
//
// A coordinator that gets no answer sends the marker again, and the first copy
// may still arrive minutes later, during the next transaction. Under the classic
// protocol both transactions have the same producer epoch, so the marker's own
// fields cannot tell them apart. But the next transaction begins only after some
// later attempt has succeeded, and that attempt was one of these:
//
//   - It came from a later coordinator, whose epoch is now in the log.
//   - It was for a later leader epoch, so the late copy names one that has ended.
//   - It was for this leader epoch, so this replica appended it and remembers its number.
//
// A restart begins a new leader epoch, which is why the number need not be stored.
func checkMarker(p *producer, b batch.Batch, marker batch.Marker, options AppendOptions) error {
	id, attempt := b.ProducerID(), options.MarkerAttempt
	switch {
	case attempt.Number != 0 && attempt.LeaderEpoch != options.LeaderEpoch:
		return errcode.New(errcode.TransactionCoordinatorFenced,
			"the marker for producer %d was sent to leader epoch %d, but the partition is in epoch %d", id, attempt.LeaderEpoch, options.LeaderEpoch)
	case p == nil:
		return nil
	case options.TransactionVersion >= 2 && b.ProducerEpoch() == p.epoch && p.inTransaction() && p.epoch != math.MaxInt16:
		// A version 2 marker raises the epoch. With the same epoch it is a repeat,
		// which is harmless unless it would end the next transaction. The last
		// epoch cannot be raised.
		return errcode.New(errcode.InvalidProducerEpoch,
			"the marker does not raise epoch %d of producer %d, so it belongs to an earlier transaction", p.epoch, id)
	case marker.CoordinatorEpoch < p.coordinatorEpoch:
		return errcode.New(errcode.TransactionCoordinatorFenced,
			"the marker for producer %d comes from coordinator epoch %d, but the partition has seen %d", id, marker.CoordinatorEpoch, p.coordinatorEpoch)
	case attempt.Number != 0 && marker.CoordinatorEpoch == p.coordinatorEpoch && attempt.Number <= p.markerAttempt:
		return errcode.New(errcode.TransactionCoordinatorFenced,
			"the marker for producer %d is its coordinator's attempt %d, but the partition has taken attempt %d", id, attempt.Number, p.markerAttempt)
	}
	return nil
}

// noteMarkerAttempt follows the leader's append of any batch.
func (ps *producers) noteMarkerAttempt(producerID int64, attempt batch.MarkerAttempt) {
	if attempt.Number != 0 {
		ps.byID[producerID].markerAttempt = attempt.Number
	}
}
