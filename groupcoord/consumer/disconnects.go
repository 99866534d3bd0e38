package consumer

import (
	"slices"

	"github.com/minnow/minnow/groupcoord/internal/step"
)

// Disconnected notes that a connection has closed.
func (g *Group) Disconnected(s *step.Step, connection uint64) {
	for _, m := range g.members {
		g.hasLostMembers = m.presence.Lose(s, connection) || g.hasLostMembers
	}
}

// MakeWay removes the dynamic members that have lost their connections, if the
// sender of a request is new or waits for partitions. If it reports that it did,
// the request must come again, to meet the group without them.
func (g *Group) MakeWay(s *step.Step, senderID string, isJoining bool) bool {
	sender := g.members[senderID]
	isNew := sender == nil && isJoining
	if !g.hasLostMembers || !isNew && (sender == nil || sender.state != unreleased) {
		return false
	}
	lost := slices.DeleteFunc(g.sortedMembers(), func(m *member) bool { return !m.presence.IsLost() || m.instanceID != "" })
	g.hasLostMembers = len(lost) > 0
	lost = slices.DeleteFunc(lost, func(m *member) bool {
		// A newcomer would not ask again for a whole heartbeat interval, so only the
		// members of the classic protocol, which may be between connections, have grace.
		return m == sender || (m.isClassic || !isNew) && m.presence.GraceLeft(s) > 0
	})
	if len(lost) == 0 {
		return false
	}
	if left := len(g.members) - len(lost); left > 0 && !g.mayDowngrade(lost, left) {
		g.plan.HastenTarget(s)
	}
	g.remove(s, step.LostReason, lost...)
	return true
}
