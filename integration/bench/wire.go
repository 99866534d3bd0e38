//go:build linux

package main

import (
	"bufio"
	"encoding/binary"
	"io"
	"math/rand/v2"
	"net"
	"slices"
	"time"

	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/minnow/minnow/integration/harness"
	"github.com/minnow/minnow/protocol/batch"
)

// partitionFetchBytes is the default of Kafka's consumer.
const partitionFetchBytes = 1 << 20

// wire is a connection that costs the shared cores as little as a client can: requests are encoded beforehand, and
// responses are decoded where they lie.
type wire struct {
	net.Conn
	reader *bufio.Reader
	frame  []byte
	sent   uint32
}

func dial(address string) (*wire, error) {
	socket, err := net.Dial("tcp", address)
	if err != nil {
		return nil, err
	}
	return &wire{Conn: socket, reader: bufio.NewReader(socket)}, socket.SetDeadline(time.Now().Add(3 * harness.WaitTimeout))
}

func encode(request kmsg.Request) []byte {
	return kmsg.NewRequestFormatter(kmsg.FormatterClientID("bench")).AppendRequest(nil, request, 0)
}

// send gives an encoded request its correlation id, in place.
func (w *wire) send(frame []byte) error {
	const correlationIDAt = 8
	w.sent++
	binary.BigEndian.PutUint32(frame[correlationIDAt:], w.sent)
	_, err := w.Write(frame)
	return err
}

// receive fills response, whose byte slices are valid until the next call.
func (w *wire) receive(response kmsg.Response) error {
	var size [4]byte
	if _, err := io.ReadFull(w.reader, size[:]); err != nil {
		return err
	}
	length := int(binary.BigEndian.Uint32(size[:]))
	w.frame = slices.Grow(w.frame[:0], length)[:length]
	if _, err := io.ReadFull(w.reader, w.frame); err != nil {
		return err
	}
	body := w.frame[4:]
	if response.IsFlexible() {
		body = body[1:]
	}
	return response.(kmsg.UnsafeReadFrom).UnsafeReadFrom(body)
}

// ask sends one request on a connection of its own.
func ask[Response kmsg.Response](address string, request kmsg.Request) (Response, error) {
	response := request.ResponseKind().(Response)
	w, err := dial(address)
	if err != nil {
		return response, err
	}
	defer w.Close()
	if err := w.send(encode(request)); err != nil {
		return response, err
	}
	return response, w.receive(response)
}

func askMetadata(address string, topics ...string) (*kmsg.MetadataResponse, error) {
	request := &kmsg.MetadataRequest{Version: 9, Topics: []kmsg.MetadataRequestTopic{}}
	for _, topic := range topics {
		request.Topics = append(request.Topics, kmsg.MetadataRequestTopic{Topic: &topic})
	}
	return ask[*kmsg.MetadataResponse](address, request)
}

// batchOf returns an uncompressed batch of random values.
func batchOf(records, valueBytes int) []byte {
	var builder batch.Builder
	builder.Reset(batch.Plain())
	random, value := rand.NewChaCha8([32]byte{}), make([]byte, valueBytes)
	for range records {
		_, _ = random.Read(value)
		builder.Add(batch.Record{Timestamp: time.Now().UnixMilli(), Value: value})
	}
	encoded := builder.Finish()
	encoded.SetLeaderEpoch(-1) // As clients send it.
	return encoded
}

func produceRequest(topic string, records []byte, partitions ...int32) *kmsg.ProduceRequest {
	sent := kmsg.ProduceRequestTopic{Topic: topic}
	for _, partition := range partitions {
		sent.Partitions = append(sent.Partitions, kmsg.ProduceRequestTopicPartition{Partition: partition, Records: records})
	}
	return &kmsg.ProduceRequest{Version: 9, Acks: -1, TimeoutMillis: 120_000, Topics: []kmsg.ProduceRequestTopic{sent}}
}

func fetchRequest(topic string, partitions ...int32) *kmsg.FetchRequest {
	request := kmsg.NewPtrFetchRequest()
	request.Version, request.MinBytes, request.MaxWaitMillis, request.MaxBytes = 12, 1, 500, 50<<20
	request.Topics = []kmsg.FetchRequestTopic{{Topic: topic}}
	for _, index := range partitions {
		partition := kmsg.NewFetchRequestTopicPartition()
		partition.Partition, partition.PartitionMaxBytes = index, partitionFetchBytes
		request.Topics[0].Partitions = append(request.Topics[0].Partitions, partition)
	}
	return request
}
