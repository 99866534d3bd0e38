package memfs

import (
	"slices"
)

// Read is the kind of ReadAt and SendTo. Hang can block reads, but Intercept never sees them.
const Read Kind = "read"

// hang is one call of Hang that is still in effect.
type hang struct {
	kinds   []Kind
	resumed chan struct{}
}

func (h *hang) covers(kind Kind) bool { return len(h.kinds) == 0 || slices.Contains(h.kinds, kind) }

// Hang makes the given kinds of operation wait until resume is called, as on a disk that has stopped
// answering. Without kinds, reads and all mutating operations wait. After Kill or PowerCut they fail
// at once.
//
// The wait is on a channel, so the fake clock of testing/synctest moves on. It
// does not move while another goroutine waits for a sync.Mutex that the caller
// holds: if the code under test writes under a mutex, hang only Sync and SyncDir.
func (m *FS) Hang(kinds ...Kind) (resume func()) {
	m.mu.Lock()
	defer m.mu.Unlock()
	h := &hang{kinds: kinds, resumed: make(chan struct{})}
	m.hangs = append(m.hangs, h)
	return func() {
		m.mu.Lock()
		defer m.mu.Unlock()
		if i := slices.Index(m.hangs, h); i >= 0 {
			m.hangs = slices.Delete(m.hangs, i, i+1)
			close(h.resumed)
		}
	}
}

// resumeAll releases every waiting operation. The caller holds mu.
func (m *FS) resumeAll() {
	for _, h := range m.hangs {
		close(h.resumed)
	}
	m.hangs = nil
}

// waitWhileHung returns when nothing holds up operations of this kind.
func (m *FS) waitWhileHung(kind Kind) {
	for resumed := m.hangFor(kind); resumed != nil; resumed = m.hangFor(kind) {
		<-resumed
	}
}

func (m *FS) hangFor(kind Kind) <-chan struct{} {
	m.mu.Lock()
	defer m.mu.Unlock()
	for _, h := range m.hangs {
		if h.covers(kind) && !m.crashed {
			return h.resumed
		}
	}
	return nil
}
