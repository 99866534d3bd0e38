package api

import (
	"context"

	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/minnow/minnow/protocol/errcode"
)

func (s *Server) electLeaders(ctx context.Context, _ *Call, request *kmsg.ElectLeadersRequest) kmsg.Response {
	decided, err := s.askController(ctx, request, request.TimeoutMillis)
	if err == nil {
		return decided
	}
	response := &kmsg.ElectLeadersResponse{ErrorCode: errcode.Of(err)}
	code, message := errcode.Of(err), errcode.MessageOf(err)
	for _, asked := range request.Topics {
		topic := kmsg.ElectLeadersResponseTopic{Topic: asked.Topic}
		for _, index := range asked.Partitions {
			topic.Partitions = append(topic.Partitions, kmsg.ElectLeadersResponseTopicPartition{Partition: index, ErrorCode: code, ErrorMessage: message})
		}
		response.Topics = append(response.Topics, topic)
	}
	return response
}

func (s *Server) alterPartitionReassignments(ctx context.Context, _ *Call, request *kmsg.AlterPartitionAssignmentsRequest) kmsg.Response {
	decided, err := s.askController(ctx, request, request.TimeoutMillis)
	if err == nil {
		return decided
	}
	code, message := errcode.Of(err), errcode.MessageOf(err)
	response := &kmsg.AlterPartitionAssignmentsResponse{AllowReplicationFactorChange: true, ErrorCode: code, ErrorMessage: message}
	for _, asked := range request.Topics {
		topic := kmsg.AlterPartitionAssignmentsResponseTopic{Topic: asked.Topic}
		for _, wanted := range asked.Partitions {
			topic.Partitions = append(topic.Partitions,
				kmsg.AlterPartitionAssignmentsResponseTopicPartition{Partition: wanted.Partition, ErrorCode: code, ErrorMessage: message})
		}
		response.Topics = append(response.Topics, topic)
	}
	return response
}

// listPartitionReassignments does not read the request's timeout, and neither does Kafka.
func (s *Server) listPartitionReassignments(ctx context.Context, _ *Call, request *kmsg.ListPartitionReassignmentsRequest) kmsg.Response {
	decided, err := s.askController(ctx, request, untimedMillis)
	if err != nil {
		return &kmsg.ListPartitionReassignmentsResponse{ErrorCode: errcode.Of(err), ErrorMessage: errcode.MessageOf(err)}
	}
	return decided
}

func (s *Server) unregisterBroker(ctx context.Context, _ *Call, request *kmsg.UnregisterBrokerRequest) kmsg.Response {
	decided, err := s.askController(ctx, request, untimedMillis)
	if err != nil {
		return &kmsg.UnregisterBrokerResponse{ErrorCode: errcode.Of(err), ErrorMessage: errcode.MessageOf(err)}
	}
	return decided
}
