package replica

import (
	"context"
	"math"
	"slices"
	"time"
)

// unknown is an offset or a broker epoch that is not known yet.
const unknown = -1

// replication is a leader's view of the other replicas, for one leader epoch.
type replication struct {
	followers []follower
	// isr is the ISR as of the last change of state.
	isr []int32
	// proposal is the pending ISR change, or nil. The controller may already have made it.
	proposal *proposal
	// proposeAfter keeps a refused proposal from being repeated at once.
	proposeAfter time.Time
}

// follower is the progress of one replica, as of its last fetch.
type follower struct {
	id          int32
	brokerEpoch int64
	// The follower's log is durable up to end.
	start, end int64
	// caughtUp is the latest time at which the leader's log ended no later than the follower's does now.
	// It is Kafka's lastCaughtUpTimeMs.
	caughtUp time.Time
	// Under steady writes a follower never fetches at the very end of the log. So it also counts as
	// caught up at its previous fetch if it has reached the log end of that moment.
	lastFetch      time.Time
	endAtLastFetch int64
	// sentBytes is the size of the records in the response to the last fetch.
	sentBytes int
}

// trackFollowers makes the list of followers match the partition's replicas. stateMoved is set if the
// partition epoch has risen, which ends any pending proposal. The caller holds mu.
func (p *Partition) trackFollowers(stateMoved bool) {
	if p.role != leading || len(p.state.Replicas) == 1 {
		p.replication = nil
		return
	}
	if p.replication == nil {
		p.replication = &replication{}
		p.topic.hasLedOthers.Store(true)
	} else if !stateMoved {
		return
	}
	p.storeHighWatermark(p.log.Offsets().HighWatermark)
	if len(p.state.ISR) < p.minISR() {
		p.topic.set.underMinISR.add(p)
	}
	followers := make([]follower, 0, len(p.state.Replicas)-1)
	for _, id := range p.state.Replicas {
		if known := p.follower(id); known != nil {
			followers = append(followers, *known)
		} else if id != p.topic.set.NodeID {
			added := follower{id: id, brokerEpoch: unknown, start: unknown, end: unknown, endAtLastFetch: math.MaxInt64}
			if slices.Contains(p.state.ISR, id) {
				added.caughtUp = time.Now()
			}
			followers = append(followers, added)
		}
	}
	for i := range followers {
		if f := &followers[i]; !slices.Contains(p.state.ISR, f.id) && p.replication.wasInSync(f.id) {
			// The follower may have left the ISR because it lost its log. Forget its offsets until it
			// fetches again.
			f.end, f.caughtUp, f.endAtLastFetch = unknown, time.Time{}, math.MaxInt64
		}
	}
	p.replication.followers, p.replication.proposal, p.replication.isr = followers, nil, p.state.ISR
}

func (r *replication) wasInSync(id int32) bool { return slices.Contains(r.isr, id) }

func (p *Partition) follower(id int32) *follower {
	if p.replication != nil {
		for i := range p.replication.followers {
			if p.replication.followers[i].id == id {
				return &p.replication.followers[i]
			}
		}
	}
	return nil
}

// FollowerFetch is the state of a follower's log, taken from a fetch that showed no divergence.
type FollowerFetch struct {
	ReplicaID   int32
	BrokerEpoch int64
	LeaderEpoch int32
	Start, End  int64
}

// CheckFollower returns nil if this broker leads the partition in the given
// epoch, and the given broker is one of its followers.
func (p *Partition) CheckFollower(replicaID, leaderEpoch int32) error {
	p.mu.Lock()
	defer p.mu.Unlock()
	if err := p.checkLeader(leaderEpoch); err != nil || p.follower(replicaID) != nil {
		return err
	}
	if leaderEpoch != AnyEpoch {
		return errUnknownEpoch // The follower may know of a reassignment that has yet to arrive here.
	}
	return errNotLeader
}

