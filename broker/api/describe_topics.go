package api

import (
	"context"
	"iter"
	"slices"

	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/minnow/minnow/internal/config"
	"github.com/minnow/minnow/metadata"
	"github.com/minnow/minnow/protocol/errcode"
)

// describeTopicPartitions returns one page of partitions, by topic name and index.
func (s *Server) describeTopicPartitions(_ context.Context, call *Call, request *kmsg.DescribeTopicPartitionsRequest) kmsg.Response {
	response := kmsg.NewPtrDescribeTopicPartitionsResponse()
	var cursor kmsg.DescribeTopicPartitionsRequestCursor
	if request.Cursor != nil {
		cursor = *request.Cursor
	}
	names := make([]string, len(request.Topics))
	for position, topic := range request.Topics {
		names[position] = topic.Topic
	}
	switch {
	case request.Cursor != nil && (cursor.Partition < 0 || len(names) > 0 && !slices.Contains(names, cursor.Topic)):
		return refuseTopicPage(names, errcode.InvalidRequest)
	case slices.Contains(names, ""):
		return refuseTopicPage(names, errcode.UnknownServerError) // As Kafka does.
	}

	image := s.Metadata.Image()
	room := max(min(request.ResponsePartitionLimit, config.MaxRequestPartitionSizeLimit.Get(s.Settings())), 1)
	for name, topic := range topicsFrom(image, names, cursor.Topic) {
		if !call.access.Sees(name) {
			continue
		}
		if room == 0 {
			response.NextCursor = &kmsg.DescribeTopicPartitionsResponseNextCursor{Topic: name}
			break
		}
		first := int32(0)
		if name == cursor.Topic {
			first = cursor.Partition
		}
		described := s.describeTopicPage(call, image, name, topic, first, room)
		response.Topics = append(response.Topics, described)
		room -= int32(len(described.Partitions))
		if next := first + int32(len(described.Partitions)); topic != nil && int(next) < len(topic.Partitions) {
			response.NextCursor = &kmsg.DescribeTopicPartitionsResponseNextCursor{Topic: name, Partition: next}
			break
		}
	}
	return response
}

func refuseTopicPage(names []string, code int16) kmsg.Response {
	response := kmsg.NewPtrDescribeTopicPartitionsResponse()
	for _, name := range names {
		refused := kmsg.NewDescribeTopicPartitionsResponseTopic()
		refused.Topic, refused.ErrorCode = &name, code
		response.Topics = append(response.Topics, refused)
	}
	return response
}

// topicsFrom yields, in order and from first on, the named topics or else all.
// One that does not exist is nil.
func topicsFrom(image *metadata.Image, names []string, first string) iter.Seq2[string, *metadata.Topic] {
	return func(yield func(string, *metadata.Topic) bool) {
		if len(names) == 0 {
			for topic := range image.Topics() {
				if topic.Name >= first && !yield(topic.Name, topic) {
					return
				}
			}
		}
		for _, name := range slices.Compact(slices.Sorted(slices.Values(names))) {
			if name >= first && !yield(name, image.Topic(name)) {
				return
			}
		}
	}
}

// describeTopicPage describes a topic, which may be nil, with at most count partitions from first on.
func (s *Server) describeTopicPage(
	call *Call, image *metadata.Image, name string, topic *metadata.Topic, first, count int32,
) kmsg.DescribeTopicPartitionsResponseTopic {
	described := kmsg.DescribeTopicPartitionsResponseTopic{Topic: &name, IsInternal: metadata.IsInternal(name), AuthorizedOperations: topicOperations}
	if topic == nil {
		if described.ErrorCode = errcode.Of(metadata.ValidateTopicName(name)); described.ErrorCode == errcode.None {
			described.ErrorCode = errcode.UnknownTopicOrPartition
		}
		return described
	}
	described.TopicID = topic.ID
	for index := first; int(index) < len(topic.Partitions) && index-first < count; index++ {
		seen, state := s.partitionMetadata(call, image, topic, index), &topic.Partitions[index]
		// Unlike Metadata, this API has no error for a partition without a leader.
		described.Partitions = append(described.Partitions, kmsg.DescribeTopicPartitionsResponseTopicPartition{
			Partition: index, LeaderID: seen.Leader, LeaderEpoch: seen.LeaderEpoch,
			Replicas: seen.Replicas, ISR: seen.ISR, OfflineReplicas: seen.OfflineReplicas,
			EligibleLeaderReplicas: append([]int32{}, state.Eligible()...), LastKnownELR: append([]int32{}, state.LastKnownEligible()...),
		})
	}
	return described
}
