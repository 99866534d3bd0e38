package log

import (
	"time"

	"github.com/minnow/minnow/protocol/batch"
	"github.com/minnow/minnow/protocol/errcode"
)

// maxVerifications bounds the producers of one partition that have begun a
// verification and not yet written.
const maxVerifications = 10_000

// VerificationGuard ties a coordinator's word that a transaction is open to the append that
// relies on it. If a marker arrives in between, Append refuses the batch, which
// would otherwise open a transaction that nobody is going to end.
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

// BeginVerification comes before the append of a transactional batch, and before
// its coordinator is asked. transactionVersion is 2 if the request follows the
// protocol in which every transaction has its own epoch. A coordinator's batch
// has sequence -1. The error is a refusal for the client.
func (l *Log) BeginVerification(producerID int64, epoch int16, sequence int32, transactionVersion int16, now time.Time) (VerificationGuard, error) {
	l.mu.Lock()
	defer l.mu.Unlock()
	ps := &l.producers
	if p := ps.byID[producerID]; p != nil && epoch < p.epoch {
		return VerificationGuard{}, staleEpoch(producerID, epoch, p.epoch)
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

// makeRoomForVerification drops the older half of a full table. Those are
// verifications that failed: a live one lasts for one call to the coordinator.
func (ps *producers) makeRoomForVerification() {
	if ps.verifications == nil {
		ps.verifications = make(map[int64]verification)
	}
	if len(ps.verifications) < maxVerifications {
		return
	}
	for id, pending := range ps.verifications {
		if pending.guard+maxVerifications/2 <= ps.lastGuard {
			delete(ps.verifications, id)
		}
	}
}

func (ps *producers) transactionOpen(id int64, epoch int16) bool {
	p := ps.byID[id]
	return p != nil && p.inTransaction() && p.epoch == epoch
}

func (ps *producers) checkGuard(b batch.Batch, guard VerificationGuard) error {
	id := b.ProducerID()
	if !guard.issued || ps.transactionOpen(id, b.ProducerEpoch()) || guard.Needed() && ps.verifications[id].guard == guard.id {
		return nil
	}
	return errcode.New(errcode.InvalidTxnState, "the transaction of producer %d ended before this batch could be written", id)
}

// endVerification voids the producer's guard, now that b has opened or ended a
// transaction. A version 2 marker carries the epoch of the next transaction, so
// a guard with that epoch is for the next one, and stays.
func (ps *producers) endVerification(b batch.Batch) {
	pending, ok := ps.verifications[b.ProducerID()]
	forNext := pending.bumpsEpoch && b.IsControl() && b.ProducerEpoch() == pending.epoch
	if ok && !forNext {
		delete(ps.verifications, b.ProducerID())
	}
}
