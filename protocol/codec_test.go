package protocol

import (
	"bytes"
	"errors"
	"io"
	"reflect"
	"slices"
	"testing"
	"time"

	"github.com/twmb/franz-go/pkg/kmsg"
)

type testSocket struct {
	bytes.Buffer
	writes int
}

func (s *testSocket) Write(data []byte) (int, error) {
	s.writes++
	return s.Buffer.Write(data)
}

func (*testSocket) SetWriteDeadline(time.Time) error { return nil }

type testRecords []byte

func (r testRecords) Len() int                            { return len(r) }
func (r testRecords) AppendTo(dst []byte) ([]byte, error) { return append(dst, r...), nil }

func (r testRecords) SendTo(w io.Writer) error {
	_, err := w.Write(r)
	return err
}

func written(t *testing.T, write func(*Writer) error) *testSocket {
	t.Helper()
	socket := &testSocket{}
	writer := NewWriter(socket, new(Buffers), nil, time.Minute)
	if err := errors.Join(write(writer), writer.Flush()); err != nil {
		t.Fatal(err)
	}
	return socket
}

func TestFetchResponsesMatchKmsgInEveryVersion(t *testing.T) {
	for version := int16(4); version <= 18; version++ {
		response := &kmsg.FetchResponse{Version: version, ThrottleMillis: 1, ErrorCode: 2, SessionID: 3}
		var records []Records
		for _, name := range []string{"a", "bb"} {
			topic := kmsg.FetchResponseTopic{Topic: name, TopicID: [16]byte{name[0]}}
			for index, size := range []int{0, 70, minSendBytes, minSendBytes - 1, 200, 0} {
				partition := kmsg.NewFetchResponseTopicPartition()
				partition.Partition, partition.HighWatermark, partition.LogStartOffset = int32(index), 9, 4
				partition.RecordBatches = append([]byte{}, bytes.Repeat([]byte{byte(index)}, size)...)
				records = append(records, testRecords(partition.RecordBatches))
				topic.Partitions = append(topic.Partitions, partition)
			}
			topic.Partitions[0].AbortedTransactions = []kmsg.FetchResponseTopicPartitionAbortedTransaction{}
			topic.Partitions[1].AbortedTransactions = []kmsg.FetchResponseTopicPartitionAbortedTransaction{{ProducerID: 5, FirstOffset: 6}}
			topic.Partitions[2].DivergingEpoch.EndOffset = 7
			topic.Partitions[2].CurrentLeader.LeaderID = 8
			topic.Partitions[3].UnknownTags.Set(10_000, []byte("private"))
			topic.Partitions[3].CurrentLeader.LeaderEpoch = 0
			response.Topics = append(response.Topics, topic)
		}
		records[0] = nil
		if version >= 16 {
			response.Brokers = []kmsg.FetchResponseBroker{{NodeID: 8, Host: "h", Port: 9092}, {Rack: new("r")}}
		}
		got := written(t, func(w *Writer) error { return w.WriteFetch(42, response, records) })
		want := written(t, func(w *Writer) error { return w.Write(42, response) })
		if !bytes.Equal(got.Bytes(), want.Bytes()) {
			t.Errorf("version %d differs", version)
		}
	}
}

func TestOnlyAPIVersionsLacksHeaderTagsAndSmallResponsesShareAWrite(t *testing.T) {
	socket := written(t, func(w *Writer) error {
		return errors.Join(
			w.Write(1, &kmsg.HeartbeatResponse{Version: 4}),
			w.Write(2, &kmsg.ApiVersionsResponse{Version: 3, FinalizedFeaturesEpoch: -1}))
	})
	want := "\x00\x00\x00\x0c\x00\x00\x00\x01" + "\x00" + "\x00\x00\x00\x00\x00\x00\x00" +
		"\x00\x00\x00\x0c\x00\x00\x00\x02" + "\x00\x00\x01\x00\x00\x00\x00\x00"
	if socket.String() != want || socket.writes != 1 {
		t.Fatalf("got %q in %d writes", socket.String(), socket.writes)
	}
}

func produceRequest(version int16, topics ...string) *kmsg.ProduceRequest {
	request := &kmsg.ProduceRequest{Version: version, Acks: -1, TimeoutMillis: 30}
	if len(topics) > 1 {
		request.TransactionID = &topics[1]
	}
	for _, name := range topics {
		request.Topics = append(request.Topics, kmsg.ProduceRequestTopic{
			Topic: name, TopicID: [16]byte{name[0]},
			Partitions: []kmsg.ProduceRequestTopicPartition{{Partition: 1, Records: []byte(name)}, {Partition: 2, Records: []byte{0}}, {Records: []byte{}}},
		})
	}
	return request
}

