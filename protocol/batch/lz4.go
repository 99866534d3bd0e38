package batch

import (
	"bytes"
	"errors"
	"sync"

	"github.com/pierrec/lz4/v4"
)

const (
	lz4Magic = "\x04\x22\x4d\x18"
	// lz4IndependentFlag is in the byte after the magic.
	lz4IndependentFlag = 0x20
	// lz4DefaultLevel is the level at which Kafka uses the fast compressor. Any
	// other, lower ones too, selects the thorough one.
	lz4DefaultLevel = 9
)

var (
	errLZ4Frame  = errors.New("lz4: the data is not a frame")
	errLZ4Linked = errors.New("lz4: the frame's blocks are linked, which Java consumers cannot read")
)

// lz4Reader holds two blocks at most, and the format caps a block at 4 MiB.
type lz4Reader struct {
	*lz4.Reader
	input bytes.Reader
}

var lz4Readers = sync.Pool{New: func() any { return &lz4Reader{Reader: lz4.NewReader(nil)} }}

func openLZ4Reader(data []byte) (decompressor, error) {
	if len(data) <= len(lz4Magic) || string(data[:len(lz4Magic)]) != lz4Magic {
		return nil, errLZ4Frame
	}
	if data[len(lz4Magic)]&lz4IndependentFlag == 0 {
		return nil, errLZ4Linked
	}
	r := lz4Readers.Get().(*lz4Reader)
	r.input.Reset(data)
	r.Reset(&r.input)
	return r, nil
}

func (r *lz4Reader) release() {
	r.Reset(nil)
	r.input.Reset(nil)
	lz4Readers.Put(r)
}

// lz4Writer writes frames as Java does: independent blocks of 64 KiB, and no
// checksum of the content, which the batch's CRC already covers.
type lz4Writer struct{ *lz4.Writer }

var lz4Writers = sync.Pool{New: func() any { return lz4.NewWriter(nil) }}

func openLZ4Writer(level int, out *sink) compressor {
	depth := lz4.Fast
	if level > 0 && level != lz4DefaultLevel {
		depth = lz4.Level1 << (min(level, 9) - 1)
	}
	w := lz4Writers.Get().(*lz4.Writer)
	w.Reset(out)
	mustCompress(w.Apply(lz4.BlockSizeOption(lz4.Block64Kb), lz4.ChecksumOption(false), lz4.CompressionLevelOption(depth)))
	return lz4Writer{w}
}

func (w lz4Writer) Close() error {
	defer lz4Writers.Put(w.Writer)
	return w.Writer.Close()
}
