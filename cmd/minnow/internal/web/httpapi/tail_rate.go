package httpapi

import (
	"cmp"
	"slices"
	"time"

	"github.com/twmb/franz-go/pkg/kgo"

	"github.com/minnow/minnow/internal/admin"
)

// rateLimiter keeps a tail within its maxRate. Records over the rate wait for the next
// second, and newer records displace the waiting ones. So a burst ends with its newest records.
type rateLimiter struct {
	// maxRate is in records a second, or 0 for no limit.
	maxRate int
	// maxWaitingBytes bounds the waiting records, which the memory budget does not cover.
	maxWaitingBytes int

	// sent counts the records of the second that began at second.
	sent    int
	second  time.Time
	waiting []waitingRecord
}

type waitingRecord struct {
	admin.Record
	// timestamp is the record's own, or that of an earlier record of its partition if that is
	// greater. Sorting by it keeps each partition in the order of its offsets.
	timestamp int64
	bytes     int
}

// admit takes the records of one fetch, or none. It returns the records to send now, and
// the number that it has dropped.
func (l *rateLimiter) admit(fetched []*kgo.Record, now time.Time) (send []admin.Record, skipped int) {
	keep := cmp.Or(l.maxRate, len(fetched))
	skipped = max(len(fetched)-keep, 0)
	latest := make(map[int32]int64)
	for _, record := range l.waiting {
		latest[record.Partition] = record.timestamp
	}
	for _, record := range fetched[skipped:] {
		latest[record.Partition] = max(latest[record.Partition], record.Timestamp.UnixMilli())
		l.waiting = append(l.waiting, waitingRecord{admin.RecordOf(record), latest[record.Partition], admin.MemoryOf(record)})
	}
	slices.SortStableFunc(l.waiting, func(a, b waitingRecord) int { return cmp.Compare(a.timestamp, b.timestamp) })
	skipped += l.keepNewest(keep)

	for _, record := range l.waiting[:l.allowance(len(l.waiting), now)] {
		send = append(send, record.Record)
	}
	l.waiting = slices.Delete(l.waiting, 0, len(send))

	fitting, bytes := 0, 0
	for _, record := range slices.Backward(l.waiting) {
		bytes += record.bytes
		if bytes <= l.maxWaitingBytes {
			fitting++
		}
	}
	return send, skipped + l.keepNewest(fitting)
}

func (l *rateLimiter) keepNewest(count int) (dropped int) {
	dropped = max(len(l.waiting)-count, 0)
	l.waiting = slices.Delete(l.waiting, 0, dropped)
	return dropped
}

// allowance returns how many of the wanted records may be sent now, and counts them as sent.
func (l *rateLimiter) allowance(wanted int, now time.Time) int {
	if l.maxRate == 0 {
		return wanted
	}
	if now.Sub(l.second) >= time.Second {
		l.second, l.sent = now, 0
	}
	allowed := min(wanted, l.maxRate-l.sent)
	l.sent += allowed
	return allowed
}
