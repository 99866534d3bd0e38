package batch

import (
	"bytes"
	"compress/gzip"
	"encoding/binary"
	"hash/crc32"
	"io"
	"math"
	"math/rand/v2"
	"slices"

	"github.com/klauspost/compress/snappy"
	"github.com/klauspost/compress/snappy/xerial"
	"github.com/klauspost/compress/zstd"
	"github.com/pierrec/lz4/v4"
	"github.com/twmb/franz-go/pkg/kmsg"
)

// The tests build batches with kmsg and the codecs' own libraries, so that a
// mistake in this package cannot cancel itself out.

const (
	newestProduce = 13
	hour          = 60 * 60 * 1000
)

var (
	now       = int64(1_800_000_000_000)
	allCodecs = []Codec{Uncompressed, Gzip, Snappy, LZ4, Zstd}
)

// defaultRules returns the rules of a topic with Kafka's defaults.
func defaultRules() *Rules {
	return &Rules{
		MaxBytes: 1048588, MaxRecordBytes: math.MaxInt32 - 8, Compression: "producer",
		BeforeMaxMillis: math.MaxInt64, AfterMaxMillis: hour,
	}
}

// testBatch is a batch that a test can spoil before it is encoded.
type testBatch struct {
	kmsg.RecordBatch
	records []kmsg.Record
	// plain and packed, if set, edit the records before and after compression.
	plain, packed func([]byte) []byte
}

// newTestBatch returns a valid batch of count records, a millisecond apart.
func newTestBatch(codec Codec, count int) *testBatch {
	d := &testBatch{RecordBatch: kmsg.RecordBatch{
		PartitionLeaderEpoch: -1, Magic: 2, Attributes: int16(codec),
		LastOffsetDelta: int32(count - 1), NumRecords: int32(count),
		FirstTimestamp: now, MaxTimestamp: now + int64(count-1),
		ProducerID: -1, ProducerEpoch: -1, FirstSequence: -1,
	}}
	for i := range count {
		d.records = append(d.records, kmsg.Record{
			TimestampDelta64: int64(i), OffsetDelta: int32(i), Key: []byte("key"), Value: []byte("value"),
		})
	}
	return d
}

func (d *testBatch) encode() []byte {
	var data []byte
	for _, record := range d.records {
		record.Length = 0 // one byte, so that the rest can be measured
		record.Length = int32(len(record.AppendTo(nil)) - 1)
		data = record.AppendTo(data)
	}
	if d.plain != nil {
		data = d.plain(data)
	}
	data = compress(Codec(d.Attributes&7), data)
	if d.packed != nil {
		data = d.packed(data)
	}
	d.Records, d.Length = data, int32(49+len(data))
	return repairCRC(d.AppendTo(nil))
}

func repairCRC(encoded []byte) []byte {
	binary.BigEndian.PutUint32(encoded[17:], crc32.Checksum(encoded[21:], crc32.MakeTable(crc32.Castagnoli)))
	return encoded
}

func compress(codec Codec, data []byte) []byte {
	var out bytes.Buffer
	var writer io.WriteCloser
	switch codec {
	case Gzip:
		writer = gzip.NewWriter(&out)
	case Snappy:
		return xerial.Encode(nil, data)
	case LZ4:
		frame := lz4.NewWriter(&out)
		must(0, frame.Apply(lz4.BlockSizeOption(lz4.Block64Kb)))
		writer = frame
	case Zstd:
		writer = must(zstd.NewWriter(&out, zstd.WithEncoderConcurrency(1), zstd.WithEncoderLevel(zstd.SpeedFastest),
			zstd.WithLowerEncoderMem(true)))
	default:
		return data
	}
	must(writer.Write(data))
	must(0, writer.Close())
	return out.Bytes()
}

func decompress(codec Codec, data []byte) []byte {
	switch codec {
	case Gzip:
		return must(io.ReadAll(must(gzip.NewReader(bytes.NewReader(data)))))
	case Snappy:
		return must(xerial.Decode(data))
	case LZ4:
		return must(io.ReadAll(lz4.NewReader(bytes.NewReader(data))))
	case Zstd:
		return must(must(zstd.NewReader(nil, zstd.WithDecoderConcurrency(1))).DecodeAll(data, nil))
	default:
		return data
	}
}

// bareSnappy turns xerial's framing into the single block that librdkafka writes.
func bareSnappy(framed []byte) []byte { return snappy.Encode(nil, decompress(Snappy, framed)) }

// decodeTestBatch is the inverse of encode.
func decodeTestBatch(encoded []byte) *testBatch {
	d := new(testBatch)
	must(0, d.ReadFrom(encoded))
	for data := decompress(Codec(d.Attributes&7), d.Records); len(data) > 0; {
		length, width := binary.Varint(data)
		var record kmsg.Record
		must(0, record.ReadFrom(data[:width+int(length)]))
		d.records, data = append(d.records, record), data[width+int(length):]
	}
	return d
}

// scanAll returns copies of a batch's records.
func scanAll(b Batch) ([]Record, error) {
	var records []Record
	err := Scan(b, func(r *Record) bool {
		records = append(records, Record{r.Offset, r.Timestamp, slices.Clone(r.Key), slices.Clone(r.Value), slices.Clone(r.Headers)})
		return true
	})
	return records, err
}

// noise returns bytes that do not compress.
func noise(size int) []byte {
	data := make([]byte, size)
	must(rand.NewChaCha8([32]byte{}).Read(data))
	return data
}

func must[T any](value T, err error) T {
	if err != nil {
		panic(err)
	}
	return value
}
