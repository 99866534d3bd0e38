package replica

import (
	"context"
	"sync/atomic"

	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/minnow/minnow/log"
	"github.com/minnow/minnow/protocol"
	"github.com/minnow/minnow/protocol/errcode"
)

// Compaction eventually purges tombstones and transaction markers. A follower can continue its log
// only if the leader has purged none beyond the follower's log end. Otherwise the follower would keep
// deleted keys and show aborted records. The leader keeps them for the replicas that it knows of, but
// cannot for one that was reassigned away and back, or restored from an old copy of its disk. So the
// leader sends its purged offset, and a follower that is behind it empties its log and copies it
// again.
//
// That loses nothing. The leader has just confirmed that the follower's log is a prefix of its own,
// and a replica that the controller could elect never empties its log. If the leader is the only
// replica in sync, the follower first checks that the leader's copy of that prefix is intact.

// errMustLeaveISR delays replication until the controller has removed this replica from the ISR.
var errMustLeaveISR = &errcode.Error{Code: errcode.ReplicaNotAvailable}

// followerState is what a follower remembers from the leader's responses. Partition.epochLock guards
// it.
type followerState struct {
	// knownPurged is the leader's purged offset when records were last copied. The leader had already
	// removed the records that the tombstones and markers below it applied to, so a log that is being
	// copied from scratch may continue up to it. It is not stored: after a restart such a copy begins
	// again.
	knownPurged int64
	// epoch is the leader epoch of the last response that continued the log. It is valid if hasResponse
	// is set.
	epoch       int32
	hasResponse bool
	// leaderIsOffline says that the leader's own replica has failed. It needs no lock.
	leaderIsOffline atomic.Bool
	// intactBelowEpoch is one more than the leader epoch in which the leader's log was last found
	// intact, or checkingLeader during a check. It needs no lock.
	intactBelowEpoch atomic.Int32
}

const checkingLeader = -1

// followOrRestart calls follow, and empties the log if the leader's compaction makes that necessary.
// The leader responded in sentEpoch, which is earlier than epoch if a reassignment has happened since.
func (p *Partition) followOrRestart(ctx context.Context, epoch, sentEpoch int32, fetched *kmsg.FetchResponseTopicPartition) error {
	p.fetchState.leaderIsOffline.Store(fetched.ErrorCode == errcode.KafkaStorageError)
	switch {
	case fetched.ErrorCode != errcode.None:
		return p.follow(epoch, fetched)
	case fetched.DivergingEpoch.EndOffset >= 0:
		compactedEnd := p.log.CompactedEnd()
		if err := p.follow(epoch, fetched); err != nil {
			return err
		}
		return p.asFollower(epoch, func() error { return p.restartIfCutBelow(compactedEnd, fetched) })
	}
	end := p.log.Offsets().End
	err := p.asFollower(epoch, func() error { return p.restartIfPurged(sentEpoch, fetched) })
	if errcode.Of(err) == errMustLeaveISR.Code {
		_ = p.reportDamage(ctx) // The next fetch asks again.
	}
	if err != nil || p.log.Offsets().End != end {
		return err
	}
	return p.follow(epoch, fetched)
}

// restartIfPurged empties the log if the leader's records cannot safely continue it.
func (p *Partition) restartIfPurged(epoch int32, fetched *kmsg.FetchResponseTopicPartition) error {
	offsets, state := p.log.Offsets(), &p.fetchState
	// A marker is purged later than its transaction's records, so one below knownPurged may have been
	// purged since. A leader keeps the markers that its followers lack, but a new leader may have purged
	// them while it was a follower.
	mayLackMarker := (!state.hasResponse || state.epoch != epoch) && p.log.HasOpenTransaction()
	if mayLackMarker {
		state.knownPurged = 0
	}
	if mayLackMarker && offsets.End == fetched.LogStartOffset {
		// The leader has deleted the records that follow, possibly including the marker. Every record here
		// is below the leader's log start, so even a replica in the ISR may discard them.
		if err := p.log.ResetTo(offsets.End); err != nil {
			return err
		}
	}
	if len(fetched.RecordBatches) > 0 {
		purged := p.purgedOf(fetched)
		if purged != log.UnknownPurged && offsets.End < purged && purged > state.knownPurged {
			if err := p.restartBelowPurged(purged, fetched); err != nil {
				return err
			}
		}
		state.knownPurged = purged
		if purged == log.UnknownPurged {
			state.knownPurged = 0
		}
		p.log.SetSourcePurged(purged)
	}
	state.epoch, state.hasResponse = epoch, true
	return nil
}

func (p *Partition) restartBelowPurged(purged int64, fetched *kmsg.FetchResponseTopicPartition) error {
	offsets := p.log.Offsets()
	switch {
	case offsets.Start == offsets.End && !p.log.HasOpenTransaction():
		return nil // There is nothing for a tombstone or a marker to apply to.
	case !p.isElectable():
		if !p.hasIntactCopyElsewhere(offsets) {
			return errNotLeader // The next fetch asks again.
		}
		p.topic.set.Logger.Warn("copying a replica again from the start, because its leader has purged tombstones or transaction markers that it lacks",
			"topic", p.topic.name, "partition", p.index, "logEnd", offsets.End, "purgedBelow", purged)
		return p.log.ResetTo(fetched.LogStartOffset)
	case offsets.End < fetched.HighWatermark:
		return errMustLeaveISR
	}
	// This replica has every committed record, and only committed records are ever purged. So the
	// leader's purged offset is an overestimate.
	return nil
}

// hasIntactCopyElsewhere reports whether this log can be emptied without removing the only intact copy
// of its records. If that is not known yet, it starts a check of the leader's log and returns false.
func (p *Partition) hasIntactCopyElsewhere(offsets log.Offsets) bool {
	p.mu.Lock()
	assignment := p.state
	p.mu.Unlock()
	checked := &p.fetchState.intactBelowEpoch
	last := checked.Load()
	if len(assignment.ISR) > 1 || last > assignment.LeaderEpoch {
		return true
	}
	if last != checkingLeader {
		checked.Store(checkingLeader)
		p.topic.set.tasks.start(func(ctx context.Context) {
			reader := p.forRepair(make(map[int32]bool))
			if reader.IsIntactOn(ctx, assignment.Leader, offsets.Start, offsets.End) {
				last = assignment.LeaderEpoch + 1
			}
			checked.Store(last)
		})
	}
	return false
}

// restartIfCutBelow empties a log that was truncated into its compacted part, as after an unclean
// election. Compaction removed records here because of newer ones that are now lost, while the leader
// still has the older records.
func (p *Partition) restartIfCutBelow(compactedEnd int64, fetched *kmsg.FetchResponseTopicPartition) error {
	if offsets := p.log.Offsets(); offsets.End >= compactedEnd || offsets.Start == offsets.End || p.isElectable() {
		return nil
	}
	p.topic.set.Logger.Warn("copying a replica again from the start, because it was compacted with records that its leader does not have",
		"topic", p.topic.name, "partition", p.index)
	return p.log.ResetTo(fetched.LogStartOffset)
}

// purgedOf returns the leader's purged offset. The first release does not send one.
func (p *Partition) purgedOf(fetched *kmsg.FetchResponseTopicPartition) int64 {
	purged, found := protocol.Int64Tag(&fetched.UnknownTags, protocol.PurgedTag)
	if !found && p.Config().Compact {
		return log.UnknownPurged
	}
	return purged
}

// LeaderIsOffline reports whether the last fetch found that the leader's replica has failed.
func (p *Partition) LeaderIsOffline() bool { return p.fetchState.leaderIsOffline.Load() }
