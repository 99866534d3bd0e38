package node

import (
	"context"

	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/minnow/minnow/internal/config"
	"github.com/minnow/minnow/metadata"
	"github.com/minnow/minnow/metadata/controller"
	"github.com/minnow/minnow/txn"
)

// startTransactions attaches the transaction coordinator to the replicas. It
// writes no marker before they load, by when n.server exists.
func (n *Node) startTransactions() *txn.Service {
	settings := n.settings.Load()
	service := txn.New(txn.Config{
		Cluster: transactionCluster{n.metadata, n.latest.Load},
		Policy: txn.Policy{
			MaxTimeout:           config.TransactionMaxTimeoutMs.Duration(settings),
			IDExpiration:         config.TransactionalIDExpirationMs.Duration(settings),
			TimeoutSweepInterval: config.TransactionAbortTimedOutTransactionCleanupIntervalMs.Duration(settings),
			ExpirySweepInterval:  config.TransactionRemoveExpiredTransactionCleanupIntervalMs.Duration(settings),
			Between:              n.clock.Between,
			OffsetsPartitions:    int(config.OffsetsTopicNumPartitions.Get(settings)),
		},
		WriteMarkers: func(ctx context.Context, request *kmsg.WriteTxnMarkersRequest) *kmsg.WriteTxnMarkersResponse {
			return n.server.RouteMarkers(ctx, request)
		},
		DataClock: n.clock.Now,
		Logger:    n.logger,
	})
	n.replicas.Attach(metadata.TransactionsTopic, service.Shards())
	n.closers = append(n.closers, func() error {
		service.Close()
		return nil
	})
	return service
}

// transactionCluster is the metadata as a txn.Cluster.
type transactionCluster struct {
	*controller.Service
	latest func() *metadata.Image
}

func (c transactionCluster) PartitionCount(name string) int {
	if topic := c.latest().Topic(name); topic != nil {
		return len(topic.Partitions)
	}
	return 0
}

func (c transactionCluster) TransactionVersion() int16 {
	levels, _ := c.latest().Features()
	return levels[metadata.TransactionFeature]
}
