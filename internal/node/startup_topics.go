package node

import (
	"context"
	"fmt"
	"slices"
	"time"

	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/minnow/minnow/metadata"
	"github.com/minnow/minnow/protocol/errcode"
)

const (
	// brokersPatience is how long the start-up topics wait for the other voters to
	// register, so that their replicas are spread over all of them.
	brokersPatience = 10 * time.Second
	brokersPoll     = 2 * time.Millisecond
)

// createStartupTopics creates those topics of the settings that are missing.
func (n *Node) createStartupTopics(ctx context.Context) error {
	var missing []kmsg.CreateTopicsRequestTopic
	for _, spec := range n.settings.Load().StartupTopics() {
		if existing := n.metadata.Image().Topic(spec.Name); existing == nil {
			missing = append(missing,
				kmsg.CreateTopicsRequestTopic{Topic: spec.Name, NumPartitions: spec.Partitions, ReplicationFactor: spec.Replicas})
		} else if spec.Partitions > 0 && int(spec.Partitions) != len(existing.Partitions) {
			n.logger.Warn("a start-up topic already exists with another number of partitions, and is left as it is",
				"topic", spec.Name, "partitions", len(existing.Partitions))
		}
	}
	if len(missing) == 0 {
		return nil
	}
	n.awaitBrokers(ctx, len(n.settings.Load().Voters()))
	return n.createTopics(ctx, missing)
}

// createTopics takes one commit, unless the topics are too much for one request.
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

// awaitBrokers waits, for a while, until count brokers are live.
func (n *Node) awaitBrokers(ctx context.Context, count int) {
	ctx, cancel := context.WithTimeout(ctx, brokersPatience)
	defer cancel()
	isFenced := func(broker *metadata.Broker) bool { return broker.Fenced }
	for ctx.Err() == nil && len(slices.DeleteFunc(slices.Clone(n.metadata.Image().Brokers()), isFenced)) < count {
		select {
		case <-time.After(brokersPoll):
		case <-ctx.Done():
		}
	}
}
