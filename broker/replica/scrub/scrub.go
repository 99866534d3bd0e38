// Package scrub periodically reads and verifies every batch that a broker stores. It finds damage in
// records that nobody fetches, while other replicas still have intact copies. A damaged replica goes
// offline, and package replica then repairs it. A pass that a restart interrupts resumes where it was.
//
// A Scrubber is safe for concurrent use, and runs one pass at a time.
package scrub

import (
	"context"
	"slices"
	"sync/atomic"
	"time"

	"github.com/minnow/minnow/broker/replica"
	"github.com/minnow/minnow/internal/config"
	"github.com/minnow/minnow/internal/platform/backoff"
	"github.com/minnow/minnow/internal/platform/fifo"
	"github.com/minnow/minnow/internal/platform/lograte"
	"github.com/minnow/minnow/log/datadir"
)

const (
	// A scrub reads stepBytes and then pauses, which limits it to 20 MiB/s.
	stepBytes = 1 << 20
	stepPause = 50 * time.Millisecond
	// Progress is saved soon after a start, for a broker that keeps being killed,
	// and then at intervals that double.
	minSaveInterval = 250 * time.Millisecond
	maxSaveInterval = time.Minute
)

// Scrubber verifies the replicas of one broker.
type Scrubber struct {
	replicas *replica.Set
	warnings *lograte.Logger
	// finishedMillis is when the last pass ended, or nil if a pass is due now.
	finishedMillis atomic.Pointer[int64]

	// running is held during a pass, and guards the fields below.
	running    fifo.Mutex
	isLoaded   bool
	progress   datadir.ScrubProgress
	saveAt     time.Time
	saveDelays backoff.Backoff
	// unpausedBytes have been read since the last pause.
	unpausedBytes int64
}

// New returns a Scrubber that has not read anything yet.
func New(replicas *replica.Set) *Scrubber {
	return &Scrubber{replicas: replicas, warnings: lograte.New(replicas.Logger)}
}

// UntilDue returns how long it is until RunIfDue has something to do.
func (s *Scrubber) UntilDue(settings *config.Settings) time.Duration {
	finished := s.finishedMillis.Load()
	if finished == nil {
		return 0
	}
	ageMillis := s.replicas.DataClock.Between(*finished, s.replicas.DataClock.Now().UnixMilli())
	if ageMillis < 0 {
		return 0 // The stored time is wrong, and must not put the scrub off.
	}
	return config.ScrubIntervalMs.Duration(settings) - time.Duration(ageMillis)*time.Millisecond
}

// RunIfDue finishes a pass that a restart interrupted, or makes a new one if the
// last ended minnow.scrub.interval.ms ago or is not on record.
func (s *Scrubber) RunIfDue(ctx context.Context) {
	s.running.Lock()
	defer s.running.Unlock()
	s.loadProgress()
	if s.UntilDue(s.replicas.Settings()) <= 0 {
		s.scrub(ctx)
	}
}

// Run makes a whole pass now.
func (s *Scrubber) Run(ctx context.Context) {
	s.running.Lock()
	defer s.running.Unlock()
	s.loadProgress()
	s.progress.IsRunning = false
	s.scrub(ctx)
}

func (s *Scrubber) loadProgress() {
	if s.isLoaded {
		return
	}
	// Without a readable file, a pass begins now and writes a new one.
	progress, err := s.replicas.Dir.ReadScrubProgress()
	s.progress, s.isLoaded = progress, true
	if err == nil && !progress.IsRunning {
		s.finishedMillis.Store(&progress.FinishedMillis)
	}
}

func (s *Scrubber) scrub(ctx context.Context) {
	if !s.progress.IsRunning {
		s.progress = datadir.ScrubProgress{FinishedMillis: s.progress.FinishedMillis, IsRunning: true}
	}
	s.saveDelays = backoff.Backoff{Min: minSaveInterval, Max: maxSaveInterval}
	s.saveAt = time.Now().Add(s.saveDelays.Next())
	partitions := slices.DeleteFunc(s.replicas.Online(), func(p *replica.Partition) bool { return p.Log().Offsets().End == 0 })
	slices.SortFunc(partitions, func(a, b *replica.Partition) int { return a.Key().Compare(b.Key()) })
	for _, p := range partitions {
		order := p.Key().Compare(s.progress.Key)
		if order > 0 {
			s.progress.Key, s.progress.Offset = p.Key(), 0
		}
		if order >= 0 {
			s.scrubPartition(ctx, p)
		}
		if ctx.Err() != nil {
			s.saveProgress()
			return
		}
	}
	finished := s.replicas.DataClock.Now().UnixMilli()
	s.progress = datadir.ScrubProgress{FinishedMillis: finished}
	s.finishedMillis.Store(&finished)
	s.saveProgress()
}

func (s *Scrubber) scrubPartition(ctx context.Context, p *replica.Partition) {
	for end := p.Log().Offsets().End; s.progress.Offset < end; {
		next, readBytes, err := p.Log().Scrub(ctx, s.progress.Offset, stepBytes)
		if ctx.Err() != nil || p.OfflineOnStorageError(err) != nil || next <= s.progress.Offset {
			return
		}
		s.progress.Offset = next
		if !time.Now().Before(s.saveAt) {
			s.saveProgress()
			s.saveAt = time.Now().Add(s.saveDelays.Next())
		}
		s.unpausedBytes += readBytes
		if s.unpausedBytes >= stepBytes {
			_ = backoff.Sleep(ctx, stepPause*time.Duration(s.unpausedBytes/stepBytes))
			s.unpausedBytes %= stepBytes
		}
	}
}

func (s *Scrubber) saveProgress() {
	if err := s.replicas.Dir.WriteScrubProgress(s.progress); err != nil {
		s.warnings.Warn("cannot save the scrub's progress; after a restart it will read some records again", "error", err)
	}
}
