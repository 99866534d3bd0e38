// Package fifo provides a mutex that may be held while waiting for the disk or the network. Minnow
// never holds a sync.Mutex across such a wait.
package fifo

import "sync"

// Mutex is a first-in, first-out mutex. Unlike a sync.Mutex, waiting for it lets the fake clock of
// testing/synctest advance, so its holder can wait for a simulated slow disk. The zero Mutex is
// unlocked. It allocates memory only for a waiter, because every partition has several of these
// mutexes.
type Mutex struct {
	mu     sync.Mutex
	isHeld bool
	first  *waiter
}

type waiter struct {
	granted chan struct{}
	next    *waiter
}

// Lock waits until all earlier callers have unlocked.
func (m *Mutex) Lock() {
	m.mu.Lock()
	if !m.isHeld {
		m.isHeld = true
		m.mu.Unlock()
		return
	}
	w, end := &waiter{granted: make(chan struct{})}, &m.first
	for *end != nil {
		end = &(*end).next
	}
	*end = w
	m.mu.Unlock()
	<-w.granted
}

// Unlock hands the mutex to the first waiter, if there is one.
func (m *Mutex) Unlock() {
	m.mu.Lock()
	defer m.mu.Unlock()
	m.isHeld = m.first != nil
	if m.isHeld {
		close(m.first.granted)
		m.first = m.first.next
	}
}
