package node

import (
	"context"
	"fmt"
	"slices"
	"time"

	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/minnow/minnow/internal/platform/backoff"
	"github.com/minnow/minnow/internal/testcluster/seed"
	"github.com/minnow/minnow/protocol/errcode"
)

const (
	// brokersTimeout is how long the start-up topics wait for the other voters to
	// register, so that their replicas are spread over all of them.
	brokersTimeout = 10 * time.Second
	brokersPoll    = 2 * time.Millisecond
)

// applySeed creates the start-up topics and writes the seed's records, before any client can write.
func (n *Node) applySeed(ctx context.Context, initial *seed.Seed) (*seed.Commits, error) {
	if !n.IsBroker() {
		return &seed.Commits{}, nil
	}
	if err := initial.CheckNewTopics(n.Image(), n.Settings(), n.clock.Now()); err != nil {
		return nil, err
	}
	if err := n.checkSeedSchemas(ctx, initial); err != nil {
		return nil, err
	}
	topics := slices.Clone(initial.Topics)
	for _, spec := range n.Settings().StartupTopics() {
		if !slices.ContainsFunc(initial.Topics, func(seeded seed.Topic) bool { return seeded.Name == spec.Name }) {
			topics = append(topics, seed.Topic{Name: spec.Name, Partitions: spec.Partitions, Replicas: spec.Replicas, Configs: spec.Configs()})
		}
	}
	if err := n.createStartupTopics(ctx, topics); err != nil {
		return nil, err
	}
	if n.isAlone() {
		if err := n.seedSchemas(ctx, initial); err != nil {
			return nil, err
		}
	}
	return initial.Write(n.Image(), n.replicas, n.clock.Now(), n.logger)
}

// createStartupTopics creates the topics that do not exist yet.
func (n *Node) createStartupTopics(ctx context.Context, topics []seed.Topic) error {
	var missing []kmsg.CreateTopicsRequestTopic
	for _, topic := range topics {
		if existing := n.metadata.Image().Topic(topic.Name); existing == nil {
			wanted := kmsg.CreateTopicsRequestTopic{Topic: topic.Name, NumPartitions: topic.Partitions, ReplicationFactor: topic.Replicas}
			for name, value := range topic.Configs {
				wanted.Configs = append(wanted.Configs, kmsg.CreateTopicsRequestTopicConfig{Name: name, Value: &value})
			}
			missing = append(missing, wanted)
		} else if topic.Partitions > 0 && int(topic.Partitions) != len(existing.Partitions) {
			n.logger.Warn("a start-up topic already exists with another number of partitions, and is left as it is",
				"topic", topic.Name, "partitions", len(existing.Partitions))
		}
	}
	if len(missing) == 0 {
		return nil
	}
	n.awaitBrokers(ctx, len(n.Settings().Voters()))
	return n.createTopics(ctx, missing)
}

// createTopics creates the topics in one metadata commit. If the controller refuses that many, it
// splits the list in half.
func (n *Node) createTopics(ctx context.Context, topics []kmsg.CreateTopicsRequestTopic) error {
	request := kmsg.NewPtrCreateTopicsRequest()
	request.Version, request.Topics = request.MaxVersion(), topics
	response, err := n.metadata.Do(ctx, request)
	if errcode.Of(err) == errcode.PolicyViolation {
		half := len(topics) / 2
		if half == 0 {
			return fmt.Errorf("cannot create the topic %q with so many partitions at once: begin with fewer, and add the rest later", topics[0].Topic)
		}
		if err := n.createTopics(ctx, topics[:half]); err != nil {
			return err
		}
		return n.createTopics(ctx, topics[half:])
	}
	created, ok := response.(*kmsg.CreateTopicsResponse)
	if !ok {
		return fmt.Errorf("creating the start-up topics: %w", err)
	}
	for _, topic := range created.Topics {
		// Another broker with the same settings may have been quicker.
		if topic.ErrorCode != errcode.None && topic.ErrorCode != errcode.TopicAlreadyExists {
			reason := errcode.Name(topic.ErrorCode)
			if topic.ErrorMessage != nil {
				reason = *topic.ErrorMessage
			}
			return fmt.Errorf("cannot create the topic %q: %s", topic.Topic, reason)
		}
	}
	return nil
}

// awaitBrokers waits until count brokers are live, or brokersTimeout has passed.
func (n *Node) awaitBrokers(ctx context.Context, count int) {
	ctx, cancel := context.WithTimeout(ctx, brokersTimeout)
	defer cancel()
	for ctx.Err() == nil && n.LiveBrokers() < count {
		_ = backoff.Sleep(ctx, brokersPoll)
	}
}
