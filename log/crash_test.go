package log

import (
	"errors"
	"fmt"
	"math/rand/v2"
	"syscall"
	"testing"

	"github.com/minnow/minnow/internal/config"
	"github.com/minnow/minnow/internal/platform/memfs"
	"github.com/minnow/minnow/protocol/errcode"
)

const workloadSteps = 70

// atOperation has fault happen in place of the disk's operation number n, and
// returns a function that says whether it came to that.
func atOperation(disk *memfs.FS, n int, fault func() error) (happened func() bool) {
	count := 0
	disk.Intercept(func(memfs.Op) error {
		if count++; count == n+1 {
			return fault()
		}
		return nil
	})
	return func() bool { return count > n }
}

func killAt(disk *memfs.FS, n int) (happened func() bool) {
	return atOperation(disk, n, func() error {
		disk.Kill()
		return nil
	})
}

// crashEverywhere stops a workload at each of its file operations in turn, and
// recovers from several outcomes of that moment. It returns how many it tried.
func crashEverywhere(t *testing.T, start func(testing.TB, *config.Topic) *fixture, seed uint64, steps int) (recoveries int) {
	for n := 0; ; n++ {
		f, m := start(t, workloadConfig()), &model{}
		happened := killAt(f.disk, n)
		err := m.run(f, seeded(seed), steps)
		if !happened() {
			f.must(err)
			return recoveries
		}
		t.Run(fmt.Sprint("operation ", n), func(t *testing.T) {
			rng := seeded(seed<<20 + uint64(n))
			recoveries += recoverEverywhere(t, f, m, rng, f.disk.Kill, true)
			recoveries += recoverEverywhere(t, f, m, rng, func() *memfs.FS { return f.disk.PowerCut(seeded(seed + uint64(n))) }, false)
			for _, fate := range []*rand.Rand{nil, rng, rng, rng} {
				carryOn(successor(t, f), m, f.disk.PowerCut(fate), rng)
				recoveries++
			}
		})
	}
}

// successor is the next broker on the same machine.
func successor(t *testing.T, f *fixture) *fixture {
	return &fixture{t: t, topic: f.topic, now: f.now, epoch: f.epoch + 1, hasNoJournal: f.hasNoJournal, withLargeBatches: f.withLargeBatches}
}

// recoverEverywhere stops the recovery of one crash at each of its own
// operations, by a kill and by a power cut, before it lets one finish.
func recoverEverywhere(t *testing.T, f *fixture, m *model, rng *rand.Rand, crashed func() *memfs.FS, keepsAll bool) (recoveries int) {
	for n := 0; ; n++ {
		disk, next := crashed(), successor(t, f)
		happened := killAt(disk, n)
		err := next.openOn(disk)
		if !happened() {
			next.must(err)
			disk.Intercept(nil)
			if keepsAll {
				equal(t, "log end after a kill", next.Offsets().End, m.end())
			}
			// What recovery has exposed must be durable.
			carryOn(successor(t, f), m.recovered(next), disk.PowerCut(rng), rng)
			return recoveries + 1
		}
		next = successor(t, f)
		next.must(next.openOn(disk.PowerCut(rng)))
		m.recovered(next)
		carryOn(successor(t, f), m, disk.Kill(), rng)
		recoveries += 2
	}
}

// carryOn recovers, works on, and recovers again, which brings out what the first
// recovery left behind.
func carryOn(f *fixture, m *model, disk *memfs.FS, rng *rand.Rand) {
	f.must(f.openOn(disk))
	m = m.recovered(f)
	f.must(m.run(f, rng, 6))
	f.must(f.openOn(f.disk.PowerCut(rng)))
	m.recovered(f)
}

func TestCrashAtEveryOperationLosesNothingSynced(t *testing.T) {
	if recoveries := crashEverywhere(t, newFixture, 1, workloadSteps); recoveries < 1000 {
		t.Fatalf("only %d recoveries: the workload has become too small to tell much", recoveries)
	}
}

func TestCrashAtEveryOperationWithoutAJournalLosesNothingSynced(t *testing.T) {
	crashEverywhere(t, newFixtureWithoutJournal, 1, workloadSteps/2)
}

func crashRepeatedly(t *testing.T, seed uint64, rounds int) {
	f, m, rng := newFixture(t, workloadConfig()), &model{}, seeded(seed)
	for range rounds {
		happened := killAt(f.disk, rng.IntN(40))
		if err := m.run(f, rng, 30); !happened() {
			f.disk.Intercept(nil)
			f.must(err)
			m.compare(f)
		}
		disk := f.disk.Kill()
		if rng.IntN(3) > 0 {
			disk = disk.PowerCut(rng)
		}
		f.hasNoJournal = rng.IntN(4) == 0
		f.must(f.openOn(disk))
		f.epoch++
		m = m.recovered(f)
	}
}

func TestCrashAfterCrash(t *testing.T) {
	for seed := range uint64(10) {
		t.Run(fmt.Sprint("seed ", seed), func(t *testing.T) { crashRepeatedly(t, seed, 25) })
	}
}

// failEverywhere fails each file operation of a workload in turn. The broker is
// then restarted without a reboot, so the page cache may still show what a failed
// fsync has dropped.
func failEverywhere(t *testing.T, seed uint64, steps int) {
	for n := 0; ; n++ {
		f, m := newFixture(t, workloadConfig()), &model{}
		happened := atOperation(f.disk, n, func() error { return syscall.EIO })
		err := m.run(f, seeded(seed), steps)
		if !happened() {
			f.must(err)
			return
		}
		t.Run(fmt.Sprint("operation ", n), func(t *testing.T) {
			f.t = t
			if err == nil {
				// An index could not be written, or a deleted file removed.
				m.compare(f)
			} else if !errors.Is(err, syscall.EIO) || errcode.Of(err) != errcode.UnknownServerError {
				t.Fatalf("got %v, want the disk's error", err)
			}
			f.must(f.openOn(f.disk.Kill()))
			m = m.recovered(f)
			f.epoch++
			rng := seeded(uint64(n))
			f.must(m.run(f, rng, 10))
			f.must(f.openOn(f.disk.PowerCut(rng)))
			m.recovered(f)
		})
	}
}

func TestErrorAtEveryOperationLosesNothingSynced(t *testing.T) {
	failEverywhere(t, 2, workloadSteps)
}

func TestLongWorkloadMatchesTheModel(t *testing.T) {
	topic := segmentsOf(60_000)
	f, m, rng := newFixture(t, topic), &model{}, seeded(3)
	for round := range 12 {
		for range 150 {
			b := m.nextBatch(rng, testMillis+int64(len(m.batches))*100)
			f.add(b)
			m.batches = append(m.batches, b)
		}
		switch round % 3 {
		case 1:
			f.must(f.Checkpoint())
		case 2:
			f.restart()
		}
		m.compare(f)
		_, aborted := m.state()
		for range 20 {
			m.compareRead(f, rng.Int64N(m.end()), rng.Int32N(40_000), aborted)
			m.compareTime(f, testMillis+rng.Int64N(int64(len(m.batches))*100))
		}
	}
	equal(t, "warnings", f.warnings.String(), "")
}
