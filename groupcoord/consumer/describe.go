package consumer

import (
	"slices"

	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/minnow/minnow/groupcoord/internal/assign"
)

// List returns the group's entry in a ListGroups response.
func (g *Group) List() kmsg.ListGroupsResponseGroup {
	return kmsg.ListGroupsResponseGroup{Group: g.id, ProtocolType: protocolType, GroupState: g.state(), GroupType: "consumer"}
}

// Describe returns the group's entry in a ConsumerGroupDescribe response.
func (g *Group) Describe() kmsg.ConsumerGroupDescribeResponseGroup {
	described := kmsg.NewConsumerGroupDescribeResponseGroup()
	described.Group, described.State, described.AssignorName = g.id, g.state(), g.assignor(&g.summary)
	described.Epoch, described.AssignmentEpoch = g.plan.Epoch, g.plan.AssignmentEpoch
	for _, m := range g.sortedMembers() {
		const classicMember, consumerMember = 0, 1
		memberType := int8(consumerMember)
		if m.isClassic {
			memberType = classicMember
		}
		described.Members = append(described.Members, kmsg.ConsumerGroupDescribeResponseGroupMember{
			MemberID:             m.id,
			InstanceID:           optional(m.instanceID),
			RackID:               optional(m.rackID),
			MemberEpoch:          m.epoch,
			ClientID:             m.clientID,
			ClientHost:           m.clientHost,
			SubscribedTopics:     m.topics,
			SubscribedTopicRegex: new(m.regex),
			Assignment:           g.named(assign.NewSet(slices.Concat(m.assigned, m.revoking))),
			TargetAssignment:     g.named(g.plan.Targets[m.id]),
			MemberType:           memberType,
		})
	}
	return described
}

// named returns a set's partitions with their topic names, leaving out deleted topics.
func (g *Group) named(set assign.Set) kmsg.Assignment {
	var assignment kmsg.Assignment
	for id, indexes := range set.ByTopic() {
		if name := g.environment.Topics.Name(id); name != "" {
			assignment.TopicPartitions = append(assignment.TopicPartitions, kmsg.AssignmentTopicPartition{TopicID: id, Topic: name, Partitions: indexes})
		}
	}
	return assignment
}
