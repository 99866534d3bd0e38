// Package budget bounds the memory that all of a broker's connections hold for one purpose, such as their responses.
// It is internal to Minnow and may change in any release.
//
// A connection that wants memory waits, first come first served, until the others hold less than the limit. It then
// takes all that it wants, so nothing is too large to be served and the total stays within the limit plus one taker's.
// Small amounts are neither counted nor kept waiting: the number of connections bounds those. While somebody waits,
// whoever has held memory for Patience without progress is evicted, so no client can keep it from the rest.
//
// A Budget is safe for concurrent use, and has no goroutine. An Account is for one goroutine at a time.
package budget

import (
	"container/list"
	"context"
	"sync"
	"sync/atomic"
	"time"
)

const (
	// FreeBytes is the most that an account may hold without being counted.
	FreeBytes = 64 << 10
	// Patience is how long an account may stand still while others wait for its memory.
	Patience = 5 * time.Second
)

// Budget is what its accounts share.
type Budget struct {
	limitBytes int64
	// heldBytes changes under mu.
	heldBytes atomic.Int64

	mu sync.Mutex
	// holders has each *Account with memory, the one that has stood still for longest first.
	holders list.List
	// waiters has each *waiter. It is empty unless the budget is spent.
	waiters list.List
	// eviction is set while there are waiters.
	eviction *time.Timer
}

type waiter struct {
	account *Account
	bytes   int64
	granted chan struct{}
}

// New returns a Budget.
func New(limitBytes int64) *Budget { return &Budget{limitBytes: limitBytes} }

// Account is one connection's part of a Budget. A nil Account has no limit.
type Account struct {
	budget *Budget
	evict  func()
	bytes  int64

	// These are under the budget's lock. place is nil after an eviction.
	place      *list.Element
	progressed time.Time
}

// Open returns an empty account. evict must make its owner release it soon, and may neither block nor use the budget.
func (b *Budget) Open(evict func()) *Account { return &Account{budget: b, evict: evict} }

// IsSpent reports whether Await would have an empty account wait for more than FreeBytes.
func (a *Account) IsSpent() bool { return a != nil && a.budget.isSpent() }

func (b *Budget) isSpent() bool { return b.heldBytes.Load() >= b.limitBytes }

// Await is Hold for memory that has yet to be allocated, and waits for its turn. An account that holds some already does
// not wait, or holders could wait for each other.
func (a *Account) Await(ctx context.Context, bytes int64) error {
	if a == nil || a.bytes > 0 || bytes <= FreeBytes {
		a.Hold(bytes)
		return nil
	}
	b := a.budget
	b.mu.Lock()
	if !b.isSpent() {
		b.set(a, bytes)
		b.mu.Unlock()
		return nil
	}
	w := &waiter{account: a, bytes: bytes, granted: make(chan struct{})}
	place := b.waiters.PushBack(w)
	if b.eviction == nil {
		b.eviction = time.AfterFunc(0, b.evictStalled)
	}
	b.mu.Unlock()

	select {
	case <-w.granted:
		return nil
	case <-ctx.Done():
		b.mu.Lock()
		defer b.mu.Unlock()
		b.waiters.Remove(place) // It may have been granted just now.
		b.set(a, 0)
		b.grant()
		return ctx.Err()
	}
}

// Hold says how much the account has now, and counts as progress. It never waits.
func (a *Account) Hold(bytes int64) {
	if bytes <= FreeBytes {
		bytes = 0
	}
	if a == nil || (bytes == 0 && a.bytes == 0) {
		return
	}
	a.budget.mu.Lock()
	defer a.budget.mu.Unlock()
	a.budget.set(a, bytes)
	a.budget.grant()
}

// Release empties the account.
func (a *Account) Release() { a.Hold(0) }

func (b *Budget) set(a *Account, bytes int64) {
	b.heldBytes.Add(bytes - a.bytes)
	a.bytes, a.progressed = bytes, time.Now()
	switch {
	case bytes > 0 && a.place == nil:
		a.place = b.holders.PushBack(a)
	case bytes > 0:
		b.holders.MoveToBack(a.place)
	case a.place != nil:
		b.holders.Remove(a.place)
		a.place = nil
	}
}

func (b *Budget) grant() {
	for b.waiters.Len() > 0 && !b.isSpent() {
		w, _ := b.waiters.Remove(b.waiters.Front()).(*waiter)
		b.set(w.account, w.bytes)
		close(w.granted)
	}
	if b.waiters.Len() == 0 && b.eviction != nil {
		b.eviction.Stop()
		b.eviction = nil
	}
}

func (b *Budget) evictStalled() {
	b.mu.Lock()
	defer b.mu.Unlock()
	if b.eviction == nil {
		return
	}
	rest := Patience
	for b.holders.Len() > 0 {
		a, _ := b.holders.Front().Value.(*Account)
		if stalled := time.Since(a.progressed); stalled < Patience {
			rest -= stalled
			break
		}
		b.holders.Remove(a.place)
		a.place = nil
		a.evict()
	}
	b.eviction.Reset(rest)
}
