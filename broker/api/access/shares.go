package access

import (
	"slices"

	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/minnow/minnow/protocol"
	"github.com/minnow/minnow/protocol/errcode"
)

// ShareGroupHeartbeat needs READ on the group, and DESCRIBE on each topic that it subscribes to by name.
func ShareGroupHeartbeat(c *Caller, request *kmsg.ShareGroupHeartbeatRequest, serve func() *kmsg.ShareGroupHeartbeatResponse) *kmsg.ShareGroupHeartbeatResponse {
	switch {
	case !c.may(read, group, request.GroupID):
		return &kmsg.ShareGroupHeartbeatResponse{ErrorCode: groupDenied}
	case slices.ContainsFunc(request.SubscribedTopicNames, func(name string) bool { return !c.may(describe, topic, name) }):
		return &kmsg.ShareGroupHeartbeatResponse{ErrorCode: topicDenied}
	}
	return serve()
}

// ShareGroupDescribe needs DESCRIBE on each group, and on each topic that is assigned in it.
func ShareGroupDescribe(c *Caller, request *kmsg.ShareGroupDescribeRequest, serve func() *kmsg.ShareGroupDescribeResponse) *kmsg.ShareGroupDescribeResponse {
	denied := func(id *string, code int16) kmsg.ShareGroupDescribeResponseGroup {
		g := kmsg.NewShareGroupDescribeResponseGroup()
		g.GroupID, g.ErrorCode = *id, code
		return g
	}
	refused := withdraw(&request.GroupIDs, func(id *string) int16 { return unless(c.may(describe, group, *id), groupDenied) }, denied)
	response := serve()
	for i := range response.Groups {
		switch g := &response.Groups[i]; {
		case slices.ContainsFunc(g.Members, func(m kmsg.ShareGroupDescribeResponseGroupMember) bool {
			return slices.ContainsFunc(m.Assignment.TopicPartitions, func(t kmsg.ShareGroupDescribeResponseGroupMemberAssignmentTopicPartition) bool {
				return !c.Sees(t.Topic)
			})
		}):
			*g = denied(&g.GroupID, topicDenied)
			g.ErrorMessage = reason(topicDenied)
		case request.IncludeAuthorizedOperations && g.ErrorCode == errcode.None:
			g.AuthorizedOperations = c.operations(group, g.GroupID)
		}
	}
	response.Groups = append(response.Groups, refused...)
	return response
}

// ShareFetch needs READ on the group. The handler asks ConsumeByID for each
// topic, since a session holds some that the request does not name.
func ShareFetch(c *Caller, request *kmsg.ShareFetchRequest, serve func() *kmsg.ShareFetchResponse) *kmsg.ShareFetchResponse {
	if !c.mayShare(request.GroupID) {
		return &kmsg.ShareFetchResponse{ErrorCode: groupDenied}
	}
	return serve()
}

// ShareAcknowledge needs READ on the group. The handler asks ConsumeByID for each topic.
func ShareAcknowledge(c *Caller, request *kmsg.ShareAcknowledgeRequest, serve func() *kmsg.ShareAcknowledgeResponse) *kmsg.ShareAcknowledgeResponse {
	if !c.mayShare(request.GroupID) {
		return &kmsg.ShareAcknowledgeResponse{ErrorCode: groupDenied}
	}
	return serve()
}

// mayShare leaves a request without a group to the handler, which refuses it.
func (c *Caller) mayShare(id *string) bool { return id == nil || c.may(read, group, *id) }

// ConsumeByID returns why the caller may not read a topic, or nil.
func (c *Caller) ConsumeByID(id protocol.TopicID) error {
	if c == nil {
		return nil
	}
	if code := c.topicRefusal(read, "", id, true); code != errcode.None {
		return &errcode.Error{Code: code, Message: *reason(code)}
	}
	return nil
}

