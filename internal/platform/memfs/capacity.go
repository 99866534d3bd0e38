package memfs

import (
	"syscall"

	"github.com/minnow/minnow/internal/platform/vfs"
)

// unlimitedBytes is the size that a volume reports unless SetCapacity was called.
const unlimitedBytes = 1 << 40

// SetCapacity limits the size of the volume. A write that does not fit is partly done, and fails with
// ENOSPC. Files opened from now on implement vfs.Allocator.
func (m *FS) SetCapacity(bytes int64) {
	m.mu.Lock()
	defer m.mu.Unlock()
	m.capacity = bytes
}

// fitting returns the part of a write that there is room for. The caller holds mu.
func (f *file) fitting(data []byte, offset int64) ([]byte, error) {
	if f.fs.capacity == 0 {
		return data, nil
	}
	room := max(0, f.fs.capacity-f.fs.root.usedBytes()) + int64(len(f.node.data)) - offset
	if room < int64(len(data)) {
		return data[:max(0, room)], syscall.ENOSPC
	}
	return data, nil
}

type allocatingFile struct{ *file }

func (f allocatingFile) Allocate(offset, length int64) error {
	_, err := f.WriteAt(make([]byte, length), offset)
	return err
}

// forCaller wraps the file for Open or Create to return. The caller holds mu.
func (f *file) forCaller() vfs.File {
	if f.fs.capacity > 0 {
		return allocatingFile{f}
	}
	return f
}
