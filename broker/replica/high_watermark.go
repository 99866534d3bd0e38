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
	if committed := p.committedEnd(durable); committed > offsets.HighWatermark {
		offsets = p.log.AdvanceHighWatermark(committed)
		p.storeHighWatermark(offsets.HighWatermark)
		p.wake(wakeAll)
	}
	return offsets, durable
}

// durableEnd returns the offset up to which this broker's log is as durable as the settings require.
func (p *Partition) durableEnd(offsets log.Offsets) int64 {
	if offsets.Synced < p.syncGoal {
		return offsets.Synced
	}
	return offsets.End
}

// committedEnd returns the offset up to which the log is committed, given how far it is durable here.
func (p *Partition) committedEnd(durable int64) int64 {
	if p.replication == nil {
		return durable
	}
	if len(p.state.ISR) < p.minISR() || !p.state.AcceptsWrites() {
		// The high watermark stops while the ISR is below its minimum. That makes eligible
		// leader replicas safe to elect (KIP-966).
		return unknown
	}
	for i := range p.replication.followers {
		if f := &p.replication.followers[i]; f.end < durable && p.countsForHighWatermark(f) {
			durable = f.end
		}
	}
	return durable
}

// countsForHighWatermark reports whether the high watermark must wait for a follower. That includes
// the ISR and any follower in a pending ISR change, which Kafka calls the maximal ISR (KIP-497). It
// also includes a follower that has recently caught up, which could otherwise never reach a moving
// high watermark and join the ISR.
func (p *Partition) countsForHighWatermark(f *follower) bool {
	if slices.Contains(p.state.ISR, f.id) {
		return true
	}
	if proposed := p.replication.proposal; proposed != nil && slices.Contains(proposed.isr, f.id) {
		return true
	}
	return !f.caughtUp.IsZero() && time.Since(f.caughtUp) <= p.topic.set.maxLag() && p.isEligibleForISR(f)
}

// IsHighWatermarkCurrent reports whether the high watermark has reached the start of this leader's
// epoch. Until then it may be lower than one that the previous leader gave to clients (KIP-207).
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
	// A power cut removed unsynced records. New records will reuse their offsets, and must not count as
	// committed.
	manifest.SetHighWatermark(p.Key(), restored)
	return manifest.Flush()
}

// storeHighWatermark updates the manifest in memory, for its next flush. A partition's only replica
// needs no stored value, since all its records are committed. The caller holds mu.
func (p *Partition) storeHighWatermark(offset int64) {
	if len(p.state.Replicas) > 1 && p.role < offline {
		p.topic.set.Dir.Manifest().SetHighWatermark(p.Key(), offset)
	}
}

// flushHighWatermarks flushes the manifest at once, for partitions whose ISR has fallen below its
// minimum. Their high watermarks cannot advance, so a stale value after a crash would hide committed
// records until the ISR recovers.
func (s *Set) flushHighWatermarks(context.Context, []*Partition) (again []*Partition) {
	_ = s.Dir.Manifest().Flush() // A failure is final, and the next periodic flush stops the broker.
	return nil
}
