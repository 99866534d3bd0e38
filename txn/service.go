package txn

import (
	"context"
	"fmt"
	"log/slog"
	"time"

	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/minnow/minnow/internal/coord"
	"github.com/minnow/minnow/internal/platform/dataclock"
	"github.com/minnow/minnow/metadata"
	"github.com/minnow/minnow/protocol"
	"github.com/minnow/minnow/protocol/errcode"
)

// Cluster is what the coordinator needs to know of the metadata.
type Cluster interface {
	// PartitionCount returns zero for a topic that does not exist.
	PartitionCount(topic string) int
	// TransactionVersion returns the level of the feature transaction.version.
	TransactionVersion() int16
	// AllocateProducerIDs returns a block of at least one id that was never given before.
	AllocateProducerIDs(ctx context.Context) (first int64, count int32, err error)
}

// Policy holds the broker's settings for transactions.
type Policy struct {
	// MaxTimeout is the longest transaction timeout that a producer may ask for.
	MaxTimeout time.Duration
	// IDExpiration is how long an idle transactional id is kept.
	IDExpiration time.Duration
	// How often to look for transactions that have timed out, and for idle ids.
	TimeoutSweepInterval, ExpirySweepInterval time.Duration
	// OffsetsPartitions is how many partitions __consumer_offsets will have, for
	// as long as it does not exist.
	OffsetsPartitions int
	// DataClock measures ages across jumps of the wall clock. It may be nil.
	DataClock *dataclock.Clock
}

// Config describes a Service.
type Config struct {
	Cluster Cluster
	Policy  Policy
	// WriteMarkers takes a request to the leaders of its partitions, and returns
	// once they have committed the markers or failed to. A partition that the
	// response leaves out is tried again.
	WriteMarkers func(context.Context, *kmsg.WriteTxnMarkersRequest) *kmsg.WriteTxnMarkersResponse
	// DataClock defaults to the wall clock.
	DataClock *dataclock.Clock
	Logger    *slog.Logger
}

// Service answers a broker's requests about producer ids and transactions.
type Service struct {
	config Config
	ids    *producerIDs
	shards *coord.Shards
}

// New returns a Service that coordinates nothing until its Shards lead a partition.
func New(config Config) *Service {
	if config.Logger == nil {
		config.Logger = slog.New(slog.DiscardHandler)
	}
	s := &Service{config: config, ids: newProducerIDs(config.Cluster.AllocateProducerIDs)}
	s.shards = coord.NewShards(coord.ShardsConfig{
		NewMachine: func(int32) coord.Machine { return newMachine(config.Policy, config.Cluster.TransactionVersion) },
		Perform:    s.perform,
		DataClock:  config.DataClock,
		Logger:     config.Logger,
	})
	return s
}

// Shards returns the machines, for the broker to tell them which partitions of
// __transaction_state it leads.
func (s *Service) Shards() *coord.Shards { return s.shards }

// Close returns once no more markers are being written.
func (s *Service) Close() { s.shards.Close() }

func (s *Service) perform(ctx context.Context, effect any) any {
	switch effect := effect.(type) {
	case allocateProducerID:
		return producerIDAllocated{input: effect.input, id: s.nextProducerID(ctx)}
	case writeMarkers:
		if s.deliverMarkers(ctx, effect) {
			return markersWritten{effect.id}
		}
		return nil
	default:
		panic(fmt.Sprintf("the transaction coordinator asked for a %T", effect))
	}
}

// nextProducerID returns noProducerID if the controller has none to give now.
func (s *Service) nextProducerID(ctx context.Context) int64 {
	id, err := s.ids.next(ctx)
	if err != nil {
		s.config.Logger.Debug("no producer id is available", "error", err)
	}
	return id
}

// call returns the reply of id's machine, or an outcome that says why there is none.
func (s *Service) call(ctx context.Context, id string, message any) any {
	if id == "" || len(id) > maxIDBytes {
		return outcome{errcode.InvalidRequest, noProducer()}
	}
	partitions := s.config.Cluster.PartitionCount(metadata.TransactionsTopic)
	if partitions == 0 {
		return outcome{errcode.NotCoordinator, noProducer()}
	}
	reply, err := s.shards.Call(ctx, coord.PartitionFor(id, partitions), coord.Client{}, message)
	if err != nil {
		return outcome{coord.CodeFor(err), noProducer()}
	}
	return reply
}

// TakesTransactions reports whether a topic can be part of a transaction. Of the
// internal topics only __consumer_offsets can, through TxnOffsetCommit.
func TakesTransactions(topic string) bool {
	return !metadata.IsInternal(topic) || topic == metadata.OffsetsTopic
}

func (s *Service) exists(p protocol.TopicPartition) bool {
	return p.Partition >= 0 && int(p.Partition) < s.config.Cluster.PartitionCount(p.Topic)
}
