package api

import (
	"context"

	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/minnow/minnow/protocol/errcode"
)

// The controller decides both kinds of change. It answers once this broker has
// taken the change in, so the client's next request already meets it.

func (s *Server) alterConfigs(ctx context.Context, _ *Call, request *kmsg.AlterConfigsRequest) kmsg.Response {
	decided, err := s.askController(ctx, request, untimedMillis)
	if err == nil {
		return decided
	}
	response := kmsg.NewPtrAlterConfigsResponse()
	for _, resource := range request.Resources {
		response.Resources = append(response.Resources, kmsg.AlterConfigsResponseResource{
			ResourceType: resource.ResourceType, ResourceName: resource.ResourceName,
			ErrorCode: errcode.Of(err), ErrorMessage: errcode.MessageOf(err),
		})
	}
	return response
}

func (s *Server) incrementalAlterConfigs(ctx context.Context, _ *Call, request *kmsg.IncrementalAlterConfigsRequest) kmsg.Response {
	decided, err := s.askController(ctx, request, untimedMillis)
	if err == nil {
		return decided
	}
	response := kmsg.NewPtrIncrementalAlterConfigsResponse()
	for _, resource := range request.Resources {
		response.Resources = append(response.Resources, kmsg.IncrementalAlterConfigsResponseResource{
			ResourceType: resource.ResourceType, ResourceName: resource.ResourceName,
			ErrorCode: errcode.Of(err), ErrorMessage: errcode.MessageOf(err),
		})
	}
	return response
}
