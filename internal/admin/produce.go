package admin

import (
	"bytes"
	"cmp"
	"context"
	"errors"
	"math/rand/v2"
	"slices"
	"strconv"
	"strings"
	"sync"
	"time"

	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kgo"
	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/minnow/minnow/internal/config"
	"github.com/minnow/minnow/internal/registry"
	"github.com/minnow/minnow/internal/testcluster/seed"
	"github.com/minnow/minnow/protocol"
)

const (
	// MaxRecordBytes bounds a record, whatever its topic allows.
	MaxRecordBytes = 64 << 20
	// defaultBatchBytes is Kafka's default for max.message.bytes.
	defaultBatchBytes = 1<<20 + 12
	// defaultRetention is Kafka's default for retention.ms.
	defaultRetention = 7 * 24 * time.Hour
	// batchOverheadBytes is room for the framing of a batch and of its one record, and headerOverheadBytes
	// is room for the framing of a header.
	batchOverheadBytes  = 96
	headerOverheadBytes = 8
	// stickyBytes is how much data without keys goes to one partition before the next is used
	// (KIP-794). This keeps batches large, and a short file in order.
	stickyBytes = 256 << 10
	// bufferBytes bounds the records that await their acknowledgement.
	bufferBytes = 32 << 20
	// stallTimeouts is how many client timeouts a Producer waits for an acknowledgement before it
	// fails. By default that is long enough for Kafka to replace a dead leader.
	stallTimeouts = 3
)

// Receipt tells where a record was written.
type Receipt struct {
	Partition int32 `json:"partition"`
	Offset    int64 `json:"offset"`
	// Timestamp is in Unix milliseconds.
	Timestamp int64 `json:"timestamp"`
}

// Producer writes to one topic, idempotently and with acks=all. One goroutine at
// a time may use it.
type Producer struct {
	// AllowsExpired makes Check accept a record that is already past the topic's retention.
	AllowsExpired bool
	// CompressesLarge allows a record that exceeds max.message.bytes but fits once it is
	// compressed. Such a record is written in a batch of its own.
	CompressesLarge bool

	client     *Client
	kafka      *kgo.Client
	closing    sync.Once
	topic      kmsg.MetadataResponseTopic
	batchBytes int
	needsKeys  bool
	// validator is nil unless the topic validates schemas, and this user can check them too.
	validator  *registry.Validator
	validation config.SchemaValidation
	// storesUncompressed is set if the broker would undo any compression.
	storesUncompressed bool
	// retentionMillis is negative if the topic does not delete records by their producer's timestamps.
	retentionMillis int64
	byKey           kgo.TopicPartitioner
	// online lists the partitions that have a leader. Records without a key rotate among them.
	online       []protocol.TopicPartition
	keylessBytes int64

	// kgo's own delivery timeout counts from a record's timestamp, which may be old. So the
	// Producer has its own timer, which runs while records are pending and restarts with each response.
	mutex      sync.Mutex
	pending    int
	stallTimer *time.Timer
	stalled    bool
	// fullBrokers returns the brokers whose disks were full when the Producer timed out.
	fullBrokers func() []int32
}

