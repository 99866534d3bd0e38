package batch

import (
	"encoding/binary"
	"errors"
	"io"
	"sync"

	"github.com/pierrec/lz4/v4"
)

// An LZ4 frame has this layout, in little-endian numbers. The flags tell which of the optional parts are there.
//
//	magic | flags | block size | [content size uint64] | header checksum byte |
//	{ size uint32 | block | [checksum uint32] }... | 0 uint32 | [content checksum uint32]
const (
	lz4Magic = "\x04\x22\x4d\x18"

	lz4Version             = 0x40
	lz4IndependentFlag     = 0x20
	lz4BlockChecksumFlag   = 0x10
	lz4ContentSizeFlag     = 0x08
	lz4ContentChecksumFlag = 0x04
	lz4Flags               = lz4IndependentFlag | lz4BlockChecksumFlag | lz4ContentSizeFlag | lz4ContentChecksumFlag
	// lz4StoredFlag, in a block's size, marks one that is not compressed.
	lz4StoredFlag = 1 << 31

	// maxLZ4Ratio is the best that the format can do.
	maxLZ4Ratio = 255
	// lz4DefaultLevel is the level at which Kafka uses the fast compressor. Any other, lower ones too,
	// selects the high-compression one.
	lz4DefaultLevel = 9
)

var (
	errLZ4Frame    = errors.New("lz4: the data is not a frame")
	errLZ4Linked   = errors.New("lz4: the frame's blocks are linked, which Java consumers cannot read")
	errLZ4Checksum = errors.New("lz4: a checksum does not match")
	errLZ4Size     = errors.New("lz4: the data does not have the size that the frame declares")
)

// lz4Reader decodes one frame. Java consumers read no further, so records in a second frame must
// not pass for part of the batch.
//
// lz4.Reader is not used, because it takes two buffers of the declared block size and keeps them in
// pools of its own, outside the budget. Go's clients declare 4 MiB for the smallest batch.
type lz4Reader struct {
	input         []byte // what follows the last block that was decoded
	flags         byte
	maxBlockBytes int
	contentBytes  uint64 // as declared, or 0
	content       xxh32
	decodedBytes  uint64
	pending       []byte // decoded and not yet read
	buffer        []byte
	err           error // io.EOF after the frame's end
}

var lz4Readers = sync.Pool{New: func() any { return new(lz4Reader) }}

func openLZ4Reader(data []byte) (decompressor, error) {
	r := lz4Readers.Get().(*lz4Reader)
	if err := r.readHeader(data); err != nil {
		r.release()
		return nil, err
	}
	return r, nil
}

// lz4BlockBytes returns the most that one block of a frame can decode to.
func lz4BlockBytes(data []byte) int64 {
	var r lz4Reader
	if r.readHeader(data) != nil {
		return 0
	}
	return min(int64(r.maxBlockBytes), maxLZ4Ratio*int64(len(data)))
}

func (r *lz4Reader) readHeader(data []byte) error {
	const flagsAt, blockSizeAt, contentSizeAt = 4, 5, 6
	if len(data) <= contentSizeAt || string(data[:flagsAt]) != lz4Magic {
		return errLZ4Frame
	}
	r.flags, r.content = data[flagsAt], newXXH32()
	checksumAt := contentSizeAt
	if r.flags&lz4ContentSizeFlag != 0 {
		checksumAt += 8
	}
	// The valid codes are 0x40, 0x50, 0x60 and 0x70, for 64 KiB, 256 KiB, 1 MiB and 4 MiB.
	sizeCode := data[blockSizeAt]
	switch {
	case r.flags&^lz4Flags != lz4Version || sizeCode&^0x30 != 0x40 || len(data) <= checksumAt:
		return errLZ4Frame
	case r.flags&lz4IndependentFlag == 0:
		return errLZ4Linked
	case data[checksumAt] != byte(xxh32Of(data[flagsAt:checksumAt])>>8):
		return errLZ4Checksum
	case r.flags&lz4ContentSizeFlag != 0:
		r.contentBytes = binary.LittleEndian.Uint64(data[contentSizeAt:])
	}
	r.input, r.maxBlockBytes = data[checksumAt+1:], 1<<(8+2*(sizeCode>>4))
	return nil
}

func (r *lz4Reader) Read(into []byte) (int, error) {
	for len(r.pending) == 0 {
		if r.err != nil {
			return 0, r.err
		}
		r.pending, r.err = r.nextBlock()
		r.decodedBytes += uint64(len(r.pending))
		if r.flags&lz4ContentChecksumFlag != 0 {
			r.content.write(r.pending)
		}
	}
	n := copy(into, r.pending)
	r.pending = r.pending[n:]
	return n, nil
}

// nextBlock returns a block's content, or io.EOF at the end of a valid frame.
func (r *lz4Reader) nextBlock() ([]byte, error) {
	header, err := r.readUint32()
	size := int(header &^ lz4StoredFlag)
	switch {
	case err != nil:
		return nil, err
	case header == 0:
		return nil, r.end()
	case size > r.maxBlockBytes:
		return nil, errLZ4Size
	case size > len(r.input):
		return nil, io.ErrUnexpectedEOF
	}
	block := r.input[:size]
	r.input = r.input[size:]
	if r.flags&lz4BlockChecksumFlag != 0 {
		if err := r.readChecksum(xxh32Of(block)); err != nil {
			return nil, err
		}
	}
	if header&lz4StoredFlag != 0 {
		return block, nil
	}
	return r.decode(block)
}

// decode doubles the buffer until a block fits, since a block does not tell its decoded size.
func (r *lz4Reader) decode(block []byte) ([]byte, error) {
	most := min(r.maxBlockBytes, maxLZ4Ratio*len(block))
	for size := max(windowSize, cap(r.buffer)); ; size *= 2 {
		resize(&r.buffer, size)
		n, err := lz4.UncompressBlock(block, r.buffer[:min(size, most)])
		if err == nil {
			return r.buffer[:n], nil
		}
		if size >= most {
			return nil, err
		}
	}
}

func (r *lz4Reader) end() error {
	if r.contentBytes != 0 && r.contentBytes != r.decodedBytes {
		return errLZ4Size
	}
	if r.flags&lz4ContentChecksumFlag != 0 {
		if err := r.readChecksum(r.content.sum()); err != nil {
			return err
		}
	}
	return io.EOF
}

func (r *lz4Reader) readChecksum(want uint32) error {
	stored, err := r.readUint32()
	if err == nil && stored != want {
		return errLZ4Checksum
	}
	return err
}

func (r *lz4Reader) readUint32() (uint32, error) {
	if len(r.input) < 4 {
		return 0, io.ErrUnexpectedEOF
	}
	number := binary.LittleEndian.Uint32(r.input)
	r.input = r.input[4:]
	return number, nil
}

func (r *lz4Reader) release() {
	*r = lz4Reader{buffer: reusable(r.buffer)}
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
