// Package node wires the parts of one broker or controller together, starts and stops them, and
// runs the broker's periodic tasks. It corresponds to Kafka's BrokerServer and ControllerServer.
// Package broker wraps it for Go programs. The command and the test controls use it directly,
// because they need the services inside.
//
// lifecycle.go has the order of start-up and shutdown, and services.go the broker's parts.
//
// Nodes share no state. A Node's methods are safe for concurrent use.
package node

import (
	"context"
	"log/slog"
	"net"
	"sync"
	"sync/atomic"

	"github.com/minnow/minnow/broker/network"
	"github.com/minnow/minnow/internal/config"
	"github.com/minnow/minnow/internal/platform/dataclock"
	"github.com/minnow/minnow/internal/platform/fifo"
	"github.com/minnow/minnow/internal/testcluster/fault"
	"github.com/minnow/minnow/metadata"
	"github.com/minnow/minnow/metadata/controller"
)

// Options describes a node. Only Settings is required.
type Options struct {
	Settings *config.Settings
	// Logger takes the node's log. Nil discards it.
	Logger *slog.Logger
	// Listen and Dial, if set, replace the operating system's network.
	Listen func(ctx context.Context, network, address string) (net.Listener, error)
	Dial   func(ctx context.Context, network, address string) (net.Conn, error)
	// Disk, if set, replaces the operating system's file system.
	Disk *Disk
	// Clock, if set, is a data clock that the node shares with others.
	Clock *dataclock.Clock
	// Faults, if set, are the faults that tests inject into the node's requests.
	Faults *fault.Set
	// Attach lists work that runs beside a broker, such as the uplink. Each function gets a goroutine
	// once the broker serves, and must return when ctx ends. The node closes only after all have
	// returned.
	Attach []func(ctx context.Context, n *Node)
	// NewSchemaRegistry, if set, gives a broker its schema registry, before the broker serves.
	NewSchemaRegistry func(n *Node) SchemaRegistry
}

// Node is a running broker or controller: its parts, wired together.
type Node struct {
	logger *slog.Logger
	clock  *dataclock.Clock
	// adoptedClocks has the ids of the brokers whose clock history this node has adopted.
	adoptedClocks sync.Map
	// faults is nil unless tests may control the node.
	faults *fault.Set
	// newSchemaRegistry is Options.NewSchemaRegistry.
	newSchemaRegistry func(*Node) SchemaRegistry
	// compacting keeps compactions from overlapping.
	compacting fifo.Mutex
	network    *network.Network
	// settings has the dynamic configs of the latest image.
	settings atomic.Pointer[config.Settings]
	// settingsChanged is closed and replaced after each change of settings.
	settingsChanged atomic.Pointer[chan struct{}]
	storage         *storage
	metadata        *controller.Service
	monitoring
	services
	replicaServices
	// hasCaughtUp is set once every replica has been in sync, until the broker is fenced.
	hasCaughtUp atomic.Bool
	// failed receives the first error that the node cannot recover from.
	failed chan error
	// closers undo the steps of the start-up. They run in reverse order.
	closers []func() error
	stop    context.CancelCauseFunc
	done    chan struct{}
	// err is why the node stopped, once done is closed.
	err error

	// latest is the image that the replicas have applied, or are applying. The coordinators read it
	// instead of Image, which changes only afterwards, because a coordinator that has just been
	// elected must see all metadata up to its election.
	latest atomic.Pointer[metadata.Image]
	// mu guards isLoaded, which says that metadata commits are to be applied to the replicas.
	mu       fifo.Mutex
	isLoaded bool
}

// Addr returns the HOST:PORT of the first of Addrs.
func (n *Node) Addr() string { return n.Addrs()[0] }

// Addrs returns the HOST:PORT of each listener for clients or, on a node that is
// only a controller, that of the controller's listener.
func (n *Node) Addrs() []string { return n.network.Addrs() }

// Settings returns the node's settings, with the dynamic configs of the latest image.
func (n *Node) Settings() *config.Settings { return n.settings.Load() }

// Image returns the latest metadata that requests may see.
func (n *Node) Image() *metadata.Image { return n.metadata.Image() }

// Metadata returns the node's member of the metadata quorum, through which the controller is reached.
func (n *Node) Metadata() *controller.Service { return n.metadata }

// Logger returns the node's log.
func (n *Node) Logger() *slog.Logger { return n.logger }

// LiveBrokers returns the number of unfenced brokers in this node's metadata, itself included. Right
// after Start it may not yet count brokers that started at the same time.
func (n *Node) LiveBrokers() (count int) {
	for _, known := range n.Image().Brokers() {
		if !known.Fenced {
			count++
		}
	}
	return count
}

// Done is closed when the node has stopped: after Close, or by itself because it can no longer write
// its metadata. Close then returns the cause.
func (n *Node) Done() <-chan struct{} { return n.done }

// Close hands the node's partitions to other brokers, if there are any, makes
// everything it has appended durable, and returns when none of its goroutines is
// left. It may be called more than once.
func (n *Node) Close() error {
	n.stop(nil)
	<-n.done
	return n.err
}

// Kill stops the node in the way that a crash looks to clients and other nodes: there is no controlled
// shutdown, and requests in progress get no response.
func (n *Node) Kill() error {
	n.stop(network.ErrKilled)
	<-n.done
	return n.err
}
