package protocol

import (
	"bytes"
	"encoding/binary"
	"errors"
	"math"
	"math/rand/v2"
	"slices"
	"testing"

	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/minnow/minnow/protocol/errcode"
)

const keptBytes = 64 << 10

func trimming(stream []byte) *Reader {
	r := NewReader(bytes.NewReader(stream), new(Buffers), nil, func(int16) (int, error) { return math.MaxInt32, nil })
	r.TrimProduces(keptBytes)
	return r
}

func oversizedProduce(version int16, sizes ...int) []byte {
	request := &kmsg.ProduceRequest{Version: version, TransactionID: new("t"), Acks: -1, Topics: make([]kmsg.ProduceRequestTopic, len(sizes))}
	for i, size := range sizes {
		request.Topics[i].Topic = "orders"
		request.Topics[i].Partitions = []kmsg.ProduceRequestTopicPartition{{Partition: int32(i), Records: bytes.Repeat([]byte{byte(i)}, size)}}
		request.Topics[i].UnknownTags.Set(7, []byte("tag"))
	}
	return kmsg.NewRequestFormatter(kmsg.FormatterClientID("client")).AppendRequest(nil, request, 1)
}

func TestAProduceThatIsTooLargeKeepsTheBatchesThatFit(t *testing.T) {
	sizes := []int{100_000, 30_000, 30_000, 20_000, 0, 9000}
	want := []int16{errcode.MessageTooLarge, errcode.None, errcode.NotEnoughReplicas, errcode.None, errcode.None, errcode.NotEnoughReplicas}
	for version := int16(3); version <= 13; version++ {
		next := oversizedProduce(version, 10)
		r := trimming(append(oversizedProduce(version, sizes...), next...))
		frame, err := r.Next(t.Context())
		if err != nil {
			t.Fatal(err)
		}
		var request kmsg.ProduceRequest
		_, rest, _ := ParseHeader(frame)
		if err := Decode(&request, version, rest); err != nil || len(request.Topics) != len(sizes) {
			t.Fatalf("v%d: %d topics, %v", version, len(request.Topics), err)
		}
		for i, topic := range request.Topics {
			records := topic.Partitions[0].Records
			if code := errcode.Of(Trimmed(records)); code != want[i] || code == errcode.None && !bytes.Equal(records, bytes.Repeat([]byte{byte(i)}, sizes[i])) {
				t.Errorf("v%d: batch %d has %d bytes and %s", version, i, len(records), errcode.Name(code))
			}
		}
		if frame, err := r.Next(t.Context()); err != nil || !bytes.Equal(frame, next[sizeBytes:]) {
			t.Errorf("v%d: the next frame is not whole: %v", version, err)
		}
	}
}

func TestTrimmingADamagedFrameStaysWithinItsBounds(t *testing.T) {
	random := rand.New(rand.NewPCG(1, 2))
	for round := range 2000 {
		frame := oversizedProduce(int16(8+round%2), slices.Repeat([]int{3}, 40)...)
		for range 3 {
			frame[sizeBytes+4+random.IntN(len(frame)-sizeBytes-4)] = byte(random.Uint32())
		}
		frame = append(frame, make([]byte, 2*keptBytes)...)
		binary.BigEndian.PutUint32(frame, uint32(len(frame)-sizeBytes))
		if kept, err := trimming(frame).Next(t.Context()); len(kept) > keptBytes || err != nil && !errors.Is(err, ErrMalformed) {
			t.Fatalf("round %d: %d bytes, %v", round, len(kept), err)
		}
	}
}
