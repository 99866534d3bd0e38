package broker

import (
	"context"
	"fmt"
	"time"

	"github.com/minnow/minnow/internal/config"
)

const (
	// minChoreInterval keeps an interval of zero from spinning.
	minChoreInterval = 10 * time.Millisecond
	// manifestInterval is how far the manifest may lag behind the logs, and so how
	// much of a log could go missing after a crash without being noticed.
	manifestInterval = 2 * time.Second
)

// chore is work that a broker repeats for as long as it runs.
type chore struct {
	interval func(*config.Settings) time.Duration
	run      func(ctx context.Context)
}

func (n *node) chores() []chore {
	return []chore{
		{config.LogFlushOffsetCheckpointIntervalMs.Duration, n.checkpoint},
		{func(*config.Settings) time.Duration { return manifestInterval }, n.flushManifest},
		{func(s *config.Settings) time.Duration { return config.ReplicaLagTimeMaxMs.Duration(s) / 2 }, func(context.Context) { n.replicas.ShrinkISRs() }},
		{config.ScrubIntervalMs.Duration, n.replicas.Scrub},
		{config.LogRetentionCheckIntervalMs.Duration, n.replicas.Retain},
		{config.LogCleanerBackoffMs.Duration, n.compact},
		{config.OffsetsRetentionCheckIntervalMs.Duration, func(context.Context) { n.server.Groups.Expire() }},
		{config.ProducerIDExpirationCheckIntervalMs.Duration, func(context.Context) {
			n.replicas.ExpireProducers(config.ProducerIDExpirationMs.Duration(n.settings.Load()))
		}},
	}
}

func (n *node) checkpoint(context.Context) {
	n.replicas.Checkpoint()
	n.storage.files.CloseIdle()
}

func (n *node) compact(ctx context.Context) {
	if settings := n.settings.Load(); config.LogCleanerEnable.Get(settings) {
		n.replicas.Compact(ctx, config.LogCleanerDedupeBufferSize.Get(settings))
	}
}

// flushManifest stops the broker on a failure, since no new partition could be
// acknowledged after it.
func (n *node) flushManifest(context.Context) {
	if err := n.storage.dir.Manifest().Flush(); err != nil {
		n.fail(fmt.Errorf("writing the manifest: %w", err))
	}
}

// repeat runs the chore until ctx ends, with a rest of its interval before each run.
func (c chore) repeat(ctx context.Context, settings func() *config.Settings) {
	for {
		select {
		case <-time.After(max(c.interval(settings()), minChoreInterval)):
			c.run(ctx)
		case <-ctx.Done():
			return
		}
	}
}
