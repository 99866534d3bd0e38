package api

import (
	"context"
	"slices"

	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/minnow/minnow/internal/config"
	"github.com/minnow/minnow/metadata"
	"github.com/minnow/minnow/protocol/errcode"
)

// servesConsumerGroups reports whether the operator has left the protocol on.
func (s *Server) servesConsumerGroups() bool {
	levels, _ := s.Metadata.Image().Features()
	return levels[metadata.GroupFeature] >= 1 && slices.Contains(config.GroupCoordinatorRebalanceProtocols.Get(s.Settings()), "consumer")
}

func (s *Server) consumerGroupHeartbeat(ctx context.Context, call *Call, request *kmsg.ConsumerGroupHeartbeatRequest) kmsg.Response {
	if !s.servesConsumerGroups() {
		return &kmsg.ConsumerGroupHeartbeatResponse{ErrorCode: errcode.UnsupportedVersion}
	}
	return s.Groups.ConsumerGroupHeartbeat(ctx, call.Caller(), request)
}

func (s *Server) consumerGroupDescribe(ctx context.Context, _ *Call, request *kmsg.ConsumerGroupDescribeRequest) kmsg.Response {
	if !s.servesConsumerGroups() {
		response := &kmsg.ConsumerGroupDescribeResponse{}
		for _, id := range request.Groups {
			group := kmsg.NewConsumerGroupDescribeResponseGroup()
			group.Group, group.ErrorCode = id, errcode.UnsupportedVersion
			response.Groups = append(response.Groups, group)
		}
		return response
	}
	response := s.Groups.ConsumerGroupDescribe(ctx, request)
	for i := range response.Groups {
		if group := &response.Groups[i]; request.IncludeAuthorizedOperations && group.ErrorCode == errcode.None {
			group.AuthorizedOperations = groupOperations
		}
	}
	return response
}
