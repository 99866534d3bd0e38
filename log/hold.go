package log

import "math"

// RetainFrom keeps retention and compaction off every segment that reaches above
// offset. DeleteBefore, which somebody asks for, is not held.
func (l *Log) RetainFrom(offset int64) {
	l.mu.Lock()
	defer l.mu.Unlock()
	l.heldFrom = offset
}

// Backlog is the part of a log that lies ahead of a reader.
type Backlog struct {
	// Bytes is the stored size of the batches from the reader's to the log end.
	Bytes int64
	// FirstMillis is the greatest timestamp in the first of them, or -1.
	FirstMillis int64
}

// BacklogFrom measures the log from offset on, and reads one batch header to do
// so. An offset outside the log is refused with OffsetOutOfRange.
func (l *Log) BacklogFrom(offset int64) (Backlog, error) {
	l.mu.Lock()
	defer l.mu.Unlock()
	l.awaitCut()
	backlog := Backlog{FirstMillis: -1}
	s, err := l.pinForRead(offset, l.offsets.End)
	if s == nil {
		return backlog, err
	}
	defer l.unpinLocked(s)
	for _, ahead := range l.segments[l.segmentIndex(offset):] {
		backlog.Bytes += ahead.size
	}
	c := cursor{log: l, segment: s, limit: s.size}
	if c.at, _, err = l.locate(s, offset, math.MaxInt64); err != nil {
		return backlog, err
	}
	backlog.Bytes = max(backlog.Bytes-c.at.position, 0)
	if !c.more() {
		return backlog, nil
	}
	l.mu.Unlock()
	defer l.mu.Lock()
	header, err := c.header()
	if err == nil {
		backlog.FirstMillis = header.MaxTimestamp()
	}
	return backlog, err
}
