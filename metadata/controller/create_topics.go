package controller

import (
	"fmt"

	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/minnow/minnow/internal/config"
	"github.com/minnow/minnow/metadata"
	"github.com/minnow/minnow/protocol/errcode"
)

// useDefault in a request selects the broker's default partition count or replication factor.
const useDefault = -1

// replicationCapped is the effect of creating a topic with fewer replicas than requested.
type replicationCapped struct {
	topic              string
	requested, granted int
}

// topicCreation is the state of one CreateTopics request.
type topicCreation struct {
	*machine
	effective *config.Settings
	decision  outcome
	// items and partitions count what the accepted topics add.
	items, partitions int
}

func (c *machine) createTopics(request *kmsg.CreateTopicsRequest) outcome {
	work := topicCreation{machine: c, effective: c.settings()}
	counts := countBy(request.Topics, func(t kmsg.CreateTopicsRequestTopic) string { return t.Topic })
	var requested int64
	for _, wanted := range request.Topics {
		if counts[wanted.Topic] == 1 && wanted.Topic != metadata.LogTopic {
			requested += int64(max(work.partitionCount(wanted), 0))
		}
	}
	if requested > maxRequestItems {
		return outcome{err: tooManyItems("new partitions")}
	}

	response := kmsg.NewPtrCreateTopicsResponse()
	var repeated []kmsg.CreateTopicsResponseTopic
	for _, wanted := range request.Topics {
		count := counts[wanted.Topic]
		// A repeated name gets only one result.
		delete(counts, wanted.Topic)
		if count > 1 {
			repeated = append(repeated, work.describe(wanted.Topic, nil, namedTwice(wanted.Topic)))
		}
		if count != 1 {
			continue
		}
		topic, err := work.create(wanted)
		if work.items > maxRequestItems {
			return outcome{err: tooManyItems("topics, partitions and configs together")}
		}
		response.Topics = append(response.Topics, work.describe(wanted.Topic, topic, err))
	}
	response.Topics = append(response.Topics, repeated...)
	if request.ValidateOnly {
		return outcome{response: response}
	}
	work.decision.response = response
	return work.decision
}

func namedTwice(name string) error {
	return errcode.New(errcode.InvalidRequest, "the request names topic %q more than once", name)
}

func (c *topicCreation) partitionCount(wanted kmsg.CreateTopicsRequestTopic) int {
	switch {
	case len(wanted.ReplicaAssignment) > 0:
		return len(wanted.ReplicaAssignment)
	case wanted.NumPartitions == useDefault:
		return int(config.NumPartitions.Get(c.effective))
	}
	return int(wanted.NumPartitions)
}

// create makes its checks in Kafka's order, so a topic with several problems gets the same
// error as from Kafka.
func (c *topicCreation) create(wanted kmsg.CreateTopicsRequestTopic) (*metadata.Topic, error) {
	if err := c.checkName(wanted.Topic); err != nil {
		return nil, err
	}
	configs, err := overridesOf(wanted.Configs)
	if err == nil {
		err = c.checkSchemaConfigs(wanted.Topic, configs)
	}
	if err != nil {
		return nil, err
	}
	layOut := c.placeAutomatically
	if len(wanted.ReplicaAssignment) > 0 {
		layOut = c.placeManually
	}
	partitions, err := layOut(wanted)
	if err != nil {
		return nil, err
	}
	if err := c.checkPartitionLimit(c.partitions + len(partitions)); err != nil {
		return nil, err
	}
	topic := &metadata.Topic{Name: wanted.Topic, ID: c.randomID(), Configs: configs, Partitions: partitions}
	c.items += 1 + len(configs) + len(partitions)
	c.partitions += len(partitions)
	c.decision.warnOfInertConfigs("topic "+topic.Name, config.InertTopicConfigs(configs))
	if requested, granted := c.replicationFactor(wanted), len(partitions[0].Replicas); granted < requested && len(wanted.ReplicaAssignment) == 0 {
		c.decision.effects = append(c.decision.effects, replicationCapped{topic: topic.Name, requested: requested, granted: granted})
		if !metadata.IsInternal(topic.Name) {
			topic.RequestedReplicas = requested
		}
	}
	c.decision.records = append(c.decision.records, metadata.TopicRecord(topic))
	return topic, nil
}

