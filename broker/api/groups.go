package api

import (
	"context"

	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/minnow/minnow/protocol/errcode"
)

// groupOperations is what a client may do to a group when there is no authorizer.
const groupOperations int32 = 1<<kmsg.ACLOperationRead | 1<<kmsg.ACLOperationDelete | 1<<kmsg.ACLOperationDescribe |
	1<<kmsg.ACLOperationDescribeConfigs | 1<<kmsg.ACLOperationAlterConfigs

func (s *Server) joinGroup(ctx context.Context, call *Call, request *kmsg.JoinGroupRequest) kmsg.Response {
	return s.Groups.JoinGroup(ctx, call.Caller(), request)
}

func (s *Server) syncGroup(ctx context.Context, call *Call, request *kmsg.SyncGroupRequest) kmsg.Response {
	return s.Groups.SyncGroup(ctx, call.Connection, request)
}

func (s *Server) heartbeat(ctx context.Context, call *Call, request *kmsg.HeartbeatRequest) kmsg.Response {
	return s.Groups.Heartbeat(ctx, call.Connection, request)
}

func (s *Server) leaveGroup(ctx context.Context, _ *Call, request *kmsg.LeaveGroupRequest) kmsg.Response {
	return s.Groups.LeaveGroup(ctx, request)
}

func (s *Server) offsetCommit(ctx context.Context, _ *Call, request *kmsg.OffsetCommitRequest) kmsg.Response {
	return s.Groups.OffsetCommit(ctx, request)
}

func (s *Server) offsetFetch(ctx context.Context, _ *Call, request *kmsg.OffsetFetchRequest) kmsg.Response {
	return s.Groups.OffsetFetch(ctx, request)
}

func (s *Server) offsetDelete(ctx context.Context, _ *Call, request *kmsg.OffsetDeleteRequest) kmsg.Response {
	return s.Groups.OffsetDelete(ctx, request)
}

func (s *Server) describeGroups(ctx context.Context, _ *Call, request *kmsg.DescribeGroupsRequest) kmsg.Response {
	response := s.Groups.DescribeGroups(ctx, request)
	for i := range response.Groups {
		if group := &response.Groups[i]; request.IncludeAuthorizedOperations && group.ErrorCode == errcode.None {
			group.AuthorizedOperations = groupOperations
		}
	}
	return response
}

func (s *Server) listGroups(ctx context.Context, _ *Call, request *kmsg.ListGroupsRequest) kmsg.Response {
	return s.Groups.ListGroups(ctx, request)
}

func (s *Server) deleteGroups(ctx context.Context, _ *Call, request *kmsg.DeleteGroupsRequest) kmsg.Response {
	refused := s.deleteShareState(ctx, request)
	response := s.Groups.DeleteGroups(ctx, request)
	response.Groups = append(response.Groups, refused...)
	return response
}
