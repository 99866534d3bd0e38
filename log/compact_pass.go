package log

import (
	"context"
	"errors"
	"slices"

	"github.com/minnow/minnow/log/producer"
	"github.com/minnow/minnow/protocol/batch"
)

// errKeysFull ends the walk that fills the key map.
var errKeysFull = errors.New("the cleaner can remember no more keys")

// mapKeys is the first half of a pass. It puts as many dirty keys into the offset map as fit, and sets
// c.mapped.
func (c *compaction) mapKeys(ctx context.Context) error {
	c.keys.Reset(c.keyBytes)
	c.mapped = c.end
	remember := func(record *batch.Record) bool {
		if record.Offset >= c.dirty && record.Key != nil && !c.keys.Put(record.Key, record.Offset) {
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

// cleanSegments is the second half of a pass. It rewrites the segments that begin below c.mapped. It
// must go oldest first, so that a tombstone or marker is never removed before the records that it
// applies to.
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
		// The pin also kept Remove from deleting the directory while the output was being written.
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
	// output is nil as long as the result equals the unchanged first segment.
	output *replacement
	// finishedAborts has the offsets of the abort markers whose transactions have no batch left, in
	// rising order.
	finishedAborts []int64
}

// clean adds segments to the result as long as they fit, and returns the end offset of the last.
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
	// A segment expires by its newest record. Without a bound on the time that it spans, merging could
	// postpone the deletion of its oldest records for ever.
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
	m.output, err = m.log.beginReplacement([]*segment{m.first})
	if err != nil {
		return err
	}
	return m.walk(ctx, m.first, position, func(b batch.Batch, _ int64) error { return m.output.add(b) })
}

// commit replaces the old segments with the result, and advances cleanedOffset.
func (m *merge) commit(end int64) error {
	l := m.log
	update := func() {
		l.cleanedOffset, l.stateDirty = max(l.cleanedOffset, min(end, m.mapped)), true
		l.purged = max(l.purged, m.purged)
		if len(m.finishedAborts) == 0 {
			return
		}
		// Readers keep the old list, so it is copied.
		l.transactions.Aborted = slices.DeleteFunc(slices.Clone(l.transactions.Aborted), func(a producer.Abort) bool {
			_, isFinished := slices.BinarySearch(m.finishedAborts, a.MarkerOffset)
			return isFinished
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
		return nil, errSegmentGone
	}
	return l.segments[i], l.pin(l.segments[i])
}

// walk visits the batches of a pinned segment up to a position. It verifies each one, because a
// damaged batch must not be rewritten with a new CRC.
func (c *compaction) walk(ctx context.Context, s *segment, limit int64, visit func(b batch.Batch, position int64) error) error {
	cursor := c.log.verify(s, s.head(), limit)
	// Take the buffer out of c, because visit may call walk again.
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

// interrupted returns an error if the compaction must stop.
func (c *compaction) interrupted(ctx context.Context) error {
	c.log.mu.Lock()
	defer c.log.mu.Unlock()
	if err := c.log.writable(); err != nil {
		return err
	}
	if c.log.held&truncationLock != 0 {
		return errSegmentGone
	}
	c.purgeLimit = min(c.purgeLimit, c.log.purgeLimit)
	return ctx.Err()
}
