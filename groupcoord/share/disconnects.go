package share

import "github.com/minnow/minnow/groupcoord/internal/step"

// Disconnected notes that a connection has closed.
func (g *Group) Disconnected(s *step.Step, connection uint64) {
	for _, m := range g.members {
		m.connection.Close(s, connection)
	}
}

// RemoveDisconnected removes one member whose connection has closed, if the joining member is
// new. It reports whether it removed one. If so, the join must be handled again in a new step.
func (g *Group) RemoveDisconnected(s *step.Step, senderID string) bool {
	if g.members[senderID] != nil {
		return false
	}
	for _, m := range g.sortedMembers() {
		if m.connection.IsClosed() {
			if len(g.members) > 1 {
				g.plan.SkipAssignmentInterval(s)
			}
			g.remove(s, m, step.DisconnectedReason)
			return true
		}
	}
	return false
}