// UpdateFollower records a follower's fetch, like Kafka's updateFollowerFetchState. That may advance
// the high watermark and add the follower to the ISR.
func (p *Partition) UpdateFollower(progress FollowerFetch, now time.Time) {
	p.update(func() {
		f := p.follower(progress.ReplicaID)
		if f == nil || progress.LeaderEpoch != p.state.LeaderEpoch || progress.BrokerEpoch < f.brokerEpoch {
			return
		}
		offsets := p.log.Offsets()
		switch {
		case progress.End >= offsets.End:
			f.caughtUp = now
		case progress.End >= f.endAtLastFetch:
			f.caughtUp = f.lastFetch
		case progress.End < f.end:
			f.caughtUp = time.Time{}
		}
		if f.sentBytes > 0 && progress.End == f.end {
			p.verifyRefetched(f.end, f.sentBytes)
		}
		if f.start != progress.Start {
			p.wake(wakeAll)
		}
		f.brokerEpoch, f.start, f.end = progress.BrokerEpoch, progress.Start, progress.End
		f.lastFetch, f.endAtLastFetch, f.sentBytes = now, offsets.End, 0
		isInSync, isUnverified := slices.Contains(p.state.ISR, f.id), slices.Contains(p.state.Unverified(), f.id)
		switch {
		case !p.state.AcceptsWrites():
		case !isInSync && p.hasCaughtUp(f):
			p.propose(append(slices.Clone(p.state.ISR), f.id), now)
		case isUnverified && p.hasCaughtUp(f):
			p.propose(p.state.ISR, now)
		case isUnverified && isInSync && f.end < offsets.HighWatermark:
			// The follower has lost committed records. Remove it, so that writes do not wait while it copies
			// them again.
			p.propose(slices.DeleteFunc(slices.Clone(p.state.ISR), func(id int32) bool { return id == f.id }), now)
		}
	})
}

// RecordSentBytes records the size of the records in the response to a follower's fetch.
func (p *Partition) RecordSentBytes(replicaID int32, bytes int) {
	if set := p.topic.set; p.Config().LeaderThrottled.Contains(p.index, set.NodeID) {
		set.leaderQuota.spend(bytes)
	}
	p.mu.Lock()
	defer p.mu.Unlock()
	if f := p.follower(replicaID); f != nil {
		f.sentBytes = bytes
	}
}

// PreferredReadReplica returns an in-sync follower in the client's rack that has the offset, if the
// leader is in another rack (KIP-392).
func (p *Partition) PreferredReadReplica(rack string, offset int64) (id int32, found bool) {
	image := p.topic.set.image.Load()
	isNear := func(id int32) bool { return image.Broker(id) != nil && image.Broker(id).Rack == rack }
	p.mu.Lock()
	defer p.mu.Unlock()
	if p.replication == nil || rack == "" || isNear(p.topic.set.NodeID) {
		return 0, false
	}
	bestEnd := offset - 1
	for _, f := range p.replication.followers {
		if f.start <= offset && f.end > bestEnd && slices.Contains(p.state.ISR, f.id) && isNear(f.id) {
			id, bestEnd, found = f.id, f.end, true
		}
	}
	return id, found
}

// ReplicatedToAll returns the offset up to which every replica, in sync or not, has the log.
// Compaction must keep the tombstones and markers above it, or a replica that is down would never get
// them.
func (p *Partition) ReplicatedToAll() int64 {
	p.mu.Lock()
	defer p.mu.Unlock()
	switch {
	case len(p.state.Replicas) == 1:
		return math.MaxInt64
	case p.replication == nil:
		return p.replicatedToAll
	}
	lowest := p.log.Offsets().HighWatermark
	for _, f := range p.replication.followers {
		lowest = min(lowest, max(f.end, 0))
	}
	return lowest
}

// AwaitLogStart waits until every live replica has deleted the records below offset, and returns the
// lowest log start offset among them. That is the low watermark of DeleteRecords (KIP-107).
func (p *Partition) AwaitLogStart(ctx context.Context, offset int64) (int64, error) {
	changed := make(chan struct{}, 1)
	p.Watch(Watcher{Changed: changed})
	defer p.Unwatch(Watcher{Changed: changed})
	p.update(func() { p.wake(wakeFollowers) })
	for {
		lowest, err := p.lowestLogStart()
		if err != nil || lowest >= offset {
			return lowest, err
		}
		select {
		case <-changed:
		case <-ctx.Done():
			return lowest, ctx.Err()
		}
	}
}

func (p *Partition) lowestLogStart() (int64, error) {
	p.mu.Lock()
	defer p.mu.Unlock()
	if p.role != leading {
		return unknown, p.role.leaderError()
	}
	lowest := p.log.Offsets().Start
	for _, id := range p.state.Replicas {
		if f, broker := p.follower(id), p.topic.set.image.Load().Broker(id); f != nil && broker != nil && !broker.Fenced {
			lowest = min(lowest, f.start)
		}
	}
	return lowest, nil
}

// verifyRefetched verifies, in the background, batches that a follower was sent and now fetches again.
// A leader sends recent batches without verifying them. If the follower refused them as damaged, it
// would otherwise be stuck until the next scrub. The caller holds mu.
func (p *Partition) verifyRefetched(offset int64, bytes int) {
	if p.isVerifying {
		return
	}
	p.isVerifying = true
	p.topic.set.tasks.start(func(ctx context.Context) {
		if _, _, err := p.log.Scrub(ctx, offset, int64(bytes)); ctx.Err() == nil {
			_ = p.OfflineOnStorageError(err)
		}
		p.mu.Lock()
		defer p.mu.Unlock()
		p.isVerifying = false
	})
}
