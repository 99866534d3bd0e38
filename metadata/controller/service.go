// Package controller decides every change of the cluster's metadata, like Kafka's
// QuorumController (KIP-631). It is internal to Minnow and may change in any release.
//
// Every node runs a [Service], which follows the Raft log and publishes the committed
// metadata.Image. The node that leads the quorum also runs the controller's state machine
// (machine.go). The other nodes forward their requests to it (forward.go).
//
// Where to find things:
//
//   - election.go elects partition leaders. Every change of a leader or an ISR goes through it.
//   - log_comparison.go elects a leader after a crash of all replicas.
//   - registration.go registers and fences brokers. broker_lifecycle.go is the broker's side.
//   - alter_partition.go accepts the ISR changes that leaders propose.
//   - term.go starts and stops the state machine as this node gains and loses leadership.
//
// The state machine works on a speculative image that includes its uncommitted records. No
// reply is sent until every record that it depends on is committed, so no id or epoch is ever
// handed out twice.
//
// A Service is safe for concurrent use. Reading the image takes no lock.
package controller

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"log/slog"
	"net"
	"slices"
	"sync"
	"sync/atomic"
	"time"

	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/minnow/minnow/internal/config"
	"github.com/minnow/minnow/metadata"
	"github.com/minnow/minnow/metadata/quorum"
)

// Options describes a Service.
type Options struct {
	Settings *config.Settings
	RaftID   uint64
	// DirectoryID is the id of the data directory. Kafka's tools use it to identify a voter.
	DirectoryID [16]byte
	// Listener accepts connections from other nodes, which dial it at Address. It may be nil on
	// a single node or on one that is only a broker. It is closed together with Store.
	Listener net.Listener
	Address  string
	// Dial has the signature of net.Dialer.DialContext, which is the default.
	Dial func(ctx context.Context, network, address string) (net.Conn, error)
	// Store is closed with the node, or if Start fails.
	Store  quorum.Store
	Logger *slog.Logger
	// IsDiskStalled may be nil. While it returns true, the node stops its heartbeats and avoids
	// leading the quorum.
	IsDiskStalled func() bool
	// OnCommit is called with each image committed after Start, in order and on one goroutine.
	// It runs before Image returns the new image, and before the requests that caused it are
	// answered. It blocks the next commit, so it must not wait for the controller.
	OnCommit func(*metadata.Image, metadata.Change)
}

// Service is a node's access to the metadata. It follows the Raft log, forwards requests to the
// active controller, sends the broker's heartbeats, and runs the controller while this node
// leads the quorum.
type Service struct {
	options Options
	logger  *slog.Logger
	images  *imagePublisher
	quorum  *quorum.Raft
	terms   termHolder
	// self is this broker's registration. It is set before registered is closed.
	self       atomic.Pointer[incarnation]
	registered chan struct{}
	// lastConfirmed is the send time of the last successful heartbeat or registration.
	lastConfirmed atomic.Pointer[time.Time]
	failed        chan error
	// ctx ends when the quorum has stopped.
	ctx   context.Context
	stop  context.CancelFunc
	tasks sync.WaitGroup
}

// Start returns once there is an active controller and Image has caught up with it. A node with
// an empty store creates a new cluster or joins an existing one, depending on its settings. An
// error caused by a damaged store matches vfs.ErrCorrupt.
func Start(ctx context.Context, options Options) (*Service, error) {
	logger := cmp.Or(options.Logger, slog.New(slog.DiscardHandler))
	s := &Service{options: options, logger: logger, registered: make(chan struct{}), failed: make(chan error, 1)}
	s.images = &imagePublisher{service: s}
	s.images.image.Store(metadata.EmptyImage())
	var err error
	if s.quorum, err = quorum.Open(s.quorumOptions()); err != nil {
		return nil, err
	}
	s.ctx, s.stop = context.WithCancel(context.Background())
	s.tasks.Go(s.supervise)
	s.tasks.Go(s.sendHeartbeats)
	if err := s.catchUp(ctx); err != nil {
		if failure := s.quorum.Err(); failure != nil {
			err = failure
		}
		return nil, errors.Join(err, s.Close())
	}
	s.images.setOnCommit(options.OnCommit)
	return s, nil
}

