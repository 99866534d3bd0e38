package batch

import (
	"context"

	"github.com/klauspost/compress/snappy"

	"github.com/minnow/minnow/protocol/budget"
	"github.com/minnow/minnow/protocol/errcode"
)

// Workspace takes memory from the budget for decompressing and compressing a request's batches. The
// zero Workspace has no limit.
type Workspace struct {
	// Context ends a wait for memory.
	Context context.Context //nolint:containedctx // A Workspace lasts for one request.
	Account *budget.Account
	// Lease holds the memory from Acquire to Release.
	Lease *budget.Lease
	// MaxWindowBytes is the largest zstd window or snappy block that the broker has memory for, or 0 for any.
	MaxWindowBytes int64
	// largeRecordBytes bounds the size of the records that were too large for the scanner's window, in the
	// batch that was validated last.
	largeRecordBytes int
}

// codecBytes is the memory that a decoder needs apart from its window. It includes the scanner's buffer.
const codecBytes = 384 << 10

// Acquire waits for the memory to scan a batch, plus extraBytes. It refuses a batch that could never
// fit.
func (w Workspace) Acquire(b Batch, extraBytes int64) error {
	window := windowBytes(b)
	// An LZ4 block is at most 4 MiB, and its header may overstate it by far, so that is never a reason to refuse.
	if w.MaxWindowBytes > 0 && window > w.MaxWindowBytes && b.Codec() != LZ4 {
		return errcode.New(errcode.MessageTooLarge,
			"decompressing the batch takes %d bytes, and the broker's memory limit allows %d: send smaller batches", window, w.MaxWindowBytes)
	}
	return w.take(window + codecBytes + extraBytes)
}

// AcquireForScan acquires the memory to Scan the batch that was validated last. That takes more than
// validating it, because Scan holds each record whole.
func (w Workspace) AcquireForScan(b Batch) error {
	return w.Acquire(b, 2*int64(w.largeRecordBytes)) // The scanner's buffer is copied as it grows.
}

// AcquireForUnread is Acquire for batches that are still on disk, and have at most maxBatchBytes each.
func (w Workspace) AcquireForUnread(maxBatchBytes int64) error {
	window := min(max(maxZstdWindowBytes, maxSnappyRatio*maxBatchBytes), maxSnappyBlockBytes)
	return w.take(maxBatchBytes + window + codecBytes)
}

// Release gives the memory back.
func (w Workspace) Release() {
	if w.Lease != nil {
		w.Lease.Release()
	}
}

func (w Workspace) take(bytes int64) error {
	if w.Lease != nil && w.Account.Take(w.Context, w.Lease, budget.Batch, bytes) != nil {
		return errcode.New(errcode.RequestTimedOut, "the request ended while it waited for memory")
	}
	return nil
}

// windowBytes returns the size of the buffers that a batch's decoder needs, according to the codec's headers.
func windowBytes(b Batch) (needed int64) {
	switch data := b[HeaderSize:]; b.Codec() {
	case Snappy:
		blocks := snappyReader{input: data, framed: hasXerialHeader(data)}
		for block, err := blocks.nextBlock(); err == nil; block, err = blocks.nextBlock() {
			if size, err := snappy.DecodedLen(block); err == nil && size/maxSnappyRatio <= len(block) && size <= maxSnappyBlockBytes {
				needed = max(needed, int64(size))
			}
		}
	case LZ4:
		needed = lz4BlockBytes(data)
	case Zstd:
		window, _, _ := zstdWindow(data)
		needed = int64(window)
	}
	return needed
}

// encoder returns the level at which to compress a batch again, and the memory that its encoder
// takes. zstd's higher levels have large tables, so a broker with little memory does without them.
func (w Workspace) encoder(codec Codec, level int) (fittingLevel int, bytes int64) {
	switch codec {
	case Uncompressed:
		return level, 0
	case Zstd:
		bytes = zstdEncoderBytes(level)
		if w.MaxWindowBytes > 0 && bytes > w.MaxWindowBytes/2 {
			return 0, zstdEncoderBytes(0)
		}
		return level, bytes
	default:
		return level, 1 << 20
	}
}
