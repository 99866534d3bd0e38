package formats

import (
	"slices"
	"strings"
	"time"

	"github.com/twmb/franz-go/pkg/kgo"
	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/minnow/minnow/protocol/batch"
)

// The requests that both the writer and the checks send. They are made by hand where a
// client would tidy up after itself, or hide what the broker remembers.

// produce writes each KEY=VALUE in a batch of its own. A bare KEY is a tombstone.
func (s *site) produce(client *kgo.Client, topic string, partition int32, at time.Time, records ...string) {
	s.Helper()
	for _, text := range records {
		key, value, hasValue := strings.Cut(text, "=")
		record := &kgo.Record{Topic: topic, Partition: partition, Timestamp: at, Key: []byte(key)}
		if hasValue {
			record.Value = []byte(value)
		}
		s.must(client.ProduceSync(s.ctx, record).FirstErr())
	}
}

// produceInSequence writes a record to the topic "idempotent", whose value is its sequence number.
func (s *site) produceInSequence(producerID int64, sequence int32) kmsg.ProduceResponseTopicPartition {
	s.Helper()
	header := batch.Plain()
	header.ProducerID, header.ProducerEpoch, header.BaseSequence = producerID, 0, sequence
	var builder batch.Builder
	builder.Reset(header)
	builder.Add(batch.Record{Timestamp: writtenAt.UnixMilli(), Key: []byte("n"), Value: []byte{'0' + byte(sequence)}})
	return ask[*kmsg.ProduceResponse](s, &kmsg.ProduceRequest{Acks: -1, TimeoutMillis: 30_000, Topics: []kmsg.ProduceRequestTopic{{
		Topic: "idempotent", TopicID: s.topicID("idempotent"), Partitions: []kmsg.ProduceRequestTopicPartition{{Records: builder.Finish()}},
	}}}).Topics[0].Partitions[0]
}

func (s *site) newProducerID() int64 {
	s.Helper()
	response := ask[*kmsg.InitProducerIDResponse](s, kmsg.NewPtrInitProducerIDRequest())
	s.mustCode(response.ErrorCode)
	return response.ProducerID
}

// acquire opens a share session of the group "workers", and takes what is left of the topic "jobs".
func (s *site) acquire() (acquired []kmsg.ShareFetchResponseTopicPartitionAcquiredRecord) {
	s.Helper()
	request := kmsg.NewPtrShareFetchRequest()
	request.GroupID, request.MemberID = new("workers"), new(shareMember)
	request.MaxWaitMillis, request.MinBytes, request.MaxBytes, request.MaxRecords, request.BatchSize = 30_000, 1, 1<<20, 100, 100
	request.Topics = []kmsg.ShareFetchRequestTopic{{TopicID: s.topicID("jobs"), Partitions: []kmsg.ShareFetchRequestTopicPartition{{}}}}
	response := ask[*kmsg.ShareFetchResponse](s, request)
	s.mustCode(response.ErrorCode)
	for _, topic := range response.Topics {
		s.mustCode(topic.Partitions[0].ErrorCode)
		acquired = topic.Partitions[0].AcquiredRecords
	}
	return acquired
}

// forwarded returns the values that the hub has, once one of them is last.
func (s *site) forwarded(last string) (values []string) {
	s.Helper()
	client := s.client(kgo.SeedBrokers(s.hub.Addrs()...), kgo.ConsumeTopics("readings"), kgo.FetchIsolationLevel(kgo.ReadCommitted()))
	for !slices.Contains(values, last) {
		fetches := client.PollFetches(s.ctx)
		s.must(fetches.Err())
		fetches.EachRecord(func(record *kgo.Record) { values = append(values, string(record.Value)) })
	}
	return values
}
