package api

import (
	"context"
	"slices"

	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/minnow/minnow/metadata"
	"github.com/minnow/minnow/protocol"
	"github.com/minnow/minnow/protocol/errcode"
)

// servesShareGroups reports whether the operator has left the protocol on.
func (s *Server) servesShareGroups() bool {
	levels, _ := s.Metadata.Image().Features()
	return levels[metadata.ShareFeature] >= 1
}

func (s *Server) shareGroupHeartbeat(ctx context.Context, call *Call, request *kmsg.ShareGroupHeartbeatRequest) kmsg.Response {
	if !s.servesShareGroups() {
		return &kmsg.ShareGroupHeartbeatResponse{ErrorCode: errcode.UnsupportedVersion}
	}
	response := s.Groups.ShareGroupHeartbeat(ctx, call.Caller(), request)
	if response.Assignment == nil || len(response.Assignment.TopicPartitions) == 0 {
		return response
	}
	var assigned []protocol.TopicIDPartition
	for _, topic := range response.Assignment.TopicPartitions {
		for _, index := range topic.Partitions {
			assigned = append(assigned, protocol.TopicIDPartition{TopicID: topic.TopicID, Partition: index})
		}
	}
	if err := s.Shares.Prepare(ctx, request.GroupID, assigned); err != nil {
		// The member must ask again in a way that gets it its assignment, which is by naming its topics.
		code := errcode.CoordinatorNotAvailable
		if request.SubscribedTopicNames == nil {
			code = errcode.FencedMemberEpoch
		}
		return &kmsg.ShareGroupHeartbeatResponse{ErrorCode: code, ErrorMessage: errcode.MessageOf(err)}
	}
	return response
}

func (s *Server) shareGroupDescribe(ctx context.Context, _ *Call, request *kmsg.ShareGroupDescribeRequest) kmsg.Response {
	if !s.servesShareGroups() {
		response := &kmsg.ShareGroupDescribeResponse{}
		for _, id := range request.GroupIDs {
			group := kmsg.NewShareGroupDescribeResponseGroup()
			group.GroupID, group.ErrorCode = id, errcode.UnsupportedVersion
			response.Groups = append(response.Groups, group)
		}
		return response
	}
	response := s.Groups.ShareGroupDescribe(ctx, request)
	for i := range response.Groups {
		if group := &response.Groups[i]; request.IncludeAuthorizedOperations && group.ErrorCode == errcode.None {
			group.AuthorizedOperations = groupOperations
		}
	}
	return response
}

// deleteShareState removes the state of the share groups in a request, and takes
// out of the request those that must stay. It returns the results for those.
func (s *Server) deleteShareState(ctx context.Context, request *kmsg.DeleteGroupsRequest) (refused []kmsg.DeleteGroupsResponseGroup) {
	if s.Metadata.Image().Topic(metadata.ShareStateTopic) == nil {
		return nil
	}
	seen := make(map[string]bool)
	request.Groups = slices.DeleteFunc(request.Groups, func(id string) bool {
		if seen[id] {
			return true
		}
		seen[id] = true
		code := errcode.Of(s.Shares.DeleteState(ctx, id))
		if code == errcode.None || code == errcode.GroupIDNotFound || code == errcode.InvalidGroupID {
			return false
		}
		refused = append(refused, kmsg.DeleteGroupsResponseGroup{Group: id, ErrorCode: code})
		return true
	})
	return refused
}
