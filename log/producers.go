package log

import (
	"cmp"
	"maps"
	"math"
	"slices"
	"time"

	"github.com/minnow/minnow/protocol/batch"
	"github.com/minnow/minnow/protocol/errcode"
)

const (
	// rememberedBatches is how many requests an idempotent producer may have in flight.
	rememberedBatches = 5
	// maxProducers bounds what one partition remembers. Past it the longest idle
	// producers expire early, which costs them only the detection of retries.
	maxProducers = 100_000

	noSequence = -1
)

// Producer is what a partition knows of one producer. A value that it does not
// know is -1.
type Producer struct {
	ID               int64
	Epoch            int16
	LastSequence     int32
	LastTimestamp    int64
	CoordinatorEpoch int32
	// TransactionStart is the first offset of the producer's open transaction.
	TransactionStart int64
}

// writtenBatch is enough of a batch to know its retry and to answer it.
type writtenBatch struct {
	firstSequence int32
	lastSequence  int32
	baseOffset    int64
	end           int64
	timestamp     int64
}

type producer struct {
	epoch            int16
	batchCount       uint8
	coordinatorEpoch int32
	// markerAttempt is the number of the last attempt under coordinatorEpoch whose
	// marker this replica appended as the leader. It is not stored: see checkMarker.
	markerAttempt uint64
	lastTimestamp int64
	// writtenMillis drives expiry, since the records' timestamps are the client's
	// to choose. It is 0 after a replay, until a caller next brings the time.
	writtenMillis    int64
	transactionStart int64
	// batches holds the newest data batches of this epoch, oldest first.
	batches [rememberedBatches]writtenBatch
}

func (p *producer) inTransaction() bool { return p.transactionStart != noOffset }

func (p *producer) lastSequence() int32 {
	if p.batchCount == 0 {
		return noSequence
	}
	return p.batches[p.batchCount-1].lastSequence
}

func (p *producer) remember(b batch.Batch) {
	if p.batchCount == rememberedBatches {
		copy(p.batches[:], p.batches[1:])
		p.batchCount--
	}
	p.batches[p.batchCount] = writtenBatch{
		firstSequence: b.BaseSequence(),
		lastSequence:  b.LastSequence(),
		baseOffset:    b.BaseOffset(),
		end:           b.LastOffset() + 1,
		timestamp:     b.MaxTimestamp(),
	}
	p.batchCount++
}

// producers is a partition's producer state. Its maps are made on first use.
type producers struct {
	byID          map[int64]*producer
	verifications map[int64]verification
	lastGuard     uint64
	// undos has an entry for every producer's batch from the offset undoFrom on.
	undos    []undo
	undoFrom int64
}

// duplicate returns the answer that b got when it was first appended, if it was.
func (ps *producers) duplicate(b batch.Batch) (Appended, bool) {
	p := ps.byID[b.ProducerID()]
	if p == nil || p.epoch != b.ProducerEpoch() {
		return Appended{}, false
	}
	for _, written := range p.batches[:p.batchCount] {
		if written.firstSequence == b.BaseSequence() && written.lastSequence == b.LastSequence() {
			// Kafka reports the timestamp here whatever the topic's timestamp type.
			return Appended{BaseOffset: written.baseOffset, End: written.end, LogAppendTime: written.timestamp, Duplicate: true}, true
		}
	}
	return Appended{}, false
}

// check decides whether a leader may append b. The order of the checks is
// Kafka's, since it decides which error a client sees.
func (ps *producers) check(b batch.Batch, marker batch.Marker, options AppendOptions, neverWritten bool) error {
	id := b.ProducerID()
	p := ps.byID[id]
	if p != nil && b.ProducerEpoch() < p.epoch {
		return staleEpoch(id, b.ProducerEpoch(), p.epoch)
	}
	if b.IsControl() {
		return checkMarker(p, b, marker, options)
	}
	if b.IsTransactional() {
		if err := ps.checkGuard(b, options.Guard); err != nil {
			return err
		}
	}
	if options.Origin == FromClient {
		if err := ps.checkSequence(p, b, neverWritten); err != nil {
			return err
		}
	}
	if p != nil && p.inTransaction() && !b.IsTransactional() {
		return errcode.New(errcode.InvalidTxnState, "producer %d has a transaction open, so its batches must be transactional", id)
	}
	return nil
}

func staleEpoch(id int64, epoch, current int16) error {
	return errcode.New(errcode.InvalidProducerEpoch, "producer %d used epoch %d, but the partition has seen epoch %d", id, epoch, current)
}

