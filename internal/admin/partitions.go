package admin

import (
	"cmp"
	"context"
	"iter"
	"maps"
	"slices"
	"strings"
	"time"

	"github.com/twmb/franz-go/pkg/kadm"
	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/minnow/minnow/protocol"
	"github.com/minnow/minnow/protocol/errcode"
)

// TopicPartitions is some of a topic's partitions.
type TopicPartitions struct {
	Topic      string  `json:"topic"`
	Partitions []int32 `json:"partitions"`
}

func byTopic(set kadm.TopicsSet) []TopicPartitions {
	topics := []TopicPartitions{}
	for _, topic := range slices.Sorted(maps.Keys(set)) {
		topics = append(topics, TopicPartitions{topic, nonNil(slices.Sorted(maps.Keys(set[topic])))})
	}
	return topics
}

// partitionValues has a number, such as an offset or a size, for each partition for which it is
// known.
type partitionValues map[protocol.TopicPartition]int64

func (v partitionValues) of(key protocol.TopicPartition) *int64 {
	if figure, known := v[key]; known {
		return &figure
	}
	return nil
}

// askAnyBroker sends a read-only request that any broker can answer. The client library takes the
// brokers in turn, and waits out its whole timeout for one that hangs. So a request without a quick
// answer is repeated, which reaches the next broker, and the first outcome is returned.
func askAnyBroker[Request, Response any](ctx context.Context, c *Client, request Request, send func(*Request, context.Context, kmsg.Requestor) (Response, error)) (Response, error) {
	const maxAttempts, repeatAfter = 3, time.Second
	type outcome struct {
		response Response
		err      error
	}
	outcomes := make(chan outcome, maxAttempts)
	for attempt := 1; ; attempt++ {
		go func() {
			response, err := send(new(request), ctx, c.kafka) // A copy, because the library sets its version.
			outcomes <- outcome{response, err}
		}()
		var repeat <-chan time.Time
		if attempt < maxAttempts {
			repeat = time.After(repeatAfter)
		}
		select {
		case first := <-outcomes:
			return first.response, first.err
		case <-repeat:
		}
	}
}

// metadata describes the named topics, or all topics if topics is nil. Topics and partitions are
// sorted. Unlike kadm, it never answers from a cache.
func (c *Client) metadata(ctx context.Context, topics []string) (*kmsg.MetadataResponse, error) {
	request := kmsg.NewPtrMetadataRequest()
	request.IncludeTopicAuthorizedOperations = true
	request.UnknownTags.Set(protocol.OfflineCoordinatorsTag, nil)
	if topics != nil {
		request.Topics = []kmsg.MetadataRequestTopic{}
	}
	for _, topic := range topics {
		request.Topics = append(request.Topics, kmsg.MetadataRequestTopic{Topic: &topic})
	}
	shared, err := askAnyBroker(ctx, c, *request, (*kmsg.MetadataRequest).RequestWith)
	if err != nil {
		return nil, c.Explain(err)
	}
	response := *shared // kgo's cache holds the same slices.
	response.Topics = slices.Clone(response.Topics)
	slices.SortFunc(response.Topics, func(a, b kmsg.MetadataResponseTopic) int { return cmp.Compare(stringOf(a.Topic), stringOf(b.Topic)) })
	for i := range response.Topics {
		response.Topics[i].Partitions = slices.SortedFunc(slices.Values(response.Topics[i].Partitions),
			func(a, b kmsg.MetadataResponseTopicPartition) int { return cmp.Compare(a.Partition, b.Partition) })
	}
	return &response, nil
}

// hasOfflinePartition reports whether a coordinators' topic has a partition without a leader. If
// the user may not see the topic, only Minnow tells.
func (c *Client) hasOfflinePartition(ctx context.Context, name string) bool {
	ctx, cancel := c.withShortTimeout(ctx)
	defer cancel()
	// Asking for the topic by name would be logged as a denial for a user who may not see it.
	response, err := c.metadata(ctx, nil)
	if err != nil {
		return false
	}
	hidden, _ := protocol.Tag(&response.UnknownTags, protocol.OfflineCoordinatorsTag)
	return slices.Contains(strings.Fields(string(hidden)), name) ||
		slices.ContainsFunc(response.Topics, func(topic kmsg.MetadataResponseTopic) bool {
			return stringOf(topic.Topic) == name && summarize(topic).Offline > 0
		})
}

// topicMetadata describes one topic, which must exist.
func (c *Client) topicMetadata(ctx context.Context, name string) (kmsg.MetadataResponseTopic, error) {
	var none kmsg.MetadataResponseTopic
	response, err := c.metadata(ctx, []string{name})
	switch {
	case err != nil:
		return none, err
	case len(response.Topics) != 1 || response.Topics[0].ErrorCode == errcode.UnknownTopicOrPartition:
		existing, _ := c.TopicNames(ctx) // On failure, the error just suggests no similar name.
		return none, notFound(kerr.UnknownTopicOrPartition, "topic", name, existing)
	case response.Topics[0].ErrorCode == errcode.InvalidTopicException:
		return none, errorf(Invalid, "%q cannot name a topic: use up to 249 letters, digits, dots, dashes and underscores", name).
			withCode(kerr.InvalidTopicException.Message)
	}
	return response.Topics[0], c.failure(kerr.ErrorForCode(response.Topics[0].ErrorCode), "", "use topic %q", name)
}

