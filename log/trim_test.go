package log

import (
	"errors"
	"path/filepath"
	"sync/atomic"
	"testing"
	"testing/synctest"
	"time"

	"github.com/minnow/minnow/internal/platform/memfs"
	"github.com/minnow/minnow/log/datadir"
	"github.com/minnow/minnow/log/journal"
	"github.com/minnow/minnow/protocol"
)

// hookedManifest calls beforePut ahead of each Put.
type hookedManifest struct {
	Manifest
	beforePut func(datadir.Bounds)
}

func (m hookedManifest) Put(key protocol.TopicIDPartition, bounds datadir.Bounds) {
	m.beforePut(bounds)
	m.Manifest.Put(key, bounds)
}

// afterCheckpointRename calls action once, before the directory of the next checkpoint is synced.
func afterCheckpointRename(disk *memfs.FS, action func()) {
	isRenamed := false
	disk.Intercept(func(op memfs.Op) error {
		if isRenamed && op.Kind == memfs.SyncDir {
			disk.Intercept(nil)
			action()
		} else if op.Kind == memfs.Rename && filepath.Base(filepath.Dir(op.Path)) == directoryName(testKey()) {
			isRenamed = true
		}
		return nil
	})
}

func TestTrimDuringAResetLeavesNothingOfTheOldLog(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		f := newFixture(t, testConfig())
		f.fill(3)
		f.acknowledge()
		resume, trimmed, reset := make(chan struct{}), make(chan error), make(chan error)
		afterCheckpointRename(f.disk, func() {
			// The trim stalls when its sync of the old log is nearly done.
			f.manifest = hookedManifest{f.manifest, func(bounds datadir.Bounds) {
				if bounds.Synced == 3 {
					<-resume
				}
			}}
			go func() { trimmed <- f.dir.Journal().Trim() }()
			<-time.After(time.Second)
		})
		go func() { reset <- f.ResetTo(1) }()
		<-time.After(time.Minute)
		close(resume)
		f.must(errors.Join(<-trimmed, <-reset))
		equal(t, "the synced offset", f.Offsets().Synced, 1)

		f.fill(2)
		f.acknowledge()
		f.cutPower()
		equalSlices(t, "batches", baseOffsets(f.all()), []int64{1, 2})
	})
}

func TestTrimWaitsForARecovery(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		f := newFixtureWithoutJournal(t, testConfig())
		f.fill(3)
		disk := f.stop()
		dir, err := datadir.Open(disk, "data", datadir.OpenOptions{NodeID: 1, MetadataInMemory: true})
		f.must(err)
		dir.Journal().Enable(journal.Options{FileBytes: 64 << 10, HasRoom: func(int64) bool { return true }, OnFull: func() {}})

		// By its first Put, the recovery has copied the last page into the journal.
		trimmed := make(chan error, 1)
		var isTrimming atomic.Bool
		manifest := hookedManifest{dir.Manifest(), func(datadir.Bounds) {
			if isTrimming.Swap(true) {
				return
			}
			go func() { trimmed <- dir.Journal().Trim() }()
			synctest.Wait()
			equal(t, "trims that have used the log before it is open", len(trimmed), 0)
		}}
		_, err = Open(Options{
			FS: disk, Root: dir.PartitionsPath(), Topic: "orders", Key: testKey(), Manifest: manifest, Journal: dir.Journal(), Config: f.topic,
		})
		f.must(errors.Join(err, <-trimmed))
	})
}

func TestTrimAfterAKillDuringACheckpointKeepsTheLastPage(t *testing.T) {
	for seed := range uint64(20) {
		f := newFixture(t, testConfig())
		f.fill(3)
		f.acknowledge()
		var killed *memfs.FS
		afterCheckpointRename(f.disk, func() { killed = f.disk.Kill() })
		equal(t, "the checkpoint is interrupted", f.Checkpoint() != nil, true)
		f.must(f.openOn(killed))
		f.must(f.trimJournal())
		f.fill(1)
		f.must(f.openOn(f.disk.GarblingPowerCut(seeded(seed), journal.PageBytes)))
		equal(t, "the synced batches are kept", len(f.all()) >= 3, true)
	}
}
