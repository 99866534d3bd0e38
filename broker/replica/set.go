// Package replica manages the partitions that one broker hosts. Set corresponds to Kafka's
// ReplicaManager, and Partition to its Partition.
//
// Replication works as in Kafka. Followers fetch from the leader (fetcher.go) and truncate by leader
// epoch (truncation.go). The leader tracks their progress (leader.go), changes the ISR through the
// controller (isr.go), and advances the high watermark (high_watermark.go). Appends are in append.go.
// They call package log, which has package producer fence zombie producers.
//
// The main invariant is that every replica which the controller could elect has the log up to the high
// watermark. With sync durability it has it on disk, so no client ever sees a record that a power cut
// could remove.
//
// An I/O error or damaged data takes a replica offline, and the operation is never retried. offline.go
// describes how the replica recovers.
//
// Set and Partition are safe for concurrent use. A Partition's mutex is taken before its log's, and is
// not held during an fsync or a waiter's callback.
package replica

import (
	"context"
	"errors"
	"log/slog"
	"slices"
	"sync"
	"sync/atomic"
	"time"

	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/minnow/minnow/broker/monitor"
	"github.com/minnow/minnow/broker/peer"
	"github.com/minnow/minnow/internal/config"
	"github.com/minnow/minnow/internal/coord"
	"github.com/minnow/minnow/internal/platform/dataclock"
	"github.com/minnow/minnow/internal/platform/fifo"
	"github.com/minnow/minnow/internal/platform/lograte"
	"github.com/minnow/minnow/internal/platform/vfs"
	"github.com/minnow/minnow/log/datadir"
	logjournal "github.com/minnow/minnow/log/journal"
	"github.com/minnow/minnow/metadata"
	"github.com/minnow/minnow/protocol"
)

// Coordinator is a service that stores its state in an internal topic, as the group coordinator does.
// It is called when this broker gains or loses the leadership of one of that topic's partitions.
type Coordinator interface {
	Lead(partition, epoch int32, journal coord.Journal)
	Resign(partition int32)
}

// Controller sends requests to the active controller. Its methods return only after the resulting
// metadata change has been passed to Reconcile.
type Controller interface {
	Do(ctx context.Context, request kmsg.Request) (kmsg.Response, error)
	ReportDamage(ctx context.Context, topicID protocol.TopicID, partition int32) error
	ReportLogs(ctx context.Context, brokerEpoch int64, reports []metadata.LogReport) error
	// HasSession reports whether the controller has recently confirmed this broker.
	HasSession() bool
}

// Options describe a Set.
type Options struct {
	NodeID int32
	// Settings returns the broker's settings, with dynamic changes applied.
	Settings   func() *config.Settings
	FS         vfs.FS
	Dir        *datadir.Dir
	Controller Controller
	Peers      *peer.Pool
	DataClock  *dataclock.Clock
	Logger     *slog.Logger
	// Syncs, if set, records how long the fsyncs after appends take.
	Syncs *monitor.Histogram
	// JournalBytes is the size of each of the journal's two files.
	JournalBytes int64
}

// Set is the replicas of one broker.
type Set struct {
	Options
	// Uplink and Space must be set before Load. Their implementations are built on the Set.
	Uplink Uplink
	Space  DiskSpace

	syncsEveryAppend bool
	// mayHaveLostWrites is set if this run or the previous one acknowledged writes before syncing them.
	mayHaveLostWrites bool
	coordinators      map[string]Coordinator
	warnings          *lograte.Logger

	image atomic.Pointer[metadata.Image]
	// brokerEpoch is unknown until Serve. Until then no replica leads or follows.
	brokerEpoch atomic.Int64
	// hasOffline is set when the first replica goes offline, and never cleared.
	hasOffline atomic.Bool

	tasks                      tasks
	syncer                     syncer
	proposals                  workQueue[*proposal]
	wentOffline, repairs       workQueue[*Partition]
	reports, underMinISR       workQueue[*Partition]
	leaderQuota, followerQuota quota

	// quarantineRetries has the earliest time to repeat a quarantine that failed. Only handleOffline
	// uses it.
	quarantineRetries map[protocol.TopicIDPartition]time.Time

	// reconciling is held while replicas are opened, assigned or closed. It guards the two maps below.
	reconciling fifo.Mutex
	fetchers    map[int32]*fetcher
	// dropping has the replicas that cannot be opened yet, because their files are being removed or
	// quarantined.
	dropping map[protocol.TopicIDPartition]bool

	// mu guards topics and their partition lists. Writers also hold reconciling.
	mu     sync.RWMutex
	topics map[protocol.TopicID]*topic
}

// topic is what the replicas of one topic share.
type topic struct {
	set    *Set
	name   string
	id     protocol.TopicID
	config atomic.Pointer[config.Topic]
	// isForwarded says that the uplink covers the topic.
	isForwarded bool
	// hasLedOthers is set when one of the replicas first leads followers, and never cleared.
	hasLedOthers atomic.Bool
	traffic      monitor.Traffic
	// partitions is indexed by partition, with nil for those hosted elsewhere.
	partitions []*Partition
}

