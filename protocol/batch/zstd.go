package batch

import (
	"errors"
	"io"
	"math/bits"
	"sync"
	"sync/atomic"
	"weak"

	"github.com/klauspost/compress/zstd"
)

const (
	// zstdWindowAt is the position of a frame's window descriptor, if it has one.
	zstdWindowAt = 5
	// zstdMaxBlockSize is the most that one block can decompress to.
	zstdMaxBlockSize = 128 << 10
	// zstdWriterWindow keeps an encoder small; few batches are longer.
	zstdWriterWindow = 1 << 20
)

type zstdReader struct {
	decoder *zstd.Decoder
	input   zstdInput
	large   bool // whether the decoder has grown too much for the pool
}

var zstdReaders sync.Pool

// largeZstdReader is the one large decoder that is kept, until the next garbage collection. A
// pool would keep one for each core, outside the budget.
var largeZstdReader atomic.Pointer[weak.Pointer[zstdReader]]

func reuseZstdReader(window uint64) *zstdReader {
	if window <= maxPooledBytes {
		r, _ := zstdReaders.Get().(*zstdReader)
		return r
	}
	if kept := largeZstdReader.Swap(nil); kept != nil {
		return kept.Value()
	}
	return nil
}

func openZstdReader(data []byte) (decompressor, error) {
	window, descriptor, err := zstdWindow(data)
	if err != nil {
		return nil, err
	}
	r := reuseZstdReader(window)
	if r == nil {
		collectGarbageFor(int(window))
		// With a concurrency of 1 the decoder starts no goroutine and needs no Close.
		decoder, err := zstd.NewReader(nil, zstd.WithDecoderConcurrency(1), zstd.WithDecoderLowmem(true),
			zstd.WithDecoderMaxWindow(maxZstdWindowBytes), zstd.WithDecoderMaxMemory(maxZstdWindowBytes))
		if err != nil {
			return nil, err
		}
		r = &zstdReader{decoder: decoder}
	}
	r.input = zstdInput{data: data, window: descriptor}
	r.large = window > maxPooledBytes
	if err := r.decoder.Reset(&r.input); err != nil {
		return nil, err
	}
	return r, nil
}

// zstdWindow returns the most history that any of data's frames needs, and the window descriptor
// to put in place of the first frame's, or 0. It leaves out the frames that the decoder will refuse.
func zstdWindow(data []byte) (window uint64, descriptor byte, err error) {
	for rest := data; len(rest) > 0; {
		var frame zstd.Header
		isFirst := len(rest) == len(data)
		if err := frame.Decode(rest); err != nil && isFirst {
			return 0, 0, err
		} else if err != nil {
			break
		}
		size, contentBound := zstdFrameSize(&frame, rest)
		rest = rest[min(size, uint64(len(rest))):]
		needed := frame.WindowSize
		if frame.SingleSegment {
			needed = frame.FrameContentSize
		} else if exponent := bits.Len64(contentBound - 1); isFirst && needed>>exponent > 0 {
			// The decoder allocates the window that a frame declares, and Java declares
			// megabytes for the smallest batch. No frame can refer further back than its
			// own length, so the decoder is told that.
			needed, descriptor = 1<<exponent, byte(exponent-10)<<3
		}
		if needed > maxZstdWindowBytes {
			break
		}
		window = max(window, needed)
	}
	return window, descriptor, nil
}

// zstdFrameSize returns the length of the frame that data starts with, and the most that it can decompress to.
func zstdFrameSize(frame *zstd.Header, data []byte) (size, contentBound uint64) {
	const blockHeaderSize, checksumSize, lastFlag, runLengthType = 3, 4, 1, 1
	size = uint64(frame.HeaderSize)
	if frame.Skippable {
		return size + uint64(frame.SkippableSize), 0
	}
	for isLast := false; !isLast && size+blockHeaderSize <= uint64(len(data)); contentBound += zstdMaxBlockSize {
		header := uint64(data[size]) | uint64(data[size+1])<<8 | uint64(data[size+2])<<16
		size += blockHeaderSize
		if header>>1&3 == runLengthType {
			size++
		} else {
			size += header >> 3
		}
		isLast = header&lastFlag != 0
	}
	if frame.HasCheckSum {
		size += checksumSize
	}
	return size, max(contentBound, zstdMaxBlockSize)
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
	switch err := r.decoder.Reset(nil); {
	case err != nil:
	case r.large:
		largeZstdReader.Store(new(weak.Make(r)))
	default:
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

// zstdWriters has a pool for each level, since an encoder's level is fixed.
var zstdWriters [zstd.SpeedBestCompression + 1]sync.Pool

func zstdLevel(kafkaLevel int) zstd.EncoderLevel {
	if kafkaLevel == 0 {
		return zstd.SpeedDefault
	}
	// The level beyond this one is too slow for a producer to wait on.
	return min(zstd.EncoderLevelFromZstd(kafkaLevel), zstd.SpeedBestCompression)
}

// zstdEncoderBytes returns the memory of an encoder: its tables and its history.
func zstdEncoderBytes(kafkaLevel int) int64 {
	switch zstdLevel(kafkaLevel) {
	case zstd.SpeedBestCompression:
		return 38 << 20
	case zstd.SpeedBetterCompression:
		return 7 << 20
	default:
		return 4 << 20
	}
}

func openZstdWriter(kafkaLevel int, out *sink) compressor {
	level := zstdLevel(kafkaLevel)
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
