package api

import (
	"context"
	"time"

	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/minnow/minnow/metadata/controller"
	"github.com/minnow/minnow/protocol/errcode"
)

// untimedMillis is how long a request without a timeout of its own waits for the
// controller. Clients give up on a connection after 30 seconds.
const untimedMillis = 15_000

// askController waits for the controller as long as a request allows. As in
// Kafka, a request that allows no time at all times out and changes nothing.
func (s *Server) askController(ctx context.Context, request kmsg.Request, timeoutMillis int32) (kmsg.Response, error) {
	if timeoutMillis <= 0 {
		return nil, &errcode.Error{Code: errcode.RequestTimedOut}
	}
	ctx, cancel := context.WithTimeout(ctx, time.Duration(timeoutMillis)*time.Millisecond)
	defer cancel()
	return s.Metadata.Do(ctx, request)
}

func (s *Server) createTopics(ctx context.Context, _ *Call, request *kmsg.CreateTopicsRequest) kmsg.Response {
	decided, err := s.askController(ctx, request, request.TimeoutMillis)
	if err == nil {
		return decided
	}
	response := kmsg.NewPtrCreateTopicsResponse()
	for _, topic := range request.Topics {
		response.Topics = append(response.Topics, controller.CreateTopicsFailure(topic.Topic, err))
	}
	return response
}

func (s *Server) createPartitions(ctx context.Context, _ *Call, request *kmsg.CreatePartitionsRequest) kmsg.Response {
	decided, err := s.askController(ctx, request, request.TimeoutMillis)
	if err == nil {
		return decided
	}
	response := kmsg.NewPtrCreatePartitionsResponse()
	for _, topic := range request.Topics {
		response.Topics = append(response.Topics, kmsg.CreatePartitionsResponseTopic{
			Topic: topic.Topic, ErrorCode: errcode.Of(err), ErrorMessage: errcode.MessageOf(err),
		})
	}
	return response
}

// updateFeatures does not read the request's timeout, and neither does Kafka.
func (s *Server) updateFeatures(ctx context.Context, _ *Call, request *kmsg.UpdateFeaturesRequest) kmsg.Response {
	decided, err := s.askController(ctx, request, untimedMillis)
	if err != nil {
		return &kmsg.UpdateFeaturesResponse{ErrorCode: errcode.Of(err), ErrorMessage: errcode.MessageOf(err)}
	}
	return decided
}