// NewProducer returns a Producer for a topic that exists.
func (c *Client) NewProducer(ctx context.Context, name string, opts ...kgo.Opt) (*Producer, error) {
	topic, err := c.userTopic(ctx, name)
	if err != nil {
		return nil, err
	}
	p := &Producer{client: c, topic: topic, batchBytes: defaultBatchBytes, byKey: kgo.StickyKeyPartitioner(nil).ForTopic(name), online: ledPartitions(topic)}
	if len(p.online) == 0 {
		return nil, errorf(Unavailable, "no partition of topic %q has a leader", name).withCode(kerr.LeaderNotAvailable.Message)
	}
	p.fullBrokers = sync.OnceValue(func() []int32 { return c.fullBrokers(context.WithoutCancel(ctx)) })
	p.keylessBytes = rand.Int64N(int64(len(p.online))) * stickyBytes
	// A user with WRITE may lack DESCRIBE_CONFIGS. The defaults then apply here, and the broker makes the final check.
	described, _ := c.describeConfigs(ctx, kmsg.ConfigResourceTypeTopic, []string{name})
	p.applyConfigs(described[name])
	const smallestBatchBytes = 512 // the least that kgo accepts
	p.kafka, err = c.newKafkaClient(append([]kgo.Opt{
		kgo.DefaultProduceTopic(name),
		kgo.RecordPartitioner(kgo.ManualPartitioner()),
		kgo.ProducerBatchCompression(kgo.NoCompression()),
		kgo.ProducerBatchMaxBytes(int32(max(p.batchBytes, smallestBatchBytes))),
		kgo.MaxBufferedBytes(max(bufferBytes, 2*p.batchBytes)),
		kgo.MaxBufferedRecords(100_000),
		kgo.ProducerLinger(0),
		kgo.ProduceRequestTimeout(c.timeout),
	}, opts...)...)
	return p, err
}

// applyConfigs records the topic's limits, using Kafka's defaults for any config that is missing.
func (p *Producer) applyConfigs(configs []Config) {
	topic := config.Topic{Delete: true, RetentionMillis: defaultRetention.Milliseconds()}
	values := make(map[string]string)
	for _, c := range configs {
		value := stringOf(c.Value)
		values[c.Name] = value
		number, err := strconv.ParseInt(value, 10, 64)
		switch {
		case c.Name == cleanupPolicy:
			p.needsKeys, topic.Delete = isCompacted(value), strings.Contains(value, "delete")
		case c.Name == "message.timestamp.type":
			topic.Batch.LogAppendTime = value == "LogAppendTime"
		case c.Name == "compression.type":
			p.storesUncompressed = value == "uncompressed"
		case c.Name == "retention.ms" && err == nil:
			topic.RetentionMillis = number
		case c.Name == "max.message.bytes" && err == nil:
			p.batchBytes = int(min(number, MaxRecordBytes))
		}
	}
	p.retentionMillis = seed.RetentionOf(&topic)
	p.validation = config.SchemaValidationOf(values)
	if p.validation.IsOn() && !p.client.registry.IsExternal {
		p.validator = registry.NewValidator(p.client.registry.Client)
	}
}

// codecFor returns the compression with which a record fits max.message.bytes. It prefers
// none, then gzip, which every consumer can read, and then zstd.
func (p *Producer) codecFor(record *kgo.Record) (codec kgo.CompressionCodec, fits bool) {
	room := p.batchBytes - batchOverheadBytes - headerOverheadBytes*len(record.Headers)
	if size := sizeOf(record); size <= room || size > MaxRecordBytes || !p.CompressesLarge || p.storesUncompressed {
		return kgo.NoCompression(), size <= room
	}
	parts := [][]byte{record.Key, record.Value}
	for _, header := range record.Headers {
		parts = append(parts, []byte(header.Key), header.Value)
	}
	content := slices.Concat(parts...)
	for _, codec := range []kgo.CompressionCodec{kgo.GzipCompression(), kgo.ZstdCompression()} {
		compressor, _ := kgo.DefaultCompressor(codec) // It fails only for an unknown codec.
		if compressed, used := compressor.Compress(new(bytes.Buffer), content); used > kgo.CodecNone && len(compressed) <= room {
			return codec, true
		}
	}
	return kgo.NoCompression(), false
}

