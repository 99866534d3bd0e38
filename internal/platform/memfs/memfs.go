// Package memfs is a vfs.FS in memory that can lose power, for tests of recovery. It gives only the
// guarantees of POSIX, and has the restrictions of Windows:
//
//   - A file's bytes are safe after File.Sync. Of later writes a power cut keeps
//     none, all, a prefix, or any sectors, with zeros in the gaps.
//   - A name is safe after SyncDir on its directory. Later creations, renames and
//     removals are each kept or lost, in order only where they share a name.
//   - After a failed sync the writes that it covered can still be read, but no
//     later sync saves them, as on Linux.
//   - An open file cannot be renamed, replaced or removed.
//
// It can also be copied (Copy), stop answering (Hang) and damage what was synced
// (FlipBit, TearSector, TearingPowerCut, GarblingPowerCut).
//
// A relative path starts at the root. An FS is safe for concurrent use.
package memfs

import (
	"cmp"
	"errors"
	"io"
	"io/fs"
	"maps"
	"path/filepath"
	"slices"
	"strings"
	"sync"

	"github.com/minnow/minnow/internal/platform/vfs"
)

// ErrCrashed is what every operation returns after PowerCut or Kill.
var ErrCrashed = errors.New("the machine has crashed")

var (
	errIsDirectory  = errors.New("is a directory")
	errNotDirectory = errors.New("not a directory")
	errNotEmpty     = errors.New("directory not empty")
)

// Kind names a mutating operation.
type Kind string

// The kinds of operation. RemoveAll is one Remove for each name, and MkdirAll
// one Mkdir for each missing directory.
const (
	Create   Kind = "create"
	Write    Kind = "write"
	Truncate Kind = "truncate"
	Sync     Kind = "sync"
	Rename   Kind = "rename"
	Remove   Kind = "remove"
	Mkdir    Kind = "mkdir"
	SyncDir  Kind = "syncdir"
	Lock     Kind = "lock"
)

// Op is a mutating operation that is about to happen. For a rename, Path is the new path.
type Op struct {
	Kind Kind
	Path string
}

// FS implements vfs.FS.
type FS struct {
	mu   sync.Mutex
	root *inode
	// unsynced holds the directory operations that a power cut may undo, oldest first.
	unsynced  []directoryOp
	intercept func(Op) error
	hangs     []*hang
	crashed   bool
	// capacity is 0 for a volume that never fills up.
	capacity    int64
	syncedBytes int64
}

// New returns an empty file system.
func New() *FS { return &FS{root: newDirectory()} }

// Intercept sets a hook that is called before each mutating operation, with no lock held. If the hook
// returns an error, the operation fails. The hook may block, or call PowerCut or Kill, and concurrent
// operations call it concurrently. Nil removes the hook.
func (m *FS) Intercept(hook func(op Op) error) {
	m.mu.Lock()
	defer m.mu.Unlock()
	m.intercept = hook
}

// SyncedBytes returns how much the calls of File.Sync have written to the disk, which takes whole blocks.
func (m *FS) SyncedBytes() int64 {
	m.mu.Lock()
	defer m.mu.Unlock()
	return m.syncedBytes
}

// mutate runs the hook, and then action under the lock.
func (m *FS) mutate(kind Kind, path string, action func() error) error {
	m.waitWhileHung(kind)
	m.mu.Lock()
	hook, crashed := m.intercept, m.crashed
	m.mu.Unlock()
	if hook != nil && !crashed {
		if err := hook(Op{Kind: kind, Path: path}); err != nil {
			return &fs.PathError{Op: string(kind), Path: path, Err: err}
		}
	}
	return m.locked(string(kind), path, action)
}

func (m *FS) locked(operation, path string, action func() error) error {
	m.mu.Lock()
	defer m.mu.Unlock()
	err := ErrCrashed
	if !m.crashed {
		err = action()
	}
	if err != nil {
		return &fs.PathError{Op: operation, Path: path, Err: err}
	}
	return nil
}

func (m *FS) find(path string) (*inode, error) {
	current := m.root
	for name := range strings.SplitSeq(filepath.ToSlash(filepath.Clean(path)), "/") {
		if name == "" || name == "." {
			continue
		}
		if !current.isDirectory() {
			return nil, errNotDirectory
		}
		current = current.children[name]
		if current == nil {
			return nil, fs.ErrNotExist
		}
	}
	return current, nil
}

func (m *FS) findDirectory(path string) (*inode, error) {
	directory, err := m.find(path)
	if err == nil && !directory.isDirectory() {
		return nil, errNotDirectory
	}
	return directory, err
}

// findLink returns the directory entry for path. Its target is nil if no file has that name.
func (m *FS) findLink(path string) (link, error) {
	path = filepath.Clean(path)
	directory, err := m.findDirectory(filepath.Dir(path))
	if err != nil {
		return link{}, err
	}
	name := filepath.Base(path)
	return link{entryName{directory, name}, directory.children[name]}, nil
}

