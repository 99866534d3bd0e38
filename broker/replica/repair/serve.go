package repair

import (
	"encoding/binary"
	"time"

	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/minnow/minnow/log"
	"github.com/minnow/minnow/protocol"
	"github.com/minnow/minnow/protocol/errcode"
)

// A repair request is a follower's Fetch of one partition that carries protocol.RepairTag. It names no
// current leader epoch, so it does not count as replication progress. Any replica answers it, even one
// that is a follower or offline. With a last fetched epoch, the request is a probe: it only asks
// whether the source has the offset before the fetch offset in that epoch. The first release of
// Minnow ignores the tag, and answers only as a leader.

const (
	// maxPartBytes bounds the batches of one response, unless the first batch is larger.
	maxPartBytes = 1 << 20
	// ResponseBytes is the memory that a response takes, once as read and once as encoded.
	ResponseBytes = 2 * maxPartBytes
)

var errOffline = &errcode.Error{Code: errcode.KafkaStorageError}

// sourceState is the value of protocol.RepairTag in a response.
type sourceState struct {
	// Next is the offset after the returned batches, or after the source's own hole.
	Next   int64
	Purged int64
	// Version changes whenever the source's log may have been truncated or replaced.
	Version  int64
	IsOnline bool
}

// IsRequest reports whether a follower's fetch is a repair request.
func IsRequest(request *kmsg.FetchRequest) bool {
	_, isTagged := protocol.Tag(&request.UnknownTags, protocol.RepairTag)
	return isTagged && len(request.Topics) == 1 && len(request.Topics[0].Partitions) == 1
}

// Source is the replica that answers a repair request.
type Source struct {
	// Log is nil while the replica is offline. Progress, which may be nil too, is then that of its own repair.
	Log      *log.Log
	Progress *Progress
	Opened   time.Time
	// OnError is given the result of a read of Log, and returns the error for the response.
	OnError func(error) error
}

// Serve answers a repair request with verified batches. source is nil if this broker has no such replica.
func Serve(request *kmsg.FetchRequest, source *Source) *kmsg.FetchResponse {
	topicID, asked := request.Topics[0].TopicID, request.Topics[0].Partitions[0]
	result := kmsg.NewFetchResponseTopicPartition()
	result.Partition, result.LogStartOffset, result.ErrorCode = asked.Partition, -1, errcode.NotLeaderForPartition
	if source != nil {
		state, err := source.read(asked, &result)
		field, _ := binary.Append(nil, binary.BigEndian, state) // Its size is fixed.
		result.UnknownTags.Set(protocol.RepairTag, field)
		result.ErrorCode = errcode.Of(err)
	}
	return &kmsg.FetchResponse{Version: request.Version, Topics: []kmsg.FetchResponseTopic{
		{TopicID: topicID, Partitions: []kmsg.FetchResponseTopicPartition{result}},
	}}
}

func (s *Source) read(asked kmsg.FetchRequestTopicPartition, result *kmsg.FetchResponseTopicPartition) (state sourceState, err error) {
	probed := log.EpochOffset{Offset: asked.FetchOffset - 1, Epoch: asked.LastFetchedEpoch}
	isProbe, matches := probed.Epoch >= 0, true
	var part log.Part
	var found *log.Inspection
	if s.Progress != nil {
		found = s.Progress.inspection.Load()
	}
	state = sourceState{Next: asked.FetchOffset, Version: s.Opened.UnixNano(), IsOnline: s.Log != nil}
	switch {
	case state.IsOnline:
		offsets := s.Log.Offsets()
		result.HighWatermark, result.LogStartOffset = offsets.HighWatermark, offsets.Start
		state.Version += int64(s.Log.Truncations())
		if isProbe {
			matches = s.Log.Contains(probed)
		} else {
			part, err = s.Log.ReadPart(asked.FetchOffset, maxPartBytes)
			err, part.To = s.OnError(err), max(part.To, offsets.Start)
		}
	case found == nil:
		return state, errOffline // The replica has not been inspected yet.
	case isProbe:
		state.Version, matches = state.Version-1, found.Contains(probed)
	default:
		state.Version--
		if part, err = found.ReadPart(asked.FetchOffset, maxPartBytes); err != nil {
			part.Batches, err = nil, errOffline
		}
	}
	if !matches {
		result.DivergingEpoch.Epoch, result.DivergingEpoch.EndOffset = probed.Epoch, probed.Offset
	}
	result.RecordBatches, state.Next, state.Purged = part.Batches, part.To, part.Purged
	return state, err
}
