// Package dataclock measures the age of stored data, on a machine whose wall clock may jump.
//
// Data is stamped with plain wall time, as clients expect. Only the calculation of ages differs. A
// Clock records each period in which the wall clock ran without a jump, and counts only the time that
// really passed. So a jump makes data neither older nor younger. If a timestamp could belong to
// several periods, it gets the lowest age. Advance, for tests, is the opposite of a jump: time passes
// while the wall clock stands still.
//
// A healthy machine has one period, and an age is then simply now minus the timestamp.
//
// A Clock is safe for concurrent use. It has no goroutine and no timer.
package dataclock

import (
	"cmp"
	"log/slog"
	"runtime/debug"
	"sync"
	"sync/atomic"
	"time"
)

const (
	// toleranceMillis is the largest change of the wall clock that does not count as a jump.
	toleranceMillis = int64(time.Minute / time.Millisecond)
	dayMillis       = int64(24 * time.Hour / time.Millisecond)
	// maxDowntimeMillis is the longest downtime that counts towards ages. A longer one cannot be
	// distinguished from a clock that started years ahead.
	maxDowntimeMillis = 30 * dayMillis
	// unreliableDuration is how long the wall clock counts as unreliable after a suspicious jump.
	unreliableDuration = 24 * time.Hour
)

// Options describes a Clock. With the zero value it uses the system clock, and trusts its first
// reading.
type Options struct {
	// Earliest is a time before which the wall clock must be wrong.
	Earliest time.Time
	// Wall replaces the system's wall clock, if set.
	Wall func() time.Time
	// Logger may be nil.
	Logger *slog.Logger
}

// Clock is a wall clock that remembers its jumps. Now and Between also work on a nil Clock,
// which is the plain system clock.
type Clock struct {
	options Options
	started time.Time
	// skewMillis is the wall time minus the uptime. Only a jump changes it by much.
	skewMillis atomic.Int64
	// unreliableUntil is the uptime until which the clock is unreliable, or zero.
	unreliableUntil atomic.Int64

	mu      sync.Mutex
	history history
	// changed is closed and replaced when a period is added to the history.
	changed  chan struct{}
	restored bool
}

// New returns a Clock without a history.
func New(options Options) *Clock {
	options.Logger = cmp.Or(options.Logger, slog.New(slog.DiscardHandler))
	c := &Clock{options: options, started: time.Now(), changed: make(chan struct{})}
	wall, skewMillis := c.read()
	c.skewMillis.Store(skewMillis)
	c.history = history{{from: wall.UnixMilli(), to: wall.UnixMilli()}}
	if wall.Before(options.Earliest) {
		options.Logger.Warn("the clock shows a time before this program was built, so producers' timestamps are not checked against it", "time", wall)
	}
	return c
}

// BuildDate returns a time shortly before this program was built. A wall clock that shows an earlier
// time is wrong.
func BuildDate() time.Time {
	earliest := time.Date(2026, time.January, 1, 0, 0, 0, 0, time.UTC)
	if build, ok := debug.ReadBuildInfo(); ok {
		for _, setting := range build.Settings {
			if setting.Key != "vcs.time" {
				continue
			}
			// Allow a day's margin, in case the clock was wrong on the machine that made the commit.
			if committed, err := time.Parse(time.RFC3339, setting.Value); err == nil && committed.After(earliest) {
				earliest = committed.AddDate(0, 0, -1)
			}
		}
	}
	return earliest
}

func (c *Clock) read() (wall time.Time, skewMillis int64) {
	wall = time.Now()
	uptime := wall.Sub(c.started)
	if c.options.Wall != nil {
		wall = c.options.Wall()
	}
	return wall, wall.UnixMilli() - uptime.Milliseconds()
}

// Now returns the wall time, and records a jump if there has been one.
func (c *Clock) Now() time.Time {
	if c == nil {
		return time.Now()
	}
	wall, skewMillis := c.read()
	if isJump(skewMillis - c.skewMillis.Load()) {
		c.mu.Lock()
		defer c.mu.Unlock()
		c.observe()
	}
	return wall
}

func isJump(millis int64) bool { return millis > toleranceMillis || millis < -toleranceMillis }

// observe extends the history to the current time, and returns that time. The caller holds mu.
func (c *Clock) observe() (nowMillis int64) {
	wall, skewMillis := c.read()
	nowMillis = wall.UnixMilli()
	last := c.history.last()
	if jump := skewMillis - c.skewMillis.Swap(skewMillis); isJump(jump) {
		// The jump happened at some time since the last reading, so both periods cover all of that interval.
		next := period{from: last.to + jump, to: nowMillis, offset: last.offset - jump}
		last.to = max(last.to, nowMillis-jump)
		c.options.Logger.Warn("the clock has jumped, which leaves the age of stored data as it was",
			"from", time.UnixMilli(nowMillis-jump), "to", wall)
		c.updateReliability(nowMillis-jump, nowMillis)
		c.begin(next)
	} else {
		last.to = max(last.to, nowMillis)
	}
	return nowMillis
}

// updateReliability decides whether a jump makes the clock unreliable. A short jump forward does not, because
// the machine has probably slept. Nor does a jump from before Earliest, which is a correction.
func (c *Clock) updateReliability(beforeMillis, afterMillis int64) {
	switch {
	case beforeMillis < c.options.Earliest.UnixMilli():
		c.unreliableUntil.Store(0)
	case afterMillis < beforeMillis || afterMillis-beforeMillis > maxDowntimeMillis:
		c.unreliableUntil.Store(int64(time.Since(c.started) + unreliableDuration))
	}
}

func (c *Clock) begin(next period) {
	c.history = c.history.with(next)
	c.announceChange()
}

func (c *Clock) announceChange() {
	close(c.changed)
	c.changed = make(chan struct{})
}

// IsUnreliable reports whether a result of Now may be wrong, so that producers' timestamps must not be
// checked against it.
func (c *Clock) IsUnreliable(now time.Time) bool {
	until := c.unreliableUntil.Load()
	return now.Before(c.options.Earliest) || until != 0 && time.Since(c.started) < time.Duration(until)
}

// Between returns the milliseconds that passed from one wall time to another.
func (c *Clock) Between(fromMillis, toMillis int64) int64 {
	if c == nil {
		return toMillis - fromMillis
	}
	c.mu.Lock()
	defer c.mu.Unlock()
	if len(c.history) == 1 {
		return toMillis - fromMillis
	}
	c.observe()
	return toMillis - fromMillis + c.history.offsetOf(toMillis) - c.history.offsetOf(fromMillis)
}

// Advance makes all existing timestamps older by a duration. It does not affect later timestamps.
func (c *Clock) Advance(by time.Duration) {
	c.mu.Lock()
	c.observe()
	last := *c.history.last()
	c.begin(period{from: last.to + 1, to: last.to + 1, offset: last.offset + by.Milliseconds()})
	c.mu.Unlock()
	// Timestamps are in milliseconds, so wait for the current millisecond to end.
	time.Sleep(time.Millisecond)
}

// Changed returns a channel that is closed at the next jump, advance or adoption.
func (c *Clock) Changed() <-chan struct{} {
	c.mu.Lock()
	defer c.mu.Unlock()
	return c.changed
}
