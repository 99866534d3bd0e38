package batch

import (
	"bytes"
	"encoding/binary"
	"errors"
	"math"
	"slices"
	"testing"

	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/minnow/minnow/protocol/errcode"
)

// answer is a batch and what Apache Kafka 4.4 replied when it was produced.
type answer struct {
	name    string
	codecs  []Codec // nil for all
	version int16   // 0 for the newest
	rules   func(*Rules)
	spoil   func(*testBatch)    // edits a batch of three records
	wire    func([]byte) []byte // edits the encoded batch
	code    int16
	records []int32 // the indexes in the reply's record errors
}

func (a answer) request(codec Codec) (records []byte, version int16, rules *Rules) {
	d := newTestBatch(codec, 3)
	if a.spoil != nil {
		a.spoil(d)
	}
	records, version, rules = d.encode(), newestProduce, defaultRules()
	if a.wire != nil {
		records = a.wire(records)
	}
	if a.version != 0 {
		version = a.version
	}
	if a.rules != nil {
		a.rules(rules)
	}
	return records, version, rules
}

func (a answer) eachCodec() []Codec {
	if a.codecs == nil {
		return allCodecs
	}
	return a.codecs
}

func TestValidateAnswersAsKafkaDoes(t *testing.T) {
	for _, a := range kafkaAnswers() {
		for _, codec := range a.eachCodec() {
			t.Run(a.name+"/"+codec.String(), func(t *testing.T) {
				records, version, rules := a.request(codec)
				b, err := Validate(records, version, rules, now, new(Budget))
				if _, refusal := errors.AsType[*errcode.Error](err); errcode.Of(err) != a.code || refusal != (err != nil) {
					t.Fatalf("got %v, want %s", err, errcode.Name(a.code))
				}
				if got := faultyRecords(err); !slices.Equal(got, a.records) {
					t.Errorf("record errors for %v, want %v", got, a.records)
				}
				if err == nil {
					checkAdmitted(t, b, rules)
				}
			})
		}
	}
}

func faultyRecords(err error) (indexes []int32) {
	if rejection, ok := errors.AsType[*Rejection](err); ok {
		for _, record := range rejection.Records {
			indexes = append(indexes, record.Index)
		}
	}
	return indexes
}

// checkAdmitted asserts what the log may assume of any batch that Admit returns.
func checkAdmitted(t *testing.T, b Batch, rules *Rules) {
	t.Helper()
	if err := b.Verify(); err != nil || len(b) > int(rules.MaxBytes) {
		t.Fatalf("admitted %d bytes: %v", len(b), err)
	}
	count, latest := int64(0), int64(noTimestamp)
	err := Scan(b, func(record *Record) bool {
		if record.Offset != count || rules.Compacted && record.Key == nil {
			t.Errorf("record %d has offset %d and key %q", count, record.Offset, record.Key)
		}
		count, latest = count+1, max(latest, record.Timestamp)
		return true
	})
	if err != nil || count != b.LastOffset()+1 || latest != b.MaxTimestamp() || b.IsLogAppendTime() != rules.LogAppendTime {
		t.Fatalf("%d records up to time %d (error %v) under header %x", count, latest, err, b[:HeaderSize])
	}
}

func kafkaAnswers() []answer {
	return slices.Concat(framingAnswers(), headerAnswers(), recordAnswers(), codecAnswers(), ruleAnswers())
}

const (
	corrupt  = errcode.CorruptMessage
	invalid  = errcode.InvalidRecord
	tooLarge = errcode.MessageTooLarge
	badTime  = errcode.InvalidTimestamp
	unknown  = errcode.UnknownServerError
)

var (
	uncompressed = allCodecs[:1]
	compressed   = allCodecs[1:]
)

func replaceWith(data []byte) func([]byte) []byte { return func([]byte) []byte { return data } }
func cutLast(size int) func([]byte) []byte {
	return func(data []byte) []byte { return data[:len(data)-size] }
}

func extend(tail ...byte) func([]byte) []byte {
	return func(data []byte) []byte { return append(data, tail...) }
}

func setByte(at int, value byte) func([]byte) []byte {
	return func(data []byte) []byte { data[at] = value; return data }
}

func setLength(length int32) func([]byte) []byte {
	return func(data []byte) []byte { binary.BigEndian.PutUint32(data[8:], uint32(length)); return data }
}

