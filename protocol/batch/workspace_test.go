package batch

import (
	"math"
	"slices"
	"testing"
	"testing/synctest"

	"github.com/klauspost/compress/snappy"
	"github.com/klauspost/compress/zstd"

	"github.com/minnow/minnow/protocol/budget"
	"github.com/minnow/minnow/protocol/errcode"
)

func TestABatchWhoseDecoderWouldNotFitTheWorkspaceIsRefused(t *testing.T) {
	var builder Builder
	builder.Reset(Plain())
	for range 12 {
		builder.Add(Record{Value: make([]byte, 1<<20)})
	}
	plain := builder.Finish()
	encoder, err := zstd.NewWriter(nil, zstd.WithWindowSize(16<<20))
	if err != nil {
		t.Fatal(err)
	}
	rules := &Rules{MaxBytes: 1 << 20, MaxRecordBytes: math.MaxInt32, BeforeMaxMillis: math.MaxInt64, AfterMaxMillis: math.MaxInt64}
	records := plain[HeaderSize:]
	skippableFrame := []byte("\x50\x2a\x4d\x18\x01\x00\x00\x00x")
	for name, test := range map[string]struct {
		codec Codec
		data  []byte
	}{
		"snappy":                       {Snappy, snappy.Encode(nil, records)},
		"zstd":                         {Zstd, encoder.EncodeAll(records, nil)},
		"a second zstd frame":          {Zstd, encoder.EncodeAll(records[10:], encoder.EncodeAll(records[:10], nil))},
		"zstd after a skippable frame": {Zstd, encoder.EncodeAll(records, skippableFrame)},
	} {
		b := slices.Concat(plain[:HeaderSize], test.data)
		b.setAttributes(uint16(test.codec))
		b.updateLengthAndCRC()
		for limit, want := range map[int64]int16{0: errcode.None, 64 << 20: errcode.MessageTooLarge, 256 << 20: errcode.None} {
			if _, err := Validate(b, 9, rules, 0, &Budget{Workspace: Workspace{MaxWindowBytes: limit / 16}}); errcode.Of(err) != want {
				t.Errorf("%s under a limit of %d: %v", name, limit, err)
			}
		}
	}
}

func TestDecompressionWaitsForTheBudgetWithoutAMemoryLimit(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		header, memory := Plain(), budget.New(1<<20)
		header.Codec = Zstd
		var builder Builder
		builder.Reset(header)
		builder.Add(Record{Value: make([]byte, 1<<20)})
		var others budget.Lease
		memory.Open(nil).TryTake(&others, budget.Batch, memory.Share(budget.Batch))
		admitted := make(chan error, 1)
		go func() {
			rules := &Rules{MaxBytes: 1 << 20, MaxRecordBytes: math.MaxInt32, BeforeMaxMillis: math.MaxInt64, AfterMaxMillis: math.MaxInt64}
			_, err := Validate(builder.Finish(), 9, rules, 0, &Budget{Workspace: Workspace{Context: t.Context(), Account: memory.Open(nil), Lease: new(budget.Lease)}})
			admitted <- err
		}()
		if synctest.Wait(); len(admitted) > 0 {
			t.Fatal("the batch did not wait")
		}
		others.Release()
		if err := <-admitted; err != nil || memory.HeldBytes() != 0 {
			t.Errorf("got %v, with %d bytes held", err, memory.HeldBytes())
		}
	})
}

func TestTheMemoryForAScanCoversTheLargestRecord(t *testing.T) {
	header, memory := Plain(), budget.New(16<<20)
	header.Codec = Gzip
	var builder Builder
	builder.Reset(header)
	builder.Add(Record{Value: make([]byte, 3<<20)})
	builder.Add(Record{})
	request := &Budget{Workspace: Workspace{Context: t.Context(), Account: memory.Open(nil), Lease: new(budget.Lease)}}
	rules := &Rules{MaxBytes: 1 << 20, MaxRecordBytes: math.MaxInt32, BeforeMaxMillis: math.MaxInt64, AfterMaxMillis: math.MaxInt64}
	valid, err := Validate(builder.Finish(), 9, rules, 0, request)
	if err == nil {
		err = request.AcquireForScan(valid)
	}
	if err != nil || memory.HeldBytes() < 3<<20 {
		t.Errorf("got %v, with %d bytes held", err, memory.HeldBytes())
	}
}
