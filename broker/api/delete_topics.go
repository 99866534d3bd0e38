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

// The versions of DeleteTopics at which something changes.
const (
	deleteKnowsDisabled = 3
	deleteTakesIDs      = 6
)

func (s *Server) deleteTopics(ctx context.Context, _ *Call, request *kmsg.DeleteTopicsRequest) kmsg.Response {
	byID, names := deletionByID(s.Metadata.Image(), request)
	decided, err := s.askController(ctx, byID, request.TimeoutMillis)
	if errcode.Of(err) == errcode.TopicDeletionDisabled && request.Version < deleteKnowsDisabled {
		err = errcode.New(errcode.InvalidRequest, "%s", *errcode.MessageOf(err))
	}
	if response, ok := decided.(*kmsg.DeleteTopicsResponse); ok && err == nil {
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

// deletionByID returns the request with each name replaced by the id that it has
// now, and the names by those ids. The request may wait a minute for a controller,
// and may reach one twice. By then the name can belong to a new topic.
//
// A topic that the request points at twice is left for the controller to refuse.
func deletionByID(image *metadata.Image, request *kmsg.DeleteTopicsRequest) (*kmsg.DeleteTopicsRequest, map[protocol.TopicID]string) {
	topics := controller.TopicsToDelete(request)
	nameCounts, idCounts := make(map[string]int), make(map[protocol.TopicID]int)
	for _, topic := range topics {
		if topic.Topic == nil {
			idCounts[topic.TopicID]++
		} else if topic.TopicID == [16]byte{} {
			nameCounts[*topic.Topic]++
		}
	}
	names := make(map[protocol.TopicID]string)
	for i, topic := range topics {
		if topic.Topic == nil || topic.TopicID != [16]byte{} || nameCounts[*topic.Topic] > 1 {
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
	return &kmsg.DeleteTopicsRequest{Version: deleteTakesIDs, TimeoutMillis: request.TimeoutMillis, Topics: topics}, names
}
