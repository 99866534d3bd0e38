package access

import (
	"slices"

	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/minnow/minnow/protocol/errcode"
)

// FindCoordinator needs DESCRIBE on each group or transactional id. Only brokers
// look for the coordinators of share groups' state.
func FindCoordinator(c *Checker, request *kmsg.FindCoordinatorRequest, handle func() *kmsg.FindCoordinatorResponse) *kmsg.FindCoordinatorResponse {
	denial := func(key *string) int16 {
		const groupCoordinator, transactionCoordinator = 0, 1
		switch request.CoordinatorType {
		case groupCoordinator:
			return c.denial(describe, group, *key)
		case transactionCoordinator:
			return c.denial(describe, transactionalID, *key)
		default:
			if request.Version < 6 {
				return errcode.InvalidRequest // Older versions have only those two types of coordinator.
			}
			return c.clusterDenial(clusterAction)
		}
	}
	if request.Version < 4 {
		if code := denial(&request.CoordinatorKey); code != errcode.None {
			return &kmsg.FindCoordinatorResponse{ErrorCode: code, ErrorMessage: denialMessage(code), NodeID: -1, Port: -1}
		}
	}
	refused := removeDenied(&request.CoordinatorKeys, denial, func(key *string, code int16) kmsg.FindCoordinatorResponseCoordinator {
		refused := kmsg.FindCoordinatorResponseCoordinator{Key: *key, ErrorCode: code, ErrorMessage: new(""), NodeID: -1, Port: -1}
		if code == clusterDenied {
			refused.ErrorMessage = denialMessage(code)
		}
		return refused
	})
	response := handle()
	response.Coordinators = append(response.Coordinators, refused...)
	return response
}

// JoinGroup needs READ on the group.
func JoinGroup(c *Checker, request *kmsg.JoinGroupRequest, handle func() *kmsg.JoinGroupResponse) *kmsg.JoinGroupResponse {
	return unlessDenied(c.denial(read, group, request.Group), request, handle)
}

// SyncGroup needs READ on the group.
func SyncGroup(c *Checker, request *kmsg.SyncGroupRequest, handle func() *kmsg.SyncGroupResponse) *kmsg.SyncGroupResponse {
	return unlessDenied(c.denial(read, group, request.Group), request, handle)
}

// Heartbeat needs READ on the group.
func Heartbeat(c *Checker, request *kmsg.HeartbeatRequest, handle func() *kmsg.HeartbeatResponse) *kmsg.HeartbeatResponse {
	return unlessDenied(c.denial(read, group, request.Group), request, handle)
}

// LeaveGroup needs READ on the group.
func LeaveGroup(c *Checker, request *kmsg.LeaveGroupRequest, handle func() *kmsg.LeaveGroupResponse) *kmsg.LeaveGroupResponse {
	return unlessDenied(c.denial(read, group, request.Group), request, handle)
}

// DescribeGroups needs DESCRIBE on each group.
func DescribeGroups(c *Checker, request *kmsg.DescribeGroupsRequest, handle func() *kmsg.DescribeGroupsResponse) *kmsg.DescribeGroupsResponse {
	denied := func(id *string, code int16) kmsg.DescribeGroupsResponseGroup {
		g := kmsg.NewDescribeGroupsResponseGroup()
		g.Group, g.ErrorCode = *id, code
		return g
	}
	refused := removeDenied(&request.Groups, func(id *string) int16 { return c.denial(describe, group, *id) }, denied)
	response := handle()
	for i := range response.Groups {
		if g := &response.Groups[i]; request.IncludeAuthorizedOperations && g.ErrorCode == errcode.None {
			g.AuthorizedOperations = c.operations(group, g.Group)
		}
	}
	response.Groups = append(response.Groups, refused...)
	return response
}

// ListGroups shows all groups to a client with DESCRIBE on the cluster. Any other client sees only the
// groups that it may describe.
func ListGroups(c *Checker, _ *kmsg.ListGroupsRequest, handle func() *kmsg.ListGroupsResponse) *kmsg.ListGroupsResponse {
	response := handle()
	if !c.allowedOnCluster(describe) {
		filter(&response.Groups, func(g kmsg.ListGroupsResponseGroup) bool { return c.allowed(describe, group, g.Group) })
	}
	return response
}

// DeleteGroups needs DELETE on each group.
func DeleteGroups(c *Checker, request *kmsg.DeleteGroupsRequest, handle func() *kmsg.DeleteGroupsResponse) *kmsg.DeleteGroupsResponse {
	refused := removeDenied(&request.Groups,
		func(id *string) int16 { return c.denial(remove, group, *id) },
		func(id *string, code int16) kmsg.DeleteGroupsResponseGroup {
			return kmsg.DeleteGroupsResponseGroup{Group: *id, ErrorCode: code}
		})
	response := handle()
	response.Groups = append(response.Groups, refused...)
	return response
}

// ConsumerGroupHeartbeat needs READ on the group, and DESCRIBE on each topic that it subscribes to by name.
func ConsumerGroupHeartbeat(c *Checker, request *kmsg.ConsumerGroupHeartbeatRequest, handle func() *kmsg.ConsumerGroupHeartbeatResponse) *kmsg.ConsumerGroupHeartbeatResponse {
	switch {
	case !c.authorize(read, group, request.Group):
		return &kmsg.ConsumerGroupHeartbeatResponse{ErrorCode: groupDenied}
	case slices.ContainsFunc(request.SubscribedTopicNames, func(name string) bool { return !c.authorize(describe, topic, name) }):
		return &kmsg.ConsumerGroupHeartbeatResponse{ErrorCode: topicDenied}
	}
	return handle()
}

// ConsumerGroupDescribe needs DESCRIBE on each group, and on each topic that is assigned in it.
func ConsumerGroupDescribe(c *Checker, request *kmsg.ConsumerGroupDescribeRequest, handle func() *kmsg.ConsumerGroupDescribeResponse) *kmsg.ConsumerGroupDescribeResponse {
	denied := func(id *string, code int16) kmsg.ConsumerGroupDescribeResponseGroup {
		g := kmsg.NewConsumerGroupDescribeResponseGroup()
		g.Group, g.ErrorCode = *id, code
		return g
	}
	refused := removeDenied(&request.Groups, func(id *string) int16 { return c.denial(describe, group, *id) }, denied)
	response := handle()
	for i := range response.Groups {
		switch g := &response.Groups[i]; {
		case slices.ContainsFunc(g.Members, func(m kmsg.ConsumerGroupDescribeResponseGroupMember) bool {
			return !c.canDescribeAssignment(m.Assignment) || !c.canDescribeAssignment(m.TargetAssignment)
		}):
			*g = denied(&g.Group, topicDenied)
			g.ErrorMessage = denialMessage(topicDenied)
		case request.IncludeAuthorizedOperations && g.ErrorCode == errcode.None:
			g.AuthorizedOperations = c.operations(group, g.Group)
		}
	}
	response.Groups = append(response.Groups, refused...)
	return response
}

func (c *Checker) canDescribeAssignment(assignment kmsg.Assignment) bool {
	return !slices.ContainsFunc(assignment.TopicPartitions, func(t kmsg.AssignmentTopicPartition) bool { return !c.CanDescribe(t.Topic) })
}
