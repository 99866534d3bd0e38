// Package node wires the parts of one broker or controller together, and runs its
// listeners, connections and periodic chores. Package broker is its public face;
// the command and the test controls use it directly, since they need to see inside.
//
// Nodes share no state. A Node's methods are safe for concurrent use.
package node

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"log/slog"
	"net"
	"sync"

	"github.com/minnow/minnow/broker/api"
	"github.com/minnow/minnow/internal/config"
	"github.com/minnow/minnow/internal/platform/dataclock"
	"github.com/minnow/minnow/internal/testcluster/fault"
	"github.com/minnow/minnow/internal/testcluster/seed"
	"github.com/minnow/minnow/metadata"
	"github.com/minnow/minnow/metadata/controller"
)

// errKilled is a shutdown that owes clients no last response.
var errKilled = fmt.Errorf("%w at once", api.ErrShutdown)

// Options describes a node. Only Settings is required.
type Options struct {
	Settings *config.Settings
	// Logger takes the node's log. Nil discards it.
	Logger *slog.Logger
	// Listen and Dial stand in for the operating system's network.
	Listen func(ctx context.Context, network, address string) (net.Listener, error)
	Dial   func(ctx context.Context, network, address string) (net.Conn, error)
	// Disk stands in for the operating system's file system.
	Disk *Disk
	// Clock, if set, is a data clock that the node shares with others.
	Clock *dataclock.Clock
	// Faults, if set, are the faults that tests inject into the node's requests.
	Faults *fault.Set
	// Attach lists work that runs beside a broker, each on a goroutine, from when it
	// serves until ctx ends. The node closes only after all have returned.
	Attach []func(ctx context.Context, n *Node)
}

// Start starts a node, and returns when a client's first request would succeed.
// In a cluster that takes a majority of the voters. The context bounds the
// start-up, not the node's life.
func Start(ctx context.Context, options Options) (*Node, error) {
	logger := cmp.Or(options.Logger, slog.New(slog.DiscardHandler))
	initial, err := seed.Load(options.Settings)
	if err != nil {
		return nil, err
	}
	// The ports come first, so that a taken one leaves the disk untouched.
	sockets, err := openNetwork(ctx, options)
	if err != nil {
		return nil, err
	}
	n, err := assemble(ctx, options, sockets, logger)
	if err != nil {
		sockets.close()
		return nil, err
	}
	var seeded *seed.Commits
	if err = n.checkStoredPasswords(); err == nil {
		seeded, err = n.populate(ctx, initial)
	}
	if err != nil {
		_ = n.disassemble() // The first error is the one to explain.
		sockets.close()
		return nil, err
	}
	for _, note := range n.Settings().Notes() {
		logger.Warn(note)
	}
	for _, l := range sockets.clients {
		logger.Info("listening", "listener", l.Name, "address", l.local())
	}

	var life context.Context
	life, n.stop = context.WithCancelCause(context.WithoutCancel(ctx))
	go func() {
		defer close(n.done)
		n.err = n.run(life, options.Attach)
	}()
	// Followers can fetch the seeded records only now.
	if err := seeded.Wait(ctx); err != nil {
		_ = n.Close()
		return nil, err
	}
	return n, nil
}

// run serves until life ends or the node fails, and then closes the node.
func (n *Node) run(life context.Context, attached []func(context.Context, *Node)) error {
	serving, stopServing := context.WithCancelCause(context.WithoutCancel(life))
	var tasks sync.WaitGroup
	if n.IsBroker() {
		tasks.Go(startAcceptor(serving, n.network, n.server, n.memory).wait)
		n.startChores(serving, &tasks)
		for _, work := range attached {
			tasks.Go(func() { work(serving, n) })
		}
	}
	failure := n.await(life)
	switch {
	case failure != nil:
		n.logger.Error("the broker cannot go on", "error", failure)
	case errors.Is(context.Cause(life), errKilled):
		n.network.close()
		stopServing(errKilled)
	default:
		n.handOver(serving)
	}
	stopServing(api.ErrShutdown)
	n.network.closeToClients()
	tasks.Wait()
	err := n.disassemble()
	n.network.close()
	return cmp.Or(failure, err)
}

// Addr returns the HOST:PORT of the first of Addrs.
func (n *Node) Addr() string { return n.Addrs()[0] }

// Addrs returns the HOST:PORT of each listener for clients or, on a node that is
// only a controller, that of the controller's listener.
func (n *Node) Addrs() []string { return n.network.addresses() }

// Settings returns the node's settings, with the dynamic configs of the latest image.
func (n *Node) Settings() *config.Settings { return n.settings.Load() }

// Image returns the latest metadata that requests may see.
func (n *Node) Image() *metadata.Image { return n.metadata.Image() }

// Metadata returns the node's part in the metadata quorum.
func (n *Node) Metadata() *controller.Service { return n.metadata }

// Logger returns the node's log.
func (n *Node) Logger() *slog.Logger { return n.logger }

// LiveBrokers returns how many brokers this one now tells its clients of, itself
// included. Start may return before it has heard of those that start beside it.
func (n *Node) LiveBrokers() (count int) {
	for _, known := range n.Image().Brokers() {
		if !known.Fenced {
			count++
		}
	}
	return count
}

// Done is closed when the node has stopped: after Close, or by itself because its
// disk no longer takes metadata. Close then returns the cause.
func (n *Node) Done() <-chan struct{} { return n.done }

// Close hands the node's partitions to other brokers, if there are any, makes
// everything it has appended durable, and returns when none of its goroutines is
// left. It may be called more than once.
func (n *Node) Close() error {
	n.stop(nil)
	<-n.done
	return n.err
}

// Kill is Close as clients and other nodes would see the death of the process:
// nothing is handed over, and requests under way get no response.
func (n *Node) Kill() error {
	n.stop(errKilled)
	<-n.done
	return n.err
}
