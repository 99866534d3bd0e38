package api

import (
	"context"
	"slices"

	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/minnow/minnow/internal/security/quota"
	"github.com/minnow/minnow/metadata"
	"github.com/minnow/minnow/protocol"
	"github.com/minnow/minnow/protocol/errcode"
)

// servesShareGroups reports whether share groups (KIP-932) are enabled.
func (s *Server) servesShareGroups() bool {
	return s.Metadata.Image().FeatureLevel(metadata.ShareFeature) >= 1
}

func (s *Server) shareGroupHeartbeat(ctx context.Context, call *Call, request *kmsg.ShareGroupHeartbeatRequest) kmsg.Response {
	if !s.servesShareGroups() {
		return &kmsg.ShareGroupHeartbeatResponse{ErrorCode: errcode.UnsupportedVersion}
	}
	response := s.Groups.ShareGroupHeartbeat(ctx, call.sender(), request)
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
		// The member must get this assignment again when it retries. Only a heartbeat that names its topics
		// returns the assignment, so if this heartbeat named none, fence the member so that it rejoins.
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

// deleteShareState deletes the state of the share groups in a request. It removes the groups whose
// state could not be deleted from the request, and returns their results.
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

func shareGroupMentions(request *kmsg.ShareGroupDescribeRequest) int {
	return mostFrequent(request.GroupIDs)
}

func (s *Server) shareFetch(ctx context.Context, call *Call, request *kmsg.ShareFetchRequest) kmsg.Response {
	if !s.servesShareGroups() {
		return &kmsg.ShareFetchResponse{ErrorCode: errcode.UnsupportedVersion}
	}
	limit := s.quotaOf(call, quota.Fetch)
	request.MaxBytes = withinQuota(limit, request.MaxBytes)
	response := s.Shares.Fetch(ctx, call.Connection, call.access.ConsumeByID, call.response, request)
	recordBytes := 0
	for _, topic := range response.Topics {
		for i := range topic.Partitions {
			recordBytes += len(topic.Partitions[i].Records)
		}
	}
	response.ThrottleMillis = s.chargeQuota(call, limit, recordBytes)
	image := s.Metadata.Image()
	for _, topic := range response.Topics {
		for i := range topic.Partitions {
			if p := &topic.Partitions[i]; isWrongLeader(p.ErrorCode) || isWrongLeader(p.AcknowledgeErrorCode) {
				p.CurrentLeader.LeaderID, p.CurrentLeader.LeaderEpoch = leaderHint(call.Client, image, image.TopicByID(topic.TopicID), p.Partition, &response.NodeEndpoints)
			}
		}
	}
	return response
}

func (s *Server) shareAcknowledge(ctx context.Context, call *Call, request *kmsg.ShareAcknowledgeRequest) kmsg.Response {
	if !s.servesShareGroups() {
		return &kmsg.ShareAcknowledgeResponse{ErrorCode: errcode.UnsupportedVersion}
	}
	response := s.Shares.Acknowledge(ctx, call.access.ConsumeByID, request)
	image := s.Metadata.Image()
	for _, topic := range response.Topics {
		for i := range topic.Partitions {
			if p := &topic.Partitions[i]; isWrongLeader(p.ErrorCode) {
				p.CurrentLeader.LeaderID, p.CurrentLeader.LeaderEpoch = leaderHint(call.Client, image, image.TopicByID(topic.TopicID), p.Partition, &response.NodeEndpoints)
			}
		}
	}
	return response
}

func (s *Server) describeShareGroupOffsets(ctx context.Context, _ *Call, request *kmsg.DescribeShareGroupOffsetsRequest) kmsg.Response {
	if s.servesShareGroups() {
		return s.Shares.DescribeOffsets(ctx, request)
	}
	response := kmsg.NewPtrDescribeShareGroupOffsetsResponse()
	for _, group := range request.Groups {
		response.Groups = append(response.Groups,
			kmsg.DescribeShareGroupOffsetsResponseGroup{GroupID: group.GroupID, ErrorCode: errcode.UnsupportedVersion})
	}
	return response
}

func (s *Server) alterShareGroupOffsets(ctx context.Context, _ *Call, request *kmsg.AlterShareGroupOffsetsRequest) kmsg.Response {
	if !s.servesShareGroups() {
		return &kmsg.AlterShareGroupOffsetsResponse{ErrorCode: errcode.UnsupportedVersion}
	}
	return s.Shares.AlterOffsets(ctx, request)
}

func (s *Server) deleteShareGroupOffsets(ctx context.Context, _ *Call, request *kmsg.DeleteShareGroupOffsetsRequest) kmsg.Response {
	if !s.servesShareGroups() {
		return &kmsg.DeleteShareGroupOffsetsResponse{ErrorCode: errcode.UnsupportedVersion}
	}
	return s.Shares.DeleteOffsets(ctx, request)
}

// shareState handles all five requests that brokers send to the share coordinator.
func shareState[Request kmsg.Request](s *Server, ctx context.Context, _ *Call, request Request) kmsg.Response { //nolint:revive // The Server comes first, as in a method expression.
	return s.Shares.Store.Serve(ctx, request)
}

func isLateAlterShareGroupOffsets(ctx context.Context, s *Server, call *Call, r *kmsg.AlterShareGroupOffsetsRequest) bool {
	return s.isAbandoned(ctx, call, kmsg.AlterShareGroupOffsets, r.GroupID)
}

func isLateDeleteShareGroupOffsets(ctx context.Context, s *Server, call *Call, r *kmsg.DeleteShareGroupOffsetsRequest) bool {
	return s.isAbandoned(ctx, call, kmsg.DeleteShareGroupOffsets, r.GroupID)
}

func shareOffsetMentions(request *kmsg.DescribeShareGroupOffsetsRequest) int {
	return mostFrequent(namesOf(request.Groups, func(group kmsg.DescribeShareGroupOffsetsRequestGroup) string { return group.GroupID }))
}
