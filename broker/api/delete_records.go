package api

import (
	"context"
	"time"

	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/minnow/minnow/broker/replica"
	"github.com/minnow/minnow/metadata"
	"github.com/minnow/minnow/protocol/errcode"
)

// upToHighWatermark is the offset with which DeleteRecords asks for all that is committed.
const upToHighWatermark = -1

// deletion is one partition of a DeleteRecords request.
type deletion struct {
	// topic and place say where its result is in the response.
	topic, place int
	offset       int64
	// partition is set once the leader's records are gone.
	partition *replica.Partition
}

// deleteRecords first raises every log start here, and then waits for the
// followers, so that they all work at the same time.
func (s *Server) deleteRecords(ctx context.Context, _ *Call, request *kmsg.DeleteRecordsRequest) kmsg.Response {
	response, deletions := planDeletions(request)
	image := s.Metadata.Image()
	for _, d := range deletions {
		topic := &response.Topics[d.topic]
		result := &topic.Partitions[d.place]
		result.ErrorCode = errcode.Of(s.deleteOnLeader(image.Topic(topic.Topic), result.Partition, d))
	}

	ctx, cancel := context.WithTimeout(ctx, time.Duration(request.TimeoutMillis)*time.Millisecond)
	defer cancel()
	for _, d := range deletions {
		if d.partition != nil {
			result := &response.Topics[d.topic].Partitions[d.place]
			lowWatermark, err := d.partition.AwaitLogStart(ctx, d.offset)
			result.LowWatermark, result.ErrorCode = lowWatermark, errcode.Of(err)
		}
	}
	return response
}

// planDeletions lays out the response. As in Kafka, a partition that is named
// twice has one result, for its last offset.
func planDeletions(request *kmsg.DeleteRecordsRequest) (*kmsg.DeleteRecordsResponse, []*deletion) {
	type key struct {
		topic string
		index int32
	}
	response := kmsg.NewPtrDeleteRecordsResponse()
	var deletions []*deletion
	topics, planned := make(map[string]int), make(map[key]*deletion)
	for _, topic := range request.Topics {
		for _, wanted := range topic.Partitions {
			if _, known := topics[topic.Topic]; !known {
				topics[topic.Topic] = len(response.Topics)
				response.Topics = append(response.Topics, kmsg.DeleteRecordsResponseTopic{Topic: topic.Topic})
			}
			d := planned[key{topic.Topic, wanted.Partition}]
			if d == nil {
				results := &response.Topics[topics[topic.Topic]].Partitions
				d = &deletion{topic: topics[topic.Topic], place: len(*results)}
				*results = append(*results, kmsg.DeleteRecordsResponseTopicPartition{Partition: wanted.Partition, LowWatermark: -1})
				planned[key{topic.Topic, wanted.Partition}], deletions = d, append(deletions, d)
			}
			d.offset = wanted.Offset
		}
	}
	return response, deletions
}

func (s *Server) deleteOnLeader(topic *metadata.Topic, index int32, d *deletion) error {
	if topic != nil && index >= 0 && int(index) < len(topic.Partitions) && metadata.IsInternal(topic.Name) {
		return &errcode.Error{Code: errcode.InvalidTopicException}
	}
	partition, err := s.leaderOf(topic, index, replica.AnyEpoch)
	if err != nil {
		return err
	}
	if policy := partition.Config(); policy.Compact && !policy.Delete {
		return &errcode.Error{Code: errcode.PolicyViolation}
	}
	if d.offset == upToHighWatermark {
		d.offset = partition.Log().Offsets().HighWatermark
	}
	if err := partition.OfflineOnStorageError(partition.Log().DeleteBefore(d.offset)); err != nil {
		return err
	}
	d.partition = partition
	return nil
}
