package replica

// A replica that is being mended asks the others for the batches that it has lost,
// with a follower's Fetch of one partition that names no leader epoch and so counts
// as no progress. A fetch with a last fetched epoch asks only whether the logs share
// that position. MendTag in the request asks for an answer even from a replica that
// does not lead or is offline. The first release ignores the tag, and answers as a leader only.

import (
	"context"
	"encoding/binary"
	"errors"
	"fmt"
	"time"

	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/minnow/minnow/log"
	"github.com/minnow/minnow/protocol/batch"
	"github.com/minnow/minnow/protocol/errcode"
)

const (
	// MendTag is empty in a request. In the response's partition it holds a sourceState.
	MendTag = 10_010
	// maxPartBytes bounds one answer, apart from a first batch that is larger.
	maxPartBytes = 1 << 20
	// MendResponseBytes is the memory that an answer takes, once as read and once as encoded.
	MendResponseBytes = 2 * maxPartBytes
	// partTimeout lets a part arrive over a slow link.
	partTimeout = time.Minute
)

// sourceState is what a source says beside its batches.
type sourceState struct {
	// Next is the offset after the part, or after the source's own hole.
	Next   int64
	Purged int64
	// Version changes whenever the source's history may have.
	Version  int64
	IsOnline bool
}

// IsMendRequest reports whether a follower's fetch is for ServeMend.
func IsMendRequest(request *kmsg.FetchRequest) bool {
	_, isTagged := mendField(&request.UnknownTags)
	return isTagged && len(request.Topics) == 1 && len(request.Topics[0].Partitions) == 1
}

func mendField(tags *kmsg.Tags) (field []byte, found bool) {
	tags.Each(func(tag uint32, value []byte) {
		if tag == MendTag {
			field, found = value, true
		}
	})
	return field, found
}

// ServeMend answers a replica that is being mended, with verified batches.
func (s *Set) ServeMend(request *kmsg.FetchRequest) *kmsg.FetchResponse {
	topicID, asked := request.Topics[0].TopicID, request.Topics[0].Partitions[0]
	result := kmsg.NewFetchResponseTopicPartition()
	result.Partition, result.LogStartOffset = asked.Partition, unknown
	p, err := s.Partition(topicID, asked.Partition)
	if err == nil {
		var state sourceState
		state, err = p.serveMend(asked, &result)
		field, _ := binary.Append(nil, binary.BigEndian, state) // Its size is fixed.
		result.UnknownTags.Set(MendTag, field)
	}
	result.ErrorCode = errcode.Of(err)
	return &kmsg.FetchResponse{Version: request.Version, Topics: []kmsg.FetchResponseTopic{
		{TopicID: topicID, Partitions: []kmsg.FetchResponseTopicPartition{result}},
	}}
}

func (p *Partition) serveMend(asked kmsg.FetchRequestTopicPartition, result *kmsg.FetchResponseTopicPartition) (state sourceState, err error) {
	position := log.EpochOffset{Offset: asked.FetchOffset - 1, Epoch: asked.LastFetchedEpoch}
	isProbe, shares := position.Epoch >= 0, true
	var part log.Part
	state = sourceState{Next: asked.FetchOffset, Version: p.opened.UnixNano(), IsOnline: p.currentRole() < offline}
	switch found := p.mending.found.Load(); {
	case state.IsOnline:
		offsets := p.log.Offsets()
		result.HighWatermark, result.LogStartOffset = offsets.HighWatermark, offsets.Start
		if state.Version += int64(p.log.Truncations()); isProbe {
			shares = p.log.Contains(position)
		} else {
			part, err = p.log.ReadPart(asked.FetchOffset, maxPartBytes)
			err, part.To = p.OfflineOnStorageError(err), max(part.To, offsets.Start)
		}
	case found == nil:
		return state, errOffline // It has yet to be inspected.
	case isProbe:
		state.Version, shares = state.Version-1, found.Contains(position)
	default:
		state.Version--
		if part, err = found.ReadPart(asked.FetchOffset, maxPartBytes); err != nil {
			part.Batches, err = nil, errOffline
		}
	}
	if !shares {
		result.DivergingEpoch.Epoch, result.DivergingEpoch.EndOffset = position.Epoch, position.Offset
	}
	result.RecordBatches, state.Next, state.Purged = part.Batches, part.To, part.Purged
	return state, err
}

