package clients

import (
	"testing"

	"github.com/twmb/franz-go/pkg/kgo"

	"github.com/minnow/minnow/integration/harness"
)

// franz drives franz-go.
type franz struct{}

func (franz) produce(t *testing.T, broker, topic, codec string, records []record) {
	t.Helper()
	client, err := kgo.NewClient(kgo.SeedBrokers(broker), kgo.ProducerBatchCompression(map[string]kgo.CompressionCodec{
		"none":   kgo.NoCompression(),
		"gzip":   kgo.GzipCompression(),
		"snappy": kgo.SnappyCompression(),
		"lz4":    kgo.Lz4Compression(),
		"zstd":   kgo.ZstdCompression(),
	}[codec]))
	harness.Must(t, err)
	defer client.Close()

	var messages []*kgo.Record
	for _, r := range records {
		message := &kgo.Record{Topic: topic, Key: bytesOf(r.Key), Value: bytesOf(r.Value)}
		for _, header := range r.Headers {
			message.Headers = append(message.Headers, kgo.RecordHeader{Key: header[0], Value: []byte(header[1])})
		}
		messages = append(messages, message)
	}
	harness.Must(t, client.ProduceSync(harness.Context(t), messages...).FirstErr())
}

func (f franz) consume(t *testing.T, broker string, want subscription) []record {
	t.Helper()
	options := []kgo.Opt{kgo.SeedBrokers(broker), kgo.ConsumerGroup(want.group), kgo.ConsumeTopics(want.topics...)}
	if want.readCommitted {
		options = append(options, kgo.FetchIsolationLevel(kgo.ReadCommitted()))
	}
	if want.consumerProtocol {
		options = append(options, kgo.ServerSideBalancer())
	}
	client, err := kgo.NewClient(options...)
	harness.Must(t, err)
	defer client.Close()

	ctx := harness.Context(t)
	var records []record
	for len(records) < want.count {
		fetches := client.PollFetches(ctx)
		harness.Must(t, fetches.Err())
		records = append(records, f.records(fetches.Records())...)
	}
	harness.Must(t, client.CommitUncommittedOffsets(ctx))
	return records
}

func (franz) records(messages []*kgo.Record) (records []record) {
	for _, m := range messages {
		r := record{position: position{m.Topic, m.Partition, m.Offset}, Key: textOf(m.Key), Value: textOf(m.Value)}
		for _, header := range m.Headers {
			r.Headers = append(r.Headers, [2]string{header.Key, string(header.Value)})
		}
		records = append(records, r)
	}
	return records
}
