package groupcoord

import (
	"cmp"
	"maps"
	"slices"
	"strings"

	"github.com/minnow/minnow/protocol"
)

// never is the expiry time of an offset that has none of its own.
const never = -1

func compareTopicPartitions(a, b protocol.TopicPartition) int {
	return cmp.Or(strings.Compare(a.Topic, b.Topic), cmp.Compare(a.Partition, b.Partition))
}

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
	// topicID is zero in a record of version 1, which an earlier release wrote for a commit with its own expiry.
	topicID protocol.TopicID
	// position is the record's offset in the journal.
	position int64
}

// slot holds what is known of one partition in one group. It exists only while
// it has a committed or a pending offset.
type slot struct {
	committed    committedOffset
	hasCommitted bool
	// pending holds the offsets of open transactions, by producer id.
	pending map[int64]committedOffset
}

// topicUsers lists the groups that have offsets for a topic name.
type topicUsers struct {
	// slots counts them by group.
	slots map[string]int
	// deletedBefore is the journal position at which the name was last seen deleted.
	deletedBefore int64
}

// offsetStore holds the offsets of one machine. Only Apply changes them.
type offsetStore struct {
	byGroup    map[string]map[protocol.TopicPartition]*slot
	byTopic    map[string]*topicUsers
	byProducer map[int64]map[offsetKey]struct{}
	// end is the position after that of the latest offset.
	end int64
}

func newOffsetStore() offsetStore {
	return offsetStore{
		byGroup:    make(map[string]map[protocol.TopicPartition]*slot),
		byTopic:    make(map[string]*topicUsers),
		byProducer: make(map[int64]map[offsetKey]struct{}),
	}
}

func (o *offsetStore) of(group string) map[protocol.TopicPartition]*slot { return o.byGroup[group] }

// partitions returns those that a group has slots for, in order.
func (o *offsetStore) partitions(group string) []protocol.TopicPartition {
	return slices.SortedFunc(maps.Keys(o.byGroup[group]), compareTopicPartitions)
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
		if delete(target.pending, producerID); len(target.pending) == 0 {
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

func (o *offsetStore) ensure(key offsetKey) *slot {
	if found := o.byGroup[key.group][key.TopicPartition]; found != nil {
		return found
	}
	if o.byGroup[key.group] == nil {
		o.byGroup[key.group] = make(map[protocol.TopicPartition]*slot)
	}
	if o.byTopic[key.Topic] == nil {
		o.byTopic[key.Topic] = &topicUsers{slots: make(map[string]int)}
	}
	created := &slot{}
	o.byGroup[key.group][key.TopicPartition] = created
	o.byTopic[key.Topic].slots[key.group]++
	return created
}

// remove drops a slot with its pending offsets: the tombstone is the later record.
func (o *offsetStore) remove(key offsetKey) {
	slots := o.byGroup[key.group]
	target := slots[key.TopicPartition]
	if target == nil {
		return
	}
	for producerID := range target.pending {
		if delete(o.byProducer[producerID], key); len(o.byProducer[producerID]) == 0 {
			delete(o.byProducer, producerID)
		}
	}
	if delete(slots, key.TopicPartition); len(slots) == 0 {
		delete(o.byGroup, key.group)
	}
	users := o.byTopic[key.Topic]
	if users.slots[key.group]--; users.slots[key.group] == 0 {
		delete(users.slots, key.group)
	}
	if len(users.slots) == 0 {
		delete(o.byTopic, key.Topic)
	}
}
