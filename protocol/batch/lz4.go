package batch

import (
	"bytes"
	"encoding/binary"
	"errors"
	"io"
	"sync"

	"github.com/pierrec/lz4/v4"
)

const (
	lz4Magic = "\x04\x22\x4d\x18"
	// These flags are in the byte after the magic.
	lz4IndependentFlag     = 0x20
	lz4BlockChecksumFlag   = 0x10
	lz4ContentSizeFlag     = 0x08
	lz4ContentChecksumFlag = 0x04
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

// firstLZ4Frame cuts data after its first frame. Java consumers read no further,
// so records in a second frame must not pass for part of the batch.
func firstLZ4Frame(data []byte) ([]byte, error) {
	if len(data) <= len(lz4Magic) || string(data[:len(lz4Magic)]) != lz4Magic {
		return nil, errLZ4Frame
	}
	flags := data[len(lz4Magic)]
	if flags&lz4IndependentFlag == 0 {
		return nil, errLZ4Linked
	}
	sizeIf := func(flag byte, size int64) int64 {
		if flags&flag == 0 {
			return 0
		}
		return size
	}
	const descriptorSize = 3
	end := int64(len(lz4Magic)) + descriptorSize + sizeIf(lz4ContentSizeFlag, 8)
	for end+4 <= int64(len(data)) {
		size := binary.LittleEndian.Uint32(data[end:])
		if end += 4; size == 0 {
			return data[:min(end+sizeIf(lz4ContentChecksumFlag, 4), int64(len(data)))], nil
		}
		// The top bit marks a block that is stored as it is.
		end += int64(size&^(1<<31)) + sizeIf(lz4BlockChecksumFlag, 4)
	}
	return nil, io.ErrUnexpectedEOF
}

// lz4BlockBytes returns the block size that a frame declares: 64 KiB, 256 KiB, 1 MiB or 4 MiB.
func lz4BlockBytes(data []byte) int64 {
	const blockDescriptorAt = len(lz4Magic) + 1
	if len(data) <= blockDescriptorAt {
		return 0
	}
	return 1 << (8 + 2*(data[blockDescriptorAt]>>4&7))
}

func openLZ4Reader(data []byte) (decompressor, error) {
	data, err := firstLZ4Frame(data)
	if err != nil {
		return nil, err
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
