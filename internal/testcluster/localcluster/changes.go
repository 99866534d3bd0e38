package localcluster

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"time"

	"github.com/minnow/minnow/broker/node"
	"github.com/minnow/minnow/internal/config"
)

// handOverTimeout bounds the wait for other brokers to take over from one that stops.
const handOverTimeout = 10 * time.Second

// change calls run with the lock held, unless the cluster has been closed.
func (c *Cluster) change(run func() error) error {
	c.changing.Lock()
	defer c.changing.Unlock()
	if c.closed {
		return ErrClosed
	}
	return run()
}

func (c *Cluster) changeOne(id int32, run func(*member) error) error {
	index := slices.IndexFunc(c.members, func(m *member) bool { return m.id == id })
	if index < 0 {
		return fmt.Errorf("there is no broker %d", id)
	}
	return c.change(func() error { return run(c.members[index]) })
}

// Stop shuts a broker down after it has handed its partitions to the others. It
// does nothing to one that is stopped.
func (c *Cluster) Stop(id int32) error {
	return c.halt(id, func(n *node.Node) error {
		// The plan turns controlled shutdown off, for when all brokers stop together. Do it here instead.
		if config.ControlledShutdownEnable.Get(c.plan.settings) && !config.ControlledShutdownEnable.Get(n.Settings()) {
			ctx, cancel := context.WithTimeout(context.Background(), handOverTimeout)
			defer cancel()
			if err := n.Metadata().ControlledShutdown(ctx); err != nil {
				n.Logger().Warn("stopping without having handed over to other nodes", "error", err)
			}
		}
		return n.Close()
	})
}

// Kill stops a broker abruptly, as a crash would.
func (c *Cluster) Kill(id int32) error { return c.halt(id, (*node.Node).Kill) }

func (c *Cluster) halt(id int32, stop func(*node.Node) error) error {
	return c.changeOne(id, func(m *member) error {
		defer m.ports.reserve()
		return m.stop(stop)
	})
}

// Launch starts a broker on its ports and data, unless it is running or starting. It does
// not wait, because starting needs a majority of the voters. Call ready to wait. If ready's
// context ends first, the broker goes on starting.
func (c *Cluster) Launch(id int32) (ready func(context.Context) error, err error) {
	var started *incarnation
	err = c.changeOne(id, func(m *member) error {
		started = m.current.Load()
		if running, starting := started.state(); running == nil && !starting {
			started = c.launch(context.Background(), m)
		}
		return nil
	})
	return func(ctx context.Context) error {
		select {
		case <-started.ready:
			return started.err
		case <-ctx.Done():
			return ctx.Err()
		}
	}, err
}

// Isolate cuts a broker off from the others, or joins it to them again. Its
// clients still reach it.
func (c *Cluster) Isolate(id int32, isolated bool) error {
	return c.changeOne(id, func(*member) error {
		c.links.isolate(id, isolated)
		return nil
	})
}

// Reset replaces an ephemeral cluster by a new one, with the same id and ports.
func (c *Cluster) Reset(ctx context.Context, clusterID string) error {
	if !config.Ephemeral.Get(c.plan.settings) {
		return errors.New("only an ephemeral cluster can be reset")
	}
	return c.change(func() error {
		err := c.each(func(m *member) error {
			defer m.ports.reserve()
			// The data is about to be deleted, so errors do not matter.
			_ = m.stop((*node.Node).Kill)
			c.links.isolate(m.id, false)
			values := m.settings.Static()
			values[string(config.ClusterID)] = clusterID
			settings, err := config.Resolve(config.Layer{Values: values})
			if err != nil {
				return err
			}
			m.settings = settings
			return m.wipe()
		})
		if err != nil {
			return err
		}
		c.clock.Store(node.NewClock(c.plan.settings, c.options.Logger))
		return c.startAll(ctx)
	})
}
