package control

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"sync"
	"time"

	"github.com/minnow/minnow/internal/testcluster/localcluster"
	"github.com/minnow/minnow/metadata"
)

// MaxAdvance is the largest duration that Advance accepts.
const MaxAdvance = 100 * 365 * 24 * time.Hour

// Brokers describes every broker, in order of id.
func (c *Controls) Brokers() []localcluster.Broker { return c.cluster.Brokers() }

// Stop shuts a broker down cleanly, and returns when the others have taken over.
func (c *Controls) Stop(ctx context.Context, id int32) error {
	return c.change(ctx, id, func() error { return c.cluster.Stop(id) })
}

// Kill stops a broker without warning, and returns when the others have taken over.
func (c *Controls) Kill(ctx context.Context, id int32) error {
	return c.change(ctx, id, func() error { return c.cluster.Kill(id) })
}

// Restart stops a broker if it is running, starts it on the same ports and data, and
// returns when it is in sync. Without a majority of the voters it returns at once, with the
// broker still starting.
func (c *Controls) Restart(ctx context.Context, id int32) error {
	return c.change(ctx, id, func() error {
		if err := c.cluster.Stop(id); err != nil {
			return err
		}
		ready, err := c.cluster.Launch(id)
		if b, _ := c.broker(id); err != nil || b.Isolated || !c.hasMajority() {
			return err
		}
		err = ready(ctx)
		if err != nil && ctx.Err() != nil {
			return errorf(TimedOut, "timed out: broker %d is still starting", id)
		}
		return err
	})
}

// Isolate cuts a broker off from the others, and returns when they have taken over.
func (c *Controls) Isolate(ctx context.Context, id int32) error {
	return c.change(ctx, id, func() error {
		if len(c.cluster.Brokers()) == 1 {
			return errorf(Impossible, "a lone broker has no peers to be isolated from: inject a fault to cut it off from its clients")
		}
		return c.cluster.Isolate(id, true)
	})
}

// Heal undoes Isolate, and returns when the broker is in sync.
func (c *Controls) Heal(ctx context.Context, id int32) error {
	return c.change(ctx, id, func() error { return c.cluster.Isolate(id, false) })
}

// change applies a change to a broker, and waits until the metadata on every broker
// reflects it. It does not wait if there is no majority of voters, because the metadata
// cannot change then.
func (c *Controls) change(ctx context.Context, id int32, apply func() error) error {
	if _, err := c.broker(id); err != nil {
		return err
	}
	if err := c.lock(ctx); err != nil {
		return err
	}
	defer c.unlock()
	c.saveNextProducerID()
	if err := apply(); err != nil {
		return err
	}
	return await(ctx, func() error {
		if !c.hasMajority() {
			return nil
		}
		return c.checkMetadataCurrent(id)
	})
}

func isConnected(b localcluster.Broker) bool { return (b.Node != nil || b.Starting) && !b.Isolated }

func (c *Controls) hasMajority() bool {
	brokers := c.cluster.Brokers()
	all := len(brokers)
	return 2*len(slices.DeleteFunc(brokers, func(b localcluster.Broker) bool { return !isConnected(b) })) > all
}

// checkMetadataCurrent returns an error while any connected broker's metadata is out of date about
// which brokers are up, or a partition is not ready.
func (c *Controls) checkMetadataCurrent(changed int32) error {
	brokers := c.cluster.Brokers()
	for _, b := range brokers {
		if !isConnected(b) {
			continue
		}
		if b.Starting {
			return fmt.Errorf("broker %d is still starting", b.ID)
		}
		image := b.Node.Image()
		for _, other := range brokers {
			listed := image.Broker(other.ID)
			if isLive := listed != nil && !listed.Fenced; isLive && !isConnected(other) {
				return fmt.Errorf("broker %d has not yet learned that broker %d is gone", b.ID, other.ID)
			} else if isConnected(other) && (!isLive || listed.ShuttingDown) {
				return fmt.Errorf("broker %d has not yet learned that broker %d is back", b.ID, other.ID)
			}
		}
		if err := c.checkPartitionsReady(image, changed); err != nil {
			return err
		}
	}
	return nil
}

// checkPartitionsReady returns an error if a partition's leader is not serving it yet, or if
// the changed broker is up but not yet in that partition's ISR.
func (c *Controls) checkPartitionsReady(image *metadata.Image, changed int32) error {
	listed := image.Broker(changed)
	isLive := listed != nil && !listed.Fenced
	for topic := range image.Topics() {
		for index, p := range topic.Partitions {
			if p.Leader == metadata.NoLeader {
				continue
			}
			if _, _, err := c.leaderOf(topic, int32(index)); err != nil {
				return err
			}
			if isLive && slices.Contains(p.Replicas, changed) && !slices.Contains(p.ISR, changed) {
				return fmt.Errorf("broker %d is not yet in sync for %s-%d", changed, topic.Name, index)
			}
		}
	}
	return nil
}

// Advance makes all stored data older, and returns when the retention, expiry and compaction that this
// makes due have run on every running broker.
func (c *Controls) Advance(ctx context.Context, by time.Duration) error {
	if by < time.Millisecond || by > MaxAdvance {
		return errorf(Invalid, "the clock cannot advance by %v: give from a millisecond to 100 years", by)
	}
	if err := c.lock(ctx); err != nil {
		return err
	}
	defer c.unlock()
	// A coordinator that is still loading would not expire anything.
	if err := await(ctx, func() error { return c.checkCoordinatorsLoaded(ctx) }); err != nil {
		return err
	}
	c.cluster.Clock().Advance(by)
	var expiries sync.WaitGroup
	nodes := c.cluster.Nodes()
	failures := make([]error, len(nodes))
	for i, n := range nodes {
		expiries.Go(func() { failures[i] = n.Expire(ctx) })
	}
	expiries.Wait()
	if errors.Join(failures...) != nil {
		return errorf(TimedOut, "timed out: the clock has advanced, but retention and compaction are not done")
	}
	return nil
}
