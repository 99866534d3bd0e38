package batch

import (
	"errors"
	"io"
	"math/bits"
	"sync"

	"github.com/klauspost/compress/zstd"
)

const (
	// zstdWindowAt is the position of a frame's window descriptor, if it has one.
	zstdWindowAt = 5
	// zstdMaxBlockSize is the most that one block can decompress to.
	zstdMaxBlockSize = 128 << 10
	// zstdWriterWindow keeps an encoder small; few batches are longer.
	zstdWriterWindow = 1 << 20
	// maxPooledZstdWindow is the largest history worth keeping for the next batch.
	maxPooledZstdWindow = 8 << 20
)

type zstdReader struct {
	decoder *zstd.Decoder
	input   zstdInput
	large   bool // whether the decoder has grown too much to be kept
}

var zstdReaders sync.Pool

func openZstdReader(data []byte) (decompressor, error) {
	window, descriptor, err := zstdWindow(data)
	if err != nil {
		return nil, err
	}
	r, ok := zstdReaders.Get().(*zstdReader)
	if !ok {
		// With a concurrency of 1 the decoder starts no goroutine and needs no Close.
		decoder, err := zstd.NewReader(nil, zstd.WithDecoderConcurrency(1), zstd.WithDecoderLowmem(true),
			zstd.WithDecoderMaxWindow(maxZstdWindowBytes), zstd.WithDecoderMaxMemory(maxZstdWindowBytes))
		if err != nil {
			return nil, err
		}
		r = &zstdReader{decoder: decoder}
	}
	r.input = zstdInput{data: data, window: descriptor}
	r.large = window > maxPooledZstdWindow
	if err := r.decoder.Reset(&r.input); err != nil {
		return nil, err
	}
	return r, nil
}

// zstdWindow returns the history that data's first frame needs, and the window
// descriptor to put in place of its own, or 0.
func zstdWindow(data []byte) (window uint64, descriptor byte, err error) {
	var frame zstd.Header
	if err := frame.Decode(data); err != nil || frame.Skippable || frame.SingleSegment {
		return max(frame.WindowSize, frame.FrameContentSize), 0, err
	}
	// The decoder allocates the window that a frame declares, and Java declares
	// megabytes for the smallest batch. No frame can refer further back than its
	// own length, so the decoder is told that.
	if exponent := bits.Len64(zstdContentBound(data[frame.HeaderSize:]) - 1); frame.WindowSize>>exponent > 0 {
		return 1 << exponent, byte(exponent-10) << 3, nil
	}
	return frame.WindowSize, 0, nil
}

// zstdContentBound returns the most that a frame's blocks can decompress to.
func zstdContentBound(blocks []byte) uint64 {
	const headerSize, lastFlag, runLengthType = 3, 1, 1
	bound := uint64(zstdMaxBlockSize)
	for len(blocks) >= headerSize && blocks[0]&lastFlag == 0 {
		header := int(blocks[0]) | int(blocks[1])<<8 | int(blocks[2])<<16
		size := header >> 3
		if header>>1&3 == runLengthType {
			size = 1
		}
		blocks = blocks[min(headerSize+size, len(blocks)):]
		bound += zstdMaxBlockSize
	}
	return bound
}

func (r *zstdReader) Read(into []byte) (int, error) {
	n, err := r.decoder.Read(into)
	if errors.Is(err, zstd.ErrWindowSizeExceeded) || errors.Is(err, zstd.ErrDecoderSizeExceeded) {
		err = errZstdWindow
	}
	return n, err
}

func (r *zstdReader) release() {
	r.input = zstdInput{}
	if err := r.decoder.Reset(nil); err == nil && !r.large {
		zstdReaders.Put(r)
	}
}

// zstdInput reads data with the first frame's window descriptor replaced, unless window is 0.
type zstdInput struct {
	data     []byte
	position int
	window   byte
}

func (in *zstdInput) Read(into []byte) (int, error) {
	if in.position == len(in.data) {
		return 0, io.EOF
	}
	n := copy(into, in.data[in.position:])
	if at := zstdWindowAt - in.position; in.window != 0 && at >= 0 && at < n {
		into[at] = in.window
	}
	in.position += n
	return n, nil
}

type zstdWriter struct {
	*zstd.Encoder
	level zstd.EncoderLevel
}

// zstdWriters has a pool for each level, since an encoder cannot change its own.
var zstdWriters [zstd.SpeedBestCompression + 1]sync.Pool

func openZstdWriter(kafkaLevel int, out *sink) compressor {
	level := zstd.SpeedDefault
	if kafkaLevel != 0 {
		// The level beyond this one is too slow for a producer to wait on.
		level = min(zstd.EncoderLevelFromZstd(kafkaLevel), zstd.SpeedBestCompression)
	}
	if w, ok := zstdWriters[level].Get().(*zstdWriter); ok {
		w.Reset(out)
		return w
	}
	encoder, err := zstd.NewWriter(out, zstd.WithEncoderLevel(level), zstd.WithEncoderConcurrency(1),
		zstd.WithWindowSize(zstdWriterWindow), zstd.WithLowerEncoderMem(true), zstd.WithEncoderCRC(false))
	mustCompress(err)
	return &zstdWriter{Encoder: encoder, level: level}
}

func (w *zstdWriter) Close() error {
	defer zstdWriters[w.level].Put(w)
	return w.Encoder.Close()
}
