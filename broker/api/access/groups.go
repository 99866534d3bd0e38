package access

import (
	"slices"

	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/minnow/minnow/protocol/errcode"
)

// FindCoordinator needs DESCRIBE on each group or transactional id. Only brokers
// look for the coordinators of share groups' state.
func FindCoordinator(c *Caller, request *kmsg.FindCoordinatorRequest, serve func() *kmsg.FindCoordinatorResponse) *kmsg.FindCoordinatorResponse {
	refusal := func(key *string) int16 {
		const groupCoordinator, transactionCoordinator = 0, 1
		switch request.CoordinatorType {
		case groupCoordinator:
			return unless(c.may(describe, group, *key), groupDenied)
		case transactionCoordinator:
			return unless(c.may(describe, transactionalID, *key), transactionDenied)
		default:
			if request.Version < 6 {
				return errcode.InvalidRequest // There were no other kinds yet.
			}
			return unless(c.mayCluster(clusterAction), clusterDenied)
		}
	}
	if request.Version < 4 {
		if code := refusal(&request.CoordinatorKey); code != errcode.None {
			return &kmsg.FindCoordinatorResponse{ErrorCode: code, ErrorMessage: reason(code), NodeID: -1, Port: -1}
		}
	}
	refused := withdraw(&request.CoordinatorKeys, refusal, func(key *string, code int16) kmsg.FindCoordinatorResponseCoordinator {
		refused := kmsg.FindCoordinatorResponseCoordinator{Key: *key, ErrorCode: code, ErrorMessage: new(""), NodeID: -1, Port: -1}
		if code == clusterDenied {
			refused.ErrorMessage = reason(code)
		}
		return refused
	})
	response := serve()
	response.Coordinators = append(response.Coordinators, refused...)
	return response
}

// JoinGroup needs READ on the group.
func JoinGroup(c *Caller, request *kmsg.JoinGroupRequest, serve func() *kmsg.JoinGroupResponse) *kmsg.JoinGroupResponse {
	if !c.may(read, group, request.Group) {
		return &kmsg.JoinGroupResponse{ErrorCode: groupDenied, Generation: -1}
	}
	return serve()
}

// SyncGroup needs READ on the group.
func SyncGroup(c *Caller, request *kmsg.SyncGroupRequest, serve func() *kmsg.SyncGroupResponse) *kmsg.SyncGroupResponse {
	if !c.may(read, group, request.Group) {
		return &kmsg.SyncGroupResponse{ErrorCode: groupDenied}
	}
	return serve()
}

// Heartbeat needs READ on the group.
func Heartbeat(c *Caller, request *kmsg.HeartbeatRequest, serve func() *kmsg.HeartbeatResponse) *kmsg.HeartbeatResponse {
	if !c.may(read, group, request.Group) {
		return &kmsg.HeartbeatResponse{ErrorCode: groupDenied}
	}
	return serve()
}

// LeaveGroup needs READ on the group.
func LeaveGroup(c *Caller, request *kmsg.LeaveGroupRequest, serve func() *kmsg.LeaveGroupResponse) *kmsg.LeaveGroupResponse {
	if !c.may(read, group, request.Group) {
		return &kmsg.LeaveGroupResponse{ErrorCode: groupDenied}
	}
	return serve()
}

// DescribeGroups needs DESCRIBE on each group.
func DescribeGroups(c *Caller, request *kmsg.DescribeGroupsRequest, serve func() *kmsg.DescribeGroupsResponse) *kmsg.DescribeGroupsResponse {
	denied := func(id *string, code int16) kmsg.DescribeGroupsResponseGroup {
		g := kmsg.NewDescribeGroupsResponseGroup()
		g.Group, g.ErrorCode = *id, code
		return g
	}
	refused := withdraw(&request.Groups, func(id *string) int16 { return unless(c.may(describe, group, *id), groupDenied) }, denied)
	response := serve()
	for i := range response.Groups {
		if g := &response.Groups[i]; request.IncludeAuthorizedOperations && g.ErrorCode == errcode.None {
			g.AuthorizedOperations = c.operations(group, g.Group)
		}
	}
	response.Groups = append(response.Groups, refused...)
	return response
}

// ListGroups shows every group with DESCRIBE on the cluster, and otherwise those with DESCRIBE.
func ListGroups(c *Caller, _ *kmsg.ListGroupsRequest, serve func() *kmsg.ListGroupsResponse) *kmsg.ListGroupsResponse {
	response := serve()
	if !c.canCluster(describe) {
		keep(&response.Groups, func(g kmsg.ListGroupsResponseGroup) bool { return c.can(describe, group, g.Group) })
	}
	return response
}

// DeleteGroups needs DELETE on each group.
func DeleteGroups(c *Caller, request *kmsg.DeleteGroupsRequest, serve func() *kmsg.DeleteGroupsResponse) *kmsg.DeleteGroupsResponse {
	refused := withdraw(&request.Groups,
		func(id *string) int16 { return unless(c.may(remove, group, *id), groupDenied) },
		func(id *string, code int16) kmsg.DeleteGroupsResponseGroup {
			return kmsg.DeleteGroupsResponseGroup{Group: *id, ErrorCode: code}
		})
	response := serve()
	response.Groups = append(response.Groups, refused...)
	return response
}

// ConsumerGroupHeartbeat needs READ on the group, and DESCRIBE on each topic that it subscribes to by name.
func ConsumerGroupHeartbeat(c *Caller, request *kmsg.ConsumerGroupHeartbeatRequest, serve func() *kmsg.ConsumerGroupHeartbeatResponse) *kmsg.ConsumerGroupHeartbeatResponse {
	switch {
	case !c.may(read, group, request.Group):
		return &kmsg.ConsumerGroupHeartbeatResponse{ErrorCode: groupDenied}
	case slices.ContainsFunc(request.SubscribedTopicNames, func(name string) bool { return !c.may(describe, topic, name) }):
		return &kmsg.ConsumerGroupHeartbeatResponse{ErrorCode: topicDenied}
	}
	return serve()
}

// ConsumerGroupDescribe needs DESCRIBE on each group, and on each topic that is assigned in it.
func ConsumerGroupDescribe(c *Caller, request *kmsg.ConsumerGroupDescribeRequest, serve func() *kmsg.ConsumerGroupDescribeResponse) *kmsg.ConsumerGroupDescribeResponse {
	denied := func(id *string, code int16) kmsg.ConsumerGroupDescribeResponseGroup {
		g := kmsg.NewConsumerGroupDescribeResponseGroup()
		g.Group, g.ErrorCode = *id, code
		return g
	}
	refused := withdraw(&request.Groups, func(id *string) int16 { return unless(c.may(describe, group, *id), groupDenied) }, denied)
	response := serve()
	for i := range response.Groups {
		switch g := &response.Groups[i]; {
		case slices.ContainsFunc(g.Members, func(m kmsg.ConsumerGroupDescribeResponseGroupMember) bool {
			return !c.seesAssignment(m.Assignment) || !c.seesAssignment(m.TargetAssignment)
		}):
			*g = denied(&g.Group, topicDenied)
			g.ErrorMessage = reason(topicDenied)
		case request.IncludeAuthorizedOperations && g.ErrorCode == errcode.None:
			g.AuthorizedOperations = c.operations(group, g.Group)
		}
	}
	response.Groups = append(response.Groups, refused...)
	return response
}

func (c *Caller) seesAssignment(assignment kmsg.Assignment) bool {
	return !slices.ContainsFunc(assignment.TopicPartitions, func(t kmsg.AssignmentTopicPartition) bool { return !c.Sees(t.Topic) })
}