func (m *FS) findOrCreateFile(path string) (*inode, error) {
	entry, err := m.findLink(path)
	if err != nil {
		return nil, err
	}
	if entry.target == nil {
		entry.target = &inode{}
		m.relink(entry)
	}
	if entry.target.isDirectory() {
		return nil, errIsDirectory
	}
	return entry.target, nil
}

// Create implements vfs.FS.
func (m *FS) Create(path string) (opened vfs.File, err error) {
	err = m.mutate(Create, path, func() error {
		target, err := m.findOrCreateFile(path)
		if err != nil {
			return err
		}
		if len(target.data) > 0 {
			target.edit(edit{truncate: true})
		}
		opened = m.newFile(path, target).forCaller()
		return nil
	})
	return opened, err
}

// Open implements vfs.FS.
func (m *FS) Open(path string) (opened vfs.File, err error) {
	err = m.locked("open", path, func() error {
		target, err := m.find(path)
		if err != nil {
			return err
		}
		if target.isDirectory() {
			return errIsDirectory
		}
		opened = m.newFile(path, target).forCaller()
		return nil
	})
	return opened, err
}

// Lock implements vfs.FS.
func (m *FS) Lock(path string) (lock io.Closer, err error) {
	err = m.mutate(Lock, path, func() error {
		target, err := m.findOrCreateFile(path)
		if err != nil {
			return err
		}
		if target.locked {
			return vfs.ErrLocked
		}
		holder := m.newFile(path, target)
		target.locked, holder.holdsLock, lock = true, true, holder
		return nil
	})
	return lock, err
}

// Rename implements vfs.FS.
func (m *FS) Rename(oldPath, newPath string) error {
	return m.mutate(Rename, newPath, func() error {
		from, fromErr := m.findLink(oldPath)
		to, toErr := m.findLink(newPath)
		switch {
		case fromErr != nil || toErr != nil:
			return errors.Join(fromErr, toErr)
		case from.target == nil:
			return fs.ErrNotExist
		case to.target != nil && (to.target.isDirectory() || from.target.isDirectory()):
			return fs.ErrExist
		case from.target.inUse() || to.target != nil && to.target.inUse():
			return vfs.ErrInUse
		}
		m.relink(link{from.entryName, nil}, link{to.entryName, from.target})
		return nil
	})
}

// Remove implements vfs.FS.
func (m *FS) Remove(path string) error {
	return m.mutate(Remove, path, func() error {
		entry, err := m.findLink(path)
		switch {
		case err != nil:
			return err
		case entry.target == nil:
			return fs.ErrNotExist
		case len(entry.target.children) > 0:
			return errNotEmpty
		case entry.target.inUse():
			return vfs.ErrInUse
		}
		m.relink(link{entry.entryName, nil})
		return nil
	})
}

// RemoveAll implements vfs.FS.
func (m *FS) RemoveAll(path string) error {
	entries, err := m.List(path)
	if errors.Is(err, fs.ErrNotExist) {
		return nil
	}
	for _, entry := range entries {
		if err := m.RemoveAll(filepath.Join(path, entry.Name)); err != nil {
			return err
		}
	}
	return m.Remove(path)
}

// MkdirAll implements vfs.FS.
func (m *FS) MkdirAll(path string) error {
	path = filepath.Clean(path)
	err := m.locked(string(Mkdir), path, func() error {
		_, err := m.findDirectory(path)
		return err
	})
	if !errors.Is(err, fs.ErrNotExist) {
		return err
	}
	if parent := filepath.Dir(path); parent != path {
		if err := m.MkdirAll(parent); err != nil {
			return err
		}
	}
	return m.mutate(Mkdir, path, func() error {
		entry, err := m.findLink(path)
		if err == nil && entry.target == nil {
			m.relink(link{entry.entryName, newDirectory()})
		}
		return err
	})
}

// List implements vfs.FS.
func (m *FS) List(path string) (entries []vfs.Entry, err error) {
	err = m.locked("list", path, func() error {
		directory, err := m.findDirectory(path)
		if err != nil {
			return err
		}
		for _, name := range slices.Sorted(maps.Keys(directory.children)) {
			child := directory.children[name]
			entries = append(entries, vfs.Entry{Name: name, IsDir: child.isDirectory(), SizeBytes: int64(len(child.data))})
		}
		return nil
	})
	return entries, err
}

// SyncDir implements vfs.FS.
func (m *FS) SyncDir(path string) error {
	return m.mutate(SyncDir, path, func() error {
		directory, err := m.findDirectory(path)
		if err == nil {
			m.syncNames(directory)
		}
		return err
	})
}

// Space implements vfs.FS, for a volume of 1 TiB.
func (m *FS) Space(path string) (space vfs.Space, err error) {
	err = m.locked("statfs", path, func() error {
		_, err := m.find(path)
		total := cmp.Or(m.capacity, unlimitedBytes)
		space = vfs.Space{TotalBytes: total, UsableBytes: max(0, total-m.root.usedBytes())}
		return err
	})
	return space, err
}
