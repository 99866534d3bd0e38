package batch

import (
	"bytes"
	"errors"
	"fmt"
	"math"
	"reflect"
	"slices"
	"testing"

	"github.com/twmb/franz-go/pkg/kmsg"
	"go.uber.org/goleak"
)

func TestMain(m *testing.M) { goleak.VerifyTestMain(m) }

// variedTestBatch has every shape of record, with one that is larger than the scanner's window.
func variedTestBatch(codec Codec) (*testBatch, []Record) {
	d := newTestBatch(codec, 4)
	d.ProducerID, d.ProducerEpoch, d.FirstSequence = 1<<40, 3, 9
	d.Attributes |= transactionalFlag
	d.records[0].Key, d.records[0].Value = nil, []byte{}
	d.records[1].Key, d.records[1].Value, d.records[1].TimestampDelta64 = []byte{}, nil, -1<<35
	d.records[2].Value = noise(3 * windowSize)
	d.records[2].Headers = []kmsg.Header{{Key: "a", Value: []byte("b")}, {Key: ""}}
	return d, []Record{
		{Offset: 0, Timestamp: now, Value: []byte{}},
		{Offset: 1, Timestamp: now - 1<<35, Key: []byte{}},
		{Offset: 2, Timestamp: now + 2, Key: []byte("key"), Value: d.records[2].Value, Headers: []byte("\x04\x02a\x02b\x00\x01")},
		{Offset: 3, Timestamp: now + 3, Key: []byte("key"), Value: []byte("value")},
	}
}

func expectRecords(t *testing.T, b Batch, want []Record) {
	t.Helper()
	got, err := scanAll(b)
	if err = errors.Join(err, b.Verify()); err != nil || !reflect.DeepEqual(got, want) {
		t.Fatalf("got %.300s (error %v), want %.300s", fmt.Sprint(got), err, fmt.Sprint(want))
	}
}

func TestScanReadsWhatKmsgWrote(t *testing.T) {
	for _, codec := range allCodecs {
		d, want := variedTestBatch(codec)
		expectRecords(t, d.encode(), want)
	}
	d, want := variedTestBatch(Snappy)
	d.packed = bareSnappy
	expectRecords(t, d.encode(), want)
}

func TestKmsgReadsWhatBuilderWrote(t *testing.T) {
	var builder Builder
	for _, codec := range allCodecs {
		d, records := variedTestBatch(codec)
		builder.Reset(Header{ProducerID: 1 << 40, ProducerEpoch: 3, BaseSequence: 9, Transactional: true, Codec: codec})
		for _, record := range records {
			record.Offset = 99
			builder.Add(record)
		}
		if codec == Uncompressed && builder.Size() != len(d.encode()) || builder.Count() != len(records) {
			t.Errorf("the builder has %d records in %d bytes", builder.Count(), builder.Size())
		}
		if built := builder.Finish(); built.Verify() != nil || !bytes.Equal(decodeTestBatch(built).encode(), d.encode()) {
			t.Errorf("%s: the batch differs from kmsg's", codec)
		}
	}
}

func TestBuilderWritesTheFramingsThatEveryClientReads(t *testing.T) {
	for codec, prefix := range map[Codec]string{
		Snappy: "\x82SNAPPY\x00\x00\x00\x00\x01\x00\x00\x00\x01",
		LZ4:    "\x04\x22\x4d\x18\x60\x40\x82", // independent blocks of 64 KiB
	} {
		var builder Builder
		builder.Reset(Header{Codec: codec})
		builder.Add(Record{})
		if data := builder.Finish()[HeaderSize:]; !bytes.HasPrefix(data, []byte(prefix)) {
			t.Errorf("%s begins %x, want %x", codec, data, prefix)
		}
	}
}

func TestAccessorsNeedOnlyTheHeader(t *testing.T) {
	d, _ := variedTestBatch(LZ4)
	d.FirstSequence = math.MaxInt32 - 1
	whole := Batch(d.encode())
	b := whole[:HeaderSize:HeaderSize]
	b.SetBaseOffset(1 << 33)
	b.SetLeaderEpoch(6)
	got := []any{b.BaseOffset(), b.LastOffset(), b.Size(), b.LeaderEpoch(), b.MaxTimestamp(), b.ProducerID(), b.ProducerEpoch(),
		b.BaseSequence(), b.LastSequence(), b.Count(), b.Codec(), b.IsTransactional(), b.IsControl(), whole.Verify()}
	want := []any{int64(1 << 33), int64(1<<33 + 3), len(whole), int32(6), now + 3, int64(1 << 40), int16(3),
		int32(math.MaxInt32 - 1), int32(1), int32(4), LZ4, true, false, nil}
	if !slices.Equal(got, want) {
		t.Errorf("got %v, want %v", got, want)
	}
}

