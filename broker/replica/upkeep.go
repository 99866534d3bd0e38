package replica

import (
	"context"
	"slices"
	"time"
)

// healthy returns the replicas whose logs can be used.
func (s *Set) healthy() []*Partition {
	return slices.DeleteFunc(s.all(), func(p *Partition) bool { return p.currentRole() >= offline })
}

// Checkpoint syncs every log and saves what keeps its recovery short. It writes
// nothing for a log that has not changed, and leaves the manifest to be flushed.
func (s *Set) Checkpoint() {
	inParallel(s.healthy(), func(p *Partition) {
		_, err := p.log.Sync()
		if err == nil {
			err = p.log.Checkpoint()
		}
		_ = p.OfflineOnStorageError(err)
	})
}

// ApplyRetention deletes the segments that retention no longer covers.
func (s *Set) ApplyRetention(ctx context.Context) {
	s.SaveForwarded()
	for _, p := range s.healthy() {
		if ctx.Err() != nil {
			return
		}
		p.holdForUplink()
		_ = p.OfflineOnStorageError(p.log.ApplyRetention(s.DataClock.Now()))
	}
}

// ExpireProducers forgets the producers that have not written for a while.
func (s *Set) ExpireProducers(after time.Duration) {
	now := s.DataClock.Now()
	for _, p := range s.healthy() {
		p.log.ExpireProducers(now, after)
	}
}

// Roll ends the active segment of every log.
func (s *Set) Roll() {
	for _, p := range s.healthy() {
		p.log.Roll()
	}
}

// SumOfEndOffsets returns the sum of the logs' end offsets, which changes with every append.
func (s *Set) SumOfEndOffsets() (sum int64) {
	for _, p := range s.healthy() {
		sum += p.log.Offsets().End
	}
	return sum
}
