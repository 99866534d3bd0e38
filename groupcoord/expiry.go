package groupcoord

import (
	"context"
	"maps"
	"slices"

	"github.com/minnow/minnow/groupcoord/internal/step"
	"github.com/minnow/minnow/protocol"
)

// maxSweptPerStep is how many groups and offsets one step of a sweep looks at
// before it lets requests in.
const maxSweptPerStep = 10_000

// sweep visits groups in the background, one batch of tombstones at a time. It
// always deletes the offsets of deleted topics, and on request what has expired.
type sweep struct {
	timer step.Timer
	queue []string
	// expiring has an entry for each queued group: whether to apply retention to it.
	expiring map[string]bool
}

// Expire deletes the offsets and empty groups that are past retention on the
// data clock. It returns at once.
func (s *Service) Expire() { s.tellAll((*machine).expire) }

// isSweeping is answered with a bool.
func (m *machine) expire(s *step.Step) { m.startSweep(s, m.groupIDs(), true) }

func (m *machine) isSweeping(*step.Step, struct{}) (bool, error) { return len(m.sweep.queue) > 0, nil }

// IsExpiring reports whether any work of Expire is left.
func (s *Service) IsExpiring(ctx context.Context) bool {
	return slices.ContainsFunc(s.shards.Led(), func(partition int32) bool {
		sweeping, _ := call(ctx, s, partition, (*machine).isSweeping, struct{}{})
		return sweeping
	})
}

// TopicsChanged reports that topics were created, deleted or given more partitions,
// so that assignments follow. The offsets of the deleted ones go with them; the
// call must come before their names can be used again.
func (s *Service) TopicsChanged(created, deleted []string) {
	s.tellAll(func(m *machine, current *step.Step) { m.topicsChanged(current, created, deleted) })
}

func (m *machine) topicsChanged(s *step.Step, created, deleted []string) {
	m.consumer.TopicsChanged(s, slices.Concat(created, deleted))
	m.share.TopicsChanged()
	for _, name := range deleted {
		if users := m.offsets.byTopic[name]; users != nil {
			users.deletedBefore = m.offsets.end
			m.startSweep(s, slices.Sorted(maps.Keys(users.slots)), false)
		}
	}
}

func (m *machine) startSweep(s *step.Step, ids []string, expiring bool) {
	if len(ids) == 0 {
		return
	}
	if m.sweep.expiring == nil {
		m.sweep.expiring = make(map[string]bool)
	}
	for _, id := range ids {
		wasExpiring, queued := m.sweep.expiring[id]
		if !queued {
			m.sweep.queue = append(m.sweep.queue, id)
		}
		m.sweep.expiring[id] = expiring || wasExpiring
	}
	m.timers.Set(&m.sweep.timer, s.Now.Monotonic)
}

func (m *machine) abandonSweep() {
	m.timers.Stop(&m.sweep.timer)
	m.sweep.queue, m.sweep.expiring = nil, nil
}

func (m *machine) continueSweep(s *step.Step) {
	batch := m.newTombstones(s)
	for swept := 0; len(m.sweep.queue) > 0; {
		id := m.sweep.queue[0]
		if swept >= maxSweptPerStep || !m.sweepGroup(batch, id, m.sweep.expiring[id]) {
			m.timers.Set(&m.sweep.timer, s.Now.Monotonic)
			return
		}
		swept += 1 + len(m.offsets.of(id))
		m.sweep.queue = m.sweep.queue[1:]
		delete(m.sweep.expiring, id)
	}
	m.abandonSweep()
}

// sweepGroup reports whether all that it had to delete fitted the batch.
func (m *machine) sweepGroup(batch *tombstones, id string, expiring bool) bool {
	owner := m.groups[id]
	if owner == nil {
		return true
	}
	slots := m.offsets.of(id)
	var doomed []protocol.TopicPartition
	for partition, held := range slots {
		if m.holdsOnlyOrphans(partition.Topic, held) || expiring && m.hasExpired(batch.Step, owner, partition.Topic, held) {
			doomed = append(doomed, partition)
		}
	}
	slices.SortFunc(doomed, compareTopicPartitions)
	isGone := expiring && len(doomed) == len(slots) && owner.IsIdle()
	return batch.deleteOffsets(id, doomed) && (!isGone || batch.deleteGroup(owner))
}

func (m *machine) hasExpired(s *step.Step, owner group, topic string, held *slot) bool {
	if len(held.pending) > 0 {
		return false
	}
	startMillis, running := owner.RetentionStart(topic, held.committed.commitMillis)
	retentionMillis := m.config.OffsetsRetention.Milliseconds()
	if committed := held.committed; committed.expireMillis != never {
		startMillis, retentionMillis = committed.commitMillis, committed.expireMillis-committed.commitMillis
	}
	return running && s.Now.MillisSince(startMillis, m.config.DataClock) >= retentionMillis
}

// holdsOnlyOrphans guards a tombstone, which would also take with it an offset
// for a new topic of the same name.
func (m *machine) holdsOnlyOrphans(topic string, held *slot) bool {
	return (!held.hasCommitted || m.isOrphan(topic, held.committed)) && !m.hasPending(topic, held)
}

// hasPending reports whether an open transaction may yet change what a fetch returns.
func (m *machine) hasPending(topic string, held *slot) bool {
	for _, offset := range held.pending {
		if !m.isOrphan(topic, offset) {
			return true
		}
	}
	return false
}

// isOrphan reports whether the topic that an offset was committed for is gone.
func (m *machine) isOrphan(topic string, offset committedOffset) bool {
	if !offset.topicID.IsZero() {
		return m.topics.WasDeleted(offset.topicID)
	}
	_, partitions := m.topics.Lookup(topic)
	return partitions == 0 || offset.position < m.offsets.byTopic[topic].deletedBefore
}