func (c *topicCreation) checkName(name string) error {
	if name == metadata.LogTopic {
		return errcode.New(errcode.InvalidRequest, "the name %q is kept for the metadata log", name)
	}
	if err := metadata.ValidateTopicName(name); err != nil {
		return err
	}
	if c.image.Topic(name) != nil {
		return errcode.New(errcode.TopicAlreadyExists, "topic '%s' already exists", name)
	}
	if other := c.image.CollidingTopic(name); other != nil {
		return errcode.New(errcode.InvalidTopicException,
			"topic %q collides with %q, because metric names do not tell '.' from '_'", name, other.Name)
	}
	return nil
}

// overridesOf validates a new topic's configs. If a name is repeated, the last value wins.
func overridesOf(configs []kmsg.CreateTopicsRequestTopicConfig) (map[string]string, error) {
	overrides := make(map[string]string)
	for _, entry := range configs {
		if entry.Value == nil {
			return nil, errcode.New(errcode.InvalidConfig, "topic config %q has a null value", entry.Name)
		}
		overrides[entry.Name] = *entry.Value
	}
	return overrides, config.ValidateTopic(overrides)
}

func (c *topicCreation) replicationFactor(wanted kmsg.CreateTopicsRequestTopic) int {
	if wanted.ReplicationFactor == useDefault {
		return c.effective.ReplicationFactorFor(len(c.image.Brokers()))
	}
	return int(wanted.ReplicationFactor)
}

func (c *topicCreation) placeAutomatically(wanted kmsg.CreateTopicsRequestTopic) ([]metadata.Partition, error) {
	count, replicationFactor := c.partitionCount(wanted), c.replicationFactor(wanted)
	if replicationFactor < 1 {
		return nil, errcode.New(errcode.InvalidReplicationFactor,
			"the replication factor is %d: give at least 1, or -1 for the default", replicationFactor)
	}
	if count < 1 {
		return nil, errcode.New(errcode.InvalidPartitions,
			"the number of partitions is %d: give at least 1, or -1 for the default", count)
	}
	if c.effective.CapsReplicationFactor(len(c.image.Brokers())) {
		replicationFactor = min(replicationFactor, max(len(c.image.Brokers()), 1))
	}
	return place(c.image.Brokers(), nil, count, replicationFactor, c.random)
}

func (c *topicCreation) placeManually(wanted kmsg.CreateTopicsRequestTopic) ([]metadata.Partition, error) {
	if wanted.ReplicationFactor != useDefault || wanted.NumPartitions != useDefault {
		return nil, errcode.New(errcode.InvalidRequest,
			"with a replica assignment, the number of partitions and the replication factor must both be -1")
	}
	partitions := make([]metadata.Partition, len(wanted.ReplicaAssignment))
	for _, assignment := range wanted.ReplicaAssignment {
		index := int(assignment.Partition)
		if index < 0 || index >= len(partitions) || partitions[index].Replicas != nil {
			return nil, errcode.New(errcode.InvalidReplicaAssignment,
				"the assignment must name each of partitions 0 to %d once, and %d does not fit", len(partitions)-1, index)
		}
		var err error
		if partitions[index], err = c.manualAssignment(assignment.Replicas, len(wanted.ReplicaAssignment[0].Replicas)); err != nil {
			return nil, err
		}
	}
	return partitions, nil
}

func (c *topicCreation) describe(name string, topic *metadata.Topic, err error) kmsg.CreateTopicsResponseTopic {
	result := CreateTopicsFailure(name, err)
	if err != nil {
		return result
	}
	result.TopicID = topic.ID
	result.NumPartitions, result.ReplicationFactor = int32(len(topic.Partitions)), int16(len(topic.Partitions[0].Replicas))
	if topic.RequestedReplicas > 0 {
		// A message without an error code is a warning, which Minnow's own tools show.
		result.ErrorMessage = new(fmt.Sprintf("the replication factor of %s is %d, not %d, because the cluster has no more brokers",
			name, result.ReplicationFactor, topic.RequestedReplicas))
	}
	for _, entry := range c.effective.DescribeCreatedTopic(topic.Configs) {
		result.Configs = append(result.Configs, kmsg.CreateTopicsResponseTopicConfig{
			Name: entry.Name, Value: entry.Value, ReadOnly: entry.ReadOnly, Source: int8(entry.Source), IsSensitive: entry.Sensitive,
		})
	}
	return result
}

// CreateTopicsFailure returns the answer for a topic that was not created.
func CreateTopicsFailure(name string, err error) kmsg.CreateTopicsResponseTopic {
	result := kmsg.NewCreateTopicsResponseTopic()
	result.Topic, result.ErrorCode, result.ErrorMessage = name, errcode.Of(err), errcode.MessageOf(err)
	// Kafka sends an empty list, not null.
	result.Configs = []kmsg.CreateTopicsResponseTopicConfig{}
	return result
}
