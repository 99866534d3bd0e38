package groupcoord

import (
	"cmp"
	"fmt"
	"strings"

	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/minnow/minnow/groupcoord/classic"
	"github.com/minnow/minnow/internal/coord"
	"github.com/minnow/minnow/protocol"
	"github.com/minnow/minnow/protocol/errcode"
)

// line gathers words, leaving out the fields that have their usual value.
type line []string

func (l *line) add(format string, args ...any) { *l = append(*l, fmt.Sprintf(format, args...)) }

func (l *line) field(name string, value, usual any) {
	if text := fmt.Sprint(value); text != fmt.Sprint(usual) {
		l.add("%s=%s", name, cmp.Or(text, `""`))
	}
}

func (l *line) String() string { return strings.Join(*l, " ") }

func formatCode(code int16) string {
	if code == errcode.None {
		return "ok"
	}
	return errcode.Name(code)
}

func formatNullable(text *string) string {
	if text == nil {
		return "null"
	}
	return *text
}

func formatTopic(name string, id protocol.TopicID) string {
	return cmp.Or(name, fmt.Sprintf("#%d", topicSerial(id)))
}

func formatMetadata(text string) string {
	if len(text) > 20 {
		return fmt.Sprintf("(%d bytes)", len(text))
	}
	return text
}

func formatAssignment(encoded []byte) string {
	var decoded kmsg.ConsumerMemberAssignment
	if decoded.ReadFrom(encoded) != nil {
		return string(encoded)
	}
	var topics []string
	for _, topic := range decoded.Topics {
		topics = append(topics, formatPartitions(topic.Topic, topic.Partitions))
	}
	return "[" + strings.Join(topics, "+") + "]"
}

// formatMember prints id/instance(subscription):assignment.
func formatMember(id string, instanceID *string, metadata, assignment []byte) string {
	if instanceID != nil {
		id += "/" + *instanceID
	}
	var decoded kmsg.ConsumerMemberMetadata
	if decoded.ReadFrom(metadata) == nil {
		id += "(" + strings.Join(decoded.Topics, ",") + ")"
	} else if len(metadata) > 0 {
		id += fmt.Sprintf("(%q)", metadata)
	}
	if len(assignment) > 0 {
		id += ":" + formatAssignment(assignment)
	}
	return id
}

func formatResponse(response kmsg.Response) string {
	var l line
	switch r := response.(type) {
	case *kmsg.JoinGroupResponse:
		l.add("join %s", formatCode(r.ErrorCode))
		l.field("member", r.MemberID, "")
		l.field("generation", r.Generation, -1)
		l.field("leader", r.LeaderID, "")
		l.field("type", formatNullable(r.ProtocolType), "null")
		l.field("protocol", formatNullable(r.Protocol), "null")
		l.field("skip-assignment", r.SkipAssignment, false)
		for _, m := range r.Members {
			l.add("%s", formatMember(m.MemberID, m.InstanceID, m.ProtocolMetadata, nil))
		}
	case *kmsg.SyncGroupResponse:
		l.add("sync %s", formatCode(r.ErrorCode))
		l.field("type", formatNullable(r.ProtocolType), "null")
		l.field("protocol", formatNullable(r.Protocol), "null")
		l.field("assignment", formatAssignment(r.MemberAssignment), "")
	case *kmsg.HeartbeatResponse:
		l.add("heartbeat %s", formatCode(r.ErrorCode))
	case *kmsg.LeaveGroupResponse:
		l.add("leave %s", formatCode(r.ErrorCode))
		for _, m := range r.Members {
			l.add("| %s %s", formatMember(m.MemberID, m.InstanceID, nil, nil), formatCode(m.ErrorCode))
		}
	case *kmsg.OffsetFetchResponse:
		l.addFetch(r)
	default:
		l.addAdministration(response)
		l.addPartitionCodes(response)
		l.addModern(response)
	}
	return l.String()
}

func (l *line) addAdministration(response kmsg.Response) {
	switch r := response.(type) {
	case *kmsg.DescribeGroupsResponse:
		l.add("describe")
		for _, g := range r.Groups {
			l.add("| %q %s", g.Group, formatCode(g.ErrorCode))
			l.field("state", g.State, "")
			l.field("type", g.ProtocolType, "")
			l.field("protocol", g.Protocol, "")
			for _, m := range g.Members {
				l.add("%s", formatMember(m.MemberID, m.InstanceID, m.ProtocolMetadata, m.MemberAssignment))
				l.add("from=%s%s", m.ClientID, m.ClientHost)
			}
		}
	case *kmsg.ListGroupsResponse:
		l.add("list %s", formatCode(r.ErrorCode))
		for _, g := range r.Groups {
			l.add("| %q", g.Group)
			l.field("state", g.GroupState, "")
			l.field("type", g.ProtocolType, "")
			l.field("kind", g.GroupType, "")
		}
	case *kmsg.DeleteGroupsResponse:
		l.add("delete-groups")
		for _, g := range r.Groups {
			l.add("| %q %s", g.Group, formatCode(g.ErrorCode))
		}
	}
}

