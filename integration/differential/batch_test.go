package differential

import (
	"bytes"
	"encoding/binary"
	"hash/crc32"
	"slices"
	"strings"

	"github.com/twmb/franz-go/pkg/kgo"
	"github.com/twmb/franz-go/pkg/kmsg"
)

const (
	logAppendTimeFlag = 1 << 3
	transactionalFlag = 1 << 4
	controlFlag       = 1 << 5
	deleteHorizonFlag = 1 << 6
)

// batch is a record batch under construction. Its methods return a changed copy.
type batch struct {
	header  kmsg.RecordBatch
	records []kmsg.Record
	codec   kgo.CompressionCodec
	forge   func(*kmsg.RecordBatch) // before the length and the checksum are set
	damage  func([]byte) []byte     // after
}

// batch makes a record of each argument, a millisecond apart: "value",
// "key=value", or "key=" for a tombstone.
func (r *run) batch(contents ...string) batch {
	b := batch{header: kmsg.RecordBatch{
		Magic: 2, PartitionLeaderEpoch: -1, FirstTimestamp: r.origin, ProducerID: -1, ProducerEpoch: -1, FirstSequence: -1,
	}}
	for i, content := range contents {
		record := kmsg.Record{OffsetDelta: int32(i), TimestampDelta64: int64(i), Value: []byte(content)}
		if key, value, keyed := strings.Cut(content, "="); keyed {
			record.Key, record.Value = []byte(key), append([]byte(nil), value...)
		}
		b.records = append(b.records, record)
	}
	return b
}

// sized makes a batch of one record whose value has so many bytes.
func (r *run) sized(bytes int) batch { return r.batch(strings.Repeat("x", bytes)) }

// at gives each record its timestamp.
func (b batch) at(timestamps ...int64) batch {
	b.header.FirstTimestamp = timestamps[0]
	return b.eachRecord(func(i int, record *kmsg.Record) { record.TimestampDelta64 = timestamps[i] - timestamps[0] })
}

func (b batch) eachRecord(edit func(index int, record *kmsg.Record)) batch {
	b.records = slices.Clone(b.records)
	for i := range b.records {
		edit(i, &b.records[i])
	}
	return b
}

func (b batch) by(producerID int64, epoch int16, sequence int32) batch {
	b.header.ProducerID, b.header.ProducerEpoch, b.header.FirstSequence = producerID, epoch, sequence
	return b
}

func (b batch) flagged(attribute int16) batch               { b.header.Attributes |= attribute; return b }
func (b batch) compressed(codec kgo.CompressionCodec) batch { b.codec = codec; return b }
func (b batch) forged(edit func(*kmsg.RecordBatch)) batch   { b.forge = edit; return b }
func (b batch) damaged(edit func([]byte) []byte) batch      { b.damage = edit; return b }

func (b batch) bytes() []byte {
	header := b.header
	header.NumRecords, header.LastOffsetDelta = int32(len(b.records)), int32(len(b.records)-1)
	header.MaxTimestamp = header.FirstTimestamp
	for _, record := range b.records {
		header.MaxTimestamp = max(header.MaxTimestamp, header.FirstTimestamp+record.TimestampDelta64)
		record.Length = int32(len(record.AppendTo(nil)) - 1) // a length of zero takes one byte
		header.Records = record.AppendTo(header.Records)
	}
	if compressor, _ := kgo.DefaultCompressor(b.codec); compressor != nil {
		var codec kgo.CompressionCodecType
		header.Records, codec = compressor.Compress(new(bytes.Buffer), header.Records)
		header.Attributes |= int16(codec)
	}
	if b.forge != nil {
		b.forge(&header)
	}
	encoded := header.AppendTo(nil)
	binary.BigEndian.PutUint32(encoded[8:], uint32(len(encoded)-12))
	binary.BigEndian.PutUint32(encoded[17:], crc32.Checksum(encoded[21:], crc32.MakeTable(crc32.Castagnoli)))
	if b.damage != nil {
		return b.damage(encoded)
	}
	return encoded
}

func codecs() []kgo.CompressionCodec {
	return []kgo.CompressionCodec{
		kgo.NoCompression(), kgo.GzipCompression(), kgo.SnappyCompression(), kgo.Lz4Compression(), kgo.ZstdCompression(),
	}
}

// xerialSnappy wraps a bare snappy block in the framing that Java writes.
func xerialSnappy(header *kmsg.RecordBatch) {
	framing := []byte("\x82SNAPPY\x00\x00\x00\x00\x01\x00\x00\x00\x01")
	header.Records = append(binary.BigEndian.AppendUint32(framing, uint32(len(header.Records))), header.Records...)
}

// legacyMessage replaces a batch by a message set of magic 1.
func legacyMessage([]byte) []byte {
	encoded := (&kmsg.MessageV1{Magic: 1, Timestamp: -1, Value: []byte(strings.Repeat("old", 20))}).AppendTo(nil)
	binary.BigEndian.PutUint32(encoded[8:], uint32(len(encoded)-12))
	binary.BigEndian.PutUint32(encoded[12:], crc32.ChecksumIEEE(encoded[16:]))
	return encoded
}
