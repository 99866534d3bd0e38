// Package routing takes the requests that a broker makes for itself to wherever they are served:
// transaction markers to the leaders of their partitions, a leader's AddPartitionsToTxn to the
// transaction coordinator, and topics that are created on first use to the controller. The
// destination may be this broker, in which case nothing goes over the network.
//
// It sits below the API handlers, so that the coordinators can use it without depending on them.
// All types are safe for concurrent use.
package routing

import (
	"context"
	"log/slog"
	"sync/atomic"
	"time"

	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/minnow/minnow/broker/peer"
	"github.com/minnow/minnow/broker/replica"
	"github.com/minnow/minnow/groupcoord"
	"github.com/minnow/minnow/internal/coord"
	"github.com/minnow/minnow/internal/platform/dataclock"
	"github.com/minnow/minnow/metadata"
	"github.com/minnow/minnow/protocol/errcode"
	"github.com/minnow/minnow/txn"
)

// peerTimeout limits a request to a broker that is registered but does not answer, as behind a
// one-way network partition. A request to a dead broker ends earlier, when that broker is fenced.
const peerTimeout = 10 * time.Second

// Router routes the requests of transactions between partition leaders and coordinators.
type Router struct {
	NodeID    int32
	Image     func() *metadata.Image
	Replicas  *replica.Set
	Groups    *groupcoord.Service
	Peers     *peer.Pool
	DataClock *dataclock.Clock
	Logger    *slog.Logger

	// markerAttempts counts the calls of SendMarkers.
	markerAttempts atomic.Uint64
}

// AddPartitionsToTxn takes a request for one transactional id to its coordinator, and uses local
// if that is on this broker. It returns nil if the coordinator cannot be reached. Kafka does this
// in AddPartitionsToTxnManager (KIP-890).
func (r *Router) AddPartitionsToTxn(ctx context.Context, local *txn.Service, request *kmsg.AddPartitionsToTxnRequest) *kmsg.AddPartitionsToTxnResponse {
	coordinator := r.NodeID
	if topic := r.Image().Topic(metadata.TransactionsTopic); topic != nil {
		coordinator = topic.Partitions[coord.PartitionFor(request.Transactions[0].TransactionalID, len(topic.Partitions))].Leader
	}
	if coordinator == r.NodeID {
		return local.AddPartitionsToTxn(ctx, request)
	}
	response, _ := r.send(ctx, coordinator, request).(*kmsg.AddPartitionsToTxnResponse)
	return response
}

// send returns another broker's response, or nil if the broker did not answer.
func (r *Router) send(ctx context.Context, nodeID int32, request kmsg.Request) kmsg.Response {
	ctx, cancel := context.WithTimeout(ctx, peerTimeout)
	defer cancel()
	response, err := r.Peers.Do(ctx, nodeID, request)
	if err != nil {
		r.Logger.Debug("another broker did not answer", "broker", nodeID, "api", kmsg.NameForKey(request.Key()), "error", err)
	}
	return response
}

// ErrUnknownPartition is the error for a topic or partition that does not exist.
var ErrUnknownPartition = &errcode.Error{Code: errcode.UnknownTopicOrPartition}

// LocalReplica returns this broker's replica of a partition. The topic may be nil.
func LocalReplica(replicas *replica.Set, topic *metadata.Topic, index int32) (*replica.Partition, error) {
	if !topic.HasPartition(index) {
		return nil, ErrUnknownPartition
	}
	return replicas.Partition(topic.ID, index)
}
