package batch

import (
	"github.com/klauspost/compress/snappy"

	"github.com/minnow/minnow/protocol/errcode"
)

// Workspace bounds the memory in which one broker's produced batches are
// decompressed and compressed. A nil Workspace has no bound of its own.
type Workspace struct {
	// places has a value for each batch that is being worked on.
	places chan struct{}
	// placeBytes is the most that one of them may need in one piece.
	placeBytes int64
}

// NewWorkspace returns the Workspace of a broker with a memory limit, or nil if that is 0.
func NewWorkspace(memoryLimitBytes int64) *Workspace {
	if memoryLimitBytes == 0 {
		return nil
	}
	const limitPerPlace = 64 << 20
	return &Workspace{places: make(chan struct{}, max(1, memoryLimitBytes/limitPerPlace)), placeBytes: memoryLimitBytes / 8}
}

// enter waits for a place for a batch, unless the batch could never fit one.
func (w *Workspace) enter(b Batch) error {
	if needed := decoderBytes(b); needed > w.placeBytes {
		return errcode.New(errcode.MessageTooLarge,
			"decompressing the batch takes %d bytes, and the broker's memory limit allows %d: send smaller batches", needed, w.placeBytes)
	}
	w.places <- struct{}{}
	return nil
}

func (w *Workspace) leave() { <-w.places }

// decoderBytes returns the size of the buffer that a batch's headers ask of its
// decoder. Those of gzip and LZ4 are small whatever they ask.
func decoderBytes(b Batch) (needed int64) {
	switch data := b[HeaderSize:]; b.Codec() {
	case Snappy:
		blocks := snappyReader{input: data, framed: hasXerialHeader(data)}
		for block, err := blocks.nextBlock(); err == nil; block, err = blocks.nextBlock() {
			if size, err := snappy.DecodedLen(block); err == nil && size/maxSnappyRatio <= len(block) {
				needed = max(needed, int64(size))
			}
		}
	case Zstd:
		if window, _, err := zstdWindow(data); err == nil && window <= maxZstdWindowBytes {
			needed = int64(window)
		}
	}
	return needed
}
