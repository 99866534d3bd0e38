package memfs

import (
	"slices"
)

// Read names ReadAt and SendTo. Hang can hold reads up, but Intercept never sees them.
const Read Kind = "read"

// hang is one call of Hang that has not been thawed.
type hang struct {
	kinds  []Kind
	thawed chan struct{}
}

func (h *hang) covers(kind Kind) bool { return len(h.kinds) == 0 || slices.Contains(h.kinds, kind) }

// Hang makes the given kinds of operation wait until thaw is called, as on a disk
// that has stopped answering. Without kinds, reads and all mutating operations
// wait. After Kill or PowerCut they fail at once.
//
// The wait is on a channel, so the fake clock of testing/synctest moves on. It
// does not move while another goroutine waits for a sync.Mutex that the caller
// holds: if the code under test writes under a mutex, hang only Sync and SyncDir.
func (m *FS) Hang(kinds ...Kind) (thaw func()) {
	m.mu.Lock()
	defer m.mu.Unlock()
	h := &hang{kinds: kinds, thawed: make(chan struct{})}
	m.hangs = append(m.hangs, h)
	return func() {
		m.mu.Lock()
		defer m.mu.Unlock()
		if i := slices.Index(m.hangs, h); i >= 0 {
			m.hangs = slices.Delete(m.hangs, i, i+1)
			close(h.thawed)
		}
	}
}

// thawAll releases every waiting operation. The caller holds mu.
func (m *FS) thawAll() {
	for _, h := range m.hangs {
		close(h.thawed)
	}
	m.hangs = nil
}

// waitWhileHung returns when nothing holds up operations of this kind.
func (m *FS) waitWhileHung(kind Kind) {
	for thawed := m.hangFor(kind); thawed != nil; thawed = m.hangFor(kind) {
		<-thawed
	}
}

func (m *FS) hangFor(kind Kind) <-chan struct{} {
	m.mu.Lock()
	defer m.mu.Unlock()
	for _, h := range m.hangs {
		if h.covers(kind) && !m.crashed {
			return h.thawed
		}
	}
	return nil
}