func TestNextTellsATornBatchFromABadLength(t *testing.T) {
	one := newTestBatch(Uncompressed, 1).encode()
	if b, rest, err := Next(slices.Concat(one, one[:5])); err != nil || !bytes.Equal(b, one) || len(rest) != 5 {
		t.Errorf("got %d bytes, %d left, error %v", len(b), len(rest), err)
	}
	for size := range one {
		if _, _, err := Next(one[:size]); !errors.Is(err, ErrTruncated) {
			t.Errorf("%d bytes: got %v", size, err)
		}
	}
	for _, length := range []int32{-1, 0, 48, math.MinInt32, math.MaxInt32} {
		if _, _, err := Next(setLength(length)(one)); !errors.Is(err, ErrMalformed) {
			t.Errorf("length %d: got %v", length, err)
		}
	}
}

func TestVerifyNoticesAnyChangedByteThatItCovers(t *testing.T) {
	b := Batch(newTestBatch(Uncompressed, 2).encode())
	for at := range b {
		b[at] ^= 0x10
		covered := at >= magicAt || at >= lengthAt && at < leaderEpochAt
		if err := b.Verify(); (err != nil) != covered {
			t.Errorf("byte %d: got %v", at, err)
		}
		b[at] ^= 0x10
	}
}

func TestScanStopsWhenAsked(t *testing.T) {
	visits := 0
	if err := Scan(newTestBatch(Gzip, 3).encode(), func(*Record) bool { visits++; return false }); err != nil || visits != 1 {
		t.Errorf("%d visits, error %v", visits, err)
	}
}

func TestMarkersAreEncodedAsKafkas(t *testing.T) {
	for kind, marker := range []Marker{{CoordinatorEpoch: 258}, {Commit: true, CoordinatorEpoch: 258}} {
		d := newTestBatch(Uncompressed, 1)
		d.Attributes, d.ProducerID, d.ProducerEpoch = transactionalFlag|controlFlag, 7, 2
		d.records[0].Key, d.records[0].Value = []byte{0, 0, 0, byte(kind)}, []byte{0, 0, 0, 0, 1, 2}
		b := NewMarker(7, 2, marker, now)
		if got, err := b.Marker(); !bytes.Equal(b, d.encode()) || got != marker || err != nil {
			t.Errorf("%x decodes as %+v, error %v", b, got, err)
		}
		d.records[0].Key[3] = 2
		if _, err := Batch(d.encode()).Marker(); !errors.Is(err, ErrMalformed) {
			t.Errorf("another type of control record: got %v", err)
		}
	}
}

func TestFilterKeepsOffsetsTimesProducerAndCodec(t *testing.T) {
	var builder Builder
	for _, codec := range allCodecs {
		for _, horizon := range []int64{-1, now + hour} {
			d, records := variedTestBatch(codec)
			source := Batch(d.encode())
			b := must(builder.Filter(source, horizon, func(r *Record) bool { return r.Offset == 1 || r.Offset == 2 }))
			expectRecords(t, b, records[1:3])
			if got, ok := b.DeleteHorizon(); ok != (horizon != -1) || ok && got != horizon {
				t.Errorf("%s: delete horizon %d, %t; want %d", codec, got, ok, horizon)
			}
			if b.Codec() != codec || b.LastOffset() != 3 || b.LastSequence() != 12 || b.MaxTimestamp() != now+2 || !b.IsTransactional() {
				t.Errorf("%s: header %x", codec, b[:HeaderSize])
			}

			b = must(builder.Filter(source, -1, func(*Record) bool { return false }))
			expectRecords(t, b, nil)
			if len(b) != HeaderSize || b.Codec() != Uncompressed || b.LastOffset() != 3 || b.MaxTimestamp() != now+3 {
				t.Errorf("%s: emptied to %x", codec, b)
			}
		}
	}
}
