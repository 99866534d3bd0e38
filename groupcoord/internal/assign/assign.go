// Package assign has the server-side assignors of consumer groups (KIP-848) and share groups
// (KIP-932). An assignor returns one Set for each member, in the order of the members. The
// functions are pure: equal inputs give equal assignments.
package assign

import (
	"crypto/sha256"
	"encoding/binary"
	"iter"
	"slices"

	"github.com/minnow/minnow/protocol"
)

// Set is a sorted list of partitions without duplicates. It is never modified.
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

// OfTopics returns the partitions of the named topics. names must be sorted.
func (s Set) OfTopics(catalog Catalog, names []string) Set {
	return s.Filter(func(p protocol.TopicIDPartition) bool {
		name := catalog.Name(p.TopicID)
		_, found := slices.BinarySearch(names, name)
		return found && name != ""
	})
}

// Without returns the partitions that are not in other.
func (s Set) Without(other Set) Set {
	return slices.DeleteFunc(slices.Clone(s), other.Has)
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

// MetadataHash hashes the ids and partition counts of the named topics, in any order. It is
// zero if none of them exists.
func MetadataHash(catalog Catalog, names iter.Seq[string]) int64 {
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
	// Topics is the member's subscription, without duplicates. The topics need not exist.
	Topics []string
	// Current is the member's partitions in the previous target assignment.
	Current Set
}
