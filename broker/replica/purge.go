package replica

import (
	"context"
	"sync/atomic"

	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/minnow/minnow/log"
	"github.com/minnow/minnow/protocol"
	"github.com/minnow/minnow/protocol/errcode"
)

// A follower can continue its log only if the leader still has every tombstone and marker
// that follows it. Compaction keeps them for the replicas that it knows of, but not for one
// that was reassigned away and back, or restored from an old copy of its disk. Such a replica
// would keep deleted keys and show aborted records, so it empties its log and copies afresh.
//
// That loses nothing: the leader has just confirmed that the follower's log is a prefix of
// its own, and a replica that the controller could elect never empties its log. If the leader
// is the only replica in sync, it must first show that its own copy of that prefix is sound.

// errMustLeaveISR puts off a fetch until the controller no longer counts on this replica.
var errMustLeaveISR = &errcode.Error{Code: errcode.ReplicaNotAvailable}

// copyState is what a follower remembers of the leader's answers. The partition's term lock guards it.
type copyState struct {
	// harmlessBelow is the leader's purged offset as of the last records that were copied. The
	// leader had removed whatever the tombstones and markers below it apply to, so a first
	// copy may cross the gaps that they left. After a restart such a copy begins again.
	harmlessBelow int64
	// epoch is the leader epoch of the last answer that continued the log, once hasAnswer is set.
	epoch     int32
	hasAnswer bool
	// leaderIsOffline says that the leader's own replica has failed. It needs no lock.
	leaderIsOffline atomic.Bool
	// soundBelowEpoch is one more than the leader epoch in which the leader was last read without
	// damage, or checkingLeader while it is being read. It needs no lock.
	soundBelowEpoch atomic.Int32
}

const checkingLeader = -1

// followOrRestart is follow for a log that may have to begin again. The leader sent the
// answer in sentEpoch, which is earlier than epoch if a reassignment came between.
func (p *Partition) followOrRestart(ctx context.Context, epoch, sentEpoch int32, fetched *kmsg.FetchResponseTopicPartition) error {
	p.copying.leaderIsOffline.Store(fetched.ErrorCode == errcode.KafkaStorageError)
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
	offsets, state := p.log.Offsets(), &p.copying
	// A marker outlasts its records, so one below harmlessBelow may still be purged later.
	// A leader keeps those that its followers lack, but an earlier follower may not have.
	mayLackMarker := (!state.hasAnswer || state.epoch != epoch) && p.log.HasOpenTransaction()
	if mayLackMarker {
		state.harmlessBelow = 0
	}
	if mayLackMarker && offsets.End == fetched.LogStartOffset {
		// The leader cannot compare what it has deleted, which may have included the marker.
		// Every record here is below its log start, so even a replica in the ISR may let them go.
		if err := p.log.ResetTo(offsets.End); err != nil {
			return err
		}
	}
	if len(fetched.RecordBatches) > 0 {
		purged := p.purgedOf(fetched)
		if purged != log.UnknownPurged && offsets.End < purged && purged > state.harmlessBelow {
			if err := p.restartBelowPurged(purged, fetched); err != nil {
				return err
			}
		}
		if state.harmlessBelow = purged; purged == log.UnknownPurged {
			state.harmlessBelow = 0
		}
		p.log.SetSourcePurged(purged)
	}
	state.epoch, state.hasAnswer = epoch, true
	return nil
}

func (p *Partition) restartBelowPurged(purged int64, fetched *kmsg.FetchResponseTopicPartition) error {
	offsets := p.log.Offsets()
	switch {
	case offsets.Start == offsets.End && !p.log.HasOpenTransaction():
		return nil // There is nothing for a tombstone or a marker to apply to.
	case !p.isElectable():
		if !p.hasSoundCopyElsewhere(offsets) {
			return errNotLeader // The next fetch asks again.
		}
		p.topic.set.Logger.Warn("copying a replica afresh, because its leader has purged tombstones or transaction markers that it lacks",
			"topic", p.topic.name, "partition", p.index, "logEnd", offsets.End, "purgedBelow", purged)
		return p.log.ResetTo(fetched.LogStartOffset)
	case offsets.End < fetched.HighWatermark:
		return errMustLeaveISR
	}
	// It has all that is committed, and nothing else is ever purged: the leader's figure is an estimate.
	return nil
}

// hasSoundCopyElsewhere reports whether the log can be emptied without leaving a damaged
// leader with nothing to be mended from. If that is not known yet, it begins to find out.
func (p *Partition) hasSoundCopyElsewhere(offsets log.Offsets) bool {
	p.mu.Lock()
	assignment := p.state
	p.mu.Unlock()
	checked := &p.copying.soundBelowEpoch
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

// restartIfCutBelow empties a log that was truncated into its compacted part, as after an
// unclean election. The leader has records that were removed here in favour of ones now lost.
func (p *Partition) restartIfCutBelow(compactedEnd int64, fetched *kmsg.FetchResponseTopicPartition) error {
	if offsets := p.log.Offsets(); offsets.End >= compactedEnd || offsets.Start == offsets.End || p.isElectable() {
		return nil
	}
	p.topic.set.Logger.Warn("copying a replica afresh, because it was compacted with records that its leader does not have",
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
func (p *Partition) LeaderIsOffline() bool { return p.copying.leaderIsOffline.Load() }
