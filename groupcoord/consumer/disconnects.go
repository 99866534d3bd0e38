package consumer

import (
	"slices"

	"github.com/minnow/minnow/groupcoord/internal/step"
)

// Disconnected notes that a connection has closed.
func (g *Group) Disconnected(s *step.Step, connection uint64) {
	for _, m := range g.members {
		g.hasDisconnected = m.connection.Close(s, connection) || g.hasDisconnected
	}
}

// RemoveDisconnected removes the dynamic members whose connections have closed, if the sender
// of a request is a new member or is waiting for partitions. It reports whether it removed any.
// If so, the request must be handled again in a new step.
func (g *Group) RemoveDisconnected(s *step.Step, senderID string, isJoining bool) bool {
	sender := g.members[senderID]
	isNew := sender == nil && isJoining
	if !g.hasDisconnected || !isNew && (sender == nil || sender.state != unreleased) {
		return false
	}
	disconnected := slices.DeleteFunc(g.sortedMembers(), func(m *member) bool { return !m.connection.IsClosed() || m.instanceID != "" })
	g.hasDisconnected = len(disconnected) > 0
	disconnected = slices.DeleteFunc(disconnected, func(m *member) bool {
		// A new member would not ask again for a whole heartbeat interval, so it does not wait
		// for the others to reconnect. Classic members always get that time, because some
		// reconnect between requests.
		return m == sender || (m.isClassic || !isNew) && m.connection.GraceLeft(s) > 0
	})
	if len(disconnected) == 0 {
		return false
	}
	if left := len(g.members) - len(disconnected); left > 0 && !g.mayDowngrade(disconnected, left) {
		g.plan.SkipAssignmentInterval(s)
	}
	g.remove(s, step.DisconnectedReason, disconnected...)
	return true
}
