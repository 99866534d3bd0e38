package node

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"log/slog"
	"slices"
	"sync"
	"time"

	"github.com/minnow/minnow/broker/api"
	"github.com/minnow/minnow/broker/monitor"
	"github.com/minnow/minnow/broker/monitor/activity"
	"github.com/minnow/minnow/broker/network"
	"github.com/minnow/minnow/broker/peer"
	"github.com/minnow/minnow/internal/config"
	"github.com/minnow/minnow/internal/platform/vfs"
	"github.com/minnow/minnow/internal/testcluster/seed"
	"github.com/minnow/minnow/metadata"
	"github.com/minnow/minnow/metadata/controller"
)

const (
	// controlledShutdownTimeout limits the wait for other brokers to take over at shutdown.
	controlledShutdownTimeout = 10 * time.Second
	// memoryPerConnection is how much of --memory-limit it takes to allow one connection.
	memoryPerConnection = 128 << 10
)

// Start starts a node, and returns when a client's first request would succeed. In a cluster that
// takes a majority of the voters. The context limits the start-up, not the node's life.
func Start(ctx context.Context, options Options) (*Node, error) {
	initial, err := seed.Load(options.Settings)
	if err != nil {
		return nil, err
	}
	n := newNode(options)
	n.useSchemaRegistry(options.NewSchemaRegistry)
	// The ports come first, so that a port in use leaves the disk untouched.
	n.network, err = network.Open(ctx, network.Options{Settings: n.Settings, Logger: n.logger, Listen: options.Listen, Dial: options.Dial})
	if err != nil {
		return nil, err
	}
	seeded, err := n.start(ctx, options.Disk, initial)
	if err != nil {
		_ = n.closeParts() // The first error is the one to report.
		if n.metadata != nil && len(n.metadata.Failed()) > 0 {
			err = <-n.metadata.Failed() // This is the cause. The other error only says that the controller is gone.
		}
		return nil, err
	}
	for _, note := range n.Settings().Notes() {
		n.logger.Warn(note)
	}
	n.network.LogListeners()

	var life context.Context
	life, n.stop = context.WithCancelCause(context.WithoutCancel(ctx))
	go func() {
		defer close(n.done)
		n.err = n.run(life, options.Attach)
	}()
	// Followers can fetch the seeded records only now that the broker serves.
	err = seeded.Wait(ctx)
	if err == nil && !n.isAlone() {
		err = n.seedSchemas(ctx, initial)
	}
	if err != nil {
		_ = n.Close()
		return nil, err
	}
	return n, nil
}

func newNode(options Options) *Node {
	n := &Node{
		logger: cmp.Or(options.Logger, slog.New(slog.DiscardHandler)), clock: options.Clock, faults: options.Faults,
		failed: make(chan error, 1), done: make(chan struct{}),
	}
	if n.clock == nil {
		n.clock = NewClock(options.Settings, n.logger)
	}
	n.settings.Store(options.Settings)
	n.settingsChanged.Store(new(make(chan struct{})))
	n.recorder = monitor.NewRecorder()
	n.timeline = activity.NewTimeline(options.Settings.NodeID(), n.recorder)
	return n
}

// start opens the node's parts in order. closeParts closes them again.
func (n *Node) start(ctx context.Context, disk *Disk, initial *seed.Seed) (*seed.Commits, error) {
	// Security comes before the data directory, so that a bad setting touches no data.
	if err := n.network.Secure(ctx, userDirectory{n.latest.Load}); err != nil {
		return nil, err
	}
	if err := n.joinQuorum(ctx, disk); err != nil {
		return nil, err
	}
	if n.Settings().IsBroker() {
		if err := n.startBroker(ctx); err != nil {
			return nil, err
		}
	}
	if err := n.checkStoredPasswords(); err != nil {
		return nil, err
	}
	return n.applySeed(ctx, initial)
}

