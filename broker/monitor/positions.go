package monitor

import (
	"time"

	"github.com/minnow/minnow/protocol"
)

// seekSpan is how long after its first a connection's seeks count as one start.
const seekSpan = 30 * time.Second

// Partitions is a set of a topic's partitions, by their number modulo 64.
type Partitions uint64

// With returns the set with one more partition.
func (p Partitions) With(partition int32) Partitions { return p | 1<<(uint32(partition)%64) }

type startKey struct {
	client       Client
	group, topic string
}

// MissingOffsets is a client's learning that its group has no offset for some partitions.
type MissingOffsets struct {
	Client     Client     `json:"client"`
	Group      string     `json:"group"`
	Topic      string     `json:"topic"`
	Partitions Partitions `json:"partitions"`
	At         Uptime     `json:"at"`
}

// FoundNoOffsets notes a FreshStart on an existing topic. A question soon after the
// first adds to it, as members ask one by one.
func (c *Connection) FoundNoOffsets(group, topic string, partitions Partitions) {
	state, counts := c.application()
	if !counts {
		return
	}
	r, key := c.recorder, startKey{state.Client, Truncate(group), Truncate(topic)}
	r.mu.Lock()
	defer r.mu.Unlock()
	start, now := r.starts.touch(key), r.Now()
	if start.At == 0 || now-start.At > seekSpan {
		*start = MissingOffsets{Client: state.Client, Group: key.group, Topic: key.topic, At: now}
	}
	start.Partitions |= partitions
}

// ResetOffsets notes that a group's offsets for a topic were set from outside the group.
func (r *Recorder) ResetOffsets(group, topic string) {
	group = Truncate(group)
	r.mu.Lock()
	defer r.mu.Unlock()
	for key := range r.starts.byKey {
		if key.group == group && key.topic == topic {
			r.starts.remove(key)
		}
	}
}

type seekKey struct {
	connection uint64
	topic      string
}

// EndOffsetLookup is a connection's first asking for the end of partitions that have records.
type EndOffsetLookup struct {
	Client     Client     `json:"client"`
	Topic      string     `json:"topic"`
	Partitions Partitions `json:"partitions"`
	// Records counts the offsets before the ends.
	Records int64  `json:"records"`
	At      Uptime `json:"at"`
}

// AskedForEndOffset notes a request for the end of a partition that has records.
func (c *Connection) AskedForEndOffset(topic string, partition int32, records int64) {
	state, counts := c.application()
	if !counts {
		return
	}
	r := c.recorder
	r.mu.Lock()
	defer r.mu.Unlock()
	seek, now := r.seeks.touch(seekKey{state.ID, topic}), r.Now()
	if seek.At == 0 {
		*seek = EndOffsetLookup{Client: state.Client, Topic: Truncate(topic), At: now}
	}
	if with := seek.Partitions.With(partition); with != seek.Partitions && now-seek.At <= seekSpan {
		seek.Partitions = with
		seek.Records += records
	}
}

// AutoCreatedTopic is a topic that was created because a client asked for its metadata.
type AutoCreatedTopic struct {
	Client  Client           `json:"client"`
	Topic   string           `json:"topic"`
	TopicID protocol.TopicID `json:"topicId"`
	At      Uptime           `json:"at"`
}

// Created notes a Creation.
func (c *Connection) Created(topic string, id protocol.TopicID) {
	if state, counts := c.application(); counts {
		r := c.recorder
		r.mu.Lock()
		defer r.mu.Unlock()
		*r.creations.touch(topic) = AutoCreatedTopic{Client: state.Client, Topic: topic, TopicID: id, At: r.Now()}
	}
}
