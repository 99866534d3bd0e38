package vfs

import (
	"container/list"
	"errors"
	"io/fs"
	"path/filepath"
	"sync"
)

// ErrInUse reports an attempt to rename or remove a file that is open.
var ErrInUse = errors.New("the file is open")

// Cache is an FS whose Files hold a descriptor only while they are in recent
// use, and reopen it when they need it. Descriptors number at most the limit
// plus the operations in flight.
//
// A written file is synced before it gives up its descriptor, since a write
// error is reported only to descriptors that were open when it happened. A
// failed sync fails every later write and sync of that File.
type Cache struct {
	FS
	maxOpen int

	// mu is taken before a file's, and only on a miss.
	mu sync.Mutex
	// open holds the files that have a descriptor, next to be evicted first.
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

// CloseIdle gives up the descriptors that have not been used since its last call.
func (c *Cache) CloseIdle() {
	c.mu.Lock()
	remaining := c.open.Len()
	c.mu.Unlock()
	for remaining > 0 {
		var victim *cachedFile
		c.mu.Lock()
		victim, remaining = c.takeVictim(remaining)
		c.mu.Unlock()
		if victim != nil {
			victim.evict()
		}
	}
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
	file.place = c.open.PushBack(file)
	return file, nil
}

// makeRoom evicts until one more descriptor fits. If all are busy it lets the
// caller exceed the limit, since waiting could mean waiting for a slow client.
func (c *Cache) makeRoom() {
	for evicted := true; evicted; {
		evicted = c.evictBeyond(c.maxOpen - 1)
	}
}

// evictBeyond evicts one idle file if more than keep are cached, and reports
// whether it did.
func (c *Cache) evictBeyond(keep int) bool {
	var victim *cachedFile
	c.mu.Lock()
	if c.open.Len() > keep {
		victim, _ = c.takeVictim(2 * c.open.Len())
	}
	c.mu.Unlock()
	if victim != nil {
		victim.evict()
	}
	return victim != nil
}

// takeVictim looks at up to budget files, giving a second chance to those used
// since they were last looked at. This approximates least-recently-used order
// without a shared lock on a hit. The caller holds c.mu, and must evict the victim.
func (c *Cache) takeVictim(budget int) (victim *cachedFile, remaining int) {
	for ; budget > 0 && c.open.Len() > 0; budget-- {
		file := c.open.Front().Value.(*cachedFile)
		if file.beginEviction() {
			c.open.Remove(file.place)
			return file, budget - 1
		}
		c.open.MoveToBack(file.place)
	}
	return nil, 0
}

func (c *Cache) reopened(file *cachedFile) {
	c.mu.Lock()
	defer c.mu.Unlock()
	file.place = c.open.PushBack(file)
}

func (c *Cache) forget(file *cachedFile) {
	c.mu.Lock()
	defer c.mu.Unlock()
	c.open.Remove(file.place) // Does nothing if the file was evicted.
	if c.handles[file.path]--; c.handles[file.path] == 0 {
		delete(c.handles, file.path)
	}
}
