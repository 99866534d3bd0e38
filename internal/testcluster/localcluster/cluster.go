// Package localcluster runs the brokers of one process: either a single node with any
// settings, or a real cluster in which each broker is a voter with its own ports and data
// directory.
//
// A broker's ports and data belong to the Cluster and outlive its node, so the broker can
// be stopped, isolated from its peers and started again.
//
// A Cluster is safe for concurrent use. Changes to its brokers run one at a time.
package localcluster

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"log/slog"
	"net"
	"sync"
	"sync/atomic"
	"time"

	"github.com/minnow/minnow/broker/api"
	"github.com/minnow/minnow/broker/node"
	"github.com/minnow/minnow/internal/config"
	"github.com/minnow/minnow/internal/platform/dataclock"
	"github.com/minnow/minnow/internal/platform/fifo"
	"github.com/minnow/minnow/internal/testcluster/fault"
)

// registrationPoll is how often start-up checks whether every broker has seen the others register.
const registrationPoll = time.Millisecond

// ErrClosed is returned for a change to a cluster that has been closed.
var ErrClosed = errors.New("the cluster has been closed")

// Options is what the brokers share. The zero value is ready to use.
type Options struct {
	// Logger takes the brokers' logs. Nil discards them.
	Logger *slog.Logger
	// Listen and Dial, if set, replace the operating system's network.
	Listen func(ctx context.Context, network, address string) (net.Listener, error)
	Dial   func(ctx context.Context, network, address string) (net.Conn, error)
	// Attach has functions that run alongside each broker, and again after each restart.
	Attach []func(ctx context.Context, n *node.Node)
	// NewSchemaRegistry, if set, gives each broker a schema registry.
	NewSchemaRegistry func(*node.Node) node.SchemaRegistry
}

// Cluster is the running form of a Plan.
type Cluster struct {
	plan    Plan
	options Options
	// members is in order of id, and fixed by Start.
	members []*member
	links   *links
	// faults is nil unless tests may control the cluster.
	faults *fault.Set
	// clock is shared, so that data ages on a stopped broker too. Reset replaces it.
	clock atomic.Pointer[dataclock.Clock]

	done   chan struct{}
	finish func()
	tasks  sync.WaitGroup

	// changing is held while brokers are started or stopped, and guards closed.
	changing fifo.Mutex
	closed   bool
	closeErr error
}

// Start starts the brokers of a plan, and returns when each has seen all of them register.
// The context bounds the start-up, not the cluster's life.
func Start(ctx context.Context, plan Plan, options Options) (*Cluster, error) {
	options.Logger = cmp.Or(options.Logger, slog.New(slog.DiscardHandler))
	if options.Listen == nil {
		options.Listen = listenOnSystem
	}
	if options.Dial == nil {
		options.Dial = new(net.Dialer).DialContext
	}
	if err := plan.checkDataDir(); err != nil {
		return nil, err
	}
	c := &Cluster{plan: plan, options: options, links: newLinks(options.Dial), done: make(chan struct{})}
	c.finish = sync.OnceFunc(func() { close(c.done) })
	if plan.settings.HasTestControls() {
		c.faults = fault.NewSet(api.ErrorPlace)
	}
	c.clock.Store(node.NewClock(plan.settings, options.Logger))
	err := c.createMembers(ctx)
	if err == nil {
		err = c.startAll(ctx)
	}
	if err != nil {
		_ = c.Close() // Report the first error.
		return nil, err
	}
	return c, nil
}

// startAll starts every broker. None may be running yet.
func (c *Cluster) startAll(ctx context.Context) error {
	// If one broker cannot start, cancel the others, which would wait for it for ever.
	starting, abandon := context.WithCancelCause(ctx)
	defer abandon(nil)
	var starts sync.WaitGroup
	for _, m := range c.members {
		started := c.launch(starting, m)
		starts.Go(func() {
			<-started.ready
			if started.err != nil {
				abandon(c.withBrokerID(m, started.err))
			}
		})
	}
	starts.Wait()
	if err := context.Cause(starting); err != nil {
		return err
	}
	if len(c.members) > 1 {
		if err := c.awaitRegistrations(ctx); err != nil {
			return err
		}
	}
	for _, m := range c.members {
		m.address.Store(new(m.current.Load().node.Addr()))
	}
	return nil
}

