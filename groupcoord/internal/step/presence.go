package step

import "time"

// reconnectGrace is how long a member whose connection has closed is given to
// open another. Some clients take a new connection for every generation.
const reconnectGrace = time.Second

// Presence is the connection on which a member was last heard. It is soft state:
// a member that has only been loaded has none, and so cannot lose it.
type Presence struct {
	connection uint64
	lostAt     time.Time
}

// Hear notes that the step's request came from the member.
func (p *Presence) Hear(s *Step) { *p = Presence{connection: s.Connection} }

// Lose notes that a connection has closed, and reports whether it was the member's.
func (p *Presence) Lose(s *Step, connection uint64) bool {
	if p.connection != connection {
		return false
	}
	*p = Presence{lostAt: s.Now.Monotonic}
	return true
}

// IsLost reports whether the member has been silent since its connection closed.
func (p *Presence) IsLost() bool { return !p.lostAt.IsZero() }

// Connection returns the connection on which the member was last heard, or 0.
func (p *Presence) Connection() uint64 { return p.connection }

// GraceLeft returns how long a lost member still has to reconnect.
func (p *Presence) GraceLeft(s *Step) time.Duration {
	return max(0, reconnectGrace-s.Now.Monotonic.Sub(p.lostAt))
}

// LostReason is logged for a member that is removed for having no connection.
const LostReason = "its connection closed and others wait for its partitions (minnow.replace.disconnected.members.enable)"
