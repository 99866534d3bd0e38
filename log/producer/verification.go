package producer

import (
	"maps"
	"time"

	"github.com/minnow/minnow/protocol/batch"
	"github.com/minnow/minnow/protocol/errcode"
)

// maxVerifications bounds the producers of one partition that have begun a
// verification and not yet written.
const maxVerifications = 10_000

// VerificationGuard prevents hanging transactions (KIP-890). Before a producer's first write to a
// partition in a transaction, the broker asks the coordinator whether the transaction is open. If a
// marker arrives between that answer and the append, the guard is no longer valid and Check refuses
// the batch. The batch would otherwise open a transaction that no coordinator will end.
type VerificationGuard struct {
	issued bool
	// id is 0 if the transaction was already open in this log.
	id uint64
}

// Needed reports whether the coordinator must be asked before the append.
func (g VerificationGuard) Needed() bool { return g.id != 0 }

// verification is a transaction's first write, waiting for its coordinator.
type verification struct {
	guard          uint64
	begunMillis    int64
	lowestSequence int32
	epoch          int16
	bumpsEpoch     bool
}

// BeginVerification returns the guard for a transactional batch. Call it before asking the
// coordinator. transactionVersion is 2 if each transaction has its own producer epoch. A coordinator's
// batch has sequence -1. The error is one for the client.
func (ps *State) BeginVerification(producerID int64, epoch int16, sequence int32, transactionVersion int16, now time.Time) (VerificationGuard, error) {
	if p := ps.byID[producerID]; p != nil && epoch < p.Epoch {
		return VerificationGuard{}, staleEpoch(producerID, epoch, p.Epoch)
	}
	if ps.transactionOpen(producerID, epoch) {
		return VerificationGuard{issued: true}, nil
	}

	pending, ok := ps.verifications[producerID]
	switch {
	case !ok:
		ps.makeRoomForVerification()
		ps.lastGuard++
		pending = verification{
			guard:          ps.lastGuard,
			begunMillis:    now.UnixMilli(),
			lowestSequence: sequence,
			epoch:          epoch,
			bumpsEpoch:     transactionVersion >= 2,
		}
	case epoch > pending.epoch:
		pending.epoch, pending.lowestSequence = epoch, sequence
	case epoch == pending.epoch:
		pending.lowestSequence = min(pending.lowestSequence, sequence)
	}
	ps.verifications[producerID] = pending
	return VerificationGuard{issued: true, id: pending.guard}, nil
}

// makeRoomForVerification drops the older half of a full table. Those verifications have failed: a
// successful one lasts only for one request to the coordinator.
func (ps *State) makeRoomForVerification() {
	if ps.verifications == nil {
		ps.verifications = make(map[int64]verification)
	}
	if len(ps.verifications) < maxVerifications {
		return
	}
	maps.DeleteFunc(ps.verifications, func(_ int64, v verification) bool { return v.guard+maxVerifications/2 <= ps.lastGuard })
}

func (ps *State) transactionOpen(id int64, epoch int16) bool {
	p := ps.byID[id]
	return p != nil && p.InTransaction() && p.Epoch == epoch
}

func (ps *State) checkGuard(b batch.Batch, guard VerificationGuard) error {
	id := b.ProducerID()
	if !guard.issued || ps.transactionOpen(id, b.ProducerEpoch()) || guard.Needed() && ps.verifications[id].guard == guard.id {
		return nil
	}
	return errcode.New(errcode.InvalidTxnState, "the transaction of producer %d ended before this batch could be written", id)
}

// endVerification invalidates the producer's guard, because b has opened or ended a transaction. The
// exception is a version 2 marker with the guard's own epoch. Such a marker carries the epoch of the
// next transaction, so the guard belongs to that one and stays valid.
func (ps *State) endVerification(b batch.Batch) {
	pending, ok := ps.verifications[b.ProducerID()]
	forNext := pending.bumpsEpoch && b.IsControl() && b.ProducerEpoch() == pending.epoch
	if ok && !forNext {
		delete(ps.verifications, b.ProducerID())
	}
}
