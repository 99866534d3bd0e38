package log

import (
	"math"

	"github.com/minnow/minnow/protocol/batch"
)

// TimestampOffset is the result of a lookup by timestamp.
type TimestampOffset struct {
	Offset      int64
	Timestamp   int64
	LeaderEpoch int32
}

// OffsetForTime returns the first record, from the log start to the log end,
// whose timestamp is at or after the given one. The caller applies its reader's limit.
func (l *Log) OffsetForTime(timestamp int64) (TimestampOffset, bool, error) {
	return l.findTime(timestamp, l.Offsets().Start)
}

// MaxTimestamp returns the first record with the log's greatest timestamp (KIP-734). As in Kafka, that
// record may be below the log start offset if its segment still exists.
func (l *Log) MaxTimestamp() (TimestampOffset, bool, error) {
	l.mu.Lock()
	greatest := int64(noTimestamp)
	for _, s := range l.segments {
		greatest = max(greatest, s.maxTimestamp)
	}
	l.mu.Unlock()
	return l.findTime(greatest, 0)
}

func (l *Log) findTime(timestamp, fromOffset int64) (TimestampOffset, bool, error) {
	for {
		s, tail, err := l.pinForTime(timestamp, fromOffset)
		if s == nil {
			return TimestampOffset{}, false, err
		}
		found, ok, err := l.findTimeIn(s, tail.position, timestamp, fromOffset)
		l.unpin(s)
		if ok || err != nil {
			return found, ok, err
		}
		fromOffset = tail.offset
	}
}

// pinForTime pins the first segment that may hold the answer, if there is one.
func (l *Log) pinForTime(timestamp, fromOffset int64) (*segment, boundary, error) {
	l.mu.Lock()
	defer l.mu.Unlock()
	l.awaitTruncation()
	if l.closed {
		return nil, boundary{}, ErrClosed
	}
	for _, s := range l.segments[l.segmentIndex(fromOffset):] {
		if s.maxTimestamp < timestamp {
			continue
		}
		if err := l.pin(s); err != nil {
			return nil, boundary{}, err
		}
		return s, s.tail(), nil
	}
	return nil, boundary{}, nil
}

func (l *Log) findTimeIn(s *segment, limit, timestamp, fromOffset int64) (found TimestampOffset, ok bool, err error) {
	from := l.searchIndex(s, searchLimit{maxOffset: fromOffset, maxPosition: limit, maxTimestamp: math.MaxInt64})
	if timestamp > noTimestamp {
		byTime := l.searchIndex(s, searchLimit{maxOffset: math.MaxInt64, maxPosition: limit, maxTimestamp: timestamp - 1})
		if byTime.position > from.position {
			from = byTime
		}
	}
	c := l.verify(s, from, limit)
	c.readAheadBytes = headerWindowBytes
	for c.more() && !ok {
		b, err := c.check()
		if err != nil {
			return TimestampOffset{}, false, err
		}
		if b.MaxTimestamp() >= timestamp && b.LastOffset() >= fromOffset {
			if b, err = c.batch(); err != nil {
				return TimestampOffset{}, false, err
			}
			err = batch.ScanOffsets(b, func(record *batch.Record) bool {
				found = TimestampOffset{Offset: record.Offset, Timestamp: record.Timestamp, LeaderEpoch: b.LeaderEpoch()}
				ok = record.Timestamp >= timestamp && record.Offset >= fromOffset
				return !ok
			})
			if err != nil {
				return TimestampOffset{}, false, c.damage("the batch's records cannot be read: " + err.Error())
			}
		}
		c.advance(b)
	}
	return found, ok, nil
}
