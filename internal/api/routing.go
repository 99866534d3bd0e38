package api

import (
	"context"
	"sync"
	"time"

	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/minnow/minnow/internal/coord"
	"github.com/minnow/minnow/metadata"
)

// peerTimeout bounds a request to a broker that is live but does not answer, as
// behind a one-way partition. A request to a dead one ends when it is fenced.
const peerTimeout = 10 * time.Second

// askPeer returns another broker's response, or nil if there is none.
func askPeer[Response kmsg.Response](ctx context.Context, s *Server, nodeID int32, request kmsg.Request) (response Response) {
	ctx, cancel := context.WithTimeout(ctx, peerTimeout)
	defer cancel()
	answer, err := s.Peers.Do(ctx, nodeID, request)
	if err != nil {
		s.Logger.Debug("another broker did not answer", "broker", nodeID, "api", kmsg.NameForKey(request.Key()), "error", err)
	}
	response, _ = answer.(Response)
	return response
}

// askTransactionCoordinator takes a request for one transactional id to the
// broker that coordinates it. It returns nil if that cannot be reached.
func (s *Server) askTransactionCoordinator(ctx context.Context, request *kmsg.AddPartitionsToTxnRequest) *kmsg.AddPartitionsToTxnResponse {
	coordinator := s.nodeID
	if topic := s.Metadata.Image().Topic(metadata.TransactionsTopic); topic != nil {
		coordinator = topic.Partitions[coord.PartitionFor(request.Transactions[0].TransactionalID, len(topic.Partitions))].Leader
	}
	if coordinator == s.nodeID {
		return s.Transactions.AddPartitionsToTxn(ctx, request)
	}
	return askPeer[*kmsg.AddPartitionsToTxnResponse](ctx, s, coordinator, request)
}

// RouteMarkers takes markers to the leaders of their partitions, all at once. The
// response leaves out the partitions whose leader did not answer.
func (s *Server) RouteMarkers(ctx context.Context, request *kmsg.WriteTxnMarkersRequest) *kmsg.WriteTxnMarkersResponse {
	merged := kmsg.NewPtrWriteTxnMarkersResponse()
	var mu sync.Mutex
	var deliveries sync.WaitGroup
	for leader, share := range markersByLeader(s.Metadata.Image(), request) {
		deliveries.Go(func() {
			var response *kmsg.WriteTxnMarkersResponse
			if leader == s.nodeID {
				response = s.writeMarkers(ctx, share)
			} else if response = askPeer[*kmsg.WriteTxnMarkersResponse](ctx, s, leader, share); response == nil {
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

func markersByLeader(image *metadata.Image, request *kmsg.WriteTxnMarkersRequest) map[int32]*kmsg.WriteTxnMarkersRequest {
	shares := make(map[int32]*kmsg.WriteTxnMarkersRequest)
	for _, marker := range request.Markers {
		topics := make(map[int32][]kmsg.WriteTxnMarkersRequestMarkerTopic)
		for _, wanted := range marker.Topics {
			topic := image.Topic(wanted.Topic)
			for _, index := range wanted.Partitions {
				if topic != nil && int(index) < len(topic.Partitions) {
					leader := topic.Partitions[index].Leader
					topics[leader] = append(topics[leader], kmsg.WriteTxnMarkersRequestMarkerTopic{Topic: wanted.Topic, Partitions: []int32{index}})
				}
			}
		}
		for leader := range topics {
			if shares[leader] == nil {
				shares[leader] = &kmsg.WriteTxnMarkersRequest{Version: request.Version}
			}
			marker.Topics = topics[leader]
			shares[leader].Markers = append(shares[leader].Markers, marker)
		}
	}
	return shares
}