func breakCRC(data []byte) []byte { data[17]++; return data }

func framingAnswers() []answer {
	v0 := (&kmsg.MessageV0{MessageSize: 15, Value: []byte("v")}).AppendTo(nil)
	v1 := (&kmsg.MessageV1{MessageSize: 23, Magic: 1, Value: []byte("v")}).AppendTo(nil)
	return []answer{
		{name: "valid"},
		{name: "empty records", codecs: uncompressed, wire: replaceWith([]byte{}), code: invalid},
		{name: "less than a length", codecs: uncompressed, wire: replaceWith(make([]byte, 11)), code: invalid},
		{name: "cut short", wire: cutLast(1), code: invalid},
		{name: "length 0", codecs: uncompressed, wire: setLength(0), code: corrupt},
		{name: "negative length", codecs: uncompressed, wire: setLength(-1), code: corrupt},
		{name: "huge length", codecs: uncompressed, wire: setLength(1 << 30), code: invalid},
		{name: "length within the header", codecs: uncompressed, code: unknown,
			wire: func(b []byte) []byte { return setLength(30)(b)[:42] }},
		{name: "length a byte short of the header", codecs: uncompressed, code: corrupt,
			wire: func(b []byte) []byte { return setLength(48)(b)[:60] }},
		{name: "magic 0", codecs: uncompressed, wire: replaceWith(v0), code: invalid},
		{name: "magic 1", codecs: uncompressed, wire: replaceWith(v1), code: invalid},
		{name: "magic 3", codecs: uncompressed, wire: setByte(16, 3), code: corrupt},
		{name: "negative magic", codecs: uncompressed, wire: setByte(16, 0xff), code: corrupt},
		{name: "two batches", wire: func(b []byte) []byte { return slices.Concat(b, b) }, code: invalid},
		{name: "a batch and a half", wire: func(b []byte) []byte { return slices.Concat(b, b[:40]) }},
		{name: "a batch and a few bytes", wire: extend(1, 2, 3)},
		{name: "a batch and zeros", wire: extend(make([]byte, 20)...), code: corrupt},
		{name: "zstd at version 6", codecs: []Codec{Zstd}, version: 6, code: errcode.UnsupportedCompressionType},
		{name: "zstd at version 7", codecs: []Codec{Zstd}, version: 7},
		{name: "version 3", codecs: allCodecs[:4], version: 3},
		{name: "unknown codec", codecs: []Codec{5, 7}, code: unknown},
	}
}

func headerAnswers() []answer {
	count := func(records, lastDelta int32) func(*testBatch) {
		return func(d *testBatch) { d.NumRecords, d.LastOffsetDelta = records, lastDelta }
	}
	return []answer{
		{name: "bad CRC", wire: breakCRC, code: corrupt},
		{name: "base offset 5", spoil: func(d *testBatch) { d.FirstOffset = 5 }, code: invalid},
		{name: "base offset 5 and bad CRC", spoil: func(d *testBatch) { d.FirstOffset = 5 }, wire: breakCRC, code: invalid},
		{name: "count above the offsets", spoil: count(4, 2), code: invalid},
		{name: "count below the offsets", spoil: count(3, 3), code: invalid},
		{name: "count above the records", spoil: count(4, 3), code: invalid},
		{name: "count below the records", spoil: count(2, 1), code: invalid},
		{name: "largest count", codecs: compressed, spoil: count(math.MaxInt32, math.MaxInt32-1), code: invalid},
		{name: "negative count", spoil: count(-1, -2), code: invalid},
		{name: "no records", spoil: func(d *testBatch) { count(0, -1)(d); d.records = nil }, code: invalid},
		{name: "control batch", spoil: func(d *testBatch) { d.Attributes |= controlFlag }, code: invalid},
		{name: "negative sequence", spoil: func(d *testBatch) { d.ProducerID, d.ProducerEpoch = 7, 0 }, code: invalid},
		{name: "sequence without a producer", spoil: func(d *testBatch) { d.FirstSequence = -9 }},
		{name: "producer without an epoch", spoil: func(d *testBatch) { d.ProducerID, d.FirstSequence = 7, 0 }},
		{name: "unused attributes", spoil: func(d *testBatch) { d.Attributes |= 0x100 }},
		{name: "delete horizon", spoil: func(d *testBatch) { d.Attributes |= deleteHorizonFlag }},
		{name: "unset max timestamp", spoil: func(d *testBatch) { d.MaxTimestamp = -1 }},
		{name: "max timestamp far ahead", spoil: func(d *testBatch) { d.MaxTimestamp = now + 9*hour }},
	}
}

