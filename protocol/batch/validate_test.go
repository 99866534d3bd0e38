package batch

import (
	"bytes"
	"encoding/binary"
	"errors"
	"fmt"
	"math"
	"runtime"
	"slices"
	"strings"
	"testing"

	"github.com/klauspost/compress/zstd"

	"github.com/minnow/minnow/protocol/errcode"
)

func TestValidateLeavesAGoodBatchWhereAndAsItIs(t *testing.T) {
	for _, codec := range allCodecs {
		d, _ := variedTestBatch(codec)
		records := d.encode()
		if b := must(Validate(records, newestProduce, defaultRules(), now, new(Budget))); &b[0] != &records[0] || !bytes.Equal(b, d.encode()) {
			t.Errorf("%s: the batch was copied or changed", codec)
		}
	}
}

func TestValidateRefusesNullRecords(t *testing.T) {
	if _, err := Validate(nil, newestProduce, defaultRules(), now, new(Budget)); errcode.Of(err) != errcode.InvalidRecord {
		t.Errorf("got %v", err)
	}
}

func TestValidateStampsLogAppendTimeOnEveryRecord(t *testing.T) {
	rules := defaultRules()
	rules.LogAppendTime = true
	for _, rules.Compression = range []string{"producer", "snappy"} {
		d, want := variedTestBatch(Gzip)
		for i := range want {
			want[i].Timestamp = now + 77
		}
		expectRecords(t, must(Validate(d.encode(), newestProduce, rules, now+77, new(Budget))), want)
	}
}

func TestValidateRecompressesBetweenAllCodecs(t *testing.T) {
	for _, sent := range allCodecs {
		for _, stored := range allCodecs {
			rules := defaultRules()
			rules.Compression = stored.String()
			d, _ := variedTestBatch(sent)
			want, _ := variedTestBatch(stored)
			b := must(Validate(d.encode(), newestProduce, rules, now, new(Budget)))
			if b.Verify() != nil || !bytes.Equal(decodeTestBatch(b).encode(), want.encode()) {
				t.Errorf("%s to %s changed the batch", sent, stored)
			}
		}
	}
}

func TestCompressionLevelsTakeEffect(t *testing.T) {
	d := newTestBatch(Uncompressed, 1000)
	for i := range d.records {
		d.records[i].Value = fmt.Appendf(nil, `{"order":%d,"customer":"c-%d","total":%d}`, i, i*i%97, i*31%1009)
	}
	size := func(codec Codec, level int) int {
		rules := defaultRules()
		rules.Compression, rules.GzipLevel, rules.LZ4Level, rules.ZstdLevel = codec.String(), level, level, level
		b := must(Validate(d.encode(), newestProduce, rules, now, new(Budget)))
		checkAdmitted(t, b, rules)
		return len(b)
	}
	for codec, levels := range map[Codec][2]int{Gzip: {1, 9}, LZ4: {9, 17}, Zstd: {-131072, 22}} {
		if fast, small := size(codec, levels[0]), size(codec, levels[1]); small >= fast {
			t.Errorf("%s: levels %v give %d and %d bytes", codec, levels, fast, small)
		}
	}
}

func TestTimestampBoundsAreInclusive(t *testing.T) {
	rules := defaultRules()
	rules.BeforeMaxMillis, rules.AfterMaxMillis = 10, 20
	d := newTestBatch(Uncompressed, 4)
	for i, delta := range []int64{-11, -10, 20, 21} {
		d.records[i].TimestampDelta64 = delta
	}
	if _, err := Validate(d.encode(), newestProduce, rules, now, new(Budget)); !slices.Equal(faultyRecords(err), []int32{0, 3}) {
		t.Errorf("got %v for records %v", err, faultyRecords(err))
	}
	rules.BeforeMaxMillis, rules.AfterMaxMillis = math.MaxInt64, math.MaxInt64
	d.FirstTimestamp = math.MaxInt64 - 21
	if _, err := Validate(d.encode(), newestProduce, rules, now, new(Budget)); err != nil {
		t.Errorf("without bounds: %v", err)
	}
}

func TestRecordErrorsAreBounded(t *testing.T) {
	d, rules := newTestBatch(Uncompressed, maxRecordErrors+5), defaultRules()
	d.FirstTimestamp += 2 * hour
	if _, err := Validate(d.encode(), newestProduce, rules, now, new(Budget)); len(faultyRecords(err)) != maxRecordErrors {
		t.Errorf("got %d record errors", len(faultyRecords(err)))
	}
}

