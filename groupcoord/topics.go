package groupcoord

import (
	"iter"

	"github.com/minnow/minnow/groupcoord/consumer"
	"github.com/minnow/minnow/metadata"
	"github.com/minnow/minnow/protocol"
)

// Topics answers from the cluster's latest metadata, without waiting.
type Topics interface {
	consumer.Topics
	// WasDeleted reports whether a topic with this id is known to be gone, as
	// opposed to not yet heard of.
	WasDeleted(id protocol.TopicID) bool
}

// LatestImage makes Topics of a function that returns the latest metadata.
type LatestImage func() *metadata.Image

// Lookup implements Topics.
func (latest LatestImage) Lookup(name string) (id protocol.TopicID, partitions int) {
	if topic := latest().Topic(name); topic != nil {
		return topic.ID, len(topic.Partitions)
	}
	return id, 0
}

// Name implements Topics.
func (latest LatestImage) Name(id protocol.TopicID) string {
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
func (latest LatestImage) WasDeleted(id protocol.TopicID) bool { return latest().WasDeleted(id) }
