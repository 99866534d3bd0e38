package share

import (
	"context"

	"github.com/minnow/minnow/broker/replica"
	"github.com/minnow/minnow/broker/share/store"
	"github.com/minnow/minnow/broker/share/window"
	"github.com/minnow/minnow/internal/config"
)

// loading is a part of a fetch whose state is being read from the store.
type loading struct {
	store.Entry
	part   *part
	source *replica.Partition
	// fresh says that Start was chosen just now.
	fresh bool
}

// load finds the partition of each part, or its error. A part whose state is out
// of reach gets neither: clients would take that error for a fatal one.
func (f *fetch) load(ctx context.Context) {
	loads := f.findPartitions()
	if len(loads) == 0 {
		return
	}
	entries := make([]*store.Entry, len(loads))
	for i, l := range loads {
		entries[i] = &l.Entry
	}
	f.client.Read(ctx, f.session.group.id, entries)
	for _, l := range loads {
		if l.Err != nil && !store.IsUnavailable(l.Err) {
			l.part.err = fenced(l.Err)
		}
		if l.fresh = l.Err == nil && l.Start < 0; l.fresh {
			l.Start, l.part.err = f.firstOffset(l.source)
		}
	}
	// Until its start is stored, a new leader would choose a later one and skip records.
	for part, outcome := range f.install(loads) {
		if await(ctx, outcome) != nil {
			part.partition = nil
		}
	}
}

// findPartitions returns the parts that need the store.
func (f *fetch) findPartitions() (loads []*loading) {
	f.mu.Lock()
	defer f.mu.Unlock()
	for _, part := range f.parts {
		source, epoch, err := f.leaderOf(part.id)
		if p := f.session.group.current(part.id); err != nil {
			part.err = err
		} else if p != nil && part.subscription.loaded {
			part.partition = p
		} else {
			l := &loading{part: part, source: source}
			l.TopicIDPartition, l.LeaderEpoch = part.id, epoch
			loads = append(loads, l)
		}
	}
	return loads
}

// install makes partitions of what was read, unless those in place are as new.
func (f *fetch) install(loads []*loading) map[*part]<-chan error {
	f.mu.Lock()
	defer f.mu.Unlock()
	g, starts := f.session.group, make(map[*part]<-chan error)
	for _, l := range loads {
		// Once the session has ended, a later one may have moved the state on.
		if l.Err != nil || l.part.err != nil || f.session.ended || f.life.Err() != nil {
			continue
		}
		p := g.current(l.TopicIDPartition)
		if p != nil && p.leaderEpoch <= l.LeaderEpoch && p.stateEpoch < l.StateEpoch {
			p.retire(errNotLeader)
			p = nil
		}
		if p == nil {
			p = &partition{
				group: g, id: l.TopicIDPartition, source: l.source, leaderEpoch: l.LeaderEpoch, stateEpoch: l.StateEpoch,
				window: window.New(l.Start, l.Ranges), watchers: make(map[chan<- struct{}]struct{}),
			}
			g.partitions[p.id] = p
			f.Logger.Debug("took over a share group's partition", "group", g.id, "topic_id", p.id.TopicID, "partition", p.id.Partition, "leader_epoch", p.leaderEpoch)
		}
		// The write of a fresh start may fail, so the session's next fetch reads again.
		if l.part.partition, l.part.subscription.loaded = p, !l.fresh; l.fresh {
			starts[l.part] = p.commit()
		}
	}
	return starts
}

// firstOffset returns where the group begins a partition that it has never fetched from.
func (f *fetch) firstOffset(source *replica.Partition) (int64, error) {
	offsets := source.Log().Offsets()
	switch f.policy.StartAge {
	case config.StartEarliest:
		return offsets.Start, nil
	case config.StartLatest:
		return offsets.HighWatermark, nil
	}
	found, ok, err := source.Log().OffsetForTime(max(0, f.DataClock.Now().Add(-f.policy.StartAge).UnixMilli()))
	if !ok {
		return offsets.HighWatermark, source.OfflineOnStorageError(err)
	}
	return min(found.Offset, offsets.HighWatermark), nil
}