// awaitRegistrations waits until every broker's Metadata response lists all the brokers. A
// broker is ready once it has seen its own registration, which may come before another's.
func (c *Cluster) awaitRegistrations(ctx context.Context) error {
	for _, m := range c.members {
		for n := m.current.Load().node; n.LiveBrokers() < len(c.members); {
			select {
			case <-time.After(registrationPoll):
			case <-n.Done():
				return fmt.Errorf("broker %d has stopped: %w", m.id, n.Close())
			case <-ctx.Done():
				return ctx.Err()
			}
		}
	}
	return nil
}

// withBrokerID adds the broker's id to an error, if there are several brokers.
func (c *Cluster) withBrokerID(m *member, err error) error {
	if err == nil || len(c.members) == 1 {
		return err
	}
	return fmt.Errorf("broker %d: %w", m.id, err)
}

// Settings returns the settings of the plan.
func (c *Cluster) Settings() *config.Settings { return c.plan.settings }

// Faults returns the faults that tests inject, or nil if the test controls are off.
func (c *Cluster) Faults() *fault.Set { return c.faults }

// Clock returns the brokers' data clock.
func (c *Cluster) Clock() *dataclock.Clock { return c.clock.Load() }

// Addrs returns the HOST:PORT of each broker, running or not, in order of id.
func (c *Cluster) Addrs() []string {
	addresses := make([]string, len(c.members))
	for i, m := range c.members {
		addresses[i] = *m.address.Load()
	}
	return addresses
}

// Nodes returns the nodes that are running, in order of id. Isolated ones come last,
// so that the first one has current metadata.
func (c *Cluster) Nodes() []*node.Node {
	var joined, isolated []*node.Node
	for _, b := range c.Brokers() {
		if b.Node != nil && b.Isolated {
			isolated = append(isolated, b.Node)
		} else if b.Node != nil {
			joined = append(joined, b.Node)
		}
	}
	return append(joined, isolated...)
}

// Broker is a snapshot of one broker's state.
type Broker struct {
	ID      int32
	Address string
	// Node is nil unless the broker is running.
	Node *node.Node
	// Starting says that the broker has been started, and is not yet ready.
	Starting bool
	Isolated bool
}

// Brokers describes every broker, in order of id.
func (c *Cluster) Brokers() []Broker {
	brokers := make([]Broker, len(c.members))
	for i, m := range c.members {
		brokers[i] = Broker{ID: m.id, Address: *m.address.Load(), Isolated: c.links.isIsolated(m.id)}
		brokers[i].Node, brokers[i].Starting = m.current.Load().state()
	}
	return brokers
}

// Done is closed when a broker has stopped by itself, and by Close, which then
// returns the cause.
func (c *Cluster) Done() <-chan struct{} { return c.done }

// Close stops all the brokers together, and removes ephemeral data. It may be
// called more than once.
func (c *Cluster) Close() error {
	c.changing.Lock()
	defer c.changing.Unlock()
	if !c.closed {
		c.closed = true
		c.closeErr = c.each(func(m *member) error {
			err := m.stop((*node.Node).Close)
			m.ports.close()
			return errors.Join(err, m.wipe())
		})
		c.tasks.Wait()
		c.finish()
	}
	return c.closeErr
}

// each calls visit for all the brokers concurrently.
func (c *Cluster) each(visit func(*member) error) error {
	failures := make([]error, len(c.members))
	var visits sync.WaitGroup
	for i, m := range c.members {
		visits.Go(func() { failures[i] = c.withBrokerID(m, visit(m)) })
	}
	visits.Wait()
	return errors.Join(failures...)
}
