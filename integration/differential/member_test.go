package differential

import (
	"github.com/twmb/franz-go/pkg/kmsg"
)

// member is a classic group member on a connection of its own. Its methods
// that return a request only build it.
type member struct {
	*session

	group, id  string
	instance   *string
	generation int32
	leads      bool
	protocols  []string
	protocol   *string // the one that the group chose
	metadata   []byte
}

func (r *run) member(group, clientID string) *member {
	return &member{session: r.client(clientID), group: group, generation: -1, protocols: []string{"range"}, metadata: []byte(clientID)}
}

func (m *member) static(instance string) *member {
	m.instance = &instance
	return m
}

func (m *member) subscribed(topics ...string) *member {
	m.metadata = (&kmsg.ConsumerMemberMetadata{Topics: topics}).AppendTo(nil)
	return m
}

func (m *member) joinRequest() *kmsg.JoinGroupRequest {
	request := &kmsg.JoinGroupRequest{
		Group: m.group, MemberID: m.id, InstanceID: m.instance, ProtocolType: "consumer",
		SessionTimeoutMillis: longMillis, RebalanceTimeoutMillis: longMillis,
	}
	for _, name := range m.protocols {
		request.Protocols = append(request.Protocols, kmsg.JoinGroupRequestProtocol{Name: name, Metadata: m.metadata})
	}
	return request
}

// startJoin gets a member id if this version needs one first, and sends the join that may be held.
func (m *member) startJoin(edits ...with) (await func()) {
	if m.id == "" && m.instance == nil && m.version(kmsg.JoinGroup) >= 4 {
		m.id = m.send(m.joinRequest(), edits...).(*kmsg.JoinGroupResponse).MemberID
	}
	reply := m.start(m.joinRequest(), edits...)
	return func() {
		if joined := reply().(*kmsg.JoinGroupResponse); joined.ErrorCode == 0 {
			m.id, m.generation, m.protocol = joined.MemberID, joined.Generation, joined.Protocol
			m.leads = joined.LeaderID == m.id
		}
	}
}

func (m *member) join(edits ...with) { m.startJoin(edits...)() }

// sync assigns to each of the members its own client id.
func (m *member) sync(assignees ...*member) *kmsg.SyncGroupRequest {
	request := &kmsg.SyncGroupRequest{
		Group: m.group, MemberID: m.id, InstanceID: m.instance, Generation: m.generation,
		ProtocolType: new("consumer"), Protocol: m.protocol,
	}
	for _, assignee := range assignees {
		request.GroupAssignment = append(request.GroupAssignment,
			kmsg.SyncGroupRequestGroupAssignment{MemberID: assignee.id, MemberAssignment: []byte(assignee.connection.clientID)})
	}
	return request
}

func (m *member) heartbeat() *kmsg.HeartbeatRequest {
	return &kmsg.HeartbeatRequest{Group: m.group, MemberID: m.id, InstanceID: m.instance, Generation: m.generation}
}

func (m *member) leave() *kmsg.LeaveGroupRequest {
	return &kmsg.LeaveGroupRequest{
		Group: m.group, MemberID: m.id, Members: []kmsg.LeaveGroupRequestMember{{MemberID: m.id, InstanceID: m.instance}},
	}
}

func (m *member) commit(topic string, offset int64) *kmsg.OffsetCommitRequest {
	request := commitOffset(m.group, topic, 0, offset)
	request.MemberID, request.InstanceID, request.Generation = m.id, m.instance, m.generation
	return request
}

// form makes the members a stable group that the first one leads.
func (s *session) form(leader *member, followers ...*member) {
	leader.join()
	if len(followers) > 0 {
		var joins []func()
		for i, follower := range followers {
			joins = append(joins, follower.startJoin())
			s.awaitGroup(leader.group, "PreparingRebalance", i+2)
		}
		leader.join()
		for _, await := range joins {
			await()
		}
	}
	leader.send(leader.sync(append(followers, leader)...))
	for _, follower := range followers {
		follower.send(follower.sync())
	}
}

func describeGroups(groups ...string) *kmsg.DescribeGroupsRequest {
	return &kmsg.DescribeGroupsRequest{Groups: groups}
}

func deleteGroups(groups ...string) *kmsg.DeleteGroupsRequest {
	return &kmsg.DeleteGroupsRequest{Groups: groups}
}

// commitOffset commits from outside the group.
func commitOffset(group, topic string, partition int32, offset int64) *kmsg.OffsetCommitRequest {
	return &kmsg.OffsetCommitRequest{Group: group, Generation: -1, RetentionTimeMillis: -1, Topics: []kmsg.OffsetCommitRequestTopic{{
		Topic: topic, Partitions: []kmsg.OffsetCommitRequestTopicPartition{
			{Partition: partition, Offset: offset, Timestamp: -1, LeaderEpoch: -1, Metadata: new("note")},
		},
	}}}
}

// fetchOffsets asks for all of a group's offsets if topic is empty.
func fetchOffsets(group, topic string, partitions ...int32) *kmsg.OffsetFetchRequest {
	request := &kmsg.OffsetFetchRequest{Group: group, Groups: []kmsg.OffsetFetchRequestGroup{{Group: group, MemberEpoch: -1}}}
	if topic != "" {
		request.Topics = []kmsg.OffsetFetchRequestTopic{{Topic: topic, Partitions: partitions}}
		request.Groups[0].Topics = []kmsg.OffsetFetchRequestGroupTopic{{Topic: topic, Partitions: partitions}}
	}
	return request
}

func deleteOffset(group, topic string, partition int32) *kmsg.OffsetDeleteRequest {
	return &kmsg.OffsetDeleteRequest{Group: group, Topics: []kmsg.OffsetDeleteRequestTopic{{
		Topic: topic, Partitions: []kmsg.OffsetDeleteRequestTopicPartition{{Partition: partition}},
	}}}
}
