package replica

import (
	"context"
	"slices"
	"time"

	"github.com/minnow/minnow/log"
)

// The high watermark is the offset below which records are committed. Consumers read only below it,
// and a produce with acks=all is answered when the high watermark passes its records.
//
// The leader advances it in maybeAdvanceHighWatermark, to the lowest offset that is durable on every
// in-sync replica. That runs after every event that can move it: an append, a finished fsync, a
// follower's fetch and a change of the ISR. Followers learn it from the leader's Fetch responses, in
// copyRecords. Kafka's equivalent is Partition.maybeIncrementLeaderHW.

// update runs mutate under the partition's lock. A leader then advances its high watermark, and
// completes the waiters that are satisfied. The result is the log's offsets, or zero on a follower.
func (p *Partition) update(mutate func()) (offsets log.Offsets) {
	var done [stages]waiters
	p.mu.Lock()
	mutate()
	if p.role == leading {
		var durable int64
		offsets, durable = p.maybeAdvanceHighWatermark()
		done[Durable] = p.waiters[Durable].takeUpTo(durable)
		done[Committed] = p.waiters[Committed].takeUpTo(offsets.HighWatermark)
	}
	p.mu.Unlock()
	for _, stage := range done {
		stage.finish(nil)
	}
	return offsets
}

// maybeAdvanceHighWatermark raises a leader's high watermark as far as the replicas allow. It returns
// the log's offsets, and how far the log is durable on this broker. The caller holds mu.
func (p *Partition) maybeAdvanceHighWatermark() (offsets log.Offsets, durable int64) {
	offsets = p.log.Offsets()
	durable = p.durableEnd(offsets)
	if committed := p.replicatedEnd(durable); committed > offsets.HighWatermark {
		offsets = p.log.AdvanceHighWatermark(committed)
		p.storeHighWatermark(offsets.HighWatermark)
		p.wake(wakeAll)
	}
	return offsets, durable
}

func (p *Partition) durableEnd(offsets log.Offsets) int64 {
	if offsets.Synced < p.syncGoal {
		return offsets.Synced
	}
	return offsets.End
}

// replicatedEnd returns how far the log is committed, given how far it is durable here.
func (p *Partition) replicatedEnd(durable int64) int64 {
	if p.replication == nil {
		return durable
	}
	if len(p.state.ISR) < p.minISR() || !p.state.TakesWrites() {
		// The high watermark stops while the ISR is below its minimum. That makes eligible
		// leader replicas safe to elect (KIP-966).
		return unknown
	}
	for i := range p.replication.followers {
		if f := &p.replication.followers[i]; f.end < durable && p.holdsBack(f) {
			durable = f.end
		}
	}
	return durable
}

// holdsBack reports whether the high watermark waits for a follower: because it
// is in the ISR, may be, or is close and could otherwise never reach it.
func (p *Partition) holdsBack(f *follower) bool {
	if slices.Contains(p.state.ISR, f.id) {
		return true
	}
	if proposed := p.replication.proposal; proposed != nil && slices.Contains(proposed.isr, f.id) {
		return true
	}
	return !f.caughtUp.IsZero() && time.Since(f.caughtUp) <= p.topic.set.maxLag() && p.mayJoin(f)
}

// IsHighWatermarkCurrent reports whether the high watermark has reached the start of this
// leader's epoch. Until then it may be behind what the last leader told clients.
func (p *Partition) IsHighWatermarkCurrent() bool {
	p.mu.Lock()
	defer p.mu.Unlock()
	return p.log.Offsets().HighWatermark >= p.epochStart
}

// The high watermark of a replicated partition is stored in the manifest. After a
// restart the leader can then serve what was committed although too few replicas are
// in sync to commit it again, and a follower knows which records it must not truncate.
// The stored value may lag, by one flush of the manifest, but is never too high.

// restoreHighWatermark gives a log that has just been opened its stored high watermark.
func (p *Partition) restoreHighWatermark() error {
	manifest := p.topic.set.Dir.Manifest()
	stored := manifest.HighWatermark(p.Key())
	restored := p.log.AdvanceHighWatermark(stored).HighWatermark
	if restored >= stored {
		return nil
	}
	// A power cut took unsynced records. Others will get their offsets, and must not pass for committed.
	manifest.SetHighWatermark(p.Key(), restored)
	return manifest.Flush()
}

// storeHighWatermark gives the manifest the high watermark for its next flush. The only
// replica of a partition needs none, since all that it has is committed. The caller holds mu.
func (p *Partition) storeHighWatermark(offset int64) {
	if len(p.state.Replicas) > 1 && p.role < offline {
		p.topic.set.Dir.Manifest().SetHighWatermark(p.Key(), offset)
	}
}

// flushHighWatermarks stores the high watermarks now, for a partition whose ISR has
// fallen below its minimum: a crash would otherwise hide its last committed records
// for as long as that lasts.
func (s *Set) flushHighWatermarks(context.Context, []*Partition) (again []*Partition) {
	_ = s.Dir.Manifest().Flush() // A failure is final, and the next periodic flush stops the broker.
	return nil
}
