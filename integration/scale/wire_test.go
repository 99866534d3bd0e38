//go:build linux

package scale

import (
	"bufio"
	"encoding/binary"
	"fmt"
	"hash/crc32"
	"io"
	"net"
	"testing"
	"time"

	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/minnow/minnow/integration/harness"
)

// wire is a bare connection. Unlike a client, it sends nothing of its own accord, and thousands cost little.
type wire struct {
	net.Conn
	t         testing.TB
	responses *bufio.Reader
}

func (s *subject) dial() *wire {
	s.t.Helper()
	socket, err := new(net.Dialer).DialContext(s.t.Context(), "tcp", s.Address)
	harness.Must(s.t, err)
	s.t.Cleanup(func() { _ = socket.Close() })
	return &wire{Conn: socket, t: s.t, responses: bufio.NewReader(socket)}
}

func frameOf(request kmsg.Request) []byte {
	return kmsg.NewRequestFormatter(kmsg.FormatterClientID("scale")).AppendRequest(nil, request, 1)
}

func (w *wire) send(frames []byte) {
	w.t.Helper()
	harness.Must(w.t, w.SetDeadline(time.Now().Add(harness.WaitTimeout)))
	_, err := w.Write(frames)
	harness.Must(w.t, err)
}

// skip reads past one response, and returns its size.
func (w *wire) skip() (size int, err error) {
	start, err := w.responses.Peek(4)
	if err != nil {
		return 0, err
	}
	return w.responses.Discard(4 + int(binary.BigEndian.Uint32(start)))
}

func ask[Response kmsg.Response](w *wire, request kmsg.Request) Response {
	w.t.Helper()
	w.send(frameOf(request))
	var size uint32
	harness.Must(w.t, binary.Read(w.responses, binary.BigEndian, &size))
	frame := make([]byte, size)
	_, err := io.ReadFull(w.responses, frame)
	harness.Must(w.t, err)
	response, body := request.ResponseKind(), frame[4:]
	if response.IsFlexible() {
		body = body[1:]
	}
	harness.Must(w.t, response.ReadFrom(body))
	return response.(Response)
}

func (w *wire) wantSuccess(what string, code int16) {
	w.t.Helper()
	if code != 0 {
		w.t.Fatalf("%s: error %d", what, code)
	}
}

func topicName(number int) string { return fmt.Sprint("topic-", number) }

func (w *wire) createTopic(name string, partitions int32) {
	w.t.Helper()
	request := &kmsg.CreateTopicsRequest{
		Version: 4, TimeoutMillis: 60_000, Topics: []kmsg.CreateTopicsRequestTopic{{Topic: name, NumPartitions: partitions, ReplicationFactor: 1}},
	}
	w.wantSuccess("creating "+name, ask[*kmsg.CreateTopicsResponse](w, request).Topics[0].ErrorCode)
}

// partitionsPerTopic is the size of the topics of addPartitions.
const partitionsPerTopic = 100

func (w *wire) addPartitions(count int) {
	w.t.Helper()
	for number := range count / partitionsPerTopic {
		w.createTopic(topicName(number), partitionsPerTopic)
	}
}

func produceRequest(topic string, partition int32, value []byte) *kmsg.ProduceRequest {
	const lengthEnd, checksumStart, checksumEnd = 12, 17, 21
	record := kmsg.Record{Value: value}
	record.Length = int32(len(record.AppendTo(nil)) - 1)
	now := time.Now().UnixMilli()
	batch := (&kmsg.RecordBatch{
		Magic: 2, FirstTimestamp: now, MaxTimestamp: now, ProducerID: -1, ProducerEpoch: -1, FirstSequence: -1, NumRecords: 1, Records: record.AppendTo(nil),
	}).AppendTo(nil)
	binary.BigEndian.PutUint32(batch[lengthEnd-4:], uint32(len(batch)-lengthEnd))
	binary.BigEndian.PutUint32(batch[checksumStart:], crc32.Checksum(batch[checksumEnd:], crc32.MakeTable(crc32.Castagnoli)))
	return &kmsg.ProduceRequest{Version: 8, Acks: -1, TimeoutMillis: 60_000, Topics: []kmsg.ProduceRequestTopic{
		{Topic: topic, Partitions: []kmsg.ProduceRequestTopicPartition{{Partition: partition, Records: batch}}},
	}}
}

func (w *wire) produce(topic string, partition int32, value []byte) (offset int64) {
	w.t.Helper()
	result := ask[*kmsg.ProduceResponse](w, produceRequest(topic, partition, value)).Topics[0].Partitions[0]
	w.wantSuccess("producing to "+topic, result.ErrorCode)
	return result.BaseOffset
}

func fetchRequest(topic string, partition int32, offset int64, maxBytes int32) *kmsg.FetchRequest {
	request, wanted := kmsg.NewPtrFetchRequest(), kmsg.NewFetchRequestTopicPartition()
	wanted.Partition, wanted.FetchOffset, wanted.PartitionMaxBytes = partition, offset, maxBytes
	request.Version, request.Topics = 12, []kmsg.FetchRequestTopic{{Topic: topic, Partitions: []kmsg.FetchRequestTopicPartition{wanted}}}
	return request
}

// fetch returns the batch at an offset.
func (w *wire) fetch(topic string, partition int32, offset int64) []byte {
	w.t.Helper()
	result := ask[*kmsg.FetchResponse](w, fetchRequest(topic, partition, offset, 1)).Topics[0].Partitions[0]
	w.wantSuccess("fetching from "+topic, result.ErrorCode)
	return result.RecordBatches
}
