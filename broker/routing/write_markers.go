package routing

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

// markerKey identifies one result in a WriteTxnMarkers response.
type markerKey struct {
	producerID int64
	protocol.TopicPartition
}

// WriteMarkers appends commit or abort markers (KIP-98) to partitions that this broker leads, and
// returns when they are committed. The request comes from a transaction coordinator, or from an
// operator who aborts a hanging transaction (KIP-664).
func (r *Router) WriteMarkers(ctx context.Context, request *kmsg.WriteTxnMarkersRequest) *kmsg.WriteTxnMarkersResponse {
	image, codes := r.Image(), map[markerKey]int16{}
	for i := range request.Markers {
		marker := &request.Markers[i]
		// Every marker is appended before any is awaited, so that they share one fsync.
		commits := map[protocol.TopicPartition]func() error{}
		for _, wanted := range marker.Topics {
			topic := image.Topic(wanted.Topic)
			topicID, attempt := decodeMarkerAttempt(&wanted.UnknownTags)
			if attempt.Number != 0 {
				topic = image.TopicByID(topicID) // The topic may have been deleted and created again under its name.
			}
			for _, index := range wanted.Partitions {
				if name := (protocol.TopicPartition{Topic: wanted.Topic, Partition: index}); commits[name] == nil {
					commits[name] = r.beginMarker(ctx, marker, attempt, topic, index)
				}
			}
		}
		r.Replicas.StartSyncs()
		for name, commit := range commits {
			codes[markerKey{marker.ProducerID, name}] = errcode.Of(commit())
		}
	}
	return markersResponse(codes)
}

// beginMarker appends a marker, and returns a function that waits until the marker is committed.
func (r *Router) beginMarker(
	ctx context.Context, marker *kmsg.WriteTxnMarkersRequestMarker, attempt batch.MarkerAttempt, topic *metadata.Topic, index int32,
) (commit func() error) {
	partition, err := LocalReplica(r.Replicas, topic, index)
	if err == nil && (marker.ProducerID < 0 || marker.ProducerEpoch < 0) {
		err = &errcode.Error{Code: errcode.UnknownServerError}
	}
	if err != nil {
		return func() error { return err }
	}
	if !txn.AllowsTransactions(topic.Name) {
		// No transaction can be open in this topic. An error would make a coordinator of an older
		// release retry forever.
		return func() error { return nil }
	}
	if topic.Name == metadata.OffsetsTopic {
		return func() error { return r.endOffsets(ctx, marker, attempt, index) }
	}

	write := replica.Write{NeedsISR: true, DelaysSync: true}
	write.LeaderEpoch, write.Now, write.Origin = replica.AnyEpoch, r.DataClock.Now(), log.FromCoordinator
	write.TransactionVersion, write.MarkerAttempt = int16(marker.TransactionVersion), attempt
	written, err := partition.Append(batch.NewMarker(marker.ProducerID, marker.ProducerEpoch,
		batch.Marker{Commit: marker.Committed, CoordinatorEpoch: marker.CoordinatorEpoch}, write.Now.UnixMilli()), write)
	if err != nil {
		return func() error { return err }
	}
	committed := make(chan error, 1)
	partition.Notify(replica.Committed, written.LeaderEpoch, written.End, committed)
	return func() error {
		select {
		case err := <-committed:
			return err
		case <-ctx.Done():
			partition.StopNotifying(replica.Committed, committed)
			return ctx.Err()
		}
	}
}

// endOffsets writes a marker to __consumer_offsets. It goes through the group coordinator, which holds
// the transaction's pending offsets in memory.
func (r *Router) endOffsets(ctx context.Context, marker *kmsg.WriteTxnMarkersRequestMarker, attempt batch.MarkerAttempt, index int32) error {
	err := r.Groups.EndTransaction(ctx, index, marker.ProducerID, marker.ProducerEpoch,
		coord.Marker{Commit: marker.Committed, CoordinatorEpoch: marker.CoordinatorEpoch, Version: int16(marker.TransactionVersion), Attempt: attempt})
	switch errcode.Of(err) {
	case errcode.NotCoordinator, errcode.CoordinatorLoadInProgress, errcode.CoordinatorNotAvailable:
		// The transaction coordinator expects the errors of a partition leader.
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
