package replica

import (
	"context"
	"math"
	"slices"
	"time"
)

// unknown is an offset or a broker epoch that a follower has not yet told.
const unknown = -1

// replication is what a leader knows of the other replicas, within one epoch.
type replication struct {
	followers []follower
	// isr is the ISR as of the last change of state.
	isr []int32
	// proposal is the ISR change that the controller may have made without this
	// broker having heard of it, or nil.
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
	// caughtUp is the latest time whose log end the follower is known to have.
	caughtUp time.Time
	// Under steady writes no fetch asks for the very end, so a follower also
	// catches up with the log as it was at its previous fetch.
	lastFetch      time.Time
	endAtLastFetch int64
	// sentBytes is the size of the records in the answer to that fetch.
	sentBytes int
}

// trackFollowers has the leader know of exactly the replicas in its state.
// stateMoved says that the partition epoch has risen, which settles any proposal.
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
		p.topic.set.stoppedCommitting.add(p)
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
			// It may have been taken out because it lost its log: only a new fetch can
			// say how much it has.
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

// FollowerFetch is what a follower's fetch says of its log, which does not diverge
// from the leader's.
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
		return errAhead // The follower may know of a reassignment that has yet to arrive here.
	}
	return errNotLeader
}

// UpdateFollower takes in a follower's fetch, which may commit records and bring
// the follower into the ISR.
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
			p.doubt(f.end, f.sentBytes)
		}
		if f.start != progress.Start {
			p.wake(wakeAll)
		}
		f.brokerEpoch, f.start, f.end = progress.BrokerEpoch, progress.Start, progress.End
		f.lastFetch, f.endAtLastFetch, f.sentBytes = now, offsets.End, 0
		isInSync, isUnverified := slices.Contains(p.state.ISR, f.id), slices.Contains(p.state.Unverified(), f.id)
		switch {
		case !p.state.TakesWrites():
		case !isInSync && p.hasCaughtUp(f):
			p.propose(append(slices.Clone(p.state.ISR), f.id), now)
		case isUnverified && p.hasCaughtUp(f):
			p.propose(p.state.ISR, now)
		case isUnverified && isInSync && f.end < offsets.HighWatermark:
			// It has lost committed records, and writes must not wait while it copies them again.
			p.propose(slices.DeleteFunc(slices.Clone(p.state.ISR), func(id int32) bool { return id == f.id }), now)
		}
	})
}

// RecordSentBytes takes in the size of the records in the answer to a follower's fetch.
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

// PreferredReadReplica returns the in-sync follower from which a client in a rack had
// better read an offset, if there is one.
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

// ReplicatedToAll returns the offset below which every replica, in sync or not,
// has the log. A tombstone or a marker above it must outlive compaction, or a
// replica that is away would never learn of it.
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

// AwaitLogStart waits until no live replica has records below offset, which the
// leader has deleted, and returns the lowest log start among them.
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
		return unknown, p.role.refusal()
	}
	lowest := p.log.Offsets().Start
	for _, id := range p.state.Replicas {
		if f, broker := p.follower(id), p.topic.set.image.Load().Broker(id); f != nil && broker != nil && !broker.Fenced {
			lowest = min(lowest, f.start)
		}
	}
	return lowest, nil
}

// doubt has the records checked that a follower was sent and asks for again. A
// leader sends recent ones unread, so if the follower refused them as damaged, it would
// otherwise be stuck until the next scrub. The caller holds mu.
func (p *Partition) doubt(offset int64, bytes int) {
	if p.isDoubted {
		return
	}
	p.isDoubted = true
	p.topic.set.tasks.start(func(ctx context.Context) {
		if _, _, err := p.log.Scrub(ctx, offset, int64(bytes)); ctx.Err() == nil {
			_ = p.OfflineOnStorageError(err)
		}
		p.mu.Lock()
		defer p.mu.Unlock()
		p.isDoubted = false
	})
}
