package log

import (
	"errors"
	"io"
	"sync"
	"syscall"

	"github.com/minnow/minnow/internal/platform/vfs"
)

// blockBytes is the unit in which a disk fails to read.
const blockBytes = 4096

// salvagingFS reads what it can of files that have bad sectors. An unreadable block
// reads as bytes that pass no checksum, so that it is damage like any other.
type salvagingFS struct {
	vfs.FS
	mu sync.Mutex
	// unreadable has the blocks that have failed, by path. Each try can take seconds.
	unreadable map[string]map[int64]bool
}

func (s *salvagingFS) Open(path string) (vfs.File, error) {
	file, err := s.FS.Open(path)
	if err != nil {
		return nil, err
	}
	return salvagingFile{File: file, files: s, path: path}, nil
}

// Remove keeps a segment that had unreadable blocks, in case the fault was in a
// cable and they can be read another day.
func (s *salvagingFS) Remove(path string) error {
	if IsSegment(path) && s.count(path) > 0 {
		return s.Rename(path, path+quarantineSuffix)
	}
	return s.FS.Remove(path)
}

// Rename forgets the bad blocks of a file that it replaces.
func (s *salvagingFS) Rename(oldPath, newPath string) error {
	s.mu.Lock()
	delete(s.unreadable, newPath)
	s.mu.Unlock()
	return s.FS.Rename(oldPath, newPath)
}

func (s *salvagingFS) count(path string) int {
	s.mu.Lock()
	defer s.mu.Unlock()
	return len(s.unreadable[path])
}

func (s *salvagingFS) hasFailed(path string, firstBlock, lastBlock int64) bool {
	s.mu.Lock()
	defer s.mu.Unlock()
	for block := firstBlock; block <= lastBlock && len(s.unreadable[path]) > 0; block++ {
		if s.unreadable[path][block] {
			return true
		}
	}
	return false
}

func (s *salvagingFS) noteFailed(path string, block int64) {
	s.mu.Lock()
	defer s.mu.Unlock()
	if s.unreadable[path] == nil {
		s.unreadable[path] = make(map[int64]bool)
	}
	s.unreadable[path][block] = true
}

type salvagingFile struct {
	vfs.File
	files *salvagingFS
	path  string
}

func (f salvagingFile) ReadAt(data []byte, position int64) (int, error) {
	if !f.files.hasFailed(f.path, position/blockBytes, (position+int64(len(data))-1)/blockBytes) {
		if n, err := f.File.ReadAt(data, position); !errors.Is(err, syscall.EIO) {
			return n, err
		}
	}
	for done := 0; done < len(data); {
		at := position + int64(done)
		n, err := f.readInBlock(data[done:min(len(data), done+int(blockBytes-at%blockBytes))], at)
		if done += n; err != nil && (done < len(data) || !errors.Is(err, io.EOF)) {
			return done, err
		}
	}
	return len(data), nil
}

func (f salvagingFile) readInBlock(data []byte, position int64) (int, error) {
	block := position / blockBytes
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
