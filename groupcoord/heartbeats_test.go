package groupcoord

import (
	"fmt"
	"strings"
	"time"

	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/minnow/minnow/groupcoord/internal/codec"
	"github.com/minnow/minnow/internal/coord"
	"github.com/minnow/minnow/protocol/errcode"
)

// This file has the transcripts' commands and output for consumer and share groups.

func (all clients) heartbeatRequest(c *command, from sender, topics Topics) kmsg.Request {
	protocol, action, _ := strings.Cut(c.verb, "-")
	if protocol != "consumer" && protocol != "share" {
		return nil
	}
	defaultTopics := "null"
	switch action {
	case "describe":
		if protocol == "share" {
			return &kmsg.ShareGroupDescribeRequest{GroupIDs: c.words[1:]}
		}
		return &kmsg.ConsumerGroupDescribeRequest{Groups: c.words[1:]}
	case "join":
		defaultTopics, from.generation, from.memberID = "orders", 0, c.text("id", c.words[0])
	case "leave":
		from.generation = int32(c.number("with", -1))
	}
	var names []string
	if list := c.nullable("topics", defaultTopics); list != nil {
		names = append([]string{}, strings.FieldsFunc(*list, isComma)...)
	}
	if protocol == "share" {
		return &kmsg.ShareGroupHeartbeatRequest{
			GroupID: from.group, MemberID: from.memberID, MemberEpoch: from.generation, RackID: c.nullable("rack", "null"), SubscribedTopicNames: names,
		}
	}
	request := &kmsg.ConsumerGroupHeartbeatRequest{
		Group: from.group, MemberID: from.memberID, MemberEpoch: from.generation, InstanceID: from.instanceID, RackID: c.nullable("rack", "null"),
		SubscribedTopicNames: names, SubscribedTopicRegex: c.nullable("regex", "null"), ServerAssignor: c.nullable("assignor", "null"),
	}
	rebalance, owns := -time.Millisecond, "null"
	if action == "join" {
		rebalance, owns = 30*time.Second, "nothing"
	}
	request.RebalanceTimeoutMillis = int32(c.duration("rebalance", rebalance).Milliseconds())
	owns = c.text("owns", owns)
	if owns != "null" {
		request.Topics = []kmsg.ConsumerGroupHeartbeatRequestTopic{}
	}
	if owns == "assigned" {
		request.Topics = append(request.Topics, all[c.words[0]].assigned...)
	} else if name, indexes, ok := strings.Cut(owns, "/"); ok {
		id, _ := topics.Lookup(name)
		request.Topics = append(request.Topics, kmsg.ConsumerGroupHeartbeatRequestTopic{TopicID: id, Partitions: c.asIndexes(indexes)})
	}
	return request
}

func (c *client) learnFromHeartbeat(response kmsg.Response) {
	switch r := response.(type) {
	case *kmsg.ConsumerGroupHeartbeatResponse:
		if r.ErrorCode == errcode.None {
			c.memberID, c.generation = *r.MemberID, r.MemberEpoch
		}
		if r.Assignment != nil {
			c.assigned = nil
			for _, topic := range r.Assignment.Topics {
				c.assigned = append(c.assigned, kmsg.ConsumerGroupHeartbeatRequestTopic(topic))
			}
		}
	case *kmsg.ShareGroupHeartbeatResponse:
		if r.ErrorCode == errcode.None {
			c.memberID, c.generation = *r.MemberID, r.MemberEpoch
		}
	}
}

func formatPartitions(topic string, indexes []int32) string {
	return topic + "/" + strings.ReplaceAll(strings.Trim(fmt.Sprint(indexes), "[]"), " ", ",")
}

func (l *line) addHeartbeat(code int16, memberID *string, epoch, intervalMillis int32) {
	l.add("%s", formatCode(code))
	l.field("member", formatNullable(memberID), "null")
	l.field("epoch", epoch, 0)
	if code != errcode.None || epoch >= 0 {
		l.field("interval", intervalMillis, map[bool]int{true: 5000}[code == errcode.None])
	}
}

