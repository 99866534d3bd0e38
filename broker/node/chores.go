package node

import (
	"context"
	"fmt"
	"math"
	"sync"
	"time"

	"github.com/minnow/minnow/internal/config"
)

const (
	// minChoreInterval keeps an interval of zero from spinning.
	minChoreInterval = 10 * time.Millisecond
	// manifestInterval is how far the manifest may lag behind the logs, and so how
	// much of a log could go missing in a power cut without being noticed.
	manifestInterval = 2 * time.Second
	// spaceInterval is how soon a broker without producers notices what its disk holds.
	spaceInterval = 15 * time.Second
	unlimitedRest = time.Duration(math.MaxInt64)
)

// chore is work that a broker repeats for as long as it runs.
type chore struct {
	interval func(*config.Settings) time.Duration
	run      func(ctx context.Context)
}

// startChores runs each chore on a goroutine of tasks, until ctx ends.
func (n *Node) startChores(ctx context.Context, tasks *sync.WaitGroup) {
	for _, c := range n.chores() {
		tasks.Go(func() { n.repeat(ctx, c, unlimitedRest) })
	}
	n.keepClock(ctx, tasks)
	for _, c := range n.cleanups() {
		cleanUp := c.run
		c.run = func(ctx context.Context) {
			n.adoptPeerClocks(ctx)
			cleanUp(ctx)
		}
		tasks.Go(func() { n.repeat(ctx, c, config.LogInitialTaskDelayMs.Duration(n.settings.Load())) })
	}
}

func (n *Node) chores() []chore {
	return []chore{
		{config.LogFlushOffsetCheckpointIntervalMs.Duration, n.checkpoint},
		{func(*config.Settings) time.Duration { return manifestInterval }, n.flushManifest},
		{func(*config.Settings) time.Duration { return shareLossesInterval }, n.shareLosses},
		{func(*config.Settings) time.Duration { return spaceInterval }, n.checkVolume},
		{n.replicas.UntilScrub, n.replicas.ScrubIfDue},
		{func(s *config.Settings) time.Duration { return config.ReplicaLagTimeMaxMs.Duration(s) / 2 }, func(context.Context) { n.replicas.ShrinkISRs() }},
	}
}

// cleanups are the chores that free space. Their first run comes early, or a
// broker that restarts often would never delete anything.
func (n *Node) cleanups() []chore {
	return []chore{
		{config.LogRetentionCheckIntervalMs.Duration, n.replicas.ApplyRetention},
		{config.LogCleanerBackoffMs.Duration, n.compact},
		{func(*config.Settings) time.Duration { return spaceInterval }, func(context.Context) { n.replicas.TendSpace() }},
		{config.OffsetsRetentionCheckIntervalMs.Duration, func(context.Context) { n.groups.Expire() }},
		{config.ProducerIDExpirationCheckIntervalMs.Duration, func(context.Context) {
			n.replicas.ExpireProducers(config.ProducerIDExpirationMs.Duration(n.settings.Load()))
		}},
	}
}

func (n *Node) checkpoint(context.Context) {
	n.replicas.Checkpoint()
	n.storage.files.CloseIdle()
}

func (n *Node) compact(ctx context.Context) {
	n.compacting.Lock()
	defer n.compacting.Unlock()
	if settings := n.settings.Load(); config.LogCleanerEnable.Get(settings) {
		n.replicas.Compact(ctx, config.LogCleanerDedupeBufferSize.Get(settings))
	}
}

// flushManifest stops the broker on a failure, since no new partition could be
// acknowledged after it.
func (n *Node) flushManifest(context.Context) {
	if err := n.storage.dir.Manifest().Flush(); err != nil {
		n.fail(fmt.Errorf("writing the manifest: %w", err))
	}
}

// checkVolume stops a broker whose partitions have gone away. It serves them again at
// the first start that finds them.
func (n *Node) checkVolume(context.Context) {
	if err := n.storage.dir.CheckVolume(); err != nil {
		n.fail(err)
	}
}

// repeat runs a chore until ctx ends, with a rest of its interval before each run.
// The first rest ends after maxRest at the latest. A new interval applies to the
// rest that is under way.
func (n *Node) repeat(ctx context.Context, c chore, maxRest time.Duration) {
	for restingSince := time.Now(); ; {
		settingsChanged := *n.settingsChanged.Load()
		rest := max(min(c.interval(n.settings.Load()), maxRest), minChoreInterval)
		select {
		case <-time.After(rest - time.Since(restingSince)):
			c.run(ctx)
			restingSince, maxRest = time.Now(), unlimitedRest
		case <-settingsChanged:
		case <-ctx.Done():
			return
		}
	}
}
