package batch

import (
	"bytes"
	"testing"
)

func TestAPackedBatchKeepsItsRecordsAndNeverGrows(t *testing.T) {
	for codec := Uncompressed; codec <= Zstd; codec++ {
		packer := Packer{Codec: codec}
		for size, wantCodec := range map[int]Codec{1: Uncompressed, 300_000: codec} {
			value := bytes.Repeat([]byte("x"), size)
			var builder Builder
			builder.Reset(Plain())
			builder.Add(Record{Timestamp: 7, Value: value})
			packed := Batch(packer.Append([]byte("before"), builder.Finish())[len("before"):])
			packed.SetTransaction(5, 6, 8)

			var got []byte
			err := Scan(packed, func(record *Record) bool { got = bytes.Clone(record.Value); return true })
			if err != nil || packed.Verify() != nil || !bytes.Equal(got, value) || packed.Codec() != wantCodec {
				t.Errorf("%d bytes in %s came back as %d in %s: %v, %v", size, codec, len(got), packed.Codec(), err, packed.Verify())
			}
			if !packed.IsTransactional() || packed.ProducerID() != 5 || packed.ProducerEpoch() != 6 || packed.BaseSequence() != 8 {
				t.Errorf("the header is % x", packed[:HeaderSize])
			}
		}
	}
}
