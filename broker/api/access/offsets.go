package access

import (
	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/minnow/minnow/protocol"
	"github.com/minnow/minnow/protocol/errcode"
)

// OffsetCommit needs READ on the group and on each topic.
func OffsetCommit(c *Checker, request *kmsg.OffsetCommitRequest, handle func() *kmsg.OffsetCommitResponse) *kmsg.OffsetCommitResponse {
	requestCode := c.denial(read, group, request.Group)
	refused := removeDenied(&request.Topics,
		func(t *kmsg.OffsetCommitRequestTopic) int16 {
			if requestCode != errcode.None {
				return requestCode
			}
			return c.topicDenial(read, t.Topic, t.TopicID, request.Version >= 10)
		},
		refusal[kmsg.OffsetCommitResponseTopic])
	if len(request.Topics) == 0 {
		return &kmsg.OffsetCommitResponse{Topics: refused}
	}
	response := handle()
	response.Topics = append(refused, response.Topics...)
	return response
}

// OffsetDelete needs DELETE on the group, and READ on each topic.
func OffsetDelete(c *Checker, request *kmsg.OffsetDeleteRequest, handle func() *kmsg.OffsetDeleteResponse) *kmsg.OffsetDeleteResponse {
	if !c.authorize(remove, group, request.Group) {
		return &kmsg.OffsetDeleteResponse{ErrorCode: groupDenied}
	}
	refused := removeDenied(&request.Topics,
		func(t *kmsg.OffsetDeleteRequestTopic) int16 { return c.denial(read, topic, t.Topic) },
		refusal[kmsg.OffsetDeleteResponseTopic])
	response := handle()
	if response.ErrorCode == errcode.None {
		response.Topics = append(response.Topics, refused...)
	}
	return response
}

// OffsetFetch needs DESCRIBE on each group, and on each topic. A request for all topics gets only the
// topics that the client may describe.
func OffsetFetch(c *Checker, request *kmsg.OffsetFetchRequest, handle func() *kmsg.OffsetFetchResponse) *kmsg.OffsetFetchResponse {
	if request.Version < 8 {
		return c.fetchOneGroup(request, handle)
	}
	byID := request.Version >= 10
	refusedGroups := removeDenied(&request.Groups,
		func(g *kmsg.OffsetFetchRequestGroup) int16 { return c.denial(describe, group, g.Group) },
		func(g *kmsg.OffsetFetchRequestGroup, code int16) kmsg.OffsetFetchResponseGroup {
			return kmsg.OffsetFetchResponseGroup{Group: g.Group, ErrorCode: code}
		})
	refusedTopics := make(map[string][]kmsg.OffsetFetchResponseGroupTopic)
	asksIfHidden := make(map[string]bool)
	for i := range request.Groups {
		g := &request.Groups[i]
		_, asksIfHidden[g.Group] = protocol.Tag(&g.UnknownTags, protocol.HiddenTopicsTag)
		refusedTopics[g.Group] = append(refusedTopics[g.Group], removeDenied(&g.Topics,
			func(t *kmsg.OffsetFetchRequestGroupTopic) int16 {
				return c.topicDenial(describe, t.Topic, t.TopicID, byID)
			},
			func(t *kmsg.OffsetFetchRequestGroupTopic, code int16) kmsg.OffsetFetchResponseGroupTopic {
				return kmsg.OffsetFetchResponseGroupTopic{Topic: t.Topic, TopicID: t.TopicID, Partitions: mapSlice(t.Partitions, func(p int32) kmsg.OffsetFetchResponseGroupTopicPartition {
					return kmsg.OffsetFetchResponseGroupTopicPartition{Partition: p, Offset: -1, LeaderEpoch: -1, Metadata: new(""), ErrorCode: code}
				})}
			})...)
	}
	response := handle()
	for i := range response.Groups {
		if g := &response.Groups[i]; g.ErrorCode == errcode.None {
			count := len(g.Topics)
			filter(&g.Topics, func(t kmsg.OffsetFetchResponseGroupTopic) bool {
				return byID && c.canDescribeID(t.TopicID) || !byID && c.CanDescribe(t.Topic)
			})
			if asksIfHidden[g.Group] && len(g.Topics) < count {
				g.UnknownTags.Set(protocol.HiddenTopicsTag, nil)
			}
			g.Topics = append(g.Topics, refusedTopics[g.Group]...)
			delete(refusedTopics, g.Group)
		}
	}
	response.Groups = append(response.Groups, refusedGroups...)
	return response
}

func (c *Checker) fetchOneGroup(request *kmsg.OffsetFetchRequest, handle func() *kmsg.OffsetFetchResponse) *kmsg.OffsetFetchResponse {
	allowed := c.authorize(describe, group, request.Group)
	if !allowed && request.Version >= 2 {
		return &kmsg.OffsetFetchResponse{ErrorCode: groupDenied}
	}
	// Before version 2 there is no top-level error code, so each partition carries the group's error.
	refused := removeDenied(&request.Topics,
		func(t *kmsg.OffsetFetchRequestTopic) int16 {
			if !allowed {
				return groupDenied
			}
			return c.denial(describe, topic, t.Topic)
		},
		func(t *kmsg.OffsetFetchRequestTopic, code int16) kmsg.OffsetFetchResponseTopic {
			return kmsg.OffsetFetchResponseTopic{Topic: t.Topic, Partitions: mapSlice(t.Partitions, func(p int32) kmsg.OffsetFetchResponseTopicPartition {
				return kmsg.OffsetFetchResponseTopicPartition{Partition: p, Offset: -1, LeaderEpoch: -1, Metadata: new(""), ErrorCode: code}
			})}
		})
	if !allowed {
		return &kmsg.OffsetFetchResponse{Topics: refused}
	}
	response := handle()
	if response.ErrorCode == errcode.None || request.Version < 2 {
		filter(&response.Topics, func(t kmsg.OffsetFetchResponseTopic) bool { return c.CanDescribe(t.Topic) })
		response.Topics = append(response.Topics, refused...)
	}
	return response
}
