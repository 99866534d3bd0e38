package admin

import (
	"cmp"
	"context"
	"errors"
	"slices"

	"github.com/twmb/franz-go/pkg/kadm"
	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/minnow/minnow/protocol/errcode"
)

// NewTopic is a topic to create. A count of 0 stands for the broker's default.
type NewTopic struct {
	Name              string `json:"name"`
	PartitionCount    int32  `json:"partitionCount,omitempty"`
	ReplicationFactor int16  `json:"replicationFactor,omitempty"`
	// Configs whose names end in .ms or .bytes also take a unit, as in "7 days" or "2GiB".
	Configs map[string]string `json:"configs,omitempty"`
	// DryRun validates the request without changing anything.
	DryRun bool `json:"dryRun,omitempty"`
}

// CreatedTopic is the topic that the broker created.
type CreatedTopic struct {
	Name              string `json:"name"`
	PartitionCount    int32  `json:"partitionCount"`
	ReplicationFactor int16  `json:"replicationFactor"`
	// Warning is set if the topic has fewer replicas than were requested.
	Warning string `json:"warning,omitempty"`
}

// TopicChange is a change to a topic. Configs that it does not name keep their values.
type TopicChange struct {
	// PartitionCount is the new total, or 0 to leave it.
	PartitionCount int32 `json:"partitionCount,omitempty"`
	// Configs has the new values. Null returns a config to its default. A duration or size may have a unit.
	Configs map[string]*string `json:"configs,omitempty"`
	// TopicID refuses the change if the name now belongs to a topic with another id.
	TopicID string `json:"topicId,omitempty"`
	// ExpectedConfigs refuses the change if one of these configs now has another value.
	ExpectedConfigs map[string]*string `json:"expectedConfigs,omitempty"`
	// DryRun validates the request without changing anything.
	DryRun bool `json:"dryRun,omitempty"`
}

// Truncation asks for a topic's oldest records to be deleted.
type Truncation struct {
	// Before is the new start of the topic. "latest" deletes every record.
	Before Position `json:"before"`
	// Partitions is empty for all, or for those that Before names.
	Partitions []int32 `json:"partitions,omitempty"`
	// TopicID refuses the deletion if the name now belongs to a topic with another id.
	TopicID string `json:"topicId,omitempty"`
	DryRun  bool   `json:"dryRun,omitempty"`
}

// OffsetChange is a change to a partition's start offset, or to a group's offset in it.
type OffsetChange struct {
	Topic     string `json:"topic"`
	Partition int32  `json:"partition"`
	// From is null where a group had no offset.
	From *int64 `json:"from"`
	To   int64  `json:"to"`
}

// CreateTopic creates a topic, and returns once it can be written to.
func (c *Client) CreateTopic(ctx context.Context, topic NewTopic) (CreatedTopic, error) {
	configs := make(map[string]*string)
	for name, value := range topic.Configs {
		configs[name] = &value
	}
	configs, err := parseConfigValues(configs)
	if err != nil {
		return CreatedTopic{}, err
	}
	create := c.admin.CreateTopics
	if topic.DryRun {
		create = c.admin.ValidateCreateTopics
	}
	responses, err := create(ctx, cmp.Or(topic.PartitionCount, -1), cmp.Or(topic.ReplicationFactor, -1), configs, topic.Name)
	response := responses[topic.Name]
	if errors.Is(response.Err, kerr.TopicAlreadyExists) {
		return CreatedTopic{}, errorf(Conflict, "topic %q already exists", topic.Name).withCode(kerr.TopicAlreadyExists.Message)
	}
	if err := cmp.Or(err, response.Err); err != nil {
		return CreatedTopic{}, c.failure(err, response.ErrMessage, "create topic %q", topic.Name)
	}
	created := CreatedTopic{topic.Name, response.NumPartitions, response.ReplicationFactor, response.ErrMessage}
	if !topic.DryRun {
		// The response lacks the counts for a caller who may not see configs.
		c.awaitTopic(ctx, topic.Name, func(shown kmsg.MetadataResponseTopic) bool {
			if shown.ErrorCode == errcode.None {
				created.PartitionCount, created.ReplicationFactor = int32(len(shown.Partitions)), int16(summarize(shown).ReplicationFactor)
			}
			return shown.ErrorCode != errcode.UnknownTopicOrPartition && len(ledPartitions(shown)) == len(shown.Partitions)
		})
	}
	return created, nil
}

// awaitTopic waits until wanted is true of the topic's metadata on every broker that answers.
func (c *Client) awaitTopic(ctx context.Context, name string, wanted func(kmsg.MetadataResponseTopic) bool) {
	ctx, cancel := c.withShortTimeout(ctx)
	defer cancel()
	for _, broker := range c.kafka.DiscoveredBrokers() {
		c.awaitChange(ctx, func() bool {
			response, err := (&kmsg.MetadataRequest{Topics: []kmsg.MetadataRequestTopic{{Topic: &name}}}).RequestWith(ctx, broker)
			return err != nil || !slices.ContainsFunc(response.Topics, func(topic kmsg.MetadataResponseTopic) bool { return !wanted(topic) })
		})
	}
}