func (l *line) addPartitionCodes(response kmsg.Response) {
	switch r := response.(type) {
	case *kmsg.OffsetCommitResponse:
		l.add("commit")
		for _, topic := range r.Topics {
			l.add("| %s", formatTopic(topic.Topic, topic.TopicID))
			for _, p := range topic.Partitions {
				l.add("%d:%s", p.Partition, formatCode(p.ErrorCode))
			}
		}
	case *kmsg.TxnOffsetCommitResponse:
		l.add("txn-commit")
		for _, topic := range r.Topics {
			l.add("| %s", formatTopic(topic.Topic, topic.TopicID))
			for _, p := range topic.Partitions {
				l.add("%d:%s", p.Partition, formatCode(p.ErrorCode))
			}
		}
	case *kmsg.OffsetDeleteResponse:
		l.add("delete-offsets %s", formatCode(r.ErrorCode))
		for _, topic := range r.Topics {
			l.add("| %s", topic.Topic)
			for _, p := range topic.Partitions {
				l.add("%d:%s", p.Partition, formatCode(p.ErrorCode))
			}
		}
	}
}

func (l *line) addFetch(r *kmsg.OffsetFetchResponse) {
	l.add("fetch")
	if r.Version < 8 {
		l.add("%s", formatCode(r.ErrorCode))
	}
	for _, topic := range r.Topics {
		l.add("| %s", topic.Topic)
		for _, p := range topic.Partitions {
			l.addFetched(fetchedPartition(p))
		}
	}
	for _, g := range r.Groups {
		l.add("%q %s", g.Group, formatCode(g.ErrorCode))
		for _, topic := range g.Topics {
			l.add("| %s", formatTopic(topic.Topic, topic.TopicID))
			for _, p := range topic.Partitions {
				l.addFetched(p)
			}
		}
	}
}

func (l *line) addFetched(p fetchedPartition) {
	l.add("%d@%d", p.Partition, p.Offset)
	l.field("epoch", p.LeaderEpoch, -1)
	l.field("metadata", formatMetadata(formatNullable(p.Metadata)), "")
	l.field("error", formatCode(p.ErrorCode), "ok")
}

func formatRecord(record coord.Record) string {
	var l line
	var groupKey kmsg.GroupMetadataKey
	switch {
	case record.Transaction != nil && record.Transaction.Marker != nil:
		l.add("marker commit=%t", record.Transaction.Marker.Commit)
	case formatPart(record) != "":
		return formatPart(record)
	case groupKey.ReadFrom(record.Key) == nil && groupKey.Version == classic.RecordType:
		l.add("group %q", groupKey.Group)
		l.addGroupValue(record.Value)
	default:
		l.addOffset(record)
	}
	if record.Transaction != nil {
		l.add("producer=%d", record.Transaction.ProducerID)
	}
	return l.String()
}

func (l *line) addGroupValue(encoded []byte) {
	var value kmsg.GroupMetadataValue
	if encoded == nil {
		l.add("deleted")
	} else if value.ReadFrom(encoded) == nil {
		l.add("v%d generation=%d type=%s", value.Version, value.Generation, value.ProtocolType)
		l.field("protocol", formatNullable(value.Protocol), "null")
		l.field("leader", formatNullable(value.Leader), "null")
		for _, m := range value.Members {
			l.add("%s", formatMember(m.MemberID, m.InstanceID, m.Subscription, m.Assignment))
		}
	}
}

func (l *line) addOffset(record coord.Record) {
	var key kmsg.OffsetCommitKey
	if key.ReadFrom(record.Key) == nil {
		l.add("offset %q %s/%d", key.Group, key.Topic, key.Partition)
	}
	var value kmsg.OffsetCommitValue
	if record.Value == nil {
		l.add("deleted")
	} else if value.ReadFrom(record.Value) == nil {
		l.add("v%d offset=%d", value.Version, value.Offset)
		l.field("epoch", value.LeaderEpoch, -1)
		l.field("metadata", formatMetadata(value.Metadata), "")
		l.field("topic-id", topicSerial(value.TopicID), 0)
	}
}
