package log

// Subtracting two offsets does not give the number of records between them. Transaction
// markers and aborted records take up offsets that a read_committed consumer never sees,
// and compaction leaves gaps. CountRecords gets the true number from the batch headers.
//
// It reads a segment's headers when it is first asked about that segment, and remembers
// running totals in memory, so later calls read only what has been appended since. Nothing
// is stored on disk, and the append path does no work for it.

import (
	"slices"
	"sort"
	"time"

	"github.com/minnow/minnow/log/producer"
	"github.com/minnow/minnow/protocol/batch"
)

const (
	// totalsIntervalBytes is the distance between two running totals, and so the most that
	// a count reads again of a part that it has already scanned.
	totalsIntervalBytes = 256 << 10
	// maxLookups is how many offsets between two totals a segment remembers the count for.
	maxLookups = 64
	// minCountSteps is how many steps a CountBudget allows even after its deadline, so that
	// small logs are counted exactly on a busy machine too.
	minCountSteps = 5000
)

// CountBudget limits the work of a series of calls to CountRecords. A step is one batch
// header or one segment. One goroutine at a time may use it.
type CountBudget struct {
	Deadline time.Time
	steps    int
}

// spend takes one step, and reports whether the budget allowed it.
func (b *CountBudget) spend() bool {
	b.steps++
	return b.steps <= minCountSteps || time.Now().Before(b.Deadline)
}

// runningTotal is the number of readable records in a segment before a boundary.
type runningTotal struct {
	boundary
	records int64
}

// isDenseUpTo reports whether every offset between two totals is a readable record.
func (t runningTotal) isDenseUpTo(later runningTotal) bool {
	return later.records-t.records == later.offset-t.offset
}

// lookup is the count for an offset that lies between two totals. A group's commit and the log
// start are asked about at every poll, and must not cost a read each time.
type lookup struct {
	offset, recordsBefore int64
	isExact               bool
	// batch is the start of the batch that holds offset. A count for a later offset can begin there.
	batch runningTotal
}

// recordTotals is the part of a segment that has been scanned. It reaches no further than
// the last stable offset, below which every transaction is decided.
type recordTotals struct {
	// totals is in offset order. Its elements never change, so it may be read without the mutex.
	totals []runningTotal
	// lookups has the oldest first. Its elements never change either.
	lookups []lookup
	// truncations is the log's count of truncations at the scan. A later one voids the totals.
	truncations uint32
}

// CountRecords returns how many records a read_committed consumer gets from the offsets
// from `from` up to `to`, leaving out those below the log start or above the high watermark.
//
// If isExact is false, the count is an upper bound. That happens when the range includes an
// open transaction, the budget runs out, or a header cannot be read. A caller that knows that
// no transaction was ever written passes false for mayHaveTransactions, which saves the scan.
func (l *Log) CountRecords(from, to int64, mayHaveTransactions bool, budget *CountBudget) (records int64, isExact bool) {
	offsets := l.Offsets()
	from, to = max(from, offsets.Start), min(to, offsets.HighWatermark)
	isExact = true
	for stableEnd := min(to, offsets.LastStable); from < stableEnd && budget.spend(); {
		counter, ok := l.newSegmentCounter(from, budget)
		if !ok {
			break
		}
		end := min(stableEnd, counter.tail.offset)
		count := end - from
		if mayHaveTransactions || counter.mayHaveGaps {
			if count, ok = counter.count(from, end); !ok {
				count, isExact = end-from, false
			}
		}
		records, from = records+count, end
	}
	return records + max(to-from, 0), isExact && from >= to
}

// segmentCounter counts the records of one segment, from a snapshot of its state.
type segmentCounter struct {
	recordTotals
	log         *Log
	segment     *segment
	tail        boundary
	logStart    int64
	lastStable  int64
	aborted     producer.Aborts
	mayHaveGaps bool
	budget      *CountBudget
}

// newSegmentCounter returns the counter of the segment that holds offset, if there is one.
func (l *Log) newSegmentCounter(offset int64, budget *CountBudget) (*segmentCounter, bool) {
	l.mu.Lock()
	defer l.mu.Unlock()
	index := l.segmentIndex(offset)
	if index == len(l.segments) {
		return nil, false
	}
	s := l.segments[index]
	counter := &segmentCounter{
		recordTotals: recordTotals{totals: []runningTotal{{boundary: s.head()}}, truncations: l.truncations.Load()},
		log:          l, segment: s, tail: s.tail(), logStart: l.offsets.Start, lastStable: l.offsets.LastStable,
		aborted: l.transactions.Aborted, budget: budget,
		mayHaveGaps: s.generation > 0 || offset < max(l.cleanedOffset, l.purged, s.base),
	}
	if s.counted != nil && s.counted.truncations == counter.truncations {
		counter.recordTotals = *s.counted
	}
	return counter, true
}

