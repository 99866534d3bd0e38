package log

import (
	"cmp"
	"slices"
	"time"

	"github.com/minnow/minnow/log/producer"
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

// Producers returns the producers that the partition remembers, by rising id.
func (l *Log) Producers() []Producer {
	l.mu.Lock()
	all := make([]Producer, 0, len(l.producers.Entries()))
	for id, p := range l.producers.Entries() {
		all = append(all, Producer{
			ID:               id,
			Epoch:            p.Epoch,
			LastSequence:     p.LastSequence(),
			LastTimestamp:    p.LastTimestamp,
			CoordinatorEpoch: p.CoordinatorEpoch,
			TransactionStart: p.TransactionStart,
		})
	}
	l.mu.Unlock()
	slices.SortFunc(all, func(a, b Producer) int { return cmp.Compare(a.ID, b.ID) })
	return all
}

// BeginVerification calls producer.State.BeginVerification under the log's mutex.
func (l *Log) BeginVerification(producerID int64, epoch int16, sequence int32, transactionVersion int16, now time.Time) (producer.VerificationGuard, error) {
	l.mu.Lock()
	defer l.mu.Unlock()
	return l.producers.BeginVerification(producerID, epoch, sequence, transactionVersion, now)
}

// ExpireProducers forgets the producers that have no open transaction and have not written for the
// given time, which is producer.id.expiration.ms.
func (l *Log) ExpireProducers(now time.Time, after time.Duration) {
	nowMillis := now.UnixMilli()
	l.mu.Lock()
	defer l.mu.Unlock()
	if l.producers.Expire(nowMillis, func(millis int64) bool { return l.clock.Between(millis, nowMillis) >= after.Milliseconds() }) {
		l.stateDirty = true
	}
}

// HasOpenTransaction reports whether the log awaits a marker.
func (l *Log) HasOpenTransaction() bool {
	l.mu.Lock()
	defer l.mu.Unlock()
	return len(l.transactions.Open()) > 0
}
