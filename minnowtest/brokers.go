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

// idOf keeps a number that is no id from wrapping around to one.
func idOf(broker int) int32 { return int32(max(math.MinInt32, min(broker, math.MaxInt32))) }

// Stop shuts a broker down in good order, as SIGTERM would, and returns when the others
// have taken over its partitions. They can only while most of the brokers run.
func (c *Cluster) Stop(broker int) {
	c.t.Helper()
	c.do("Stop", func(ctx context.Context) error { return c.controls.Stop(ctx, idOf(broker)) })
}

// Kill is [Cluster.Stop] without warning: the broker hands nothing over, and requests
// under way get no answer. It keeps all that it had appended.
func (c *Cluster) Kill(broker int) {
	c.t.Helper()
	c.do("Kill", func(ctx context.Context) error { return c.controls.Kill(ctx, idOf(broker)) })
}

// Restart starts a broker again on its port and its data, after stopping it if it runs,
// and returns when it is in sync. While most of the brokers are down it returns at
// once, and the broker comes up with the one that completes the majority.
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
		return c.controls.Coordinator(ctx, control.Owner{ID: group})
	})
}

// MoveGroupCoordinator makes a broker the coordinator of a group, and returns its id.
func (c *Cluster) MoveGroupCoordinator(group string, to int) int {
	c.t.Helper()
	return c.find("MoveGroupCoordinator", func(ctx context.Context) (int32, error) {
		return c.controls.MoveCoordinator(ctx, control.Owner{ID: group}, optionalID(to))
	})
}

// TransactionCoordinator is [Cluster.GroupCoordinator] for a transactional id.
func (c *Cluster) TransactionCoordinator(id string) int {
	c.t.Helper()
	return c.find("TransactionCoordinator", func(ctx context.Context) (int32, error) {
		return c.controls.Coordinator(ctx, control.Owner{ID: id, Transactional: true})
	})
}

// MoveTransactionCoordinator is [Cluster.MoveGroupCoordinator] for a transactional id.
func (c *Cluster) MoveTransactionCoordinator(id string, to int) int {
	c.t.Helper()
	return c.find("MoveTransactionCoordinator", func(ctx context.Context) (int32, error) {
		return c.controls.MoveCoordinator(ctx, control.Owner{ID: id, Transactional: true}, optionalID(to))
	})
}

// Rebalance starts a rebalance of a group, and [Cluster.WaitSettled] waits for its end.
// The members of a classic group join again. Under the consumer protocol, where
// that would move nothing, members with the same topics pass their partitions on.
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

// find runs a control that yields a broker.
func (c *Cluster) find(method string, look func(context.Context) (int32, error)) int {
	c.t.Helper()
	var id int32
	c.do(method, func(ctx context.Context) (err error) {
		if id, err = look(ctx); err == nil && id == metadata.NoLeader {
			return errors.New("no broker leads the partition, since all that could are stopped or isolated")
		}
		return err
	})
	return int(id)
}
