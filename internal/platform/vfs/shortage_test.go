package vfs_test

import (
	"io/fs"
	"strconv"
	"sync/atomic"
	"syscall"
	"testing"
	"testing/synctest"

	"github.com/minnow/minnow/internal/platform/memfs"
	"github.com/minnow/minnow/internal/platform/vfs"
)

// scarceFS is the file system of a process that has few descriptors left.
type scarceFS struct {
	vfs.FS
	free atomic.Int32
}

type scarceFile struct {
	vfs.File
	owner *scarceFS
}

func (s *scarceFS) refusal(path string) error {
	if s.free.Load() == 0 {
		return &fs.PathError{Op: "open", Path: path, Err: syscall.EMFILE}
	}
	return nil
}

func (s *scarceFS) take(path string, open func(string) (vfs.File, error)) (vfs.File, error) {
	if err := s.refusal(path); err != nil {
		return nil, err
	}
	s.free.Add(-1)
	file, err := open(path)
	return scarceFile{File: file, owner: s}, err
}

func (s *scarceFS) Create(path string) (vfs.File, error)  { return s.take(path, s.FS.Create) }
func (s *scarceFS) Open(path string) (vfs.File, error)    { return s.take(path, s.FS.Open) }
func (s *scarceFS) SyncDir(path string) error             { return s.refusal(path) }
func (s *scarceFS) RemoveAll(path string) error           { return s.refusal(path) }
func (s *scarceFS) List(path string) ([]vfs.Entry, error) { return nil, s.refusal(path) }

func (f scarceFile) Close() error {
	f.owner.free.Add(1)
	return f.File.Close()
}

func TestCacheGivesUpItsOwnDescriptorsWhenTheProcessHasNone(t *testing.T) {
	scarce := &scarceFS{FS: memfs.New()}
	scarce.free.Store(1)
	d := disk{FS: vfs.NewCache(scarce, 100), t: t, root: "."}
	first := d.create("first", "kept")
	for i, needsDescriptor := range []func() error{
		func() error { return d.SyncDir(".") },
		func() error { return d.RemoveAll("other") },
		func() error { return errorOf(d.List(".")) },
		first.Sync,
	} {
		d.create(strconv.Itoa(i), "x")
		check(t, needsDescriptor())
	}
	d.wantContents("first", "kept")
}

func TestCacheWaitsForADescriptorButNotForEver(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		scarce := &scarceFS{FS: memfs.New()}
		cache := vfs.NewCache(scarce, 100)
		wantError(t, cache.SyncDir("."), syscall.EMFILE)

		outcome := make(chan error)
		go func() { outcome <- errorOf(cache.Create("a")) }()
		synctest.Wait()
		scarce.free.Store(1)
		check(t, <-outcome)
	})
}
