package protocol

import (
	"context"
	"io"
	"time"

	"github.com/minnow/minnow/protocol/budget"
)

// progressBytes is how much of a slow frame must arrive to count as progress.
const progressBytes = 16 << 10

// largeFrame reads a frame that does not fit the read-ahead buffer.
//
// A frame holds its memory for as long as its sender takes, so slow senders must not use up the memory
// that fast ones need. A frame therefore starts in a small buffer, which doubles as bytes arrive, as
// long as the budget has memory to spare. When it has not, the sender's speed is known, and the frame
// waits for all its memory in either the queue for fast frames or the one for slow frames. A
// connection that has sent a frame quickly gets all the memory for its next frame of that size at
// once.
type largeFrame struct {
	*Reader
	ctx context.Context
	// size is the frame's, of which received bytes have been read or skipped. At most keptSize are kept.
	size, received, keptSize int
	began                    time.Time
	isSlow                   bool
}

// read appends the frame's next count bytes to the Reader's buffer.
func (a *largeFrame) read(count int) error {
	for count > 0 {
		if err := a.makeRoom(1); err != nil {
			return err
		}
		kept := a.large.bytes
		step := min(count, cap(kept)-len(kept))
		if a.isSlow {
			step = min(step, progressBytes)
		}
		a.large.bytes = kept[:len(kept)+step]
		if err := a.advance(io.ReadFull(a.source, a.large.bytes[len(kept):])); err != nil {
			return err
		}
		count -= step
	}
	return nil
}

// skip passes over the frame's next count bytes.
func (a *largeFrame) skip(count int) error {
	for ; count > 0; count -= progressBytes {
		if err := a.advance(a.source.Discard(min(count, progressBytes))); err != nil {
			return err
		}
	}
	return nil
}

func (a *largeFrame) advance(count int, err error) error {
	before := a.received
	a.received += count
	if a.isSlow && a.received/progressBytes > before/progressBytes {
		a.whole.Progress()
	}
	return truncated(err, a.received, a.size)
}

// makeRoom lets the buffer take count more bytes, where count is small.
func (a *largeFrame) makeRoom(count int) error {
	next := readAheadBytes
	if a.large != nil {
		next = len(a.large.bytes) + count
		if next <= cap(a.large.bytes) {
			return nil
		}
	}
	if a.size > 2*a.fastBytes && a.account.TryTake(&a.partial, budget.PartialFrame, int64(capacityFor(next))) {
		a.large = a.buffers.grow(a.large, next)
		return nil
	}
	use := budget.Frame
	a.isSlow = a.received > 0 && !isFast(time.Since(a.began), float64(a.size-a.received)/float64(a.received))
	if a.isSlow {
		use = budget.SlowFrame
	}
	waitBegan := time.Now()
	if err := a.account.Take(a.ctx, &a.whole, use, int64(capacityFor(a.keptSize))); err != nil {
		return err
	}
	a.began = a.began.Add(time.Since(waitBegan))
	a.large = a.buffers.grow(a.large, a.keptSize)
	a.partial.Release()
	return nil
}

// finish returns the frame, and notes how fast the connection is.
func (a *largeFrame) finish() []byte {
	a.whole.Progress()
	if isFast(time.Since(a.began), 2) {
		a.fastBytes = max(a.fastBytes, a.size)
	} else {
		a.fastBytes = 0
	}
	kept := a.large.bytes
	return kept[:len(kept):len(kept)]
}

// isFast reports whether took times multiple is less than half the timeout for fast frames.
func isFast(took time.Duration, multiple float64) bool {
	return took.Seconds()*multiple < budget.Frame.Timeout().Seconds()/2
}
