package space

import (
	"errors"
	"io/fs"
	"sync"

	"github.com/minnow/minnow/internal/platform/vfs"
)

const (
	reserveBytes = 4 << 20
	// lastReserveBytes is the part that coordinators may not have.
	lastReserveBytes = 2 << 20
	// pieceBytes is the least that is given up at a time. What a write leaves of a
	// piece, another program may take.
	pieceBytes = 32 << 10
)

// reserve is a file that only takes up space. It is made when the first record is
// admitted, and is never read: its size is all that matters.
type reserve struct {
	guard *Limiter

	mu      sync.Mutex
	isKnown bool
	size    int64
	// isImpossible is set for a file system whose files are not Allocators.
	isImpossible bool
}

// missing returns how much a refill would take.
func (r *reserve) missing() int64 {
	r.mu.Lock()
	defer r.mu.Unlock()
	if r.isImpossible {
		return 0
	}
	return max(0, reserveBytes-r.currentSize())
}

func (r *reserve) currentSize() int64 {
	if !r.isKnown {
		r.size, r.isKnown = sizeOf(r.guard.options.FS, r.guard.options.ReservePath), true
	}
	return r.size
}

// refill brings the reserve to its full size if it can, and returns its growth.
func (r *reserve) refill() int64 {
	grown := r.allocate()
	// A reserve that a power cut takes is only one that must be made again.
	if options := r.guard.options; grown > 0 {
		if file, err := options.FS.Open(options.ReservePath); err == nil {
			_ = errors.Join(file.Sync(), file.Close(), options.FS.SyncDir(options.Path))
		}
	}
	return grown
}

func (r *reserve) allocate() int64 {
	r.mu.Lock()
	defer r.mu.Unlock()
	before := r.currentSize()
	if r.isImpossible || before >= reserveBytes {
		return 0
	}
	r.resize(func(file vfs.File) error {
		allocator, ok := file.(vfs.Allocator)
		if r.isImpossible = !ok; r.isImpossible {
			return nil
		}
		return allocator.Allocate(before, reserveBytes-before)
	})
	if r.isImpossible && r.size == 0 {
		_ = r.guard.options.FS.Remove(r.guard.options.ReservePath) // An empty one does no harm.
	}
	return r.size - before
}

// spend gives up at least bytes, or all that is above floor, and reports whether
// that was anything.
func (r *reserve) spend(bytes, floor int64) bool {
	r.guard.ceiling.Store(closed) // It is not for producers.
	r.mu.Lock()
	defer r.mu.Unlock()
	before := r.currentSize()
	if before <= floor {
		return false
	}
	r.resize(func(file vfs.File) error { return file.Truncate(max(floor, before-vfs.Blocks(bytes)-pieceBytes)) })
	return r.size < before
}

// resize runs change on the file and takes in its new size. A failure leaves the
// reserve as it is, and the next need tries again.
func (r *reserve) resize(change func(vfs.File) error) {
	files, path := r.guard.options.FS, r.guard.options.ReservePath
	file, err := files.Open(path)
	if errors.Is(err, fs.ErrNotExist) {
		file, err = files.Create(path)
	}
	if err != nil {
		return
	}
	_ = change(file)
	if size, err := file.Size(); err == nil {
		r.guard.used.Add(vfs.Blocks(size) - r.size)
		r.size = vfs.Blocks(size)
	}
	_ = file.Close()
}
