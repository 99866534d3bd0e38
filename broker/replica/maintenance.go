package replica

import (
	"context"
	"errors"
	"time"

	"github.com/minnow/minnow/internal/platform/vfs"
	"github.com/minnow/minnow/log"
)

// Checkpoint syncs every log and writes its checkpoint, which keeps recovery short. It skips logs that
// have not changed. The caller then flushes the manifest.
func (s *Set) Checkpoint() {
	InParallel(s.Online(), func(p *Partition) {
		_ = p.OfflineOnStorageError(p.log.Checkpoint())
	})
	s.trimJournal()
}

// ApplyRetention deletes the segments that retention no longer covers.
func (s *Set) ApplyRetention(ctx context.Context) {
	s.Uplink.Save()
	for _, p := range s.Online() {
		if ctx.Err() != nil {
			return
		}
		p.retainUnforwarded()
		_ = p.OfflineOnStorageError(p.log.ApplyRetention(s.DataClock.Now()))
	}
}

// ExpireProducers forgets the producers that have not written for a while.
func (s *Set) ExpireProducers(after time.Duration) {
	now := s.DataClock.Now()
	for _, p := range s.Online() {
		p.log.ExpireProducers(now, after)
	}
}

// Roll ends the active segment of every log.
func (s *Set) Roll() {
	for _, p := range s.Online() {
		p.log.Roll()
	}
}

// SumOfEndOffsets returns the sum of the logs' end offsets, which changes with every append.
func (s *Set) SumOfEndOffsets() (sum int64) {
	for _, p := range s.Online() {
		sum += p.log.Offsets().End
	}
	return sum
}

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
		if p.IsOnline() && p.Config().Compact && !time.Now().Before(p.compactionRetry) {
			p.compact(ctx, cleaner)
		}
	}
}

func (p *Partition) compact(ctx context.Context, cleaner *log.Cleaner) {
	s := p.topic.set
	if s.coordinators[p.topic.name] != nil {
		// A coordinator replays the whole partition before it serves, so keep the partition small.
		p.log.RollForCompaction()
	}
	p.retainUnforwarded()
	p.log.LimitPurge(p.ReplicatedToAll())
	err := p.log.Compact(ctx, s.DataClock.Now(), cleaner)
	if err == nil || ctx.Err() != nil || errors.Is(err, log.ErrClosed) {
		return
	}
	// A failure to write a compacted segment does not harm the log. Sync shows whether the log itself
	// has failed.
	harm := err
	if !errors.Is(err, vfs.ErrCorrupt) {
		_, harm = p.log.Sync()
	}
	if p.OfflineOnStorageError(harm) == nil {
		p.compactionRetry = time.Now().Add(compactionRetryDelay)
		s.Logger.Warn("compaction failed and will be tried again", "topic", p.topic.name, "partition", p.index, "error", err)
	}
}
