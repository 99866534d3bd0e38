package batch

import (
	"errors"
	"fmt"
	"io"
)

// Codec is the compression of a batch's records, numbered as on the wire.
type Codec int8

// The codecs that Kafka defines.
const (
	Uncompressed Codec = iota
	Gzip
	Snappy
	LZ4
	Zstd
)

// String returns the codec's name as compression.type spells it.
func (c Codec) String() string {
	if c < Uncompressed || c > Zstd {
		return fmt.Sprintf("codec %d", int8(c))
	}
	return [...]string{"uncompressed", "gzip", "snappy", "lz4", "zstd"}[c]
}

const (
	// maxDecompressedBytes is the most that one batch's records may decompress
	// to. It bounds the time that a check takes, and the largest record in memory.
	maxDecompressedBytes = 256 << 20
	// maxZstdWindowBytes bounds the history that a zstd decoder keeps. Only
	// levels 21 and 22 look further back, and only in a batch larger than this.
	maxZstdWindowBytes = 32 << 20
	// maxSnappyBlockBytes bounds a snappy block, which can only be decoded
	// whole. Some clients write a batch as one block, so this is above the
	// 100 MiB that a request may hold by default.
	maxSnappyBlockBytes = 128 << 20
	// maxPooledBytes is the largest buffer worth keeping for the next batch.
	maxPooledBytes = 2 << 20
)

var (
	errUndecodable      = fmt.Errorf("%w: its records cannot be decompressed", ErrMalformed)
	errOverLimit        = fmt.Errorf("%w: it is past a limit of this broker", ErrMalformed)
	errDecompressedSize = fmt.Errorf("%w: records may decompress to %d MiB a batch", errOverLimit, maxDecompressedBytes>>20)
	errZstdWindow       = fmt.Errorf("%w: a zstd window may be %d MiB", errOverLimit, maxZstdWindowBytes>>20)
	errSnappyBlock      = fmt.Errorf("%w: a snappy block may decompress to %d MiB", errOverLimit, maxSnappyBlockBytes>>20)
)

// undecodable wraps a codec's error so that it matches ErrMalformed.
func undecodable(err error) error {
	if errors.Is(err, errOverLimit) {
		return err
	}
	return fmt.Errorf("%w: %w", errUndecodable, err)
}

// reusable returns buffer if it is small enough to keep in a pool.
func reusable(buffer []byte) []byte {
	if cap(buffer) > maxPooledBytes {
		return nil
	}
	return buffer
}

// decompressor streams one batch's records. After release it belongs to its pool.
type decompressor interface {
	io.Reader
	release()
}

func openDecompressor(codec Codec, data []byte) (decompressor, error) {
	switch codec {
	case Gzip:
		return openGzipReader(data)
	case Snappy:
		return openSnappyReader(data)
	case LZ4:
		return openLZ4Reader(data)
	case Zstd:
		return openZstdReader(data)
	default:
		return nil, fmt.Errorf("%s is unknown", codec)
	}
}

// compressor streams one batch's records into a sink. Close completes the
// stream and returns the compressor to its pool.
type compressor = io.WriteCloser

// openCompressor takes a level as Kafka numbers it for that codec; 0 is the default.
func openCompressor(codec Codec, level int, out *sink) compressor {
	switch codec {
	case Gzip:
		return openGzipWriter(level, out)
	case Snappy:
		return openSnappyWriter(out)
	case LZ4:
		return openLZ4Writer(level, out)
	case Zstd:
		return openZstdWriter(level, out)
	default:
		panic("batch: no compressor for " + codec.String())
	}
}

// sink collects a compressor's output. Writing to it cannot fail.
type sink []byte

func (s *sink) Write(data []byte) (int, error) {
	*s = append(*s, data...)
	return len(data), nil
}

// mustCompress asserts that a compressor has not failed: any bytes can be compressed, the options are
// this package's own, and writing to a sink cannot fail.
func mustCompress(err error) {
	if err != nil {
		panic("batch: compressing into memory: " + err.Error())
	}
}
