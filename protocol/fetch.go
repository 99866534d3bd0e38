package protocol

import (
	"io"

	"github.com/twmb/franz-go/pkg/kbin"
	"github.com/twmb/franz-go/pkg/kmsg"
)

// Records is a run of record batches that has not been read from its file.
type Records interface {
	Len() int
	AppendTo(dst []byte) ([]byte, error)
	SendTo(w io.Writer) error
}

// WriteFetch writes a Fetch response of version 4 or later. In place of each
// partition's RecordBatches it sends the next of records, where nil is empty.
func (w *Writer) WriteFetch(correlationID int32, response *kmsg.FetchResponse, records []Records) error {
	fields := w.buffers.take(1)
	defer w.buffers.put(fields)
	encoder := &w.fetch
	*encoder = fetchEncoder{version: response.Version, flexible: response.IsFlexible(), records: records}
	defer func() { *encoder = fetchEncoder{} }()
	encoder.bytes = appendResponseHeader(fields.bytes, correlationID, encoder.flexible)
	encoder.splices = encoder.firstSplices[:0]
	encoder.response(response)
	if err := setSize(encoder.bytes, encoder.recordBytes); err != nil {
		return err
	}
	sent := 0
	for _, splice := range encoder.splices {
		w.writeBytes(encoder.bytes[sent:splice.position])
		sent = splice.position
		if err := w.writeRecords(splice.records); err != nil {
			return err
		}
	}
	w.writeBytes(encoder.bytes[sent:])
	return w.flushIfFull()
}

// splice is a position in an encoded response at which records are inserted.
type splice struct {
	position int
	records  Records
}

// fetchEncoder encodes all of a Fetch response but its records.
type fetchEncoder struct {
	version  int16
	flexible bool
	// records holds the records of the partitions that have not been encoded yet.
	records []Records

	bytes        []byte
	splices      []splice
	firstSplices [8]splice
	recordBytes  int64
}

func (e *fetchEncoder) response(response *kmsg.FetchResponse) {
	e.int32(response.ThrottleMillis)
	if e.version >= 7 {
		e.bytes = kbin.AppendInt16(e.bytes, response.ErrorCode)
		e.int32(response.SessionID)
	}
	e.length(len(response.Topics))
	for i := range response.Topics {
		topic := &response.Topics[i]
		switch {
		case e.version >= 13:
			e.bytes = append(e.bytes, topic.TopicID[:]...)
		case e.flexible:
			e.bytes = kbin.AppendCompactString(e.bytes, topic.Topic)
		default:
			e.bytes = kbin.AppendString(e.bytes, topic.Topic)
		}
		e.length(len(topic.Partitions))
		for j := range topic.Partitions {
			e.partition(&topic.Partitions[j])
		}
		e.noTags()
	}
	if e.version >= 16 && len(response.Brokers) > 0 {
		e.brokersTag(response.Brokers)
	} else {
		e.noTags()
	}
}

func (e *fetchEncoder) partition(partition *kmsg.FetchResponseTopicPartition) {
	e.int32(partition.Partition)
	e.bytes = kbin.AppendInt16(e.bytes, partition.ErrorCode)
	e.int64(partition.HighWatermark)
	e.int64(partition.LastStableOffset)
	if e.version >= 5 {
		e.int64(partition.LogStartOffset)
	}
	if partition.AbortedTransactions == nil {
		e.length(-1)
	} else {
		e.length(len(partition.AbortedTransactions))
	}
	for _, aborted := range partition.AbortedTransactions {
		e.int64(aborted.ProducerID)
		e.int64(aborted.FirstOffset)
		e.noTags()
	}
	if e.version >= 11 {
		e.int32(partition.PreferredReadReplica)
	}

	// Never send null, which librdkafka treats as a corrupt response.
	if records := e.records[0]; records == nil || records.Len() == 0 {
		e.length(0)
	} else {
		e.length(records.Len())
		e.splices = append(e.splices, splice{position: len(e.bytes), records: records})
		e.recordBytes += int64(records.Len())
	}
	e.records = e.records[1:]

	if e.flexible {
		e.partitionTags(partition)
	}
}

func (e *fetchEncoder) partitionTags(partition *kmsg.FetchResponseTopicPartition) {
	count := len(e.bytes)
	e.bytes = append(e.bytes, 0)
	if diverging := &partition.DivergingEpoch; diverging.Epoch != -1 || diverging.EndOffset != -1 {
		const tag, size = 0, 4 + 8 + 1
		e.bytes[count]++
		e.bytes = append(e.bytes, tag, size)
		e.int32(diverging.Epoch)
		e.int64(diverging.EndOffset)
		e.noTags()
	}
	if leader := &partition.CurrentLeader; leader.LeaderID != -1 || leader.LeaderEpoch != -1 {
		const tag, size = 1, 4 + 4 + 1
		e.bytes[count]++
		e.bytes = append(e.bytes, tag, size)
		e.int32(leader.LeaderID)
		e.int32(leader.LeaderEpoch)
		e.noTags()
	}
	e.bytes[count] += byte(partition.UnknownTags.Len())
	e.bytes = partition.UnknownTags.AppendEach(e.bytes)
}

func (e *fetchEncoder) brokersTag(brokers []kmsg.FetchResponseBroker) {
	const count, tag = 1, 0
	value := kbin.AppendCompactArrayLen(nil, len(brokers))
	for _, broker := range brokers {
		value = kbin.AppendInt32(value, broker.NodeID)
		value = kbin.AppendCompactString(value, broker.Host)
		value = kbin.AppendInt32(value, broker.Port)
		value = kbin.AppendCompactNullableString(value, broker.Rack)
		value = append(value, 0)
	}
	e.bytes = kbin.AppendUvarint(append(e.bytes, count, tag), uint32(len(value)))
	e.bytes = append(e.bytes, value...)
}

func (e *fetchEncoder) int32(value int32) { e.bytes = kbin.AppendInt32(e.bytes, value) }
func (e *fetchEncoder) int64(value int64) { e.bytes = kbin.AppendInt64(e.bytes, value) }

// length encodes the length of an array or of bytes, where -1 is null.
func (e *fetchEncoder) length(length int) {
	if e.flexible {
		e.bytes = kbin.AppendUvarint(e.bytes, uint32(length+1))
	} else {
		e.int32(int32(length))
	}
}

func (e *fetchEncoder) noTags() {
	if e.flexible {
		e.bytes = append(e.bytes, 0)
	}
}
