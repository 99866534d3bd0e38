package log

import (
	"context"
	"errors"
	"slices"

	"github.com/minnow/minnow/protocol/batch"
)

// errKeysFull ends the walk that fills the key map.
var errKeysFull = errors.New("the cleaner can remember no more keys")

// mapKeys begins a pass: it remembers as many dirty keys as fit, and sets c.mapped.
func (c *compaction) mapKeys(ctx context.Context) error {
	c.keys.reset(c.keyBytes)
	c.mapped = c.end
	remember := func(record *batch.Record) bool {
		if record.Offset >= c.dirty && record.Key != nil && !c.keys.put(record.Key, record.Offset) {
			c.mapped = record.Offset
		}
		return c.mapped == c.end
	}
	for offset := c.dirty; offset < c.mapped; {
		s, err := c.pin(offset)
		if err != nil {
			return err
		}
		err = c.walk(ctx, s, s.size, func(b batch.Batch, _ int64) error {
			if b.LastOffset() < c.dirty || b.IsControl() || c.isAborted(b) {
				return nil
			}
			if err := batch.Scan(b, remember); err != nil || c.mapped == c.end {
				return err
			}
			return errKeysFull
		})
		c.log.unpin(s)
		if err != nil && !errors.Is(err, errKeysFull) {
			return err
		}
		offset = s.end
	}
	return nil
}

// cleanSegments ends a pass: it rewrites the segments that begin below c.mapped.
// It must go oldest first, so that a tombstone outlasts the records that it
// deletes, and a marker the records of its transaction.
func (c *compaction) cleanSegments(ctx context.Context) error {
	c.unfinished = make(map[int64]bool)
	for offset := c.first; offset < c.mapped; {
		first, err := c.pin(offset)
		if err != nil {
			return err
		}
		m := merge{compaction: c, first: first}
		offset, err = m.clean(ctx)
		if m.output != nil {
			m.output.abandon()
		}
		// The pin has also kept Remove waiting, and so from deleting the directory under the output.
		c.log.unpin(first)
		if err != nil {
			return err
		}
	}
	return nil
}

// merge cleans neighbouring segments into one.
type merge struct {
	*compaction
	first *segment
	// output is nil for as long as the result is the first segment as it stands.
	output *replacement
	// settled holds the offsets of the markers whose transactions have no batch left, rising.
	settled []int64
}

// clean takes in segments for as long as they fit, and returns where the last one ends.
func (m *merge) clean(ctx context.Context) (end int64, err error) {
	err = m.add(ctx, m.first)
	for end = m.first.end; err == nil && end < m.mapped; {
		var next *segment
		if next, err = m.pin(end); err != nil {
			break
		}
		if !m.fits(next) {
			m.log.unpin(next)
			break
		}
		if err = m.begin(ctx, m.first.size); err == nil {
			m.output.run = append(m.output.run, next)
			err = m.add(ctx, next)
		}
		m.log.unpin(next)
		end = next.end
	}
	if err != nil {
		return 0, err
	}
	return end, m.commit(end)
}

// fits reports whether next may join the result, even if nothing of it is removed.
func (m *merge) fits(next *segment) bool {
	result := m.first
	if m.output != nil {
		result = m.output.segment
	}
	// A segment expires by its newest record, so without a bound on the time that
	// it spans, merging could put off the deletion of its oldest for ever.
	tooLong := m.retentionMillis >= 0 && result.firstTimestamp >= 0 && next.maxTimestamp-result.firstTimestamp > m.retentionMillis
	return result.size == 0 || result.size+next.size <= m.segmentBytes && !tooLong
}

// add puts what is left of a segment's batches into the result.
func (m *merge) add(ctx context.Context, s *segment) error {
	return m.walk(ctx, s, s.size, func(b batch.Batch, position int64) error {
		left, changed, err := m.filter(b)
		if err == nil && changed {
			err = m.begin(ctx, position)
		}
		if err != nil || left == nil || m.output == nil {
			return err
		}
		return m.output.add(left)
	})
}

// begin starts the output, if need be, with the first segment's bytes up to a position.
func (m *merge) begin(ctx context.Context, position int64) (err error) {
	if m.output != nil {
		return nil
	}
	if m.output, err = m.log.beginReplacement([]*segment{m.first}); err != nil {
		return err
	}
	return m.walk(ctx, m.first, position, func(b batch.Batch, _ int64) error { return m.output.add(b) })
}

// commit swaps the result in, and moves the mark below which the log is clean.
func (m *merge) commit(end int64) error {
	l := m.log
	update := func() {
		l.cleanedOffset, l.stateDirty = max(l.cleanedOffset, min(end, m.mapped)), true
		l.purged = max(l.purged, m.purged)
		if len(m.settled) == 0 {
			return
		}
		// Readers keep the old list, so it is copied.
		l.transactions.aborted = slices.DeleteFunc(slices.Clone(l.transactions.aborted), func(a abort) bool {
			_, settled := slices.BinarySearch(m.settled, a.markerOffset)
			return settled
		})
	}
	if m.output != nil {
		return m.output.commit(update)
	}
	l.mu.Lock()
	defer l.mu.Unlock()
	update()
	return nil
}

// pin pins the segment that holds offset. It takes no more appends, so its size,
// end and timestamps can be read without the mutex.
func (c *compaction) pin(offset int64) (*segment, error) {
	l := c.log
	l.mu.Lock()
	defer l.mu.Unlock()
	if err := l.writable(); err != nil {
		return nil, err
	}
	i := l.segmentIndex(offset)
	if i == len(l.segments) || l.segments[i].base > offset {
		return nil, errOvertaken
	}
	return l.segments[i], l.pin(l.segments[i])
}

// walk visits the batches of a pinned segment up to a position, each verified:
// a damaged one must not be copied under a fresh checksum.
func (c *compaction) walk(ctx context.Context, s *segment, limit int64, visit func(b batch.Batch, position int64) error) error {
	cursor := c.log.verify(s, s.head(), limit)
	// The buffer is taken and not shared, because visit may walk too.
	cursor.window, c.window = c.window[:0], nil
	defer func() { c.window = cursor.window }()
	for checkAt := int64(0); cursor.more(); {
		if cursor.at.position >= checkAt {
			if err := c.interrupted(ctx); err != nil {
				return err
			}
			checkAt = cursor.at.position + scanWindowBytes
		}
		b, err := cursor.batch()
		if err != nil {
			return err
		}
		if err := visit(b, cursor.at.position); errors.Is(err, batch.ErrMalformed) {
			return cursor.damage(err.Error())
		} else if err != nil {
			return err
		}
		cursor.advance(b)
	}
	return nil
}

// interrupted says why the work should stop, if it should.
func (c *compaction) interrupted(ctx context.Context) error {
	c.log.mu.Lock()
	defer c.log.mu.Unlock()
	if err := c.log.writable(); err != nil {
		return err
	}
	if c.log.turns&cutTurn != 0 {
		return errOvertaken
	}
	c.purgeLimit = min(c.purgeLimit, c.log.purgeLimit)
	return ctx.Err()
}
