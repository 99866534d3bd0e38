package api

import (
	"context"

	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/minnow/minnow/internal/config"
	"github.com/minnow/minnow/metadata"
	"github.com/minnow/minnow/protocol"
	"github.com/minnow/minnow/protocol/errcode"
)

// What a topic and a partition take in a Metadata response, as structures and then encoded.
const (
	topicMetadataBytes     = 512
	partitionMetadataBytes = 256
)

func (s *Server) metadata(ctx context.Context, call *Call, request *kmsg.MetadataRequest) kmsg.Response {
	response := kmsg.NewPtrMetadataResponse()
	names, ids, refusal := askedTopics(request)
	if refusal != errcode.None {
		return refuseMetadata(request, refusal)
	}
	var refusals map[string]int16
	if (request.Version < 4 || request.AllowAutoTopicCreation) && config.AutoCreateTopicsEnable.Get(s.Settings()) {
		before := s.Metadata.Image()
		refusals = s.Topics.CreateMissing(ctx, names)
		s.witness.Created(call.Seen, before, names)
	}

	wantsAll := request.Topics == nil || (request.Version == 0 && len(request.Topics) == 0)
	if call.response.Reserve(ctx, metadataBytes(s.Metadata.Image(), wantsAll, names, ids)) != nil {
		return refuseMetadata(request, errcode.RequestTimedOut) // The connection is closing.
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
			response.Topics = append(response.Topics, s.topicMetadataByName(call, image, name, refusals[name]))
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

	// Any broker takes admin requests, so each names itself as the controller.
	response.ClusterID, response.ControllerID = new(image.ClusterID()), s.nodeID
	for _, broker := range image.Brokers() {
		if at, ok := s.servingAddressOf(call, broker); ok {
			response.Brokers = append(response.Brokers,
				kmsg.MetadataResponseBroker{NodeID: at.nodeID, Host: at.host, Port: at.port, Rack: at.rack})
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

// askedTopics returns the distinct topics of a request, if it is valid. As in
// Kafka, one id among them makes all the names count for nothing.
func askedTopics(request *kmsg.MetadataRequest) (names []string, ids []protocol.TopicID, refusal int16) {
	seen := make(map[topicKey]bool, len(request.Topics))
	for _, topic := range request.Topics {
		key := topicKey{id: topic.TopicID}
		hasID := !key.id.IsZero()
		if request.Version < 12 && (hasID || topic.Topic == nil) {
			return nil, nil, errcode.InvalidRequest
		}
		if !hasID && topic.Topic == nil {
			return nil, nil, errcode.UnknownServerError
		}
		if !hasID {
			key.name = *topic.Topic
		}
		switch {
		case seen[key]:
		case hasID:
			ids = append(ids, key.id)
		default:
			names = append(names, key.name)
		}
		seen[key] = true
	}
	if len(ids) > 0 {
		names = nil
	}
	return names, ids, errcode.None
}

func refuseMetadata(request *kmsg.MetadataRequest, code int16) kmsg.Response {
	response := kmsg.NewPtrMetadataResponse()
	response.ErrorCode = code
	for _, asked := range request.Topics {
		topic := kmsg.NewMetadataResponseTopic()
		topic.ErrorCode, topic.Topic, topic.TopicID = code, asked.Topic, asked.TopicID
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

// topicMetadataByName describes a topic or says why it is missing, which may be
// the refusal of its creation.
func (s *Server) topicMetadataByName(call *Call, image *metadata.Image, name string, refusal int16) kmsg.MetadataResponseTopic {
	if topic := image.Topic(name); topic != nil {
		return s.topicMetadata(call, image, topic)
	}
	missing := kmsg.NewMetadataResponseTopic()
	missing.Topic, missing.IsInternal = &name, metadata.IsInternal(name)
	switch {
	case metadata.ValidateTopicName(name) != nil:
		missing.ErrorCode = errcode.InvalidTopicException
	case refusal == errcode.RequestTimedOut || refusal == errcode.NotController:
		// The creation may be under way, and kafkajs retries on this code alone.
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
