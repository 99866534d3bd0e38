package routing

import (
	"context"
	"fmt"
	"time"

	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/minnow/minnow/internal/config"
	"github.com/minnow/minnow/internal/platform/lograte"
	"github.com/minnow/minnow/metadata"
	"github.com/minnow/minnow/metadata/controller"
	"github.com/minnow/minnow/protocol/errcode"
)

// autoCreateTimeout is how long a request waits for topics to be created on first use. After that its
// client gets a retriable error.
const autoCreateTimeout = 5 * time.Second

// TopicCreator creates topics on first use, as Kafka's AutoTopicCreationManager does.
type TopicCreator struct {
	Settings func() *config.Settings
	Metadata *controller.Service
	Warnings *lograte.Logger
}

// InternalTopic returns one of the broker's own topics, such as __consumer_offsets, and creates it
// if it does not exist.
func (c *TopicCreator) InternalTopic(ctx context.Context, name string) (*metadata.Topic, error) {
	codes := c.CreateMissing(ctx, []string{name})
	if topic := c.Metadata.Image().Topic(name); topic != nil {
		return topic, nil
	}
	return nil, errcode.New(errcode.CoordinatorNotAvailable, "%s could not be created: %s", name, errcode.Name(codes[name]))
}

// CreateMissing creates the named topics that do not exist, with the broker's defaults. It returns
// the controller's error code, which may be None, for each topic that it tried to create.
func (c *TopicCreator) CreateMissing(ctx context.Context, names []string) map[string]int16 {
	image := c.Metadata.Image()
	request := &kmsg.CreateTopicsRequest{Version: 7, TimeoutMillis: int32(autoCreateTimeout.Milliseconds())}
	for _, name := range names {
		if image.Topic(name) == nil && metadata.ValidateTopicName(name) == nil {
			request.Topics = append(request.Topics, defaultTopic(c.Settings(), name))
		}
	}
	if len(request.Topics) == 0 {
		return nil
	}
	ctx, cancel := context.WithTimeout(ctx, autoCreateTimeout)
	defer cancel()
	response, err := c.Metadata.Do(ctx, request)
	codes := make(map[string]int16)
	created, ok := response.(*kmsg.CreateTopicsResponse)
	if err != nil || !ok {
		for _, topic := range request.Topics {
			codes[topic.Topic] = errcode.RequestTimedOut
		}
		return codes
	}
	for _, topic := range created.Topics {
		codes[topic.Topic] = topic.ErrorCode
		if topic.ErrorCode == errcode.None || topic.ErrorCode == errcode.TopicAlreadyExists {
			continue
		}
		// The client learns only that the topic is missing, so the reason goes to the log.
		reason := &errcode.Error{Code: topic.ErrorCode}
		if topic.ErrorMessage != nil {
			reason.Message = *topic.ErrorMessage
		}
		c.Warnings.Warn("cannot create a topic on first use", "topic", topic.Topic, "error", reason)
	}
	return codes
}

// defaultTopic returns the definition of a topic that is created on first use. Internal topics have
// settings of their own, and any other topic gets the controller's defaults.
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
	case metadata.SchemasTopic:
		topic.NumPartitions = 1
		topic.ReplicationFactor = config.OffsetsTopicReplicationFactor.Get(settings)
		set("cleanup.policy", "compact")
		set("compression.type", "producer")
		set("min.insync.replicas", (topic.ReplicationFactor+1)/2)
		set("max.message.bytes", 4<<20)
		set("segment.bytes", 4<<20)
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
