package node_test

import (
	"bufio"
	"bytes"
	"encoding/binary"
	"slices"
	"strings"
	"testing"

	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/minnow/minnow/broker/node/nodetest"
	"github.com/minnow/minnow/protocol/batch"
)

// roundTrips returns a function that sends a request several times in one write
// and skips the responses. It allocates nothing, so all allocations are the broker's.
func roundTrips(w *nodetest.Wire, request kmsg.Request, pipelined int) func() {
	frames := bytes.Repeat(kmsg.NewRequestFormatter().AppendRequest(nil, request, 1), pipelined)
	responses := bufio.NewReaderSize(w, 256<<10)
	return func() {
		_, err := w.Write(frames)
		for i := 0; i < pipelined && err == nil; i++ {
			var size []byte
			if size, err = responses.Peek(4); err == nil {
				_, err = responses.Discard(4 + int(binary.BigEndian.Uint32(size)))
			}
		}
		if err != nil {
			w.T.Fatal(err)
		}
	}
}

func eachBatchSize(b *testing.B, run func(b *testing.B, w *nodetest.Wire, records []byte)) {
	for name, values := range map[string][]string{
		"100 B":  {strings.Repeat("x", 100)},
		"250 KB": slices.Repeat([]string{strings.Repeat("x", 1000)}, 250),
	} {
		b.Run(name, func(b *testing.B) {
			b.ReportAllocs()
			run(b, nodetest.Start(b, "minnow.topics", "t", "minnow.durability", "os").Dial(), nodetest.BatchOf(batch.Plain(), values...))
		})
	}
}

// One operation is five pipelined requests, as clients send them.
func BenchmarkProduce(b *testing.B) {
	eachBatchSize(b, func(b *testing.B, w *nodetest.Wire, records []byte) {
		produce := roundTrips(w, nodetest.ProduceRequest("t", 0, records), 5)
		b.SetBytes(int64(5 * len(records)))
		for b.Loop() {
			produce()
		}
	})
}

func BenchmarkFetch(b *testing.B) {
	eachBatchSize(b, func(b *testing.B, w *nodetest.Wire, records []byte) {
		w.Produce("t", 0, records)
		fetch := roundTrips(w, nodetest.FetchRequest("t", 0), 1)
		b.SetBytes(int64(len(records)))
		for b.Loop() {
			fetch()
		}
	})
}
