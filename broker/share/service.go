// Package share delivers records to the members of share groups, which take
// them from a partition as from a queue. Membership belongs to groupcoord.
//
// The leader of a partition hands out its records: package window tracks who
// holds which, and package store keeps what must outlive the leader.
//
// # Invariants
//
//   - A record is held by one member at most, through one session.
//   - An acknowledgement is answered with success only once the store has
//     committed it, so an accepted record is never delivered again.
//   - A leader reads a partition's state, which shuts out the leaders before it,
//     before it delivers anything. It delivers nothing while it may have been
//     replaced without knowing it.
//
// # Concurrency
//
// A Service is safe for concurrent use. One mutex guards its sessions and
// windows, and is never held across I/O. A group has a goroutine only while it
// has changes to store, and a partition a timer only while records are held.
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

// Groups is the group coordinator, which knows the members.
type Groups interface {
	// CheckShareGroup reports whether a share group has no members. It refuses any
	// other group, and one that does not exist unless it is to create it.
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
	// Store is the part of the store that this broker keeps.
	Store *store.Service
	// StateTopic returns the store's topic, which it creates on first use.
	StateTopic func(context.Context) (*metadata.Topic, error)
	Settings   func() *config.Settings
	DataClock  *dataclock.Clock
	Logger     *slog.Logger
}

// Service is the delivery side of share groups on one broker.
type Service struct {
	Options
	client store.Client
	// turns keeps a member that joins from coming between an operator's check
	// that its group is empty and the change that needs it to be.
	turns [16]chan struct{}

	life   context.Context //nolint:containedctx // it bounds the savers, which outlive requests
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
	s.life, s.stop = context.WithCancel(context.Background())
	for i := range s.turns {
		s.turns[i] = make(chan struct{}, 1)
	}
	return s
}

// Close stops all work. What is not yet stored has been promised to nobody.
func (s *Service) Close() {
	s.mu.Lock()
	s.stop()
	for _, g := range s.groups {
		for _, p := range g.partitions {
			p.retire(errNotLeader)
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
	// A broker that has gone silent must not use up the time in which its successor could answer.
	ctx, cancel := context.WithTimeout(ctx, s.client.Timeout/2)
	defer cancel()
	return s.Peers.Do(ctx, leader, request)
}

var (
	errNotLeader        = &errcode.Error{Code: errcode.NotLeaderForPartition}
	errUnknownPartition = &errcode.Error{Code: errcode.UnknownTopicOrPartition}
	errUnknownTopicID   = &errcode.Error{Code: errcode.UnknownTopicID}
)

// leaderOf returns this broker's replica of a partition that it leads, and its epoch.
func (s *Service) leaderOf(id protocol.TopicIDPartition) (*replica.Partition, int32, error) {
	switch topic := s.Image().TopicByID(id.TopicID); {
	case topic == nil:
		return nil, 0, errUnknownTopicID
	case id.Partition < 0 || int(id.Partition) >= len(topic.Partitions):
		return nil, 0, errUnknownPartition
	}
	source, err := s.Replicas.Partition(id.TopicID, id.Partition)
	if err != nil {
		return nil, 0, err
	}
	epoch, err := source.LeaderEpoch(replica.AnyEpoch)
	return source, epoch, err
}

// Topics shows the store the topics of the latest image.
type Topics func() *metadata.Image

// Has implements store.Topics.
func (image Topics) Has(partition protocol.TopicIDPartition) bool {
	topic := image().TopicByID(partition.TopicID)
	return topic != nil && int(partition.Partition) < len(topic.Partitions)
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
