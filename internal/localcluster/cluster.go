// Package localcluster runs a real cluster of several brokers in one process.
// Each is a broker and a voter, with its own ports and data directory, and they
// talk over the operating system's network.
//
// A Cluster is safe for concurrent use.
package localcluster

import (
	"context"
	"errors"
	"fmt"
	"log/slog"
	"sync"
	"time"

	"github.com/minnow/minnow/internal/config"
	"github.com/minnow/minnow/internal/node"
)

// Cluster is running brokers, with ids from 1.
type Cluster struct {
	brokers []*node.Node
	done    chan struct{}
}

// Start starts the brokers of a plan, and returns when each of them knows all.
// The context bounds the start-up, not the cluster's life. The logger may be nil.
func Start(ctx context.Context, plan Plan, logger *slog.Logger) (*Cluster, error) {
	if logger == nil {
		logger = slog.New(slog.DiscardHandler)
	}
	if err := plan.checkDataDir(); err != nil {
		return nil, err
	}
	// Every broker must know the others' ports, and a taken one must touch no data.
	nodes, err := plan.bind(ctx)
	if err != nil {
		return nil, err
	}

	c := &Cluster{brokers: make([]*node.Node, len(nodes)), done: make(chan struct{})}
	// The others would wait for ever for a broker that cannot start.
	starting, abandon := context.WithCancelCause(ctx)
	defer abandon(nil)
	var starts sync.WaitGroup
	for i, n := range nodes {
		starts.Go(func() {
			var started *node.Node
			settings, err := config.Resolve(config.Layer{Values: plan.settingsOf(n, nodes)})
			if err == nil {
				started, err = node.Start(starting, node.Options{Settings: settings, Logger: logger.With("self", n.id), Listen: n.listen})
			}
			if c.brokers[i] = started; err != nil {
				n.close()
				abandon(fmt.Errorf("broker %d: %w", n.id, err))
			}
		})
	}
	starts.Wait()
	if err = context.Cause(starting); err == nil {
		err = c.awaitAcquaintance(ctx)
	}
	if err != nil {
		_ = c.Close() // The first failure is the one to tell.
		return nil, err
	}

	stopped := sync.OnceFunc(func() { close(c.done) })
	for _, b := range c.brokers {
		go func() {
			<-b.Done()
			stopped()
		}()
	}
	return c, nil
}

// awaitAcquaintance waits until every broker tells its clients of all. A broker
// is ready once it has seen its own registration, which may be before another's.
func (c *Cluster) awaitAcquaintance(ctx context.Context) error {
	poll := time.NewTicker(2 * time.Millisecond)
	defer poll.Stop()
	for i, b := range c.brokers {
		for b.LiveBrokers() < len(c.brokers) {
			select {
			case <-poll.C:
			case <-b.Done():
				return fmt.Errorf("broker %d has stopped: %w", i+1, b.Close())
			case <-ctx.Done():
				return ctx.Err()
			}
		}
	}
	return nil
}

// Addrs returns the HOST:PORT of each broker, in order of id.
func (c *Cluster) Addrs() []string {
	addresses := make([]string, len(c.brokers))
	for i, b := range c.brokers {
		addresses[i] = b.Addr()
	}
	return addresses
}

// Done is closed when any broker has stopped. Close then returns the cause.
func (c *Cluster) Done() <-chan struct{} { return c.done }

// Close stops all the brokers together. It may be called more than once.
func (c *Cluster) Close() error {
	failures := make([]error, len(c.brokers))
	var stops sync.WaitGroup
	for i, b := range c.brokers {
		if b == nil {
			continue
		}
		stops.Go(func() {
			if err := b.Close(); err != nil {
				failures[i] = fmt.Errorf("broker %d: %w", i+1, err)
			}
		})
	}
	stops.Wait()
	return errors.Join(failures...)
}
