package api

import (
	"context"

	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/minnow/minnow/broker/monitor/lag"
	"github.com/minnow/minnow/broker/replica"
	"github.com/minnow/minnow/log"
	"github.com/minnow/minnow/protocol"
	"github.com/minnow/minnow/protocol/batch"
	"github.com/minnow/minnow/protocol/errcode"
)

// The special timestamps that ask for a position in the log.
const (
	latestOffset                = -1
	earliestOffset              = -2
	maxTimestampOffset          = -3
	earliestLocalOffset         = -4
	latestTieredOffset          = -5
	earliestPendingUploadOffset = -6
)

// consumerReplicaID is the replica id of a request that comes from no replica.
const consumerReplicaID = -1

// supportsTimestamp reports whether a timestamp is valid in a version of ListOffsets.
func supportsTimestamp(version int16, timestamp int64) bool {
	switch timestamp {
	case maxTimestampOffset:
		return version >= 7
	case earliestLocalOffset:
		return version >= 8
	case latestTieredOffset:
		return version >= 9
	case earliestPendingUploadOffset:
		return version >= 11
	}
	return timestamp >= earliestOffset
}

func (s *Server) listOffsets(ctx context.Context, call *Call, request *kmsg.ListOffsetsRequest) kmsg.Response {
	mentions := make(map[protocol.TopicPartition]int)
	for _, topic := range request.Topics {
		for _, wanted := range topic.Partitions {
			mentions[protocol.TopicPartition{Topic: topic.Topic, Partition: wanted.Partition}]++
		}
	}
	response := kmsg.NewPtrListOffsetsResponse()
	image := s.Metadata.Image()
	for _, topic := range request.Topics {
		results := kmsg.ListOffsetsResponseTopic{Topic: topic.Topic}
		for _, wanted := range topic.Partitions {
			key := protocol.TopicPartition{Topic: topic.Topic, Partition: wanted.Partition}
			count := mentions[key]
			delete(mentions, key)
			if count == 0 {
				continue // A repeated partition gets only one result.
			}
			result := kmsg.NewListOffsetsResponseTopicPartition()
			result.Partition = wanted.Partition
			partition, err := s.leaderOf(image.Topic(topic.Topic), wanted.Partition, wanted.CurrentLeaderEpoch)
			switch {
			case !isIsolationLevel(request.IsolationLevel):
				result.ErrorCode = errUndefinedValue.Code
			case count > 1:
				result.ErrorCode = errcode.InvalidRequest
			case !supportsTimestamp(request.Version, wanted.Timestamp):
				result.ErrorCode = errcode.UnsupportedVersion
			case err != nil:
				result.ErrorCode = errcode.Of(err)
			default:
				result.ErrorCode = errcode.Of(listOffset(&result, partition, request, wanted, s.workspace(ctx, call)))
			}
			results.Partitions = append(results.Partitions, result)
		}
		if len(results.Partitions) > 0 {
			response.Topics = append(response.Topics, results)
		}
	}
	return response
}

// listOffset fills in the requested offset, if there is one.
func listOffset(
	result *kmsg.ListOffsetsResponseTopicPartition, partition *replica.Partition,
	request *kmsg.ListOffsetsRequest, wanted kmsg.ListOffsetsRequestTopicPartition, workspace batch.Workspace,
) error {
	if wanted.Timestamp >= 0 || wanted.Timestamp == maxTimestampOffset {
		// A search by time reads a batch and decompresses it.
		if err := workspace.AcquireForUnread(int64(partition.Config().Batch.MaxBytes)); err != nil {
			return err
		}
		defer workspace.Release()
	}
	partitionLog, wasCurrent := partition.Log(), partition.IsHighWatermarkCurrent()
	offsets := partitionLog.Offsets()
	end := offsets.HighWatermark
	if request.ReplicaID != consumerReplicaID {
		end = offsets.End
	} else if request.IsolationLevel == readCommitted {
		end = offsets.LastStable
	}

	found, ok, err := log.TimestampOffset{Timestamp: -1}, true, error(nil)
	switch wanted.Timestamp {
	case latestOffset:
		found.Offset = end
		found.LeaderEpoch, err = partition.LeaderEpoch(wanted.CurrentLeaderEpoch)
	case earliestOffset, earliestLocalOffset:
		found.Offset, found.LeaderEpoch = offsets.Start, partitionLog.EpochAt(offsets.Start)
	case latestTieredOffset, earliestPendingUploadOffset:
		ok = false
	case maxTimestampOffset:
		found, ok, err = partitionLog.MaxTimestamp()
		ok = ok && found.Offset < end
	default:
		found, ok, err = partitionLog.OffsetForTime(wanted.Timestamp)
		ok = ok && found.Offset < end
	}
	if err != nil {
		return partition.OfflineOnStorageError(err)
	}
	if request.ReplicaID == consumerReplicaID && (wanted.Timestamp == latestOffset || !ok) && (!wasCurrent || partition.IsCutOff()) {
		// The high watermark may lag on a new leader, and on a leader that has been replaced. A consumer must
		// not get a lower offset than it got before (KIP-207).
		if request.Version < 5 {
			return &errcode.Error{Code: errcode.LeaderNotAvailable}
		}
		return &errcode.Error{Code: errcode.OffsetNotAvailable}
	}
	if request.Version == 0 && wanted.Timestamp >= 0 && !ok {
		// Version 0 cannot say that there is no such offset, so it gets the end of the log.
		found.Offset, ok = end, true
	}
	if ok {
		result.Offset, result.Timestamp, result.LeaderEpoch = found.Offset, found.Timestamp, found.LeaderEpoch
		if wanted.MaxNumOffsets > 0 {
			result.OldStyleOffsets = []int64{found.Offset}
		}
	}
	return nil
}

// offsetForLeaderEpoch returns the end offset of a leader epoch, with which a consumer detects
// truncation (KIP-320).
func (s *Server) offsetForLeaderEpoch(_ context.Context, _ *Call, request *kmsg.OffsetForLeaderEpochRequest) kmsg.Response {
	response := kmsg.NewPtrOffsetForLeaderEpochResponse()
	image := s.Metadata.Image()
	counter := lag.NewCounter(image)
	for _, topic := range request.Topics {
		results := kmsg.OffsetForLeaderEpochResponseTopic{Topic: topic.Topic}
		for _, wanted := range topic.Partitions {
			result := kmsg.OffsetForLeaderEpochResponseTopicPartition{Partition: wanted.Partition, LeaderEpoch: -1, EndOffset: -1}
			partition, err := s.leaderOf(image.Topic(topic.Topic), wanted.Partition, wanted.CurrentLeaderEpoch)
			result.ErrorCode = errcode.Of(err)
			if err == nil {
				result.LeaderEpoch, result.EndOffset = partition.Log().EndOfEpoch(wanted.LeaderEpoch)
				counter.Answer(partition, &wanted, &result)
			}
			results.Partitions = append(results.Partitions, result)
		}
		response.Topics = append(response.Topics, results)
	}
	return response
}