// sendCompressed writes one large record, after all records that were sent before it. It needs
// a client of its own, because kgo applies its batch limit before it compresses.
func (p *Producer) sendCompressed(ctx context.Context, record *kgo.Record, codec kgo.CompressionCodec) error {
	if err := p.kafka.Flush(ctx); err != nil {
		return err
	}
	kafka, err := kgo.NewClient(slices.Concat(p.kafka.Opts(), []kgo.Opt{
		kgo.ProducerBatchCompression(codec), kgo.ProducerBatchMaxBytes(MaxRecordBytes + fetchBytes), kgo.MaxBufferedBytes(2 * MaxRecordBytes),
	})...)
	if err != nil {
		return err
	}
	closeClient := sync.OnceFunc(kafka.Close)
	defer closeClient()
	defer time.AfterFunc(stallTimeouts*p.client.timeout, closeClient).Stop()
	err = kafka.ProduceSync(ctx, record).FirstErr()
	if errors.Is(err, kgo.ErrClientClosed) {
		return p.explainStall(record.Partition)
	}
	return err
}

// Check returns an error if the topic is known to refuse a record, or to delete it at once.
func (p *Producer) Check(record *kgo.Record) error {
	name := stringOf(p.topic.Topic)
	if _, fits := p.codecFor(record); !fits {
		return errorf(Invalid, "a record of %d bytes does not fit, with its framing, in the %d bytes of max.message.bytes of topic %q", sizeOf(record), p.batchBytes, name).
			withCode(kerr.MessageTooLarge.Message)
	}
	if p.needsKeys && record.Key == nil {
		return errorf(Invalid, "the record has no key, which the compacted topic %q needs", name).withCode(kerr.InvalidRecord.Message)
	}
	if err := p.checkSchemas(record); err != nil {
		return errorf(Invalid, "topic %q validates schemas, and would refuse the record: %v", name, err).withCode(kerr.InvalidRecord.Message)
	}
	if !p.AllowsExpired && !record.Timestamp.IsZero() {
		if err := seed.CheckRetention(record.Timestamp.UnixMilli(), p.retentionMillis, time.Now(), "pass --allow-expired (allowExpired over HTTP)"); err != nil {
			return errorf(Invalid, "%v", err).withCode(kerr.InvalidTimestamp.Message)
		}
	}
	if record.Partition == AnyPartition {
		return nil
	}
	return checkPartition(name, record.Partition, len(p.topic.Partitions))
}

// checkSchemas does what the broker's schema validation will do. The broker refuses a whole batch, and
// kgo passes on neither its reason nor which record it blames.
func (p *Producer) checkSchemas(record *kgo.Record) error {
	if p.validator == nil {
		return nil
	}
	err := p.validator.CheckRecord(context.Background(), stringOf(p.topic.Topic), &p.validation, record.Key, record.Value, func(name string) []byte {
		return lastHeader(record, name)
	})
	if err != nil && registry.CodeOf(err) != registry.InvalidSchema {
		p.validator = nil // The broker has the last word.
		return nil
	}
	return err
}

// Send queues a record that has passed Check, waiting while the queue is full.
// Calls of done come one at a time, usually from another goroutine.
func (p *Producer) Send(ctx context.Context, record *kgo.Record, done func(*kgo.Record, error)) {
	switch {
	case record.Partition != AnyPartition:
	case record.Key != nil:
		record.Partition = int32(p.byKey.Partition(record, len(p.topic.Partitions)))
	default:
		record.Partition = p.online[p.keylessBytes/stickyBytes%int64(len(p.online))].Partition
		p.keylessBytes += int64(sizeOf(record) + headerOverheadBytes)
	}
	finish := func(err error) {
		done(record, p.client.failure(asTopicDenial(err), "", "write to partition %d of %q", record.Partition, stringOf(p.topic.Topic)))
	}
	if codec, _ := p.codecFor(record); codec != kgo.NoCompression() {
		finish(p.sendCompressed(ctx, record, codec))
		return
	}
	p.addPending(1)
	p.kafka.Produce(ctx, record, func(record *kgo.Record, err error) {
		if stalled := p.addPending(-1); stalled && err != nil {
			err = p.explainStall(record.Partition)
		}
		finish(err)
	})
}

