package replica

import (
	"cmp"
	"errors"

	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/minnow/minnow/log"
	"github.com/minnow/minnow/metadata"
	"github.com/minnow/minnow/protocol"
	"github.com/minnow/minnow/protocol/batch"
	"github.com/minnow/minnow/protocol/errcode"
)

// follow applies the leader's response for one partition to the log, unless the leader epoch has
// ended. Every error is an *errcode.Error.
func (p *Partition) follow(epoch int32, fetched *kmsg.FetchResponseTopicPartition) error {
	return p.asFollower(epoch, func() error {
		switch {
		case fetched.ErrorCode == errcode.OffsetOutOfRange:
			return p.handleOutOfRange(fetched)
		case fetched.ErrorCode != errcode.None:
			return &errcode.Error{Code: fetched.ErrorCode}
		case fetched.DivergingEpoch.EndOffset >= 0:
			return p.truncateToEpoch(fetched)
		default:
			return p.copyRecords(epoch, fetched)
		}
	})
}

// checkEpochs refuses a batch whose leader epoch is later than the leader's own. The batch's CRC does
// not cover that field, and a flipped bit in it must not be replicated.
func checkEpochs(batches []byte, leaderEpoch int32) error {
	for next := range batch.All(batches) {
		if next.LeaderEpoch() > leaderEpoch {
			return errcode.New(errcode.CorruptMessage, "the batch at offset %d is from epoch %d, after the leader's %d",
				next.BaseOffset(), next.LeaderEpoch(), leaderEpoch)
		}
	}
	return nil
}

func (p *Partition) appendFetched(epoch int32, batches []byte) error {
	if len(batches) == 0 {
		return nil
	}
	if err := checkEpochs(batches, epoch); err != nil {
		return err
	}
	if first, _, err := batch.Next(batches); err == nil {
		// A log that was reset to the leader's log start offset may begin in the middle of a batch.
		if offsets := p.log.Offsets(); offsets.Start == offsets.End && first.BaseOffset() < offsets.Start && first.LastOffset() >= offsets.Start {
			if err := p.log.ResetTo(first.BaseOffset()); err != nil {
				return err
			}
		}
	}
	return p.withSpace(len(batches), originOf(batches), true, func() error {
		end, err := p.log.AppendAsFollower(batches, p.topic.set.DataClock.Now())
		for next := range batch.All(batches) {
			if err == nil || next.LastOffset() >= end {
				break
			}
			batches = batches[len(next):] // A retry begins with the first batch that was not written.
		}
		return err
	})
}

// originOf returns FromCoordinator if all the batches are markers. A follower with a full disk must
// still accept those, or transactions could not end.
func originOf(batches []byte) log.Origin {
	for next := range batch.All(batches) {
		if !next.IsControl() {
			return log.FromClient
		}
	}
	return log.FromCoordinator
}

// copyRecords appends the fetched batches, and adopts the leader's high watermark and log start
// offset.
func (p *Partition) copyRecords(epoch int32, fetched *kmsg.FetchResponseTopicPartition) error {
	// On a full disk the rest of the response still applies, since it may allow records to be deleted.
	refusal := p.appendFetched(epoch, fetched.RecordBatches)
	if refusal != nil && !errors.Is(refusal, log.ErrNoSpace) {
		return refusal
	}
	before := p.log.Offsets()
	// The next fetch tells the leader that these records would survive a kill, so a gap in their offsets
	// must be synced first. If the log needs a sync anyway, that one covers it.
	if !p.needsSync(before) {
		if err := p.log.SyncGaps(); err != nil {
			return err
		}
	}
	after := p.log.AdvanceHighWatermark(fetched.HighWatermark)
	if p.IsForwarded() {
		p.topic.set.Uplink.ReadTags(p, &fetched.UnknownTags)
	}
	p.mu.Lock()
	p.truncationRefusal = metadata.AwaitsElection
	if offset, found := protocol.Int64Tag(&fetched.UnknownTags, protocol.ReplicatedToAllTag); found {
		p.replicatedToAll = offset
	}
	if after.HighWatermark > before.HighWatermark {
		p.storeHighWatermark(after.HighWatermark)
		p.wake(wakeAll)
	}
	p.mu.Unlock()
	if start := min(fetched.LogStartOffset, after.HighWatermark); start > after.Start {
		return cmp.Or(p.log.DeleteBefore(start), refusal)
	}
	return refusal
}

// asFollower runs change if this replica still follows in the given leader epoch. The epoch cannot
// change while it runs.
func (p *Partition) asFollower(epoch int32, change func() error) error {
	p.epochLock.Lock()
	defer p.epochLock.Unlock()
	if isLeader, err := p.CheckReplica(epoch); err != nil || isLeader {
		return errNotLeader
	}
	return p.OfflineOnStorageError(change())
}
