// Package budget bounds the memory that clients can make a broker allocate. It is internal to Minnow and may change in
// any release.
//
// A broker has one Budget, and each connection has an Account with it. Code that is about to allocate for a client takes
// a Lease on that much memory for one Use, and waits if there is none to spare.
//
// Three rules keep clients from blocking each other:
//
//   - Each use has its own share of the budget, and the uses are in order. A request may wait for memory only if its other
//     leases are all for earlier uses. So the holders of the last use can always finish, then those of the one before,
//     and there is no deadlock.
//   - Small leases have a queue and a reserve of their own, and a connection's first FreeBytes are not counted at all.
//     So ordinary requests do not wait behind large ones.
//   - While a request waits, a holder that has made no progress for its use's timeout is evicted: its connection is closed.
//
// The budget refuses nothing. A lease that is larger than its share is granted when it can have the share to itself,
// and callers refuse what would be too large even then.
//
// A Budget and an Account are safe for concurrent use. A Lease is for one goroutine at a time.
package budget

import (
	"context"
	"sync"
	"sync/atomic"
	"time"
)

// Use is the purpose for which memory is taken.
type Use int

// The uses, in the order in which a request may wait for them.
const (
	// Operation is an operation of the HTTP API. It comes first, because it sends Kafka requests.
	Operation Use = iota
	// PartialFrame is the start of a request frame whose arrival rate is not yet known. It is only taken with TryTake.
	PartialFrame
	// SlowFrame is a frame that will take long to arrive.
	SlowFrame
	// Frame is a frame that is expected to arrive at once.
	Frame
	// Request is a decoded request, and everything that its handler allocates for its entries.
	Request
	// Response is an encoded response, until the client has read it.
	Response
	// Listing is a response that is being built from the broker's state, and whose size the request does not limit.
	Listing
	// Batch is the buffers in which a record batch is read, decompressed or compressed.
	Batch
	// Checksum is the buffer in which a fetch checks stored records before it sends them.
	Checksum

	useCount
)

// rules gives each use its share, in quarters of minnow.request.memory.bytes, and its timeout: how
// long a holder may make no progress while others wait. Zero means no timeout.
var rules = [useCount]struct {
	quarters int64
	timeout  time.Duration
}{
	Operation:    {4, 2 * time.Second},
	PartialFrame: {1, 0},
	SlowFrame:    {2, 15 * time.Second},
	Frame:        {2, 2 * time.Second},
	Request:      {3, 5 * time.Second},
	Response:     {2, 5 * time.Second},
	Listing:      {2, 5 * time.Second},
	Batch:        {8, 0},
	Checksum:     {1, 0},
}

// Timeout returns how long a holder may make no progress while others wait.
func (u Use) Timeout() time.Duration { return rules[u].timeout }

const (
	// FreeBytes is how much an account may hold without being counted. The limit on connections bounds the total.
	FreeBytes = 32 << 10
	// A lease is small if it is at most a sixteenth of its share. Small leases have an extra pool of a
	// quarter of the share.
	smallDivisor, reserveDivisor = 16, 4
)

// Budget is the memory that a broker's connections share.
type Budget struct {
	// mu guards the pools, and the leases that are in them.
	mu           sync.Mutex
	small, large [useCount]pool
}

// New returns the Budget for a value of minnow.request.memory.bytes. It allocates nothing in advance.
func New(requestMemoryBytes int64) *Budget {
	b := new(Budget)
	for use, rule := range rules {
		share := requestMemoryBytes / 4 * rule.quarters
		b.large[use] = pool{mu: &b.mu, limitBytes: share, timeout: rule.timeout}
		b.small[use] = pool{mu: &b.mu, limitBytes: share / reserveDivisor, timeout: rule.timeout}
	}
	return b
}

// Share returns the most that a lease can have without exceeding the budget.
func (b *Budget) Share(use Use) int64 { return b.large[use].limitBytes }

// HeldBytes returns the total of the leases that are counted.
func (b *Budget) HeldBytes() (total int64) {
	b.mu.Lock()
	defer b.mu.Unlock()
	for use := range useCount {
		total += b.small[use].heldBytes + b.large[use].heldBytes
	}
	return total
}

// poolFor returns the pool that has room for a lease now, or else the one in which it must wait.
func (b *Budget) poolFor(use Use, bytes int64) (p *pool, hasRoom bool) {
	small, large := &b.small[use], &b.large[use]
	switch {
	case bytes > large.limitBytes/smallDivisor:
		return large, large.admits(bytes)
	case small.admits(bytes):
		return small, true
	case large.admits(bytes):
		return large, true
	}
	return small, false
}

