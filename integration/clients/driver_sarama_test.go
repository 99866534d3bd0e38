package clients

import (
	"context"
	"errors"
	"sync"
	"testing"

	"github.com/IBM/sarama"

	"github.com/minnow/minnow/integration/harness"
)

// ibm drives IBM/sarama.
type ibm struct{}

func (i ibm) produce(t *testing.T, broker, topic, codec string, records []record) {
	t.Helper()
	config := sarama.NewConfig()
	config.Producer.Return.Successes = true
	harness.Must(t, config.Producer.Compression.UnmarshalText([]byte(codec)))
	producer, err := sarama.NewSyncProducer([]string{broker}, config)
	harness.Must(t, err)

	var messages []*sarama.ProducerMessage
	for _, r := range records {
		r.Topic = topic
		messages = append(messages, i.message(r))
	}
	harness.Must(t, errors.Join(producer.SendMessages(messages), producer.Close()))
}

func (ibm) message(r record) *sarama.ProducerMessage {
	message := &sarama.ProducerMessage{Topic: r.Topic}
	if r.Key != nil {
		message.Key = sarama.ByteEncoder(bytesOf(r.Key))
	}
	if r.Value != nil {
		message.Value = sarama.ByteEncoder(bytesOf(r.Value))
	}
	for _, header := range r.Headers {
		message.Headers = append(message.Headers, sarama.RecordHeader{Key: []byte(header[0]), Value: []byte(header[1])})
	}
	return message
}

func (ibm) consume(t *testing.T, broker string, want subscription) []record {
	t.Helper()
	config := sarama.NewConfig()
	config.Consumer.Offsets.Initial = sarama.OffsetOldest
	if want.readCommitted {
		config.Consumer.IsolationLevel = sarama.ReadCommitted
	}
	group, err := sarama.NewConsumerGroup([]string{broker}, want.group, config)
	harness.Must(t, err)
	defer func() { harness.Must(t, group.Close()) }()

	// A session commits what was marked when it ends.
	ctx, done := context.WithCancel(harness.Context(t))
	defer done()
	handler := &saramaHandler{count: want.count, done: done}
	for ctx.Err() == nil {
		harness.Must(t, group.Consume(ctx, want.topics, handler))
	}
	return handler.records
}

// saramaHandler collects records from all claims, and calls done when it has count of them.
type saramaHandler struct {
	count int
	done  func()

	mutex   sync.Mutex
	records []record
}

func (*saramaHandler) Setup(sarama.ConsumerGroupSession) error   { return nil }
func (*saramaHandler) Cleanup(sarama.ConsumerGroupSession) error { return nil }

func (h *saramaHandler) ConsumeClaim(session sarama.ConsumerGroupSession, claim sarama.ConsumerGroupClaim) error {
	for m := range claim.Messages() {
		r := record{position: position{m.Topic, m.Partition, m.Offset}, Key: textOf(m.Key), Value: textOf(m.Value)}
		for _, header := range m.Headers {
			r.Headers = append(r.Headers, [2]string{string(header.Key), string(header.Value)})
		}
		session.MarkMessage(m, "")
		h.mutex.Lock()
		if h.records = append(h.records, r); len(h.records) == h.count {
			h.done()
		}
		h.mutex.Unlock()
	}
	return nil
}

func (i ibm) transact(t *testing.T, broker, transactionalID, group string, transactions []transaction) (outcomes []string) {
	t.Helper()
	start := func() sarama.SyncProducer {
		config := sarama.NewConfig()
		config.Producer.Return.Successes = true
		config.Producer.Transaction.ID = transactionalID
		config.Producer.Idempotent = true
		config.Producer.RequiredAcks = sarama.WaitForAll
		config.Net.MaxOpenRequests = 1
		producer, err := sarama.NewSyncProducer([]string{broker}, config)
		harness.Must(t, err)
		t.Cleanup(func() { harness.Must(t, producer.Close()) })
		return producer
	}

	producer := start()
	for _, transaction := range transactions {
		harness.Must(t, producer.BeginTxn())
		for _, r := range transaction.Records {
			_, _, err := producer.SendMessage(i.message(r))
			harness.Must(t, err)
		}
		offset := transaction.Offset
		harness.Must(t, producer.AddOffsetsToTxn(map[string][]*sarama.PartitionOffsetMetadata{
			offset.Topic: {{Partition: offset.Partition, Offset: offset.Offset, LeaderEpoch: -1}},
		}, group))

		if transaction.End == "abort" {
			harness.Must(t, producer.AbortTxn())
			outcomes = append(outcomes, "aborted")
			continue
		}
		committer := producer
		if transaction.End == "fence" {
			producer = start()
		}
		if err := committer.CommitTxn(); errors.Is(err, sarama.ErrProducerFenced) || errors.Is(err, sarama.ErrInvalidProducerEpoch) {
			outcomes = append(outcomes, "fenced")
		} else {
			harness.Must(t, err)
			outcomes = append(outcomes, "committed")
		}
	}
	return outcomes
}