// answer is a source's response.
type answer struct {
	kmsg.FetchResponseTopicPartition
	sourceState
	// isOldRelease says that the source did not verify the batches, and told no state.
	isOldRelease bool
}

// errSilent is the error of a source that did not answer.
var errSilent = errors.New("the broker does not answer")

// askSource fetches from an offset, or with an epoch asks whether the source has the offset before it.
func (m *mender) askSource(ctx context.Context, source int32, offset int64, lastEpoch int32) (answer, error) {
	if m.silent[source] {
		return answer{}, errSilent
	}
	set, p := m.topic.set, m.Partition
	asked := kmsg.NewFetchRequestTopicPartition()
	asked.Partition, asked.FetchOffset, asked.LastFetchedEpoch = p.index, offset, lastEpoch
	request := kmsg.NewPtrFetchRequest()
	if request.Version, request.MaxBytes = request.MaxVersion(), 0; lastEpoch < 0 {
		request.MaxBytes, asked.PartitionMaxBytes = maxPartBytes, maxPartBytes
	}
	request.ReplicaID, request.ReplicaState.ID, request.ReplicaState.Epoch = set.NodeID, set.NodeID, set.brokerEpoch.Load()
	request.SessionEpoch = -1
	request.Topics = []kmsg.FetchRequestTopic{{Topic: p.topic.name, TopicID: p.topic.id, Partitions: []kmsg.FetchRequestTopicPartition{asked}}}
	request.UnknownTags.Set(MendTag, nil)

	ctx, cancel := context.WithTimeout(ctx, partTimeout)
	defer cancel()
	response, err := set.Peers.Do(ctx, source, request)
	fetched, ok := response.(*kmsg.FetchResponse)
	if !ok || len(fetched.Topics) != 1 || len(fetched.Topics[0].Partitions) != 1 {
		m.silent[source] = true
		return answer{}, errors.Join(errSilent, err)
	}
	got := answer{FetchResponseTopicPartition: fetched.Topics[0].Partitions[0]}
	field, isTagged := mendField(&got.UnknownTags)
	if got.isOldRelease = !isTagged; isTagged {
		_, err = binary.Decode(field, binary.BigEndian, &got.sourceState)
	} else {
		got.guessState(offset, p.Config().Compact)
	}
	return got, err
}

// isSoundOn reads a range of offsets from a source, which verifies them as it sends them.
func (m *mender) isSoundOn(ctx context.Context, source int32, from, to int64) bool {
	for from < to {
		got, err := m.askSource(ctx, source, from, AnyEpoch)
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

// guessState makes up for what the first release does not tell. A gap may be a damaged
// offset there, so it counts as compaction that allows nothing but an exact replacement.
func (a *answer) guessState(offset int64, isCompacted bool) {
	a.Next, a.IsOnline = offset, a.ErrorCode == errcode.None || a.ErrorCode == errcode.OffsetOutOfRange
	if a.ErrorCode == errcode.OffsetOutOfRange {
		a.Next = max(offset, a.LogStartOffset)
	}
	for b, rest, err := batch.Next(a.RecordBatches); err == nil; b, rest, err = batch.Next(rest) {
		isCompacted = isCompacted || b.BaseOffset() > a.Next
		a.Next = b.LastOffset() + 1
	}
	if isCompacted {
		a.Purged = log.UnknownPurged
	}
}

// part returns what the answer to a fetch from an offset has below another.
func (a *answer) part(from, to int64) log.Part {
	rest := a.RecordBatches
	for b, after, err := batch.Next(rest); err == nil && b.BaseOffset() < to; b, after, err = batch.Next(rest) {
		rest = after
	}
	return log.Part{From: from, To: min(a.Next, to), Batches: a.RecordBatches[:len(a.RecordBatches)-len(rest)], Purged: a.Purged}
}

// errDiverged is the error of a source whose log is not known to have the same history.
var errDiverged = errors.New("its log does not have the same leader epochs")

// checkShared returns nil if the log that gave an answer passes through one of some positions.
func (m *mender) checkShared(ctx context.Context, source int32, given answer, positions []log.EpochOffset) error {
	for _, position := range positions {
		got, err := m.askSource(ctx, source, position.Offset+1, position.Epoch)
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