// count returns the readable records between two offsets of the segment, if it can tell exactly.
func (c *segmentCounter) count(from, to int64) (records int64, ok bool) {
	if !c.scanTo(to) {
		return 0, false
	}
	beforeStart, isStartExact := c.recordsBefore(from)
	beforeEnd, isEndExact := c.recordsBefore(to)
	return beforeEnd - beforeStart, isStartExact && isEndExact
}

// scanTo extends the totals to an offset, and reports whether it got there.
func (c *segmentCounter) scanTo(offset int64) bool {
	last := c.totals[len(c.totals)-1]
	if last.offset >= offset || last.position == c.tail.position {
		return true
	}
	totals := slices.Clone(c.totals)
	isComplete := c.walk(last.boundary, offset, func(header batch.Batch, next boundary) {
		total := runningTotal{next, last.records + c.readable(header)}
		// The newest total moves forward until it is far enough from the one before it. A
		// dense stretch needs no totals inside it, however long it is.
		if n := len(totals); n > 1 && (last.position-totals[n-2].position < totalsIntervalBytes || totals[n-2].isDenseUpTo(total)) {
			totals = totals[:n-1]
		}
		totals, last = append(totals, total), total
	})
	c.totals = totals
	c.remember()
	return isComplete
}

// remember stores what the counter has learned in its segment, for later counts.
func (c *segmentCounter) remember() {
	c.log.mu.Lock()
	defer c.log.mu.Unlock()
	c.segment.counted = new(c.recordTotals)
}

// recordsBefore returns the segment's readable records below an offset in the scanned part.
func (c *segmentCounter) recordsBefore(offset int64) (records int64, ok bool) {
	i := sort.Search(len(c.totals), func(i int) bool { return c.totals[i].offset > offset })
	start := c.totals[max(i-1, 0)]
	if i == 0 || i == len(c.totals) || start.offset == offset {
		return start.records, true
	}
	if start.isDenseUpTo(c.totals[i]) {
		return start.records + offset - start.offset, true
	}
	for _, earlier := range c.lookups {
		if earlier.offset == offset {
			return earlier.recordsBefore, earlier.isExact
		}
		if start.offset < earlier.batch.offset && earlier.batch.offset <= offset {
			start = earlier.batch
		}
	}
	found, ok := c.lookUp(start, offset)
	if ok && start.offset < c.logStart {
		// The log forgets the aborted transactions below its start, so the walk may have counted
		// more than the totals did. Walking on to the next total shows by how much.
		var next lookup
		next, ok = c.lookUp(found.batch, c.totals[i].offset)
		excess := next.recordsBefore - c.totals[i].records
		found.recordsBefore -= excess
		found.batch.records -= excess
	}
	if !ok {
		return 0, false
	}
	c.lookups = slices.Concat(c.lookups[max(len(c.lookups)+1-maxLookups, 0):], []lookup{found})
	c.remember()
	return found.recordsBefore, found.isExact
}

// lookUp reads the batch headers from a total up to an offset.
func (c *segmentCounter) lookUp(start runningTotal, offset int64) (found lookup, ok bool) {
	found = lookup{offset: offset, recordsBefore: start.records, isExact: true, batch: start}
	ok = c.walk(start.boundary, offset, func(header batch.Batch, next boundary) {
		switch readable := c.readable(header); {
		case next.offset <= offset:
			found.recordsBefore += readable
			found.batch = runningTotal{next, found.recordsBefore}
		case header.BaseOffset() < offset && readable > 0:
			// The offset is inside this batch. If compaction has thinned the batch out, its
			// header does not say which records are left.
			found.recordsBefore += offset - header.BaseOffset()
			found.isExact = readable == next.offset-header.BaseOffset()
		}
	})
	return found, ok
}

// walk visits the batches from a boundary until it reaches an offset or the segment's end.
// It returns false if it had to stop earlier. Damage is left for a fetch or a scrub to report.
func (c *segmentCounter) walk(from boundary, to int64, visit func(header batch.Batch, next boundary)) bool {
	l := c.log
	l.mu.Lock()
	l.awaitTruncation()
	isPinned := l.truncations.Load() == c.truncations && l.pin(c.segment) == nil
	l.mu.Unlock()
	if !isPinned {
		return false
	}
	defer l.unpin(c.segment)
	reader := cursor{log: l, segment: c.segment, at: from, limit: c.tail.position, readAheadBytes: headerWindowBytes}
	for reader.more() && reader.at.offset < to {
		header, err := reader.header()
		if err != nil || header.BaseOffset() >= c.lastStable || !c.budget.spend() {
			return false
		}
		visit(header, reader.after(header))
		reader.advance(header)
	}
	return true
}

// readable returns how many records of a batch a read_committed consumer gets.
func (c *segmentCounter) readable(header batch.Batch) int64 {
	if header.IsControl() || header.IsTransactional() && c.aborted.Covers(header.ProducerID(), header.BaseOffset()) {
		return 0
	}
	return int64(header.Count())
}
