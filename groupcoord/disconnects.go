package groupcoord

import (
	"sync"

	"github.com/minnow/minnow/groupcoord/internal/step"
)

// memberConnections holds the open connections that have spoken for a member, so
// that the end of any other costs the machines nothing, and a survey can tell which
// members have lost theirs.
type memberConnections struct {
	mu   sync.Mutex
	open map[uint64]bool
}

// watch notes that a connection speaks for a member.
func (s *Service) watch(connection uint64) {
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

// Disconnected reports the end of a connection. It must follow the connection's
// last request.
func (s *Service) Disconnected(connection uint64) {
	s.connections.mu.Lock()
	wasWatched := s.connections.open[connection]
	delete(s.connections.open, connection)
	s.connections.mu.Unlock()
	if wasWatched && s.config.ReplaceDisconnected {
		s.tellAll(func(m *machine, current *step.Step) { m.disconnected(current, connection) })
	}
}

// markDisconnected sets IsDisconnected for the members whose connections have closed.
func (s *Service) markDisconnected(members []MemberStatus) {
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
