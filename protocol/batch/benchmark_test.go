package batch

import (
	"fmt"
	"testing"
)

// benchmark runs step on a batch of 150 records of about 100 bytes, in each
// codec. Throughput is counted in uncompressed bytes.
func benchmark(b *testing.B, step func(Batch) error) {
	b.Helper()
	for _, codec := range allCodecs {
		d := newTestBatch(codec, 150)
		for i := range d.records {
			d.records[i].Value = fmt.Appendf(nil, `{"order":%08d,"customer":"customer-%05d","total":%06d,"state":"accepted","note":"none"}`, i, i*i, i*7919)
		}
		encoded := Batch(d.encode())
		b.Run(codec.String(), func(b *testing.B) {
			b.SetBytes(int64(len(decompress(codec, encoded[HeaderSize:]))))
			b.ReportAllocs()
			for b.Loop() {
				if err := step(encoded); err != nil {
					b.Fatal(err)
				}
			}
		})
	}
}

func BenchmarkAdmit(b *testing.B) {
	rules := defaultRules()
	benchmark(b, func(records Batch) error {
		_, err := Validate(records, newestProduce, rules, now, new(Budget))
		return err
	})
}

func BenchmarkScan(b *testing.B) {
	benchmark(b, func(records Batch) error { return Scan(records, func(*Record) bool { return true }) })
}

func BenchmarkFilter(b *testing.B) {
	var builder Builder
	benchmark(b, func(records Batch) error {
		_, err := builder.Filter(records, -1, func(record *Record) bool { return record.Offset%2 == 0 })
		return err
	})
}
