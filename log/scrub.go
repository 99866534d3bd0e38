package log

import (
	"context"
	"math"
	"slices"
)

// Scrub reads about maxBytes of one segment, from the batch that holds the
// offset `from`, or from the log start, and checks each batch's CRC, offsets and
// leader epoch. It returns the offset at which to go on, which is the log end
// once all is checked. Damage matches vfs.ErrCorrupt.
func (l *Log) Scrub(ctx context.Context, from, maxBytes int64) (next int64, err error) {
	l.mu.Lock()
	l.awaitCut()
	from = min(max(from, l.offsets.Start), l.offsets.End)
	s, err := l.pinForRead(from, l.offsets.End)
	if s == nil {
		l.mu.Unlock()
		return from, err
	}
	defer l.unpin(s)
	known, tail := slices.Clone(l.epochs), s.tail()
	at, _, err := l.locate(s, from, math.MaxInt64)
	l.mu.Unlock()
	if err != nil {
		return from, err
	}

	c := l.scan(s, at, tail.position)
	for c.more() {
		// A wrong offset may show only against the next batch, so that one's
		// header is checked even when the budget is spent.
		if _, err := c.header(); err != nil {
			return from, err
		}
		if c.at.position-at.position >= max(maxBytes, 1) || ctx.Err() != nil {
			return max(from, c.at.offset), ctx.Err()
		}
		b, err := c.batch()
		if err != nil {
			return from, err
		}
		if b.LastOffset() >= tail.offset {
			return from, c.damage("the batch's offsets lie beyond its segment")
		}
		if i := known.place(b.LastOffset()); i < 0 || known[i].epoch != b.LeaderEpoch() {
			return from, c.damage("the batch's leader epoch is not the one it was written with")
		}
		c.advance(b)
	}
	return tail.offset, nil
}
