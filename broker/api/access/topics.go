package access

import (
	"slices"
	"strings"

	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/minnow/minnow/internal/config"
	"github.com/minnow/minnow/internal/security/acl"
	"github.com/minnow/minnow/metadata"
	"github.com/minnow/minnow/metadata/controller"
	"github.com/minnow/minnow/protocol"
	"github.com/minnow/minnow/protocol/errcode"
)

// Metadata shows only the topics that the client may describe. A topic that the request would create
// also needs CREATE.
func Metadata(c *Checker, request *kmsg.MetadataRequest, handle func() *kmsg.MetadataResponse) *kmsg.MetadataResponse {
	everything := request.Topics == nil || request.Version == 0 && len(request.Topics) == 0
	refused := removeDenied(&request.Topics, func(t *kmsg.MetadataRequestTopic) int16 {
		return denyUnless(t.Topic == nil || !protocol.TopicID(t.TopicID).IsZero() || c.authorizeMetadata(*t.Topic, request), topicDenied)
	}, func(t *kmsg.MetadataRequestTopic, _ int16) kmsg.MetadataResponseTopic {
		return deniedTopic(t.Topic, protocol.TopicID{})
	})

	response := handle()
	switch {
	case everything:
		c.tagOfflineCoordinators(request, response)
		filter(&response.Topics, func(t kmsg.MetadataResponseTopic) bool { return c.CanDescribe(*t.Topic) })
	case len(request.Topics) == 0:
		response.Topics = nil // Version 0 takes an empty list to mean all topics.
	}
	for i := range response.Topics {
		switch t := &response.Topics[i]; {
		case t.Topic == nil || response.ErrorCode != errcode.None:
		case !c.authorize(describe, topic, *t.Topic):
			*t = deniedTopic(nil, t.TopicID) // The topic was requested by id, so its name stays hidden.
		case request.IncludeTopicAuthorizedOperations:
			t.AuthorizedOperations = c.operations(topic, *t.Topic)
		}
	}
	if request.IncludeClusterAuthorizedOperations {
		response.AuthorizedOperations = c.operations(cluster, acl.ClusterName)
	}
	response.Topics = append(response.Topics, refused...)
	return response
}

// tagOfflineCoordinators answers protocol.OfflineCoordinatorsTag. It reveals no more than
// FindCoordinator does: that some groups or transactional ids have no coordinator.
func (c *Checker) tagOfflineCoordinators(request *kmsg.MetadataRequest, response *kmsg.MetadataResponse) {
	if _, isAsked := protocol.Tag(&request.UnknownTags, protocol.OfflineCoordinatorsTag); !isAsked {
		return
	}
	var names []string
	for _, t := range response.Topics {
		isHidden := (*t.Topic == metadata.OffsetsTopic || *t.Topic == metadata.TransactionsTopic) && !c.CanDescribe(*t.Topic)
		if isHidden && slices.ContainsFunc(t.Partitions, func(p kmsg.MetadataResponseTopicPartition) bool { return p.Leader < 0 }) {
			names = append(names, *t.Topic)
		}
	}
	if len(names) > 0 {
		response.UnknownTags.Set(protocol.OfflineCoordinatorsTag, []byte(strings.Join(names, " ")))
	}
}

func (c *Checker) authorizeMetadata(name string, request *kmsg.MetadataRequest) bool {
	creates := (request.Version < 4 || request.AllowAutoTopicCreation) && config.AutoCreateTopicsEnable.Get(c.policy.Settings())
	return c.authorize(describe, topic, name) && (!creates || c.image.Topic(name) != nil || c.authorizeCreate(name))
}

func (c *Checker) authorizeCreate(name string) bool {
	return c.allowedOnCluster(create) || c.authorize(create, topic, name)
}

func deniedTopic(name *string, id protocol.TopicID) kmsg.MetadataResponseTopic {
	denied := kmsg.NewMetadataResponseTopic()
	denied.ErrorCode, denied.Topic, denied.TopicID = topicDenied, name, id
	return denied
}

// DescribeTopicPartitions needs DESCRIBE on each topic. The handler skips the other topics itself, so
// that its pages are full and its cursor never names a hidden topic.
func DescribeTopicPartitions(c *Checker, request *kmsg.DescribeTopicPartitionsRequest, handle func() *kmsg.DescribeTopicPartitionsResponse) *kmsg.DescribeTopicPartitionsResponse {
	response := handle()
	for i := range response.Topics {
		if t := &response.Topics[i]; t.AuthorizedOperations > 0 {
			t.AuthorizedOperations = c.operations(topic, *t.Topic)
		}
	}
	var denied []string
	for _, requested := range request.Topics {
		if (request.Cursor == nil || requested.Topic >= request.Cursor.Topic) && !c.authorize(describe, topic, requested.Topic) {
			denied = append(denied, requested.Topic)
		}
	}
	slices.Sort(denied)
	for _, name := range slices.Compact(denied) {
		refused := kmsg.NewDescribeTopicPartitionsResponseTopic()
		refused.Topic, refused.ErrorCode = &name, topicDenied
		response.Topics = append(response.Topics, refused)
	}
	return response
}

