package vfs

import (
	"container/list"
	"io"
	"io/fs"
	"sync"
)

// cachedFile is a Cache's File. Its mutex is never held across I/O.
type cachedFile struct {
	cache   *Cache
	path    string
	element *list.Element // guarded by cache.mu

	mu         sync.Mutex
	changed    sync.Cond // signalled when a reopen, an eviction or a sync ends
	descriptor File      // nil while evicted
	users      int       // operations that are using descriptor
	switching  bool      // descriptor is being opened or evicted
	syncing    bool
	recent     bool // used since the last call of wasIdle
	dirty      bool // written since the last sync began
	closed     bool
	syncErr    error
}

func (f *cachedFile) ReadAt(data []byte, offset int64) (int, error) {
	descriptor, err := f.acquire(false)
	if err != nil {
		return 0, err
	}
	defer f.release(false)
	return descriptor.ReadAt(data, offset)
}

// SendTo holds the descriptor until a possibly slow client has read everything. Once half of the
// cache's descriptors are held that way, it copies through a buffer instead, which needs the
// descriptor only for each read.
func (f *cachedFile) SendTo(w io.Writer, offset, length int64) error {
	if int(f.cache.sends.Add(1)) > (f.cache.maxOpen+1)/2 {
		f.cache.sends.Add(-1)
		return CopyRange(w, f, offset, length)
	}
	defer f.cache.sends.Add(-1)
	descriptor, err := f.acquire(false)
	if err != nil {
		return err
	}
	defer f.release(false)
	return descriptor.SendTo(w, offset, length)
}

func (f *cachedFile) Size() (int64, error) {
	descriptor, err := f.acquire(false)
	if err != nil {
		return 0, err
	}
	defer f.release(false)
	return descriptor.Size()
}

func (f *cachedFile) WriteAt(data []byte, offset int64) (int, error) {
	descriptor, err := f.acquire(true)
	if err != nil {
		return 0, err
	}
	defer f.release(true)
	return descriptor.WriteAt(data, offset)
}

func (f *cachedFile) Truncate(size int64) error {
	descriptor, err := f.acquire(true)
	if err != nil {
		return err
	}
	defer f.release(true)
	return descriptor.Truncate(size)
}

// Sync lets one caller through at a time: the kernel reports a failed write to
// only one of two concurrent syncs, and the other would claim success.
func (f *cachedFile) Sync() error {
	descriptor, err := f.acquire(true)
	if err != nil {
		return err
	}
	defer f.release(false)
	return f.sync(descriptor)
}

// clean syncs the file if it is dirty, without counting as a use. If that fails, the file's next write
// or sync returns the error.
func (f *cachedFile) clean() {
	f.mu.Lock()
	descriptor, isDirty := f.descriptor, f.dirty
	if isDirty {
		f.users++
	}
	f.mu.Unlock()
	if isDirty {
		defer f.release(false)
		_ = f.sync(descriptor)
	}
}

func (f *cachedFile) sync(descriptor File) error {
	f.mu.Lock()
	defer f.mu.Unlock()
	for f.syncing {
		f.changed.Wait()
	}
	f.setDirty(false)
	if f.syncErr != nil {
		return f.syncErr
	}
	f.syncing = true
	f.mu.Unlock()
	err := descriptor.Sync()
	f.mu.Lock()
	f.syncing, f.syncErr = false, err
	f.changed.Broadcast()
	return err
}

// Close does not wait for operations in flight. The last of them closes the descriptor.
func (f *cachedFile) Close() error {
	f.mu.Lock()
	for f.switching {
		f.changed.Wait()
	}
	if f.closed {
		f.mu.Unlock()
		return &fs.PathError{Op: "close", Path: f.path, Err: fs.ErrClosed}
	}
	f.setDirty(false)
	f.closed = true
	descriptor, unused := f.descriptor, f.users == 0
	f.mu.Unlock()

	f.cache.forget(f)
	if descriptor != nil && unused {
		return descriptor.Close()
	}
	return nil
}

// acquire returns the descriptor, which stays open until release.
func (f *cachedFile) acquire(toWrite bool) (File, error) {
	f.mu.Lock()
	defer f.mu.Unlock()
	for f.switching {
		f.changed.Wait()
	}
	if f.closed {
		return nil, &fs.PathError{Op: "use", Path: f.path, Err: fs.ErrClosed}
	}
	if toWrite && f.syncErr != nil {
		return nil, f.syncErr
	}
	if f.descriptor == nil {
		if err := f.reopen(); err != nil {
			return nil, err
		}
	}
	f.users++
	f.recent = true
	return f.descriptor, nil
}

// reopen is called with f.mu held, and releases it while it opens the file.
func (f *cachedFile) reopen() error {
	f.switching = true
	f.mu.Unlock()
	descriptor, err := f.cache.openDescriptor(f.path, f.cache.FS.Open)
	if err == nil {
		f.cache.reopened(f)
	}
	f.mu.Lock()
	f.descriptor, f.switching = descriptor, false
	f.changed.Broadcast()
	return err
}

func (f *cachedFile) release(wrote bool) {
	f.mu.Lock()
	f.users--
	if wrote && !f.closed {
		f.setDirty(true)
	}
	descriptor, last := f.descriptor, f.closed && f.users == 0
	f.mu.Unlock()
	if last {
		_ = descriptor.Close() // Close has already returned, so there is no caller to report an error to.
	}
}

// setDirty is called with f.mu held.
func (f *cachedFile) setDirty(dirty bool) {
	if dirty && !f.dirty {
		f.cache.dirtyFiles.Add(1)
	} else if !dirty && f.dirty {
		f.cache.dirtyFiles.Add(-1)
	}
	f.dirty = dirty
}

// wasIdle reports whether the file has gone unused since the last call.
func (f *cachedFile) wasIdle() bool {
	f.mu.Lock()
	defer f.mu.Unlock()
	wasUsed := f.recent
	f.recent = false
	return !wasUsed
}

func (f *cachedFile) isIdleAndDirty() bool {
	f.mu.Lock()
	defer f.mu.Unlock()
	return f.dirty && f.users == 0
}

// beginEviction reports whether the file is clean and idle, and if so blocks its use until evict has run.
func (f *cachedFile) beginEviction() bool {
	f.mu.Lock()
	defer f.mu.Unlock()
	idle := f.descriptor != nil && !f.dirty && f.users == 0 && !f.switching && !f.closed
	f.switching = f.switching || idle
	return idle
}

func (f *cachedFile) evict() {
	_ = f.descriptor.Close() // The last sync has already reported any error that Close could.
	f.mu.Lock()
	defer f.mu.Unlock()
	f.descriptor, f.switching = nil, false
	f.changed.Broadcast()
}