// NewSet returns a Set with no partitions.
func NewSet(options Options) *Set {
	settings := options.Settings()
	s := &Set{
		Options:           options,
		syncsEveryAppend:  config.Durability.Get(settings) == config.DurabilitySync && !config.Ephemeral.Get(settings),
		coordinators:      make(map[string]Coordinator),
		warnings:          lograte.New(options.Logger),
		fetchers:          make(map[int32]*fetcher),
		quarantineRetries: make(map[protocol.TopicIDPartition]time.Time),
		dropping:          make(map[protocol.TopicIDPartition]bool),
		topics:            make(map[protocol.TopicID]*topic),
	}
	s.mayHaveLostWrites = config.Durability.Get(settings) == config.DurabilityOS || s.Dir.MayHaveLostWrites()
	if s.syncsEveryAppend {
		hasRoom := func(bytes int64) bool { return s.Space.HasRoom(bytes) }
		s.Dir.Journal().Enable(logjournal.Options{FileBytes: options.JournalBytes, HasRoom: hasRoom, OnFull: s.trimJournalSoon})
	}
	s.brokerEpoch.Store(unknown)
	s.tasks.ctx, s.tasks.cancel = context.WithCancel(context.Background())
	s.proposals = workQueue[*proposal]{tasks: &s.tasks, work: s.sendProposals, retryDelay: controllerRetry}
	s.wentOffline = workQueue[*Partition]{tasks: &s.tasks, work: s.handleOffline, retryDelay: repairDelay}
	s.repairs = workQueue[*Partition]{tasks: &s.tasks, work: s.repairFromPeers, retryDelay: repairDelay / 4}
	s.reports = workQueue[*Partition]{tasks: &s.tasks, work: s.sendReports, retryDelay: reportInterval}
	s.underMinISR = workQueue[*Partition]{tasks: &s.tasks, work: s.flushHighWatermarks}
	return s
}

// Attach registers the coordinator of an internal topic. It must be called before Load.
func (s *Set) Attach(topic string, coordinator Coordinator) { s.coordinators[topic] = coordinator }

// Partition returns this broker's replica of a partition that exists, or
// NOT_LEADER_OR_FOLLOWER if it has none.
func (s *Set) Partition(topicID protocol.TopicID, index int32) (*Partition, error) {
	s.mu.RLock()
	defer s.mu.RUnlock()
	if t := s.topics[topicID]; t != nil && index >= 0 && int(index) < len(t.partitions) && t.partitions[index] != nil {
		return t.partitions[index], nil
	}
	return nil, errNotLeader
}

// IsOffline reports whether this broker's replica of a partition has failed.
func (s *Set) IsOffline(topicID protocol.TopicID, index int32) bool {
	if !s.hasOffline.Load() {
		return false
	}
	p, err := s.Partition(topicID, index)
	return err == nil && p.currentRole() == offline
}

// Image returns the metadata that the replicas match.
func (s *Set) Image() *metadata.Image { return s.image.Load() }

// Go runs a background task. Close cancels its context and waits for it.
func (s *Set) Go(task func(context.Context)) { s.tasks.start(task) }

// Freeze calls visit with every open replica, and the number of others that are being quarantined or
// removed. Until visit returns, no metadata change is applied, so Image and the replicas' leaders stay the same.
func (s *Set) Freeze(visit func(replicas []*Partition, unavailable int)) {
	s.reconciling.Lock()
	defer s.reconciling.Unlock()
	visit(s.all(), len(s.dropping))
}

// Online returns the replicas whose logs can be used.
func (s *Set) Online() []*Partition {
	return slices.DeleteFunc(s.all(), func(p *Partition) bool { return !p.IsOnline() })
}

// all returns every replica.
func (s *Set) all() []*Partition { return s.ofTopics(func(*topic) bool { return true }) }

// ofTopics returns the replicas of the wanted topics. Periodic tasks call it on an idle broker, so it
// allocates only its result.
func (s *Set) ofTopics(isWanted func(*topic) bool) []*Partition {
	s.mu.RLock()
	defer s.mu.RUnlock()
	count := 0
	for _, t := range s.topics {
		if isWanted(t) {
			count += len(t.partitions)
		}
	}
	partitions := make([]*Partition, 0, count)
	for _, t := range s.topics {
		if isWanted(t) {
			partitions = append(partitions, t.partitions...)
		}
	}
	return slices.DeleteFunc(partitions, func(p *Partition) bool { return p == nil })
}

// Close syncs and closes every log. Reconcile must not be called during or after it. An error means
// that a replica which was online may have lost writes.
func (s *Set) Close() (err error) {
	s.tasks.stop()
	s.Uplink.Save()
	s.syncer.close()
	var mu sync.Mutex
	InParallel(s.all(), func(p *Partition) {
		wasOffline := p.stepDown(closed) == offline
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

// InParallel calls visit for every partition, up to 32 at a time. It is for work that waits for the
// disk.
func InParallel(partitions []*Partition, visit func(*Partition)) {
	var next atomic.Int64
	work := func() {
		for i := next.Add(1) - 1; i < int64(len(partitions)); i = next.Add(1) - 1 {
			visit(partitions[i])
		}
	}
	const maxWorkers = 32
	var others sync.WaitGroup
	for range min(maxWorkers, len(partitions)) - 1 {
		others.Go(work)
	}
	work()
	others.Wait()
}
