package controller

import (
	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/minnow/minnow/internal/config"
	"github.com/minnow/minnow/metadata"
	"github.com/minnow/minnow/metadata/internal/record"
	"github.com/minnow/minnow/protocol"
	"github.com/minnow/minnow/protocol/errcode"
)

// topicRef is how a request identifies a topic. A valid one has either a name or an id.
type topicRef struct {
	name    string
	hasName bool
	id      protocol.TopicID
}

func (t topicRef) hasID() bool { return !t.id.IsZero() }

func (t topicRef) isValid() bool { return t.hasName != t.hasID() }

func topicRefOf(wanted kmsg.DeleteTopicsRequestTopic) topicRef {
	if wanted.Topic == nil {
		return topicRef{id: wanted.TopicID}
	}
	return topicRef{name: *wanted.Topic, hasName: true, id: wanted.TopicID}
}

// TopicsToDelete returns a request's topics in the same form for every version of the request.
func TopicsToDelete(request *kmsg.DeleteTopicsRequest) []kmsg.DeleteTopicsRequestTopic {
	topics := make([]kmsg.DeleteTopicsRequestTopic, 0, len(request.TopicNames)+len(request.Topics))
	for position := range request.TopicNames {
		topics = append(topics, kmsg.DeleteTopicsRequestTopic{Topic: &request.TopicNames[position]})
	}
	return append(topics, request.Topics...)
}

func (c *machine) deleteTopics(request *kmsg.DeleteTopicsRequest) outcome {
	if !config.DeleteTopicEnable.Get(c.settings()) {
		code := errcode.TopicDeletionDisabled
		if request.Version < 3 {
			code = errcode.InvalidRequest
		}
		return refuse(code, "topics cannot be deleted while delete.topic.enable is false")
	}
	topics := TopicsToDelete(request)
	counts := countBy(topics, topicRefOf)
	answered := make(map[topicRef]bool)
	response := kmsg.NewPtrDeleteTopicsResponse()
	var records []*record.Record
	for _, wanted := range topics {
		ref := topicRefOf(wanted)
		if answered[ref] && ref.isValid() {
			continue
		}
		answered[ref] = true
		topic, err := c.findTopicToDelete(ref, counts)
		if topic == nil && err == nil {
			continue
		}
		if err == nil && topic.Name == metadata.SchemasTopic {
			err = errSchemasTopicDeletion
		}
		if err == nil && len(records) == maxRequestItems {
			err = tooManyItems("deletions")
		}
		result := kmsg.DeleteTopicsResponseTopic{
			Topic: wanted.Topic, TopicID: wanted.TopicID, ErrorCode: errcode.Of(err), ErrorMessage: errcode.MessageOf(err),
		}
		if topic != nil {
			result.Topic, result.TopicID = new(topic.Name), topic.ID
		}
		if err == nil {
			records = append(records, metadata.DeletionRecord(topic.ID))
		}
		response.Topics = append(response.Topics, result)
	}
	return outcome{response: response, records: records}
}

// findTopicToDelete resolves one entry of the request. If the request has both the name and the
// id of a topic, the entry with the name gets an error, and the entry with the id returns nil,
// nil.
func (c *machine) findTopicToDelete(ref topicRef, counts map[topicRef]int) (*metadata.Topic, error) {
	switch {
	case !ref.isValid():
		return nil, errcode.New(errcode.InvalidRequest, "give a topic's name or its id, and not both")
	case counts[ref] > 1 && ref.hasName:
		return nil, namedTwice(ref.name)
	case counts[ref] > 1:
		return nil, errcode.New(errcode.InvalidRequest, "the request has topic id %s more than once", ref.id.Base64())
	case ref.hasName:
		topic := c.image.Topic(ref.name)
		if topic == nil {
			return nil, errcode.New(errcode.UnknownTopicOrPartition, "topic %q does not exist", ref.name)
		}
		if counts[topicRef{id: topic.ID}] > 0 {
			return topic, errcode.New(errcode.InvalidRequest, "the request has both the name and the id of topic %q", topic.Name)
		}
		return topic, nil
	}
	topic := c.image.TopicByID(ref.id)
	if topic == nil {
		return nil, errcode.New(errcode.UnknownTopicID, "no topic has id %s", ref.id.Base64())
	}
	if counts[topicRef{name: topic.Name, hasName: true}] == 1 {
		return nil, nil
	}
	return topic, nil
}
