package dataclock

import (
	"errors"
	"io/fs"
	"math"
	"math/rand/v2"
	"testing"
	"testing/synctest"
	"time"

	"github.com/minnow/minnow/internal/platform/memfs"
	"github.com/minnow/minnow/internal/platform/vfs"
)

const (
	day  = 24 * time.Hour
	year = 365 * day
)

// machine has a wall clock that is off from the bubble's, which is the truth.
type machine struct {
	*Clock
	t     *testing.T
	off   time.Duration
	files *memfs.FS
}

func run(t *testing.T, test func(*machine)) {
	synctest.Test(t, func(t *testing.T) {
		m := &machine{t: t, files: memfs.New()}
		m.boot()
		test(m)
	})
}

func (m *machine) boot() {
	m.Clock = New(Options{Earliest: time.Date(1999, 1, 1, 0, 0, 0, 0, time.UTC), Wall: func() time.Time { return time.Now().Add(m.off) }})
	if _, err := m.Restore(m.files, "clock"); err != nil && !errors.Is(err, fs.ErrNotExist) {
		m.t.Fatal(err)
	}
}

func (m *machine) reboot(downtime, off time.Duration) {
	if err := m.Save(m.files, "clock"); err != nil {
		m.t.Fatal(err)
	}
	time.Sleep(downtime)
	m.off = off
	m.boot()
}

func (m *machine) stamp() int64 { return m.Now().UnixMilli() }

func (m *machine) age(stamp int64) time.Duration {
	return time.Duration(m.Between(stamp, m.stamp())) * time.Millisecond
}

func (m *machine) expect(what string, stamp int64, want time.Duration) {
	m.t.Helper()
	if got := m.age(stamp); (got - want).Abs() > 5*time.Millisecond {
		m.t.Errorf("%s is %v old, want %v", what, got, want)
	}
}

func in1970() time.Duration { return -time.Since(time.Unix(30, 0)) }

func TestAJumpLeavesEveryAgeAsItWas(t *testing.T) {
	for _, jump := range []time.Duration{10 * year, -10 * year, 3 * day, -3 * day, 2 * time.Hour} {
		run(t, func(m *machine) {
			before := m.stamp()
			time.Sleep(time.Hour)
			m.stamp()
			m.off = jump
			m.expect("a stamp from before", before, time.Hour)
			time.Sleep(time.Minute)
			during := m.stamp()
			time.Sleep(time.Minute)
			m.expect("a stamp by the wrong clock", during, time.Minute)
			m.off = 0
			m.expect("after the return, a stamp from before", before, 62*time.Minute)
			if jump.Abs() > day {
				m.expect("after the return, a stamp by the wrong clock", during, time.Minute)
			}
		})
	}
}

func TestProducersWithRightClocksAgeRightlyWhileTheBrokersIsWrong(t *testing.T) {
	for _, jump := range []time.Duration{10 * year, -10 * year} {
		run(t, func(m *machine) {
			m.off = jump
			m.stamp()
			time.Sleep(100 * day)
			remote := time.Now().UnixMilli()
			time.Sleep(time.Hour)
			m.expect("the record", remote, time.Hour)
		})
	}
}

func TestABootIn1970KeepsAgeingAndItsStampsOutliveTheCorrection(t *testing.T) {
	run(t, func(m *machine) {
		before := m.stamp()
		time.Sleep(day)
		m.reboot(time.Hour, in1970())
		during := m.stamp()
		time.Sleep(2 * time.Hour)
		m.expect("a stamp of the last run", before, day+2*time.Hour)
		if !m.IsUnreliable(m.Now()) {
			t.Error("1970 is believed")
		}
		m.off = 0
		m.expect("a stamp of 1970", during, 2*time.Hour)
		if m.IsUnreliable(m.Now()) {
			t.Error("the corrected clock counts as unreliable")
		}
		m.reboot(time.Hour, 0)
		m.expect("after a restart, a stamp of 1970", during, 3*time.Hour)
	})
}

