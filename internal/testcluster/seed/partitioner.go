package seed

import (
	"encoding/binary"
	"math"
)

// PartitionOfKey returns the partition that Kafka's Java producer would choose, so that later records
// with the same key go to the same partition. The hash is 32-bit MurmurHash2.
func PartitionOfKey(key []byte, partitions int32) int32 {
	const kafkaSeed, multiplier = 0x9747b28c, 0x5bd1e995
	hash := kafkaSeed ^ uint32(len(key))
	for ; len(key) >= 4; key = key[4:] {
		word := binary.LittleEndian.Uint32(key) * multiplier
		hash = hash*multiplier ^ (word^word>>24)*multiplier
	}
	if len(key) > 0 {
		var tail [4]byte
		copy(tail[:], key)
		hash = (hash ^ binary.LittleEndian.Uint32(tail[:])) * multiplier
	}
	hash = (hash ^ hash>>13) * multiplier
	return int32((hash^hash>>15)&math.MaxInt32) % partitions
}