func (l *line) addModern(response kmsg.Response) {
	switch r := response.(type) {
	case *kmsg.ConsumerGroupHeartbeatResponse:
		l.addHeartbeat(r.ErrorCode, r.MemberID, r.MemberEpoch, r.HeartbeatIntervalMillis)
		if r.Assignment != nil {
			l.add("assigned:")
			for _, topic := range r.Assignment.Topics {
				l.add("%s", formatPartitions(formatTopic("", topic.TopicID), topic.Partitions))
			}
		}
	case *kmsg.ShareGroupHeartbeatResponse:
		l.addHeartbeat(r.ErrorCode, r.MemberID, r.MemberEpoch, r.HeartbeatIntervalMillis)
		if r.Assignment != nil {
			l.add("assigned:")
			for _, topic := range r.Assignment.TopicPartitions {
				l.add("%s", formatPartitions(formatTopic("", topic.TopicID), topic.Partitions))
			}
		}
	case *kmsg.ConsumerGroupDescribeResponse:
		for _, g := range r.Groups {
			l.addGroupEpochs(g.Group, g.ErrorCode, g.State, g.AssignorName, g.Epoch, g.AssignmentEpoch)
			for _, m := range g.Members {
				l.addConsumer(m)
			}
		}
	case *kmsg.ShareGroupDescribeResponse:
		for _, g := range r.Groups {
			l.addGroupEpochs(g.GroupID, g.ErrorCode, g.GroupState, g.Assignor, g.GroupEpoch, g.AssignmentEpoch)
			for _, m := range g.Members {
				l.add("| %s(%s) epoch=%d", m.MemberID, strings.Join(m.SubscribedTopicNames, ","), m.MemberEpoch)
				l.field("rack", formatNullable(m.RackID), "null")
				for _, topic := range m.Assignment.TopicPartitions {
					l.add("has=%s", formatPartitions(topic.Topic, topic.Partitions))
				}
			}
		}
	}
}

func (l *line) addGroupEpochs(id string, code int16, state, assignor string, epoch, assignmentEpoch int32) {
	l.add("%q %s", id, formatCode(code))
	l.field("state", state, "")
	l.field("assignor", assignor, "")
	l.field("epoch", epoch, 0)
	l.field("assignment-epoch", assignmentEpoch, epoch)
}

func (l *line) addConsumer(m kmsg.ConsumerGroupDescribeResponseGroupMember) {
	l.add("| %s(%s) epoch=%d", formatMember(m.MemberID, m.InstanceID, nil, nil), strings.Join(m.SubscribedTopics, ","), m.MemberEpoch)
	l.field("regex", formatNullable(m.SubscribedTopicRegex), "")
	l.field("rack", formatNullable(m.RackID), "null")
	l.field("classic", m.MemberType == 0, false)
	for _, topic := range m.Assignment.TopicPartitions {
		l.add("has=%s", formatPartitions(topic.Topic, topic.Partitions))
	}
	for _, topic := range m.TargetAssignment.TopicPartitions {
		l.add("target=%s", formatPartitions(topic.Topic, topic.Partitions))
	}
}

// formatPart names a record of a consumer or share group, or returns "" for any other.
func formatPart(record coord.Record) string {
	recordType, _, name, _ := codec.ParseKey(record.Key)
	kind := map[int16]string{
		3: "epoch", 5: "subscription", 6: "assignment-epoch", 7: "target", 8: "progress", 16: "regex",
		11: "epoch", 10: "subscription", 12: "assignment-epoch", 13: "target", 14: "progress",
	}[recordType]
	switch {
	case kind == "":
		return ""
	case record.Value == nil:
		return strings.TrimSuffix("no-"+kind+"("+name+")", "()")
	case name == "":
		return fmt.Sprintf("%s=%d", kind, codec.ReadValue(record.Value).Int32())
	}
	return kind + "(" + name + ")"
}