func TestProduceDecodesWhatKmsgEncodesAndNothingShorter(t *testing.T) {
	var decoded kmsg.ProduceRequest
	for version := int16(3); version <= 13; version++ {
		for _, topics := range [][]string{{"a", "bb", "c"}, {"d"}, {}} {
			body := produceRequest(version, topics...).AppendTo(nil)
			decoded.Version = version
			for length := range body {
				if err := DecodeProduce(&decoded, body[:length]); !errors.Is(err, ErrMalformed) {
					t.Fatalf("v%d cut to %d bytes: %v", version, length, err)
				}
			}
			if err := DecodeProduce(&decoded, body); err != nil || !bytes.Equal(decoded.AppendTo(nil), body) {
				t.Fatalf("v%d: got %+v, %v", version, decoded, err)
			}
		}
	}
}

func TestRepeatedProduceDecodesWithoutAllocating(t *testing.T) {
	body := produceRequest(9, "orders", "payments").AppendTo(nil)
	decoded := kmsg.ProduceRequest{Version: 9}
	if allocations := testing.AllocsPerRun(10, func() { _ = DecodeProduce(&decoded, body) }); allocations != 0 {
		t.Fatalf("%v allocations", allocations)
	}
}

func TestASeriesOfProducesDoesNotPileUpRoom(t *testing.T) {
	const partitions = 1000
	decoded := kmsg.ProduceRequest{Version: 9}
	for topics := 1; topics <= 10; topics++ {
		request := &kmsg.ProduceRequest{Version: 9, Topics: make([]kmsg.ProduceRequestTopic, topics)}
		request.Topics[topics-1].Partitions = slices.Repeat([]kmsg.ProduceRequestTopicPartition{{Records: []byte{}}}, partitions)
		err := DecodeProduce(&decoded, request.AppendTo(nil))
		ResetProduce(&decoded, 64*partitions)
		room := 0
		for _, topic := range decoded.Topics[:cap(decoded.Topics)] {
			room += cap(topic.Partitions)
		}
		if err != nil || room >= 2*partitions || topics == 1 && room == 0 {
			t.Fatalf("after %d requests: room for %d partitions, %v", topics, room, err)
		}
	}
}

// FuzzFrames takes any stream through the framing, the header and the body's
// decoder. Whatever DecodeProduce accepts, kmsg must read alike.
func FuzzFrames(f *testing.F) {
	formatter := kmsg.NewRequestFormatter(kmsg.FormatterClientID("fuzz"))
	for _, request := range []kmsg.Request{
		produceRequest(3, "a"), produceRequest(9, "a", "b"), produceRequest(13, "a"),
		&kmsg.MetadataRequest{Version: 12}, &kmsg.FetchRequest{Version: 18}, &kmsg.JoinGroupRequest{Version: 5},
	} {
		f.Add(bytes.Repeat(formatter.AppendRequest(nil, request, 1), 2))
	}
	f.Add(frameOf(5000))
	buffers := new(Buffers)
	f.Fuzz(func(t *testing.T, stream []byte) {
		reader := NewReader(bytes.NewReader(stream), buffers, nil, testLimit)
		defer reader.Release()
		for {
			frame, err := reader.Next(t.Context())
			if err != nil {
				if !errors.Is(err, io.EOF) && !errors.Is(err, ErrMalformed) {
					t.Fatal(err)
				}
				return
			}
			if !bytes.HasPrefix(stream[sizeBytes:], frame) {
				t.Fatal("the frame is not what was sent")
			}
			stream = stream[sizeBytes+len(frame):]
			decodeFrame(t, frame)
		}
	})
}

func decodeFrame(t *testing.T, frame []byte) {
	t.Helper()
	header, body, err := ParseHeader(frame)
	request := kmsg.RequestForKey(header.Key)
	if err != nil || request == nil || header.Version < 0 || header.Version > request.MaxVersion() {
		return
	}
	if request.SetVersion(header.Version); request.IsFlexible() {
		if body, err = SkipTags(body); err != nil {
			return
		}
	}
	err = request.ReadFrom(body)
	if contents, isWhole := LayoutOf(header.Key, header.Version).Count(body); err == nil && isWhole && contents.Entries < untaggedEntries(reflect.ValueOf(request)) {
		t.Fatalf("counted %+v in %+v", contents, request)
	}
	theirs, isProduce := request.(*kmsg.ProduceRequest)
	ours := &kmsg.ProduceRequest{Version: header.Version}
	if !isProduce || header.Version < 3 || DecodeProduce(ours, body) != nil || err != nil {
		return
	}
	theirs.UnknownTags = kmsg.Tags{}
	for i := range theirs.Topics {
		theirs.Topics[i].UnknownTags = kmsg.Tags{}
		for j := range theirs.Topics[i].Partitions {
			theirs.Topics[i].Partitions[j].UnknownTags = kmsg.Tags{}
		}
	}
	if !bytes.Equal(ours.AppendTo(nil), theirs.AppendTo(nil)) {
		t.Fatalf("decoded %+v, but kmsg %+v", ours, theirs)
	}
}
