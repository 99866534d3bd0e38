package protocol

import (
	"context"
	"math/bits"
	"sync"
)

// Buffers come in powers of two. Those above the largest pooled size are rare
// enough to leave to the garbage collector.
const (
	minBufferShift = 13 // 8 KiB
	maxPooledShift = 24 // 16 MiB
)

// Memory is one broker's supply of frame buffers: pools to reuse them, and a
// budget for those that hold requests.
//
// A frame's buffer grows as its bytes arrive, so readers that all wait for more
// could wait for each other. One reader at a time may therefore overdraw, which
// bounds request memory by the budget plus one frame.
type Memory struct {
	// flushBytes bounds what a connection buffers, beyond one response's fields.
	flushBytes int
	pools      [maxPooledShift - minBufferShift + 1]sync.Pool

	mu             sync.Mutex
	availableBytes int64
	overdrawer     *lease
	// freed is closed when memory comes back, if anybody is waiting for it.
	freed chan struct{}
}

// lease is the part of the budget that one frame holds.
type lease struct{ bytes int64 }

// NewMemory returns a supply with a budget for requests that are being read or
// appended. It allocates nothing in advance.
func NewMemory(budgetBytes int64) *Memory {
	return &Memory{availableBytes: budgetBytes, flushBytes: int(min(max(budgetBytes/256, minFlushBytes), maxFlushBytes))}
}

// reserve raises a lease to totalBytes, waiting for other frames if it must.
func (m *Memory) reserve(ctx context.Context, held *lease, totalBytes int) error {
	for {
		m.mu.Lock()
		needed := int64(totalBytes) - held.bytes
		if needed > m.availableBytes && m.overdrawer == nil {
			m.overdrawer = held
		}
		if needed <= m.availableBytes || m.overdrawer == held {
			m.availableBytes -= needed
			held.bytes += needed
			m.mu.Unlock()
			return nil
		}
		if m.freed == nil {
			m.freed = make(chan struct{})
		}
		freed := m.freed
		m.mu.Unlock()
		select {
		case <-freed:
		case <-ctx.Done():
			return ctx.Err()
		}
	}
}

// tryReserve gives an empty lease totalBytes if the budget has them to spare.
func (m *Memory) tryReserve(held *lease, totalBytes int) bool {
	m.mu.Lock()
	defer m.mu.Unlock()
	if int64(totalBytes) > m.availableBytes {
		return false
	}
	held.bytes = int64(totalBytes)
	m.availableBytes -= held.bytes
	return true
}

func (m *Memory) release(held *lease) {
	if held.bytes == 0 {
		return
	}
	m.mu.Lock()
	defer m.mu.Unlock()
	m.availableBytes += held.bytes
	held.bytes = 0
	if m.overdrawer == held {
		m.overdrawer = nil
	}
	if m.freed != nil {
		close(m.freed)
		m.freed = nil
	}
}

// buffer is a byte slice behind a pointer, which a pool takes without allocating.
type buffer struct{ bytes []byte }

// capacityFor returns the capacity of the buffer that holds size bytes.
func capacityFor(size int) int {
	if size > 1<<maxPooledShift {
		return size
	}
	return 1 << max(minBufferShift, bits.Len(uint(size-1)))
}

// pool returns where buffers of a capacity are kept, or nil if they are not.
func (m *Memory) pool(capacity int) *sync.Pool {
	class := bits.Len(uint(capacity)) - 1 - minBufferShift
	if class < 0 || class >= len(m.pools) || bits.OnesCount(uint(capacity)) != 1 {
		return nil
	}
	return &m.pools[class]
}

// reuse returns an empty buffer of a capacity if one is at hand, or nil.
func (m *Memory) reuse(capacity int) *buffer {
	pool := m.pool(capacity)
	if pool == nil {
		return nil
	}
	reused, _ := pool.Get().(*buffer)
	return reused
}

// take returns an empty buffer with room for size bytes.
func (m *Memory) take(size int) *buffer {
	capacity := capacityFor(size)
	if reused := m.reuse(capacity); reused != nil {
		return reused
	}
	return &buffer{bytes: make([]byte, 0, capacity)}
}

// grow returns a buffer with the bytes of old, which may be nil, and room for
// size in all.
func (m *Memory) grow(old *buffer, size int) *buffer {
	if old == nil {
		return m.take(size)
	}
	if size <= cap(old.bytes) {
		return old
	}
	grown := m.take(size)
	grown.bytes = append(grown.bytes, old.bytes...)
	m.put(old)
	return grown
}

func (m *Memory) put(used *buffer) {
	if pool := m.pool(cap(used.bytes)); pool != nil {
		used.bytes = used.bytes[:0]
		pool.Put(used)
	}
}
