package controller

import (
	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/minnow/minnow/internal/config"
	"github.com/minnow/minnow/metadata"
	"github.com/minnow/minnow/metadata/internal/record"
	"github.com/minnow/minnow/protocol"
	"github.com/minnow/minnow/protocol/errcode"
)

// target is how a request points at a topic. A sound one has a name or an id.
type target struct {
	name    string
	hasName bool
	id      protocol.TopicID
}

func (t target) hasID() bool { return !t.id.IsZero() }

func (t target) isSound() bool { return t.hasName != t.hasID() }

func targetOf(wanted kmsg.DeleteTopicsRequestTopic) target {
	if wanted.Topic == nil {
		return target{id: wanted.TopicID}
	}
	return target{name: *wanted.Topic, hasName: true, id: wanted.TopicID}
}

// TopicsToDelete returns the topics of a request of any version in one form.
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
	mentions := tally(topics, targetOf)
	answered := make(map[target]bool)
	response := kmsg.NewPtrDeleteTopicsResponse()
	var records []*record.Record
	for _, wanted := range topics {
		pointed := targetOf(wanted)
		if answered[pointed] && pointed.isSound() {
			continue
		}
		answered[pointed] = true
		topic, err := c.resolve(pointed, mentions)
		if topic == nil && err == nil {
			continue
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

// resolve finds the topic to delete. One that is pointed at by both name and id
// is refused under its name, and its id yields neither a topic nor an error.
func (c *machine) resolve(pointed target, mentions map[target]int) (*metadata.Topic, error) {
	switch {
	case !pointed.isSound():
		return nil, errcode.New(errcode.InvalidRequest, "give a topic's name or its id, and not both")
	case mentions[pointed] > 1 && pointed.hasName:
		return nil, namedTwice(pointed.name)
	case mentions[pointed] > 1:
		return nil, errcode.New(errcode.InvalidRequest, "the request has topic id %s more than once", pointed.id.Base64())
	case pointed.hasName:
		topic := c.image.Topic(pointed.name)
		if topic == nil {
			return nil, errcode.New(errcode.UnknownTopicOrPartition, "topic %q does not exist", pointed.name)
		}
		if mentions[target{id: topic.ID}] > 0 {
			return topic, errcode.New(errcode.InvalidRequest, "the request has both the name and the id of topic %q", topic.Name)
		}
		return topic, nil
	}
	topic := c.image.TopicByID(pointed.id)
	if topic == nil {
		return nil, errcode.New(errcode.UnknownTopicID, "no topic has id %s", pointed.id.Base64())
	}
	if mentions[target{name: topic.Name, hasName: true}] == 1 {
		return nil, nil
	}
	return topic, nil
}