func (s *Service) quorumOptions() quorum.Options {
	settings := s.options.Settings
	options := quorum.Options{
		Self:  quorum.Member{RaftID: s.options.RaftID, NodeID: settings.NodeID(), DirectoryID: s.options.DirectoryID, Address: s.options.Address},
		Store: s.options.Store, Listener: s.options.Listener, Dial: s.options.Dial, Application: s.images, Logger: s.logger,
		ElectionTimeout: config.ControllerQuorumElectionTimeoutMs.Duration(settings),
		OldPeersWait:    s.oldPeersWait(), ClusterID: config.ClusterID.Get(settings), IsDiskStalled: s.options.IsDiskStalled,
	}
	if options.Dial == nil {
		options.Dial = new(net.Dialer).DialContext
	}
	voters, peers := settings.Voters(), settings.BootstrapPeers()
	isVoter := slices.ContainsFunc(voters, func(v config.Voter) bool { return v.ID == settings.NodeID() })
	options.WantsVote = isVoter || settings.IsController() && config.ControllerQuorumAutoJoinEnable.Get(settings)
	for _, voter := range voters {
		if voter.ID != settings.NodeID() {
			options.Seeds = append(options.Seeds, quorum.Seed{NodeID: voter.ID, Address: voter.Address, Founder: true})
		}
	}
	// Minnow has no "kafka-storage format" step, so if no voters are configured, the bootstrap
	// servers are the first voters.
	isBootstrapServer := len(peers) < len(config.ControllerQuorumBootstrapServers.Get(settings))
	options.Founder = isVoter || len(voters) == 0 && isBootstrapServer
	for _, address := range peers {
		options.Seeds = append(options.Seeds, quorum.Seed{NodeID: quorum.AnyNode, Address: address, Founder: len(voters) == 0})
	}
	return options
}

func (s *Service) catchUp(ctx context.Context) error {
	if err := s.checkClusterID(); err != nil {
		return err
	}
	if err := s.quorum.Start(ctx); err != nil {
		return err
	}
	if _, err := s.callWithRetry(ctx, barrier{}); err != nil {
		return err
	}
	return s.checkClusterID()
}

func (s *Service) checkClusterID() error {
	stored, wanted := s.Image().ClusterID(), config.ClusterID.Get(s.options.Settings)
	if stored != "" && wanted != "" && stored != wanted {
		return fmt.Errorf("the data belongs to cluster %q and minnow.cluster.id is %q: "+
			"correct the setting or use another data directory", stored, wanted)
	}
	return nil
}

// Image returns the latest committed image.
func (s *Service) Image() *metadata.Image { return s.images.image.Load() }

// Do sends an admin request to the active controller. It returns once the changes are in this
// node's image, and in the image of every broker that is not lagging.
//
// Do retries across controller elections, so a retry may find the effect of its own first
// attempt. It waits until ctx ends, or for at most a minute, and ignores the request's own
// timeout field. An error applies to every item of the request. After NOT_CONTROLLER or a
// timeout, the changes may or may not have been made.
func (s *Service) Do(ctx context.Context, request kmsg.Request) (kmsg.Response, error) {
	result, err := s.call(ctx, kafkaRequest{request})
	return result.response, err
}

// AllocateProducerIDs reserves a block of producer ids that is never handed out again
// (KIP-730).
func (s *Service) AllocateProducerIDs(ctx context.Context) (first int64, count int32, err error) {
	result, err := s.call(ctx, allocateProducerIDs{})
	if err != nil {
		return 0, 0, err
	}
	return result.number, producerIDBlock, nil
}

// Quorum returns this node's view of the Raft quorum, and its own id there.
func (s *Service) Quorum() (status quorum.Status, raftID uint64) {
	status, _ = s.quorum.Watch()
	return status, s.options.RaftID
}

// Failed delivers at most one error, after which the node cannot continue. The last image stays
// readable.
func (s *Service) Failed() <-chan error { return s.failed }

func (s *Service) fail(err error) {
	select {
	case s.failed <- err:
	default:
	}
}

// Close fails all waiting requests, and closes the Listener and the Store.
func (s *Service) Close() error {
	err := s.quorum.Close()
	s.tasks.Wait()
	return err
}

// Members returns the quorum's members, in order of node id.
func (s *Service) Members() []quorum.Member {
	status, _ := s.quorum.Watch()
	return status.Members
}

// Other members redial a missing node five times a second. If the node's host was down too,
// their connection attempt may first wait a second for TCP to retransmit.
const (
	oldPeersWait         = 1500 * time.Millisecond
	loopbackOldPeersWait = 500 * time.Millisecond
)

// oldPeersWait returns how long a node that would start alone first waits to be dialled by
// members of an existing cluster. See quorum/old_peers.go.
func (s *Service) oldPeersWait() time.Duration {
	host, _, _ := net.SplitHostPort(s.options.Address)
	switch {
	case s.options.Listener == nil || config.Ephemeral.Get(s.options.Settings):
		return 0
	case host == "localhost" || net.ParseIP(host).IsLoopback():
		return loopbackOldPeersWait
	}
	return oldPeersWait
}

// IsJoiningVoters reports whether this node will become a voter once it has caught up, for
// example after its disk was wiped.
func (s *Service) IsJoiningVoters() bool {
	status, raftID := s.Quorum()
	self, _ := status.Member(raftID)
	return self.IsCandidate()
}
