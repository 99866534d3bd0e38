package protocol

import (
	"context"
	"io"
	"time"

	"github.com/minnow/minnow/protocol/budget"
)

// progressBytes is how much of a slow frame must arrive to count as progress.
const progressBytes = 16 << 10

// arrival is a frame that is too large for the read-ahead buffer, while it is being read.
//
// A frame holds its memory for as long as its sender takes, so slow senders must not use the
// memory that fast ones need. A frame therefore starts in a small buffer, which doubles as its
// bytes arrive, for as long as the budget has that much to spare. By then its speed is known,
// and it waits for all the memory that it needs, in the queue for fast frames or in that for slow
// ones. A connection that has sent a frame quickly gets all the memory at once for the next of its size.
type arrival struct {
	*Reader
	ctx context.Context
	// size is the frame's, of which received bytes have been read or skipped. At most keptSize are kept.
	size, received, keptSize int
	began                    time.Time
	isSlow                   bool
}

// read appends the frame's next count bytes to the Reader's buffer.
func (a *arrival) read(count int) error {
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
func (a *arrival) skip(count int) error {
	for ; count > 0; count -= progressBytes {
		if err := a.advance(a.source.Discard(min(count, progressBytes))); err != nil {
			return err
		}
	}
	return nil
}

func (a *arrival) advance(count int, err error) error {
	before := a.received
	if a.received += count; a.isSlow && a.received/progressBytes > before/progressBytes {
		a.whole.Progress()
	}
	return truncated(err, a.received, a.size)
}

// makeRoom lets the buffer take count more bytes, where count is small.
func (a *arrival) makeRoom(count int) error {
	next := readAheadBytes
	if a.large != nil {
		if next = len(a.large.bytes) + count; next <= cap(a.large.bytes) {
			return nil
		}
	}
	if a.size > 2*a.fastBytes && a.account.TryTake(&a.partial, budget.PartialFrame, int64(capacityFor(next))) {
		a.large = a.buffers.grow(a.large, next)
		return nil
	}
	use := budget.Frame
	if a.isSlow = a.received > 0 && !isFast(time.Since(a.began), float64(a.size-a.received)/float64(a.received)); a.isSlow {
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
func (a *arrival) finish() []byte {
	a.whole.Progress()
	if isFast(time.Since(a.began), 2) {
		a.fastBytes = max(a.fastBytes, a.size)
	} else {
		a.fastBytes = 0
	}
	kept := a.large.bytes
	return kept[:len(kept):len(kept)]
}

// isFast reports whether a multiple of the time that some bytes took is well within the timeout for fast frames.
func isFast(took time.Duration, multiple float64) bool {
	return took.Seconds()*multiple < budget.Frame.Timeout().Seconds()/2
}
