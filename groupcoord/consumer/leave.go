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
	if request.MemberEpoch == awayEpoch {
		// The member keeps its assignment for its successor, until its session ends.
		// The successor may commit for all of it, whatever its own epoch.
		away := m.progress
		away.epoch, away.revoking, away.heldSince = awayEpoch, nil, map[protocol.TopicIDPartition]int32{}
		g.writeProgress(s, m.id, &away)
		s.Then(func() { g.watchRevocation(s, m) })
	} else {
		g.remove(s, "it left", m)
	}
	return &kmsg.ConsumerGroupHeartbeatResponse{MemberID: &request.MemberID, MemberEpoch: request.MemberEpoch}, nil
}

// remove writes the removal of some distinct members. If only classic members
// would be left, the group goes back to their protocol.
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
		g.writeMemberTombstones(s, m.id)
	}
	epoch := g.plan.AdvanceEpoch(s, g.summaryAfter(s, leavers, nil).subscribed(), true)
	if len(leavers) == len(g.members) {
		// Nobody is left whose heartbeat would compute the empty target.
		g.plan.WriteAssignmentEpoch(s, epoch, 0)
	}
}
