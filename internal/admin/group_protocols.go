package admin

import (
	"cmp"
	"context"
	"strings"

	"github.com/twmb/franz-go/pkg/kadm"
	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/minnow/minnow/protocol"
	"github.com/minnow/minnow/protocol/errcode"
)

// describeGroups fills in the members and offsets of groups, using the requests of each group's
// protocol. It carries on after a failure, and returns the first one.
func (c *Client) describeGroups(ctx context.Context, groups groupSet) error {
	defer c.watchForFencing(ctx)()
	byType := make(map[string][]string)
	var committing []string
	for name, group := range groups {
		byType[group.Type] = append(byType[group.Type], name)
		if group.Type != shareGroup {
			committing = append(committing, name)
		}
	}
	var failed error
	for _, step := range []struct {
		names    []string
		describe func(context.Context, groupSet, []string) error
	}{
		{byType[classicGroup], c.describeClassic},
		{byType[consumerGroup], c.describeConsumer},
		{byType[streamsGroup], c.describeStreams},
		{byType[shareGroup], c.describeShare},
		{byType[shareGroup], c.fetchShareOffsets},
		{committing, c.fetchOffsets},
	} {
		if len(step.names) > 0 {
			failed = cmp.Or(failed, step.describe(ctx, groups, step.names))
		}
	}
	return failed
}

// groupFor returns the group that a response entry describes. If the entry has an error code, it
// returns nil and stores the error in failed, unless an earlier error is there.
func (c *Client) groupFor(groups groupSet, name string, code int16, failed *error) *GroupDetail {
	if group := groups[name]; group != nil && code == errcode.TopicAuthorizationFailed {
		group.LagAtLeast = true
	}
	if err := kerr.ErrorForCode(code); err != nil {
		*failed = cmp.Or(*failed, c.failure(err, "", "describe group %q", name))
		return nil
	}
	return groups[name]
}

func (g *GroupDetail) addMember(member Member, assigned kadm.TopicsSet) {
	member.Host, member.Assignment = strings.TrimPrefix(member.Host, "/"), byTopic(assigned)
	g.Members = append(g.Members, member)
	*g.MemberCount++
	g.addSubscription(assigned.Topics())
}

// setState starts the description of a group, whose members are known from here on.
func (g *GroupDetail) setState(state, assignor string) {
	g.State, g.Assignor, g.MemberCount = state, assignor, new(int64)
}

func (g *GroupDetail) addSubscription(topics []string) {
	for _, topic := range topics {
		g.topicSet[topic] = true
	}
}

func (g *GroupDetail) addOffset(topic string, partition int32, offset int64, shareLag *int64) {
	if offset >= 0 {
		g.topicSet[topic] = true
		g.committed[protocol.TopicPartition{Topic: topic, Partition: partition}] = offset
		g.Offsets = append(g.Offsets, GroupOffset{Topic: topic, Partition: partition, Offset: &offset, shareLag: shareLag})
	}
}

func (c *Client) describeClassic(ctx context.Context, groups groupSet, names []string) (failed error) {
	response, err := (&kmsg.DescribeGroupsRequest{Groups: names}).RequestWith(ctx, c.kafka)
	if err != nil {
		return c.failure(err, "", "describe groups")
	}
	for _, described := range response.Groups {
		group := c.groupFor(groups, described.Group, described.ErrorCode, &failed)
		if group == nil {
			continue
		}
		group.setState(described.State, described.Protocol)
		for _, member := range described.Members {
			var subscription kmsg.ConsumerMemberMetadata
			if described.ProtocolType == "consumer" {
				_ = subscription.ReadFrom(member.ProtocolMetadata) // Some clients leave out the fields after the topics.
				group.addSubscription(subscription.Topics)
			}
			var assignment kmsg.ConsumerMemberAssignment
			var assigned kadm.TopicsSet
			if described.ProtocolType == "consumer" && assignment.ReadFrom(member.MemberAssignment) == nil {
				for _, topic := range assignment.Topics {
					assigned.Add(topic.Topic, topic.Partitions...)
				}
			}
			group.addMember(Member{ID: member.MemberID, InstanceID: member.InstanceID, ClientID: member.ClientID, Host: member.ClientHost}, assigned)
		}
	}
	return failed
}

func (c *Client) describeConsumer(ctx context.Context, groups groupSet, names []string) (failed error) {
	response, err := (&kmsg.ConsumerGroupDescribeRequest{Groups: names}).RequestWith(ctx, c.kafka)
	if err != nil {
		return c.failure(err, "", "describe groups")
	}
	for _, described := range response.Groups {
		group := c.groupFor(groups, described.Group, described.ErrorCode, &failed)
		if group == nil {
			continue
		}
		group.setState(described.State, described.AssignorName)
		for _, member := range described.Members {
			group.addSubscription(member.SubscribedTopics)
			var assigned kadm.TopicsSet
			for _, topic := range member.Assignment.TopicPartitions {
				assigned.Add(topic.Topic, topic.Partitions...)
			}
			group.addMember(Member{ID: member.MemberID, InstanceID: member.InstanceID, ClientID: member.ClientID, Host: member.ClientHost}, assigned)
		}
	}
	return failed
}

