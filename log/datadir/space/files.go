package space

import (
	"errors"
	"io/fs"
	"sync"
	"syscall"

	"github.com/minnow/minnow/internal/platform/vfs"
)

// Files returns the file system through which the directory must be written. It
// counts what the files take. A segment that would pass the budget gets ENOSPC,
// as at the end of the volume; any other write draws on the reserve.
//
// One File at a time may change the size of a file.
func (g *Limiter) Files() vfs.FS { return meteredFS{g.options.FS, g} }

type meteredFS struct {
	vfs.FS
	limiter *Limiter
}

// retryWithReserve repeats an operation that finds the disk full, freeing part of the reserve each
// time.
func (g *Limiter) retryWithReserve(bytes int64, operation func() error) error {
	for {
		if err := operation(); !vfs.IsNoSpace(err) || !g.UseLastReserve(bytes) {
			return err
		}
	}
}

// sizeOf returns the space that a file takes, which is none if it is missing.
func sizeOf(files vfs.FS, path string) int64 {
	file, err := files.Open(path)
	if err != nil {
		return 0
	}
	defer file.Close()
	size, _ := file.Size()
	return vfs.Blocks(size)
}

func (m meteredFS) Create(path string) (vfs.File, error) {
	replaced := sizeOf(m.FS, path)
	var file vfs.File
	err := m.limiter.retryWithReserve(vfs.BlockBytes, func() (err error) {
		file, err = m.FS.Create(path)
		return err
	})
	if err != nil {
		return nil, err
	}
	m.limiter.Charge(-replaced)
	return &meteredFile{File: file, limiter: m.limiter, holdsRecords: m.limiter.options.HoldsRecords(path), isKnown: true}, nil
}

func (m meteredFS) Open(path string) (vfs.File, error) {
	file, err := m.FS.Open(path)
	if err != nil {
		return nil, err
	}
	return &meteredFile{File: file, limiter: m.limiter, holdsRecords: m.limiter.options.HoldsRecords(path)}, nil
}

func (m meteredFS) Rename(oldPath, newPath string) error {
	replaced := sizeOf(m.FS, newPath)
	err := m.limiter.retryWithReserve(vfs.BlockBytes, func() error { return m.FS.Rename(oldPath, newPath) })
	if err == nil {
		m.limiter.Charge(-replaced)
	}
	return err
}

func (m meteredFS) Remove(path string) error {
	size := sizeOf(m.FS, path)
	err := m.FS.Remove(path)
	if err == nil {
		m.limiter.Charge(-size)
	}
	return err
}

func (m meteredFS) RemoveAll(path string) error {
	before := m.treeBytes(path)
	err := m.FS.RemoveAll(path)
	m.limiter.Charge(m.treeBytes(path) - before)
	return err
}

func (m meteredFS) MkdirAll(path string) error {
	_, missing := m.Space(path)
	err := m.limiter.retryWithReserve(vfs.BlockBytes, func() error { return m.FS.MkdirAll(path) })
	if err == nil && errors.Is(missing, fs.ErrNotExist) {
		m.limiter.Charge(vfs.BlockBytes)
	}
	return err
}

func (m meteredFS) treeBytes(path string) int64 {
	size, err := vfs.TreeBytes(m.FS, path)
	if err != nil {
		return sizeOf(m.FS, path)
	}
	return size
}

type meteredFile struct {
	vfs.File
	limiter      *Limiter
	holdsRecords bool

	mu sync.Mutex
	// taken is the space that has been charged, once isKnown.
	taken   int64
	isKnown bool
}

func (f *meteredFile) WriteAt(data []byte, offset int64) (n int, err error) {
	f.mu.Lock()
	defer f.mu.Unlock()
	if err := f.grow(offset + int64(len(data))); err != nil {
		return 0, err
	}
	if f.holdsRecords {
		n, err = f.File.WriteAt(data, offset)
	} else {
		err = f.limiter.retryWithReserve(int64(len(data)), func() (err error) {
			n, err = f.File.WriteAt(data, offset)
			return err
		})
	}
	if err != nil {
		f.limiter.ceiling.Store(noCredit)
		f.recount()
	}
	return n, err
}

func (f *meteredFile) Truncate(size int64) error {
	f.mu.Lock()
	defer f.mu.Unlock()
	if err := f.grow(size); err != nil {
		return err
	}
	defer f.recount()
	return f.File.Truncate(size)
}

// grow charges for the file's growth up to end, before the write.
func (f *meteredFile) grow(end int64) error {
	if !f.isKnown {
		size, err := f.Size()
		if err != nil {
			return err
		}
		f.taken, f.isKnown = vfs.Blocks(size), true
	}
	more := vfs.Blocks(end) - f.taken
	switch g := f.limiter; {
	case more <= 0:
		return nil
	case !f.holdsRecords:
		g.Charge(more)
	case g.used.Add(more) > g.limit.Load():
		g.used.Add(-more)
		g.ceiling.Store(noCredit)
		return &fs.PathError{Op: "stay within the disk budget in", Path: g.options.Path, Err: syscall.ENOSPC}
	}
	f.taken += more
	return nil
}

// recount corrects the charge to the size that the file has.
func (f *meteredFile) recount() {
	if size, err := f.Size(); err == nil {
		f.limiter.used.Add(vfs.Blocks(size) - f.taken)
		f.taken = vfs.Blocks(size)
	}
}
