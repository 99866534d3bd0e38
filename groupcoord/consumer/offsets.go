package consumer

import (
	"github.com/minnow/minnow/groupcoord/internal/step"
	"github.com/minnow/minnow/protocol"
	"github.com/minnow/minnow/protocol/errcode"
)

// AdmitCommit returns the code for a commit of offsets. A member may be behind in
// its epoch, as long as it has held every partition of the commit since then.
func (g *Group) AdmitCommit(_ *step.Step, commit step.Commit) int16 {
	isAnonymous := commit.Epoch == -1 && commit.MemberID == "" && commit.InstanceID == nil
	if commit.Epoch < 0 && g.IsEmpty() || commit.Transactional && isAnonymous {
		return errcode.None
	}
	m := g.members[commit.MemberID]
	switch {
	case m == nil:
		return errcode.UnknownMemberID
	case !commit.KnowsEpochs && !commit.Transactional && !m.isClassic:
		return errcode.UnsupportedVersion
	case commit.Epoch == m.epoch:
		return errcode.None
	}
	stale := errcode.StaleMemberEpoch
	if m.isClassic || !commit.KnowsEpochs {
		stale = errcode.IllegalGeneration
	}
	if commit.Epoch > m.epoch {
		return stale
	}
	for topic, index := range commit.Partitions {
		if since, isHeld := m.heldSince[protocol.TopicIDPartition{TopicID: topic, Partition: index}]; !isHeld || commit.Epoch < since {
			return stale
		}
	}
	return errcode.None
}

// AdmitFetch returns the code for a fetch of offsets. Tools give no member.
func (g *Group) AdmitFetch(memberID *string, epoch int32) int16 {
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

// AdmitOffsetDelete returns None: the group always knows which topics it uses.
func (g *Group) AdmitOffsetDelete() int16 { return errcode.None }

// IsSubscribed reports whether the group consumes a topic.
func (g *Group) IsSubscribed(topic string) bool { return g.summary.topics[topic] > 0 }

// RetentionStart counts retention from the commit, unless the topic is in use.
func (g *Group) RetentionStart(topic string, commitMillis int64) (startMillis int64, running bool) {
	return commitMillis, !g.IsSubscribed(topic)
}
