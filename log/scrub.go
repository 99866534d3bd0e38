package log

import (
	"context"
	"math"
)

// Scrub verifies about maxBytes of one segment, from the batch that holds the
// offset `from`, or from the log start. It returns the offset at which to go on,
// which is the log end once all is checked, and how many bytes it has read.
// Damage matches vfs.ErrCorrupt.
func (l *Log) Scrub(ctx context.Context, from, maxBytes int64) (next, readBytes int64, err error) {
	l.mu.Lock()
	l.awaitCut()
	from = min(max(from, l.offsets.Start), l.offsets.End)
	s, err := l.pinForRead(from, l.offsets.End)
	if s == nil {
		l.mu.Unlock()
		return from, 0, err
	}
	defer l.unpin(s)
	at, _, err := l.locate(s, from, math.MaxInt64)
	v := l.newVerifier(s, l.epochs, at, s.size)
	l.mu.Unlock()
	if err == nil {
		err = v.checkBeforeGap(from)
	}
	for err == nil && v.more() {
		if readBytes = v.at.position - at.position; readBytes >= max(maxBytes, 1) || ctx.Err() != nil {
			return max(from, v.at.offset), readBytes, ctx.Err()
		}
		var header []byte
		if header, err = v.check(); err == nil {
			v.advance(header)
		}
	}
	if err == nil && v.gaps.unknownBytes > 0 {
		err = l.learnGaps(ctx, s, v.gaps.unknownBytes)
	}
	if err != nil {
		return from, readBytes, err
	}
	return v.tail.offset, v.at.position - at.position, nil
}
