package classic

import (
	"github.com/twmb/franz-go/pkg/kbin"

	"github.com/minnow/minnow/groupcoord/internal/step"
	"github.com/minnow/minnow/protocol/errcode"
)

// consumerProtocolType is the one protocol type whose subscriptions are parsed.
const consumerProtocolType = "consumer"

// ValidateOffsetCommit returns the error code for a member's offset commit. A commit outside a
// transaction also counts as a heartbeat.
func (g *Group) ValidateOffsetCommit(s *step.Step, commit step.Commit) int16 {
	if commit.Epoch < 0 && g.state == empty {
		return errcode.None
	}
	if commit.Epoch < 0 && commit.MemberID == "" && commit.InstanceID == nil {
		// Producers from before KIP-447 do not say which member they commit for.
		if commit.Transactional {
			return errcode.None
		}
		return errcode.UnknownMemberID
	}
	m, code := g.identifyCurrent(commit.MemberID, commit.InstanceID, commit.Epoch)
	if code != errcode.None || commit.Transactional {
		return code
	}
	if g.state == completingRebalance {
		return errcode.RebalanceInProgress
	}
	g.renewSession(s, m)
	return errcode.None
}

// ValidateOffsetFetch returns None: anyone may read a classic group's offsets.
func (g *Group) ValidateOffsetFetch(*string, int32) int16 { return errcode.None }

// ValidateOffsetDelete returns the error code for an OffsetDelete. Deleting is safe only if the
// group is empty, or its subscriptions can be parsed.
func (g *Group) ValidateOffsetDelete() int16 {
	if g.state != empty && g.protocolType != consumerProtocolType {
		return errcode.NonEmptyGroup
	}
	return errcode.None
}

// IsSubscribed reports whether the group may be consuming a topic.
func (g *Group) IsSubscribed(topic string) bool {
	if g.subscribed == nil {
		return g.protocolType == consumerProtocolType
	}
	return g.subscribed[topic]
}

// RetentionStart returns the time from which an offset's retention is counted. running is false
// while the group may still need the offset (KIP-211).
func (g *Group) RetentionStart(topic string, commitMillis int64) (startMillis int64, running bool) {
	switch {
	case g.IsSubscribed(topic):
		return 0, false
	case g.protocolType == "":
		return commitMillis, true
	case g.state == empty && g.stateMillis != -1:
		return g.stateMillis, true
	default:
		return commitMillis, g.state == empty || g.state == stable && g.subscribed != nil
	}
}

// parseSubscriptions returns the topics of all members, or nil if any of them is
// not in the consumer's format. It reads only the prefix common to all versions.
func (g *Group) parseSubscriptions() map[string]bool {
	if g.protocolType != consumerProtocolType {
		return nil
	}
	topics := make(map[string]bool)
	for _, m := range g.members {
		reader := kbin.Reader{Src: m.metadata(g.protocol)}
		reader.Int16() // The version.
		count := reader.ArrayLen()
		for range count {
			topics[reader.String()] = true
		}
		reader.NullableBytes() // The assignor's own data.
		if count < 0 || !reader.Ok() {
			return nil
		}
	}
	return topics
}
