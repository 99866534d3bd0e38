// Package producer is what one partition knows about idempotent and transactional producers (KIP-98):
// their epochs, their recent sequence numbers, and their open and aborted transactions. It corresponds
// to Kafka's ProducerStateManager and TransactionIndex.
//
// A leader calls State.Check before it appends a batch. That is where a zombie producer is fenced.
// Leaders, followers and recovery all call State.Apply for each batch in the log, so every replica has
// the same state at the same offset.
//
// The package does no I/O and has no lock. Package log calls it under the log's mutex, and stores its
// state in the checkpoint.
package producer

import (
	"cmp"
	"maps"
	"math"
	"slices"

	"github.com/minnow/minnow/protocol/batch"
)

const (
	// RememberedBatches is how many batches are kept for each producer, to recognise retries. It is the
	// most requests that an idempotent producer may have in flight.
	RememberedBatches = 5
	// maxProducers bounds the producers that one partition remembers. Beyond it the longest idle ones
	// expire early, and their retries are then no longer recognised.
	maxProducers = 100_000

	// none is an offset, a sequence number or an epoch that is not known.
	none = -1
)

// BatchMetadata has enough of a batch to recognise a retry and repeat the response.
type BatchMetadata struct {
	FirstSequence int32
	LastSequence  int32
	BaseOffset    int64
	End           int64
	Timestamp     int64
}

// Entry is the state of one producer, like Kafka's ProducerStateEntry.
type Entry struct {
	Epoch            int16
	BatchCount       uint8
	CoordinatorEpoch int32
	// markerAttempt is the number of the last attempt under coordinatorEpoch whose
	// marker this replica appended as the leader. It is not stored: see checkMarker.
	markerAttempt uint64
	LastTimestamp int64
	// WrittenMillis is the broker's time of the last write. Expiry uses it because clients choose the
	// records' timestamps. After a replay it is 0 until Expire sets it.
	WrittenMillis    int64
	TransactionStart int64
	// Batches holds the newest data batches of this epoch, oldest first.
	Batches [RememberedBatches]BatchMetadata
}

// InTransaction reports whether the producer has an open transaction in this partition.
func (p *Entry) InTransaction() bool { return p.TransactionStart != none }

// LastSequence returns the last sequence number written in the current epoch, or -1.
func (p *Entry) LastSequence() int32 {
	if p.BatchCount == 0 {
		return none
	}
	return p.Batches[p.BatchCount-1].LastSequence
}

func (p *Entry) remember(b batch.Batch) {
	if p.BatchCount == RememberedBatches {
		copy(p.Batches[:], p.Batches[1:])
		p.BatchCount--
	}
	p.Batches[p.BatchCount] = BatchMetadata{
		FirstSequence: b.BaseSequence(),
		LastSequence:  b.LastSequence(),
		BaseOffset:    b.BaseOffset(),
		End:           b.LastOffset() + 1,
		Timestamp:     b.MaxTimestamp(),
	}
	p.BatchCount++
}

// State is the producers of one partition. The zero value is empty, and allocates on first use.
type State struct {
	byID          map[int64]*Entry
	verifications map[int64]verification
	lastGuard     uint64
	// undos has an entry for every producer's batch from the offset undoFrom on.
	undos    []Undo
	undoFrom int64
}

