package producer

import (
	"math"

	"github.com/minnow/minnow/protocol/batch"
	"github.com/minnow/minnow/protocol/errcode"
)

// Append describes the append that Check is to allow or refuse.
type Append struct {
	LeaderEpoch int32
	// IsFromClient is false for a coordinator's batches, which have no sequence numbers.
	IsFromClient bool
	// IsFirst is set if the log has never held a record.
	IsFirst bool
	// TransactionVersion and MarkerAttempt describe a marker.
	TransactionVersion int16
	MarkerAttempt      batch.MarkerAttempt
	Guard              VerificationGuard
}

// FindDuplicate returns the batch that b repeats, if b is a retry of one of its producer's last five.
func (ps *State) FindDuplicate(b batch.Batch) (original BatchMetadata, found bool) {
	if p := ps.byID[b.ProducerID()]; p != nil && p.Epoch == b.ProducerEpoch() {
		for _, written := range p.Batches[:p.BatchCount] {
			if written.FirstSequence == b.BaseSequence() && written.LastSequence == b.LastSequence() {
				return written, true
			}
		}
	}
	return BatchMetadata{}, false
}

// Check decides whether a leader may append b. The checks are in Kafka's order, because the order
// decides which error a client sees.
//
// The first check fences zombies. InitProducerId gives a new instance of a producer a higher epoch,
// and the coordinator's markers carry that epoch to the partitions of the old instance's open
// transaction. From then on, a batch with the older epoch gets INVALID_PRODUCER_EPOCH. checkGuard
// stops an old instance from writing to partitions that got no marker.
func (ps *State) Check(b batch.Batch, marker batch.Marker, options Append) error {
	id := b.ProducerID()
	p := ps.byID[id]
	if p != nil && b.ProducerEpoch() < p.Epoch {
		return staleEpoch(id, b.ProducerEpoch(), p.Epoch)
	}
	if b.IsControl() {
		return checkMarker(p, b, marker, options)
	}
	if b.IsTransactional() {
		if err := ps.checkGuard(b, options.Guard); err != nil {
			return err
		}
	}
	if options.IsFromClient {
		if err := ps.checkSequence(p, b, options.IsFirst); err != nil {
			return err
		}
	}
	if p != nil && p.InTransaction() && !b.IsTransactional() {
		return errcode.New(errcode.InvalidTxnState, "producer %d has a transaction open, so its batches must be transactional", id)
	}
	return nil
}

func staleEpoch(id int64, epoch, current int16) error {
	return errcode.New(errcode.InvalidProducerEpoch, "producer %d used epoch %d, but the partition has seen epoch %d", id, epoch, current)
}

func (ps *State) checkSequence(p *Entry, b batch.Batch, isFirst bool) error {
	sequence := b.BaseSequence()
	pending, verifying := ps.verifications[b.ProducerID()]
	var expected int32
	switch {
	case verifying && pending.bumpsEpoch && sequence != 0 && (p == nil || p.BatchCount == 0):
		// Under transaction version 2, every transaction starts at sequence number 0.
	case verifying && sequence > pending.lowestSequence:
		// An earlier batch of this producer is still to be retried.
		expected = pending.lowestSequence
	case p == nil && !isFirst:
		// The producer's state may have expired, so any sequence number is accepted (KIP-360).
		return nil
	case p == nil || p.Epoch != b.ProducerEpoch():
		// A new epoch starts at 0. So does a new producer on a log that never held a record, where no
		// state can have expired. A higher number there has overtaken a refused batch, and accepting it
		// would block that batch's retry for ever.
	case p.LastSequence() != math.MaxInt32:
		expected = p.LastSequence() + 1
	}
	if sequence != expected {
		return errcode.New(errcode.OutOfOrderSequenceNumber,
			"producer %d sent sequence %d in epoch %d, where %d comes next", b.ProducerID(), sequence, b.ProducerEpoch(), expected)
	}
	return nil
}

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
func checkMarker(p *Entry, b batch.Batch, marker batch.Marker, options Append) error {
	id, attempt := b.ProducerID(), options.MarkerAttempt
	switch {
	case attempt.Number != 0 && attempt.LeaderEpoch != options.LeaderEpoch:
		return errcode.New(errcode.TransactionCoordinatorFenced,
			"the marker for producer %d was sent to leader epoch %d, but the partition is in epoch %d", id, attempt.LeaderEpoch, options.LeaderEpoch)
	case p == nil:
		return nil
	case options.TransactionVersion >= 2 && b.ProducerEpoch() == p.Epoch && p.InTransaction() && p.Epoch != math.MaxInt16:
		// A version 2 marker raises the epoch. With the same epoch it is a repeat,
		// which is harmless unless it would end the next transaction. The last
		// epoch cannot be raised.
		return errcode.New(errcode.InvalidProducerEpoch,
			"the marker does not raise epoch %d of producer %d, so it belongs to an earlier transaction", p.Epoch, id)
	case marker.CoordinatorEpoch < p.CoordinatorEpoch:
		return errcode.New(errcode.TransactionCoordinatorFenced,
			"the marker for producer %d comes from coordinator epoch %d, but the partition has seen %d", id, marker.CoordinatorEpoch, p.CoordinatorEpoch)
	case attempt.Number != 0 && marker.CoordinatorEpoch == p.CoordinatorEpoch && attempt.Number <= p.markerAttempt:
		return errcode.New(errcode.TransactionCoordinatorFenced,
			"the marker for producer %d is its coordinator's attempt %d, but the partition has taken attempt %d", id, attempt.Number, p.markerAttempt)
	}
	return nil
}

// RecordMarkerAttempt is called after each of the leader's appends. It does nothing for a batch
// without an attempt.
func (ps *State) RecordMarkerAttempt(producerID int64, attempt batch.MarkerAttempt) {
	if attempt.Number != 0 {
		ps.byID[producerID].markerAttempt = attempt.Number
	}
}
