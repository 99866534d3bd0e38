package txn

import (
	"context"
	"slices"
	"time"

	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/minnow/minnow/internal/platform/backoff"
	"github.com/minnow/minnow/protocol"
	"github.com/minnow/minnow/protocol/errcode"
)

const (
	minMarkerRetryDelay = 10 * time.Millisecond
	maxMarkerRetryDelay = 5 * time.Second
)

// deliverMarkers writes a transaction's marker to its partitions, like Kafka's
// TransactionMarkerChannelManager. It returns true once every partition that still exists has
// the marker, and false if ctx ends first. It retries without limit, because the outcome is
// already decided, and read_committed consumers cannot get past a missing marker.
func (s *Service) deliverMarkers(ctx context.Context, effect writeMarkers) bool {
	remaining := slices.Clone(effect.transaction.partitions)
	retry, reported := backoff.Backoff{Min: minMarkerRetryDelay, Max: maxMarkerRetryDelay}, false
	for ctx.Err() == nil {
		remaining = slices.DeleteFunc(remaining, func(p protocol.TopicPartition) bool { return !s.exists(p) || !AllowsTransactions(p.Topic) })
		if len(remaining) == 0 {
			return true
		}
		codes := markerCodes(s.config.WriteMarkers(ctx, markerRequest(effect, remaining)))
		remaining = slices.DeleteFunc(remaining, func(p protocol.TopicPartition) bool {
			code, answered := codes[p]
			if code == errcode.InvalidProducerEpoch {
				// No retry can succeed, and waiting would block the transactional id for ever.
				s.config.Logger.Warn("a partition has seen a later epoch of the producer, and gets no marker",
					"transactional_id", effect.id, "topic", p.Topic, "partition", p.Partition)
				return true
			}
			return answered && code == errcode.None
		})
		if len(remaining) == 0 {
			return true
		}
		delay := retry.Next()
		if first := remaining[0]; delay == maxMarkerRetryDelay && !reported {
			reported = true
			cause := "its leader does not answer"
			if code, answered := codes[first]; answered {
				cause = errcode.Name(code)
			}
			s.config.Logger.Warn("cannot write a transaction's marker; still trying", "transactional_id", effect.id,
				"topic", first.Topic, "partition", first.Partition, "error", cause)
		}
		_ = backoff.Sleep(ctx, delay)
	}
	return false
}

func markerRequest(effect writeMarkers, partitions partitionSet) *kmsg.WriteTxnMarkersRequest {
	t := effect.transaction
	marker := kmsg.WriteTxnMarkersRequestMarker{
		ProducerID:         t.producer.id,
		ProducerEpoch:      t.producer.epoch,
		Committed:          t.state == prepareCommit,
		CoordinatorEpoch:   effect.coordinatorEpoch,
		TransactionVersion: int8(t.protocol),
	}
	for topic, numbers := range partitions.byTopic {
		marker.Topics = append(marker.Topics, kmsg.WriteTxnMarkersRequestMarkerTopic{Topic: topic, Partitions: numbers})
	}
	request := kmsg.NewPtrWriteTxnMarkersRequest()
	request.Version, request.Markers = request.MaxVersion(), []kmsg.WriteTxnMarkersRequestMarker{marker}
	return request
}

func markerCodes(response *kmsg.WriteTxnMarkersResponse) map[protocol.TopicPartition]int16 {
	codes := map[protocol.TopicPartition]int16{}
	for _, marker := range response.Markers {
		for _, topic := range marker.Topics {
			for _, partition := range topic.Partitions {
				codes[protocol.TopicPartition{Topic: topic.Topic, Partition: partition.Partition}] = partition.ErrorCode
			}
		}
	}
	return codes
}