// AlterTopic changes a topic. It has the broker validate every part of the change before it applies
// any.
func (c *Client) AlterTopic(ctx context.Context, name string, change TopicChange) error {
	topic, err := c.topicMetadata(ctx, name)
	if err != nil {
		return err
	}
	change.Configs, err = parseConfigValues(change.Configs)
	if err := cmp.Or(err, checkTopicID(topic, change.TopicID), c.checkConfigs(ctx, name, change.ExpectedConfigs)); err != nil {
		return err
	}
	current := int32(len(topic.Partitions))
	if change.PartitionCount != 0 && change.PartitionCount < current {
		return errorf(Invalid, "topic %q has %d partitions, and partitions cannot be taken away", name, current).withCode(kerr.InvalidPartitions.Message)
	}
	apply := func(dryRun bool) error {
		if err := c.alterConfigs(ctx, kmsg.ConfigResourceTypeTopic, configChanges{name: change.Configs}, dryRun); err != nil || change.PartitionCount <= current {
			return err
		}
		return c.growTopic(ctx, name, change.PartitionCount, dryRun)
	}
	if err := apply(true); err != nil || change.DryRun {
		return err
	}
	if err := apply(false); err != nil {
		return err
	}
	c.awaitChange(ctx, func() bool {
		configs, _ := c.TopicConfigs(ctx, name) // If the user may not see configs, there is nothing to wait for.
		return !slices.ContainsFunc(configs, func(config Config) bool {
			value, named := change.Configs[config.Name]
			return named && (value != nil) != (config.Source == SourceTopic)
		})
	})
	return nil
}

func (c *Client) growTopic(ctx context.Context, name string, count int32, dryRun bool) error {
	update := c.admin.UpdatePartitions
	if dryRun {
		update = c.admin.ValidateUpdatePartitions
	}
	responses, err := update(ctx, int(count), name)
	if err := cmp.Or(err, responses[name].Err); err != nil || dryRun {
		return c.failure(err, responses[name].ErrMessage, "add partitions to topic %q", name)
	}
	c.awaitTopic(ctx, name, func(shown kmsg.MetadataResponseTopic) bool { return len(shown.Partitions) >= int(count) })
	return nil
}

// DeleteTopic deletes a topic with its records. It refuses the internal topics,
// which hold every group's offsets and every transaction.
func (c *Client) DeleteTopic(ctx context.Context, name string, expected ExpectedTopic) error {
	topic, err := c.userTopic(ctx, name)
	if err != nil {
		return err
	}
	if err := cmp.Or(checkTopicID(topic, expected.TopicID), c.checkRecordCount(ctx, name, expected.Records)); err != nil {
		return err
	}
	responses, err := c.admin.DeleteTopics(ctx, name)
	if err := cmp.Or(err, responses[name].Err); err != nil {
		return c.failure(err, responses[name].ErrMessage, "delete topic %q", name)
	}
	c.awaitTopic(ctx, name, func(shown kmsg.MetadataResponseTopic) bool {
		return shown.ErrorCode != errcode.None || shown.TopicID != topic.TopicID
	})
	return nil
}

func (c *Client) userTopic(ctx context.Context, name string) (kmsg.MetadataResponseTopic, error) {
	topic, err := c.topicMetadata(ctx, name)
	return topic, cmp.Or(err, summarize(topic).CheckNotInternal())
}

// CheckNotInternal returns an error for a topic that only the cluster may change.
func (t Topic) CheckNotInternal() error {
	if t.Internal {
		return errorf(Invalid, "topic %q is internal: the cluster keeps its own state in it", t.Name)
	}
	return nil
}

// TruncateTopic deletes the records before a position, and returns how the start
// of each partition moves.
func (c *Client) TruncateTopic(ctx context.Context, name string, truncation Truncation) ([]OffsetChange, error) {
	if truncation.Before == "" {
		return nil, errorf(Invalid, "say before which position the records are to go")
	}
	if _, err := c.userTopic(ctx, name); err != nil {
		return nil, err
	}
	topic, spans, err := c.resolvePosition(ctx, name, truncation.Partitions, truncation.Before, false)
	if err := cmp.Or(err, checkTopicID(topic, truncation.TopicID)); err != nil {
		return nil, err
	}
	changes, starts := []OffsetChange{}, kadm.Offsets{}
	for _, span := range spans {
		if span.isPastEnd {
			return nil, errorf(Invalid, "partition %d of %q ends at offset %d, before that position", span.partition, name, span.end).
				withCode(kerr.OffsetOutOfRange.Message)
		}
		if !span.isUnnamed {
			changes = append(changes, OffsetChange{name, span.partition, &span.start, span.at})
			starts.AddOffset(name, span.partition, span.at, -1)
		}
	}
	if truncation.DryRun {
		return changes, nil
	}
	responses, err := c.admin.DeleteRecords(ctx, starts)
	err = cmp.Or(err, responses.Error())
	if errors.Is(err, kerr.PolicyViolation) {
		return nil, c.failure(err, "its cleanup.policy lacks delete", "truncate topic %q", name)
	}
	return changes, c.failure(err, "", "truncate topic %q", name)
}
