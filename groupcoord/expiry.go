package groupcoord

import (
	"context"
	"maps"
	"slices"

	"github.com/minnow/minnow/groupcoord/internal/step"
	"github.com/minnow/minnow/protocol"
)

// maxSweptPerStep is how many groups and offsets one step of a sweep examines, so that requests
// can run between steps.
const maxSweptPerStep = 10_000

// sweep deletes offsets and groups in the background, one batch of tombstones for each step. It
// always deletes the offsets of deleted topics. It deletes expired offsets and groups only when
// Expire started it.
type sweep struct {
	timer step.Timer
	queue []string
	// expiring has an entry for each queued group, which is true if retention should be applied
	// to it.
	expiring map[string]bool
}

// Expire starts deleting the offsets and empty groups that are past their retention on the data
// clock (KIP-211). It returns at once.
func (s *Service) Expire() { s.runOnEveryMachine((*machine).expire) }

// expire starts a sweep of all groups that applies retention.
func (m *machine) expire(s *step.Step) { m.startSweep(s, m.groupIDs(), true) }

func (m *machine) isSweeping(*step.Step, struct{}) (bool, error) { return len(m.sweep.queue) > 0, nil }

// IsExpiring reports whether a sweep is still running.
func (s *Service) IsExpiring(ctx context.Context) bool {
	return slices.ContainsFunc(s.shards.Led(), func(partition int32) bool {
		sweeping, _ := call(ctx, s, partition, (*machine).isSweeping, struct{}{})
		return sweeping
	})
}

// TopicsChanged reports that topics were created, deleted or given more partitions, so that
// assignments are updated. The offsets of deleted topics are deleted too. It must be called
// before a deleted topic's name can be reused.
func (s *Service) TopicsChanged(created, deleted []string) {
	s.runOnEveryMachine(func(m *machine, current *step.Step) { m.topicsChanged(current, created, deleted) })
}

func (m *machine) topicsChanged(s *step.Step, created, deleted []string) {
	m.consumer.TopicsChanged(s, slices.Concat(created, deleted))
	m.share.TopicsChanged()
	for _, name := range deleted {
		if users := m.offsets.byTopic[name]; users != nil {
			users.deletedBefore = m.offsets.end
			m.startSweep(s, slices.Sorted(maps.Keys(users.partitionCounts)), false)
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

func (m *machine) stopSweep() {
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
	m.stopSweep()
}

// sweepGroup adds a group's tombstones to the batch, and reports whether all of them fitted.
func (m *machine) sweepGroup(batch *tombstones, id string, expiring bool) bool {
	owner := m.groups[id]
	if owner == nil {
		return true
	}
	offsets := m.offsets.of(id)
	var deletable []protocol.TopicPartition
	for partition, stored := range offsets {
		if m.holdsOnlyOrphans(partition.Topic, stored) || expiring && m.hasExpired(batch.Step, owner, partition.Topic, stored) {
			deletable = append(deletable, partition)
		}
	}
	slices.SortFunc(deletable, protocol.TopicPartition.Compare)
	isGone := expiring && len(deletable) == len(offsets) && owner.CanExpire()
	return batch.deleteOffsets(id, deletable) && (!isGone || batch.deleteGroup(owner))
}

func (m *machine) hasExpired(s *step.Step, owner group, topic string, stored *partitionOffsets) bool {
	if len(stored.pending) > 0 {
		return false
	}
	startMillis, running := owner.RetentionStart(topic, stored.committed.commitMillis)
	retentionMillis := m.config.OffsetsRetention.Milliseconds()
	if committed := stored.committed; committed.expireMillis != never {
		startMillis, retentionMillis = committed.commitMillis, committed.expireMillis-committed.commitMillis
	}
	return running && s.Now.MillisSince(startMillis, m.config.DataClock) >= retentionMillis
}

// holdsOnlyOrphans reports whether all of a partition's offsets, committed and pending, belong
// to a deleted topic. Only then is a tombstone safe, because it would also delete an offset for
// a new topic of the same name.
func (m *machine) holdsOnlyOrphans(topic string, stored *partitionOffsets) bool {
	return (!stored.hasCommitted || m.isOrphan(topic, stored.committed)) && !m.hasPending(topic, stored)
}

// hasPending reports whether an open transaction could still change the partition's committed
// offset.
func (m *machine) hasPending(topic string, stored *partitionOffsets) bool {
	for _, offset := range stored.pending {
		if !m.isOrphan(topic, offset) {
			return true
		}
	}
	return false
}

// isOrphan reports whether the topic that an offset was committed for has been deleted.
func (m *machine) isOrphan(topic string, offset committedOffset) bool {
	if !offset.topicID.IsZero() {
		return m.topics.WasDeleted(offset.topicID)
	}
	_, partitions := m.topics.Lookup(topic)
	return partitions == 0 || offset.position < m.offsets.byTopic[topic].deletedBefore
}
