package groupcoord

import (
	"iter"

	"github.com/minnow/minnow/groupcoord/consumer"
	"github.com/minnow/minnow/metadata"
	"github.com/minnow/minnow/protocol"
)

// Topics looks up topics in the latest metadata. It never blocks.
type Topics interface {
	consumer.Topics
	// WasDeleted reports whether the topic is known to be deleted. It is false for a new topic
	// that this broker has not seen yet.
	WasDeleted(id protocol.TopicID) bool
}

// LatestImage adapts a function that returns the latest metadata image to Topics.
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
