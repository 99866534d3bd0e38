package share

import (
	"github.com/minnow/minnow/groupcoord/internal/assign"
	"github.com/minnow/minnow/groupcoord/internal/codec"
	"github.com/minnow/minnow/groupcoord/internal/plan"
	"github.com/minnow/minnow/groupcoord/internal/step"
)

// The types of a share group's records.
const (
	subscriptionRecord = 10
	// EpochRecord holds the group epoch. Its tombstone deletes the group.
	EpochRecord           = 11
	assignmentEpochRecord = 12
	targetRecord          = 13
	progressRecord        = 14
)

func planFormat() plan.Format {
	return plan.Format{
		EpochRecord: EpochRecord, AssignmentEpochRecord: assignmentEpochRecord,
		SubscriptionRecord: subscriptionRecord, TargetRecord: targetRecord, ProgressRecord: progressRecord,
	}
}

// IsRecordType reports whether records of a type are a share group's.
func IsRecordType(recordType int16) bool {
	return recordType >= subscriptionRecord && recordType <= progressRecord
}

func (g *Group) writeSubscription(s *step.Step, m *member) {
	s.Write(codec.Key(subscriptionRecord, g.id, m.id),
		codec.NewValue().OptionalText(m.rackID).Text(m.clientID).Text(m.clientHost).Texts(m.topics).End(nil))
}

func (g *Group) writeProgress(s *step.Step, m *member) {
	const stable = 0 // The only state of a share group's member.
	s.Write(codec.Key(progressRecord, g.id, m.id),
		codec.NewValue().Int32(m.epoch).Int32(m.previousEpoch).Int8(stable).Partitions(m.assigned, nil).End(nil))
}

// WriteCreation adds the record that creates a group without members.
func (g *Group) WriteCreation(s *step.Step) { g.plan.WriteEpoch(s, g.plan.Epoch, 0) }

// WriteTombstone adds the records that delete a group without members.
func (g *Group) WriteTombstone(s *step.Step) { g.plan.WriteTombstones(s) }

// Apply applies one of the group's records. memberID is set if the record is about a member.
// After compaction, a member's records may come in any order.
func (g *Group) Apply(recordType int16, memberID string, value []byte) error {
	if value == nil {
		if m := g.members[memberID]; m != nil && recordType == subscriptionRecord {
			g.environment.Timers.Stop(&m.session)
			delete(g.members, memberID)
		} else if recordType == targetRecord {
			delete(g.plan.Targets, memberID)
		}
		return nil
	}
	r := codec.ReadValue(value)
	switch recordType {
	case subscriptionRecord:
		g.ensureMember(memberID).subscription = subscription{rackID: r.Text(), clientID: r.Text(), clientHost: r.Text(), topics: assign.SortedNames(r.Texts())}
	case progressRecord:
		m := g.ensureMember(memberID)
		m.epoch, m.previousEpoch, _, m.assigned = r.Int32(), r.Int32(), r.Int8(), r.Partitions(nil)
	default:
		g.plan.Apply(recordType, memberID, r)
	}
	return r.Err()
}

func (g *Group) ensureMember(id string) *member {
	if g.members[id] == nil {
		m := &member{id: id}
		g.environment.Timers.RetryUntilStopped(&m.session, func(s *step.Step) { g.remove(s, m, "its session timed out") })
		g.members[id] = m
	}
	return g.members[id]
}
