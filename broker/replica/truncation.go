package replica

import (
	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/minnow/minnow/log"
	"github.com/minnow/minnow/log/datadir"
	"github.com/minnow/minnow/metadata"
	"github.com/minnow/minnow/protocol/errcode"
)

// A follower truncates the records that its leader does not have, and finds them by
// leader epoch (KIP-101, KIP-595). Kafka trusts the leader in this without limit. Here
// a follower keeps what it knows to be committed, unless an unclean election has been
// held since. A leader that lacks committed records has lost them, as when its disk is
// restored from an old copy, and the follower tells the controller.

// truncateToEpoch takes the leader's newest epoch that is not above this log's
// last, with its end. If this log has no such epoch, the next fetch asks again
// from an older one.
func (p *Partition) truncateToEpoch(fetched *kmsg.FetchResponseTopicPartition) error {
	epoch, leaderEnd, offsets := fetched.DivergingEpoch.Epoch, fetched.DivergingEpoch.EndOffset, p.log.Offsets()
	end := min(leaderEnd, offsets.End)
	if _, ownEnd := p.log.EndOfEpoch(epoch); ownEnd >= 0 {
		end = min(end, ownEnd)
	}
	if end == offsets.End {
		return errcode.New(errcode.UnknownServerError, "the leader says that the logs diverge at the end of epoch %d, but they do not", epoch)
	}
	// A leader that copied a compacted log does not know the epochs that had no batch left.
	// It has then committed later batches, which replaced those, and only the uncommitted
	// records are in doubt. An answer that has already shown a real divergence still counts.
	committed := offsets.HighWatermark
	mayBeCompacted := p.Config().Compact && committed <= leaderEnd && leaderEnd < fetched.HighWatermark
	if end < committed && mayBeCompacted && !p.hasObjection() && p.protectsCommitted() {
		p.uncheckedEnd.Store(committed)
		end = committed
	}
	return p.truncate(end, fetched.HighWatermark)
}

func (p *Partition) hasObjection() bool {
	p.mu.Lock()
	defer p.mu.Unlock()
	return p.objection != metadata.AwaitsElection
}

// epochToCheck returns the epoch by which the leader is to check this log for divergence, or -1 for no check.
func (p *Partition) epochToCheck(end int64) int32 {
	if end == p.uncheckedEnd.Load() {
		return AnyEpoch
	}
	return p.log.LastEpoch()
}

// reenterRange deals with a log that ends before the leader's begins, or after
// it ends without having an epoch to compare.
func (p *Partition) reenterRange(fetched *kmsg.FetchResponseTopicPartition) error {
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

// protectsCommitted reports whether no unclean election has been held since the log's
// last committed record. Until every node is upgraded, the metadata does not say.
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
	objection, outcome := metadata.LeaderIsBehind, "this replica will lead instead"
	if leaderHighWatermark > offset {
		objection = metadata.LeaderHasDiverged
		outcome = "the leader has committed others at their offsets, so this replica stays out of sync: " +
			"save its directory, and then run minnow cluster elect-unclean to give them up"
	}
	p.mu.Lock()
	isNews, leader := p.objection != objection, p.state.Leader
	p.objection = objection
	p.mu.Unlock()
	if isNews {
		p.topic.set.Logger.Error("keeping committed records that the leader lacks; "+outcome,
			"topic", p.topic.name, "partition", p.index, "leader", leader, "first", offset, "last", p.log.Offsets().HighWatermark-1)
		p.topic.set.startReporting(p)
	}
	return errNotLeader
}
