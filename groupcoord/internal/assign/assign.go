// Package assign computes which member gets which partition, for the protocols
// that assign on the broker. An assignor returns a Set for each member, in the
// members' order. Its functions are pure: equal inputs give equal assignments.
package assign

import (
	"bytes"
	"cmp"
	"crypto/sha256"
	"encoding/binary"
	"iter"
	"slices"
)

// Partition is one partition of a topic.
type Partition struct {
	Topic [16]byte
	Index int32
}

// compare orders partitions by topic id and then by index.
func compare(a, b Partition) int {
	if a.Topic == b.Topic {
		return cmp.Compare(a.Index, b.Index)
	}
	return bytes.Compare(a.Topic[:], b.Topic[:])
}

// Set is partitions in the order of compare, each once. It is never modified.
type Set []Partition

// NewSet sorts partitions in place and drops repeats.
func NewSet(partitions []Partition) Set {
	slices.SortFunc(partitions, compare)
	return slices.Compact(partitions)
}

// Has reports whether the set holds a partition.
func (s Set) Has(partition Partition) bool {
	_, found := slices.BinarySearchFunc(s, partition, compare)
	return found
}

// Filter returns the partitions that pass a test.
func (s Set) Filter(keep func(Partition) bool) Set {
	return slices.DeleteFunc(slices.Clone(s), func(p Partition) bool { return !keep(p) })
}

// ByTopic yields each topic of the set with the indexes of its partitions.
func (s Set) ByTopic() iter.Seq2[[16]byte, []int32] {
	return func(yield func([16]byte, []int32) bool) {
		for rest := s; len(rest) > 0; {
			var indexes []int32
			topic := rest[0].Topic
			for ; len(rest) > 0 && rest[0].Topic == topic; rest = rest[1:] {
				indexes = append(indexes, rest[0].Index)
			}
			if !yield(topic, indexes) {
				return
			}
		}
	}
}

// Catalog finds topics in the cluster's metadata.
type Catalog interface {
	// Lookup returns a topic's id and partition count, which is zero if there is
	// no such topic.
	Lookup(name string) (id [16]byte, partitions int)
	// Name returns the name of the topic with an id, or "".
	Name(id [16]byte) string
}

// Fingerprint sums up what an assignment depends on in the named topics, in any
// order. It is zero if none of them exists.
func Fingerprint(catalog Catalog, names iter.Seq[string]) int64 {
	var sum uint64
	for name := range names {
		if id, partitions := catalog.Lookup(name); partitions > 0 {
			hash := sha256.Sum256(binary.BigEndian.AppendUint32(id[:], uint32(partitions)))
			sum += binary.BigEndian.Uint64(hash[:])
		}
	}
	return int64(sum)
}

// SortedNames returns the names in order, each once.
func SortedNames(names []string) []string {
	return slices.Compact(slices.Sorted(slices.Values(names)))
}

// Member is what an assignor knows of one member.
type Member struct {
	ID string
	// InstanceID is empty unless the member is static.
	InstanceID string
	// Topics names the member's subscription, each topic once. They need not exist.
	Topics []string
	// Current is the member's part of the last assignment.
	Current Set
}
