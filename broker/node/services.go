package node

import (
	"context"

	"github.com/minnow/minnow/broker/api"
	"github.com/minnow/minnow/broker/monitor/report"
	"github.com/minnow/minnow/broker/peer"
	"github.com/minnow/minnow/broker/replica"
	"github.com/minnow/minnow/broker/routing"
	"github.com/minnow/minnow/broker/share"
	"github.com/minnow/minnow/broker/share/store"
	"github.com/minnow/minnow/groupcoord"
	"github.com/minnow/minnow/internal/config"
	"github.com/minnow/minnow/internal/platform/lograte"
	"github.com/minnow/minnow/internal/testcluster/fault"
	"github.com/minnow/minnow/metadata"
	"github.com/minnow/minnow/metadata/controller"
	"github.com/minnow/minnow/protocol/budget"
	"github.com/minnow/minnow/txn"
)

// services are the parts of a broker. All are nil on a node that is only a controller.
type services struct {
	peers        *peer.Pool
	replicas     *replica.Set
	topics       *routing.TopicCreator
	groups       *groupcoord.Service
	router       *routing.Router
	transactions *txn.Service
	shares       *share.Service
	schemas      SchemaRegistry
	reports      *report.Server
	memory       *budget.Budget
	server       *api.Server
}

// IsBroker reports whether the node serves clients. If it is only a controller, the methods that
// return a broker's services return nil.
func (n *Node) IsBroker() bool { return n.server != nil }

// Replicas returns the partitions that this broker hosts.
func (n *Node) Replicas() *replica.Set { return n.replicas }

// Groups returns the group coordinator.
func (n *Node) Groups() *groupcoord.Service { return n.groups }

// Transactions returns the transaction coordinator.
func (n *Node) Transactions() *txn.Service { return n.transactions }

// Shares returns the service that delivers records to share groups.
func (n *Node) Shares() *share.Service { return n.shares }

// Peers returns the connections to the other brokers.
func (n *Node) Peers() *peer.Pool { return n.peers }

// Topics returns the service that creates topics on first use, internal ones included.
func (n *Node) Topics() *routing.TopicCreator { return n.topics }

// Memory returns the budget for all memory that clients can make the broker allocate.
func (n *Node) Memory() *budget.Budget { return n.memory }

// Faults returns the faults that tests inject, or nil if the test controls are off.
func (n *Node) Faults() *fault.Set { return n.faults }

// startServices creates everything that is built on the replicas. Each service depends only on
// those before it, and the API server comes last.
func (n *Node) startServices() {
	settings := n.Settings()
	n.memory = budget.New(config.RequestMemoryBytes.Get(settings))
	n.topics = &routing.TopicCreator{Settings: n.Settings, Metadata: n.metadata, Warnings: lograte.New(n.logger)}
	n.startGroups(settings)
	n.router = &routing.Router{
		NodeID: settings.NodeID(), Image: n.Image, Replicas: n.replicas, Groups: n.groups, Peers: n.peers,
		DataClock: n.clock, Logger: n.logger,
	}
	n.startTransactions(settings)
	n.startShares(settings)
	n.startSchemaRegistry()
	n.reports = n.newReportServer()
	n.server = api.NewServer(api.Services{
		Settings: n.Settings, DataClock: n.clock, Logger: n.logger,
		Metadata: n.metadata, Replicas: n.replicas, Topics: n.topics, Router: n.router,
		Groups: n.groups, Transactions: n.transactions, Shares: n.shares, Schemas: n.schemas,
		Reports: n.reports, Recorder: n.recorder, Faults: n.faults, PeerListener: n.network.PeerListener(),
	})
	n.closers = append(n.closers, func() error {
		n.shares.Close()
		n.shares.Store.Close()
		n.transactions.Close()
		n.groups.Shards().Close()
		return nil
	})
}

// startGroups starts the group coordinator, with one shard for each partition of __consumer_offsets
// that this broker comes to lead.
func (n *Node) startGroups(settings *config.Settings) {
	groupConfig := groupcoord.ConfigFrom(settings)
	groupConfig.DataClock = n.clock
	n.groups = groupcoord.New(groupcoord.Options{
		Config: groupConfig,
		Topics: groupcoord.LatestImage(n.latest.Load),
		GroupConfig: func(id string) config.Group {
			return n.Settings().Group(n.latest.Load().GroupConfigs(id))
		},
		DataClock:     n.clock,
		CommitTimeout: config.OffsetsCommitTimeoutMs.Duration(settings),
		Logger:        n.logger,
	})
	n.replicas.Attach(metadata.OffsetsTopic, n.groups.Shards())
}

// startTransactions starts the transaction coordinator, with one shard for each partition of
// __transaction_state that this broker comes to lead.
func (n *Node) startTransactions(settings *config.Settings) {
	n.transactions = txn.New(txn.Config{
		Cluster: transactionCluster{n.metadata, n.latest.Load},
		Policy: txn.Policy{
			MaxTimeout:           config.TransactionMaxTimeoutMs.Duration(settings),
			IDExpiration:         config.TransactionalIDExpirationMs.Duration(settings),
			TimeoutSweepInterval: config.TransactionAbortTimedOutTransactionCleanupIntervalMs.Duration(settings),
			ExpirySweepInterval:  config.TransactionRemoveExpiredTransactionCleanupIntervalMs.Duration(settings),
			DataClock:            n.clock,
			OffsetsPartitions:    int(config.OffsetsTopicNumPartitions.Get(settings)),
		},
		WriteMarkers: n.router.SendMarkers,
		DataClock:    n.clock,
		Logger:       n.logger,
	})
	n.replicas.Attach(metadata.TransactionsTopic, n.transactions.Shards())
}

// transactionCluster adapts the metadata to txn.Cluster.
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
	return c.latest().FeatureLevel(metadata.TransactionFeature)
}

// startShares starts delivery to share groups (KIP-932), and the share coordinator that stores their
// state.
func (n *Node) startShares(settings *config.Settings) {
	state := store.NewService(store.Options{
		Topics:        share.Topics(n.latest.Load),
		DataClock:     n.clock,
		CommitTimeout: config.ShareCoordinatorWriteTimeoutMs.Duration(settings),
		Logger:        n.logger,
	})
	n.replicas.Attach(metadata.ShareStateTopic, state)
	n.shares = share.New(share.Options{
		NodeID: settings.NodeID(), Settings: n.Settings, DataClock: n.clock, Image: n.latest.Load,
		Replicas: n.replicas, Groups: n.groups, Peers: n.peers, Store: state, Logger: n.logger,
		StateTopic: func(ctx context.Context) (*metadata.Topic, error) {
			return n.topics.InternalTopic(ctx, metadata.ShareStateTopic)
		},
	})
}
