package api

import (
	"context"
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
