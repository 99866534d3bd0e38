package api

import (
	"context"

	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/minnow/minnow/protocol/errcode"
)

func (s *Server) describeQuorum(ctx context.Context, _ *Call, request *kmsg.DescribeQuorumRequest) kmsg.Response {
	decided, err := s.askController(ctx, request, untimedMillis)
	if err != nil {
		return &kmsg.DescribeQuorumResponse{ErrorCode: errcode.Of(err), ErrorMessage: errcode.MessageOf(err)}
	}
	return decided
}

func (s *Server) addRaftVoter(ctx context.Context, _ *Call, request *kmsg.AddRaftVoterRequest) kmsg.Response {
	// Kafka checks the request before its timeout can pass.
	_, err := s.askController(ctx, request, max(request.TimeoutMillis, 100))
	return &kmsg.AddRaftVoterResponse{ErrorCode: errcode.Of(err), ErrorMessage: errcode.MessageOf(err)}
}

func (s *Server) removeRaftVoter(ctx context.Context, _ *Call, request *kmsg.RemoveRaftVoterRequest) kmsg.Response {
	_, err := s.askController(ctx, request, untimedMillis)
	return &kmsg.RemoveRaftVoterResponse{ErrorCode: errcode.Of(err), ErrorMessage: errcode.MessageOf(err)}
}