// Account is one connection's handle on a Budget. A nil Account has no limit.
type Account struct {
	budget *Budget
	evict  func()
	// freeBytes is the total of the account's leases that are not counted.
	freeBytes atomic.Int64
}

// Open returns an account. evict is called for a stalled holder. It must cause the account's leases to
// be released soon, and must not block or use the budget.
func (b *Budget) Open(evict func()) *Account { return &Account{budget: b, evict: evict} }

// Take releases what lease holds, and waits until it can hold bytes. It fails only if ctx ends during
// the wait.
func (a *Account) Take(ctx context.Context, lease *Lease, use Use, bytes int64) error {
	lease.Release()
	if a.takeFree(lease, bytes) {
		return nil
	}
	a.budget.mu.Lock()
	p, hasRoom := a.budget.poolFor(use, bytes)
	*lease = Lease{account: a, pool: p, bytes: bytes}
	if hasRoom {
		p.add(lease)
		a.budget.mu.Unlock()
		return nil
	}
	granted := p.enqueue(lease)
	a.budget.mu.Unlock()

	select {
	case <-granted:
		return nil
	case <-ctx.Done():
		lease.Release()
		return context.Cause(ctx)
	}
}

// TryTake is Take without the wait, so it may be called for any use at any time. If there is
// no room, it returns false and lease keeps what it holds.
func (a *Account) TryTake(lease *Lease, use Use, bytes int64) bool {
	if a.takeFree(lease, bytes) {
		return true
	}
	a.budget.mu.Lock()
	defer a.budget.mu.Unlock()
	p, hasRoom := a.budget.poolFor(use, bytes)
	if hasRoom {
		// The new bytes are counted first, so that releasing the old lease does not grant the same memory to a waiter.
		p.heldBytes += bytes
		lease.end()
		p.heldBytes -= bytes
		*lease = Lease{account: a, pool: p, bytes: bytes}
		p.add(lease)
	}
	return hasRoom
}

func (a *Account) takeFree(lease *Lease, bytes int64) bool {
	if a != nil && bytes > 0 && a.freeBytes.Add(bytes) > FreeBytes {
		a.freeBytes.Add(-bytes)
		return false
	}
	lease.Release()
	lease.account, lease.bytes = a, bytes
	return true
}

// Lease is memory that a connection holds. The zero Lease holds none. It is a field of its
// owner, so that taking it allocates nothing, and it must not be copied while it is held.
type Lease struct {
	account *Account
	// pool is nil unless the lease is counted.
	pool  *pool
	bytes int64

	// These are guarded by the pool's mutex.
	progressed time.Time // zero during a pause
	isEvicted  bool
}

// Bytes returns how much the lease holds.
func (l *Lease) Bytes() int64 { return l.bytes }

// Release gives the memory back. It does nothing to an empty lease.
func (l *Lease) Release() {
	if p := l.pool; p != nil {
		p.mu.Lock()
		defer p.mu.Unlock()
	}
	l.end()
}

// end empties the lease. If it is counted, the caller holds the mutex.
func (l *Lease) end() {
	switch {
	case l.pool != nil:
		l.pool.remove(l)
	case l.account != nil:
		l.account.freeBytes.Add(-l.bytes)
	}
	*l = Lease{}
}

// Shrink reduces the lease to bytes, and counts as progress.
func (l *Lease) Shrink(bytes int64) {
	if p := l.pool; p != nil {
		p.mu.Lock()
		defer p.mu.Unlock()
		l.progressed = time.Now()
		if bytes < l.bytes {
			p.heldBytes -= l.bytes - bytes
			l.bytes = bytes
			p.grant()
		}
	}
}

// Progress records that the holder has made progress, which restarts its eviction timeout.
func (l *Lease) Progress() { l.Shrink(l.bytes) }

// Pause exempts the lease from eviction until its next Progress.
func (l *Lease) Pause() {
	if p := l.pool; p != nil {
		p.mu.Lock()
		defer p.mu.Unlock()
		l.progressed = time.Time{}
	}
}

// IsWanted reports whether others are waiting for the memory that the lease holds.
func (l *Lease) IsWanted() bool {
	if l.pool == nil {
		return false
	}
	l.pool.mu.Lock()
	defer l.pool.mu.Unlock()
	return len(l.pool.waiters) > 0
}
