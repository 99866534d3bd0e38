package txn

import (
	"cmp"
	"context"
	"log/slog"
	"time"

	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/minnow/minnow/internal/coord"
	"github.com/minnow/minnow/internal/platform/dataclock"
	"github.com/minnow/minnow/metadata"
	"github.com/minnow/minnow/protocol"
	"github.com/minnow/minnow/protocol/errcode"
)

// Cluster is the metadata that the coordinator needs.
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
	// How often to look for timed-out transactions, and for idle transactional ids.
	TimeoutSweepInterval, ExpirySweepInterval time.Duration
	// OffsetsPartitions is the configured partition count of __consumer_offsets. It is used
	// only until that topic exists.
	OffsetsPartitions int
	// DataClock measures ages across jumps of the wall clock. It may be nil.
	DataClock *dataclock.Clock
}

// Config describes a Service.
type Config struct {
	Cluster Cluster
	Policy  Policy
	// WriteMarkers sends a request to the leaders of its partitions, and returns once each has
	// committed the marker or failed. A partition that is missing from the response is retried.
	WriteMarkers func(context.Context, *kmsg.WriteTxnMarkersRequest) *kmsg.WriteTxnMarkersResponse
	// DataClock defaults to the wall clock.
	DataClock *dataclock.Clock
	Logger    *slog.Logger
}

// Service answers a broker's requests about producer ids and transactions.
type Service struct {
	config Config
	ids    *producerIDs
	shards *coord.Shards[*machine, effect]
}

// New returns a Service that coordinates nothing until its Shards lead a partition.
func New(config Config) *Service {
	config.Logger = cmp.Or(config.Logger, slog.New(slog.DiscardHandler))
	s := &Service{config: config, ids: newProducerIDs(config.Cluster.AllocateProducerIDs)}
	s.shards = coord.NewShards(coord.Config[*machine, effect]{
		NewMachine: func() *machine { return newMachine(config.Policy, config.Cluster.TransactionVersion) },
		Perform:    func(ctx context.Context, e effect) operation { return e.perform(ctx, s) },
		DataClock:  config.DataClock,
		Logger:     config.Logger,
	})
	return s
}

// Shards returns the machines, for the broker to tell them which partitions of
// __transaction_state it leads.
func (s *Service) Shards() *coord.Shards[*machine, effect] { return s.shards }

// Close stops the coordinator, and returns once no more markers are being written.
func (s *Service) Close() { s.shards.Close() }

// nextProducerID returns a new producer id, or noProducerID if the controller cannot be
// reached.
func (s *Service) nextProducerID(ctx context.Context) int64 {
	id, err := s.ids.next(ctx)
	if err != nil {
		s.config.Logger.Debug("no producer id is available", "error", err)
	}
	return id
}

// call runs a request on the machine that owns a transactional id.
func call[R any](ctx context.Context, s *Service, id string, request func(*machine, coord.Time, coord.Ticket[R]) output) (response R, err error) {
	if id == "" || len(id) > maxIDBytes {
		return response, &errcode.Error{Code: errcode.InvalidRequest}
	}
	partitions := s.config.Cluster.PartitionCount(metadata.TransactionsTopic)
	if partitions == 0 {
		return response, &errcode.Error{Code: errcode.NotCoordinator}
	}
	return coord.Call(ctx, s.shards.Runtime(coord.PartitionFor(id, partitions)), request)
}

// update runs a request that may change a transaction. A failure is returned as the outcome's code.
func (s *Service) update(ctx context.Context, id string, handle func(*step)) outcome {
	result, err := call(ctx, s, id, func(m *machine, now coord.Time, ticket coord.Ticket[outcome]) output {
		return input{ticket: ticket, handle: handle}.run(m, now)
	})
	if err != nil {
		return refusal(coord.CodeFor(err))
	}
	return result
}

// AllowsTransactions reports whether a topic can be part of a transaction. Of the
// internal topics only __consumer_offsets can, through TxnOffsetCommit.
func AllowsTransactions(topic string) bool {
	return !metadata.IsInternal(topic) || topic == metadata.OffsetsTopic
}

func (s *Service) exists(p protocol.TopicPartition) bool {
	return p.Partition >= 0 && int(p.Partition) < s.config.Cluster.PartitionCount(p.Topic)
}
