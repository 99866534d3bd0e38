// Package batch reads, checks and builds Kafka's v2 record batches, the format of records both on the
// wire and on disk. It is internal to Minnow and may change in any release.
//
// A batch is a fixed big-endian header and then its records, which a codec may
// have compressed as one stream:
//
//	 0 base offset      int64    27 base timestamp   int64
//	 8 length           int32    35 max timestamp    int64
//	12 leader epoch     int32    43 producer id      int64
//	16 magic            int8     51 producer epoch   int16
//	17 CRC-32C          uint32   53 base sequence    int32
//	21 attributes       int16    57 record count     int32
//	23 last offset delta int32   61 records
//
// The length counts what follows it. The CRC covers the attributes onward, so
// the log can set the base offset and the leader epoch without computing it again.
//
// No input makes this package panic, and every decoder works within the limits
// stated in codec.go. Functions are safe for concurrent use on different
// batches, and start no goroutines. The only shared state is pools of buffers
// and codecs, which start empty.
package batch

import (
	"encoding/binary"
	"errors"
	"fmt"
	"hash/crc32"
	"iter"
	"math"
)

// Where each field of the header begins.
const (
	baseOffsetAt      = 0
	lengthAt          = 8
	leaderEpochAt     = 12
	magicAt           = 16
	crcAt             = 17
	attributesAt      = 21
	lastOffsetDeltaAt = 23
	baseTimestampAt   = 27
	maxTimestampAt    = 35
	producerIDAt      = 43
	producerEpochAt   = 51
	baseSequenceAt    = 53
	countAt           = 57
)

const (
	// HeaderSize is the size of a batch without records.
	HeaderSize = 61
	// Magic is the only record format that Minnow stores.
	Magic = 2

	// prefixSize is the part of the header that the length field does not count.
	prefixSize = leaderEpochAt
	// noTimestamp is the timestamp of a record that has none, and of a batch of such records.
	noTimestamp = -1
)

// The bits of the attributes field.
const (
	codecMask         = 0x07
	logAppendTimeFlag = 0x08
	transactionalFlag = 0x10
	controlFlag       = 0x20
	deleteHorizonFlag = 0x40
)

var (
	// ErrTruncated reports that the data ends inside a batch.
	ErrTruncated = errors.New("the record batch is cut short")
	// ErrMalformed is matched by every error about a batch's contents.
	ErrMalformed = errors.New("malformed record batch")
)

func malformed(format string, args ...any) error {
	return fmt.Errorf("%w: %s", ErrMalformed, fmt.Sprintf(format, args...))
}

// Batch is one encoded batch. The accessors read only the header, so they also
// work on a slice of just its first HeaderSize bytes.
type Batch []byte

// Next splits the first batch from data. It checks the framing and nothing else.
func Next(data []byte) (b Batch, rest []byte, err error) {
	if len(data) < prefixSize {
		return nil, data, ErrTruncated
	}
	size := Batch(data).Size()
	if size < HeaderSize {
		return nil, data, malformed("its length field is %d", Batch(data).int32At(lengthAt))
	}
	if size > len(data) {
		return nil, data, ErrTruncated
	}
	return data[:size:size], data[size:], nil
}

// All iterates over the batches of data, and stops without an error at the first that Next refuses.
func All(data []byte) iter.Seq[Batch] {
	return func(yield func(Batch) bool) {
		b, rest, err := Next(data)
		for err == nil && yield(b) {
			b, rest, err = Next(rest)
		}
	}
}

// Verify checks that b is one whole batch of the right format with the right CRC.
func (b Batch) Verify() error {
	if len(b) < HeaderSize || len(b) < b.Size() {
		return ErrTruncated
	}
	if len(b) != b.Size() {
		return malformed("it is %d bytes long, but its header says %d", len(b), b.Size())
	}
	if b.Magic() != Magic {
		return malformed("its magic byte is %d, not %d", b.Magic(), Magic)
	}
	if stored, computed := b.CRC(), b.checksum(); stored != computed {
		return malformed("its CRC is %08x, but its bytes give %08x", stored, computed)
	}
	return nil
}

// Size returns the size of the whole batch as its header declares it. In a
// damaged header it can be below HeaderSize, or negative.
func (b Batch) Size() int { return int(b.int32At(lengthAt) + prefixSize) }

// Magic returns the version of the record format.
func (b Batch) Magic() int8 { return int8(b[magicAt]) }

// CRC returns the stored checksum.
func (b Batch) CRC() uint32 { return binary.BigEndian.Uint32(b[crcAt:]) }

