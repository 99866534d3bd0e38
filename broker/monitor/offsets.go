package monitor

import (
	"time"

	"github.com/minnow/minnow/protocol"
)

// startWindow is how long a starting consumer's offset requests are counted together.
const startWindow = 30 * time.Second

// Partitions is an approximate set of a topic's partitions. It is a bitmap of their numbers modulo
// 64.
type Partitions uint64

// With returns the set with one more partition.
func (p Partitions) With(partition int32) Partitions { return p | 1<<(uint32(partition)%64) }

type missingOffsetsKey struct {
	client       Client
	group, topic string
}

// MissingOffsets records that OffsetFetch told a client that its group has no commit in some
// partitions.
type MissingOffsets struct {
	Client     Client     `json:"client"`
	Group      string     `json:"group"`
	Topic      string     `json:"topic"`
	Partitions Partitions `json:"partitions"`
	At         Uptime     `json:"at"`
}

// FoundNoOffsets records MissingOffsets for an existing topic. Members fetch their offsets one by
// one, so calls within startWindow add to the same entry.
func (c *Connection) FoundNoOffsets(group, topic string, partitions Partitions) {
	c.record(func(r *Recorder, state State) {
		key := missingOffsetsKey{state.Client, Truncate(group), Truncate(topic)}
		missing, now := r.missingOffsets.touch(key), r.Now()
		if missing.At == 0 || now-missing.At > startWindow {
			*missing = MissingOffsets{Client: state.Client, Group: key.group, Topic: key.topic, At: now}
		}
		missing.Partitions |= partitions
	})
}

// ResetOffsets forgets a group's MissingOffsets for a topic, after a tool has set its offsets.
func (r *Recorder) ResetOffsets(group, topic string) {
	group = Truncate(group)
	r.mu.Lock()
	defer r.mu.Unlock()
	for key := range r.missingOffsets.byKey {
		if key.group == group && key.topic == topic {
			r.missingOffsets.remove(key)
		}
	}
}

type endOffsetLookupKey struct {
	connection uint64
	topic      string
}

// EndOffsetLookup is a connection's first ListOffsets requests for the end of non-empty partitions.
type EndOffsetLookup struct {
	Client     Client     `json:"client"`
	Topic      string     `json:"topic"`
	Partitions Partitions `json:"partitions"`
	// Records is the number of offsets in those partitions, which a consumer skips if it starts at
	// the end.
	Records int64  `json:"records"`
	At      Uptime `json:"at"`
}

// AskedForEndOffset records a ListOffsets request for the end of a non-empty partition.
func (c *Connection) AskedForEndOffset(topic string, partition int32, records int64) {
	c.record(func(r *Recorder, state State) {
		lookup, now := r.endOffsetLookups.touch(endOffsetLookupKey{state.ID, topic}), r.Now()
		if lookup.At == 0 {
			*lookup = EndOffsetLookup{Client: state.Client, Topic: Truncate(topic), At: now}
		}
		if with := lookup.Partitions.With(partition); with != lookup.Partitions && now-lookup.At <= startWindow {
			lookup.Partitions = with
			lookup.Records += records
		}
	})
}

// AutoCreatedTopic is a topic that was created because a client asked for its metadata.
type AutoCreatedTopic struct {
	Client  Client           `json:"client"`
	Topic   string           `json:"topic"`
	TopicID protocol.TopicID `json:"topicId"`
	At      Uptime           `json:"at"`
}

// Created records an AutoCreatedTopic.
func (c *Connection) Created(topic string, id protocol.TopicID) {
	c.record(func(r *Recorder, state State) {
		*r.autoCreated.touch(topic) = AutoCreatedTopic{Client: state.Client, Topic: topic, TopicID: id, At: r.Now()}
	})
}