func (ps *producers) checkSequence(p *producer, b batch.Batch, neverWritten bool) error {
	sequence := b.BaseSequence()
	pending, verifying := ps.verifications[b.ProducerID()]
	var expected int32
	switch {
	case verifying && pending.bumpsEpoch && sequence != 0 && (p == nil || p.batchCount == 0):
		// Under transaction version 2 every transaction begins at 0.
	case verifying && sequence > pending.lowestSequence:
		// An earlier batch of this producer is still to be retried.
		expected = pending.lowestSequence
	case p == nil && !neverWritten:
		// Its state may have expired.
		return nil
	case p == nil || p.epoch != b.ProducerEpoch():
		// On a log that never held a record nothing can have expired, so a later
		// sequence has overtaken a refused batch, and would shut it out for good.
	case p.lastSequence() != math.MaxInt32:
		expected = p.lastSequence() + 1
	}
	if sequence != expected {
		return errcode.New(errcode.OutOfOrderSequenceNumber,
			"producer %d sent sequence %d in epoch %d, where %d comes next", b.ProducerID(), sequence, b.ProducerEpoch(), expected)
	}
	return nil
}

// apply records a batch that is in the log. It judges nothing, because what
// recovery replays was judged once, and compaction may have left gaps since.
func (ps *producers) apply(b batch.Batch, marker batch.Marker, nowMillis int64, transactions *transactions) {
	id := b.ProducerID()
	p := ps.byID[id]
	if p == nil {
		p = &producer{coordinatorEpoch: noEpoch, transactionStart: noOffset}
		ps.add(id, p)
	}
	if p.epoch != b.ProducerEpoch() {
		p.epoch, p.batchCount = b.ProducerEpoch(), 0
	}
	p.lastTimestamp, p.writtenMillis = b.MaxTimestamp(), nowMillis
	if b.IsTransactional() {
		ps.endVerification(b)
	}

	switch {
	case !b.IsControl():
		p.remember(b)
		if b.IsTransactional() && !p.inTransaction() {
			p.transactionStart = b.BaseOffset()
			transactions.begin(p.transactionStart)
		}
	case b.Count() > 0: // Compaction leaves an empty batch where a marker has done its work.
		if p.coordinatorEpoch != marker.CoordinatorEpoch {
			p.coordinatorEpoch, p.markerAttempt = marker.CoordinatorEpoch, 0
		}
		if p.inTransaction() {
			transactions.end(id, p.transactionStart, b.BaseOffset(), marker.Commit)
			p.transactionStart = noOffset
		}
	}
}

func (ps *producers) add(id int64, p *producer) {
	if ps.byID == nil {
		ps.byID = make(map[int64]*producer)
	}
	// Evicting a tenth at a time keeps the cost per append small, even when open
	// transactions, which must stay, hold the count above the limit.
	if n := len(ps.byID); n >= maxProducers && n%(maxProducers/10) == 0 {
		ps.evict(maxProducers / 10)
	}
	ps.byID[id] = p
}

// evict forgets the producers whose last batches are the oldest.
func (ps *producers) evict(count int) {
	type candidate struct{ id, writtenMillis, offset int64 }
	idle := make([]candidate, 0, len(ps.byID))
	for id, p := range ps.byID {
		if !p.inTransaction() {
			idle = append(idle, candidate{id, cmp.Or(p.writtenMillis, math.MaxInt64), p.batches[max(p.batchCount, 1)-1].end})
		}
	}
	slices.SortFunc(idle, func(a, b candidate) int {
		return cmp.Or(cmp.Compare(a.writtenMillis, b.writtenMillis), cmp.Compare(a.offset, b.offset), cmp.Compare(a.id, b.id))
	})
	for _, c := range idle[:min(count, len(idle))] {
		delete(ps.byID, c.id)
	}
}

// ExpireProducers forgets the producers that have not written for the given time
// and have no transaction open, and verifications that were begun as long ago.
func (l *Log) ExpireProducers(now time.Time, after time.Duration) {
	nowMillis := now.UnixMilli()
	expired := func(millis int64) bool { return l.clock.Between(millis, nowMillis) >= after.Milliseconds() }
	l.mu.Lock()
	defer l.mu.Unlock()
	for id, p := range l.producers.byID {
		if p.writtenMillis == 0 {
			p.writtenMillis = nowMillis
			l.stateDirty = true
		}
		if expired(p.writtenMillis) && !p.inTransaction() {
			delete(l.producers.byID, id)
			l.stateDirty = true
		}
	}
	maps.DeleteFunc(l.producers.verifications, func(_ int64, v verification) bool { return expired(v.begunMillis) })
	// A map never shrinks.
	if len(l.producers.byID) == 0 {
		l.producers.byID = nil
	}
	if len(l.producers.verifications) == 0 {
		l.producers.verifications = nil
	}
}

// Producers returns the producers that the partition remembers, by rising id.
func (l *Log) Producers() []Producer {
	l.mu.Lock()
	all := make([]Producer, 0, len(l.producers.byID))
	for id, p := range l.producers.byID {
		all = append(all, Producer{
			ID:               id,
			Epoch:            p.epoch,
			LastSequence:     p.lastSequence(),
			LastTimestamp:    p.lastTimestamp,
			CoordinatorEpoch: p.coordinatorEpoch,
			TransactionStart: p.transactionStart,
		})
	}
	l.mu.Unlock()
	slices.SortFunc(all, func(a, b Producer) int { return cmp.Compare(a.ID, b.ID) })
	return all
}
