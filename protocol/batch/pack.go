package batch

import (
	"encoding/binary"

	"github.com/klauspost/compress/zstd"
)

// packerZstdWindow keeps a Packer's encoder to about 1.2 MiB at the fast level.
const packerZstdWindow = 128 << 10

// Packer compresses finished batches, for a sender with a memory budget. It keeps
// a zstd encoder of its own, with a shorter window than the pooled ones, and must not be
// used concurrently.
type Packer struct {
	Codec Codec
	// PrefersRatio selects a better zstd ratio, at the cost of 1.7 MiB more memory and more time.
	PrefersRatio bool

	zstd *zstd.Encoder
}

// Append compresses the uncompressed batch b with the Packer's codec, and appends it to dst. It
// appends b unchanged if compression does not make it smaller.
func (p *Packer) Append(dst []byte, b Batch) []byte {
	start := len(dst)
	if p.Codec != Uncompressed {
		dst = p.compress(append(dst, b[:HeaderSize]...), b[HeaderSize:])
		if packed := Batch(dst[start:]); len(packed) < len(b) {
			packed.setAttributes(b.attributes() | uint16(p.Codec))
			packed.updateLengthAndCRC()
			return dst
		}
	}
	return append(dst[:start], b...)
}

func (p *Packer) compress(dst, records []byte) []byte {
	if p.Codec != Zstd {
		out := sink(dst)
		stream := openCompressor(p.Codec, 0, &out)
		_, err := stream.Write(records)
		mustCompress(err)
		mustCompress(stream.Close())
		return out
	}
	if p.zstd == nil {
		level := zstd.SpeedFastest
		if p.PrefersRatio {
			level = zstd.SpeedDefault
		}
		var err error
		p.zstd, err = zstd.NewWriter(nil, zstd.WithEncoderLevel(level), zstd.WithEncoderConcurrency(1),
			zstd.WithWindowSize(packerZstdWindow), zstd.WithLowerEncoderMem(true), zstd.WithEncoderCRC(false))
		mustCompress(err)
	}
	return p.zstd.EncodeAll(records, dst)
}

// SetTransaction makes a whole batch part of a producer's transaction.
func (b Batch) SetTransaction(producerID int64, epoch int16, baseSequence int32) {
	b.setAttributes(b.attributes() | transactionalFlag)
	b.putInt64(producerIDAt, producerID)
	binary.BigEndian.PutUint16(b[producerEpochAt:], uint16(epoch))
	b.putInt32(baseSequenceAt, baseSequence)
	b.updateLengthAndCRC()
}
