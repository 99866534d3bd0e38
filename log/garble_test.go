package log

import (
	"errors"
	"fmt"
	"math/rand/v2"
	"syscall"
	"testing"

	"github.com/minnow/minnow/internal/config"
	"github.com/minnow/minnow/internal/platform/memfs"
	"github.com/minnow/minnow/internal/platform/vfs"
	"github.com/minnow/minnow/log/journal"
)

// garble cuts the power of a disk that destroys the sectors or the pages that it was writing.
func garble(disk *memfs.FS, rng *rand.Rand) *memfs.FS {
	return disk.GarblingPowerCut(rng, []int{512, journal.PageBytes}[rng.IntN(2)])
}

// garblingWorkload is a mix of steps, on segments of some size.
type garblingWorkload struct {
	topic            *config.Topic
	isFollower       bool
	withLargeBatches bool
	// rounds is the length of the quick test.
	rounds int
}

func garblingWorkloads() map[string]garblingWorkload {
	return map[string]garblingWorkload{
		"small segments": {topic: workloadConfig(), rounds: 3},
		"many pages":     {topic: segmentsOf(20_000), rounds: 4},
		"large batches":  {topic: segmentsOf(200_000), withLargeBatches: true, rounds: 2},
		"truncations":    {topic: segmentsOf(6000), isFollower: true, rounds: 5},
	}
}

func (w garblingWorkload) start(t *testing.T) *fixture {
	f := newFixture(t, w.topic)
	f.withLargeBatches = w.withLargeBatches
	return f
}

// run works in rounds. Between them it trims the journal, or restarts cleanly on the same disk.
func (w garblingWorkload) run(f *fixture, m *model, rng *rand.Rand, rounds int) (err error) {
	step := m.step
	if w.isFollower {
		step = m.followerStep
	}
	for range rounds {
		for range 12 {
			if err := step(f, rng); err != nil {
				return err
			}
		}
		switch highWatermark := f.Offsets().HighWatermark; rng.IntN(3) {
		case 0:
			err = f.trimJournal()
		case 1:
			if err = errors.Join(f.Close(), f.dir.Close()); err == nil {
				m.synced = m.end()
				err = f.openOn(f.disk)
			}
			if err == nil {
				f.AdvanceHighWatermark(highWatermark)
			}
		}
		if err != nil {
			return err
		}
	}
	return nil
}

// garbleEverywhere cuts the power at each file operation of a workload, and once more after further
// work. For one in every stride of those operations, it also does so at each operation of the recovery.
func garbleEverywhere(t *testing.T, w garblingWorkload, seed uint64, rounds, stride int) {
	for n := 0; !t.Failed(); n++ {
		f, m := w.start(t), &model{}
		happened := killAt(f.disk, n)
		if err := w.run(f, m, seeded(seed), rounds); !happened() {
			f.must(err)
			return
		}
		t.Run(fmt.Sprintf("seed %d operation %d", seed, n), func(t *testing.T) {
			rng := seeded(seed<<20 + uint64(n))
			for _, crashed := range []*memfs.FS{f.disk.Kill(), garble(f.disk, rng)} {
				if n%stride == 0 {
					garbleRecovery(t, f, m, crashed, rng)
				}
				recoverAndGarble(successor(t, f), w, m, crashed.Kill(), rng)
			}
		})
	}
}

func garbleRecovery(t *testing.T, f *fixture, m *model, crashed *memfs.FS, rng *rand.Rand) {
	for n := 0; ; n++ {
		disk, next := crashed.Kill(), successor(t, f)
		happened := killAt(disk, n)
		if err := next.openOn(disk); !happened() {
			next.must(err)
			return
		}
		next.must(next.openOn(garble(disk, rng)))
		m.recovered(next)
	}
}

func recoverAndGarble(f *fixture, w garblingWorkload, m *model, disk *memfs.FS, rng *rand.Rand) {
	f.must(f.openOn(disk))
	m = m.recovered(f)
	f.must(m.run(f, rng, 3))
	disk = garble(disk, rng)
	found, err := f.inspect(disk.Copy(), false)
	f.must(errors.Join(err, f.openOn(disk)))
	// A check must agree with the recovery, but it distrusts a follower's gap if no valid batch follows.
	if !w.isFollower && (found.SegmentsDamaged || found.End != f.Offsets().End) {
		f.t.Fatalf("a check finds the end %d, not %d, and %+v", found.End, f.Offsets().End, found.Faults)
	}
	m.recovered(f)
}

