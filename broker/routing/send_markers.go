package routing

import (
	"context"
	"encoding/binary"
	"sync"

	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/minnow/minnow/metadata"
	"github.com/minnow/minnow/protocol"
	"github.com/minnow/minnow/protocol/batch"
)

// markerAttemptBytes is the size of the field protocol.MarkerAttemptTag.
const markerAttemptBytes = 16 + 8 + 4

func encodeMarkerAttempt(topicID protocol.TopicID, attempt batch.MarkerAttempt) []byte {
	return binary.BigEndian.AppendUint32(binary.BigEndian.AppendUint64(topicID[:], attempt.Number), uint32(attempt.LeaderEpoch))
}

// decodeMarkerAttempt returns zero values if the tags have no attempt.
func decodeMarkerAttempt(tags *kmsg.Tags) (protocol.TopicID, batch.MarkerAttempt) {
	field, _ := protocol.Tag(tags, protocol.MarkerAttemptTag)
	if len(field) < markerAttemptBytes {
		return protocol.TopicID{}, batch.MarkerAttempt{}
	}
	return protocol.TopicID(field), batch.MarkerAttempt{Number: binary.BigEndian.Uint64(field[16:]), LeaderEpoch: int32(binary.BigEndian.Uint32(field[24:]))}
}

// SendMarkers takes a coordinator's transaction markers to the leaders of their partitions, in
// parallel, as Kafka's TransactionMarkerChannelManager does. The response leaves out the partitions
// whose leader did not answer, and the coordinator retries those.
func (r *Router) SendMarkers(ctx context.Context, request *kmsg.WriteTxnMarkersRequest) *kmsg.WriteTxnMarkersResponse {
	merged := kmsg.NewPtrWriteTxnMarkersResponse()
	// Take the number before checking ctx. Otherwise a coordinator that has been replaced could get a
	// higher number than its successor on this broker.
	attempt := r.markerAttempts.Add(1)
	if ctx.Err() != nil {
		return merged
	}
	var mu sync.Mutex
	var deliveries sync.WaitGroup
	for leader, part := range markersByLeader(r.Image(), request, attempt) {
		deliveries.Go(func() {
			var response *kmsg.WriteTxnMarkersResponse
			if leader == r.NodeID {
				response = r.WriteMarkers(ctx, part)
			} else {
				response, _ = r.send(ctx, leader, part).(*kmsg.WriteTxnMarkersResponse)
			}
			if response == nil {
				return
			}
			mu.Lock()
			defer mu.Unlock()
			merged.Markers = append(merged.Markers, response.Markers...)
		})
	}
	deliveries.Wait()
	return merged
}

func markersByLeader(image *metadata.Image, request *kmsg.WriteTxnMarkersRequest, attempt uint64) map[int32]*kmsg.WriteTxnMarkersRequest {
	byLeader := make(map[int32]*kmsg.WriteTxnMarkersRequest)
	for _, marker := range request.Markers {
		for leader, topics := range topicsByLeader(image, marker.Topics, attempt) {
			if byLeader[leader] == nil {
				byLeader[leader] = &kmsg.WriteTxnMarkersRequest{Version: request.Version}
			}
			marker.Topics = topics
			byLeader[leader].Markers = append(byLeader[leader].Markers, marker)
		}
	}
	return byLeader
}

// topicsByLeader groups partitions by their leader. The attempt tag holds one leader epoch, so a topic
// is listed once for each distinct epoch among the leader's partitions.
func topicsByLeader(image *metadata.Image, all []kmsg.WriteTxnMarkersRequestMarkerTopic, attempt uint64) map[int32][]kmsg.WriteTxnMarkersRequestMarkerTopic {
	type leadership struct{ leader, epoch int32 }
	topics := make(map[int32][]kmsg.WriteTxnMarkersRequestMarkerTopic)
	for _, wanted := range all {
		topic, positions := image.Topic(wanted.Topic), make(map[leadership]int)
		for _, index := range wanted.Partitions {
			if topic == nil || int(index) >= len(topic.Partitions) {
				continue
			}
			led := leadership{topic.Partitions[index].Leader, topic.Partitions[index].LeaderEpoch}
			if _, listed := positions[led]; !listed {
				entry := kmsg.WriteTxnMarkersRequestMarkerTopic{Topic: wanted.Topic}
				entry.UnknownTags.Set(protocol.MarkerAttemptTag, encodeMarkerAttempt(topic.ID, batch.MarkerAttempt{Number: attempt, LeaderEpoch: led.epoch}))
				positions[led] = len(topics[led.leader])
				topics[led.leader] = append(topics[led.leader], entry)
			}
			entry := &topics[led.leader][positions[led]]
			entry.Partitions = append(entry.Partitions, index)
		}
	}
	return topics
}
