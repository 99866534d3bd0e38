package replica

import (
	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/minnow/minnow/log"
	"github.com/minnow/minnow/log/datadir"
	"github.com/minnow/minnow/metadata"
	"github.com/minnow/minnow/protocol/errcode"
)

// A follower truncates the records that its leader does not have. Each fetch carries the epoch of the
// follower's last batch, and the leader responds with a diverging epoch if the logs differ (KIP-101,
// KIP-595).
//
// A Kafka follower always obeys. Here a follower keeps the records that it knows to be committed,
// unless there has been an unclean election since. A leader that lacks committed records has lost
// them, for example because its disk was restored from an old copy, and the follower reports that to
// the controller.

// truncateToEpoch handles a diverging epoch: the leader's latest epoch that is not later than this
// log's last, and the offset at which it ends. If this log does not have that epoch, the next fetch
// repeats the check with an older one.
func (p *Partition) truncateToEpoch(fetched *kmsg.FetchResponseTopicPartition) error {
	epoch, leaderEnd, offsets := fetched.DivergingEpoch.Epoch, fetched.DivergingEpoch.EndOffset, p.log.Offsets()
	end := min(leaderEnd, offsets.End)
	if _, ownEnd := p.log.EndOfEpoch(epoch); ownEnd >= 0 {
		end = min(end, ownEnd)
	}
	if end == offsets.End {
		return errcode.New(errcode.UnknownServerError, "the leader says that the logs diverge at the end of epoch %d, but they do not", epoch)
	}
	// A leader that copied a compacted log does not know the epochs whose batches were all removed, so
	// it may report a divergence that is not real. In that case it has committed the later batches that
	// replaced them, and only the uncommitted records here can differ. This does not apply once an
	// earlier response has shown a real divergence.
	committed := offsets.HighWatermark
	mayBeCompacted := p.Config().Compact && committed <= leaderEnd && leaderEnd < fetched.HighWatermark
	if end < committed && mayBeCompacted && !p.hasRefusedTruncation() && p.protectsCommitted() {
		p.uncheckedEnd.Store(committed)
		end = committed
	}
	return p.truncate(end, fetched.HighWatermark)
}

func (p *Partition) hasRefusedTruncation() bool {
	p.mu.Lock()
	defer p.mu.Unlock()
	return p.truncationRefusal != metadata.AwaitsElection
}

// epochToCheck returns the epoch by which the leader is to check this log for divergence, or -1 for no check.
func (p *Partition) epochToCheck(end int64) int32 {
	if end == p.uncheckedEnd.Load() {
		return AnyEpoch
	}
	return p.log.LastEpoch()
}

// handleOutOfRange handles OFFSET_OUT_OF_RANGE. Either this log ends before the leader's begins, or it
// is longer than the leader's and has no epoch to compare.
func (p *Partition) handleOutOfRange(fetched *kmsg.FetchResponseTopicPartition) error {
	offsets := p.log.Offsets()
	switch {
	case fetched.LogStartOffset < 0:
	case offsets.End < fetched.LogStartOffset:
		return p.log.ResetTo(fetched.LogStartOffset)
	case offsets.End > fetched.HighWatermark:
		return p.truncate(fetched.HighWatermark, fetched.HighWatermark)
	}
	return &errcode.Error{Code: errcode.OffsetOutOfRange}
}

// protectsCommitted reports whether committed records must be kept, which is so unless there has been
// an unclean election since the last of them. The metadata records such elections only once every node
// is upgraded.
func (p *Partition) protectsCommitted() bool {
	p.mu.Lock()
	defer p.mu.Unlock()
	return p.topic.set.image.Load().FormatLevel() >= metadata.VerifiedReplicasLevel &&
		p.log.EpochAt(p.log.Offsets().HighWatermark-1) >= p.state.UncleanEpoch()
}

// truncate removes the records from offset on, unless that would destroy committed ones.
func (p *Partition) truncate(offset, leaderHighWatermark int64) error {
	offsets := p.log.Offsets()
	if offset >= offsets.End {
		return nil
	}
	if first := max(offset, offsets.Start); first < offsets.HighWatermark {
		if p.protectsCommitted() {
			return p.refuseTruncation(offset, leaderHighWatermark)
		}
		if err := p.recordLoss(datadir.LossUncleanElection, log.Range{First: first, Last: offsets.HighWatermark - 1}); err != nil {
			return err
		}
	}
	p.topic.set.Logger.Info("truncating a replica to match its leader",
		"topic", p.topic.name, "partition", p.index, "from", offsets.End, "to", offset)
	return p.log.TruncateTo(offset)
}

// refuseTruncation tells the controller that the leader lacks committed records from offset on.
func (p *Partition) refuseTruncation(offset, leaderHighWatermark int64) error {
	reason, outcome := metadata.LeaderIsBehind, "this replica will lead instead"
	if leaderHighWatermark > offset {
		reason = metadata.LeaderHasDiverged
		outcome = "the leader has committed others at their offsets, so this replica stays out of sync: " +
			"save its directory, and then run minnow cluster elect-unclean to give them up"
	}
	p.mu.Lock()
	isNew, leader := p.truncationRefusal != reason, p.state.Leader
	p.truncationRefusal = reason
	p.mu.Unlock()
	if isNew {
		p.topic.set.Logger.Error("keeping committed records that the leader lacks; "+outcome,
			"topic", p.topic.name, "partition", p.index, "leader", leader, "first", offset, "last", p.log.Offsets().HighWatermark-1)
		p.topic.set.startReporting(p)
	}
	return errNotLeader
}
