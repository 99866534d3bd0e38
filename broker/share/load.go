package share

import (
	"context"

	"github.com/minnow/minnow/broker/replica"
	"github.com/minnow/minnow/broker/share/store"
	"github.com/minnow/minnow/broker/share/window"
	"github.com/minnow/minnow/internal/config"
)

// stateLoad is one partition of a fetch whose state is being read from the store.
type stateLoad struct {
	store.Entry
	part   *part
	source *replica.Partition
	// fresh means that the group had no start offset, and one was chosen just now.
	fresh bool
}

// load sets either the partition or the error of each part. If the store is unavailable a part
// gets neither, because clients treat that error as fatal.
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
			l.part.err = clientError(l.Err)
		}
		l.fresh = l.Err == nil && l.Start < 0
		if l.fresh {
			l.Start, l.part.err = f.firstOffset(l.source)
		}
	}
	// Deliver nothing until a new start offset is stored. Otherwise a new leader would choose a
	// later one, and skip records.
	for part, outcome := range f.install(loads) {
		if await(ctx, outcome) != nil {
			part.partition = nil
		}
	}
}

// findPartitions sets the partitions that are already in memory, and returns those that must be
// read from the store.
func (f *fetch) findPartitions() (loads []*stateLoad) {
	f.mu.Lock()
	defer f.mu.Unlock()
	for _, part := range f.parts {
		source, epoch, err := f.leaderOf(part.id)
		if p := f.session.group.current(part.id); err != nil {
			part.err = err
		} else if p != nil && part.subscription.loaded {
			part.partition = p
		} else {
			l := &stateLoad{part: part, source: source}
			l.TopicIDPartition, l.LeaderEpoch = part.id, epoch
			loads = append(loads, l)
		}
	}
	return loads
}

// install creates the partitions from the loaded state, unless the ones in memory are at least
// as new. It returns the pending writes of newly chosen start offsets.
func (f *fetch) install(loads []*stateLoad) map[*part]<-chan error {
	f.mu.Lock()
	defer f.mu.Unlock()
	g, starts := f.session.group, make(map[*part]<-chan error)
	for _, l := range loads {
		// If the session has ended, a later session may have changed the state since it was
		// read.
		if l.Err != nil || l.part.err != nil || f.session.ended || f.ctx.Err() != nil {
			continue
		}
		p := g.current(l.TopicIDPartition)
		if p != nil && p.leaderEpoch <= l.LeaderEpoch && p.stateEpoch < l.StateEpoch {
			p.close(errNotLeader)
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
		// The write of a new start offset may fail, so the session's next fetch must read the
		// state again.
		l.part.partition, l.part.subscription.loaded = p, !l.fresh
		if l.fresh {
			starts[l.part] = p.commit()
		}
	}
	return starts
}

// firstOffset applies share.auto.offset.reset to a partition that the group has never fetched
// from.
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
