package coord

import (
	"context"
	"log/slog"
	"maps"
	"math"
	"slices"
	"sync"
	"time"
	"unicode/utf16"

	"github.com/minnow/minnow/internal/platform/dataclock"
)

// ShardsConfig describes the runtimes of a Shards. Its fields are those of Config.
type ShardsConfig struct {
	NewMachine    func(partition int32) Machine
	Perform       func(ctx context.Context, effect any) (followUp any)
	DataClock     *dataclock.Clock
	CommitTimeout time.Duration
	Logger        *slog.Logger
}

// Shards runs one machine for each partition of an internal topic that this
// broker leads.
type Shards struct {
	config ShardsConfig

	mu       sync.RWMutex
	runtimes map[int32]*Runtime
	closed   bool
}

// NewShards returns a Shards that leads nothing yet.
func NewShards(config ShardsConfig) *Shards {
	if config.Logger == nil {
		config.Logger = slog.New(slog.DiscardHandler)
	}
	return &Shards{config: config, runtimes: make(map[int32]*Runtime)}
}

// Lead loads a partition's machine from journal, in place of any earlier one.
// Lead and Resign must not run at once for the same partition.
func (s *Shards) Lead(partition, epoch int32, journal Journal) {
	s.Resign(partition)
	s.mu.Lock()
	defer s.mu.Unlock()
	if s.closed {
		return
	}
	s.runtimes[partition] = Start(Config{
		Journal:       journal,
		Epoch:         epoch,
		NewMachine:    func() Machine { return s.config.NewMachine(partition) },
		Perform:       s.config.Perform,
		DataClock:     s.config.DataClock,
		CommitTimeout: s.config.CommitTimeout,
		Logger:        s.config.Logger.With("partition", partition),
	})
}

// Resign discards a partition's machine, if it has one.
func (s *Shards) Resign(partition int32) {
	s.mu.Lock()
	runtime := s.runtimes[partition]
	delete(s.runtimes, partition)
	s.mu.Unlock()
	if runtime != nil {
		runtime.Close()
	}
}

// Call gives a partition's machine a request and waits for its reply.
func (s *Shards) Call(ctx context.Context, partition int32, caller Client, message any) (any, error) {
	runtime := s.runtime(partition)
	if runtime == nil {
		return nil, errNotCoordinator
	}
	return runtime.Call(ctx, caller, message)
}

// TellAll gives every machine an input that has no reply.
func (s *Shards) TellAll(message any) {
	for _, partition := range s.Led() {
		if runtime := s.runtime(partition); runtime != nil {
			runtime.Tell(message)
		}
	}
}

// Led returns the partitions that have a machine, in order.
func (s *Shards) Led() []int32 {
	s.mu.RLock()
	defer s.mu.RUnlock()
	return slices.Sorted(maps.Keys(s.runtimes))
}

// Close resigns from every partition, for good.
func (s *Shards) Close() {
	s.mu.Lock()
	s.closed = true
	s.mu.Unlock()
	for _, partition := range s.Led() {
		s.Resign(partition)
	}
}

func (s *Shards) runtime(partition int32) *Runtime {
	s.mu.RLock()
	defer s.mu.RUnlock()
	return s.runtimes[partition]
}

// PartitionFor returns the partition of an internal topic that holds a group or
// a transactional id. It uses Java's string hash, as Kafka and its tools do.
func PartitionFor(key string, partitions int) int32 {
	var hash int32
	for _, char := range key {
		if utf16.RuneLen(char) == 2 {
			var high rune
			high, char = utf16.EncodeRune(char)
			hash = 31*hash + high
		}
		hash = 31*hash + char
	}
	if hash == math.MinInt32 {
		return 0
	}
	return max(hash, -hash) % int32(partitions)
}
