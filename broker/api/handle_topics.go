package api

import (
	"context"
	"crypto/rand"

	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/minnow/minnow/metadata"
	"github.com/minnow/minnow/metadata/controller"
	"github.com/minnow/minnow/protocol"
	"github.com/minnow/minnow/protocol/errcode"
)

func (s *Server) createTopics(ctx context.Context, _ *Call, request *kmsg.CreateTopicsRequest) kmsg.Response {
	forwarded, err := s.callController(ctx, request, request.TimeoutMillis)
	if err == nil {
		return forwarded
	}
	response := kmsg.NewPtrCreateTopicsResponse()
	for _, topic := range request.Topics {
		response.Topics = append(response.Topics, controller.CreateTopicsFailure(topic.Topic, err))
	}
	return response
}

func (s *Server) createPartitions(ctx context.Context, _ *Call, request *kmsg.CreatePartitionsRequest) kmsg.Response {
	return s.forward(ctx, request, request.TimeoutMillis)
}

// The versions of DeleteTopics at which something changes.
const (
	firstVersionWithDeletionDisabled = 3
	firstVersionWithTopicIDs         = 6
)

func (s *Server) deleteTopics(ctx context.Context, _ *Call, request *kmsg.DeleteTopicsRequest) kmsg.Response {
	byID, names := deletionByID(s.Metadata.Image(), request)
	forwarded, err := s.callController(ctx, byID, request.TimeoutMillis)
	if errcode.Of(err) == errcode.TopicDeletionDisabled && request.Version < firstVersionWithDeletionDisabled {
		err = errcode.New(errcode.InvalidRequest, "%s", *errcode.MessageOf(err))
	}
	if response, ok := forwarded.(*kmsg.DeleteTopicsResponse); ok && err == nil {
		for i, result := range response.Topics {
			if name, wasNamed := names[result.TopicID]; wasNamed && result.ErrorCode == errcode.UnknownTopicID {
				response.Topics[i] = deletionFailure(kmsg.DeleteTopicsRequestTopic{Topic: &name},
					errcode.New(errcode.UnknownTopicOrPartition, "topic %q does not exist", name))
			}
		}
		return response
	}
	response := kmsg.NewPtrDeleteTopicsResponse()
	for _, topic := range controller.TopicsToDelete(request) {
		response.Topics = append(response.Topics, deletionFailure(topic, err))
	}
	return response
}

func deletionFailure(topic kmsg.DeleteTopicsRequestTopic, err error) kmsg.DeleteTopicsResponseTopic {
	return kmsg.DeleteTopicsResponseTopic{Topic: topic.Topic, TopicID: topic.TopicID, ErrorCode: errcode.Of(err), ErrorMessage: errcode.MessageOf(err)}
}

// deletionByID returns the request with each topic name replaced by the topic's current id, and the
// names by id. The request may wait a minute for a controller, and may be sent twice. By then the name
// could belong to a new topic, which must not be deleted.
//
// A topic that the request lists twice is left as it is, for the controller to reject.
func deletionByID(image *metadata.Image, request *kmsg.DeleteTopicsRequest) (*kmsg.DeleteTopicsRequest, map[protocol.TopicID]string) {
	topics := controller.TopicsToDelete(request)
	nameCounts, idCounts := make(map[string]int), make(map[protocol.TopicID]int)
	for _, topic := range topics {
		if topic.Topic == nil {
			idCounts[topic.TopicID]++
		} else if protocol.TopicID(topic.TopicID).IsZero() {
			nameCounts[*topic.Topic]++
		}
	}
	names := make(map[protocol.TopicID]string)
	for i, topic := range topics {
		if topic.Topic == nil || !protocol.TopicID(topic.TopicID).IsZero() || nameCounts[*topic.Topic] > 1 {
			continue
		}
		var id protocol.TopicID
		if known := image.Topic(*topic.Topic); known != nil {
			id = known.ID
		} else {
			_, _ = rand.Read(id[:]) // No topic will have this id. Read is documented never to fail.
		}
		if idCounts[id] == 0 {
			topics[i], names[id] = kmsg.DeleteTopicsRequestTopic{TopicID: id}, *topic.Topic
		}
	}
	return &kmsg.DeleteTopicsRequest{Version: firstVersionWithTopicIDs, TimeoutMillis: request.TimeoutMillis, Topics: topics}, names
}

func isLateDeleteTopics(ctx context.Context, s *Server, call *Call, r *kmsg.DeleteTopicsRequest) bool {
	var names []string
	for _, topic := range controller.TopicsToDelete(r) {
		if topic.Topic != nil {
			names = append(names, *topic.Topic)
		}
	}
	return s.isAbandoned(ctx, call, kmsg.DeleteTopics, names...)
}