// Apply updates the state for a batch that is in the log. It makes no checks: a leader has already
// checked the batch, and compaction may since have left gaps in the sequence numbers.
func (ps *State) Apply(b batch.Batch, marker batch.Marker, nowMillis int64, transactions *Transactions) {
	id := b.ProducerID()
	p := ps.byID[id]
	if p == nil {
		p = &Entry{CoordinatorEpoch: none, TransactionStart: none}
		ps.add(id, p)
	}
	if p.Epoch != b.ProducerEpoch() {
		p.Epoch, p.BatchCount = b.ProducerEpoch(), 0
	}
	p.LastTimestamp, p.WrittenMillis = b.MaxTimestamp(), nowMillis
	if b.IsTransactional() {
		ps.endVerification(b)
	}

	switch {
	case !b.IsControl():
		p.remember(b)
		if b.IsTransactional() && !p.InTransaction() {
			p.TransactionStart = b.BaseOffset()
			transactions.begin(p.TransactionStart)
		}
	case b.Count() > 0: // Compaction leaves an empty batch where a marker has done its work.
		if p.CoordinatorEpoch != marker.CoordinatorEpoch {
			p.CoordinatorEpoch, p.markerAttempt = marker.CoordinatorEpoch, 0
		}
		if p.InTransaction() {
			transactions.end(id, p.TransactionStart, b.BaseOffset(), marker.Commit)
			p.TransactionStart = none
		}
	}
}

func (ps *State) add(id int64, p *Entry) {
	if ps.byID == nil {
		ps.byID = make(map[int64]*Entry)
	}
	// Evicting a tenth at a time keeps the cost per append small, even when open
	// transactions, which must stay, hold the count above the limit.
	if n := len(ps.byID); n >= maxProducers && n%(maxProducers/10) == 0 {
		ps.evict(maxProducers / 10)
	}
	ps.byID[id] = p
}

// evict forgets the producers whose last batches are the oldest.
func (ps *State) evict(count int) {
	type candidate struct{ id, writtenMillis, offset int64 }
	idle := make([]candidate, 0, len(ps.byID))
	for id, p := range ps.byID {
		if !p.InTransaction() {
			idle = append(idle, candidate{id, cmp.Or(p.WrittenMillis, math.MaxInt64), p.Batches[max(p.BatchCount, 1)-1].End})
		}
	}
	slices.SortFunc(idle, func(a, b candidate) int {
		return cmp.Or(cmp.Compare(a.writtenMillis, b.writtenMillis), cmp.Compare(a.offset, b.offset), cmp.Compare(a.id, b.id))
	})
	for _, c := range idle[:min(count, len(idle))] {
		delete(ps.byID, c.id)
	}
}

// Entries returns the producers by id. The caller must not change them.
func (ps *State) Entries() map[int64]*Entry { return ps.byID }

// Expire forgets the producers without an open transaction whose last write has expired, and the
// verifications that began as long ago. It reports whether the state to be stored has changed.
func (ps *State) Expire(nowMillis int64, isExpired func(millis int64) bool) (changed bool) {
	for id, p := range ps.byID {
		if p.WrittenMillis == 0 {
			p.WrittenMillis, changed = nowMillis, true
		}
		if isExpired(p.WrittenMillis) && !p.InTransaction() {
			delete(ps.byID, id)
			changed = true
		}
	}
	maps.DeleteFunc(ps.verifications, func(_ int64, v verification) bool { return isExpired(v.begunMillis) })
	// A Go map keeps its memory when its keys are deleted.
	if len(ps.byID) == 0 {
		ps.byID = nil
	}
	if len(ps.verifications) == 0 {
		ps.verifications = nil
	}
	return changed
}

// Snapshot returns a copy of the state that a checkpoint stores.
func (ps *State) Snapshot() (entries map[int64]Entry, undos []Undo, undoFrom int64) {
	entries = make(map[int64]Entry, len(ps.byID))
	for id, p := range ps.byID {
		entries[id] = *p
	}
	return entries, slices.Clone(ps.undos), ps.undoFrom
}

// Restore replaces the state with a result of Snapshot. Verification guards issued earlier stay invalid.
func (ps *State) Restore(entries map[int64]Entry, undos []Undo, undoFrom int64) {
	*ps = State{lastGuard: ps.lastGuard, undos: undos, undoFrom: undoFrom}
	if len(entries) > 0 {
		ps.byID = make(map[int64]*Entry, len(entries))
	}
	for id, p := range entries {
		ps.byID[id] = &p
	}
}
