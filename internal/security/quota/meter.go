package quota

import (
	"hash/maphash"
	"maps"
	"sync"
	"time"
)

const (
	// maxThrottle limits one throttle time, so that a client that has disconnected is noticed.
	// If the account is still negative after it, the next request is throttled too.
	maxThrottle = time.Minute
	// maxAccounts limits the memory used by a default quota, under which each new client id
	// gets its own account. Beyond this number, new clients share one account.
	maxAccounts   = 100_000
	sweepInterval = time.Second
)

// Meter keeps a token bucket for each account. The bucket's balance grows at the rate of
// its Limit, up to one second's worth of bytes. The zero Meter is ready for use.
type Meter struct {
	mu sync.Mutex
	// balances is keyed by a hash, since a client id may be 32 KB long.
	balances map[uint64]balance
	seed     maphash.Seed
	swept    time.Time
}

type balance struct {
	bytes, rate float64
	at          time.Time
}

func (b balance) bytesAt(now time.Time) float64 {
	return min(b.bytes+b.rate*max(now.Sub(b.at), 0).Seconds(), b.rate)
}

// Charge subtracts bytes from a balance, and returns the throttle time: how long the
// balance will be negative.
func (m *Meter) Charge(limit Limit, bytes int, now time.Time) time.Duration {
	if limit.BytesPerSecond == 0 {
		return 0
	}
	m.mu.Lock()
	defer m.mu.Unlock()
	key, rate := m.keyOf(limit.account, now), float64(limit.BytesPerSecond)
	left := rate
	if known, found := m.balances[key]; found {
		left = min(known.bytesAt(now), rate)
	}
	left -= float64(bytes)
	m.balances[key] = balance{bytes: left, rate: rate, at: now}
	return time.Duration(min(max(-left/rate, 0), maxThrottle.Seconds()) * float64(time.Second))
}

func (m *Meter) keyOf(holder account, now time.Time) uint64 {
	if m.balances == nil {
		m.balances, m.seed = make(map[uint64]balance), maphash.MakeSeed()
	}
	key := maphash.Comparable(m.seed, holder)
	if _, found := m.balances[key]; found {
		return key
	}
	if now.Sub(m.swept) >= sweepInterval {
		// A full balance is the same as none.
		maps.DeleteFunc(m.balances, func(_ uint64, b balance) bool { return b.bytesAt(now) >= b.rate })
		m.swept = now
	}
	if len(m.balances) >= maxAccounts {
		return maphash.Comparable(m.seed, account{direction: holder.direction})
	}
	return key
}
