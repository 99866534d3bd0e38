package repair

import (
	"context"
	"encoding/binary"
	"errors"
	"fmt"
	"time"

	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/minnow/minnow/log"
	"github.com/minnow/minnow/protocol"
	"github.com/minnow/minnow/protocol/batch"
	"github.com/minnow/minnow/protocol/errcode"
)

// partTimeout is long enough for a response to arrive over a slow link.
const partTimeout = time.Minute

// noProbe is the last fetched epoch of a request for batches.
const noProbe = -1

// answer is a source's response.
type answer struct {
	kmsg.FetchResponseTopicPartition
	sourceState
	// isOldRelease is set if the source runs the first release, which neither verifies the batches nor
	// sends its state.
	isOldRelease bool
}

// errUnreachable is the error of a source that did not answer.
var errUnreachable = errors.New("the broker does not answer")

// fetch requests batches from an offset on. Unless lastEpoch is noProbe, it only asks whether the
// source has the preceding offset in that epoch.
func (r *Replica) fetch(ctx context.Context, source int32, offset int64, lastEpoch int32) (answer, error) {
	if r.Unreachable[source] {
		return answer{}, errUnreachable
	}
	asked := kmsg.NewFetchRequestTopicPartition()
	asked.Partition, asked.FetchOffset, asked.LastFetchedEpoch = r.Key.Partition, offset, lastEpoch
	request := kmsg.NewPtrFetchRequest()
	request.Version, request.MaxBytes = request.MaxVersion(), 0
	if lastEpoch < 0 {
		request.MaxBytes, asked.PartitionMaxBytes = maxPartBytes, maxPartBytes
	}
	request.ReplicaID, request.ReplicaState.ID, request.ReplicaState.Epoch = r.NodeID, r.NodeID, r.BrokerEpoch
	request.SessionEpoch = -1
	request.Topics = []kmsg.FetchRequestTopic{{Topic: r.Topic, TopicID: r.Key.TopicID, Partitions: []kmsg.FetchRequestTopicPartition{asked}}}
	request.UnknownTags.Set(protocol.RepairTag, nil)

	ctx, cancel := context.WithTimeout(ctx, partTimeout)
	defer cancel()
	response, err := r.Peers.Do(ctx, source, request)
	fetched, ok := response.(*kmsg.FetchResponse)
	if !ok || len(fetched.Topics) != 1 || len(fetched.Topics[0].Partitions) != 1 {
		r.Unreachable[source] = true
		return answer{}, errors.Join(errUnreachable, err)
	}
	got := answer{FetchResponseTopicPartition: fetched.Topics[0].Partitions[0]}
	field, isTagged := protocol.Tag(&got.UnknownTags, protocol.RepairTag)
	got.isOldRelease = !isTagged
	if isTagged {
		_, err = binary.Decode(field, binary.BigEndian, &got.sourceState)
	} else {
		got.inferState(offset, r.Config().Compact)
	}
	return got, err
}

// IsIntactOn reports whether a source has a range of offsets undamaged. It fetches them all, and the
// source verifies each batch that it sends.
func (r *Replica) IsIntactOn(ctx context.Context, source int32, from, to int64) bool {
	for from < to {
		got, err := r.fetch(ctx, source, from, noProbe)
		if err != nil || !got.IsOnline || got.ErrorCode != errcode.None && got.ErrorCode != errcode.OffsetOutOfRange {
			return false
		}
		if got.Next <= from {
			break // It has no later batch.
		}
		from = got.Next
	}
	return true
}

// inferState fills in the state that the first release does not send. In that release a gap in the
// offsets may be damage. So a gap is treated as compaction with an unknown purged offset, which allows
// only a patch that exactly replaces the lost bytes.
func (a *answer) inferState(offset int64, isCompacted bool) {
	a.Next, a.IsOnline = offset, a.ErrorCode == errcode.None || a.ErrorCode == errcode.OffsetOutOfRange
	if a.ErrorCode == errcode.OffsetOutOfRange {
		a.Next = max(offset, a.LogStartOffset)
	}
	for b := range batch.All(a.RecordBatches) {
		isCompacted = isCompacted || b.BaseOffset() > a.Next
		a.Next = b.LastOffset() + 1
	}
	if isCompacted {
		a.Purged = log.UnknownPurged
	}
}

// part returns the answer's batches below the offset to. from is the offset that was fetched.
func (a *answer) part(from, to int64) log.Part {
	size := 0
	for b := range batch.All(a.RecordBatches) {
		if b.BaseOffset() >= to {
			break
		}
		size += len(b)
	}
	return log.Part{From: from, To: min(a.Next, to), Batches: a.RecordBatches[:size], Purged: a.Purged}
}

// errDiverged is the error of a source whose log is not known to have the same history.
var errDiverged = errors.New("its log does not have the same leader epochs")

// checkSameHistory returns nil if the source of an answer has one of the given offsets in the same
// leader epoch. The two logs are then the same up to that offset.
func (r *attempt) checkSameHistory(ctx context.Context, source int32, given answer, positions []log.EpochOffset) error {
	for _, position := range positions {
		got, err := r.fetch(ctx, source, position.Offset+1, position.Epoch)
		switch {
		case err != nil:
			return err
		case got.Version != given.Version:
			return errors.New("its log has changed meanwhile")
		case got.ErrorCode == errcode.None && got.DivergingEpoch.EndOffset < 0:
			return nil
		case got.ErrorCode != errcode.None && got.ErrorCode != errcode.OffsetOutOfRange:
			return fmt.Errorf("it answers %s", errcode.Name(got.ErrorCode))
		}
	}
	return errDiverged
}
