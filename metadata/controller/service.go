// Package metadata owns what a cluster knows about itself: its id, features,
// brokers, topics, leaders, configs and producer ids. It is internal to Minnow
// and may change in any release.
//
// All of it is records in a Raft log, which every node follows. The quorum's
// leader runs the controller, a coord.Machine that decides on requests against
// a speculative Image that includes what it has proposed. Everyone else reads
// the committed Image, and forwards requests. Both images are built by the same
// code, in time proportional to the change, and no reply leaves before all that
// it could have seen is committed, so no id is ever given twice.
//
// A Service and its Images are safe for concurrent use, and reading takes no lock.
package controller

import (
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
	// DirectoryID is the id of the data directory, by which tools know a voter.
	DirectoryID [16]byte
	// Listener takes the connections of peers, who know it as Address. A node
	// that is alone, or only a broker, needs none. It is closed as Store is.
	Listener net.Listener
	Address  string
	// Dial has the signature of net.Dialer.DialContext, which is the default.
	Dial func(ctx context.Context, network, address string) (net.Conn, error)
	// Store is closed with the node, or if Start fails.
	Store  quorum.Store
	Logger *slog.Logger
	// IsDiskStalled may be nil. While it returns true, the node leaves its duties to others.
	IsDiskStalled func() bool
	// OnCommit gets each image committed after Start, on one goroutine and in
	// order, before Image returns it and before the requests that caused it are
	// answered. The next commit waits for it, so it must not wait for the controller.
	OnCommit func(*metadata.Image, metadata.Change)
}

// Service is this process's member of the quorum, and the controller while it leads.
type Service struct {
	options Options
	logger  *slog.Logger
	ledger  *ledger
	quorum  *quorum.Raft
	offices offices
	// self is the broker's registration, once registered is closed.
	self       atomic.Pointer[incarnation]
	registered chan struct{}
	// lastConfirmed is when the last heartbeat or registration that succeeded was sent.
	lastConfirmed atomic.Pointer[time.Time]
	failed        chan error
	// ctx ends when the quorum has stopped.
	ctx   context.Context
	stop  context.CancelFunc
	tasks sync.WaitGroup
}

// Start returns once there is a controller and Image has caught up with it. An
// empty node founds a cluster or joins one, as its settings say. Damage matches
// vfs.ErrCorrupt.
func Start(ctx context.Context, options Options) (*Service, error) {
	n := &Service{options: options, logger: options.Logger, registered: make(chan struct{}), failed: make(chan error, 1)}
	if n.logger == nil {
		n.logger = slog.New(slog.DiscardHandler)
	}
	n.ledger = newLedger(n)
	var err error
	if n.quorum, err = quorum.Open(n.quorumOptions()); err != nil {
		return nil, err
	}
	n.ctx, n.stop = context.WithCancel(context.Background())
	n.tasks.Go(n.supervise)
	n.tasks.Go(n.sendHeartbeats)
	if err := n.catchUp(ctx); err != nil {
		if failure := n.quorum.Err(); failure != nil {
			err = failure
		}
		return nil, errors.Join(err, n.Close())
	}
	n.ledger.announceTo(options.OnCommit)
	return n, nil
}

func (n *Service) quorumOptions() quorum.Options {
	settings := n.options.Settings
	options := quorum.Options{
		Self:  quorum.Member{RaftID: n.options.RaftID, NodeID: settings.NodeID(), DirectoryID: n.options.DirectoryID, Address: n.options.Address},
		Store: n.options.Store, Listener: n.options.Listener, Dial: n.options.Dial, Application: n.ledger, Logger: n.logger,
		ElectionTimeout: config.ControllerQuorumElectionTimeoutMs.Duration(settings),
		OldPeersWait:    n.oldPeersWait(), ClusterID: config.ClusterID.Get(settings), IsDiskStalled: n.options.IsDiskStalled,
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
	// There is no format step, so without voters the bootstrap servers are the founders.
	isBootstrapServer := len(peers) < len(config.ControllerQuorumBootstrapServers.Get(settings))
	options.Founder = isVoter || len(voters) == 0 && isBootstrapServer
	for _, address := range peers {
		options.Seeds = append(options.Seeds, quorum.Seed{NodeID: quorum.AnyNode, Address: address, Founder: len(voters) == 0})
	}
	return options
}

func (n *Service) catchUp(ctx context.Context) error {
	if err := n.checkClusterID(); err != nil {
		return err
	}
	if err := n.quorum.Start(ctx); err != nil {
		return err
	}
	if _, err := n.callWithRetry(ctx, barrier{}); err != nil {
		return err
	}
	return n.checkClusterID()
}

func (n *Service) checkClusterID() error {
	stored, wanted := n.Image().ClusterID(), config.ClusterID.Get(n.options.Settings)
	if stored != "" && wanted != "" && stored != wanted {
		return fmt.Errorf("the data belongs to cluster %q and minnow.cluster.id is %q: "+
			"correct the setting or use another data directory", stored, wanted)
	}
	return nil
}

// Image returns the latest committed image.
func (n *Service) Image() *metadata.Image { return n.ledger.image.Load() }

// Do gives the controller an admin request, and returns when its changes are in
// this node's Image, and in those of the brokers that keep up. It tries again
// across elections, so a request may meet its own earlier effect. ctx bounds the
// wait, as does a minute; the request's own timeout is not read. An error stands
// for every item of the request, and after NOT_CONTROLLER or a timeout the
// changes may still have been made.
func (n *Service) Do(ctx context.Context, request kmsg.Request) (kmsg.Response, error) {
	result, err := n.call(ctx, kafkaRequest{request})
	return result.response, err
}

// AllocateProducerIDs reserves a block of ids that nobody had or will have.
func (n *Service) AllocateProducerIDs(ctx context.Context) (first int64, count int32, err error) {
	result, err := n.call(ctx, producerIDsWanted{})
	if err != nil {
		return 0, 0, err
	}
	return result.number, producerIDBlock, nil
}

// Quorum returns this node's view of the Raft quorum, and its own id there.
func (n *Service) Quorum() (status quorum.Status, raftID uint64) {
	status, _ = n.quorum.Watch()
	return status, n.options.RaftID
}

// Failed delivers, once, the error that the node cannot go on after. The last
// Image stays readable.
func (n *Service) Failed() <-chan error { return n.failed }

func (n *Service) fail(err error) {
	select {
	case n.failed <- err:
	default:
	}
}

// Close fails the requests that wait, and closes the Listener and the Store.
func (n *Service) Close() error {
	err := n.quorum.Close()
	n.tasks.Wait()
	return err
}

// Members returns the quorum's members, in order of node id.
func (n *Service) Members() []quorum.Member {
	status, _ := n.quorum.Watch()
	return status.Members
}
