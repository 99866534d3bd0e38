package coord

import (
	"cmp"
	"log/slog"
	"maps"
	"math"
	"slices"
	"sync"
	"unicode/utf16"
)

// Shards runs one machine for each partition of an internal topic that this
// broker leads.
type Shards[M Machine[E], E any] struct {
	config Config[M, E]

	mu       sync.RWMutex
	runtimes map[int32]*Runtime[M, E]
	closed   bool
}

// NewShards returns a Shards that leads no partition yet. Each partition's runtime gets
// a copy of config, with its own Journal and Epoch.
func NewShards[M Machine[E], E any](config Config[M, E]) *Shards[M, E] {
	config.Logger = cmp.Or(config.Logger, slog.New(slog.DiscardHandler))
	return &Shards[M, E]{config: config, runtimes: make(map[int32]*Runtime[M, E])}
}

// Lead loads a partition's machine from journal, in place of any earlier one.
// Lead and Resign must not run at once for the same partition.
func (s *Shards[M, E]) Lead(partition, epoch int32, journal Journal) {
	s.Resign(partition)
	s.mu.Lock()
	defer s.mu.Unlock()
	if s.closed {
		return
	}
	config := s.config
	config.Journal, config.Epoch, config.Logger = journal, epoch, config.Logger.With("partition", partition)
	s.runtimes[partition] = Start(config)
}

// Resign discards a partition's machine, if it has one.
func (s *Shards[M, E]) Resign(partition int32) {
	s.mu.Lock()
	runtime := s.runtimes[partition]
	delete(s.runtimes, partition)
	s.mu.Unlock()
	if runtime != nil {
		runtime.Close()
	}
}

// TellAll runs an operation that has no reply on every machine.
func (s *Shards[M, E]) TellAll(operation Operation[M, E]) {
	for _, partition := range s.Led() {
		if runtime := s.Runtime(partition); runtime != nil {
			runtime.Tell(operation)
		}
	}
}

// Led returns the partitions that have a machine, in order.
func (s *Shards[M, E]) Led() []int32 {
	s.mu.RLock()
	defer s.mu.RUnlock()
	return slices.Sorted(maps.Keys(s.runtimes))
}

// Close discards every machine. Later calls of Lead do nothing.
func (s *Shards[M, E]) Close() {
	s.mu.Lock()
	s.closed = true
	s.mu.Unlock()
	for _, partition := range s.Led() {
		s.Resign(partition)
	}
}

// Runtime returns a partition's runtime, to be passed to Call. It is nil if this broker
// does not lead the partition.
func (s *Shards[M, E]) Runtime(partition int32) *Runtime[M, E] {
	s.mu.RLock()
	defer s.mu.RUnlock()
	return s.runtimes[partition]
}

// PartitionFor returns the partition of an internal topic that holds a group or
// a transactional id. It uses Java's string hash, as Kafka and its tools do.
func PartitionFor(key string, partitions int) int32 {
	var hash int32
	for _, unit := range utf16.Encode([]rune(key)) {
		hash = 31*hash + int32(unit)
	}
	if hash == math.MinInt32 {
		return 0
	}
	return max(hash, -hash) % int32(partitions)
}