// CreateTopics needs CREATE on the cluster or on each topic. The response has a new topic's configs
// only with DESCRIBE_CONFIGS.
func CreateTopics(c *Checker, request *kmsg.CreateTopicsRequest, handle func() *kmsg.CreateTopicsResponse) *kmsg.CreateTopicsResponse {
	refused := removeDenied(&request.Topics,
		func(t *kmsg.CreateTopicsRequestTopic) int16 {
			return denyUnless(c.authorizeCreate(t.Topic), topicDenied)
		},
		func(t *kmsg.CreateTopicsRequestTopic, code int16) kmsg.CreateTopicsResponseTopic {
			return controller.CreateTopicsFailure(t.Topic, &errcode.Error{Code: code, Message: *denialMessage(code)})
		})
	response := handle()
	for i := range response.Topics {
		if t := &response.Topics[i]; t.ErrorCode == errcode.None && !c.allowed(describeConfigs, topic, t.Topic) {
			t.ConfigErrorCode, t.Configs, t.NumPartitions, t.ReplicationFactor = topicDenied, t.Configs[:0], -1, -1
		}
	}
	response.Topics = append(response.Topics, refused...)
	return response
}

// DeleteTopics needs DELETE on the cluster or on each topic. Only a client with DESCRIBE learns that a
// topic does not exist, or the name that belongs to an id.
func DeleteTopics(c *Checker, request *kmsg.DeleteTopicsRequest, handle func() *kmsg.DeleteTopicsResponse) *kmsg.DeleteTopicsResponse {
	if c.allowedOnCluster(remove) {
		return handle()
	}
	denial := func(name string) int16 {
		if c.CanDescribe(name) && c.image.Topic(name) == nil {
			return errcode.UnknownTopicOrPartition
		}
		return denyUnless(c.authorize(describe, topic, name) && c.authorize(remove, topic, name), topicDenied)
	}
	refused := removeDenied(&request.TopicNames, func(name *string) int16 { return denial(*name) },
		func(name *string, code int16) kmsg.DeleteTopicsResponseTopic {
			return kmsg.DeleteTopicsResponseTopic{Topic: name, ErrorCode: code, ErrorMessage: denialMessage(code)}
		})
	refused = append(refused, removeDenied(&request.Topics, func(t *kmsg.DeleteTopicsRequestTopic) int16 {
		switch hasID := !protocol.TopicID(t.TopicID).IsZero(); {
		case hasID == (t.Topic != nil):
			return errcode.None // The controller rejects an entry with both a name and an id, or with neither.
		case !hasID:
			return denial(*t.Topic)
		case c.image.TopicByID(t.TopicID) == nil:
			return errcode.UnknownTopicID
		}
		return denial(c.image.TopicByID(t.TopicID).Name)
	}, func(t *kmsg.DeleteTopicsRequestTopic, code int16) kmsg.DeleteTopicsResponseTopic {
		if c.canDescribeID(t.TopicID) {
			t.Topic = &c.image.TopicByID(t.TopicID).Name
		}
		return kmsg.DeleteTopicsResponseTopic{Topic: t.Topic, TopicID: t.TopicID, ErrorCode: code, ErrorMessage: denialMessage(code)}
	})...)
	response := handle()
	response.Topics = append(response.Topics, refused...)
	return response
}

// CreatePartitions needs ALTER on each topic.
func CreatePartitions(c *Checker, request *kmsg.CreatePartitionsRequest, handle func() *kmsg.CreatePartitionsResponse) *kmsg.CreatePartitionsResponse {
	refused := removeDenied(&request.Topics,
		func(t *kmsg.CreatePartitionsRequestTopic) int16 { return c.denial(alter, topic, t.Topic) },
		func(t *kmsg.CreatePartitionsRequestTopic, code int16) kmsg.CreatePartitionsResponseTopic {
			return kmsg.CreatePartitionsResponseTopic{Topic: t.Topic, ErrorCode: code}
		})
	response := handle()
	response.Topics = append(response.Topics, refused...)
	return response
}
