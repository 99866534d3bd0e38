package access

import (
	"slices"

	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/minnow/minnow/protocol"
	"github.com/minnow/minnow/protocol/errcode"
)

// ShareGroupHeartbeat needs READ on the group, and DESCRIBE on each topic that it subscribes to by name.
func ShareGroupHeartbeat(c *Checker, request *kmsg.ShareGroupHeartbeatRequest, handle func() *kmsg.ShareGroupHeartbeatResponse) *kmsg.ShareGroupHeartbeatResponse {
	switch {
	case !c.authorize(read, group, request.GroupID):
		return &kmsg.ShareGroupHeartbeatResponse{ErrorCode: groupDenied}
	case slices.ContainsFunc(request.SubscribedTopicNames, func(name string) bool { return !c.authorize(describe, topic, name) }):
		return &kmsg.ShareGroupHeartbeatResponse{ErrorCode: topicDenied}
	}
	return handle()
}

// ShareGroupDescribe needs DESCRIBE on each group, and on each topic that is assigned in it.
func ShareGroupDescribe(c *Checker, request *kmsg.ShareGroupDescribeRequest, handle func() *kmsg.ShareGroupDescribeResponse) *kmsg.ShareGroupDescribeResponse {
	denied := func(id *string, code int16) kmsg.ShareGroupDescribeResponseGroup {
		g := kmsg.NewShareGroupDescribeResponseGroup()
		g.GroupID, g.ErrorCode = *id, code
		return g
	}
	refused := removeDenied(&request.GroupIDs, func(id *string) int16 { return c.denial(describe, group, *id) }, denied)
	response := handle()
	for i := range response.Groups {
		switch g := &response.Groups[i]; {
		case slices.ContainsFunc(g.Members, func(m kmsg.ShareGroupDescribeResponseGroupMember) bool {
			return slices.ContainsFunc(m.Assignment.TopicPartitions, func(t kmsg.ShareGroupDescribeResponseGroupMemberAssignmentTopicPartition) bool {
				return !c.CanDescribe(t.Topic)
			})
		}):
			*g = denied(&g.GroupID, topicDenied)
			g.ErrorMessage = denialMessage(topicDenied)
		case request.IncludeAuthorizedOperations && g.ErrorCode == errcode.None:
			g.AuthorizedOperations = c.operations(group, g.GroupID)
		}
	}
	response.Groups = append(response.Groups, refused...)
	return response
}

// ShareFetch needs READ on the group. The handler calls ConsumeByID for each topic, because a session
// has topics that the request does not name.
func ShareFetch(c *Checker, request *kmsg.ShareFetchRequest, handle func() *kmsg.ShareFetchResponse) *kmsg.ShareFetchResponse {
	if !c.authorizeShareGroup(request.GroupID) {
		return &kmsg.ShareFetchResponse{ErrorCode: groupDenied}
	}
	return handle()
}

// ShareAcknowledge needs READ on the group. The handler calls ConsumeByID for each topic.
func ShareAcknowledge(c *Checker, request *kmsg.ShareAcknowledgeRequest, handle func() *kmsg.ShareAcknowledgeResponse) *kmsg.ShareAcknowledgeResponse {
	if !c.authorizeShareGroup(request.GroupID) {
		return &kmsg.ShareAcknowledgeResponse{ErrorCode: groupDenied}
	}
	return handle()
}

// authorizeShareGroup allows a request without a group id, which the handler then rejects.
func (c *Checker) authorizeShareGroup(id *string) bool {
	return id == nil || c.authorize(read, group, *id)
}

// ConsumeByID is Consume for a topic that is given by its id.
func (c *Checker) ConsumeByID(id protocol.TopicID) error {
	if c == nil {
		return nil
	}
	if code := c.topicDenial(read, "", id, true); code != errcode.None {
		return &errcode.Error{Code: code, Message: *denialMessage(code)}
	}
	return nil
}