// joinQuorum opens the data directory, and starts the node's member of the metadata quorum.
func (n *Node) joinQuorum(ctx context.Context, disk *Disk) (err error) {
	settings := n.Settings()
	if n.storage, err = openDisk(disk, settings, n.logger); err != nil {
		return err
	}
	n.closers = append(n.closers, n.storage.close)
	n.storage.store.saves = &n.recorder.MetadataSyncs
	if err := n.storage.limiter.Begin(n.logger); err != nil {
		return errors.Join(fmt.Errorf("measuring the data directory: %w", err), n.storage.store.Close())
	}

	// From here on the metadata service closes the store, even if it fails to start.
	options := controller.Options{
		Settings: settings, RaftID: n.storage.dir.RaftID(), Store: n.storage.store, Logger: n.logger, OnCommit: n.onCommit,
		DirectoryID: n.storage.dir.DirectoryID(), Dial: n.network.DialController, IsDiskStalled: n.storage.stalls.IsStalled,
	}
	options.Listener, options.Address = n.network.Controller()
	if n.metadata, err = controller.Start(ctx, options); err != nil {
		return withMetadataAdvice(err)
	}
	n.closers = append(n.closers, n.metadata.Close)
	return nil
}

// startBroker recovers the logs, starts the services, and registers the broker with the controller.
func (n *Node) startBroker(ctx context.Context) error {
	settings := n.Settings()
	n.restoreClock()
	n.peers = peer.NewPool(settings.NodeID(), settings.InterBrokerListener(), n.network.DialBroker)
	n.newReplicas()
	// Only a cluster tracks clean shutdowns. A lone broker has no other replica to elect.
	controllerListener, _ := n.network.Controller()
	mayHavePeers := settings.HasPeers() || controllerListener != nil
	var epoch int64
	n.closers = append(n.closers, func() error {
		n.peers.Close()
		if err := n.replicas.Close(); err != nil || epoch == 0 || !mayHavePeers {
			return err
		}
		return n.storage.dir.RecordCleanShutdown(epoch)
	})

	n.startServices()

	// Recover the logs before registering, so that the broker is not elected leader while it cannot
	// serve.
	if err := n.loadReplicas(); err != nil {
		return err
	}
	self := metadata.Broker{ID: settings.NodeID(), Rack: config.BrokerRack.Get(settings), Endpoints: n.network.Endpoints()}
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

// run serves until life ends or the node fails, and then shuts the node down.
func (n *Node) run(life context.Context, attached []func(context.Context, *Node)) error {
	serving, stopServing := context.WithCancelCause(context.WithoutCancel(life))
	var tasks sync.WaitGroup
	if n.IsBroker() {
		maxConnections := min(shareDescriptors(vfs.DescriptorLimit()).connections, int32(n.Settings().MemoryShare(memoryPerConnection)))
		tasks.Go(func() {
			n.network.Serve(serving, network.Broker{Server: n.server, Memory: n.memory, MaxConnections: maxConnections, NextStall: n.storage.stalls.NextStall})
		})
		n.startPeriodicTasks(serving, &tasks)
		for _, work := range attached {
			tasks.Go(func() { work(serving, n) })
		}
	}
	var failure error
	select {
	case <-life.Done():
	case failure = <-n.metadata.Failed():
	case failure = <-n.failed:
	}
	switch {
	case failure != nil:
		n.logger.Error("the broker cannot go on", "error", failure)
	case errors.Is(context.Cause(life), network.ErrKilled):
		n.network.Close()
		stopServing(network.ErrKilled)
	default:
		n.controlledShutdown(serving)
	}
	stopServing(api.ErrShutdown)
	n.network.CloseToClients()
	tasks.Wait()
	return cmp.Or(failure, n.closeParts())
}

// fail stops the node because of an error that it cannot recover from.
func (n *Node) fail(err error) {
	select {
	case n.failed <- err:
	default:
	}
}

// controlledShutdown moves this node's leaderships to other nodes while it still serves.
func (n *Node) controlledShutdown(ctx context.Context) {
	if !config.ControlledShutdownEnable.Get(n.Settings()) {
		return
	}
	ctx, cancel := context.WithTimeout(ctx, controlledShutdownTimeout)
	defer cancel()
	if err := n.metadata.ControlledShutdown(ctx); err != nil {
		n.logger.Warn("stopping without having handed over to other nodes", "error", err)
	}
}

// closeParts closes everything that the start-up has opened so far.
func (n *Node) closeParts() (err error) {
	n.mu.Lock()
	n.isLoaded = false
	n.mu.Unlock()
	for _, closer := range slices.Backward(n.closers) {
		err = errors.Join(err, closer())
	}
	n.network.Close()
	return err
}
