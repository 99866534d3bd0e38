package api

import (
	"cmp"
	"context"
	"iter"
	"maps"
	"slices"

	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/minnow/minnow/internal/config"
	"github.com/minnow/minnow/metadata"
	"github.com/minnow/minnow/protocol"
	"github.com/minnow/minnow/protocol/errcode"
)

// The memory that a topic and a partition take in a Metadata response, as structs and encoded.
const (
	topicMetadataBytes     = 512
	partitionMetadataBytes = 256
)

func (s *Server) metadata(ctx context.Context, call *Call, request *kmsg.MetadataRequest) kmsg.Response {
	response := kmsg.NewPtrMetadataResponse()
	names, ids, code := requestedTopics(request)
	if code != errcode.None {
		return rejectMetadata(request, code)
	}
	var creationCodes map[string]int16
	if (request.Version < 4 || request.AllowAutoTopicCreation) && config.AutoCreateTopicsEnable.Get(s.Settings()) {
		creationCodes = s.Topics.CreateMissing(ctx, names)
		call.observed.AutoCreated = slices.Sorted(maps.Keys(creationCodes))
	}

	wantsAll := request.Topics == nil || (request.Version == 0 && len(request.Topics) == 0)
	if call.response.Reserve(ctx, metadataBytes(s.Metadata.Image(), wantsAll, names, ids)) != nil {
		return rejectMetadata(request, errcode.RequestTimedOut) // The connection is closing.
	}
	image := s.Metadata.Image()
	switch {
	case wantsAll:
		for topic := range image.Topics() {
			response.Topics = append(response.Topics, s.topicMetadata(call, image, topic))
		}
	case len(ids) > 0:
		for _, id := range ids {
			response.Topics = append(response.Topics, s.topicMetadataByID(call, image, id))
		}
	default:
		for _, name := range names {
			response.Topics = append(response.Topics, s.topicMetadataByName(call, image, name, creationCodes[name]))
		}
	}
	if request.IncludeTopicAuthorizedOperations {
		for i := range response.Topics {
			if response.Topics[i].Topic != nil {
				response.Topics[i].AuthorizedOperations = topicOperations
			}
		}
	}
	if request.IncludeClusterAuthorizedOperations {
		response.AuthorizedOperations = clusterOperations
	}

	// Every broker forwards admin requests to the controller, so each names itself as the controller.
	response.ClusterID, response.ControllerID = new(image.ClusterID()), s.nodeID
	for _, broker := range image.Brokers() {
		if at, ok := s.servingAddressOf(call, broker); ok {
			response.Brokers = append(response.Brokers, at)
		}
	}
	return response
}

// metadataBytes estimates the memory that it takes to describe all topics, or some.
func metadataBytes(image *metadata.Image, wantsAll bool, names []string, ids []protocol.TopicID) (total int64) {
	add := func(topic *metadata.Topic) {
		if topic != nil {
			total += topicMetadataBytes + partitionMetadataBytes*int64(len(topic.Partitions))
		}
	}
	if wantsAll {
		for topic := range image.Topics() {
			add(topic)
		}
	}
	for _, name := range names {
		add(image.Topic(name))
	}
	for _, id := range ids {
		add(image.TopicByID(id))
	}
	return total
}

// requestedTopics returns the distinct topics of a request, or the error code for an invalid request.
func requestedTopics(request *kmsg.MetadataRequest) (names []string, ids []protocol.TopicID, code int16) {
	seenNames, seenIDs := make(map[string]bool), make(map[protocol.TopicID]bool)
	for _, topic := range request.Topics {
		id := protocol.TopicID(topic.TopicID)
		switch hasID := !id.IsZero(); {
		case request.Version < 12 && (hasID || topic.Topic == nil):
			return nil, nil, errcode.InvalidRequest
		case !hasID && topic.Topic == nil:
			return nil, nil, errUndefinedValue.Code
		case hasID && !seenIDs[id]:
			seenIDs[id] = true
			ids = append(ids, id)
		case !hasID && !seenNames[*topic.Topic]:
			seenNames[*topic.Topic] = true
			names = append(names, *topic.Topic)
		}
	}
	return namesUnlessIDs(names, ids), ids, errcode.None
}

func rejectMetadata(request *kmsg.MetadataRequest, code int16) kmsg.Response {
	response := kmsg.NewPtrMetadataResponse()
	response.ErrorCode = code
	for _, wanted := range request.Topics {
		topic := kmsg.NewMetadataResponseTopic()
		topic.ErrorCode, topic.Topic, topic.TopicID = code, wanted.Topic, wanted.TopicID
		if topic.Topic == nil {
			topic.Topic = new("")
		}
		response.Topics = append(response.Topics, topic)
	}
	return response
}

func (s *Server) topicMetadataByID(call *Call, image *metadata.Image, id protocol.TopicID) kmsg.MetadataResponseTopic {
	if topic := image.TopicByID(id); topic != nil {
		return s.topicMetadata(call, image, topic)
	}
	missing := kmsg.NewMetadataResponseTopic()
	missing.ErrorCode, missing.TopicID = errcode.UnknownTopicID, id
	return missing
}

