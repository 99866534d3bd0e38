package api

import (
	"context"
	"fmt"
	"time"

	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/minnow/minnow/internal/config"
	"github.com/minnow/minnow/metadata"
	"github.com/minnow/minnow/protocol/errcode"
)

// autoCreateTimeout is how long a request waits for the topics that it causes
// to be created, before its client is told to ask again.
const autoCreateTimeout = 5 * time.Second

// createMissing creates those of the named topics that do not exist, with the
// broker's defaults. It returns an error code for each that it could not create.
func (s *Server) createMissing(ctx context.Context, names []string) map[string]int16 {
	image := s.Metadata.Image()
	request := &kmsg.CreateTopicsRequest{Version: 7, TimeoutMillis: int32(autoCreateTimeout.Milliseconds())}
	for _, name := range names {
		if image.Topic(name) == nil && metadata.ValidateTopicName(name) == nil {
			request.Topics = append(request.Topics, defaultTopic(s.Settings(), name))
		}
	}
	if len(request.Topics) == 0 {
		return nil
	}
	ctx, cancel := context.WithTimeout(ctx, autoCreateTimeout)
	defer cancel()
	response, err := s.Metadata.Do(ctx, request)
	refusals := make(map[string]int16)
	created, ok := response.(*kmsg.CreateTopicsResponse)
	if err != nil || !ok {
		for _, topic := range request.Topics {
			refusals[topic.Topic] = errcode.RequestTimedOut
		}
		return refusals
	}
	for _, topic := range created.Topics {
		if topic.ErrorCode == errcode.None || topic.ErrorCode == errcode.TopicAlreadyExists {
			continue
		}
		refusals[topic.Topic] = topic.ErrorCode
		// The client hears only that the topic is missing, and keeps asking.
		reason := &errcode.Error{Code: topic.ErrorCode}
		if topic.ErrorMessage != nil {
			reason.Message = *topic.ErrorMessage
		}
		s.complaints.Warn("cannot create a topic on first use", "topic", topic.Topic, "error", reason)
	}
	return refusals
}

// defaultTopic describes a topic that nobody has described.
func defaultTopic(settings *config.Settings, name string) kmsg.CreateTopicsRequestTopic {
	topic := kmsg.CreateTopicsRequestTopic{Topic: name, NumPartitions: -1, ReplicationFactor: -1}
	set := func(key string, value any) {
		topic.Configs = append(topic.Configs, kmsg.CreateTopicsRequestTopicConfig{Name: key, Value: new(fmt.Sprint(value))})
	}
	switch name {
	case metadata.OffsetsTopic:
		topic.NumPartitions = config.OffsetsTopicNumPartitions.Get(settings)
		topic.ReplicationFactor = config.OffsetsTopicReplicationFactor.Get(settings)
		set("cleanup.policy", "compact")
		set("compression.type", "producer")
		set("segment.bytes", config.OffsetsTopicSegmentBytes.Get(settings))
	case metadata.TransactionsTopic:
		topic.NumPartitions = config.TransactionStateLogNumPartitions.Get(settings)
		topic.ReplicationFactor = config.TransactionStateLogReplicationFactor.Get(settings)
		set("cleanup.policy", "compact")
		set("compression.type", "uncompressed")
		set("min.insync.replicas", config.TransactionStateLogMinISR.Get(settings))
		set("segment.bytes", config.TransactionStateLogSegmentBytes.Get(settings))
		set("unclean.leader.election.enable", false)
	case metadata.ShareStateTopic:
		topic.NumPartitions = config.ShareStateTopicNumPartitions.Get(settings)
		topic.ReplicationFactor = config.ShareStateTopicReplicationFactor.Get(settings)
		set("cleanup.policy", "compact")
		set("compression.type", "producer")
		set("min.insync.replicas", config.ShareStateTopicMinISR.Get(settings))
		set("segment.bytes", config.ShareStateTopicSegmentBytes.Get(settings))
	}
	return topic
}
