package admin

import (
	"cmp"
	"context"
	"sync"

	"github.com/twmb/franz-go/pkg/kadm"
	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/minnow/minnow/broker/monitor/report"
	"github.com/minnow/minnow/protocol"
)

// Topic is the summary of a topic.
type Topic struct {
	Name string `json:"name"`
	// ID is the topic id in base64, as Kafka's tools print it.
	ID                string `json:"id"`
	Internal          bool   `json:"internal"`
	PartitionCount    int    `json:"partitionCount"`
	ReplicationFactor int    `json:"replicationFactor"`
	// Records counts the records that a read_committed consumer can get. It is null if the
	// leader of any partition did not answer.
	Records *int64 `json:"records"`
	// RecordsAtMost says that Records is only an upper bound, as it is in at least one partition.
	RecordsAtMost bool `json:"recordsAtMost"`
	// Bytes is the size of one replica of each partition.
	Bytes *int64 `json:"bytes"`
	// UnderReplicated counts the partitions with a replica that is not in sync.
	UnderReplicated int `json:"underReplicated"`
	// Offline counts the partitions without a leader.
	Offline int `json:"offline"`
	// Unresponsive counts the partitions that have a leader which did not give their end offset.
	Unresponsive int `json:"unresponsive"`
	// CleanupPolicy is empty if the caller may not see configs.
	CleanupPolicy string `json:"cleanupPolicy"`
}

// TopicDetail is a topic with its partitions and configs.
type TopicDetail struct {
	Topic
	Partitions []Partition `json:"partitions"`
	// Configs is empty if the caller may not see them.
	Configs []Config `json:"configs"`
}

// Partition is the state of one partition.
type Partition struct {
	Partition int32 `json:"partition"`
	// Leader is -1 while the partition is offline.
	Leader      int32 `json:"leader"`
	LeaderEpoch int32 `json:"leaderEpoch"`
	// Replicas begins with the preferred leader.
	Replicas    []int32 `json:"replicas"`
	ISR         []int32 `json:"isr"`
	StartOffset *int64  `json:"startOffset"`
	// EndOffset is the high watermark.
	EndOffset *int64 `json:"endOffset"`
	// StableOffset is where the first open transaction begins, or else the end.
	StableOffset *int64 `json:"stableOffset"`
	// Records counts the records that a read_committed consumer can get.
	Records *int64 `json:"records"`
	// RecordsAtMost says that Records is only an upper bound: a transaction is open, or the
	// broker gave only offsets.
	RecordsAtMost bool `json:"recordsAtMost"`
	// Bytes is the size of the leader's replica.
	Bytes *int64 `json:"bytes"`
}

// TopicNames lists the topics that the caller may see, in one request.
func (c *Client) TopicNames(ctx context.Context) ([]string, error) {
	topics, err := c.TopicOutlines(ctx)
	names := []string{}
	for _, topic := range topics {
		names = append(names, topic.Name)
	}
	return names, err
}

// TopicOutlines lists the topics with a single request, and so without counts, sizes or cleanup
// policies.
func (c *Client) TopicOutlines(ctx context.Context) ([]Topic, error) {
	response, err := c.metadata(ctx, nil)
	if err != nil {
		return nil, err
	}
	topics := []Topic{}
	for _, topic := range response.Topics {
		topics = append(topics, summarize(topic))
	}
	return topics, nil
}

// Topics lists the topics that the caller may see, the internal ones too. The
// number of requests does not depend on the number of topics.
func (c *Client) Topics(ctx context.Context) ([]Topic, error) {
	response, err := c.metadata(ctx, nil)
	if err != nil {
		return nil, err
	}
	topics := []Topic{}
	for _, detail := range c.topicDetails(ctx, response.Topics, nil) {
		topics = append(topics, detail.Topic)
	}
	policies := c.configOfTopics(ctx, response.Topics, cleanupPolicy)
	for i := range topics {
		topics[i].CleanupPolicy = policies[topics[i].Name]
	}
	return topics, c.Explain(ctx.Err())
}