// DescribeShareGroupOffsets needs DESCRIBE on each group, and on each topic. A request for all topics
// gets only the topics that the client may describe.
func DescribeShareGroupOffsets(c *Checker, request *kmsg.DescribeShareGroupOffsetsRequest, handle func() *kmsg.DescribeShareGroupOffsetsResponse) *kmsg.DescribeShareGroupOffsetsResponse {
	refusedGroups := removeDenied(&request.Groups,
		func(g *kmsg.DescribeShareGroupOffsetsRequestGroup) int16 { return c.denial(describe, group, g.GroupID) },
		func(g *kmsg.DescribeShareGroupOffsetsRequestGroup, code int16) kmsg.DescribeShareGroupOffsetsResponseGroup {
			return kmsg.DescribeShareGroupOffsetsResponseGroup{GroupID: g.GroupID, ErrorCode: code, ErrorMessage: denialMessage(code)}
		})
	refusedTopics := make(map[string][]kmsg.DescribeShareGroupOffsetsResponseGroupTopic)
	asksIfHidden := make(map[string]bool)
	for i := range request.Groups {
		g := &request.Groups[i]
		_, asksIfHidden[g.GroupID] = protocol.Tag(&g.UnknownTags, protocol.HiddenTopicsTag)
		refusedTopics[g.GroupID] = append(refusedTopics[g.GroupID], removeDenied(&g.Topics,
			func(t *kmsg.DescribeShareGroupOffsetsRequestGroupTopic) int16 {
				return c.denial(describe, topic, t.Topic)
			},
			func(t *kmsg.DescribeShareGroupOffsetsRequestGroupTopic, code int16) kmsg.DescribeShareGroupOffsetsResponseGroupTopic {
				return kmsg.DescribeShareGroupOffsetsResponseGroupTopic{Topic: t.Topic, Partitions: mapSlice(t.Partitions, func(p int32) kmsg.DescribeShareGroupOffsetsResponseGroupTopicPartition {
					return kmsg.DescribeShareGroupOffsetsResponseGroupTopicPartition{Partition: p, StartOffset: -1, Lag: -1, ErrorCode: code, ErrorMessage: denialMessage(code)}
				})}
			})...)
	}
	response := handle()
	for i := range response.Groups {
		g := &response.Groups[i]
		count := len(g.Topics)
		filter(&g.Topics, func(t kmsg.DescribeShareGroupOffsetsResponseGroupTopic) bool { return c.CanDescribe(t.Topic) })
		if asksIfHidden[g.GroupID] && len(g.Topics) < count {
			g.UnknownTags.Set(protocol.HiddenTopicsTag, nil)
		}
		g.Topics = append(g.Topics, refusedTopics[g.GroupID]...)
		delete(refusedTopics, g.GroupID)
	}
	response.Groups = append(response.Groups, refusedGroups...)
	return response
}

// AlterShareGroupOffsets needs READ on the group and on each topic.
func AlterShareGroupOffsets(c *Checker, request *kmsg.AlterShareGroupOffsetsRequest, handle func() *kmsg.AlterShareGroupOffsetsResponse) *kmsg.AlterShareGroupOffsetsResponse {
	if !c.authorize(read, group, request.GroupID) {
		return &kmsg.AlterShareGroupOffsetsResponse{ErrorCode: groupDenied, ErrorMessage: denialMessage(groupDenied)}
	}
	refused := removeDenied(&request.Topics,
		func(t *kmsg.AlterShareGroupOffsetsRequestTopic) int16 { return c.denial(read, topic, t.Topic) },
		refusal[kmsg.AlterShareGroupOffsetsResponseTopic])
	response := handle()
	if response.ErrorCode == errcode.None {
		response.Topics = append(response.Topics, refused...)
	}
	return response
}

// DeleteShareGroupOffsets needs DELETE on the group, and READ on each topic.
func DeleteShareGroupOffsets(c *Checker, request *kmsg.DeleteShareGroupOffsetsRequest, handle func() *kmsg.DeleteShareGroupOffsetsResponse) *kmsg.DeleteShareGroupOffsetsResponse {
	if !c.authorize(remove, group, request.GroupID) {
		return &kmsg.DeleteShareGroupOffsetsResponse{ErrorCode: groupDenied, ErrorMessage: denialMessage(groupDenied)}
	}
	refused := removeDenied(&request.Topics,
		func(t *kmsg.DeleteShareGroupOffsetsRequestTopic) int16 { return c.denial(read, topic, t.Topic) },
		refusal[kmsg.DeleteShareGroupOffsetsResponseTopic])
	response := handle()
	if response.ErrorCode == errcode.None {
		response.Topics = append(response.Topics, refused...)
	}
	return response
}
