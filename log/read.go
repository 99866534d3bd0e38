package log

import (
	"math"
	"sort"

	"github.com/minnow/minnow/protocol/errcode"
)

// Isolation says how far a reader may read, like Kafka's FetchIsolation.
type Isolation uint8

const (
	// ToLogEnd is for followers, and for coordinators that are loading.
	ToLogEnd Isolation = iota
	// ToHighWatermark is read_uncommitted.
	ToHighWatermark
	// ToLastStable is read_committed.
	ToLastStable
)

// Upto returns the offset below which a reader with the given limit may see.
func (o Offsets) Upto(limit Isolation) int64 {
	switch limit {
	case ToHighWatermark:
		return o.HighWatermark
	case ToLastStable:
		return o.LastStable
	default:
		return o.End
	}
}

// Fetched is the result of a read. Its offsets are those that bounded the records.
type Fetched struct {
	Offsets
	Records Slice
	// Aborted is set for ToLastStable only, and sorted by first offset.
	Aborted []AbortedTransaction
	// Next is the offset for the next read. If it is below the reader's limit, more records are
	// available: the read stopped at maxBytes or at the end of a segment.
	Next int64
}

// Read finds whole batches of one segment, beginning with the one that holds
// offset or, in a gap, the next. They total at most maxBytes, except that with
// atLeastOne the first may be larger. The caller must release the records.
//
// Batches are verified unless they were written a moment ago. The result ends
// before a damaged one, and the read that begins there fails with vfs.ErrCorrupt.
//
// An offset outside the log is refused with OffsetOutOfRange; the result then
// still has the log's offsets.
func (l *Log) Read(offset int64, limit Isolation, maxBytes int32, atLeastOne bool) (Fetched, error) {
	for {
		fetched, err := l.readSegment(offset, limit, int64(maxBytes), atLeastOne)
		if err != nil || fetched.Records.Len() > 0 || fetched.Next == offset {
			return fetched, err
		}
		// Compaction left nothing from offset to the end of its segment.
		offset = fetched.Next
	}
}

func (l *Log) readSegment(offset int64, limit Isolation, maxBytes int64, atLeastOne bool) (Fetched, error) {
	l.mu.Lock()
	defer l.mu.Unlock()
	l.awaitTruncation()
	fetched := Fetched{Offsets: l.offsets, Next: offset}
	visibleEnd := fetched.Upto(limit)
	s, err := l.pinForRead(offset, visibleEnd)
	if s == nil {
		return fetched, err
	}
	// Read the list under the same lock as the segment, because compaction changes both together.
	aborted := l.transactions.Aborted
	span := (*Log).findBatches
	if offset < l.recentFrom || s.generation > 0 {
		span = (*Log).findVerifiedBatches
	}
	from, to, err := span(l, s, offset, visibleEnd, maxBytes, atLeastOne)
	if err == nil {
		fetched.Next = max(offset, to.offset)
	}
	if err != nil || to.position == from.position {
		l.unpinLocked(s)
		return fetched, err
	}

	fetched.Records = l.newSlice(s, from, to)
	if limit == ToLastStable {
		fetched.Aborted = abortedBetween(aborted, offset, to.offset)
	}
	return fetched, nil
}

// pinForRead pins the segment that holds offset. It returns nil if there is
// nothing to read.
func (l *Log) pinForRead(offset, visibleEnd int64) (*segment, error) {
	switch {
	case l.closed:
		return nil, ErrClosed
	case offset < l.offsets.Start || offset > l.offsets.End:
		return nil, errcode.New(errcode.OffsetOutOfRange,
			"offset %d is outside the log, which runs from %d to %d", offset, l.offsets.Start, l.offsets.End)
	case offset >= visibleEnd:
		return nil, nil
	}
	s := l.segments[l.segmentIndex(offset)]
	if err := l.pin(s); err != nil {
		return nil, err
	}
	return s, nil
}

// findBatches returns the first and last boundary of the batches that a read takes from s. Like
// locate, it may release mu for a while.
func (l *Log) findBatches(s *segment, offset, visibleEnd, maxBytes int64, atLeastOne bool) (from, to boundary, err error) {
	from, second, err := l.locate(s, offset, math.MaxInt64)
	switch {
	case err != nil || second.offset > visibleEnd:
		return from, from, err
	case second.position-from.position <= max(maxBytes, 0):
		to, _, err = l.locate(s, visibleEnd, from.position+max(maxBytes, 0))
		return from, to, err
	case atLeastOne:
		return from, second, nil
	}
	return from, from, nil
}

// locate returns the last boundary of a pinned segment that is within both
// bounds, and the one after it, or else the segment's tail. The caller holds mu,
// which locate releases if it has to read a file.
func (l *Log) locate(s *segment, maxOffset, maxPosition int64) (at, next boundary, err error) {
	g := searchLimit{maxOffset: maxOffset, maxPosition: maxPosition, maxTimestamp: math.MaxInt64}
	tail := s.tail()
	if g.allows(tail) {
		return tail, tail, nil
	}
	if recent := l.recent; s == l.last() && len(recent) > 0 && g.allows(recent[0]) {
		n := sort.Search(len(recent), func(i int) bool { return !g.allows(recent[i]) })
		if n == len(recent) {
			return recent[n-1], tail, nil
		}
		return recent[n-1], recent[n], nil
	}

	c := cursor{log: l, segment: s, limit: tail.position, readAheadBytes: headerWindowBytes, window: l.headerBuffer[:0]}
	l.headerBuffer = nil
	l.mu.Unlock()
	defer func() {
		l.mu.Lock()
		l.headerBuffer = c.window
	}()
	for c.at = l.searchIndex(s, g); c.more(); c.at = next {
		header, err := c.header()
		if err != nil {
			return at, next, err
		}
		next = c.after(header)
		if next.offset > tail.offset {
			return at, next, c.damage("the batch's offsets lie beyond its segment")
		}
		if !g.allows(next) {
			return c.at, next, nil
		}
	}
	return c.at, tail, nil
}

// Backlog describes the part of a log that a reader has not read yet.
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
	l.awaitTruncation()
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
	c.at, _, err = l.locate(s, offset, math.MaxInt64)
	if err != nil {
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
