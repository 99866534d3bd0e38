package txn

import (
	"maps"
	"slices"
	"time"

	"github.com/minnow/minnow/internal/coord"
)

// LogScanner reads one partition of __transaction_state while no coordinator runs.
// The zero Ledger is ready for use, by one goroutine.
type LogScanner struct {
	// MaxProducerID is the greatest id that any record has named, or 0.
	MaxProducerID int64
	open          map[string]transaction
}

// Apply takes in the next record, and keeps neither of its arguments.
func (l *LogScanner) Apply(key, value []byte) error {
	id, err := decodeKey(key)
	if delete(l.open, id); err != nil || value == nil {
		return err
	}
	t, err := decodeValue(slices.Clone(value))
	if err != nil {
		return err
	}
	if l.MaxProducerID = max(l.MaxProducerID, t.producer.id, t.nextID); t.state == ongoing {
		if l.open == nil {
			l.open = make(map[string]transaction)
		}
		l.open[id] = t
	}
	return nil
}

// AbortRecords returns the records that decide against every undecided transaction and
// fence its producer. The next coordinator writes their markers.
//
// A restored log needs them. Its producers have gone on since the backup, and one
// that ended its present transaction would commit a part of that older one.
func (l *LogScanner) AbortRecords(now time.Time) []coord.Record {
	var records []coord.Record
	for _, id := range slices.Sorted(maps.Keys(l.open)) {
		t := l.open[id].become(prepareAbort, coord.Time{Data: now})
		t.protocol, t.producer.epoch, t.previousEpoch = protocolClassic, nextEpoch(t.producer.epoch), noEpoch
		records = append(records, encodeRecord(id, t))
	}
	return records
}
