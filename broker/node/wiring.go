package node

import (
	"context"
	"errors"
	"fmt"
	"log/slog"
	"slices"
	"sync"
	"sync/atomic"
	"time"

	"github.com/minnow/minnow/broker/monitor"
	"github.com/minnow/minnow/broker/monitor/activity"
	"github.com/minnow/minnow/broker/peer"
	"github.com/minnow/minnow/broker/replica"
	"github.com/minnow/minnow/internal/config"
	"github.com/minnow/minnow/internal/platform/dataclock"
	"github.com/minnow/minnow/internal/platform/fifo"
	"github.com/minnow/minnow/internal/testcluster/fault"
	"github.com/minnow/minnow/metadata"
	"github.com/minnow/minnow/metadata/controller"
)

// handOverTimeout bounds the wait for other brokers to take over at shutdown.
const handOverTimeout = 10 * time.Second

// Node is a running broker or controller: its parts, wired together.
type Node struct {
	logger *slog.Logger
	clock  *dataclock.Clock
	// heardClocks has the ids of the brokers whose clock's history this node has adopted.
	heardClocks sync.Map
	// faults is nil unless tests may control the node.
	faults *fault.Set
	// compacting keeps compactions from overlapping.
	compacting fifo.Mutex
	network    *network
	// settings has the dynamic configs of the latest image.
	settings atomic.Pointer[config.Settings]
	// settingsChanged is closed and replaced after each change of settings.
	settingsChanged atomic.Pointer[chan struct{}]
	storage         *storage
	metadata        *controller.Service
	observation
	services
	// hasCaughtUp is set once every replica has been in sync, until the broker is fenced.
	hasCaughtUp atomic.Bool
	// failed takes the first error that the node cannot go on after.
	failed chan error
	// closers undo the start-up, last to first.
	closers []func() error
	stop    context.CancelCauseFunc
	done    chan struct{}
	// err is why the node stopped, once done is closed.
	err error

	// latest is the image that the replicas have or are being given. Coordinators
	// read it, because the metadata node shows an image only after that, and a
	// coordinator must know of all that came before its election.
	latest atomic.Pointer[metadata.Image]
	// mu orders the start and the end of following with metadata commits.
	mu        fifo.Mutex
	following bool
}

func assemble(ctx context.Context, options Options, sockets *network, logger *slog.Logger) (*Node, error) {
	settings := options.Settings
	n := &Node{logger: logger, clock: options.Clock, faults: options.Faults, network: sockets, failed: make(chan error, 1), done: make(chan struct{})}
	if n.clock == nil {
		n.clock = NewClock(settings, logger)
	}
	n.settings.Store(settings)
	n.recorder = monitor.NewRecorder()
	n.timeline = activity.NewTimeline(settings.NodeID(), n.recorder)
	n.settingsChanged.Store(new(make(chan struct{})))
	err := n.secure(ctx)
	if err == nil {
		err = n.joinQuorum(ctx, options.Disk)
	}
	if err == nil && settings.IsBroker() {
		err = n.startBroker(ctx)
	}
	if err != nil {
		_ = n.disassemble() // The first error is the one to explain.
		if n.metadata != nil && len(n.metadata.Failed()) > 0 {
			err = <-n.metadata.Failed() // The other only says that the controller has gone.
		}
		return nil, err
	}
	return n, nil
}

func (n *Node) joinQuorum(ctx context.Context, disk *Disk) (err error) {
	settings := n.settings.Load()
	if n.storage, err = openDisk(disk, settings, n.logger); err != nil {
		return err
	}
	n.closers = append(n.closers, n.storage.close)
	n.network.nextStall = n.storage.watch.NextStall
	if err := n.storage.guard.Begin(n.logger); err != nil {
		return errors.Join(fmt.Errorf("measuring the data directory: %w", err), n.storage.store.Close())
	}

	// The metadata node closes the store, even if it fails to start.
	options := controller.Options{
		Settings: settings, RaftID: n.storage.dir.RaftID(), Store: timedStore{n.storage.store, &n.recorder.MetadataSyncs}, Logger: n.logger, OnCommit: n.onCommit,
		DirectoryID: n.storage.dir.DirectoryID(), Dial: n.network.dialController, IsDiskStalled: n.storage.watch.IsStalled,
	}
	if l := n.network.controller; l != nil {
		options.Listener, options.Address = l.socket, l.advertised()
	}
	if n.metadata, err = controller.Start(ctx, options); err != nil {
		return adviseOnMetadata(err)
	}
	n.closers = append(n.closers, n.metadata.Close)
	return nil
}

