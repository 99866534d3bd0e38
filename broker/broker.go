// Package broker runs a Minnow broker inside a Go program.
//
//	b, err := broker.Start(ctx, broker.Config{Settings: map[string]string{
//		"minnow.listen":    "localhost:0",
//		"minnow.ephemeral": "true",
//	}})
//	if err != nil {
//		return err
//	}
//	defer b.Close()
//	// Point any Kafka client at b.Addr().
//
// Brokers share no state, so a process can run as many as it likes.
package broker

import (
	"cmp"
	"context"
	"log/slog"
	"net"
	"slices"
	"sync"

	"github.com/minnow/minnow/internal/api"
	"github.com/minnow/minnow/internal/config"
	"github.com/minnow/minnow/metadata"
)

// Config describes a broker. The zero value is one on localhost:9092 that keeps
// its data in ./minnow-data.
type Config struct {
	// Settings holds keys of Kafka's server.properties, and Minnow's own, which
	// begin with "minnow.". An unknown key or a bad value is an error.
	Settings map[string]string
	// Logger takes the broker's log. Nil discards it.
	Logger *slog.Logger
	// Listen opens each listener, in place of the operating system's network.
	Listen func(ctx context.Context, network, address string) (net.Listener, error)
	// Dial reaches other nodes, in place of the operating system's network. A lone
	// broker dials nobody, not even itself.
	Dial func(ctx context.Context, network, address string) (net.Conn, error)
}

// Broker is a running broker. Its methods are safe for concurrent use.
type Broker struct {
	addresses []string
	stop      context.CancelFunc
	done      chan struct{}
	image     func() *metadata.Image
	// err is why the broker stopped, once done is closed.
	err error
}

// Start starts a broker, and returns when a client's first request would
// succeed. In a cluster that takes a majority of the voters, so start them at the
// same time. The context bounds the start-up, not the broker's life.
func Start(ctx context.Context, c Config) (*Broker, error) {
	return start(ctx, c, storageOf(ctx))
}

func start(ctx context.Context, c Config, openStorage storageOpener) (*Broker, error) {
	settings, err := config.Resolve(config.Layer{Values: c.Settings})
	if err != nil {
		return nil, err
	}
	logger := c.Logger
	if logger == nil {
		logger = slog.New(slog.DiscardHandler)
	}
	// The ports come first, so that a taken one leaves the disk untouched.
	sockets, err := openNetwork(ctx, settings, c)
	if err != nil {
		return nil, err
	}
	n, err := startNode(ctx, settings, sockets, openStorage, logger)
	if err != nil {
		sockets.close()
		return nil, err
	}
	for _, note := range n.settings.Load().Notes() {
		logger.Warn(note)
	}

	for _, l := range sockets.clients {
		logger.Info("listening", "listener", l.Name, "address", l.local())
	}

	life, stop := context.WithCancel(context.WithoutCancel(ctx))
	b := &Broker{addresses: sockets.addresses(), stop: stop, done: make(chan struct{}), image: n.metadata.Image}
	go func() {
		defer close(b.done)
		b.err = run(life, n)
	}()
	return b, nil
}

// run serves until life ends or the node fails, and then closes the node.
func run(life context.Context, n *node) error {
	serving, stopServing := context.WithCancelCause(context.WithoutCancel(life))
	var tasks sync.WaitGroup
	if n.server != nil {
		tasks.Go(startAcceptor(serving, n.network.clients, n.server).wait)
		n.startChores(serving, &tasks)
	}
	failure := n.await(life)
	if failure == nil {
		n.handOver(serving)
	} else {
		n.logger.Error("the broker cannot go on", "error", failure)
	}
	stopServing(api.ErrShutdown)
	n.network.closeToClients()
	tasks.Wait()
	err := n.close()
	n.network.close()
	return cmp.Or(failure, err)
}

// Addr returns the HOST:PORT of the broker's first listener, for a client's
// bootstrap servers.
func (b *Broker) Addr() string { return b.addresses[0] }

// Addrs returns the HOST:PORT of each listener for clients, in the order of the
// listeners setting.
func (b *Broker) Addrs() []string { return slices.Clone(b.addresses) }

// LiveBrokers returns how many brokers this one now tells its clients of, itself
// included. Start may return before it has heard of those that start beside it.
func (b *Broker) LiveBrokers() (count int) {
	for _, known := range b.image().Brokers() {
		if !known.Fenced {
			count++
		}
	}
	return count
}

// Done is closed when the broker has stopped: after Close, or by itself because
// its disk no longer takes metadata. Close then returns the cause.
func (b *Broker) Done() <-chan struct{} { return b.done }

// Close hands the broker's partitions to other brokers, if there are any, makes
// everything it has appended durable, and returns when none of its goroutines is
// left. It may be called more than once.
func (b *Broker) Close() error {
	b.stop()
	<-b.done
	return b.err
}
