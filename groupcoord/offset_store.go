package groupcoord

import (
	"maps"
	"slices"

	"github.com/minnow/minnow/protocol"
)

// never is the expiry time of an offset whose commit did not set one.
const never = -1

type offsetKey struct {
	group string
	protocol.TopicPartition
}

type committedOffset struct {
	offset       int64
	leaderEpoch  int32
	metadata     string
	commitMillis int64
	expireMillis int64
	// topicID is zero in a version 1 record, which earlier releases wrote for a commit with its
	// own expiry time.
	topicID protocol.TopicID
	// position is the record's offset in the journal.
	position int64
}

// partitionOffsets holds one group's offsets for one partition. It exists only while it has a
// committed or a pending offset.
type partitionOffsets struct {
	committed    committedOffset
	hasCommitted bool
	// pending holds the offsets of open transactions, by producer id.
	pending map[int64]committedOffset
}

// topicGroups lists the groups that have offsets for one topic name.
type topicGroups struct {
	// partitionCounts is the number of the topic's partitions that each group has offsets for.
	partitionCounts map[string]int
	// deletedBefore is the journal position at which a topic of this name was last deleted.
	// Earlier offsets without a topic id belong to that topic.
	deletedBefore int64
}

// offsetStore holds the offsets of one machine, like Kafka's OffsetMetadataManager. Only Apply
// changes them.
type offsetStore struct {
	byGroup    map[string]map[protocol.TopicPartition]*partitionOffsets
	byTopic    map[string]*topicGroups
	byProducer map[int64]map[offsetKey]struct{}
	// end is the journal position after the latest offset record.
	end int64
}

func newOffsetStore() offsetStore {
	return offsetStore{
		byGroup:    make(map[string]map[protocol.TopicPartition]*partitionOffsets),
		byTopic:    make(map[string]*topicGroups),
		byProducer: make(map[int64]map[offsetKey]struct{}),
	}
}

func (o *offsetStore) of(group string) map[protocol.TopicPartition]*partitionOffsets {
	return o.byGroup[group]
}

// partitions returns the partitions that a group has offsets for, sorted.
func (o *offsetStore) partitions(group string) []protocol.TopicPartition {
	return slices.SortedFunc(maps.Keys(o.byGroup[group]), protocol.TopicPartition.Compare)
}

func (o *offsetStore) put(key offsetKey, offset committedOffset) {
	target := o.ensure(key)
	target.committed, target.hasCommitted = offset, true
	o.end = offset.position + 1
}

func (o *offsetStore) putPending(key offsetKey, producerID int64, offset committedOffset) {
	target := o.ensure(key)
	if target.pending == nil {
		target.pending = make(map[int64]committedOffset)
	}
	target.pending[producerID] = offset
	if o.byProducer[producerID] == nil {
		o.byProducer[producerID] = make(map[offsetKey]struct{})
	}
	o.byProducer[producerID][key] = struct{}{}
	o.end = offset.position + 1
}

func (o *offsetStore) endTransaction(producerID int64, commit bool) {
	for key := range o.byProducer[producerID] {
		target := o.byGroup[key.group][key.TopicPartition]
		offset := target.pending[producerID]
		delete(target.pending, producerID)
		if len(target.pending) == 0 {
			target.pending = nil
		}
		if commit && (!target.hasCommitted || offset.position > target.committed.position) {
			target.committed, target.hasCommitted = offset, true
		}
		if !target.hasCommitted && target.pending == nil {
			o.remove(key)
		}
	}
	delete(o.byProducer, producerID)
}

func (o *offsetStore) ensure(key offsetKey) *partitionOffsets {
	if found := o.byGroup[key.group][key.TopicPartition]; found != nil {
		return found
	}
	if o.byGroup[key.group] == nil {
		o.byGroup[key.group] = make(map[protocol.TopicPartition]*partitionOffsets)
	}
	if o.byTopic[key.Topic] == nil {
		o.byTopic[key.Topic] = &topicGroups{partitionCounts: make(map[string]int)}
	}
	created := &partitionOffsets{}
	o.byGroup[key.group][key.TopicPartition] = created
	o.byTopic[key.Topic].partitionCounts[key.group]++
	return created
}

// remove applies a tombstone. It also drops the partition's pending offsets, because the
// tombstone is the later record.
func (o *offsetStore) remove(key offsetKey) {
	offsets := o.byGroup[key.group]
	target := offsets[key.TopicPartition]
	if target == nil {
		return
	}
	for producerID := range target.pending {
		delete(o.byProducer[producerID], key)
		if len(o.byProducer[producerID]) == 0 {
			delete(o.byProducer, producerID)
		}
	}
	delete(offsets, key.TopicPartition)
	if len(offsets) == 0 {
		delete(o.byGroup, key.group)
	}
	users := o.byTopic[key.Topic]
	users.partitionCounts[key.group]--
	if users.partitionCounts[key.group] == 0 {
		delete(users.partitionCounts, key.group)
	}
	if len(users.partitionCounts) == 0 {
		delete(o.byTopic, key.Topic)
	}
}
