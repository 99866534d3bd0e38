package budget

import (
	"slices"
	"sync"
	"time"
)

// evictionInterval is how often a pool with waiters looks for holders to evict.
const evictionInterval = 100 * time.Millisecond

// pool is the memory for the small or the large leases of one use. It serves them in order of arrival.
type pool struct {
	// mu is the budget's. The caller of any method but evictStalled holds it.
	mu         *sync.Mutex
	limitBytes int64
	timeout    time.Duration

	heldBytes int64
	holders   map[*Lease]struct{}
	waiters   []waiter
	// eviction is set while there are waiters, unless the pool has no timeout.
	eviction *time.Timer
}

type waiter struct {
	lease   *Lease
	granted chan struct{}
}

// admits reports whether a new lease need not wait.
func (p *pool) admits(bytes int64) bool { return len(p.waiters) == 0 && p.fits(p.heldBytes, bytes) }

func (p *pool) fits(heldBytes, bytes int64) bool {
	return heldBytes == 0 || heldBytes+bytes <= p.limitBytes
}

func (p *pool) add(lease *Lease) {
	if p.holders == nil {
		p.holders = make(map[*Lease]struct{})
	}
	p.holders[lease] = struct{}{}
	p.heldBytes += lease.bytes
	lease.progressed = time.Now()
}

// enqueue returns a channel that is closed when the lease has been added.
func (p *pool) enqueue(lease *Lease) <-chan struct{} {
	granted := make(chan struct{})
	p.waiters = append(p.waiters, waiter{lease, granted})
	if p.eviction == nil && p.timeout > 0 {
		p.eviction = time.AfterFunc(evictionInterval, p.evictStalled)
	}
	return granted
}

// remove takes out a holder or a waiter.
func (p *pool) remove(lease *Lease) {
	if _, isHolder := p.holders[lease]; isHolder {
		delete(p.holders, lease)
		p.heldBytes -= lease.bytes
	} else {
		p.waiters = slices.DeleteFunc(p.waiters, func(w waiter) bool { return w.lease == lease })
	}
	p.grant()
}

func (p *pool) grant() {
	for len(p.waiters) > 0 && p.fits(p.heldBytes, p.waiters[0].lease.bytes) {
		p.add(p.waiters[0].lease)
		close(p.waiters[0].granted)
		p.waiters[0] = waiter{}
		p.waiters = p.waiters[1:]
	}
	if len(p.waiters) == 0 && p.eviction != nil {
		p.eviction.Stop()
		p.eviction = nil
	}
}

// evictStalled evicts the holders that are past the timeout, longest first, but no more than the waiters need.
func (p *pool) evictStalled() {
	p.mu.Lock()
	defer p.mu.Unlock()
	if p.eviction == nil {
		return
	}
	p.eviction.Reset(evictionInterval)

	var stalled []*Lease
	var wantedBytes, keptBytes int64
	for _, w := range p.waiters {
		wantedBytes += w.lease.bytes
	}
	for lease := range p.holders {
		if lease.isEvicted {
			continue
		}
		keptBytes += lease.bytes
		if !lease.progressed.IsZero() && time.Since(lease.progressed) >= p.timeout {
			stalled = append(stalled, lease)
		}
	}
	slices.SortFunc(stalled, func(a, b *Lease) int { return a.progressed.Compare(b.progressed) })
	for _, lease := range stalled {
		if p.fits(keptBytes, wantedBytes) {
			return
		}
		keptBytes -= lease.bytes
		lease.isEvicted = true
		lease.account.evict()
	}
}
