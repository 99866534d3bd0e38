package control

import (
	"context"
	"fmt"
	"maps"
	"slices"

	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/minnow/minnow/broker/node"
	"github.com/minnow/minnow/protocol"
	"github.com/minnow/minnow/protocol/errcode"
)

// membership describes a classic, consumer or share group in one form.
type membership struct {
	code    int16
	state   string
	members int
	isShare bool
	// assigned has an entry for each topic that a member subscribes to or is assigned.
	assigned map[string][]int32
}

func (m *membership) add(topic string, partitions ...int32) {
	if m.assigned == nil {
		m.assigned = make(map[string][]int32)
	}
	m.assigned[topic] = append(m.assigned[topic], partitions...)
}

// positionsOf returns a group's position in each partition of its topics. Its error says
// why the group is not yet stable and fully assigned.
func (c *Controls) positionsOf(ctx context.Context, group string) ([]position, error) {
	n, err := c.groupCoordinator(group)
	if err != nil {
		return nil, err
	}
	m := membership{code: errcode.GroupIDNotFound}
	for _, describe := range []func(context.Context, *node.Node, string) membership{describeClassic, describeConsumer, describeShare} {
		if n != nil && m.code == errcode.GroupIDNotFound {
			m = describe(ctx, n, group)
		}
	}
	switch {
	case m.code == errcode.GroupIDNotFound:
		return nil, fmt.Errorf("there is no group %.249q", group)
	case m.code != errcode.None:
		return nil, fmt.Errorf("the coordinator of the group %.249q answers %s", group, errcode.Name(m.code))
	case m.members == 0:
		return nil, fmt.Errorf("the group %.249q has no members", group)
	case m.state != "Stable":
		return nil, fmt.Errorf("the group %.249q is rebalancing (%s)", group, m.state)
	}
	var positions []position
	for _, name := range slices.Sorted(maps.Keys(m.assigned)) {
		topic := n.Image().Topic(name)
		if topic == nil {
			continue
		}
		slices.Sort(m.assigned[name])
		for index := range int32(len(topic.Partitions)) {
			if _, found := slices.BinarySearch(m.assigned[name], index); !found {
				return nil, fmt.Errorf("no member of the group %.249q is assigned %s-%d", group, name, index)
			}
			positions = append(positions, position{group: group, topic: name, partition: index, offset: noOffset})
		}
	}
	if m.isShare {
		return positions, readShareOffsets(ctx, n, group, positions)
	}
	return positions, readOffsets(ctx, n, group, positions)
}

func describeClassic(ctx context.Context, n *node.Node, id string) membership {
	group := n.Groups().DescribeGroups(ctx, &kmsg.DescribeGroupsRequest{Version: 6, Groups: []string{id}}).Groups[0]
	m := membership{code: group.ErrorCode, state: group.State, members: len(group.Members)}
	// Other protocols, such as Kafka Connect's, do not assign partitions.
	if group.ProtocolType != "consumer" {
		return m
	}
	for _, member := range group.Members {
		var subscription kmsg.ConsumerMemberMetadata
		var assignment kmsg.ConsumerMemberAssignment
		// The topics come first in both, so an error in a later field does not matter.
		_, _ = subscription.ReadFrom(member.ProtocolMetadata), assignment.ReadFrom(member.MemberAssignment)
		for _, topic := range subscription.Topics {
			m.add(topic)
		}
		for _, topic := range assignment.Topics {
			m.add(topic.Topic, topic.Partitions...)
		}
	}
	return m
}

func describeConsumer(ctx context.Context, n *node.Node, id string) membership {
	group := n.Groups().ConsumerGroupDescribe(ctx, &kmsg.ConsumerGroupDescribeRequest{Groups: []string{id}}).Groups[0]
	m := membership{code: group.ErrorCode, state: group.State, members: len(group.Members)}
	for _, member := range group.Members {
		for _, topic := range member.SubscribedTopics {
			m.add(topic)
		}
		for _, topic := range member.Assignment.TopicPartitions {
			m.add(topic.Topic, topic.Partitions...)
		}
	}
	return m
}

func describeShare(ctx context.Context, n *node.Node, id string) membership {
	group := n.Groups().ShareGroupDescribe(ctx, &kmsg.ShareGroupDescribeRequest{GroupIDs: []string{id}}).Groups[0]
	m := membership{code: group.ErrorCode, state: group.GroupState, members: len(group.Members), isShare: true}
	for _, member := range group.Members {
		for _, topic := range member.SubscribedTopicNames {
			m.add(topic)
		}
		for _, topic := range member.Assignment.TopicPartitions {
			m.add(topic.Topic, topic.Partitions...)
		}
	}
	return m
}

func readOffsets(ctx context.Context, n *node.Node, group string, positions []position) error {
	response := n.Groups().OffsetFetch(ctx, &kmsg.OffsetFetchRequest{Version: 7, Group: group})
	if response.ErrorCode != errcode.None {
		return fmt.Errorf("the coordinator of the group %.249q answers %s", group, errcode.Name(response.ErrorCode))
	}
	committed := make(map[protocol.TopicPartition]int64)
	for _, topic := range response.Topics {
		for _, p := range topic.Partitions {
			committed[protocol.TopicPartition{Topic: topic.Topic, Partition: p.Partition}] = p.Offset
		}
	}
	for i, p := range positions {
		if offset, found := committed[protocol.TopicPartition{Topic: p.topic, Partition: p.partition}]; found {
			positions[i].offset = offset
		}
	}
	return nil
}

// readShareOffsets fails until the group has fetched from every partition, because by
// default a share group skips records written before its first fetch.
func readShareOffsets(ctx context.Context, n *node.Node, group string, positions []position) error {
	request := &kmsg.DescribeShareGroupOffsetsRequest{Version: 1, Groups: []kmsg.DescribeShareGroupOffsetsRequestGroup{{GroupID: group}}}
	started := make(map[protocol.TopicPartition]int64)
	for _, topic := range n.Shares().DescribeOffsets(ctx, request).(*kmsg.DescribeShareGroupOffsetsResponse).Groups[0].Topics {
		for _, p := range topic.Partitions {
			if p.ErrorCode == errcode.None && p.StartOffset >= 0 {
				started[protocol.TopicPartition{Topic: topic.Topic, Partition: p.Partition}] = p.StartOffset
			}
		}
	}
	for i, p := range positions {
		offset, found := started[protocol.TopicPartition{Topic: p.topic, Partition: p.partition}]
		if !found {
			return fmt.Errorf("the share group %.249q has not yet fetched from %s-%d", group, p.topic, p.partition)
		}
		positions[i].offset = offset
	}
	return nil
}