// DescribeTopic returns a topic with its partitions and all its configs.
func (c *Client) DescribeTopic(ctx context.Context, name string) (TopicDetail, error) {
	topic, err := c.topicMetadata(ctx, name)
	if err != nil {
		return TopicDetail{}, err
	}
	only := kadm.TopicsSet{}
	for key := range partitionsOf(topic) {
		only.Add(name, key.Partition)
	}
	detail := c.topicDetails(ctx, []kmsg.MetadataResponseTopic{topic}, only)[0]
	var configs []Config
	if allows(topic.AuthorizedOperations, kmsg.ACLOperationDescribeConfigs) {
		configs, err = c.TopicConfigs(ctx, name)
	}
	if err != nil && KindOf(err) != Denied {
		return TopicDetail{}, err
	}
	detail.Configs = nonNil(configs)
	for _, config := range configs {
		if config.Name == cleanupPolicy {
			detail.CleanupPolicy = stringOf(config.Value)
		}
	}
	return detail, nil
}

// topicDetails adds offsets, counts and sizes to the metadata of topics. only is nil when all
// topics are listed, and stable offsets are then left out.
func (c *Client) topicDetails(ctx context.Context, topics []kmsg.MetadataResponseTopic, only kadm.TopicsSet) []TopicDetail {
	ctx, cancel := c.withShortTimeout(ctx)
	defer cancel()
	var stables partitionValues
	var sizes map[int32]partitionValues
	var gathering sync.WaitGroup
	keys := ledPartitions(topics...)
	gathering.Go(func() { sizes = c.replicaSizes(ctx, only) })
	starts, ends := c.logBounds(ctx, keys)
	if only != nil {
		// The last stable offset is read after the end offset, so it can be lower only if a
		// transaction is open.
		gathering.Go(func() { stables, _ = c.listOffsets(ctx, keys, logEnd, true) })
	}
	batch, counts := newCountBatch(), make(map[protocol.TopicPartition]*report.RecordCount)
	for _, key := range keys {
		counts[key] = batch.add(key, starts.of(key), ends.of(key))
	}
	c.countRecords(ctx, batch)
	gathering.Wait()
	for key, end := range ends {
		for _, offsets := range []partitionValues{starts, stables} {
			if offsets[key] > end {
				offsets[key] = end
			}
		}
	}

	details := make([]TopicDetail, len(topics))
	for i, topic := range topics {
		detail := &details[i]
		detail.Topic = summarize(topic)
		detail.Bytes = new(int64)
		var ofTopic []*report.RecordCount
		for _, partition := range topic.Partitions {
			key := protocol.TopicPartition{Topic: detail.Name, Partition: partition.Partition}
			state := Partition{
				Partition: partition.Partition, Leader: partition.Leader, LeaderEpoch: partition.LeaderEpoch,
				Replicas: nonNil(partition.Replicas), ISR: nonNil(partition.ISR),
				StartOffset: starts.of(key), EndOffset: ends.of(key), StableOffset: stables.of(key), Bytes: sizes[partition.Leader].of(key),
			}
			state.Records, state.RecordsAtMost = sumCounts(counts[key])
			detail.Partitions, ofTopic = append(detail.Partitions, state), append(ofTopic, counts[key])
			if state.Leader >= 0 && state.EndOffset == nil {
				detail.Unresponsive++
			}
			if state.Bytes == nil {
				detail.Bytes = nil
			} else if detail.Bytes != nil {
				*detail.Bytes += *state.Bytes
			}
		}
		detail.Records, detail.RecordsAtMost = sumCounts(ofTopic...)
	}
	return details
}

// summarize returns the parts of a Topic that its metadata alone provides.
func summarize(topic kmsg.MetadataResponseTopic) Topic {
	summary := Topic{
		Name: stringOf(topic.Topic), ID: protocol.TopicID(topic.TopicID).Base64(), Internal: topic.IsInternal, PartitionCount: len(topic.Partitions),
	}
	for _, partition := range topic.Partitions {
		// A partition that is being moved has more replicas for a while.
		summary.ReplicationFactor = min(cmp.Or(summary.ReplicationFactor, len(partition.Replicas)), len(partition.Replicas))
		if partition.Leader < 0 {
			summary.Offline++
		} else if len(partition.ISR) < len(partition.Replicas) {
			summary.UnderReplicated++
		}
	}
	return summary
}

// distance returns how far an offset is ahead of another, if both are known.
func distance(from, to *int64) *int64 {
	if from == nil || to == nil {
		return nil
	}
	return new(max(*to-*from, 0))
}
