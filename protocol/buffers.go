package protocol

import (
	"math/bits"
	"sync"
)

// Buffers come in powers of two. Those above the largest pooled size are rare
// enough to leave to the garbage collector.
const (
	minBufferShift = 13 // 8 KiB
	maxPooledShift = 24 // 16 MiB
)

// Buffers keeps the buffers of a broker's frames for reuse. A caller that takes a buffer must hold a
// memory lease for its capacity. The zero value is ready to use.
type Buffers struct {
	pools [maxPooledShift - minBufferShift + 1]sync.Pool
}

// buffer wraps a byte slice, because a sync.Pool can store a pointer without allocating.
type buffer struct{ bytes []byte }

// capacityFor returns the capacity of the buffer that holds size bytes.
func capacityFor(size int) int {
	if size > 1<<maxPooledShift {
		return size
	}
	return 1 << max(minBufferShift, bits.Len(uint(max(size, 1)-1)))
}

// pool returns the pool for buffers of a capacity, or nil if that capacity is not pooled.
func (b *Buffers) pool(capacity int) *sync.Pool {
	class := bits.Len(uint(capacity)) - 1 - minBufferShift
	if class < 0 || class >= len(b.pools) || bits.OnesCount(uint(capacity)) != 1 {
		return nil
	}
	return &b.pools[class]
}

// take returns an empty buffer with room for size bytes.
func (b *Buffers) take(size int) *buffer {
	capacity := capacityFor(size)
	if pool := b.pool(capacity); pool != nil {
		if reused, ok := pool.Get().(*buffer); ok {
			return reused
		}
	}
	return &buffer{bytes: make([]byte, 0, capacity)}
}

// grow returns a buffer with the bytes of old, which may be nil, and room for
// size in all.
func (b *Buffers) grow(old *buffer, size int) *buffer {
	if old == nil {
		return b.take(size)
	}
	if size <= cap(old.bytes) {
		return old
	}
	grown := b.take(size)
	grown.bytes = append(grown.bytes, old.bytes...)
	b.put(old)
	return grown
}

func (b *Buffers) put(used *buffer) {
	if pool := b.pool(cap(used.bytes)); pool != nil {
		used.bytes = used.bytes[:0]
		pool.Put(used)
	}
}
