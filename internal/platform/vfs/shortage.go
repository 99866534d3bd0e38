package vfs

import (
	"errors"
	"syscall"
	"time"
)

// A process shares its descriptors with sockets, other brokers and any program that embeds it. Running
// out of descriptors does not mean that the disk has failed, but callers treat every error that way.
// So a Cache retries for a while.
const (
	shortageRetryDelay = 5 * time.Millisecond
	shortageTimeout    = 30 * time.Second
)

// SyncDir implements FS.
func (c *Cache) SyncDir(path string) error {
	return c.withDescriptor(func() error { return c.FS.SyncDir(path) })
}

// RemoveAll implements FS.
func (c *Cache) RemoveAll(path string) error {
	return c.withDescriptor(func() error { return c.FS.RemoveAll(path) })
}

// List implements FS.
func (c *Cache) List(path string) (entries []Entry, err error) {
	err = c.withDescriptor(func() (err error) {
		entries, err = c.FS.List(path)
		return err
	})
	return entries, err
}

// openDescriptor opens a file that is about to be cached.
func (c *Cache) openDescriptor(path string, open func(string) (File, error)) (descriptor File, err error) {
	c.makeRoom()
	err = c.withDescriptor(func() (err error) {
		descriptor, err = open(path)
		return err
	})
	return descriptor, err
}

// withDescriptor retries an operation while it fails with "too many open files". Between attempts it
// closes one of the cache's idle descriptors or, if there is none, waits.
func (c *Cache) withDescriptor(operation func() error) error {
	for waited := time.Duration(0); ; {
		err := operation()
		if waited >= shortageTimeout || !errors.Is(err, syscall.EMFILE) && !errors.Is(err, syscall.ENFILE) {
			return err
		}
		if !c.evictBeyond(0) {
			time.Sleep(shortageRetryDelay)
			waited += shortageRetryDelay
		}
	}
}
