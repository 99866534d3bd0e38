// Package salvage reads what it can from files that have bad sectors. A block that fails with EIO
// reads as filler bytes that fail every checksum, so that a repair treats it like any other damage.
package salvage

import (
	"errors"
	"io"
	"maps"
	"slices"
	"sync"
	"syscall"

	"github.com/minnow/minnow/internal/platform/vfs"
)

// BlockBytes is the unit in which a disk fails to read.
const BlockBytes = 4096

// FS reads what it can of files that have bad sectors. An unreadable block
// reads as bytes that pass no checksum, so that it is damage like any other.
type FS struct {
	vfs.FS
	keepAs func(path string) string
	mu     sync.Mutex
	// unreadable has the blocks that have failed, by path. Each try can take seconds.
	unreadable map[string]map[int64]bool
}

// New wraps a file system. keepAs returns the name under which to keep a file with unreadable blocks
// in place of removing it, or "" to remove it.
func New(files vfs.FS, keepAs func(path string) string) *FS {
	return &FS{FS: files, keepAs: keepAs, unreadable: make(map[string]map[int64]bool)}
}

// Paths returns the files that have unreadable blocks, in order.
func (s *FS) Paths() []string {
	s.mu.Lock()
	defer s.mu.Unlock()
	return slices.Sorted(maps.Keys(s.unreadable))
}

// Open implements vfs.FS.
func (s *FS) Open(path string) (vfs.File, error) {
	file, err := s.FS.Open(path)
	if err != nil {
		return nil, err
	}
	return salvagingFile{File: file, files: s, path: path}, nil
}

// Remove keeps a segment that had unreadable blocks, in case the fault was in a
// cable and they can be read another day.
func (s *FS) Remove(path string) error {
	if kept := s.keepAs(path); kept != "" && s.Count(path) > 0 {
		return s.Rename(path, kept)
	}
	return s.FS.Remove(path)
}

// Rename forgets the bad blocks of a file that it replaces.
func (s *FS) Rename(oldPath, newPath string) error {
	s.mu.Lock()
	delete(s.unreadable, newPath)
	s.mu.Unlock()
	return s.FS.Rename(oldPath, newPath)
}

// Count returns the number of unreadable blocks found in a file so far.
func (s *FS) Count(path string) int {
	s.mu.Lock()
	defer s.mu.Unlock()
	return len(s.unreadable[path])
}

func (s *FS) hasFailed(path string, firstBlock, lastBlock int64) bool {
	s.mu.Lock()
	defer s.mu.Unlock()
	for block := firstBlock; block <= lastBlock && len(s.unreadable[path]) > 0; block++ {
		if s.unreadable[path][block] {
			return true
		}
	}
	return false
}

func (s *FS) noteFailed(path string, block int64) {
	s.mu.Lock()
	defer s.mu.Unlock()
	if s.unreadable[path] == nil {
		s.unreadable[path] = make(map[int64]bool)
	}
	s.unreadable[path][block] = true
}

type salvagingFile struct {
	vfs.File
	files *FS
	path  string
}

func (f salvagingFile) ReadAt(data []byte, position int64) (int, error) {
	if !f.files.hasFailed(f.path, position/BlockBytes, (position+int64(len(data))-1)/BlockBytes) {
		if n, err := f.File.ReadAt(data, position); !errors.Is(err, syscall.EIO) {
			return n, err
		}
	}
	for done := 0; done < len(data); {
		at := position + int64(done)
		n, err := f.readInBlock(data[done:min(len(data), done+int(BlockBytes-at%BlockBytes))], at)
		done += n
		if err != nil && (done < len(data) || !errors.Is(err, io.EOF)) {
			return done, err
		}
	}
	return len(data), nil
}

func (f salvagingFile) readInBlock(data []byte, position int64) (int, error) {
	block := position / BlockBytes
	if !f.files.hasFailed(f.path, block, block) {
		if n, err := f.File.ReadAt(data, position); !errors.Is(err, syscall.EIO) {
			return n, err
		}
		f.files.noteFailed(f.path, block)
	}
	const filler = "unreadable "
	for i := range data {
		data[i] = filler[(position+int64(i))%int64(len(filler))]
	}
	return len(data), nil
}