// topicMetadataByName describes a topic, or says why it is missing. creationCode is the result of the
// attempt to create it on first use, if there was one.
func (s *Server) topicMetadataByName(call *Call, image *metadata.Image, name string, creationCode int16) kmsg.MetadataResponseTopic {
	if topic := image.Topic(name); topic != nil {
		return s.topicMetadata(call, image, topic)
	}
	missing := kmsg.NewMetadataResponseTopic()
	missing.Topic, missing.IsInternal = &name, metadata.IsInternal(name)
	switch {
	case metadata.ValidateTopicName(name) != nil:
		missing.ErrorCode = errcode.InvalidTopicException
	case creationCode == errcode.RequestTimedOut || creationCode == errcode.NotController:
		// The topic may still be being created, and this is the only code on which kafkajs retries.
		missing.ErrorCode = errcode.LeaderNotAvailable
	default:
		missing.ErrorCode = errcode.UnknownTopicOrPartition
	}
	return missing
}

func (s *Server) topicMetadata(call *Call, image *metadata.Image, topic *metadata.Topic) kmsg.MetadataResponseTopic {
	described := kmsg.NewMetadataResponseTopic()
	described.Topic, described.TopicID, described.IsInternal = &topic.Name, topic.ID, metadata.IsInternal(topic.Name)
	described.Partitions = make([]kmsg.MetadataResponseTopicPartition, len(topic.Partitions))
	for index := range topic.Partitions {
		described.Partitions[index] = s.partitionMetadata(call, image, topic, int32(index))
	}
	return described
}

func (s *Server) partitionMetadata(call *Call, image *metadata.Image, topic *metadata.Topic, index int32) kmsg.MetadataResponseTopicPartition {
	state := &topic.Partitions[index]
	partition := kmsg.MetadataResponseTopicPartition{
		Partition: index, Leader: state.Leader, LeaderEpoch: state.LeaderEpoch, Replicas: state.Replicas, ISR: state.ISR,
	}
	leaderIsLive := false
	for _, replica := range state.Replicas {
		_, isLive := s.servingAddressOf(call, image.Broker(replica))
		if !isLive || (replica == s.nodeID && s.Replicas.IsOffline(topic.ID, index)) {
			partition.OfflineReplicas = append(partition.OfflineReplicas, replica)
		} else if replica == state.Leader {
			leaderIsLive = true
		}
	}
	if !leaderIsLive {
		partition.ErrorCode, partition.Leader = errcode.LeaderNotAvailable, -1
	}
	return partition
}

// describeTopicPartitions returns one page of partitions, sorted by topic name and index (KIP-966).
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
		return rejectTopicPage(names, errcode.InvalidRequest)
	case slices.Contains(names, ""):
		return rejectTopicPage(names, errUndefinedValue.Code)
	}

	image := s.Metadata.Image()
	remaining := max(min(request.ResponsePartitionLimit, config.MaxRequestPartitionSizeLimit.Get(s.Settings())), 1)
	for name, topic := range topicsFrom(image, names, cursor.Topic) {
		if !call.access.CanDescribe(name) {
			continue
		}
		if remaining == 0 {
			response.NextCursor = &kmsg.DescribeTopicPartitionsResponseNextCursor{Topic: name}
			break
		}
		first := int32(0)
		if name == cursor.Topic {
			first = cursor.Partition
		}
		described := s.describeTopicPage(call, image, name, topic, first, remaining)
		response.Topics = append(response.Topics, described)
		remaining -= int32(len(described.Partitions))
		if next := first + int32(len(described.Partitions)); topic != nil && int(next) < len(topic.Partitions) {
			response.NextCursor = &kmsg.DescribeTopicPartitionsResponseNextCursor{Topic: name, Partition: next}
			break
		}
	}
	return response
}

func rejectTopicPage(names []string, code int16) kmsg.Response {
	response := kmsg.NewPtrDescribeTopicPartitionsResponse()
	for _, name := range names {
		refused := kmsg.NewDescribeTopicPartitionsResponseTopic()
		refused.Topic, refused.ErrorCode = &name, code
		response.Topics = append(response.Topics, refused)
	}
	return response
}

// topicsFrom yields the named topics, or all topics if there are no names, in order and starting at
// first. It yields nil for a topic that does not exist.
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

// describeTopicPage describes at most count partitions of a topic, starting at first. The topic may be
// nil.
func (s *Server) describeTopicPage(
	call *Call, image *metadata.Image, name string, topic *metadata.Topic, first, count int32,
) kmsg.DescribeTopicPartitionsResponseTopic {
	described := kmsg.DescribeTopicPartitionsResponseTopic{Topic: &name, IsInternal: metadata.IsInternal(name), AuthorizedOperations: topicOperations}
	if topic == nil {
		described.ErrorCode = cmp.Or(errcode.Of(metadata.ValidateTopicName(name)), errcode.UnknownTopicOrPartition)
		return described
	}
	described.TopicID = topic.ID
	for index := first; int(index) < len(topic.Partitions) && index-first < count; index++ {
		listed, state := s.partitionMetadata(call, image, topic, index), &topic.Partitions[index]
		// Unlike Metadata, this API has no error for a partition without a leader.
		described.Partitions = append(described.Partitions, kmsg.DescribeTopicPartitionsResponseTopicPartition{
			Partition: index, LeaderID: listed.Leader, LeaderEpoch: listed.LeaderEpoch,
			Replicas: listed.Replicas, ISR: listed.ISR, OfflineReplicas: listed.OfflineReplicas,
			EligibleLeaderReplicas: append([]int32{}, state.Eligible()...), LastKnownELR: append([]int32{}, state.LastKnownEligible()...),
		})
	}
	return described
}
