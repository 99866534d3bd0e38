package replica

import (
	"context"
	"slices"
	"sync/atomic"
	"time"

	"github.com/minnow/minnow/internal/config"
	"github.com/minnow/minnow/internal/platform/fifo"
	"github.com/minnow/minnow/log/datadir"
)

const (
	// A scrub reads scrubStepBytes and then rests, which keeps it to 20 MiB/s.
	scrubStepBytes = 1 << 20
	scrubRest      = 50 * time.Millisecond
	// Progress is saved soon after a start, for a broker that keeps being killed,
	// and then at intervals that double.
	minScrubSaveInterval = 250 * time.Millisecond
	maxScrubSaveInterval = time.Minute
)

// scrubber reads every stored batch now and then. It finds damage in records that
// nobody fetches, while the other replicas still have them sound.
type scrubber struct {
	// finishedMillis is when the last pass ended, or nil if one is due in any case.
	finishedMillis atomic.Pointer[int64]

	// running is held during a pass, and guards the rest.
	running      fifo.Mutex
	isLoaded     bool
	progress     datadir.ScrubProgress
	savedAt      time.Time
	saveInterval time.Duration
	// unrestedBytes have been read since the last rest.
	unrestedBytes int64
}

// UntilScrub returns how long it is until ScrubIfDue has something to do.
func (s *Set) UntilScrub(settings *config.Settings) time.Duration {
	finished := s.scrubber.finishedMillis.Load()
	if finished == nil {
		return 0
	}
	ageMillis := s.DataClock.Between(*finished, s.DataClock.Now().UnixMilli())
	if ageMillis < 0 {
		return 0 // The stored time is wrong, and must not put the scrub off.
	}
	return config.ScrubIntervalMs.Duration(settings) - time.Duration(ageMillis)*time.Millisecond
}

// ScrubIfDue finishes a pass that a restart interrupted, or makes a new one if the
// last ended minnow.scrub.interval.ms ago or is not on record.
func (s *Set) ScrubIfDue(ctx context.Context) {
	s.scrubber.running.Lock()
	defer s.scrubber.running.Unlock()
	if s.loadScrubProgress(); s.UntilScrub(s.Settings()) <= 0 {
		s.scrub(ctx)
	}
}

// Scrub makes a whole pass now.
func (s *Set) Scrub(ctx context.Context) {
	s.scrubber.running.Lock()
	defer s.scrubber.running.Unlock()
	s.loadScrubProgress()
	s.scrubber.progress.IsRunning = false
	s.scrub(ctx)
}

func (s *Set) loadScrubProgress() {
	c := &s.scrubber
	if c.isLoaded {
		return
	}
	// Without a readable file, a pass begins now and writes a new one.
	progress, err := s.Dir.ReadScrubProgress()
	if c.progress, c.isLoaded = progress, true; err == nil && !progress.IsRunning {
		c.finishedMillis.Store(&progress.FinishedMillis)
	}
}

func (s *Set) scrub(ctx context.Context) {
	c := &s.scrubber
	if !c.progress.IsRunning {
		c.progress = datadir.ScrubProgress{FinishedMillis: c.progress.FinishedMillis, IsRunning: true}
	}
	c.savedAt, c.saveInterval = time.Now(), minScrubSaveInterval
	partitions := slices.DeleteFunc(s.healthy(), func(p *Partition) bool { return p.log.Offsets().End == 0 })
	slices.SortFunc(partitions, func(a, b *Partition) int { return a.key().Compare(b.key()) })
	for _, p := range partitions {
		order := p.key().Compare(c.progress.Key)
		if order > 0 {
			c.progress.Key, c.progress.Offset = p.key(), 0
		}
		if order >= 0 {
			s.scrubPartition(ctx, p)
		}
		if ctx.Err() != nil {
			s.saveScrubProgress()
			return
		}
	}
	finished := s.DataClock.Now().UnixMilli()
	c.progress = datadir.ScrubProgress{FinishedMillis: finished}
	c.finishedMillis.Store(&finished)
	s.saveScrubProgress()
}

func (s *Set) scrubPartition(ctx context.Context, p *Partition) {
	c := &s.scrubber
	for end := p.log.Offsets().End; c.progress.Offset < end; {
		next, readBytes, err := p.log.Scrub(ctx, c.progress.Offset, scrubStepBytes)
		if ctx.Err() != nil || p.OfflineOnStorageError(err) != nil || next <= c.progress.Offset {
			return
		}
		c.progress.Offset = next
		if time.Since(c.savedAt) >= c.saveInterval {
			s.saveScrubProgress()
			c.saveInterval = min(2*c.saveInterval, maxScrubSaveInterval)
		}
		if c.unrestedBytes += readBytes; c.unrestedBytes >= scrubStepBytes {
			pause(ctx, scrubRest*time.Duration(c.unrestedBytes/scrubStepBytes))
			c.unrestedBytes %= scrubStepBytes
		}
	}
}

func (s *Set) saveScrubProgress() {
	s.scrubber.savedAt = time.Now()
	if err := s.Dir.WriteScrubProgress(s.scrubber.progress); err != nil {
		s.complaints.Warn("cannot save the scrub's progress; after a restart it will read some records again", "error", err)
	}
}
