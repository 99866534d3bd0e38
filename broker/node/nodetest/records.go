package nodetest

import (
	"testing"
	"time"

	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/minnow/minnow/protocol/batch"
	"github.com/minnow/minnow/protocol/errcode"
)

// BatchOf returns a batch with a record for each value.
func BatchOf(header batch.Header, values ...string) []byte {
	var builder batch.Builder
	builder.Reset(header)
	for _, value := range values {
		builder.Add(batch.Record{Timestamp: time.Now().UnixMilli(), Value: []byte(value)})
	}
	return builder.Finish()
}

// ValuesOf returns the values in a run of batches.
func ValuesOf(t testing.TB, batches []byte) []string {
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

// ProduceRequest asks to append records to one partition, with acks=all.
func ProduceRequest(topic string, partition int32, records []byte) *kmsg.ProduceRequest {
	return &kmsg.ProduceRequest{Version: 11, Acks: -1, TimeoutMillis: 30_000, Topics: []kmsg.ProduceRequestTopic{
		{Topic: topic, Partitions: []kmsg.ProduceRequestTopicPartition{{Partition: partition, Records: records}}},
	}}
}

// ProduceCode returns the error code of the first partition.
func ProduceCode(r *kmsg.ProduceResponse) int16 { return r.Topics[0].Partitions[0].ErrorCode }

// Produce sends one batch and returns its result.
func (w *Wire) Produce(topic string, partition int32, records []byte) kmsg.ProduceResponseTopicPartition {
	w.T.Helper()
	return Ask[*kmsg.ProduceResponse](w, ProduceRequest(topic, partition, records)).Topics[0].Partitions[0]
}

// MustProduce appends one plain batch.
func (w *Wire) MustProduce(topic string, partition int32, values ...string) {
	w.T.Helper()
	WantCode(w.T, w.Produce(topic, partition, BatchOf(batch.Plain(), values...)).ErrorCode, errcode.None)
}

// FetchRequest asks for a topic's first partitions, from an offset for each.
func FetchRequest(topic string, offsets ...int64) *kmsg.FetchRequest {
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

// Waiting makes a fetch wait for longer than any test does.
func Waiting(request *kmsg.FetchRequest) *kmsg.FetchRequest {
	request.MaxWaitMillis = int32(10 * Timeout.Milliseconds())
	return request
}

// Fetch returns the results of a request for one topic.
func (w *Wire) Fetch(request *kmsg.FetchRequest) []kmsg.FetchResponseTopicPartition {
	w.T.Helper()
	return Ask[*kmsg.FetchResponse](w, request).Topics[0].Partitions
}

// Stored returns the batches of a topic's first partition.
func (w *Wire) Stored(topic string) (batches []batch.Batch) {
	w.T.Helper()
	for offset := int64(0); ; offset = batches[len(batches)-1].LastOffset() + 1 {
		request := FetchRequest(topic, offset)
		request.MinBytes = 0
		result := w.Fetch(request)[0]
		WantCode(w.T, result.ErrorCode, errcode.None)
		if len(result.RecordBatches) == 0 {
			return batches
		}
		for rest := result.RecordBatches; len(rest) > 0; {
			next, after, err := batch.Next(rest)
			if err != nil {
				w.T.Fatal(err)
			}
			batches, rest = append(batches, next), after
		}
	}
}

// StoredRecords counts the records of a topic's first partition, without markers.
func (w *Wire) StoredRecords(topic string) (count int) {
	w.T.Helper()
	for _, stored := range w.Stored(topic) {
		if !stored.IsControl() {
			count += int(stored.Count())
		}
	}
	return count
}

// ListOffset asks for an offset of the first partition of "t".
func (w *Wire) ListOffset(version int16, isolation int8, timestamp int64) kmsg.ListOffsetsResponseTopicPartition {
	w.T.Helper()
	return Ask[*kmsg.ListOffsetsResponse](w, &kmsg.ListOffsetsRequest{
		Version: version, ReplicaID: -1, IsolationLevel: isolation, Topics: []kmsg.ListOffsetsRequestTopic{
			{Topic: "t", Partitions: []kmsg.ListOffsetsRequestTopicPartition{{CurrentLeaderEpoch: -1, Timestamp: timestamp}}},
		},
	}).Topics[0].Partitions[0]
}
