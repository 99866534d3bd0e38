// Package offsetmap maps record keys to their latest offsets in a fixed amount of memory, for log
// compaction. It corresponds to Kafka's SkimpyOffsetMap. A Map is not safe for concurrent use.
package offsetmap

import (
	"crypto/sha256"
	"encoding/binary"
	"hash/maphash"
	"math"
	"math/bits"
)

const (
	keyEntryBytes   = 28
	keyChunkEntries = 1024
	// keyChunkBytes includes the chunk's share of the list of chunks, as that grows.
	keyChunkBytes = keyChunkEntries*keyEntryBytes + 64
)

// keyDigest stands for a key. Were two keys to share one, a record would be
// lost, so it is 128 bits of a cryptographic hash.
type keyDigest [16]byte

func digestOf(key []byte) keyDigest {
	sum := sha256.Sum256(key)
	return keyDigest(sum[:16])
}

// keyEntry is one key. Entries are numbered from 1, and 0 ends a chain.
type keyEntry struct {
	digest      keyDigest
	offsetDelta uint32
	// next is the following entry of this key's bucket.
	next uint32
	// head is unrelated to this key. Entry n also stores bucket n-1, and head is that bucket's first
	// entry.
	head uint32
}

// Map is a chained hash table whose buckets are stored inside its entries. So it grows a chunk at a
// time, never copies itself, and leaves no garbage.
type Map struct {
	chunks     []*[keyChunkEntries]keyEntry
	count      uint32
	capacity   uint32
	bucketMask uint32
	// seed keeps a client from choosing keys that fall into one bucket.
	seed maphash.Seed
	// base is the first offset put, from which the entries count.
	base int64
}

// Reset empties the map, and keeps its chunks.
func (m *Map) Reset(maxBytes int64) {
	chunks := min(max(maxBytes/keyChunkBytes, 1), math.MaxInt32/keyChunkEntries)
	*m = Map{chunks: m.chunks, capacity: uint32(chunks * keyChunkEntries), seed: maphash.MakeSeed()}
	if len(m.chunks) == 0 {
		m.chunks = append(m.chunks, new([keyChunkEntries]keyEntry))
	}
	m.rehash()
}

// Put records a key's offset, which must not be below any put before. It
// reports false, and changes nothing, if there is no room.
func (m *Map) Put(key []byte, offset int64) bool {
	if m.count == 0 {
		m.base = offset
	}
	if offset-m.base > math.MaxUint32 {
		return false
	}
	digest := digestOf(key)
	entry := m.find(digest)
	if entry == nil {
		if m.count == m.capacity {
			return false
		}
		entry = m.insert(digest)
	}
	entry.offsetDelta = uint32(offset - m.base)
	return true
}

// Supersedes reports whether the map knows a later offset for the key.
func (m *Map) Supersedes(key []byte, offset int64) bool {
	entry := m.find(digestOf(key))
	return entry != nil && m.base+int64(entry.offsetDelta) > offset
}

func (m *Map) find(digest keyDigest) *keyEntry {
	for number := *m.bucket(digest); number != 0; {
		entry := m.entry(number)
		if entry.digest == digest {
			return entry
		}
		number = entry.next
	}
	return nil
}

func (m *Map) insert(digest keyDigest) *keyEntry {
	if int(m.count/keyChunkEntries) == len(m.chunks) {
		m.chunks = append(m.chunks, new([keyChunkEntries]keyEntry))
		if bits.OnesCount(uint(len(m.chunks))) == 1 {
			m.rehash()
		}
	}
	m.count++
	m.entry(m.count).digest = digest
	m.link(m.count)
	return m.entry(m.count)
}

// rehash spreads the entries over as many buckets as the chunks have room for.
func (m *Map) rehash() {
	buckets := uint32(keyChunkEntries) << (bits.Len(uint(len(m.chunks))) - 1)
	m.bucketMask = buckets - 1
	for i := range buckets {
		m.entry(i + 1).head = 0
	}
	for i := range m.count {
		m.link(i + 1)
	}
}

func (m *Map) link(number uint32) {
	entry := m.entry(number)
	head := m.bucket(entry.digest)
	entry.next, *head = *head, number
}

func (m *Map) bucket(digest keyDigest) *uint32 {
	hash := maphash.Comparable(m.seed, binary.LittleEndian.Uint64(digest[:]))
	return &m.entry(uint32(hash)&m.bucketMask + 1).head
}

func (m *Map) entry(number uint32) *keyEntry {
	return &m.chunks[(number-1)/keyChunkEntries][(number-1)%keyChunkEntries]
}
