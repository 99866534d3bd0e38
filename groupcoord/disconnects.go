package groupcoord

import (
	"sync"

	"github.com/minnow/minnow/groupcoord/groupstatus"
	"github.com/minnow/minnow/groupcoord/internal/step"
)

// memberConnections is the set of open connections on which a member has sent a request. The
// machines are told only when one of these closes. Summaries uses the set to find the members
// that are disconnected.
type memberConnections struct {
	mu   sync.Mutex
	open map[uint64]bool
}

// trackConnection records that a member has used a connection.
func (s *Service) trackConnection(connection uint64) {
	if connection == 0 {
		return
	}
	s.connections.mu.Lock()
	defer s.connections.mu.Unlock()
	if s.connections.open == nil {
		s.connections.open = make(map[uint64]bool)
	}
	s.connections.open[connection] = true
}

// Disconnected reports that a connection has closed. It must be called after the connection's
// last request.
func (s *Service) Disconnected(connection uint64) {
	s.connections.mu.Lock()
	wasTracked := s.connections.open[connection]
	delete(s.connections.open, connection)
	s.connections.mu.Unlock()
	if wasTracked && s.config.ReplaceDisconnected {
		s.runOnEveryMachine(func(m *machine, current *step.Step) { m.disconnected(current, connection) })
	}
}

// markDisconnected sets IsDisconnected for the members whose connections have closed.
func (s *Service) markDisconnected(members []groupstatus.MemberStatus) {
	s.connections.mu.Lock()
	defer s.connections.mu.Unlock()
	for i := range members {
		if m := &members[i]; m.Connection != 0 && !s.connections.open[m.Connection] {
			m.IsDisconnected = true
		}
	}
}

func (m *machine) disconnected(s *step.Step, connection uint64) {
	for _, id := range m.groupIDs() {
		m.groups[id].Disconnected(s, connection)
	}
}
