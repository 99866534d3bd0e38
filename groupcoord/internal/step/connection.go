package step

import "time"

// reconnectGrace is how long a member has to reconnect after its connection closes. Some
// clients open a new connection for every generation.
const reconnectGrace = time.Second

// MemberConnection tracks the connection that a member last used. It is soft state: after a
// load a member has no connection until its next request, so it cannot be found disconnected.
type MemberConnection struct {
	id       uint64
	closedAt time.Time
}

// Update records that the step's request came from the member.
func (c *MemberConnection) Update(s *Step) { *c = MemberConnection{id: s.Connection} }

// Close records that a connection has closed, and reports whether it was the member's.
func (c *MemberConnection) Close(s *Step, connection uint64) bool {
	if c.id != connection {
		return false
	}
	*c = MemberConnection{closedAt: s.Now.Monotonic}
	return true
}

// IsClosed reports whether the member's connection has closed, and the member has not
// reconnected.
func (c *MemberConnection) IsClosed() bool { return !c.closedAt.IsZero() }

// ID returns the member's connection, or 0 if it has none.
func (c *MemberConnection) ID() uint64 { return c.id }

// GraceLeft returns how much time a disconnected member has left to reconnect.
func (c *MemberConnection) GraceLeft(s *Step) time.Duration {
	return max(0, reconnectGrace-s.Now.Monotonic.Sub(c.closedAt))
}

// DisconnectedReason is logged for a member that is removed for having no connection.
const DisconnectedReason = "its connection closed and others wait for its partitions (minnow.replace.disconnected.members.enable)"
