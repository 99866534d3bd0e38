// Package fifo has the lock for work that waits for the disk or the network,
// which no sync.Mutex may be held across.
package fifo

import "sync"

// Mutex is taken in turns, first come first served. Waiting for it lets the fake
// clock of testing/synctest advance, as waiting for a sync.Mutex does not, so the
// holder can be on a simulated slow disk. The zero Lock is free. Every partition has
// one, so it allocates only for those who wait.
type Mutex struct {
	mu     sync.Mutex
	isHeld bool
	first  *waiter
}

type waiter struct {
	turn chan struct{}
	next *waiter
}

// Lock waits for the caller's turn.
func (l *Mutex) Lock() {
	l.mu.Lock()
	if !l.isHeld {
		l.isHeld = true
		l.mu.Unlock()
		return
	}
	w, end := &waiter{turn: make(chan struct{})}, &l.first
	for *end != nil {
		end = &(*end).next
	}
	*end = w
	l.mu.Unlock()
	<-w.turn
}

// Unlock ends the turn.
func (l *Mutex) Unlock() {
	l.mu.Lock()
	defer l.mu.Unlock()
	if l.isHeld = l.first != nil; l.isHeld {
		close(l.first.turn)
		l.first = l.first.next
	}
}