// BaseOffset returns the first offset of the batch's range. Compaction may have removed the record at that offset.
func (b Batch) BaseOffset() int64 { return b.int64At(baseOffsetAt) }

// LastOffset returns the last offset of the batch's range, which compaction keeps.
func (b Batch) LastOffset() int64 { return b.BaseOffset() + int64(b.int32At(lastOffsetDeltaAt)) }

// LeaderEpoch returns the epoch of the leader that appended the batch.
func (b Batch) LeaderEpoch() int32 { return b.int32At(leaderEpochAt) }

// BaseTimestamp returns the time from which the records' timestamps count: the
// first record's, unless the batch has a delete horizon.
func (b Batch) BaseTimestamp() int64 { return b.int64At(baseTimestampAt) }

// MaxTimestamp returns the latest timestamp of any record, in Unix milliseconds, or -1.
func (b Batch) MaxTimestamp() int64 { return b.int64At(maxTimestampAt) }

// ProducerID returns the id of an idempotent producer, or -1.
func (b Batch) ProducerID() int64 { return b.int64At(producerIDAt) }

// ProducerEpoch returns the epoch of an idempotent producer, or -1.
func (b Batch) ProducerEpoch() int16 { return int16(binary.BigEndian.Uint16(b[producerEpochAt:])) }

// BaseSequence returns the sequence number that belongs to BaseOffset, or -1.
func (b Batch) BaseSequence() int32 { return b.int32At(baseSequenceAt) }

// LastSequence returns the sequence number that belongs to LastOffset, or -1.
// Sequence numbers wrap from the largest int32 to 0.
func (b Batch) LastSequence() int32 {
	if b.BaseSequence() < 0 {
		return -1
	}
	return (b.BaseSequence() + b.int32At(lastOffsetDeltaAt)) & math.MaxInt32
}

// Count returns the number of records, which compaction can lower to 0.
func (b Batch) Count() int32 { return b.int32At(countAt) }

// Codec returns how the records are compressed.
func (b Batch) Codec() Codec { return Codec(b.attributes() & codecMask) }

// IsLogAppendTime reports whether MaxTimestamp was set by the broker, and applies to every record.
func (b Batch) IsLogAppendTime() bool { return b.attributes()&logAppendTimeFlag != 0 }

// IsTransactional reports whether the batch is part of a transaction, or ends one.
func (b Batch) IsTransactional() bool { return b.attributes()&transactionalFlag != 0 }

// IsControl reports whether the batch holds a marker and no client's records.
func (b Batch) IsControl() bool { return b.attributes()&controlFlag != 0 }

// DeleteHorizon returns the time from which compaction may remove the batch's
// tombstones or marker, if an earlier compaction has set one.
func (b Batch) DeleteHorizon() (millis int64, ok bool) {
	if b.attributes()&deleteHorizonFlag == 0 {
		return 0, false
	}
	return b.BaseTimestamp(), true
}

// SetBaseOffset moves the batch to an offset. The CRC stays valid.
func (b Batch) SetBaseOffset(offset int64) { b.putInt64(baseOffsetAt, offset) }

// SetLeaderEpoch stamps the batch with a leader epoch. The CRC stays valid.
func (b Batch) SetLeaderEpoch(epoch int32) { b.putInt32(leaderEpochAt, epoch) }

// updateLengthAndCRC makes the length and the CRC agree with the rest of the batch.
func (b Batch) updateLengthAndCRC() {
	b.putInt32(lengthAt, int32(len(b)-prefixSize))
	binary.BigEndian.PutUint32(b[crcAt:], b.checksum())
}

func (b Batch) checksum() uint32 {
	// MakeTable builds this table once, on first use, and not at start-up.
	return crc32.Checksum(b[attributesAt:], crc32.MakeTable(crc32.Castagnoli))
}

func (b Batch) attributes() uint16        { return binary.BigEndian.Uint16(b[attributesAt:]) }
func (b Batch) setAttributes(bits uint16) { binary.BigEndian.PutUint16(b[attributesAt:], bits) }
func (b Batch) int32At(at int) int32      { return int32(binary.BigEndian.Uint32(b[at:])) }
func (b Batch) int64At(at int) int64      { return int64(binary.BigEndian.Uint64(b[at:])) }
func (b Batch) putInt32(at int, v int32)  { binary.BigEndian.PutUint32(b[at:], uint32(v)) }
func (b Batch) putInt64(at int, v int64)  { binary.BigEndian.PutUint64(b[at:], uint64(v)) }
