//go:build linux

package edge

import (
	"bytes"
	"context"
	"encoding/binary"
	"errors"
	"fmt"
	"hash/crc32"
	"io"
	"net"
	"net/http"
	"os"
	"slices"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/klauspost/compress/zstd"
	"github.com/twmb/franz-go/pkg/kgo"
	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/minnow/minnow/integration/harness"
	"github.com/minnow/minnow/protocol/batch"
)

const floodConnections = 50

// target is a broker with some of every kind of state, and a bystander that uses it as an ordinary client does.
type target struct {
	*harness.Broker
	t           *testing.T
	httpAddress string
	topicIDs    map[string][16]byte
	limitBytes  int64
	peakBytes   int64
	// mostEntries is where the search for the longest list that the broker takes begins.
	mostEntries int
	bystander   *kgo.Client
}

// startTarget starts a broker whose RSS must stay below limitBytes.
func startTarget(t *testing.T, limitBytes int64, mostEntries int, flags ...string) *target {
	g := &target{t: t, httpAddress: harness.FreeAddress(t), topicIDs: map[string][16]byte{}, limitBytes: limitBytes, mostEntries: mostEntries}
	g.Broker = startEdge(t, harness.Properties{
		"authorizer.class.name": "org.apache.kafka.metadata.authorizer.StandardAuthorizer", "super.users": "User:ANONYMOUS",
		"auto.create.topics.enable": "false", "minnow.durability": "os",
	}, append(flags, "--http", g.httpAddress)...)
	for topic, partitions := range map[string]int32{"t": 100, "bystander": 1, "sink": 1, "compressed": 1, "large": 1, "tiny": 1, "escaped": 1, "headers": 1} {
		g.topicIDs[topic] = g.CreateTopic(t, topic, partitions, nil)
	}
	g.topicIDs["compacted"] = g.CreateTopic(t, "compacted", 1, harness.Properties{"cleanup.policy": "compact"})
	g.topicIDs["recompressed"] = g.CreateTopic(t, "recompressed", 1, harness.Properties{"compression.type": "zstd", "compression.zstd.level": "22"})
	g.bystander = g.Client(t, kgo.ProducerBatchCompression(kgo.GzipCompression()), kgo.ProducerLinger(0))

	g.store("compressed", zstdBomb(30))
	g.store("tiny", batchOf(batch.Gzip, 500_000, batch.Record{}))
	g.store("escaped", batchOf(batch.Zstd, 4, batch.Record{Value: make([]byte, 2_000_000)}))
	g.store("headers", batchOf(batch.Zstd, 1, batch.Record{Headers: append(binary.AppendVarint(nil, 1_000_000), make([]byte, 2_000_000)...)}))
	for range 40 {
		g.store("large", batchOf(batch.Uncompressed, 1, batch.Record{Value: noise(500_000)}))
	}
	g.fillCoordinators()
	g.Await(g.serveBystander)
	t.Cleanup(func() { t.Logf("peak RSS %.1f MiB", float64(g.peakBytes)/mebibyte) })
	return g
}

func (g *target) ask(request kmsg.Request) kmsg.Response {
	g.t.Helper()
	response, err := g.bystander.Request(harness.Context(g.t), request)
	harness.Must(g.t, err)
	return response
}

func (g *target) store(topic string, records []byte) {
	g.t.Helper()
	request, response := produceTo(topic, records), &kmsg.ProduceResponse{Version: produceVersion}
	body, err := g.exchange(frameOf(request), true)
	harness.Must(g.t, err)
	harness.Must(g.t, response.ReadFrom(body[5:]))
	if result := response.Topics[0].Partitions[0]; result.ErrorCode != 0 {
		g.t.Fatalf("%s refused its records: %+v", topic, result)
	}
}