func recordAnswers() []answer {
	// only makes a batch of one record from its fields after the length.
	only := func(body ...byte) func(*testBatch) {
		return func(d *testBatch) {
			d.NumRecords, d.LastOffsetDelta = 1, 0
			d.plain = replaceWith(append(binary.AppendVarint(nil, int64(len(body))), body...))
		}
	}
	plain := func(edit func([]byte) []byte) func(*testBatch) { return func(d *testBatch) { d.plain = edit } }
	delta := func(delta int32) func(*testBatch) { return func(d *testBatch) { d.records[1].OffsetDelta = delta } }
	const null, minus2, one, nine = 1, 3, 2, 18 // as zigzag varints
	return []answer{
		{name: "offset delta repeated", codecs: uncompressed, spoil: delta(0)},
		{name: "offset delta out of range", codecs: uncompressed, spoil: delta(70)},
		{name: "offset delta negative", codecs: uncompressed, spoil: delta(-4)},
		{name: "offset delta repeated", codecs: compressed, spoil: delta(0), code: unknown},
		{name: "offset delta repeated and recompressed", codecs: allCodecs[:4], spoil: delta(0), rules: func(r *Rules) { r.Compression = "zstd" }},
		{name: "null key and value", spoil: only(0, 0, 0, null, null, 0)},
		{name: "key length -2", spoil: only(0, 0, 0, minus2, null, 0)},
		{name: "key past the record", spoil: only(0, 0, 0, nine, null, 0), code: invalid},
		{name: "value past the record", spoil: only(0, 0, 0, null, nine, 0), code: invalid},
		{name: "no header count", spoil: only(0, 0, 0, null, null), code: invalid},
		{name: "negative header count", spoil: only(0, 0, 0, null, null, null), code: invalid},
		{name: "missing header", spoil: only(0, 0, 0, null, null, one), code: invalid},
		{name: "null header key", spoil: only(0, 0, 0, null, null, one, null, null), code: invalid},
		{name: "empty header key", spoil: only(0, 0, 0, null, null, one, 0, null)},
		{name: "byte after the headers", spoil: only(0, 0, 0, null, null, 0, 0), code: invalid},
		{name: "endless varint", spoil: only(0, 0, 0x80, 0x80, 0x80, 0x80, 0x80, 0, null, null, 0), code: invalid},
		{name: "record of length 0", spoil: only(), code: invalid},
		{name: "negative record length", spoil: plain(setByte(0, null)), code: invalid},
		{name: "last record cut short", spoil: plain(cutLast(3)), code: invalid},
		{name: "byte after the records", spoil: plain(extend(0)), code: invalid},
	}
}

func codecAnswers() []answer {
	packed := func(edit func([]byte) []byte) func(*testBatch) { return func(d *testBatch) { d.packed = edit } }
	garbage := bytes.Repeat([]byte("garbage"), 9)
	twoStreams := func(d *testBatch) {
		codec := Codec(d.Attributes)
		d.packed = func(b []byte) []byte {
			data := decompress(codec, b)
			return slices.Concat(compress(codec, data[:20]), compress(codec, data[20:]))
		}
	}
	return []answer{
		{name: "bare snappy block", codecs: []Codec{Snappy}, spoil: packed(bareSnappy)},
		{name: "garbage", codecs: compressed, spoil: packed(replaceWith(garbage)), code: unknown},
		{name: "no compressed data", codecs: compressed[:3], spoil: packed(replaceWith(nil)), code: unknown},
		{name: "no compressed data", codecs: []Codec{Zstd}, spoil: packed(replaceWith(nil)), code: invalid},
		{name: "compressed data cut short", codecs: compressed, spoil: packed(cutLast(20)), code: unknown},
		{name: "last compressed byte missing", codecs: compressed, spoil: packed(cutLast(1)), code: unknown},
		{name: "garbage after the stream", codecs: []Codec{Snappy, Zstd}, spoil: packed(extend(garbage...)), code: unknown},
		{name: "garbage after the stream", codecs: []Codec{Gzip, LZ4}, spoil: packed(extend(garbage...))},
		{name: "two streams", codecs: []Codec{Gzip, Snappy, Zstd}, spoil: twoStreams},
		{name: "two streams", codecs: []Codec{LZ4}, spoil: twoStreams, code: invalid},
		{name: "linked lz4 blocks", codecs: []Codec{LZ4}, code: unknown,
			spoil: packed(func(b []byte) []byte { b[4], b[6] = 0x44, 0x5e; return b })},
	}
}