func TestALargeRecordIsCheckedAsStrictlyAsASmallOne(t *testing.T) {
	for tail, valid := range map[string]bool{
		"\x00": true, "\x02\x00\x01": true,
		"": false, "\x00\x00": false, "\x01": false, "\x02": false, "\x02\x01\x01": false, "\x02\x00\x08": false,
	} {
		body := append(appendBytes([]byte{0, 0, 0, 1}, make([]byte, 2*maxPooledBytes)), tail...)
		d := newTestBatch(LZ4, 1)
		d.plain = replaceWith(appendBytes(nil, body))
		if _, err := Validate(d.encode(), newestProduce, defaultRules(), now, new(Budget)); (err == nil) != valid {
			t.Errorf("headers %x: got %v", tail, err)
		}
	}
}

// zeros returns a batch of records whose values are size zeros.
func zeros(codec Codec, count, size int) Batch {
	var builder Builder
	builder.Reset(Header{ProducerID: -1, Codec: codec})
	value := make([]byte, size)
	for range count {
		builder.Add(Record{Timestamp: now, Value: value})
	}
	return builder.Finish()
}

// admitMeasured also returns how many bytes Admit allocated.
func admitMeasured(records []byte, compression string) (allocated uint64, err error) {
	rules := defaultRules()
	rules.MaxBytes, rules.Compression = 4<<20, compression
	var before, after runtime.MemStats
	runtime.ReadMemStats(&before)
	_, err = Validate(records, newestProduce, rules, now, new(Budget))
	runtime.ReadMemStats(&after)
	return after.TotalAlloc - before.TotalAlloc, err
}

func TestCheckingAHugeRecordTakesLittleMemory(t *testing.T) {
	for _, codec := range compressed {
		b := zeros(codec, 1, 32<<20)
		if allocated, err := admitMeasured(b, "producer"); err != nil || allocated > 4<<20 {
			t.Errorf("%s: allocated %d bytes, error %v", codec, allocated, err)
		}
		if allocated, err := admitMeasured(b, "uncompressed"); errcode.Of(err) != tooLarge || allocated > 30<<20 {
			t.Errorf("%s to uncompressed: allocated %d bytes, error %v", codec, allocated, err)
		}
	}
}

func TestLimitsOnDecompressionAreRefusedByName(t *testing.T) {
	edit := func(codec Codec, plain, packed func([]byte) []byte) []byte {
		d := newTestBatch(codec, 1)
		d.plain, d.packed = plain, packed
		return d.encode()
	}
	// runs is a zstd frame with a 128 MiB window and as many bytes, in blocks of one repeated byte.
	runs := slices.Concat([]byte("\x28\xb5\x2f\xfd\x00\x88"), bytes.Repeat([]byte("\x02\x00\x10\x00"), 1023), []byte("\x03\x00\x10\x00"))
	// repeat is a literal, a copy, and a copy at offset 0, which in S2 repeats the last offset.
	repeat := []byte("\x0c\x0cabcd\x01\x04\x01\x00")
	// many is a gzip member for each record, so that the test need compress only one.
	many := newTestBatch(Gzip, maxDecompressedBytes>>20)
	many.packed = replaceWith(bytes.Repeat(zeros(Gzip, 1, 1<<20)[HeaderSize:], len(many.records)))
	for name, test := range map[string]struct {
		records []byte
		code    int16
		cause   string
	}{
		"many records":          {many.encode(), invalid, "256 MiB"},
		"a declared record":     {edit(Gzip, replaceWith(binary.AppendVarint(nil, 1<<30)), nil), invalid, "256 MiB"},
		"a zstd window":         {edit(Zstd, nil, replaceWith(runs)), invalid, "zstd window"},
		"a lying snappy length": {edit(Snappy, nil, replaceWith(binary.AppendUvarint(nil, 100<<20))), unknown, "corrupt"},
		"an S2 block":           {edit(Snappy, nil, replaceWith(repeat)), unknown, "corrupt"},
	} {
		allocated, err := admitMeasured(test.records, "producer")
		if errcode.Of(err) != test.code || !strings.Contains(err.Error(), test.cause) || allocated > 4<<20 {
			t.Errorf("%s: allocated %d bytes, error %v", name, allocated, err)
		}
	}
}

