package classic

import "github.com/minnow/minnow/groupcoord/internal/step"

// Disconnected notes that a connection has closed. Its members keep their places
// for as long as the group is Stable, since nobody waits for them then.
func (g *Group) Disconnected(s *step.Step, connection uint64) {
	for _, m := range g.members {
		if m.presence.Lose(s, connection) && g.state != stable {
			g.limitAbsence(s, m)
		}
	}
}

// limitAbsence keeps a rebalance from waiting out the session of a dynamic member
// that has lost its connection.
func (g *Group) limitAbsence(s *step.Step, m *member) {
	if m.presence.IsLost() && m.instanceID == nil {
		g.setTimer(s, &m.absence, m.presence.GraceLeft(s))
	}
}

// hear notes that the step's request came from a member.
func (g *Group) hear(s *step.Step, m *member) {
	m.presence.Hear(s)
	g.environment.Timers.Stop(&m.absence)
}

func (g *Group) dropAbsent(s *step.Step, m *member) {
	g.remove(s, m, step.LostReason)
	g.rebalance(s, "a member's connection closed")
}
