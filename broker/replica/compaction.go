package replica

import (
	"context"
	"errors"
	"time"

	"github.com/minnow/minnow/internal/platform/vfs"
	"github.com/minnow/minnow/log"
)

// compactionRetryDelay is how long a partition is left alone after its compaction
// has failed. The usual cause is a full disk, which each attempt fills again.
const compactionRetryDelay = time.Minute

// Compact compacts the partitions that are due, one at a time, remembering keys
// in at most keyBytes. Calls must not overlap.
func (s *Set) Compact(ctx context.Context, keyBytes int64) {
	cleaner := log.NewCleaner(keyBytes)
	for _, p := range s.ofTopics(func(t *topic) bool { return t.config.Load().Compact }) {
		if ctx.Err() != nil {
			return
		}
		if p.currentRole() < offline && p.Config().Compact && !time.Now().Before(p.compactionRetry) {
			p.compact(ctx, cleaner)
		}
	}
}

func (p *Partition) compact(ctx context.Context, cleaner *log.Cleaner) {
	s := p.topic.set
	if s.coordinators[p.topic.name] != nil {
		// A coordinator replays the whole partition before it serves.
		p.log.RollForCompaction()
	}
	p.holdForUplink()
	p.log.LimitPurge(p.ReplicatedToAll())
	err := p.log.Compact(ctx, s.DataClock.Now(), cleaner)
	if err == nil || ctx.Err() != nil || errors.Is(err, log.ErrClosed) {
		return
	}
	// Failing to write a copy does the log no harm. Sync tells if it has failed itself.
	harm := err
	if !errors.Is(err, vfs.ErrCorrupt) {
		_, harm = p.log.Sync()
	}
	if p.OfflineOnStorageError(harm) == nil {
		p.compactionRetry = time.Now().Add(compactionRetryDelay)
		s.Logger.Warn("compaction failed and will be tried again", "topic", p.topic.name, "partition", p.index, "error", err)
	}
}
