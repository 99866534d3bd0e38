package consumer

import (
	"slices"

	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/minnow/minnow/groupcoord/internal/step"
	"github.com/minnow/minnow/protocol"
)

func (g *Group) consumerLeave(s *step.Step, request *kmsg.ConsumerGroupHeartbeatRequest) (*kmsg.ConsumerGroupHeartbeatResponse, error) {
	m, err := g.identify(request.MemberID, request.InstanceID)
	if err != nil {
		return nil, err
	}
	if request.MemberEpoch == staticLeaveEpoch {
		// A static member keeps its assignment until its session times out, so that its next
		// process gets the same partitions. That process may commit offsets for all of them,
		// whatever its epoch.
		away := m.progress
		away.epoch, away.revoking, away.assignedEpochs = staticLeaveEpoch, nil, map[protocol.TopicIDPartition]int32{}
		g.writeProgress(s, m.id, &away)
		s.Then(func() { g.updateRevocationTimer(s, m) })
	} else {
		g.remove(s, "it left", m)
	}
	return &kmsg.ConsumerGroupHeartbeatResponse{MemberID: &request.MemberID, MemberEpoch: request.MemberEpoch}, nil
}

// remove writes the removal of members, which must be distinct. If only classic members would
// remain, the group is downgraded to a classic group.
func (g *Group) remove(s *step.Step, reason string, leavers ...*member) {
	isLeaving := make(map[*member]bool, len(leavers))
	for _, m := range leavers {
		isLeaving[m] = true
		s.Log("member removed from group", "group", g.id, "member", m.id, "reason", reason)
	}
	if g.mayDowngrade(leavers, len(g.members)-len(leavers)) {
		g.downgrade(s, slices.DeleteFunc(g.sortedMembers(), func(m *member) bool { return isLeaving[m] }), nil, true)
		return
	}
	for _, m := range leavers {
		g.plan.WriteMemberTombstones(s, m.id)
	}
	g.plan.AdvanceEpochAfterRemoval(s, g.summaryAfter(s, leavers, nil).subscribed(), len(leavers) == len(g.members))
}
