package batch

import (
	"bytes"
	"encoding/binary"
	"errors"
	"io"
	"slices"
	"sync"

	"github.com/klauspost/compress/s2"
	"github.com/klauspost/compress/snappy"
)

// Snappy comes in two forms. librdkafka and others write one bare block. Java
// writes xerial's framing, which every client reads:
//
//	magic, 8 bytes | version int32 | oldest compatible version int32 | { size int32 | block }...
const (
	xerialMagic = "\x82SNAPPY\x00"
	// The versions are big-endian, like the sizes; kafka-python checks them.
	xerialHeader    = xerialMagic + "\x00\x00\x00\x01" + "\x00\x00\x00\x01"
	xerialBlockSize = 32 << 10
	// maxSnappyRatio is above the best that the format can do: 64 bytes from 3.
	maxSnappyRatio = 22
)

var errSnappyFraming = errors.New("snappy: a block's size does not fit the data")

type snappyReader struct {
	input   []byte // the blocks not yet decoded
	framed  bool
	pending []byte // decoded and not yet read
	buffer  []byte
}

var snappyReaders = sync.Pool{New: func() any { return new(snappyReader) }}

func openSnappyReader(data []byte) (decompressor, error) {
	if len(data) == 0 {
		return nil, io.ErrUnexpectedEOF
	}
	r := snappyReaders.Get().(*snappyReader)
	r.input, r.framed = data, hasXerialHeader(data)
	return r, nil
}

func hasXerialHeader(data []byte) bool {
	return len(data) >= len(xerialHeader) && bytes.HasPrefix(data, []byte(xerialMagic))
}

func (r *snappyReader) Read(into []byte) (int, error) {
	for len(r.pending) == 0 {
		block, err := r.nextBlock()
		if err == nil {
			err = r.decode(block)
		}
		if err != nil {
			return 0, err
		}
	}
	n := copy(into, r.pending)
	r.pending = r.pending[n:]
	return n, nil
}

func (r *snappyReader) nextBlock() ([]byte, error) {
	// Streams may be concatenated, so a header can stand before any block.
	for r.framed && hasXerialHeader(r.input) {
		r.input = r.input[len(xerialHeader):]
	}
	if len(r.input) == 0 {
		return nil, io.EOF
	}
	block := r.input
	r.input = nil
	if !r.framed {
		return block, nil
	}
	if len(block) < 4 || uint64(binary.BigEndian.Uint32(block)) > uint64(len(block)-4) {
		return nil, errSnappyFraming
	}
	end := 4 + int(binary.BigEndian.Uint32(block))
	r.input = block[end:]
	return block[4:end], nil
}

func (r *snappyReader) decode(block []byte) error {
	size, err := snappy.DecodedLen(block)
	switch {
	case err != nil:
		return err
	case size/maxSnappyRatio > len(block):
		return snappy.ErrCorrupt
	case size > maxSnappyBlockBytes:
		return errSnappyBlock
	}
	resize(&r.buffer, size)
	// The lenient decoder also accepts S2's extensions, which no consumer could read.
	r.pending, err = snappy.DecodeStrict(r.buffer, block)
	return err
}

func (r *snappyReader) release() {
	*r = snappyReader{buffer: reusable(r.buffer)}
	snappyReaders.Put(r)
}

// snappyWriter writes xerial's framing. Each Write ends a block, so writes should be large.
type snappyWriter struct{ out *sink }

func openSnappyWriter(out *sink) compressor {
	*out = append(*out, xerialHeader...)
	return snappyWriter{out}
}

func (w snappyWriter) Write(data []byte) (int, error) {
	for block := range slices.Chunk(data, xerialBlockSize) {
		out := slices.Grow(*w.out, 4+s2.MaxEncodedLen(len(block)))
		size := len(s2.EncodeSnappy(out[len(out)+4:cap(out)], block))
		out = binary.BigEndian.AppendUint32(out, uint32(size))
		*w.out = out[:len(out)+size]
	}
	return len(data), nil
}

func (snappyWriter) Close() error { return nil }
