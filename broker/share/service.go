// Package share delivers records to the members of share groups, which consume a partition like
// a queue (KIP-932). It corresponds to Kafka's SharePartitionManager. Group membership is in
// package groupcoord. It is internal to Minnow and may change in any release.
//
// A partition's leader delivers its records. Package window tracks which member has acquired
// which records, and package store persists the state that must survive a change of leader.
//
// # Invariants
//
//   - A record is acquired by at most one member at a time.
//   - An acknowledgement succeeds only once the store has committed it, so an accepted record
//     is never delivered again.
//   - A leader reads a partition's state before it delivers anything, and that read fences
//     earlier leaders. A leader that may have been replaced without knowing it delivers
//     nothing.
//
// # Concurrency
//
// A Service is safe for concurrent use. One mutex guards all sessions and windows, and is never
// held during I/O. A group has a goroutine only while it has changes to store, and a partition
// has a timer only while records are acquired.
package share

import (
	"context"
	"log/slog"
	"sync"

	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/minnow/minnow/broker/replica"
	"github.com/minnow/minnow/broker/share/store"
	"github.com/minnow/minnow/broker/share/window"
	"github.com/minnow/minnow/internal/config"
	"github.com/minnow/minnow/internal/coord"
	"github.com/minnow/minnow/internal/platform/dataclock"
	"github.com/minnow/minnow/metadata"
	"github.com/minnow/minnow/protocol"
	"github.com/minnow/minnow/protocol/errcode"
)

// Groups is the group coordinator.
type Groups interface {
	// CheckShareGroup reports whether a share group has no members. It fails for a group of
	// another type. It creates a missing group if create is set, and otherwise fails.
	CheckShareGroup(ctx context.Context, group string, create bool) (empty bool, err error)
}

// Peers sends requests to other brokers.
type Peers interface {
	Do(ctx context.Context, nodeID int32, request kmsg.Request) (kmsg.Response, error)
}

// Options describe a Service.
type Options struct {
	NodeID   int32
	Image    func() *metadata.Image
	Replicas *replica.Set
	Groups   Groups
	Peers    Peers
	// Store serves the partitions of the state topic that this broker leads.
	Store *store.Service
	// StateTopic returns the state topic, and creates it on first use.
	StateTopic func(context.Context) (*metadata.Topic, error)
	Settings   func() *config.Settings
	DataClock  *dataclock.Clock
	Logger     *slog.Logger
}

// Service is the delivery side of share groups on one broker.
type Service struct {
	Options
	client store.Client
	// groupLocks stop a new member from getting state between an admin request's check that a
	// group is empty and its change of the group's state. A group's id is hashed to one of
	// them.
	groupLocks [16]chan struct{}

	ctx    context.Context //nolint:containedctx // it ends the goroutines that save state, which outlive requests
	stop   context.CancelFunc
	savers sync.WaitGroup

	mu     sync.Mutex
	groups map[string]*group
	// sessions holds every session, by the connection that opened it.
	sessions     map[uint64]map[*session]struct{}
	sessionCount int
}

// New returns a Service.
func New(options Options) *Service {
	s := &Service{Options: options, groups: make(map[string]*group), sessions: make(map[uint64]map[*session]struct{})}
	s.client = store.Client{Send: s.sendToStore, Timeout: config.ShareCoordinatorWriteTimeoutMs.Duration(options.Settings())}
	s.ctx, s.stop = context.WithCancel(context.Background())
	for i := range s.groupLocks {
		s.groupLocks[i] = make(chan struct{}, 1)
	}
	return s
}

// Close stops all work. Changes that are not stored yet are dropped, which is safe because no
// client has been told that they succeeded.
func (s *Service) Close() {
	s.mu.Lock()
	s.stop()
	for _, g := range s.groups {
		for _, p := range g.partitions {
			p.close(errNotLeader)
		}
	}
	s.mu.Unlock()
	s.savers.Wait()
}

// policy is a group's settings at one moment.
type policy struct {
	config.ShareDelivery
	limits window.Limits
}

func (s *Service) policyOf(group string) policy {
	d := s.Settings().Group(s.Image().GroupConfigs(group)).ShareDelivery()
	return policy{d, window.Limits{Deliveries: d.DeliveryLimit, Records: d.MaxLocks, LockDuration: d.LockDuration, Renewable: d.Renewable}}
}

func (s *Service) sendToStore(ctx context.Context, group string, request kmsg.Request) (kmsg.Response, error) {
	topic, err := s.StateTopic(ctx)
	if err != nil {
		return nil, err
	}
	leader := topic.Partitions[coord.PartitionFor(group, len(topic.Partitions))].Leader
	if leader == s.NodeID {
		return s.Store.Serve(ctx, request), nil
	}
	// Use only half the timeout, so that if this leader is dead there is time left to ask its
	// successor.
	ctx, cancel := context.WithTimeout(ctx, s.client.Timeout/2)
	defer cancel()
	return s.Peers.Do(ctx, leader, request)
}

var (
	errNotLeader        = &errcode.Error{Code: errcode.NotLeaderForPartition}
	errUnknownPartition = &errcode.Error{Code: errcode.UnknownTopicOrPartition}
	errUnknownTopicID   = &errcode.Error{Code: errcode.UnknownTopicID}
)

// leaderOf returns the local replica of a partition and its leader epoch. It fails unless this
// broker is the leader.
func (s *Service) leaderOf(id protocol.TopicIDPartition) (*replica.Partition, int32, error) {
	switch topic := s.Image().TopicByID(id.TopicID); {
	case topic == nil:
		return nil, 0, errUnknownTopicID
	case !topic.HasPartition(id.Partition):
		return nil, 0, errUnknownPartition
	}
	source, err := s.Replicas.Partition(id.TopicID, id.Partition)
	if err != nil {
		return nil, 0, err
	}
	epoch, err := source.LeaderEpoch(replica.AnyEpoch)
	return source, epoch, err
}

// Topics adapts a function that returns the latest metadata image to store.Topics.
type Topics func() *metadata.Image

// Has implements store.Topics.
func (image Topics) Has(partition protocol.TopicIDPartition) bool {
	return image().TopicByID(partition.TopicID).HasPartition(partition.Partition)
}

// WasDeleted implements store.Topics.
func (image Topics) WasDeleted(topicID protocol.TopicID) bool { return image().WasDeleted(topicID) }

// StatePartitions implements store.Topics.
func (image Topics) StatePartitions() int {
	if topic := image().Topic(metadata.ShareStateTopic); topic != nil {
		return len(topic.Partitions)
	}
	return 0
}
