package share

import "github.com/minnow/minnow/groupcoord/internal/step"

// Disconnected notes that a connection has closed.
func (g *Group) Disconnected(s *step.Step, connection uint64) {
	for _, m := range g.members {
		m.presence.Lose(s, connection)
	}
}

// MakeWay removes one member that has lost its connection, if the sender of a
// join is new. If it reports that it did, the join must come again.
func (g *Group) MakeWay(s *step.Step, senderID string) bool {
	if g.members[senderID] != nil {
		return false
	}
	for _, m := range g.sortedMembers() {
		if m.presence.IsLost() {
			if len(g.members) > 1 {
				g.plan.HastenTarget(s)
			}
			g.remove(s, m, step.LostReason)
			return true
		}
	}
	return false
}
