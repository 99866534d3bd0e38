package api

import (
	"cmp"
	"context"
	"maps"
	"slices"

	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/minnow/minnow/broker/replica"
	"github.com/minnow/minnow/internal/coord"
	"github.com/minnow/minnow/log"
	"github.com/minnow/minnow/metadata"
	"github.com/minnow/minnow/protocol"
	"github.com/minnow/minnow/protocol/batch"
	"github.com/minnow/minnow/protocol/errcode"
	"github.com/minnow/minnow/txn"
)

func (s *Server) writeTxnMarkers(ctx context.Context, _ *Call, request *kmsg.WriteTxnMarkersRequest) kmsg.Response {
	return s.writeMarkers(ctx, request)
}

// markerKey is one result of a WriteTxnMarkers response.
type markerKey struct {
	producerID int64
	protocol.TopicPartition
}

// writeMarkers ends transactions in the partitions that this broker leads, for a
// coordinator or for an operator who aborts one. It returns when the markers are
// committed.
func (s *Server) writeMarkers(ctx context.Context, request *kmsg.WriteTxnMarkersRequest) *kmsg.WriteTxnMarkersResponse {
	image, codes := s.Metadata.Image(), map[markerKey]int16{}
	for i := range request.Markers {
		marker := &request.Markers[i]
		// Every marker is appended before any is awaited, so that the syncs overlap.
		commits := map[protocol.TopicPartition]func() error{}
		for _, wanted := range marker.Topics {
			topic := image.Topic(wanted.Topic)
			topicID, attempt := decodeMarkerAttempt(&wanted.UnknownTags)
			if attempt.Number != 0 {
				topic = image.TopicByID(topicID) // The name may be another topic's by now.
			}
			for _, index := range wanted.Partitions {
				if name := (protocol.TopicPartition{wanted.Topic, index}); commits[name] == nil {
					commits[name] = s.beginMarker(ctx, marker, attempt, topic, index)
				}
			}
		}
		for name, commit := range commits {
			codes[markerKey{marker.ProducerID, name}] = errcode.Of(commit())
		}
	}
	return markersResponse(codes)
}

// beginMarker starts to write a marker, and returns a function that finishes.
func (s *Server) beginMarker(
	ctx context.Context, marker *kmsg.WriteTxnMarkersRequestMarker, attempt batch.MarkerAttempt, topic *metadata.Topic, index int32,
) (commit func() error) {
	partition, err := s.replicaOf(topic, index)
	if err == nil && (marker.ProducerID < 0 || marker.ProducerEpoch < 0) {
		err = &errcode.Error{Code: errcode.UnknownServerError}
	}
	if err != nil {
		return func() error { return err }
	}
	if !txn.TakesTransactions(topic.Name) {
		// No transaction is open there. A refusal would make an older coordinator retry for good.
		return func() error { return nil }
	}
	if topic.Name == metadata.OffsetsTopic {
		return func() error { return s.endOffsets(ctx, marker, attempt, index) }
	}

	write := replica.Write{NeedsISR: true}
	write.LeaderEpoch, write.Now, write.Origin = replica.AnyEpoch, s.DataClock(), log.FromCoordinator
	write.TransactionVersion, write.MarkerAttempt = int16(marker.TransactionVersion), attempt
	written, err := partition.Append(batch.NewMarker(marker.ProducerID, marker.ProducerEpoch,
		batch.Marker{Commit: marker.Committed, CoordinatorEpoch: marker.CoordinatorEpoch}, write.Now.UnixMilli()), write)
	if err != nil {
		return func() error { return err }
	}
	settled := make(chan error, 1)
	partition.Notify(replica.Committed, written.LeaderEpoch, written.End, settled)
	return func() error {
		select {
		case err := <-settled:
			return err
		case <-ctx.Done():
			partition.StopNotifying(replica.Committed, settled)
			return ctx.Err()
		}
	}
}

// endOffsets goes through the group coordinator, which holds the pending offsets.
func (s *Server) endOffsets(ctx context.Context, marker *kmsg.WriteTxnMarkersRequestMarker, attempt batch.MarkerAttempt, index int32) error {
	err := s.Groups.EndTransaction(ctx, index, marker.ProducerID, marker.ProducerEpoch,
		coord.Marker{Commit: marker.Committed, CoordinatorEpoch: marker.CoordinatorEpoch, Version: int16(marker.TransactionVersion), Attempt: attempt})
	switch errcode.Of(err) {
	case errcode.NotCoordinator, errcode.CoordinatorLoadInProgress, errcode.CoordinatorNotAvailable:
		// To a transaction coordinator this is a partition like any other.
		return &errcode.Error{Code: errcode.NotLeaderForPartition}
	default:
		return err
	}
}

func markersResponse(codes map[markerKey]int16) *kmsg.WriteTxnMarkersResponse {
	keys := slices.SortedFunc(maps.Keys(codes), func(a, b markerKey) int {
		return cmp.Or(cmp.Compare(a.producerID, b.producerID), cmp.Compare(a.Topic, b.Topic), cmp.Compare(a.Partition, b.Partition))
	})
	response := kmsg.NewPtrWriteTxnMarkersResponse()
	var marker *kmsg.WriteTxnMarkersResponseMarker
	var topic *kmsg.WriteTxnMarkersResponseMarkerTopic
	for _, key := range keys {
		if marker == nil || marker.ProducerID != key.producerID {
			response.Markers = append(response.Markers, kmsg.WriteTxnMarkersResponseMarker{ProducerID: key.producerID})
			marker, topic = &response.Markers[len(response.Markers)-1], nil
		}
		if topic == nil || topic.Topic != key.Topic {
			marker.Topics = append(marker.Topics, kmsg.WriteTxnMarkersResponseMarkerTopic{Topic: key.Topic})
			topic = &marker.Topics[len(marker.Topics)-1]
		}
		topic.Partitions = append(topic.Partitions, kmsg.WriteTxnMarkersResponseMarkerTopicPartition{Partition: key.Partition, ErrorCode: codes[key]})
	}
	return response
}