// fillCoordinators gives the group "g" offsets with long metadata, and starts the transactional id "x" and the share group "share".
func (g *target) fillCoordinators() {
	commit := &kmsg.OffsetCommitRequest{Group: "g", Generation: -1, Topics: []kmsg.OffsetCommitRequestTopic{{Topic: "t", TopicID: g.topicIDs["t"]}}}
	for partition := range int32(100) {
		commit.Topics[0].Partitions = append(commit.Topics[0].Partitions,
			kmsg.OffsetCommitRequestTopicPartition{Partition: partition, Metadata: new(strings.Repeat("m", 4000))})
	}
	g.ask(commit)
	g.ask(&kmsg.InitProducerIDRequest{TransactionalID: new("x"), TransactionTimeoutMillis: 600_000, ProducerID: -1, ProducerEpoch: -1})
	g.ask(&kmsg.IncrementalAlterConfigsRequest{Resources: []kmsg.IncrementalAlterConfigsRequestResource{{
		ResourceType: kmsg.ConfigResourceTypeGroupConfig, ResourceName: "share",
		Configs: []kmsg.IncrementalAlterConfigsRequestResourceConfig{{Name: "share.auto.offset.reset", Value: new("earliest")}},
	}}})
	g.Await(func() error {
		join := &kmsg.ShareGroupHeartbeatRequest{GroupID: "share", MemberID: "m", SubscribedTopicNames: []string{"large"}}
		if joined := g.ask(join).(*kmsg.ShareGroupHeartbeatResponse); joined.Assignment == nil || len(joined.Assignment.TopicPartitions) == 0 {
			return fmt.Errorf("the share group has no assignment: %+v", joined)
		}
		return nil
	})
}

// serveBystander produces, fetches, asks for metadata and offsets, and uses the HTTP API, each within a client's usual timeout.
func (g *target) serveBystander() error {
	ctx, cancel := context.WithTimeout(g.t.Context(), 30*time.Second)
	defer cancel()
	record := &kgo.Record{Topic: "bystander", Value: noise(40_000)}
	if err := g.bystander.ProduceSync(ctx, record).FirstErr(); err != nil {
		return fmt.Errorf("producing: %w", err)
	}
	fetch := fetchFrom("bystander", 1)
	fetch.Topics[0].TopicID, fetch.Topics[0].Partitions[0].FetchOffset = g.topicIDs["bystander"], record.Offset
	if fetched, err := fetch.RequestWith(ctx, g.bystander.SeedBrokers()[0]); err != nil || len(fetched.Topics[0].Partitions[0].RecordBatches) == 0 {
		return errors.Join(fmt.Errorf("fetching: %+v", fetched), err)
	}
	for _, request := range []kmsg.Request{new(kmsg.MetadataRequest), &kmsg.OffsetFetchRequest{Group: "bystander"}} {
		if _, err := g.bystander.Request(ctx, request); err != nil {
			return fmt.Errorf("%s: %w", kmsg.NameForKey(request.Key()), err)
		}
	}
	request, _ := http.NewRequestWithContext(ctx, http.MethodGet, "http://"+g.httpAddress+"/api/v1/topics/bystander", nil)
	response, err := http.DefaultClient.Do(request)
	if err != nil {
		return err
	}
	defer response.Body.Close()
	if body, err := io.ReadAll(response.Body); err != nil || response.StatusCode != http.StatusOK {
		return errors.Join(fmt.Errorf("HTTP: %s %s", response.Status, body), err)
	}
	return nil
}

// flood runs a client on each of many connections. The bystander must be served meanwhile, and
// the broker must stay within its memory. Clients that stall do so until the bystander has been
// served for stallTime.
func (g *target) flood(name, address string, stallTime time.Duration, client func(index int, socket net.Conn)) {
	g.t.Helper()
	// This starts the measure of the peak afresh.
	harness.Must(g.t, os.WriteFile(fmt.Sprintf("/proc/%d/clear_refs", g.PID()), []byte("5"), 0))
	var clients sync.WaitGroup
	var sockets []net.Conn
	began := time.Now()
	for index := range floodConnections {
		socket := g.dial(address)
		sockets = append(sockets, socket)
		clients.Go(func() { client(index, socket) })
	}
	done := make(chan struct{})
	go func() {
		clients.Wait()
		close(done)
	}()
	for isOver := false; !isOver; {
		if err := g.serveBystander(); err != nil {
			g.t.Fatalf("during %s another client failed: %v", name, err)
		}
		select {
		case <-done:
			isOver = time.Since(began) >= stallTime
		default:
			isOver = stallTime > 0 && time.Since(began) >= stallTime
		}
		if !isOver {
			<-time.After(10 * time.Millisecond)
		}
	}
	for _, socket := range sockets {
		_ = socket.(*net.TCPConn).SetLinger(0)
		_ = socket.Close()
	}
	<-done
	peak := procField(g.t, g.Broker, "status", "VmHWM") << 10
	if g.peakBytes = max(g.peakBytes, peak); peak >= g.limitBytes {
		g.t.Errorf("%s took RSS to %.1f MiB", name, float64(peak)/mebibyte)
	}
	g.t.Logf("%-60s %5.1f MiB in %v", name, float64(peak)/mebibyte, time.Since(began).Round(time.Millisecond))
}

