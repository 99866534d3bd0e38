package batch

import (
	"math"
	"slices"
	"testing"

	"github.com/klauspost/compress/snappy"
	"github.com/klauspost/compress/zstd"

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
	for codec, data := range map[Codec][]byte{
		Snappy: snappy.Encode(nil, plain[HeaderSize:]), Zstd: encoder.EncodeAll(plain[HeaderSize:], nil),
	} {
		b := slices.Concat(plain[:HeaderSize], data)
		b.setAttributes(uint16(codec))
		b.seal()
		for limit, want := range map[int64]int16{0: errcode.None, 64 << 20: errcode.MessageTooLarge, 256 << 20: errcode.None} {
			if _, err := Admit(b, 9, rules, 0, &Budget{Workspace: NewWorkspace(limit)}); errcode.Of(err) != want {
				t.Errorf("%s under a limit of %d: %v", codec, limit, err)
			}
		}
	}
}
