package groupcoord

import (
	"iter"

	"github.com/minnow/minnow/groupcoord/consumer"
	"github.com/minnow/minnow/metadata"
)

// Topics answers from the cluster's latest metadata, without waiting.
type Topics interface {
	consumer.Topics
	// WasDeleted reports whether a topic with this id is known to be gone, as
	// opposed to not yet heard of.
	WasDeleted(id [16]byte) bool
}

// LatestImage makes Topics of a function that returns the latest metadata.
type LatestImage func() *metadata.Image

// Lookup implements Topics.
func (latest LatestImage) Lookup(name string) (id [16]byte, partitions int) {
	if topic := latest().Topic(name); topic != nil {
		return topic.ID, len(topic.Partitions)
	}
	return id, 0
}

// Name implements Topics.
func (latest LatestImage) Name(id [16]byte) string {
	if topic := latest().TopicByID(id); topic != nil {
		return topic.Name
	}
	return ""
}

// Names implements Topics.
func (latest LatestImage) Names() iter.Seq[string] {
	return func(yield func(string) bool) {
		for topic := range latest().Topics() {
			if !yield(topic.Name) {
				return
			}
		}
	}
}

// WasDeleted implements Topics.
func (latest LatestImage) WasDeleted(id [16]byte) bool { return latest().WasDeleted(id) }
