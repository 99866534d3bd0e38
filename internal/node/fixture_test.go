package node

import (
	"bytes"
	"context"
	"encoding/binary"
	"errors"
	"io"
	"log/slog"
	"maps"
	"net"
	"sync"
	"testing"
	"time"

	"github.com/twmb/franz-go/pkg/kgo"
	"github.com/twmb/franz-go/pkg/kmsg"
	"go.uber.org/goleak"

	"github.com/minnow/minnow/internal/config"
	"github.com/minnow/minnow/protocol/batch"
	"github.com/minnow/minnow/protocol/errcode"
)

// patience bounds every wait for something that should happen.
const patience = time.Minute

func TestMain(m *testing.M) { goleak.VerifyTestMain(m) }

// testBroker is a broker on a free port that is closed with its test.
type testBroker struct {
	*Node
	t        testing.TB
	settings map[string]string
	storage  storageOpener
	log      *logBuffer
	// network has the Listen and Dial to start with.
	network Options
}

// startBroker starts a broker on a real disk. Each of settings is a key and its value.
func startBroker(t testing.TB, settings ...string) *testBroker {
	t.Helper()
	return startBrokerOn(t, openDisk, append([]string{"log.dirs", t.TempDir()}, settings...)...)
}

func startBrokerOn(t testing.TB, storage storageOpener, settings ...string) *testBroker {
	t.Helper()
	b := &testBroker{t: t, storage: storage, log: &logBuffer{}, settings: settingsOf(settings...)}
	b.start()
	return b
}

func settingsOf(pairs ...string) map[string]string {
	settings := map[string]string{"listeners": "PLAINTEXT://127.0.0.1:0"}
	for i := 0; i < len(pairs); i += 2 {
		settings[pairs[i]] = pairs[i+1]
	}
	return settings
}

func (b *testBroker) start() {
	b.t.Helper()
	if err := b.tryStart(); err != nil {
		b.t.Fatal(err)
	}
}

func (b *testBroker) tryStart() error {
	ctx, cancel := context.WithTimeout(b.t.Context(), patience)
	defer cancel()
	options := b.network
	options.Logger = slog.New(slog.NewTextHandler(b.log, nil))
	started, err := startWith(ctx, b.settings, options, b.storage)
	if err != nil {
		return err
	}
	b.Node = started
	b.t.Cleanup(func() {
		_ = started.Close()
		if b.t.Failed() {
			b.t.Log(b.log.String())
		}
	})
	return nil
}

func startWith(ctx context.Context, settings map[string]string, options Options, storage storageOpener) (_ *Node, err error) {
	if options.Settings, err = config.Resolve(config.Layer{Values: settings}); err != nil {
		return nil, err
	}
	return start(ctx, options, storage)
}

// restart closes the broker and starts it again, on the same port and data.
func (b *testBroker) restart() {
	b.t.Helper()
	if err := b.Close(); err != nil {
		b.t.Fatal(err)
	}
	b.settings = maps.Clone(b.settings)
	b.settings["minnow.listen"] = b.Addr()
	b.start()
}

// client returns a franz-go client that is closed with the test.
func (b *testBroker) client(options ...kgo.Opt) *kgo.Client {
	b.t.Helper()
	client, err := kgo.NewClient(append([]kgo.Opt{
		kgo.SeedBrokers(b.Addr()),
		kgo.MetadataMinAge(10 * time.Millisecond),
		kgo.RetryBackoffFn(func(int) time.Duration { return 10 * time.Millisecond }),
	}, options...)...)
	if err != nil {
		b.t.Fatal(err)
	}
	b.t.Cleanup(client.Close)
	return client
}

// consume returns the next count records of a client.
func consume(t testing.TB, client *kgo.Client, count int) []*kgo.Record {
	t.Helper()
	ctx, cancel := context.WithTimeout(t.Context(), patience)
	defer cancel()
	var records []*kgo.Record
	for len(records) < count {
		fetches := client.PollRecords(ctx, count-len(records))
		fetches.EachError(func(_ string, _ int32, err error) {
			// A group member tells of heartbeats that fell into a restart, and carries on.
			if dial, ok := errors.AsType[*net.OpError](err); !ok || dial.Op != "dial" {
				t.Fatalf("after %d of %d records: %v", len(records), count, err)
			}
		})
		records = append(records, fetches.Records()...)
	}
	return records
}

// eventually waits for what the broker does in its own time.
func eventually(t testing.TB, what string, holds func() bool) {
	t.Helper()
	poll, deadline := time.Tick(2*time.Millisecond), time.After(patience)
	for !holds() {
		select {
		case <-poll:
		case <-deadline:
			t.Fatalf("gave up waiting until %s", what)
		}
	}
}

type logBuffer struct {
	mu     sync.Mutex
	buffer bytes.Buffer
}

func (l *logBuffer) Write(line []byte) (int, error) {
	l.mu.Lock()
	defer l.mu.Unlock()
	return l.buffer.Write(line)
}

func (l *logBuffer) String() string {
	l.mu.Lock()
	defer l.mu.Unlock()
	return l.buffer.String()
}

// wire is a connection that sends each request at exactly its own version.
type wire struct {
	net.Conn
	t              testing.TB
	sent, received int32
}

func (b *testBroker) dial() *wire {
	b.t.Helper()
	return dial(b.t, b.Addr())
}

func dial(t testing.TB, address string) *wire {
	t.Helper()
	socket, err := new(net.Dialer).DialContext(t.Context(), "tcp", address)
	if err != nil {
		t.Fatal(err)
	}
	t.Cleanup(func() { _ = socket.Close() })
	_ = socket.SetDeadline(time.Now().Add(patience))
	return &wire{Conn: socket, t: t}
}

