package vfs

import (
	"container/list"
	"errors"
	"io/fs"
	"path/filepath"
	"sync"
	"sync/atomic"
)

// ErrInUse reports an attempt to rename or remove a file that is open.
var ErrInUse = errors.New("the file is open")

// Cache is an FS that limits the number of open file descriptors. Its Files keep a descriptor only
// while they are in recent use, and reopen it when needed. The number of descriptors is at most the
// limit plus the operations in flight.
//
// A written file is synced before its descriptor is closed, because a write error is reported only to
// descriptors that were open when it happened. A failed sync fails every later write and sync of that
// File.
//
// Callers open files while they hold their own locks, and should not wait there for another file's
// sync. So a cache miss evicts a clean file, and writers call LimitDirtyFiles to make sure that one
// exists.
type Cache struct {
	FS
	maxOpen int
	// dirtyFiles counts the files that are written and not synced.
	dirtyFiles atomic.Int32
	// sends counts the calls of SendTo that hold a descriptor.
	sends atomic.Int32

	// mu is locked before a file's mutex, and only on a cache miss.
	mu sync.Mutex
	// open holds the files that have a descriptor, in eviction order.
	open list.List
	// handles counts the unclosed Files of each path.
	handles map[string]int
}

// NewCache returns a cache of at most maxOpen of fs's descriptors.
func NewCache(fs FS, maxOpen int) *Cache {
	return &Cache{FS: fs, maxOpen: max(maxOpen, 1), handles: map[string]int{}}
}

// Create implements FS.
func (c *Cache) Create(path string) (File, error) { return c.newFile(path, c.FS.Create) }

// Open implements FS.
func (c *Cache) Open(path string) (File, error) { return c.newFile(path, c.FS.Open) }

// Rename implements FS. It refuses an open file on every platform, because that
// File would later reopen the wrong path.
func (c *Cache) Rename(oldPath, newPath string) error {
	if err := errors.Join(c.checkClosed("rename", oldPath), c.checkClosed("rename", newPath)); err != nil {
		return err
	}
	return c.FS.Rename(oldPath, newPath)
}

// Remove implements FS, and refuses an open file as Rename does.
func (c *Cache) Remove(path string) error {
	if err := c.checkClosed("remove", path); err != nil {
		return err
	}
	return c.FS.Remove(path)
}

// Descriptors returns how many descriptors are cached.
func (c *Cache) Descriptors() int {
	c.mu.Lock()
	defer c.mu.Unlock()
	return c.open.Len()
}

// CloseIdle closes the descriptors that have not been used since its last call.
func (c *Cache) CloseIdle() {
	for _, file := range c.oldest(c.Descriptors(), (*cachedFile).wasIdle) {
		file.clean()
		c.mu.Lock()
		isVictim := c.take(file)
		c.mu.Unlock()
		if isVictim {
			file.evict()
		}
	}
}

// LimitDirtyFiles syncs files while more than three quarters of the limit are dirty. Call it
// before a write, without holding a lock that others need.
func (c *Cache) LimitDirtyFiles() {
	for int(c.dirtyFiles.Load()) > c.maxOpen-c.maxOpen/4 {
		if !c.cleanOne() {
			return
		}
	}
}

// cleanOne syncs the idle dirty file that is next to be evicted, if there is one.
func (c *Cache) cleanOne() bool {
	found := c.oldest(1, (*cachedFile).isIdleAndDirty)
	for _, file := range found {
		file.clean()
	}
	return len(found) > 0
}

// oldest returns up to count cached files that pass a test.
func (c *Cache) oldest(count int, test func(*cachedFile) bool) (files []*cachedFile) {
	c.mu.Lock()
	defer c.mu.Unlock()
	for element := c.open.Front(); element != nil && len(files) < count; element = element.Next() {
		if file := element.Value.(*cachedFile); test(file) {
			files = append(files, file)
		}
	}
	return files
}

func (c *Cache) checkClosed(operation, path string) error {
	c.mu.Lock()
	defer c.mu.Unlock()
	if c.handles[filepath.Clean(path)] > 0 {
		return &fs.PathError{Op: operation, Path: path, Err: ErrInUse}
	}
	return nil
}

func (c *Cache) newFile(path string, open func(string) (File, error)) (File, error) {
	descriptor, err := c.openDescriptor(path, open)
	if err != nil {
		return nil, err
	}
	file := &cachedFile{cache: c, path: filepath.Clean(path), descriptor: descriptor, recent: true}
	file.changed.L = &file.mu
	c.mu.Lock()
	defer c.mu.Unlock()
	c.handles[file.path]++
	file.element = c.open.PushBack(file)
	return file, nil
}

// makeRoom evicts until one more descriptor fits. If all are busy it lets the
// caller exceed the limit, since waiting could mean waiting for a slow client.
func (c *Cache) makeRoom() {
	for evicted := true; evicted; {
		evicted = c.evictBeyond(c.maxOpen - 1)
	}
}

// evictBeyond evicts one idle file if more than keep are cached, and reports whether it
// did. It syncs one only if none is clean.
func (c *Cache) evictBeyond(keep int) bool {
	for {
		c.mu.Lock()
		isOver := c.open.Len() > keep
		var victim *cachedFile
		if isOver {
			victim = c.takeVictim()
		}
		c.mu.Unlock()
		if victim != nil {
			victim.evict()
			return true
		}
		if !isOver || !c.cleanOne() {
			return false
		}
	}
}

// takeVictim finds a clean idle file, giving a second chance to those used since they
// were last looked at. This approximates least-recently-used order without a shared
// lock on a hit. The caller holds c.mu, and must evict the victim.
func (c *Cache) takeVictim() *cachedFile {
	for range 2 * c.open.Len() {
		file := c.open.Front().Value.(*cachedFile)
		if file.wasIdle() && c.take(file) {
			return file
		}
		c.open.MoveToBack(file.element)
	}
	return nil
}

// take removes a file from the cache if it is clean and idle. The caller holds c.mu, and must then evict it.
func (c *Cache) take(file *cachedFile) bool {
	isTaken := file.beginEviction()
	if isTaken {
		c.open.Remove(file.element)
	}
	return isTaken
}

func (c *Cache) reopened(file *cachedFile) {
	c.mu.Lock()
	defer c.mu.Unlock()
	file.element = c.open.PushBack(file)
}

func (c *Cache) forget(file *cachedFile) {
	c.mu.Lock()
	defer c.mu.Unlock()
	c.open.Remove(file.element) // Does nothing if the file was evicted.
	c.handles[file.path]--
	if c.handles[file.path] == 0 {
		delete(c.handles, file.path)
	}
}