// explainStall finds out why no acknowledgement came. kgo does not report an error that it keeps retrying.
func (p *Producer) explainStall(partition int32) error {
	if !p.client.dials.isQuiet(p.client.timeout) {
		return context.DeadlineExceeded // Explain replaces this with the connection's error.
	}
	for _, id := range p.fullBrokers() {
		if slices.ContainsFunc(p.topic.Partitions, func(other kmsg.MetadataResponseTopicPartition) bool {
			return other.Partition == partition && slices.Contains(other.Replicas, id)
		}) {
			return errorf(Unavailable, "the disk of broker %d, or its disk budget, is full", id).withCode(CodeDiskFull)
		}
	}
	return errorf(Unavailable, "no acknowledgement came within %v", stallTimeouts*p.client.timeout).withCode(CodeNoAnswer)
}

// addPending adds to the number of pending records and updates the stall timer. It reports
// whether the Producer has timed out.
func (p *Producer) addPending(change int) (stalled bool) {
	p.mutex.Lock()
	defer p.mutex.Unlock()
	timeout := stallTimeouts * p.client.timeout
	p.pending += change
	switch {
	case p.stallTimer == nil:
		p.stallTimer = time.AfterFunc(timeout, p.onStall)
	case p.pending == 0:
		p.stallTimer.Stop()
	case change < 0 || p.pending == 1:
		p.stallTimer.Reset(timeout)
	}
	return p.stalled
}

func (p *Producer) onStall() {
	p.mutex.Lock()
	p.stalled = true
	p.mutex.Unlock()
	p.Close()
}

// Flush waits until done has been called for every record.
func (p *Producer) Flush(ctx context.Context) error { return p.client.Explain(p.kafka.Flush(ctx)) }

// Close fails the records that are still queued.
func (p *Producer) Close() { p.closing.Do(p.kafka.Close) }

// ProduceOptions has the options of Produce.
type ProduceOptions struct {
	// AllowExpired lets records be written whose timestamps are already past the topic's retention.
	AllowExpired bool `json:"allowExpired,omitempty"`
	// KeySchema, if present, says that each key is JSON, which is encoded with this schema.
	KeySchema *SchemaChoice `json:"keySchema,omitempty"`
	// ValueSchema, if present, says that each value is JSON, which is encoded with this schema.
	ValueSchema *SchemaChoice `json:"valueSchema,omitempty"`
}

// Produce writes a few records, and returns a receipt for each. It checks them
// all before it writes any.
func (c *Client) Produce(ctx context.Context, topic string, records []NewRecord, options ProduceOptions) ([]Receipt, error) {
	producer, err := c.NewProducer(ctx, topic)
	if err != nil {
		return nil, err
	}
	defer producer.Close()
	producer.AllowsExpired, producer.CompressesLarge = options.AllowExpired, true
	encoder, err := c.NewEncoder(ctx, topic, options.KeySchema, options.ValueSchema)
	if err != nil {
		return nil, err
	}
	decoded, grownBytes := make([]*kgo.Record, len(records)), 0
	for i, record := range records {
		decoded[i], err = record.Decode()
		if err == nil {
			grownBytes -= sizeOf(decoded[i])
			err = encoder.Encode(decoded[i])
			grownBytes += sizeOf(decoded[i])
		}
		if err == nil && grownBytes > c.pageBytes() {
			err = errorf(Invalid, "the schema's defaults add more than %d bytes to the records: send fewer at once", c.pageBytes())
		}
		if err == nil {
			err = producer.Check(decoded[i])
		}
		if err != nil {
			return nil, c.failure(err, "", "write record %d", i+1)
		}
	}
	receipts := make([]Receipt, len(records))
	var failed error
	for i, record := range decoded {
		producer.Send(ctx, record, func(record *kgo.Record, err error) {
			receipts[i], failed = Receipt{record.Partition, record.Offset, record.Timestamp.UnixMilli()}, cmp.Or(failed, err)
		})
	}
	if err := producer.Flush(ctx); err != nil {
		return nil, err
	}
	return receipts, failed
}