// DescribeShareGroupOffsets needs DESCRIBE on each group, and on each topic. A
// request for all topics gets those with DESCRIBE.
func DescribeShareGroupOffsets(c *Caller, request *kmsg.DescribeShareGroupOffsetsRequest, serve func() *kmsg.DescribeShareGroupOffsetsResponse) *kmsg.DescribeShareGroupOffsetsResponse {
	refusedGroups := withdraw(&request.Groups,
		func(g *kmsg.DescribeShareGroupOffsetsRequestGroup) int16 {
			return unless(c.may(describe, group, g.GroupID), groupDenied)
		},
		func(g *kmsg.DescribeShareGroupOffsetsRequestGroup, code int16) kmsg.DescribeShareGroupOffsetsResponseGroup {
			return kmsg.DescribeShareGroupOffsetsResponseGroup{GroupID: g.GroupID, ErrorCode: code, ErrorMessage: reason(code)}
		})
	refusedTopics := make(map[string][]kmsg.DescribeShareGroupOffsetsResponseGroupTopic)
	for i := range request.Groups {
		g := &request.Groups[i]
		refusedTopics[g.GroupID] = append(refusedTopics[g.GroupID], withdraw(&g.Topics,
			func(t *kmsg.DescribeShareGroupOffsetsRequestGroupTopic) int16 {
				return unless(c.may(describe, topic, t.Topic), topicDenied)
			},
			func(t *kmsg.DescribeShareGroupOffsetsRequestGroupTopic, code int16) kmsg.DescribeShareGroupOffsetsResponseGroupTopic {
				return kmsg.DescribeShareGroupOffsetsResponseGroupTopic{Topic: t.Topic, Partitions: each(t.Partitions, func(p int32) kmsg.DescribeShareGroupOffsetsResponseGroupTopicPartition {
					return kmsg.DescribeShareGroupOffsetsResponseGroupTopicPartition{Partition: p, StartOffset: -1, Lag: -1, ErrorCode: code, ErrorMessage: reason(code)}
				})}
			})...)
	}
	response := serve()
	for i := range response.Groups {
		g := &response.Groups[i]
		keep(&g.Topics, func(t kmsg.DescribeShareGroupOffsetsResponseGroupTopic) bool { return c.Sees(t.Topic) })
		g.Topics = append(g.Topics, refusedTopics[g.GroupID]...)
		delete(refusedTopics, g.GroupID)
	}
	response.Groups = append(response.Groups, refusedGroups...)
	return response
}

// AlterShareGroupOffsets needs READ on the group and on each topic.
func AlterShareGroupOffsets(c *Caller, request *kmsg.AlterShareGroupOffsetsRequest, serve func() *kmsg.AlterShareGroupOffsetsResponse) *kmsg.AlterShareGroupOffsetsResponse {
	if !c.may(read, group, request.GroupID) {
		return &kmsg.AlterShareGroupOffsetsResponse{ErrorCode: groupDenied, ErrorMessage: reason(groupDenied)}
	}
	refused := withdraw(&request.Topics,
		func(t *kmsg.AlterShareGroupOffsetsRequestTopic) int16 {
			return unless(c.may(read, topic, t.Topic), topicDenied)
		},
		func(t *kmsg.AlterShareGroupOffsetsRequestTopic, code int16) kmsg.AlterShareGroupOffsetsResponseTopic {
			return kmsg.AlterShareGroupOffsetsResponseTopic{Topic: t.Topic, Partitions: each(t.Partitions, func(p kmsg.AlterShareGroupOffsetsRequestTopicPartition) kmsg.AlterShareGroupOffsetsResponseTopicPartition {
				return kmsg.AlterShareGroupOffsetsResponseTopicPartition{Partition: p.Partition, ErrorCode: code, ErrorMessage: reason(code)}
			})}
		})
	response := serve()
	if response.ErrorCode == errcode.None {
		response.Topics = append(response.Topics, refused...)
	}
	return response
}

// DeleteShareGroupOffsets needs DELETE on the group, and READ on each topic.
func DeleteShareGroupOffsets(c *Caller, request *kmsg.DeleteShareGroupOffsetsRequest, serve func() *kmsg.DeleteShareGroupOffsetsResponse) *kmsg.DeleteShareGroupOffsetsResponse {
	if !c.may(remove, group, request.GroupID) {
		return &kmsg.DeleteShareGroupOffsetsResponse{ErrorCode: groupDenied, ErrorMessage: reason(groupDenied)}
	}
	refused := withdraw(&request.Topics,
		func(t *kmsg.DeleteShareGroupOffsetsRequestTopic) int16 {
			return unless(c.may(read, topic, t.Topic), topicDenied)
		},
		func(t *kmsg.DeleteShareGroupOffsetsRequestTopic, code int16) kmsg.DeleteShareGroupOffsetsResponseTopic {
			return kmsg.DeleteShareGroupOffsetsResponseTopic{Topic: t.Topic, ErrorCode: code, ErrorMessage: reason(code)}
		})
	response := serve()
	if response.ErrorCode == errcode.None {
		response.Topics = append(response.Topics, refused...)
	}
	return response
}
