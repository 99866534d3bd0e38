package txn

import (
	"maps"
	"slices"
	"time"

	"github.com/minnow/minnow/internal/coord"
)

// LogScanner reads one partition of __transaction_state while no coordinator is running, for
// backups and recovery. The zero value is ready for use. It is not safe for concurrent use.
type LogScanner struct {
	// MaxProducerID is the highest producer id in any record, or 0.
	MaxProducerID int64
	open          map[string]transaction
}

// Apply reads the next record. It does not keep key or value.
func (l *LogScanner) Apply(key, value []byte) error {
	id, err := decodeKey(key)
	delete(l.open, id)
	if err != nil || value == nil {
		return err
	}
	t, err := decodeValue(slices.Clone(value))
	if err != nil {
		return err
	}
	l.MaxProducerID = max(l.MaxProducerID, t.producer.id, t.nextID)
	if t.state == ongoing {
		if l.open == nil {
			l.open = make(map[string]transaction)
		}
		l.open[id] = t
	}
	return nil
}

// AbortRecords returns the records that abort every open transaction and fence its producer.
// The next coordinator writes their markers.
//
// A log restored from a backup needs these. Its producers have kept running since the backup,
// so a producer that committed its current transaction would commit part of the older one in
// the log.
func (l *LogScanner) AbortRecords(now time.Time) []coord.Record {
	var records []coord.Record
	for _, id := range slices.Sorted(maps.Keys(l.open)) {
		t := l.open[id].withState(prepareAbort, coord.Time{Data: now})
		t.protocol, t.producer.epoch, t.previousEpoch = protocolClassic, nextEpoch(t.producer.epoch), noEpoch
		records = append(records, encodeRecord(id, t))
	}
	return records
}
