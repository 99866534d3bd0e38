// Package assign computes which member gets which partition, for the protocols
// that assign on the broker. An assignor returns a Set for each member, in the
// members' order. Its functions are pure: equal inputs give equal assignments.
package assign

import (
	"crypto/sha256"
	"encoding/binary"
	"iter"
	"slices"

	"github.com/minnow/minnow/protocol"
)

// Set is partitions in the order of their Compare method, each once. It is never modified.
type Set []protocol.TopicIDPartition

// NewSet sorts partitions in place and drops repeats.
func NewSet(partitions []protocol.TopicIDPartition) Set {
	slices.SortFunc(partitions, protocol.TopicIDPartition.Compare)
	return slices.Compact(partitions)
}

// Has reports whether the set holds a partition.
func (s Set) Has(partition protocol.TopicIDPartition) bool {
	_, found := slices.BinarySearchFunc(s, partition, protocol.TopicIDPartition.Compare)
	return found
}

// Filter returns the partitions that pass a test.
func (s Set) Filter(keep func(protocol.TopicIDPartition) bool) Set {
	return slices.DeleteFunc(slices.Clone(s), func(p protocol.TopicIDPartition) bool { return !keep(p) })
}

// ByTopic yields each topic of the set with the indexes of its partitions.
func (s Set) ByTopic() iter.Seq2[protocol.TopicID, []int32] {
	return func(yield func(protocol.TopicID, []int32) bool) {
		for rest := s; len(rest) > 0; {
			var indexes []int32
			topic := rest[0].TopicID
			for ; len(rest) > 0 && rest[0].TopicID == topic; rest = rest[1:] {
				indexes = append(indexes, rest[0].Partition)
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
	Lookup(name string) (id protocol.TopicID, partitions int)
	// Name returns the name of the topic with an id, or "".
	Name(id protocol.TopicID) string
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
