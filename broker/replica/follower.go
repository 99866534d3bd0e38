package replica

import (
	"cmp"
	"encoding/binary"
	"errors"

	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/minnow/minnow/log"
	"github.com/minnow/minnow/metadata"
	"github.com/minnow/minnow/protocol/batch"
	"github.com/minnow/minnow/protocol/errcode"
)

// ReplicatedToAllTag is the tagged field of a Fetch response's partition in which
// a leader tells a follower, and no client, its ReplicatedToAll as an int64.
const ReplicatedToAllTag = 10_000

// follow makes the log agree with a response of the leader of an epoch, unless
// that epoch has ended. Every error is an *errcode.Error.
func (p *Partition) follow(epoch int32, fetched *kmsg.FetchResponseTopicPartition) error {
	p.term.Lock()
	defer p.term.Unlock()
	if isLeader, err := p.CheckReplica(epoch); err != nil || isLeader {
		return errNotLeader
	}
	switch {
	case fetched.ErrorCode == errcode.OffsetOutOfRange:
		return p.OfflineOnStorageError(p.reenterRange(fetched))
	case fetched.ErrorCode != errcode.None:
		return &errcode.Error{Code: fetched.ErrorCode}
	case fetched.DivergingEpoch.EndOffset >= 0:
		return p.OfflineOnStorageError(p.truncateToEpoch(fetched))
	default:
		return p.OfflineOnStorageError(p.copyRecords(epoch, fetched))
	}
}

// checkEpochs refuses a batch from an epoch that has not begun. No checksum covers
// that field, and a flipped bit in it must not spread.
func checkEpochs(batches []byte, leaderEpoch int32) error {
	for next, rest, err := batch.Next(batches); err == nil; next, rest, err = batch.Next(rest) {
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
		for next, rest, cut := batch.Next(batches); err != nil && cut == nil && next.LastOffset() < end; next, rest, cut = batch.Next(rest) {
			batches = rest // A second try begins with what was not written.
		}
		return err
	})
}

// originOf tells markers, which a full follower must take for a transaction to end, from producers' records.
func originOf(batches []byte) log.Origin {
	for next, rest, err := batch.Next(batches); err == nil; next, rest, err = batch.Next(rest) {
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
	p.takeForwardedTags(&fetched.UnknownTags)
	p.mu.Lock()
	p.objection = metadata.AwaitsElection
	fetched.UnknownTags.Each(func(tag uint32, value []byte) {
		if tag == ReplicatedToAllTag && len(value) == 8 {
			p.replicatedToAll = int64(binary.BigEndian.Uint64(value))
		}
	})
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