func (n *Node) startBroker(ctx context.Context) error {
	settings := n.settings.Load()
	n.restoreClock()
	n.peers = peer.NewPool(settings.NodeID(), settings.InterBrokerListener(), n.network.dialBroker)
	n.replicas = replica.NewSet(replica.Options{
		NodeID: settings.NodeID(), Settings: n.settings.Load, FS: n.storage.files, Dir: n.storage.dir, Space: n.storage.guard,
		Syncs: &n.recorder.Syncs, Controller: n.metadata, Peers: n.peers, DataClock: n.clock, Logger: n.logger,
	})
	// Only a cluster tracks clean shutdowns. A lone broker has no other replica to elect.
	mayHavePeers := settings.HasPeers() || n.network.controller != nil
	var epoch int64
	n.closers = append(n.closers, func() error {
		n.peers.Close()
		if err := n.replicas.Close(); err != nil || epoch == 0 || !mayHavePeers {
			return err
		}
		return n.storage.dir.RecordCleanShutdown(epoch)
	})

	n.startServices()
	n.reportDisk()

	// Recovery comes first, so that the broker is not elected while it cannot serve.
	if err := n.load(); err != nil {
		return err
	}
	self := metadata.Broker{ID: settings.NodeID(), Rack: config.BrokerRack.Get(settings), Endpoints: n.network.endpoints()}
	lastRun := controller.LastRun{CleanShutdownEpoch: n.storage.dir.CleanShutdownEpoch(), MayHaveLostWrites: n.storage.dir.MayHaveLostWrites()}
	registered, err := n.metadata.Register(ctx, self, lastRun)
	if err != nil {
		return fmt.Errorf("registering the broker: %w", err)
	}
	epoch = registered
	if err := n.storage.dir.SetUnsynced(mayHavePeers && config.Durability.Get(settings) == config.DurabilityOS); err != nil {
		return err
	}
	n.replicas.Serve(epoch)
	return nil
}

// load opens the replicas, which from then on follow the metadata. Commits go on
// meanwhile: recovery can take minutes, and this node may be the controller.
func (n *Node) load() error {
	n.latest.CompareAndSwap(nil, n.metadata.Image())
	loaded := n.latest.Load()
	n.adoptSettings(loaded)
	if err := n.replicas.Load(loaded); err != nil {
		return err
	}
	n.mu.Lock()
	defer n.mu.Unlock()
	n.following = true
	n.follow(n.latest.Load(), metadata.Change{All: true})
	return nil
}

func (n *Node) onCommit(image *metadata.Image, change metadata.Change) {
	n.mu.Lock()
	defer n.mu.Unlock()
	previous := n.latest.Swap(image)
	n.noteFencing(image)
	n.timeline.Record(previous, image, change)
	if n.following {
		n.follow(image, change)
		n.notifyGroupsOfTopics(previous, image, change)
	}
}

func (n *Node) follow(image *metadata.Image, change metadata.Change) {
	if change.All || change.BrokerConfigs {
		n.adoptSettings(image)
	}
	n.peers.Update(image)
	n.replicas.Reconcile(image, change)
}

func (n *Node) adoptSettings(image *metadata.Image) {
	settings := n.settings.Load()
	n.settings.Store(settings.WithDynamic(image.BrokerConfigs(metadata.ClusterWide), image.BrokerConfigs(settings.NodeID())))
	close(*n.settingsChanged.Swap(new(make(chan struct{}))))
}

func (n *Node) fail(err error) {
	select {
	case n.failed <- err:
	default:
	}
}

// await returns nil when ctx ends, or before that the failure that ends the node.
func (n *Node) await(ctx context.Context) error {
	select {
	case <-ctx.Done():
		return nil
	case err := <-n.metadata.Failed():
		return err
	case err := <-n.failed:
		return err
	}
}

// handOver lets other nodes take over while this one still serves.
func (n *Node) handOver(ctx context.Context) {
	if !config.ControlledShutdownEnable.Get(n.settings.Load()) {
		return
	}
	ctx, cancel := context.WithTimeout(ctx, handOverTimeout)
	defer cancel()
	if err := n.metadata.ControlledShutdown(ctx); err != nil {
		n.logger.Warn("stopping without having handed over to other nodes", "error", err)
	}
}

func (n *Node) disassemble() (err error) {
	n.mu.Lock()
	n.following = false
	n.mu.Unlock()
	for _, closer := range slices.Backward(n.closers) {
		err = errors.Join(err, closer())
	}
	return err
}