func (g *target) dial(address string) net.Conn {
	g.t.Helper()
	socket, err := new(net.Dialer).DialContext(g.t.Context(), "tcp", address)
	harness.Must(g.t, err)
	harness.Must(g.t, socket.SetDeadline(time.Now().Add(harness.WaitTimeout)))
	return socket
}

// exchange sends a frame on a new connection, and waits for the response, which it returns if asked to keep it.
func (g *target) exchange(frame []byte, keep bool) ([]byte, error) {
	socket := g.dial(g.Address)
	defer socket.Close()
	var response bytes.Buffer
	sink := io.Discard
	if keep {
		sink = &response
	}
	err := roundTrip(socket, frame, sink)
	return response.Bytes(), err
}

func roundTrip(socket net.Conn, frame []byte, sink io.Writer) error {
	var size uint32
	if _, err := socket.Write(frame); err != nil {
		return err
	}
	if err := binary.Read(socket, binary.BigEndian, &size); err != nil {
		return err
	}
	_, err := io.CopyN(sink, socket, int64(size))
	return err
}

// stall is a slow sender, which keeps back the end of its message, or a slow reader, which sends many and reads nothing.
func stall(socket net.Conn, message []byte, isSender bool) {
	if isSender {
		_, _ = socket.Write(message[:len(message)-1])
		return
	}
	_ = socket.(*net.TCPConn).SetReadBuffer(4096)
	for range 20 {
		if _, err := socket.Write(message); err != nil {
			return
		}
	}
}

func frameOf(request kmsg.Request) []byte {
	return kmsg.NewRequestFormatter(kmsg.FormatterClientID("flood")).AppendRequest(nil, request, 1)
}

const produceVersion = 11

func produceTo(topic string, batches ...[]byte) *kmsg.ProduceRequest {
	request := &kmsg.ProduceRequest{Version: produceVersion, Acks: -1, TimeoutMillis: 30_000, Topics: []kmsg.ProduceRequestTopic{{Topic: topic}}}
	for _, records := range batches {
		request.Topics[0].Partitions = append(request.Topics[0].Partitions, kmsg.ProduceRequestTopicPartition{Records: records})
	}
	return request
}

func fetchFrom(topic string, partitions int32) *kmsg.FetchRequest {
	request := kmsg.NewPtrFetchRequest()
	request.Version, request.Topics = 12, []kmsg.FetchRequestTopic{{Topic: topic}}
	for index := range partitions {
		partition := kmsg.NewFetchRequestTopicPartition()
		partition.Partition, partition.PartitionMaxBytes = index, 50*mebibyte
		request.Topics[0].Partitions = append(request.Topics[0].Partitions, partition)
	}
	return request
}

func batchOf(codec batch.Codec, count int, record batch.Record) []byte {
	header := batch.Plain()
	header.Codec, record.Timestamp = codec, time.Now().UnixMilli()
	var builder batch.Builder
	builder.Reset(header)
	for range count {
		builder.Add(record)
	}
	return builder.Finish()
}

// zstdBomb returns a batch of a few KB, with records of nearly 1 MiB and the largest window that 64 MiB allows.
func zstdBomb(count int) []byte {
	encoder, _ := zstd.NewWriter(nil, zstd.WithWindowSize(8*mebibyte), zstd.WithSingleSegment(false))
	return recompress(count, batch.Zstd, func(records []byte) []byte { return encoder.EncodeAll(records, nil) })
}

// recompress returns a batch with records of nearly 1 MiB, as another compressor than the broker's own would write it.
func recompress(count int, codec batch.Codec, compress func([]byte) []byte) []byte {
	const lengthAt, checksumAt, attributesAt = 8, 17, 21
	plain := batchOf(batch.Uncompressed, count, batch.Record{Value: make([]byte, mebibyte-100)})
	b := slices.Concat(plain[:batch.HeaderSize], compress(plain[batch.HeaderSize:]))
	binary.BigEndian.PutUint32(b[lengthAt:], uint32(len(b)-lengthAt-4))
	binary.BigEndian.PutUint16(b[attributesAt:], uint16(codec))
	binary.BigEndian.PutUint32(b[checksumAt:], crc32.Checksum(b[attributesAt:], crc32.MakeTable(crc32.Castagnoli)))
	return b
}
