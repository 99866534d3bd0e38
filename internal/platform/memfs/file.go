package memfs

import (
	"io"
	"io/fs"
	"slices"

	"github.com/minnow/minnow/internal/platform/vfs"
)

// maxFileBytes keeps a write at a wrong, huge offset from exhausting memory.
const maxFileBytes = 1 << 30

// file is an open handle, guarded by its FS's mutex.
type file struct {
	fs        *FS
	path      string
	node      *inode
	closed    bool
	holdsLock bool
}

func (m *FS) newFile(path string, target *inode) *file {
	target.handles++
	return &file{fs: m, path: path, node: target}
}

// ifOpen makes action fail once the file is closed.
func (f *file) ifOpen(action func() error) func() error {
	return func() error {
		if f.closed {
			return fs.ErrClosed
		}
		return action()
	}
}

func (f *file) ReadAt(data []byte, offset int64) (n int, err error) {
	f.fs.waitWhileHung(Read)
	err = f.fs.locked("read", f.path, f.ifOpen(func() error {
		if offset < 0 {
			return fs.ErrInvalid
		}
		n = copy(data, f.node.data[min(offset, int64(len(f.node.data))):])
		return nil
	}))
	if err == nil && n < len(data) {
		err = io.EOF
	}
	return n, err
}

func (f *file) WriteAt(data []byte, offset int64) (n int, err error) {
	err = f.fs.mutate(Write, f.path, f.ifOpen(func() error {
		if offset < 0 || offset > maxFileBytes {
			return fs.ErrInvalid
		}
		data, err := f.fitting(data, offset)
		n = len(data)
		if n > 0 {
			f.node.edit(edit{offset: int(offset), data: slices.Clone(data)})
		}
		return err
	}))
	return n, err
}

func (f *file) Truncate(size int64) error {
	return f.fs.mutate(Truncate, f.path, f.ifOpen(func() error {
		if size < 0 || size > maxFileBytes {
			return fs.ErrInvalid
		}
		f.node.edit(edit{offset: int(size), truncate: true})
		return nil
	}))
}

func (f *file) Sync() error {
	err := f.fs.mutate(Sync, f.path, f.ifOpen(func() error {
		f.fs.syncedBytes += int64(len(f.node.dirtyUnits(vfs.BlockBytes))) * vfs.BlockBytes
		f.node.syncData()
		return nil
	}))
	if err != nil {
		f.fs.mu.Lock()
		defer f.fs.mu.Unlock()
		if !f.closed && !f.fs.crashed {
			f.node.edits = nil
		}
	}
	return err
}

func (f *file) SendTo(w io.Writer, offset, length int64) error {
	return vfs.CopyRange(w, f, offset, length)
}

func (f *file) Size() (size int64, err error) {
	err = f.fs.locked("stat", f.path, f.ifOpen(func() error {
		size = int64(len(f.node.data))
		return nil
	}))
	return size, err
}

func (f *file) Close() error {
	return f.fs.locked("close", f.path, f.ifOpen(func() error {
		f.closed = true
		f.node.handles--
		f.node.locked = f.node.locked && !f.holdsLock
		return nil
	}))
}