func (c *Client) describeShare(ctx context.Context, groups groupSet, names []string) (failed error) {
	response, err := (&kmsg.ShareGroupDescribeRequest{GroupIDs: names}).RequestWith(ctx, c.kafka)
	if err != nil {
		return c.failure(err, "", "describe groups")
	}
	for _, described := range response.Groups {
		group := c.groupFor(groups, described.GroupID, described.ErrorCode, &failed)
		if group == nil {
			continue
		}
		group.setState(described.GroupState, described.Assignor)
		for _, member := range described.Members {
			var assigned kadm.TopicsSet
			for _, topic := range member.Assignment.TopicPartitions {
				assigned.Add(topic.Topic, topic.Partitions...)
			}
			group.addMember(Member{ID: member.MemberID, ClientID: member.ClientID, Host: member.ClientHost}, assigned)
		}
	}
	return failed
}

// describeStreams describes the groups of the Streams protocol (KIP-1071), which only Kafka has.
// Their members are assigned tasks and not partitions. A failure leaves the members unknown.
func (c *Client) describeStreams(ctx context.Context, groups groupSet, names []string) error {
	byCoordinator := make(map[int32][]string)
	for _, name := range names {
		byCoordinator[groups[name].Coordinator] = append(byCoordinator[groups[name].Coordinator], name)
	}
	// The client library cannot route this request by itself.
	for coordinator, names := range byCoordinator {
		response, err := (&kmsg.StreamsGroupDescribeRequest{Groups: names}).RequestWith(ctx, c.kafka.Broker(int(coordinator)))
		if err != nil {
			continue
		}
		for _, described := range response.Groups {
			if group := groups[described.Group]; group != nil && described.ErrorCode == 0 {
				group.setState(described.State, "")
				for _, member := range described.Members {
					group.addMember(Member{ID: member.MemberID, InstanceID: member.InstanceID, ClientID: member.ClientID, Host: member.ClientHost}, nil)
				}
			}
		}
	}
	return c.Explain(ctx.Err())
}

func (c *Client) fetchOffsets(ctx context.Context, groups groupSet, names []string) (failed error) {
	request := kmsg.NewPtrOffsetFetchRequest()
	for _, name := range names {
		requested := kmsg.NewOffsetFetchRequestGroup()
		requested.Group = name
		requested.UnknownTags.Set(protocol.HiddenTopicsTag, nil)
		request.Groups = append(request.Groups, requested)
	}
	response, err := request.RequestWith(ctx, c.kafka)
	if err != nil {
		return c.failure(err, "", "read the offsets of groups")
	}
	for _, fetched := range response.Groups {
		group := c.groupFor(groups, fetched.Group, fetched.ErrorCode, &failed)
		if group == nil {
			continue
		}
		group.noteHiddenTopics(&fetched.UnknownTags)
		for _, topic := range fetched.Topics {
			for _, partition := range topic.Partitions {
				if partition.ErrorCode == 0 {
					group.addOffset(topic.Topic, partition.Partition, partition.Offset, nil)
				}
			}
		}
	}
	return failed
}

// noteHiddenTopics marks the lag as a lower bound if the broker says that it left offsets out.
func (g *GroupDetail) noteHiddenTopics(tags *kmsg.Tags) {
	if _, found := protocol.Tag(tags, protocol.HiddenTopicsTag); found {
		g.LagAtLeast = true
	}
}

func (c *Client) fetchShareOffsets(ctx context.Context, groups groupSet, names []string) (failed error) {
	request := kmsg.NewPtrDescribeShareGroupOffsetsRequest()
	for _, name := range names {
		requested := kmsg.DescribeShareGroupOffsetsRequestGroup{GroupID: name}
		requested.UnknownTags.Set(protocol.HiddenTopicsTag, nil)
		request.Groups = append(request.Groups, requested)
	}
	response, err := request.RequestWith(ctx, c.kafka)
	if err != nil {
		return c.failure(err, "", "read the offsets of share groups")
	}
	for _, described := range response.Groups {
		group := c.groupFor(groups, described.GroupID, described.ErrorCode, &failed)
		if group == nil {
			continue
		}
		group.noteHiddenTopics(&described.UnknownTags)
		for _, topic := range described.Topics {
			for _, partition := range topic.Partitions {
				var lag *int64
				if partition.Lag >= 0 && response.Version >= 1 {
					lag = &partition.Lag
				}
				if partition.ErrorCode == 0 {
					group.addOffset(topic.Topic, partition.Partition, partition.StartOffset, lag)
				}
			}
		}
	}
	return failed
}

func (c *Client) commit(ctx context.Context, group string, offsets kadm.Offsets) error {
	return c.retry(ctx, func() error {
		responses, err := c.admin.CommitOffsets(ctx, group, offsets)
		return c.failure(cmp.Or(err, responses.Error()), "", "commit the offsets of group %q", group)
	})
}

func (c *Client) alterShareOffsets(ctx context.Context, group string, offsets kadm.Offsets) error {
	responses, err := c.admin.AlterShareGroupOffsets(ctx, group, offsets)
	return c.failure(cmp.Or(err, responses.Error()), "", "set the offsets of group %q", group)
}