func ruleAnswers() []answer {
	compacted := func(r *Rules) { r.Compacted = true }
	appendTime := func(r *Rules) { r.LogAppendTime = true }
	small := func(compression string) func(*Rules) {
		return func(r *Rules) { r.MaxBytes, r.Compression = 1000, compression }
	}
	value := func(data []byte) func(*testBatch) { return func(d *testBatch) { d.records[1].Value = data } }
	shift := func(millis int64) func(*testBatch) {
		return func(d *testBatch) { d.records[1].TimestampDelta64 = millis }
	}
	forged := func(d *testBatch) { d.Attributes |= logAppendTimeFlag }
	return []answer{
		{name: "keyless on a compacted topic", rules: compacted, code: invalid, records: []int32{0, 2},
			spoil: func(d *testBatch) { d.records[0].Key, d.records[2].Key = nil, nil }},
		{name: "empty key on a compacted topic", rules: compacted, spoil: func(d *testBatch) { d.records[0].Key = []byte{} }},
		{name: "keyless and too late", rules: compacted, code: badTime, records: []int32{0, 1},
			spoil: func(d *testBatch) { d.records[0].Key = nil; shift(2 * hour)(d) }},
		{name: "one record keyless and too late", rules: compacted, code: invalid, records: []int32{1},
			spoil: func(d *testBatch) { d.records[1].Key = nil; shift(2 * hour)(d) }},
		{name: "too late", spoil: shift(2 * hour), code: badTime, records: []int32{1}},
		{name: "too early", rules: func(r *Rules) { r.BeforeMaxMillis = hour }, spoil: shift(-2 * hour), code: badTime, records: []int32{1}},
		{name: "no timestamp", rules: func(r *Rules) { r.BeforeMaxMillis = hour }, spoil: shift(-1 - now)},
		{name: "before 1970", spoil: shift(-5 - now)},
		{name: "before 1970 and recompressed", codecs: uncompressed, rules: small("gzip"), spoil: shift(-5 - now), code: unknown},
		{name: "too late under LogAppendTime", rules: appendTime, spoil: shift(2 * hour)},
		{name: "claims LogAppendTime", spoil: forged},
		{name: "claims LogAppendTime without a time", code: badTime, records: []int32{0, 1, 2},
			spoil: func(d *testBatch) { forged(d); d.MaxTimestamp = -1 }},
		{name: "claims LogAppendTime under LogAppendTime", rules: appendTime, spoil: forged, code: badTime, records: []int32{0, 1, 2}},
		{name: "at the size limit", codecs: uncompressed, rules: func(r *Rules) { r.MaxBytes = 106 }},
		{name: "a byte past the size limit", codecs: uncompressed, rules: func(r *Rules) { r.MaxBytes = 105 }, code: tooLarge},
		{name: "too large", rules: small("producer"), spoil: value(noise(2000)), code: tooLarge},
		{name: "too large and bad CRC", rules: small("producer"), spoil: value(noise(2000)), wire: breakCRC, code: tooLarge},
		{name: "small while compressed", codecs: compressed, rules: small("producer"), spoil: value(make([]byte, 2000))},
		{name: "too large once decompressed", codecs: compressed, rules: small("uncompressed"), spoil: value(make([]byte, 2000)), code: tooLarge},
		{name: "too large until compressed", codecs: uncompressed, rules: small("gzip"), spoil: value(make([]byte, 2000)), code: tooLarge},
		{name: "zstd topic at version 6", codecs: allCodecs[:4], version: 6, rules: small("zstd")},
		{name: "record at its limit", rules: func(r *Rules) { r.MaxRecordBytes = 2010 }, spoil: value(make([]byte, 2000))},
		{name: "record past its limit", codecs: compressed, rules: func(r *Rules) { r.MaxRecordBytes = 2009 }, spoil: value(make([]byte, 2000)), code: invalid},
		{name: "uncompressed record past the limit", codecs: uncompressed, rules: func(r *Rules) { r.MaxRecordBytes = 2009 }, spoil: value(make([]byte, 2000))},
	}
}
