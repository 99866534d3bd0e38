package control

import (
	"context"
	"time"

	"github.com/minnow/minnow/internal/config"
	"github.com/minnow/minnow/internal/testcluster/fault"
)

// resetTimeout limits a reset, which continues even if its caller gives up.
const resetTimeout = 10 * time.Minute

// Reset returns an ephemeral cluster to its start-up state, on the same ports. If prepare
// is not nil, it runs before any client is served.
//
// Once a reset has begun it continues even if ctx ends, because stopping halfway would
// leave no broker running.
func (c *Controls) Reset(ctx context.Context, prepare func(context.Context) error) error {
	if !config.Ephemeral.Get(c.cluster.Settings()) {
		return errorf(Impossible, "a reset would delete the data directory, so only an ephemeral broker allows one")
	}
	if err := c.lock(ctx); err != nil {
		return err
	}
	ended := make(chan error, 1)
	go func() {
		defer c.unlock()
		detached, cancel := context.WithTimeout(context.WithoutCancel(ctx), resetTimeout)
		defer cancel()
		ended <- c.reset(detached, prepare)
	}()
	select {
	case err := <-ended:
		return err
	case <-ctx.Done():
		return errorf(TimedOut, "timed out: the brokers are still starting again")
	}
}

func (c *Controls) reset(ctx context.Context, prepare func(context.Context) error) error {
	c.saveNextProducerID()
	c.ClearFaults()
	// Delay all client requests during the reset. An old client reconnects at once, and could
	// otherwise create a topic or get a producer id too early.
	delay, err := c.cluster.Faults().Add(fault.Spec{DelayMillis: resetTimeout.Milliseconds()})
	if err != nil {
		return err
	}
	defer c.ClearFault(delay)
	err = c.cluster.Reset(ctx, c.clusterID)
	// Skip the old producer ids. If an old and a new producer shared one, records would be dropped as duplicates.
	for n, _ := c.anyNode(); err == nil && n != nil && n.Image().NextProducerID() < c.nextProducerID; {
		_, _, err = n.Metadata().AllocateProducerIDs(ctx)
	}
	if err != nil || prepare == nil {
		return err
	}
	return prepare(ctx)
}

func (c *Controls) saveNextProducerID() {
	for _, n := range c.cluster.Nodes() {
		c.nextProducerID = max(c.nextProducerID, n.Image().NextProducerID())
	}
}
