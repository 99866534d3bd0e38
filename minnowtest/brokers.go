package minnowtest

import (
	"context"
	"errors"
	"math"

	"github.com/minnow/minnow/internal/testcluster/control"
	"github.com/minnow/minnow/metadata"
)

// AnyBroker lets a move pick any running broker but the present one.
const AnyBroker = 0

// idOf converts a broker id, clamping it so that a huge number cannot wrap around to a valid id.
func idOf(broker int) int32 { return int32(max(math.MinInt32, min(broker, math.MaxInt32))) }

// Stop shuts a broker down cleanly, as SIGTERM would, and returns when the others
// have taken over its partitions. That needs a majority of the brokers to be running.
func (c *Cluster) Stop(broker int) {
	c.t.Helper()
	c.do("Stop", func(ctx context.Context) error { return c.controls.Stop(ctx, idOf(broker)) })
}

// Kill stops a broker abruptly, as a crash would. It hands over no partitions, and requests
// in progress get no response. It keeps every record that it had appended.
func (c *Cluster) Kill(broker int) {
	c.t.Helper()
	c.do("Kill", func(ctx context.Context) error { return c.controls.Kill(ctx, idOf(broker)) })
}

// Restart stops a broker if it is running, starts it on the same port and data, and returns
// when it is in sync. If too few brokers are running to form a majority it returns at once,
// and the broker finishes starting when enough others have been restarted.
func (c *Cluster) Restart(broker int) {
	c.t.Helper()
	c.do("Restart", func(ctx context.Context) error { return c.controls.Restart(ctx, idOf(broker)) })
}

// Isolate cuts a broker off from the other brokers, and returns when they have taken
// over its partitions. Clients still reach it, and it still believes that it leads.
func (c *Cluster) Isolate(broker int) {
	c.t.Helper()
	c.do("Isolate", func(ctx context.Context) error { return c.controls.Isolate(ctx, idOf(broker)) })
}

// Heal undoes [Cluster.Isolate], and returns when the broker is in sync.
func (c *Cluster) Heal(broker int) {
	c.t.Helper()
	c.do("Heal", func(ctx context.Context) error { return c.controls.Heal(ctx, idOf(broker)) })
}

// Leader returns the broker that leads a partition. It fails the test if none does.
func (c *Cluster) Leader(topic string, partition int32) int {
	c.t.Helper()
	return c.find("Leader", func(context.Context) (int32, error) { return c.controls.Leader(topic, partition) })
}

// MoveLeader makes a broker the leader of a partition, and returns its id. If it has
// no replica of the partition, it takes over the present leader's.
func (c *Cluster) MoveLeader(topic string, partition int32, to int) int {
	c.t.Helper()
	return c.find("MoveLeader", func(ctx context.Context) (int32, error) {
		return c.controls.MoveLeader(ctx, topic, partition, optionalID(to))
	})
}

// GroupCoordinator returns the broker that coordinates a group, which need not exist yet.
func (c *Cluster) GroupCoordinator(group string) int {
	c.t.Helper()
	return c.find("GroupCoordinator", func(ctx context.Context) (int32, error) {
		return c.controls.Coordinator(ctx, control.CoordinatorKey{ID: group})
	})
}

// MoveGroupCoordinator makes a broker the coordinator of a group, and returns its id.
func (c *Cluster) MoveGroupCoordinator(group string, to int) int {
	c.t.Helper()
	return c.find("MoveGroupCoordinator", func(ctx context.Context) (int32, error) {
		return c.controls.MoveCoordinator(ctx, control.CoordinatorKey{ID: group}, optionalID(to))
	})
}

// TransactionCoordinator is [Cluster.GroupCoordinator] for a transactional id.
func (c *Cluster) TransactionCoordinator(id string) int {
	c.t.Helper()
	return c.find("TransactionCoordinator", func(ctx context.Context) (int32, error) {
		return c.controls.Coordinator(ctx, control.CoordinatorKey{ID: id, Transactional: true})
	})
}

// MoveTransactionCoordinator is [Cluster.MoveGroupCoordinator] for a transactional id.
func (c *Cluster) MoveTransactionCoordinator(id string, to int) int {
	c.t.Helper()
	return c.find("MoveTransactionCoordinator", func(ctx context.Context) (int32, error) {
		return c.controls.MoveCoordinator(ctx, control.CoordinatorKey{ID: id, Transactional: true}, optionalID(to))
	})
}

// Rebalance starts a rebalance of a group. Use [Cluster.WaitSettled] to wait for it to
// finish. The members of a classic group rejoin. With the consumer protocol (KIP-848)
// rejoining would move nothing, so members with the same subscription rotate their
// partitions.
func (c *Cluster) Rebalance(group string) {
	c.t.Helper()
	c.do("Rebalance", func(ctx context.Context) error { return c.controls.Rebalance(ctx, group) })
}

// optionalID returns nil for AnyBroker.
func optionalID(broker int) *int32 {
	if broker == AnyBroker {
		return nil
	}
	return new(idOf(broker))
}

// find runs a control that returns a broker's id.
func (c *Cluster) find(method string, look func(context.Context) (int32, error)) int {
	c.t.Helper()
	var id int32
	c.do(method, func(ctx context.Context) (err error) {
		id, err = look(ctx)
		if err == nil && id == metadata.NoLeader {
			return errors.New("no broker leads the partition, since all that could are stopped or isolated")
		}
		return err
	})
	return int(id)
}
