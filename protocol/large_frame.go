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
// long as the budget has memory to spare. When the budget has none, the frame waits for all its memory
// at once. Fast and slow frames wait in separate queues, chosen by the arrival rate so far. A
// connection that has sent a frame quickly gets all the memory for its next frame of that size at
// once.
type largeFrame struct {
	*Reader
	ctx context.Context
	// size is the length of the frame, and received is how much of it has been read or skipped. At most
	// keptSize bytes are kept.
	size, received, keptSize int
	began                    time.Time
	isSlow                   bool
}

// read appends the frame's next count bytes to the Reader's buffer.
func (f *largeFrame) read(count int) error {
	for count > 0 {
		if err := f.makeRoom(1); err != nil {
			return err
		}
		kept := f.large.bytes
		step := min(count, cap(kept)-len(kept))
		if f.isSlow {
			step = min(step, progressBytes)
		}
		f.large.bytes = kept[:len(kept)+step]
		if err := f.advance(io.ReadFull(f.source, f.large.bytes[len(kept):])); err != nil {
			return err
		}
		count -= step
	}
	return nil
}

// skip passes over the frame's next count bytes.
func (f *largeFrame) skip(count int) error {
	for ; count > 0; count -= progressBytes {
		if err := f.advance(f.source.Discard(min(count, progressBytes))); err != nil {
			return err
		}
	}
	return nil
}

func (f *largeFrame) advance(count int, err error) error {
	before := f.received
	f.received += count
	if f.isSlow && f.received/progressBytes > before/progressBytes {
		f.whole.Progress()
	}
	return truncated(err, f.received, f.size)
}

// makeRoom grows the buffer if it has no room for count more bytes. count must be small.
func (f *largeFrame) makeRoom(count int) error {
	next := readAheadBytes
	if f.large != nil {
		if len(f.large.bytes)+count <= cap(f.large.bytes) {
			return nil
		}
		next = min(2*cap(f.large.bytes), f.keptSize)
	}
	if f.size > 2*f.fastBytes && f.account.TryTake(&f.partial, budget.PartialFrame, int64(capacityFor(next))) {
		f.large = f.buffers.grow(f.large, next)
		return nil
	}
	use := budget.Frame
	f.isSlow = f.received > 0 && !isFast(time.Since(f.began), float64(f.size-f.received)/float64(f.received))
	if f.isSlow {
		use = budget.SlowFrame
	}
	waitBegan := time.Now()
	if err := f.account.Take(f.ctx, &f.whole, use, int64(capacityFor(f.keptSize))); err != nil {
		return err
	}
	f.began = f.began.Add(time.Since(waitBegan))
	f.large = f.buffers.grow(f.large, f.keptSize)
	f.partial.Release()
	return nil
}

// finish returns the frame, and records whether it arrived quickly.
func (f *largeFrame) finish() []byte {
	f.whole.Progress()
	if isFast(time.Since(f.began), 2) {
		f.fastBytes = max(f.fastBytes, f.size)
	} else {
		f.fastBytes = 0
	}
	kept := f.large.bytes
	return kept[:len(kept):len(kept)]
}

// isFast reports whether took times multiple is less than half the timeout for fast frames.
func isFast(took time.Duration, multiple float64) bool {
	return took.Seconds()*multiple < budget.Frame.Timeout().Seconds()/2
}