func TestGarbledPagesLoseNothingSynced(t *testing.T) {
	for name, w := range garblingWorkloads() {
		t.Run(name, func(t *testing.T) { garbleEverywhere(t, w, 1, w.rounds, 5) })
	}
}

// garbleRepeatedly goes through many power cuts and failed operations on one disk.
func garbleRepeatedly(t *testing.T, w garblingWorkload, seed uint64, rounds int) {
	f, m, rng := w.start(t), &model{}, seeded(seed)
	for range rounds {
		disk := f.disk
		fault := func() error { disk.Kill(); return nil }
		if rng.IntN(3) == 0 {
			fault = func() error { return syscall.EIO }
		}
		happened := atOperation(disk, rng.IntN(60), fault)
		if err := w.run(f, m, rng, 3); !happened() {
			f.must(err)
		}
		if disk = disk.Kill(); rng.IntN(3) > 0 {
			disk = garble(disk, rng)
		}
		f.must(f.openOn(disk))
		f.epoch++
		m = m.recovered(f)
	}
}

func TestGarbledPagesAfterGarbledPages(t *testing.T) {
	for name, w := range garblingWorkloads() {
		for seed := range uint64(3) {
			t.Run(fmt.Sprint(name, " seed ", seed), func(t *testing.T) { garbleRepeatedly(t, w, seed, 15) })
		}
	}
}

func TestJournalRestoresDamageToItsRecordsAfterACrash(t *testing.T) {
	f, m, rng := newFixture(t, segmentsOf(1500)), &model{}, seeded(6)
	for range 20 {
		m.batches = append(m.batches, m.nextBatch(rng, testMillis))
		f.add(m.batches[len(m.batches)-1])
		f.acknowledge()
	}
	for name, harm := range map[string]func(*memfs.FS){
		"a flipped bit":       func(disk *memfs.FS) { f.flip(disk, f.segmentPath(0), 700) },
		"a missing segment":   func(disk *memfs.FS) { f.must(disk.Remove(f.segmentPath(0))) },
		"a missing directory": func(disk *memfs.FS) { f.must(disk.RemoveAll(f.directory())) },
	} {
		t.Run(name, func(t *testing.T) {
			disk, next := f.disk.Kill(), successor(t, f)
			harm(disk)
			next.must(next.openOn(disk))
			m.compare(next)
		})
	}
}

func TestEntriesWaitForADirectoryThatIsAway(t *testing.T) {
	f := newFixture(t, testConfig())
	f.fill(2)
	f.restart()
	f.fill(3)
	f.acknowledge()
	directory, disk := f.directory(), f.disk.PowerCut(nil)
	f.must(disk.Rename(directory, "away"))
	for range 2 {
		equal(t, "damage", isDamage(f.openOn(disk)), true)
		f.must(errors.Join(f.dir.Journal().Trim(), f.dir.Close()))
		disk = disk.PowerCut(nil)
	}
	f.must(disk.Rename("away", directory))
	f.must(f.openOn(disk))
	equal(t, "batches", len(f.all()), 5)
}

func TestEntriesOutliveAFailedSyncOfTheirSegment(t *testing.T) {
	f := newFixture(t, testConfig())
	f.fill(3)
	f.acknowledge()
	f.disk.Intercept(func(op memfs.Op) error {
		if op.Kind == memfs.Sync && IsSegment(op.Path) {
			return syscall.EIO
		}
		return nil
	})
	equal(t, "the log has failed", errors.Is(f.trimJournal(), syscall.EIO), true)
	f.must(f.dir.Journal().Trim())
	f.cutPower()
	equal(t, "batches", len(f.all()), 3)
}

func TestSyncWithoutRoomForTheJournalEndsTheSegment(t *testing.T) {
	f := newFixture(t, testConfig())
	f.disk.Intercept(func(op memfs.Op) error {
		if op.Kind == memfs.Write && journal.IsFile(op.Path) {
			return syscall.ENOSPC
		}
		return nil
	})
	f.fill(2)
	f.acknowledge()
	f.fill(1)
	equal(t, "segments", len(f.files(segmentSuffix)), 2)
	f.must(f.openOn(f.disk.GarblingPowerCut(seeded(1), vfs.BlockBytes)))
	equal(t, "the synced batches are kept", len(f.all()) >= 2, true)
}
