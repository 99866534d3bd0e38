package consumer

import (
	"github.com/minnow/minnow/groupcoord/internal/step"
	"github.com/minnow/minnow/protocol"
	"github.com/minnow/minnow/protocol/errcode"
)

// ValidateOffsetCommit returns the error code for an offset commit. A member may use an older
// epoch, as long as it has owned every partition of the commit since that epoch (KIP-1251).
func (g *Group) ValidateOffsetCommit(_ *step.Step, commit step.Commit) int16 {
	isAnonymous := commit.Epoch == -1 && commit.MemberID == "" && commit.InstanceID == nil
	if commit.Epoch < 0 && g.IsEmpty() || commit.Transactional && isAnonymous {
		return errcode.None
	}
	m := g.members[commit.MemberID]
	switch {
	case m == nil:
		return errcode.UnknownMemberID
	case !commit.SupportsEpochs && !commit.Transactional && !m.isClassic:
		return errcode.UnsupportedVersion
	case commit.Epoch == m.epoch:
		return errcode.None
	}
	stale := errcode.StaleMemberEpoch
	if m.isClassic || !commit.SupportsEpochs {
		stale = errcode.IllegalGeneration
	}
	if commit.Epoch > m.epoch {
		return stale
	}
	for topic, index := range commit.Partitions {
		if since, isHeld := m.assignedEpochs[protocol.TopicIDPartition{TopicID: topic, Partition: index}]; !isHeld || commit.Epoch < since {
			return stale
		}
	}
	return errcode.None
}

// ValidateOffsetFetch returns the error code for an offset fetch. Admin clients send no member
// id, and are always allowed.
func (g *Group) ValidateOffsetFetch(memberID *string, epoch int32) int16 {
	if memberID == nil && epoch < 0 {
		return errcode.None
	}
	if memberID == nil || g.members[*memberID] == nil {
		return errcode.UnknownMemberID
	}
	switch m := g.members[*memberID]; {
	case epoch == m.epoch:
		return errcode.None
	case m.isClassic:
		return errcode.IllegalGeneration
	default:
		return errcode.StaleMemberEpoch
	}
}

// ValidateOffsetDelete returns None: the group always knows which topics it uses.
func (g *Group) ValidateOffsetDelete() int16 { return errcode.None }

// IsSubscribed reports whether the group consumes a topic.
func (g *Group) IsSubscribed(topic string) bool { return g.summary.topics[topic] > 0 }

// RetentionStart counts retention from the commit, unless the topic is in use.
func (g *Group) RetentionStart(topic string, commitMillis int64) (startMillis int64, running bool) {
	return commitMillis, !g.IsSubscribed(topic)
}