func (w *wire) send(requests ...kmsg.Request) {
	w.t.Helper()
	var frames []byte
	for _, request := range requests {
		w.sent++
		frames = append(frames, kmsg.NewRequestFormatter(kmsg.FormatterClientID("test")).AppendRequest(nil, request, w.sent)...)
	}
	if _, err := w.Write(frames); err != nil {
		w.t.Fatal(err)
	}
}

// receive reads the response to the oldest request that has none yet.
func (w *wire) receive(request kmsg.Request) (kmsg.Response, error) {
	w.t.Helper()
	var size [4]byte
	if _, err := io.ReadFull(w, size[:]); err != nil {
		return nil, err
	}
	frame := make([]byte, binary.BigEndian.Uint32(size[:]))
	if _, err := io.ReadFull(w, frame); err != nil {
		return nil, err
	}
	if w.received++; int32(binary.BigEndian.Uint32(frame)) != w.received {
		w.t.Fatalf("response %d came in place of %d", binary.BigEndian.Uint32(frame), w.received)
	}
	response, body := request.ResponseKind(), frame[4:]
	if response.IsFlexible() && response.Key() != kmsg.ApiVersions.Int16() {
		body = body[1:]
	}
	return response, response.ReadFrom(body)
}

// answer is receive for a response that must come.
func answer[Response kmsg.Response](w *wire, request kmsg.Request) Response {
	w.t.Helper()
	response, err := w.receive(request)
	if err != nil {
		w.t.Fatalf("%s v%d: %v", kmsg.NameForKey(request.Key()), request.GetVersion(), err)
	}
	return response.(Response)
}

// ask sends a request and returns its response.
func ask[Response kmsg.Response](w *wire, request kmsg.Request) Response {
	w.t.Helper()
	w.send(request)
	return answer[Response](w, request)
}

func (w *wire) wantClosed() {
	w.t.Helper()
	if count, err := w.Read(make([]byte, 1)); count > 0 || isTimeout(err) {
		w.t.Fatalf("the connection is still open: %d bytes, %v", count, err)
	}
}

func isTimeout(err error) bool {
	timeout, ok := err.(interface{ Timeout() bool })
	return ok && timeout.Timeout()
}

func wantCode(t testing.TB, got, want int16) {
	t.Helper()
	if got != want {
		t.Fatalf("got %s, want %s", errcode.Name(got), errcode.Name(want))
	}
}

// batchOf returns a batch with a record for each value.
func batchOf(header batch.Header, values ...string) []byte {
	var builder batch.Builder
	builder.Reset(header)
	for _, value := range values {
		builder.Add(batch.Record{Timestamp: time.Now().UnixMilli(), Value: []byte(value)})
	}
	return builder.Finish()
}

// valuesOf returns the values in a run of batches.
func valuesOf(t testing.TB, batches []byte) []string {
	t.Helper()
	var values []string
	for len(batches) > 0 {
		next, rest, err := batch.Next(batches)
		if err == nil {
			err = batch.Scan(next, func(record *batch.Record) bool {
				values = append(values, string(record.Value))
				return true
			})
		}
		if err != nil {
			t.Fatal(err)
		}
		batches = rest
	}
	return values
}

func produceRequest(topic string, partition int32, records []byte) *kmsg.ProduceRequest {
	return &kmsg.ProduceRequest{Version: 11, Acks: -1, TimeoutMillis: 30_000, Topics: []kmsg.ProduceRequestTopic{
		{Topic: topic, Partitions: []kmsg.ProduceRequestTopicPartition{{Partition: partition, Records: records}}},
	}}
}

// produce sends one batch and returns its result.
func (w *wire) produce(topic string, partition int32, records []byte) kmsg.ProduceResponseTopicPartition {
	w.t.Helper()
	return ask[*kmsg.ProduceResponse](w, produceRequest(topic, partition, records)).Topics[0].Partitions[0]
}

// mustProduce appends one plain batch.
func (w *wire) mustProduce(topic string, partition int32, values ...string) {
	w.t.Helper()
	wantCode(w.t, w.produce(topic, partition, batchOf(batch.Plain(), values...)).ErrorCode, errcode.None)
}

// fetchRequest asks for a topic's first partitions, from an offset for each.
func fetchRequest(topic string, offsets ...int64) *kmsg.FetchRequest {
	request := kmsg.NewPtrFetchRequest()
	request.Version, request.MinBytes = 12, 1
	request.Topics = []kmsg.FetchRequestTopic{{Topic: topic}}
	for index, offset := range offsets {
		partition := kmsg.NewFetchRequestTopicPartition()
		partition.Partition, partition.FetchOffset, partition.PartitionMaxBytes = int32(index), offset, 1<<20
		request.Topics[0].Partitions = append(request.Topics[0].Partitions, partition)
	}
	return request
}

// fetch returns the results of a request for one topic.
func (w *wire) fetch(request *kmsg.FetchRequest) []kmsg.FetchResponseTopicPartition {
	w.t.Helper()
	return ask[*kmsg.FetchResponse](w, request).Topics[0].Partitions
}

func metadataRequest(version int16, names ...string) *kmsg.MetadataRequest {
	request := &kmsg.MetadataRequest{Version: version}
	for _, name := range names {
		request.Topics = append(request.Topics, kmsg.MetadataRequestTopic{Topic: &name})
	}
	return request
}
