// Package vfs is the file system as Minnow uses it: the operating system's, or
// one in memory that can lose power. Nothing is durable until it is synced: a
// file's bytes by File.Sync, and its name by FS.SyncDir on its directory.
//
// Every FS and File is safe for concurrent use. Errors match the sentinels of
// io/fs.
package vfs

import (
	"errors"
	"io"
)

// ErrLocked reports that another process, or another broker in this process,
// holds a lock.
var ErrLocked = errors.New("locked by another broker")

// FS is a file system. Files must be closed before they are renamed or removed,
// as Windows demands.
type FS interface {
	// Create creates a file, or truncates an existing one, and opens it for reading and writing.
	Create(path string) (File, error)
	// Open opens an existing file for reading and writing.
	Open(path string) (File, error)
	// Rename replaces whatever file newPath names.
	Rename(oldPath, newPath string) error
	Remove(path string) error
	RemoveAll(path string) error
	MkdirAll(path string) error
	// List returns a directory's entries, sorted by name.
	List(path string) ([]Entry, error)
	SyncDir(path string) error
	// Lock creates path if need be and locks it until Close or the end of the process.
	Lock(path string) (io.Closer, error)
	// Space describes the volume that holds path.
	Space(path string) (Space, error)
}

// File is an open file. It has no position, so readers and a writer can share it.
type File interface {
	io.ReaderAt
	io.WriterAt
	io.Closer
	// SendTo writes length bytes from offset to w, inside the kernel where w is
	// a socket and the platform allows.
	SendTo(w io.Writer, offset, length int64) error
	Size() (int64, error)
	Truncate(size int64) error
	Sync() error
}

// Entry is one name in a directory.
type Entry struct {
	Name      string
	IsDir     bool
	SizeBytes int64
}

// Space is the size of a volume and the part of it that is free to use.
type Space struct {
	TotalBytes  int64
	UsableBytes int64
}