func TestABatchThatIsGivenUpCostsWhatItsCodecMayHaveReadAhead(t *testing.T) {
	d := newTestBatch(LZ4, 1)
	d.plain = replaceWith(make([]byte, 2*windowSize))
	records, budget := d.encode(), new(Budget)
	checked := 0
	for ; checked <= budgetBytes/readAheadBytes; checked++ {
		if _, err := Validate(records, newestProduce, defaultRules(), now, budget); errcode.Of(err) != errcode.InvalidRecord {
			break
		}
	}
	if _, err := Validate(records, newestProduce, defaultRules(), now, budget); checked == 0 || errcode.Of(err) != errcode.NotEnoughReplicas {
		t.Errorf("after %d faulty batches: %v", checked, err)
	}
}

func TestASmallBatchCostsOnlyItsRecords(t *testing.T) {
	for codec := Uncompressed; codec <= Zstd; codec++ {
		var budget Budget
		must(Validate(newTestBatch(codec, 3).encode(), newestProduce, defaultRules(), now, &budget))
		want := len(newTestBatch(Uncompressed, 3).encode()) - HeaderSize
		if codec == Uncompressed {
			want = 0
		}
		if budget.spentBytes != int64(want) {
			t.Errorf("%s cost %d bytes, want %d", codec, budget.spentBytes, want)
		}
	}
}

func TestAnOversizedSnappyBlockIsNotDecoded(t *testing.T) {
	block := append(binary.AppendUvarint(nil, maxSnappyBlockBytes+1), make([]byte, maxSnappyBlockBytes/20)...)
	if err := new(snappyReader).decode(block); !errors.Is(err, errSnappyBlock) {
		t.Errorf("got %v", err)
	}
}

func TestASmallBatchMayDeclareTheZstdWindowOfLevel22(t *testing.T) {
	d, want := variedTestBatch(Zstd)
	d.packed = func(frame []byte) []byte {
		var header zstd.Header
		if must(0, header.Decode(frame)); header.SingleSegment {
			t.Fatal("the fixture has no window descriptor")
		}
		frame[zstdWindowAt] = (27 - 10) << 3
		return frame
	}
	records := d.encode()
	if allocated, err := admitMeasured(records, "producer"); err != nil || allocated > 4<<20 {
		t.Errorf("allocated %d bytes, error %v", allocated, err)
	}
	expectRecords(t, records, want)
}

func TestAllocationsDoNotGrowWithTheRecords(t *testing.T) {
	for _, codec := range allCodecs {
		records, rules := newTestBatch(codec, 2000).encode(), defaultRules()
		allocations := testing.AllocsPerRun(20, func() {
			must(0, Scan(must(Validate(records, newestProduce, rules, now, new(Budget))), func(*Record) bool { return true }))
		})
		// The race detector makes pools drop a quarter of what they are given.
		if allocations > 50 || codec == Uncompressed && allocations > 0 {
			t.Errorf("%s: %v allocations", codec, allocations)
		}
	}
}

func FuzzAdmit(f *testing.F) {
	for _, a := range kafkaAnswers() {
		for i, codec := range a.eachCodec() {
			records, _, _ := a.request(codec)
			f.Add(records, uint8(i*len(a.name)))
		}
	}
	f.Fuzz(func(t *testing.T, records []byte, choice uint8) {
		records = slices.Clone(records)
		if len(records) >= HeaderSize {
			if choice&0x80 == 0 {
				setLength(int32(len(records) - prefixSize))(records)
			}
			repairCRC(records)
		}
		rules := defaultRules()
		rules.Compacted, rules.LogAppendTime = choice&0x08 != 0, choice&0x10 != 0
		rules.Compression = Codec(choice & 7).String()

		// Scan also reads what a damaged disk holds, which nothing has admitted.
		sent, scanErr := scanAll(records)
		b, err := Validate(records, newestProduce, rules, now, new(Budget))
		if err != nil {
			if _, ok := errors.AsType[*errcode.Error](err); !ok {
				t.Fatalf("%v is not a refusal", err)
			}
			return
		}
		checkAdmitted(t, b, rules)
		if scanErr == nil && !slices.EqualFunc(sent, must(scanAll(b)), func(a, b Record) bool {
			return bytes.Equal(a.Key, b.Key) && bytes.Equal(a.Value, b.Value) && bytes.Equal(a.Headers, b.Headers)
		}) {
			t.Fatal("Admit changed a record")
		}
	})
}
