package classic

import "github.com/minnow/minnow/groupcoord/internal/step"

// Disconnected records that a connection has closed. Its members stay for as long as the group
// is Stable, because no rebalance is waiting for them.
func (g *Group) Disconnected(s *step.Step, connection uint64) {
	for _, m := range g.members {
		if m.connection.Close(s, connection) && g.state != stable {
			g.startReconnectTimer(s, m)
		}
	}
}

// startReconnectTimer gives a disconnected dynamic member a short time to reconnect, so that a
// rebalance does not wait for its whole session timeout.
func (g *Group) startReconnectTimer(s *step.Step, m *member) {
	if m.connection.IsClosed() && m.instanceID == nil {
		g.environment.Timers.SetAfter(s, &m.reconnect, m.connection.GraceLeft(s))
	}
}

// noteRequest records that the step's request came from a member.
func (g *Group) noteRequest(s *step.Step, m *member) {
	m.connection.Update(s)
	g.environment.Timers.Stop(&m.reconnect)
}

func (g *Group) removeDisconnected(s *step.Step, m *member) {
	g.remove(s, m, step.DisconnectedReason)
	g.rebalance(s, "a member's connection closed")
}
