package vfs_test

import (
	"errors"
	"io"
	"math/rand/v2"
	"strconv"
	"sync"
	"testing"
	"testing/synctest"

	"github.com/minnow/minnow/internal/platform/memfs"
	"github.com/minnow/minnow/internal/platform/vfs"
)

func newCachedDisk(t *testing.T, maxOpen int) (disk, *vfs.Cache, *memfs.FS) {
	memory := memfs.New()
	cache := vfs.NewCache(memory, maxOpen)
	return disk{FS: cache, t: t, root: "."}, cache, memory
}

func wantDescriptors(t *testing.T, cache *vfs.Cache, want int) {
	t.Helper()
	if got := cache.Descriptors(); got != want {
		t.Fatalf("%d descriptors are cached, want %d", got, want)
	}
}

func TestEvictionSyncsAWrittenFile(t *testing.T) {
	d, cache, memory := newCachedDisk(t, 1)
	d.create("evicted", "kept")
	d.create("cached", "lost")
	wantDescriptors(t, cache, 1)
	check(t, d.SyncDir("."))
	d.FS = memory.PowerCut(nil)
	d.wantContents("evicted", "kept")
	d.wantContents("cached", "")
}

func TestFailedSyncSticks(t *testing.T) {
	failure := errors.New("bad sector")
	for name, cause := range map[string]func(disk, vfs.File){
		"asked for":   func(_ disk, file vfs.File) { wantError(t, file.Sync(), failure) },
		"on eviction": func(d disk, _ vfs.File) { d.create("b", "") },
	} {
		t.Run(name, func(t *testing.T) {
			d, _, memory := newCachedDisk(t, 1)
			file := d.create("a", "x")
			memory.Intercept(func(op memfs.Op) error {
				if op.Kind == memfs.Sync {
					memory.Intercept(nil)
					return failure
				}
				return nil
			})
			cause(d, file)
			d.create("c", "")
			wantError(t, file.Sync(), failure)
			wantError(t, errorOf(file.WriteAt([]byte("y"), 0)), failure)
			check(t, file.SendTo(io.Discard, 0, 1))
		})
	}
}

func TestOpenFileKeepsItsNameWhileEvicted(t *testing.T) {
	d, _, _ := newCachedDisk(t, 1)
	file := d.create("a", "x")
	check(t, d.create("b", "").Close())
	for _, err := range []error{d.Remove("a"), d.Rename("a", "c"), d.Rename("b", "./a")} {
		wantError(t, err, vfs.ErrInUse)
	}
	check(t, file.Close())
	check(t, d.Remove("a"))
}

func TestCloseIdleSparesFilesInUse(t *testing.T) {
	d, cache, _ := newCachedDisk(t, 10)
	busy := d.create("busy", "x")
	d.create("idle", "y")
	cache.CloseIdle()
	wantDescriptors(t, cache, 2)
	check(t, errorOf(busy.Size()))
	cache.CloseIdle()
	wantDescriptors(t, cache, 1)
	cache.CloseIdle()
	wantDescriptors(t, cache, 0)
	check(t, busy.SendTo(io.Discard, 0, 1))
}

func TestStalledSendBlocksNobody(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		d, _, memory := newCachedDisk(t, 1)
		file := d.create("a", "xyz")
		reader, writer := io.Pipe()
		result := make(chan error, 1)
		go func() { result <- file.SendTo(writer, 0, 3) }()
		synctest.Wait()

		check(t, d.create("b", "").Sync())
		check(t, file.Sync())
		check(t, file.Close())
		wantError(t, memory.Remove("a"), vfs.ErrInUse)
		check(t, errorOf(io.ReadFull(reader, make([]byte, 3))))
		check(t, <-result)
		check(t, memory.Remove("a"))
	})
}

func TestStalledSendsLeaveDescriptorsForOthers(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		const maxOpen, readers = 4, 20
		d, cache, _ := newCachedDisk(t, maxOpen)
		var pipes []io.Reader
		for i := range readers {
			file := d.create(strconv.Itoa(i), "xyz")
			reader, writer := io.Pipe()
			pipes = append(pipes, reader)
			go func() { _ = writer.CloseWithError(file.SendTo(writer, 0, 3)) }()
			synctest.Wait()
		}
		wantDescriptors(t, cache, maxOpen)
		for _, pipe := range pipes {
			if got, err := io.ReadAll(pipe); err != nil || string(got) != "xyz" {
				t.Errorf("read %q, %v", got, err)
			}
		}
	})
}

func TestAMissSyncsNothingIfWritersKeepSomeFilesClean(t *testing.T) {
	d, cache, memory := newCachedDisk(t, 8)
	isLocked, syncs := false, 0
	memory.Intercept(func(op memfs.Op) error {
		if op.Kind == memfs.Sync {
			if syncs++; isLocked {
				t.Error("a file was synced on a miss")
			}
		}
		return nil
	})
	for i := range 100 {
		cache.LimitDirtyFiles()
		isLocked = true
		d.create(strconv.Itoa(i), "x")
		isLocked = false
	}
	if wantDescriptors(t, cache, 8); syncs < 92 {
		t.Errorf("92 files were evicted after %d syncs", syncs)
	}
}

func TestManyGoroutinesShareFewDescriptors(t *testing.T) {
	const fileCount, workers, maxOpen = 12, 6, 3
	d, cache, memory := newCachedDisk(t, maxOpen)
	var files []vfs.File
	for i := range fileCount {
		files = append(files, d.create(strconv.Itoa(i), "......"))
	}
	var group sync.WaitGroup
	for worker := range int64(workers) {
		group.Go(func() {
			rng := rand.New(rand.NewPCG(1, uint64(worker)))
			for round := range 2000 {
				file, got := files[rng.IntN(fileCount)], []byte{0}
				err := errors.Join(errorOf(file.WriteAt([]byte{byte(round)}, worker)), errorOf(file.ReadAt(got, worker)))
				if round%7 == 0 {
					err = errors.Join(err, file.Sync())
					cache.CloseIdle()
				}
				if open := cache.Descriptors(); err != nil || got[0] != byte(round) || open > maxOpen+workers {
					t.Errorf("round %d read %d with %d descriptors: %v", round, got[0], open, err)
					return
				}
			}
		})
	}
	group.Wait()
	for i, file := range files {
		check(t, file.Close())
		check(t, memory.Remove(strconv.Itoa(i))) // Fails if a descriptor leaked.
	}
	wantDescriptors(t, cache, 0)
}
