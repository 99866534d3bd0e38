package batch

import (
	"encoding/binary"
	"math/bits"
)

const (
	xxhPrime1 uint32 = 2654435761
	xxhPrime2 uint32 = 2246822519
	xxhPrime3 uint32 = 3266489917
	xxhPrime4 uint32 = 668265263
	xxhPrime5 uint32 = 374761393

	xxhStripeSize = 16
)

// xxh32 computes the checksum of LZ4 frames: XXH32, with a seed of 0.
type xxh32 struct {
	accumulators [4]uint32
	length       uint64
	// rest begins with the bytes that do not yet fill a stripe.
	rest [xxhStripeSize]byte
}

func newXXH32() xxh32 {
	prime1 := xxhPrime1 // Use a variable, because arithmetic on constants is not allowed to overflow.
	return xxh32{accumulators: [4]uint32{prime1 + xxhPrime2, xxhPrime2, 0, -prime1}}
}

func xxh32Of(data []byte) uint32 {
	h := newXXH32()
	h.write(data)
	return h.sum()
}

func (h *xxh32) write(data []byte) {
	held := int(h.length % xxhStripeSize)
	h.length += uint64(len(data))
	if held > 0 {
		n := copy(h.rest[held:], data)
		if held+n < xxhStripeSize {
			return
		}
		h.mixStripes(h.rest[:])
		data = data[n:]
	}
	copy(h.rest[:], h.mixStripes(data))
}

// mixStripes hashes all of data's whole stripes, and returns what is left.
func (h *xxh32) mixStripes(data []byte) []byte {
	mix := func(accumulator uint32, word []byte) uint32 {
		return bits.RotateLeft32(accumulator+binary.LittleEndian.Uint32(word)*xxhPrime2, 13) * xxhPrime1
	}
	a, b, c, d := h.accumulators[0], h.accumulators[1], h.accumulators[2], h.accumulators[3]
	for ; len(data) >= xxhStripeSize; data = data[xxhStripeSize:] {
		a, b, c, d = mix(a, data[0:4]), mix(b, data[4:8]), mix(c, data[8:12]), mix(d, data[12:16])
	}
	h.accumulators = [4]uint32{a, b, c, d}
	return data
}

func (h *xxh32) sum() uint32 {
	sum := xxhPrime5
	if h.length >= xxhStripeSize {
		sum = bits.RotateLeft32(h.accumulators[0], 1) + bits.RotateLeft32(h.accumulators[1], 7) + bits.RotateLeft32(h.accumulators[2], 12) + bits.RotateLeft32(h.accumulators[3], 18)
	}
	sum += uint32(h.length)
	rest := h.rest[:h.length%xxhStripeSize]
	for ; len(rest) >= 4; rest = rest[4:] {
		sum = bits.RotateLeft32(sum+binary.LittleEndian.Uint32(rest)*xxhPrime3, 17) * xxhPrime4
	}
	for _, b := range rest {
		sum = bits.RotateLeft32(sum+uint32(b)*xxhPrime5, 11) * xxhPrime1
	}
	sum = (sum ^ sum>>15) * xxhPrime2
	sum = (sum ^ sum>>13) * xxhPrime3
	return sum ^ sum>>16
}
