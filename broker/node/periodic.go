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
	// minTaskInterval keeps a configured interval of zero from becoming a busy loop.
	minTaskInterval = 10 * time.Millisecond
	// manifestInterval is how far the manifest may lag behind the logs. Within that time, only the
	// journal records how far they were synced.
	manifestInterval = 2 * time.Second
	// spaceInterval is how often the disk is checked, even if nothing is being written.
	spaceInterval = 15 * time.Second
	noMaxDelay    = time.Duration(math.MaxInt64)
)

// periodicTask is work that a broker repeats for as long as it runs.
type periodicTask struct {
	interval func(*config.Settings) time.Duration
	run      func(ctx context.Context)
}

// every returns an interval that does not depend on the settings.
func every(interval time.Duration) func(*config.Settings) time.Duration {
	return func(*config.Settings) time.Duration { return interval }
}

// startPeriodicTasks runs each task on a goroutine of running, until ctx ends.
func (n *Node) startPeriodicTasks(ctx context.Context, running *sync.WaitGroup) {
	for _, task := range n.maintenanceTasks() {
		running.Go(func() { n.repeat(ctx, task, noMaxDelay) })
	}
	n.startSavingClock(ctx, running)
	for _, task := range n.cleanupTasks() {
		cleanUp := task.run
		task.run = func(ctx context.Context) {
			n.adoptPeerClocks(ctx)
			cleanUp(ctx)
		}
		running.Go(func() { n.repeat(ctx, task, config.LogInitialTaskDelayMs.Duration(n.Settings())) })
	}
}

func (n *Node) maintenanceTasks() []periodicTask {
	return []periodicTask{
		{config.LogFlushOffsetCheckpointIntervalMs.Duration, n.checkpoint},
		{every(manifestInterval), n.flushManifest},
		{every(syncLossesInterval), n.syncLosses},
		{every(spaceInterval), n.checkVolume},
		{n.scrubber.UntilDue, n.scrubber.RunIfDue},
		{func(s *config.Settings) time.Duration { return config.ReplicaLagTimeMaxMs.Duration(s) / 2 }, func(context.Context) { n.replicas.ShrinkISRs() }},
	}
}

// cleanupTasks returns the tasks that free space. Their first run comes after
// log.initial.task.delay.ms at the latest, or a broker that restarts often would never delete
// anything.
func (n *Node) cleanupTasks() []periodicTask {
	return []periodicTask{
		{config.LogRetentionCheckIntervalMs.Duration, n.replicas.ApplyRetention},
		{config.LogCleanerBackoffMs.Duration, n.compact},
		{every(spaceInterval), func(context.Context) { n.evictor.Enforce() }},
		{config.OffsetsRetentionCheckIntervalMs.Duration, func(context.Context) { n.groups.Expire() }},
		{config.ProducerIDExpirationCheckIntervalMs.Duration, func(context.Context) {
			n.replicas.ExpireProducers(config.ProducerIDExpirationMs.Duration(n.Settings()))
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
	if settings := n.Settings(); config.LogCleanerEnable.Get(settings) {
		n.replicas.Compact(ctx, config.LogCleanerDedupeBufferSize.Get(settings))
	}
}

// flushManifest stops the broker if the manifest or the journal has failed, because writes could not
// be acknowledged after that.
func (n *Node) flushManifest(context.Context) {
	if err := n.storage.dir.Manifest().Flush(); err != nil {
		n.fail(fmt.Errorf("writing the manifest: %w", err))
	}
	if err := n.storage.dir.Journal().Err(); err != nil {
		n.fail(err)
	}
}

// checkVolume stops the broker if the volume with its partitions has disappeared. The partitions are
// served again by the first start that finds them.
func (n *Node) checkVolume(context.Context) {
	if err := n.storage.dir.CheckVolume(); err != nil {
		n.fail(err)
	}
}

// repeat runs a task until ctx ends, and waits for its interval before each run. The first wait is
// at most maxDelay. A change of the interval also applies to the wait that is in progress.
func (n *Node) repeat(ctx context.Context, task periodicTask, maxDelay time.Duration) {
	waitingSince := time.Now()
	for {
		settingsChanged := *n.settingsChanged.Load()
		delay := max(min(task.interval(n.Settings()), maxDelay), minTaskInterval)
		select {
		case <-time.After(delay - time.Since(waitingSince)):
			task.run(ctx)
			waitingSince, maxDelay = time.Now(), noMaxDelay
		case <-settingsChanged:
		case <-ctx.Done():
			return
		}
	}
}