func TestDowntimeCountsUnlessItIsIncredible(t *testing.T) {
	run(t, func(m *machine) {
		stamp := m.stamp()
		m.reboot(20*day, 0)
		m.expect("after 20 days, the stamp", stamp, 20*day)
		if m.IsUnreliable(m.Now()) {
			t.Error("an ordinary restart counts as unreliable")
		}
		m.reboot(time.Hour, 10*year)
		m.expect("after ten years, the stamp", stamp, 20*day)
		if !m.IsUnreliable(m.Now()) {
			t.Error("ten years are believed at once")
		}
		if time.Sleep(unreliableDuration); m.IsUnreliable(m.Now()) {
			t.Error("the clock counts as unreliable for ever")
		}
	})
}

func TestAProducerThatIsAheadIsNotTakenForAnOldEra(t *testing.T) {
	run(t, func(m *machine) {
		m.off = 10 * day
		m.stamp()
		time.Sleep(time.Hour)
		m.off = 0
		m.stamp()
		time.Sleep(10*day - 30*time.Minute)
		m.expect("the record", m.stamp()+1000, -time.Second)
	})
}

func TestAdvanceAgesOnlyWhatCameBefore(t *testing.T) {
	run(t, func(m *machine) {
		first := m.stamp()
		changed := m.Changed()
		m.Advance(7 * day)
		<-changed
		second := m.stamp()
		m.Advance(time.Hour)
		m.expect("a stamp from before the start", first-day.Milliseconds(), 8*day+time.Hour)
		m.expect("the first stamp", first, 7*day+time.Hour)
		m.expect("the second stamp", second, time.Hour)
		m.expect("a new stamp", m.stamp(), 0)
		if !m.Now().Equal(time.Now()) || m.IsUnreliable(m.Now()) {
			t.Error("the wall time has moved, or counts as unreliable")
		}
	})
}

func TestNoHistoryMakesAStampOlderThanItIs(t *testing.T) {
	for seed := range uint64(200) {
		run(t, func(m *machine) {
			random := rand.New(rand.NewPCG(seed, 0))
			wrong := func() time.Duration {
				return []time.Duration{0, in1970(), 10 * year, -20 * year, 100 * day}[random.IntN(5)]
			}
			stampedAt := map[int64]time.Time{}
			for range 30 {
				time.Sleep(time.Duration(random.Int64N(int64(day))).Truncate(time.Millisecond))
				switch random.IntN(4) {
				case 0:
					m.off = wrong()
				case 1:
					m.reboot(time.Hour, wrong())
				}
				stampedAt[m.stamp()] = time.Now()
				for stamp, truth := range stampedAt {
					if age := m.age(stamp); age > time.Since(truth)+time.Minute {
						t.Fatalf("seed %d: a stamp of %v ago is %v old", seed, time.Since(truth), age)
					}
				}
			}
		})
	}
}

func TestAHistoryIsBoundedAndTakesAnyTimestamp(t *testing.T) {
	run(t, func(m *machine) {
		for range maxPeriods + 10 {
			m.Advance(time.Second)
		}
		m.reboot(0, 0)
		if len(m.history) != maxPeriods || m.Between(math.MaxInt64, m.stamp()) >= 0 || m.Between(0, m.stamp()) <= 0 {
			t.Errorf("%d periods; ages %d and %d", len(m.history), m.Between(math.MaxInt64, m.stamp()), m.Between(0, m.stamp()))
		}
	})
}

func TestADamagedHistoryIsRefused(t *testing.T) {
	for _, file := range [][]byte{nil, []byte("MNW1 and so on"), vfs.AddChecksum(nil), vfs.AddChecksum(make([]byte, periodBytes+1))} {
		files := memfs.New()
		if err := vfs.WriteFile(files, "clock", file); err != nil {
			t.Fatal(err)
		}
		if _, err := New(Options{}).Restore(files, "clock"); !errors.Is(err, vfs.ErrCorrupt) {
			t.Errorf("%q: %v", file, err)
		}
	}
}

func BenchmarkNow(b *testing.B) {
	clock := New(Options{Earliest: BuildDate()})
	for b.Loop() {
		clock.IsUnreliable(clock.Now())
	}
}
