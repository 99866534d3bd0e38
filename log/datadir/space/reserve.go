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
	// pieceBytes is the least that is freed at a time. It is small because another program may take
	// whatever the write does not use.
	pieceBytes = 32 << 10
)

// reserve is a file that only takes up space. It is made when the first record is
// admitted, and is never read: its size is all that matters.
type reserve struct {
	limiter *Limiter

	mu      sync.Mutex
	isKnown bool
	size    int64
	// isUnsupported is set for a file system whose files are not Allocators.
	isUnsupported bool
}

// missing returns how much a refill would take.
func (r *reserve) missing() int64 {
	r.mu.Lock()
	defer r.mu.Unlock()
	if r.isUnsupported {
		return 0
	}
	return max(0, reserveBytes-r.currentSize())
}

func (r *reserve) currentSize() int64 {
	if !r.isKnown {
		r.size, r.isKnown = sizeOf(r.limiter.options.FS, r.limiter.options.ReservePath), true
	}
	return r.size
}

// refill brings the reserve to its full size if it can, and returns its growth.
func (r *reserve) refill() int64 {
	grown := r.allocate()
	// Errors are ignored: a reserve that is lost in a power cut is simply allocated again.
	if options := r.limiter.options; grown > 0 {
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
	if r.isUnsupported || before >= reserveBytes {
		return 0
	}
	r.resize(func(file vfs.File) error {
		allocator, ok := file.(vfs.Allocator)
		r.isUnsupported = !ok
		if r.isUnsupported {
			return nil
		}
		return allocator.Allocate(before, reserveBytes-before)
	})
	if r.isUnsupported && r.size == 0 {
		_ = r.limiter.options.FS.Remove(r.limiter.options.ReservePath) // An empty one does no harm.
	}
	return r.size - before
}

// spend gives up at least bytes, or all that is above floor, and reports whether
// that was anything.
func (r *reserve) spend(bytes, floor int64) bool {
	r.limiter.ceiling.Store(noCredit) // Producers must not use the space that was freed.
	r.mu.Lock()
	defer r.mu.Unlock()
	before := r.currentSize()
	if before <= floor {
		return false
	}
	r.resize(func(file vfs.File) error { return file.Truncate(max(floor, before-vfs.Blocks(bytes)-pieceBytes)) })
	return r.size < before
}

// resize calls change on the file, and records its new size. After a failure the reserve is unchanged,
// and a later call tries again.
func (r *reserve) resize(change func(vfs.File) error) {
	files, path := r.limiter.options.FS, r.limiter.options.ReservePath
	file, err := files.Open(path)
	if errors.Is(err, fs.ErrNotExist) {
		file, err = files.Create(path)
	}
	if err != nil {
		return
	}
	_ = change(file)
	if size, err := file.Size(); err == nil {
		r.limiter.used.Add(vfs.Blocks(size) - r.size)
		r.size = vfs.Blocks(size)
	}
	_ = file.Close()
}
