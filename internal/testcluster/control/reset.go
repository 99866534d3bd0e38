package control

import (
	"context"
	"time"

	"github.com/minnow/minnow/internal/config"
	"github.com/minnow/minnow/internal/testcluster/fault"
)

// resetTimeout bounds a reset, which outlives a caller that gives up.
const resetTimeout = 10 * time.Minute

// Reset returns an ephemeral cluster to its start-up state, on the same ports. If
// prepare is not nil, it adds to that state before any client is served.
//
// A reset that has begun goes on when ctx ends, since half of one leaves no broker running.
func (c *Controls) Reset(ctx context.Context, prepare func(context.Context) error) error {
	if !config.Ephemeral.Get(c.cluster.Settings()) {
		return refuse(Impossible, "a reset would delete the data directory, so only an ephemeral broker allows one")
	}
	if err := c.takeTurn(ctx); err != nil {
		return err
	}
	ended := make(chan error, 1)
	go func() {
		defer c.endTurn()
		detached, cancel := context.WithTimeout(context.WithoutCancel(ctx), resetTimeout)
		defer cancel()
		ended <- c.reset(detached, prepare)
	}()
	select {
	case err := <-ended:
		return err
	case <-ctx.Done():
		return refuse(TimedOut, "timed out: the brokers are still starting again")
	}
}

func (c *Controls) reset(ctx context.Context, prepare func(context.Context) error) error {
	c.noteProducerIDs()
	c.ClearFaults()
	// A client from before reconnects at once, and could create a topic or take a producer id too early.
	gate, err := c.cluster.Faults().Add(fault.Spec{DelayMillis: resetTimeout.Milliseconds()})
	if err != nil {
		return err
	}
	defer c.ClearFault(gate)
	err = c.cluster.Reset(ctx, c.clusterID)
	// If a producer from before met one with its id, records would pass for duplicates.
	for n, _ := c.witness(); err == nil && n != nil && n.Image().NextProducerID() < c.nextProducerID; {
		_, _, err = n.Metadata().AllocateProducerIDs(ctx)
	}
	if err != nil || prepare == nil {
		return err
	}
	return prepare(ctx)
}

func (c *Controls) noteProducerIDs() {
	for _, n := range c.cluster.Nodes() {
		c.nextProducerID = max(c.nextProducerID, n.Image().NextProducerID())
	}
}
