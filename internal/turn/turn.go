// Package turn has the lock for work that waits for the disk or the network,
// which no sync.Mutex may be held across. It is internal to Minnow and may change
// in any release.
package turn

import "sync"

// Lock is taken in turns, first come first served. Waiting for it lets the fake
// clock of testing/synctest advance, as waiting for a sync.Mutex does not, so the
// holder can be on a simulated slow disk. The zero Lock is free.
type Lock struct {
	once sync.Once
	held chan struct{}
}

// Lock waits for the caller's turn.
func (l *Lock) Lock() {
	l.once.Do(func() { l.held = make(chan struct{}, 1) })
	l.held <- struct{}{}
}

// Unlock ends the turn.
func (l *Lock) Unlock() { <-l.held }
