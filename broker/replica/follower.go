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
			return p.reenterRange(fetched)
		case fetched.ErrorCode != errcode.None:
			return &errcode.Error{Code: fetched.ErrorCode}
		case fetched.DivergingEpoch.EndOffset >= 0:
			return p.truncateToEpoch(fetched)
		default:
			return p.copyRecords(epoch, fetched)
		}
	})
}

// checkEpochs refuses a batch from an epoch that has not begun. No checksum covers
// that field, and a flipped bit in it must not spread.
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
		// A log that was begun afresh at the leader's log start may begin inside a batch.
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

// originOf tells markers, which a full follower must take for a transaction to end, from producers' records.
func originOf(batches []byte) log.Origin {
	for next := range batch.All(batches) {
		if !next.IsControl() {
			return log.FromClient
		}
	}
	return log.FromCoordinator
}

func (p *Partition) copyRecords(epoch int32, fetched *kmsg.FetchResponseTopicPartition) error {
	// A full disk does not keep out the rest of the response, which says what may be deleted.
	refusal := p.appendFetched(epoch, fetched.RecordBatches)
	if refusal != nil && !errors.Is(refusal, log.ErrNoSpace) {
		return refusal
	}
	before := p.log.Offsets()
	// The next fetch promises that these records survive a kill. If a sync is owed, it comes before that anyway.
	if !p.owesSync(before) {
		if err := p.log.SyncGaps(); err != nil {
			return err
		}
	}
	after := p.log.AdvanceHighWatermark(fetched.HighWatermark)
	if p.IsForwarded() {
		p.topic.set.Uplink.ReadTags(p, &fetched.UnknownTags)
	}
	p.mu.Lock()
	p.objection = metadata.AwaitsElection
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

// asFollower runs change unless a leader epoch has ended, and keeps it from ending meanwhile.
func (p *Partition) asFollower(epoch int32, change func() error) error {
	p.term.Lock()
	defer p.term.Unlock()
	if isLeader, err := p.CheckReplica(epoch); err != nil || isLeader {
		return errNotLeader
	}
	return p.OfflineOnStorageError(change())
}
