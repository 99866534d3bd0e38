package protocol

import (
	"bytes"
	"cmp"
	"encoding/base64"
)

// TopicID identifies a topic (KIP-516). A topic that is deleted and created again
// under the same name gets a new id. The zero TopicID means "none".
//
// It has no String method, so that %x prints the bytes, as directory names need.
type TopicID [16]byte

// IsZero reports whether id names no topic.
func (id TopicID) IsZero() bool { return id == TopicID{} }

// Base64 returns the id as Kafka's tools print it.
func (id TopicID) Base64() string { return base64.RawURLEncoding.EncodeToString(id[:]) }

// Compare orders ids by their bytes.
func (id TopicID) Compare(other TopicID) int { return bytes.Compare(id[:], other[:]) }

// TopicPartition names a partition by its topic's name.
type TopicPartition struct {
	Topic     string
	Partition int32
}

// Compare orders partitions by topic name, and then by number.
func (p TopicPartition) Compare(other TopicPartition) int {
	return cmp.Or(cmp.Compare(p.Topic, other.Topic), cmp.Compare(p.Partition, other.Partition))
}

// TopicIDPartition names a partition by its topic's id.
type TopicIDPartition struct {
	TopicID   TopicID
	Partition int32
}

// Compare orders partitions by topic id, and then by number.
func (p TopicIDPartition) Compare(other TopicIDPartition) int {
	if p.TopicID == other.TopicID {
		return cmp.Compare(p.Partition, other.Partition)
	}
	return p.TopicID.Compare(other.TopicID)
}