// selectPartitions returns the given partitions of a topic, or all of them if none is given.
func selectPartitions(topic kmsg.MetadataResponseTopic, partitions []int32) ([]protocol.TopicPartition, error) {
	var keys []protocol.TopicPartition
	for _, partition := range partitions {
		if err := checkPartition(stringOf(topic.Topic), partition, len(topic.Partitions)); err != nil {
			return nil, err
		}
	}
	for key := range partitionsOf(topic) {
		if len(partitions) == 0 || slices.Contains(partitions, key.Partition) {
			keys = append(keys, key)
		}
	}
	return keys, nil
}

func checkPartition(topic string, partition int32, count int) error {
	if partition < 0 || int(partition) >= count {
		return errorf(NotFound, "topic %q has no partition %d: its last is %d", topic, partition, count-1)
	}
	return nil
}

// partitionsOf iterates over every partition of some topics.
func partitionsOf(topics ...kmsg.MetadataResponseTopic) iter.Seq2[protocol.TopicPartition, *kmsg.MetadataResponseTopicPartition] {
	return func(yield func(protocol.TopicPartition, *kmsg.MetadataResponseTopicPartition) bool) {
		for _, topic := range topics {
			for i, partition := range topic.Partitions {
				if !yield(protocol.TopicPartition{Topic: stringOf(topic.Topic), Partition: partition.Partition}, &topic.Partitions[i]) {
					return
				}
			}
		}
	}
}

// ledPartitions returns the partitions that have a leader.
func ledPartitions(topics ...kmsg.MetadataResponseTopic) (keys []protocol.TopicPartition) {
	for key, partition := range partitionsOf(topics...) {
		if partition.Leader >= 0 {
			keys = append(keys, key)
		}
	}
	return keys
}

// The special timestamps with which ListOffsets asks for the end and the start of a log.
const (
	logEnd   = -1
	logStart = -2
)

// listOffsets returns the offsets that the leaders gave, and the first failure. The keys of one
// topic must be adjacent.
func (c *Client) listOffsets(ctx context.Context, keys []protocol.TopicPartition, timestamp int64, committed bool) (partitionValues, error) {
	offsets := make(partitionValues, len(keys))
	if len(keys) == 0 {
		return offsets, nil
	}
	request := kmsg.NewPtrListOffsetsRequest()
	request.TimeoutMillis, request.IsolationLevel = c.timeoutMillis(), isolationLevel(committed)
	for i, key := range keys {
		if i == 0 || keys[i-1].Topic != key.Topic {
			request.Topics = append(request.Topics, kmsg.ListOffsetsRequestTopic{Topic: key.Topic})
		}
		topic, partition := &request.Topics[len(request.Topics)-1], kmsg.NewListOffsetsRequestTopicPartition()
		partition.Partition, partition.Timestamp = key.Partition, timestamp
		topic.Partitions = append(topic.Partitions, partition)
	}
	var failed error
	for _, shard := range c.kafka.RequestSharded(ctx, request) {
		response, answered := shard.Resp.(*kmsg.ListOffsetsResponse)
		if shard.Err != nil || !answered {
			failed = cmp.Or(failed, c.failure(shard.Err, "", "list offsets"))
			continue
		}
		for _, topic := range response.Topics {
			for _, partition := range topic.Partitions {
				if err := kerr.ErrorForCode(partition.ErrorCode); err == nil {
					offsets[protocol.TopicPartition{Topic: topic.Topic, Partition: partition.Partition}] = partition.Offset
				} else if failed == nil {
					failed = c.failure(err, "", "list the offsets of partition %d of %q", partition.Partition, topic.Topic)
				}
			}
		}
	}
	return offsets, failed
}

func isolationLevel(committed bool) int8 {
	if committed {
		return 1
	}
	return 0
}

// replicaSizes returns the size of each broker's replicas of some topics, or of all topics if
// topics is nil. Brokers that refuse or do not answer are left out.
func (c *Client) replicaSizes(ctx context.Context, topics kadm.TopicsSet) map[int32]partitionValues {
	ctx, cancel := c.withShortTimeout(ctx)
	defer cancel()
	if !c.mayDescribeCluster(ctx) {
		return nil
	}
	brokers, _ := c.admin.DescribeAllLogDirs(ctx, topics)
	sizes := make(map[int32]partitionValues)
	for broker, directories := range brokers {
		if len(directories) > 0 {
			sizes[broker] = make(partitionValues)
		}
		directories.EachPartition(func(replica kadm.DescribedLogDirPartition) {
			if !replica.IsFuture {
				sizes[broker][protocol.TopicPartition{Topic: replica.Topic, Partition: replica.Partition}] = replica.Size
			}
		})
	}
	return sizes
}
