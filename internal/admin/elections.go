package admin

import (
	"context"
	"slices"

	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/minnow/minnow/protocol"
	"github.com/minnow/minnow/protocol/errcode"
)

// uncleanElectionType is the election type of ElectLeaders that may lose records.
const uncleanElectionType = 1

// Election is the outcome of an unclean election in one partition.
type Election struct {
	Topic     string `json:"topic"`
	Partition int32  `json:"partition"`
	// Error says why no leader was elected. It is empty if one was.
	Error string `json:"error,omitempty"`
}

// ElectUnclean asks for an unclean election in the named topics, or in all if there are
// none. It returns the partitions that needed one, and changes no other.
func (c *Client) ElectUnclean(ctx context.Context, topics []string) ([]Election, error) {
	request := kmsg.NewPtrElectLeadersRequest()
	request.ElectionType, request.TimeoutMillis = uncleanElectionType, c.timeoutMillis()
	for _, name := range topics {
		topic, err := c.topicMetadata(ctx, name)
		if err != nil {
			return nil, err
		}
		asked := kmsg.ElectLeadersRequestTopic{Topic: name}
		for _, partition := range topic.Partitions {
			asked.Partitions = append(asked.Partitions, partition.Partition)
		}
		request.Topics = append(request.Topics, asked)
	}
	response, err := request.RequestWith(ctx, c.kafka)
	if err == nil {
		err = kerr.ErrorForCode(response.ErrorCode)
	}
	if err != nil {
		return nil, c.failure(err, "", "elect leaders")
	}
	elections := []Election{}
	for _, topic := range response.Topics {
		for _, partition := range topic.Partitions {
			election := Election{Topic: topic.Topic, Partition: partition.Partition}
			switch err := kerr.ErrorForCode(partition.ErrorCode); {
			case partition.ErrorCode == errcode.ElectionNotNeeded:
				continue
			case partition.ErrorCode == errcode.ClusterAuthorizationFailed:
				return nil, c.failure(err, "", "elect leaders")
			case err != nil:
				election.Error = explainBrokerError(err, stringOf(partition.ErrorMessage)).Message
			}
			elections = append(elections, election)
		}
	}
	slices.SortFunc(elections, func(a, b Election) int {
		return protocol.TopicPartition{Topic: a.Topic, Partition: a.Partition}.Compare(protocol.TopicPartition{Topic: b.Topic, Partition: b.Partition})
	})
	return elections, nil
}

// readOnlyPartitions returns the partitions whose leader restarted after a crash, and takes no
// writes until another replica confirms its log. These are the only partitions that have both a
// leader and a last known eligible leader replica (KIP-966). It returns nothing if the cluster does
// not answer.
func (c *Client) readOnlyPartitions(ctx context.Context, topics []kmsg.MetadataResponseTopic) (keys []protocol.TopicPartition) {
	ctx, cancel := c.withShortTimeout(ctx)
	defer cancel()
	request := kmsg.NewPtrDescribeTopicPartitionsRequest()
	for _, topic := range topics {
		request.Topics = append(request.Topics, kmsg.DescribeTopicPartitionsRequestTopic{Topic: stringOf(topic.Topic)})
	}
	for len(request.Topics) > 0 {
		response, err := request.RequestWith(ctx, c.kafka)
		if err != nil {
			break
		}
		for _, topic := range response.Topics {
			for _, partition := range topic.Partitions {
				if partition.LeaderID >= 0 && len(partition.LastKnownELR) > 0 {
					keys = append(keys, protocol.TopicPartition{Topic: stringOf(topic.Topic), Partition: partition.Partition})
				}
			}
		}
		next := response.NextCursor
		if next == nil {
			break
		}
		request.Cursor = &kmsg.DescribeTopicPartitionsRequestCursor{Topic: next.Topic, Partition: next.Partition}
	}
	return keys
}
