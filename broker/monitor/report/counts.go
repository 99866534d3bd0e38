package report

// Kafka's protocol gives offsets, which only approximate numbers of records. To get the
// true numbers, a client adds Minnow's tagged field to a partition of an OffsetForLeaderEpoch
// request. That API goes to the partition's leader, and is allowed both to brokers and to
// any user who may describe the topic. Other brokers ignore the field.
//
// In a request the field holds a version byte, which is 0, and then two offsets for each range.
// In a response it holds the log start offset, and then a count and a one-byte flag for each
// range. Offsets and counts are big-endian and take 8 bytes.

import (
	"encoding/binary"

	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/minnow/minnow/protocol"
)

// OffsetRange is the offsets of a partition from From up to, but not including, To.
type OffsetRange struct{ From, To int64 }

// RecordCount is how many records a read_committed consumer can get from an OffsetRange.
type RecordCount struct {
	Records int64
	// AtMost says that Records is only an upper bound.
	AtMost bool
}

// PartitionCounts is a leader's answer for one partition.
type PartitionCounts struct {
	LogStartOffset int64
	// Counts has an entry for each range in the request.
	Counts []RecordCount
}

// AddCountRequest asks for the counts of some ranges of a partition. Call it for the
// partitions of one topic one after another.
func AddCountRequest(request *kmsg.OffsetForLeaderEpochRequest, key protocol.TopicPartition, ranges []OffsetRange) {
	if len(request.Topics) == 0 || request.Topics[len(request.Topics)-1].Topic != key.Topic {
		request.Topics = append(request.Topics, kmsg.OffsetForLeaderEpochRequestTopic{Topic: key.Topic})
	}
	partition := kmsg.NewOffsetForLeaderEpochRequestTopicPartition()
	partition.Partition = key.Partition
	encoded, _ := binary.Append([]byte{0}, binary.BigEndian, ranges) // The type has a fixed size.
	partition.UnknownTags.Set(protocol.CountsTag, encoded)
	topic := &request.Topics[len(request.Topics)-1]
	topic.Partitions = append(topic.Partitions, partition)
}

// RequestedRanges returns the ranges that a partition of a request asks to have counted.
// isRequested is false if it asks for no counts.
func RequestedRanges(partition *kmsg.OffsetForLeaderEpochRequestTopicPartition) (ranges []OffsetRange, isRequested bool) {
	encoded, _ := protocol.Tag(&partition.UnknownTags, protocol.CountsTag)
	if len(encoded) == 0 || encoded[0] != 0 {
		return nil, false
	}
	ranges = make([]OffsetRange, len(encoded[1:])/binary.Size(OffsetRange{}))
	_, err := binary.Decode(encoded[1:], binary.BigEndian, ranges)
	return ranges, err == nil
}

// AddTo puts the counts into a partition of a response.
func (p PartitionCounts) AddTo(partition *kmsg.OffsetForLeaderEpochResponseTopicPartition) {
	encoded := binary.BigEndian.AppendUint64(nil, uint64(p.LogStartOffset))
	encoded, _ = binary.Append(encoded, binary.BigEndian, p.Counts) // The type has a fixed size.
	partition.UnknownTags.Set(protocol.CountsTag, encoded)
}

// CountsIn returns the counts in a response, for the partitions that have them.
func CountsIn(response *kmsg.OffsetForLeaderEpochResponse) map[protocol.TopicPartition]PartitionCounts {
	const offsetBytes = 8
	found := make(map[protocol.TopicPartition]PartitionCounts)
	for _, topic := range response.Topics {
		for _, partition := range topic.Partitions {
			encoded, _ := protocol.Tag(&partition.UnknownTags, protocol.CountsTag)
			if len(encoded) < offsetBytes {
				continue
			}
			counts := make([]RecordCount, len(encoded[offsetBytes:])/binary.Size(RecordCount{}))
			if _, err := binary.Decode(encoded[offsetBytes:], binary.BigEndian, counts); err == nil {
				key := protocol.TopicPartition{Topic: topic.Topic, Partition: partition.Partition}
				found[key] = PartitionCounts{LogStartOffset: int64(binary.BigEndian.Uint64(encoded)), Counts: counts}
			}
		}
	}
	return found
}
