// Package replica owns the partitions that one broker hosts: which are open,
// which it leads, when they are synced, how far they are committed, and who is
// waiting for that.
//
// The high watermark is the one measure of "committed". Under sync durability it
// counts only what is on disk, so neither a producer nor a consumer is told of a
// record that a power cut could take back. An I/O error takes its partition
// offline, and is never retried.
//
// Set and Partition are safe for concurrent use, except that calls of Load,
// Reconcile and Close must not overlap. A Partition's lock is taken before its
// log's, and is not held while the disk syncs or a waiter is called.
package replica

import (
	"errors"
	"log/slog"
	"slices"
	"sync"
	"sync/atomic"
	"time"

	"github.com/minnow/minnow/internal/config"
	"github.com/minnow/minnow/internal/coord"
	"github.com/minnow/minnow/internal/datadir"
	"github.com/minnow/minnow/internal/vfs"
)

// Coordinator keeps its state in the partitions of an internal topic.
type Coordinator interface {
	Lead(partition, epoch int32, journal coord.Journal)
	Resign(partition int32)
}

// Options describe a Set.
type Options struct {
	NodeID    int32
	FS        vfs.FS
	Dir       *datadir.Dir
	DataClock func() time.Time
	Logger    *slog.Logger
}

// Set is the replicas of one broker.
type Set struct {
	Options
	syncsEveryAppend bool
	coordinators     map[string]Coordinator
	syncer           syncer
	removals         sync.WaitGroup
	// offline counts the partitions that have gone offline, deleted ones too.
	offline atomic.Int64

	mu     sync.RWMutex
	topics map[[16]byte]*topic
}

// topic is what the replicas of one topic share.
type topic struct {
	set    *Set
	name   string
	id     [16]byte
	config atomic.Pointer[config.Topic]
	// partitions is indexed by partition, with nil for those hosted elsewhere. It
	// is replaced, never changed, under the set's lock.
	partitions []*Partition
}

// NewSet returns a Set with no partitions.
func NewSet(options Options, settings *config.Settings) *Set {
	return &Set{
		Options:          options,
		syncsEveryAppend: config.Durability.Get(settings) == config.DurabilitySync && !config.Ephemeral.Get(settings),
		coordinators:     make(map[string]Coordinator),
		topics:           make(map[[16]byte]*topic),
	}
}

// Attach has a coordinator told of the leadership of a topic's partitions. It
// must be called before Load.
func (s *Set) Attach(topic string, coordinator Coordinator) { s.coordinators[topic] = coordinator }

// Partition returns this broker's replica of a partition that exists, or
// NOT_LEADER_OR_FOLLOWER if it has none.
func (s *Set) Partition(topicID [16]byte, index int32) (*Partition, error) {
	s.mu.RLock()
	defer s.mu.RUnlock()
	if t := s.topics[topicID]; t != nil && index >= 0 && int(index) < len(t.partitions) && t.partitions[index] != nil {
		return t.partitions[index], nil
	}
	return nil, errNotLeader
}

// IsOffline reports whether this broker's replica of a partition has failed.
func (s *Set) IsOffline(topicID [16]byte, index int32) bool {
	if s.offline.Load() == 0 {
		return false
	}
	p, err := s.Partition(topicID, index)
	if err == nil {
		_, err = p.LeaderEpoch(AnyEpoch)
	}
	return errors.Is(err, errOffline)
}

// all returns every replica.
func (s *Set) all() []*Partition {
	s.mu.RLock()
	defer s.mu.RUnlock()
	var partitions []*Partition
	for _, t := range s.topics {
		partitions = append(partitions, t.partitions...)
	}
	return slices.DeleteFunc(partitions, func(p *Partition) bool { return p == nil })
}

// Close makes everything that was appended durable, and closes the logs.
func (s *Set) Close() (err error) {
	s.syncer.close()
	s.removals.Wait()
	s.Checkpoint()
	var mu sync.Mutex
	inParallel(s.all(), func(p *Partition) {
		wasOffline := errors.Is(p.stop(errNotLeader), errOffline)
		if p.log == nil {
			return
		}
		if closeErr := p.log.Close(); closeErr != nil && !wasOffline {
			mu.Lock()
			defer mu.Unlock()
			err = errors.Join(err, closeErr)
		}
	})
	return err
}

// inParallel visits every partition, several at a time, for work that waits on
// the disk.
func inParallel(partitions []*Partition, visit func(*Partition)) {
	const workers = 16
	var next atomic.Int64
	var group sync.WaitGroup
	for range min(workers, len(partitions)) {
		group.Go(func() {
			for i := next.Add(1) - 1; i < int64(len(partitions)); i = next.Add(1) - 1 {
				visit(partitions[i])
			}
		})
	}
	group.Wait()
}
