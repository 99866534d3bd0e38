package clients

import (
	"testing"

	"github.com/segmentio/kafka-go"

	"github.com/minnow/minnow/integration/harness"
)

// segmentio drives segmentio/kafka-go, whose Writer uses acks=0 by default.
type segmentio struct{}

func (segmentio) produce(t *testing.T, broker, topic, codec string, records []record) {
	t.Helper()
	// The default transport is shared, and would keep connections across a restart of the broker.
	transport := &kafka.Transport{}
	defer transport.CloseIdleConnections()
	writer := &kafka.Writer{Addr: kafka.TCP(broker), Topic: topic, Transport: transport}
	harness.Must(t, writer.Compression.UnmarshalText([]byte(codec)))

	var messages []kafka.Message
	for _, r := range records {
		message := kafka.Message{Key: bytesOf(r.Key), Value: bytesOf(r.Value)}
		for _, header := range r.Headers {
			message.Headers = append(message.Headers, kafka.Header{Key: header[0], Value: []byte(header[1])})
		}
		messages = append(messages, message)
	}
	harness.Must(t, writer.WriteMessages(harness.Context(t), messages...))
	harness.Must(t, writer.Close())
}

func (segmentio) consume(t *testing.T, broker string, want subscription) []record {
	t.Helper()
	config := kafka.ReaderConfig{Brokers: []string{broker}, GroupID: want.group, GroupTopics: want.topics}
	if want.readCommitted {
		config.IsolationLevel = kafka.ReadCommitted
	}
	reader := kafka.NewReader(config)
	defer func() { harness.Must(t, reader.Close()) }()

	ctx := harness.Context(t)
	var messages []kafka.Message
	var records []record
	for range want.count {
		m, err := reader.FetchMessage(ctx)
		harness.Must(t, err)
		r := record{position: position{m.Topic, int32(m.Partition), m.Offset}, Key: textOf(m.Key), Value: textOf(m.Value)}
		for _, header := range m.Headers {
			r.Headers = append(r.Headers, [2]string{header.Key, string(header.Value)})
		}
		messages, records = append(messages, m), append(records, r)
	}
	harness.Must(t, reader.CommitMessages(ctx, messages...))
	return records
}
