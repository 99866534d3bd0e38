package journal

import (
	"crypto/rand"
	"encoding/binary"
	"errors"
	"fmt"
	"path/filepath"
	"strings"

	"github.com/minnow/minnow/internal/platform/vfs"
)

const (
	namePrefix = "minnow.journal."
	nameFormat = namePrefix + "%016x.%016x"

	// A file grows ahead of its groups, by being filled with zeros. An fsync is cheaper if it changes
	// neither the file's size nor its blocks. The steps double from minFileBytes to maxGrowthBytes.
	minFileBytes   = 32 << 10
	maxGrowthBytes = 1 << 20
)

// IsFile reports whether a path names a file of the journal.
func IsFile(path string) bool { return strings.HasPrefix(filepath.Base(path), namePrefix) }

// file is one file of the journal. Files are used in the order of their numbers.
type file struct {
	number, salt uint64
	// handle is nil unless this is the active file.
	handle vfs.File
	// position is where the next group goes.
	position, size    int64
	positionAfterTrim int64
	hasFailed         bool
}

func (f *file) name() string { return fmt.Sprintf(nameFormat, f.number, f.salt) }

func parseName(name string) (f *file, ok bool) {
	f = new(file)
	_, err := fmt.Sscanf(name, nameFormat, &f.number, &f.salt)
	return f, err == nil && f.name() == name
}

// files is the journal on disk. Usually it has an active file, and one that is either old or the spare.
// It is not safe for concurrent use.
type files struct {
	fs          vfs.FS
	directory   string
	checkVolume func() error

	// old has the files that take no more groups, oldest first. Those of an earlier run are never written
	// again, because their last page may hold acknowledged data.
	old []*file
	// active and spare may be nil. The spare has its final name, and no valid group.
	active, spare *file
	lastNumber    uint64
	sequence      uint64
}

func (s *files) path(f *file) string { return filepath.Join(s.directory, f.name()) }

func (s *files) newFile() *file {
	var salt [8]byte
	_, _ = rand.Read(salt[:]) // It never fails.
	s.lastNumber++
	return &file{number: s.lastNumber, salt: binary.BigEndian.Uint64(salt[:])}
}

// begin makes sure that there is an active file.
func (s *files) begin() (err error) {
	if s.active != nil {
		return nil
	}
	if f := s.spare; f != nil {
		if f.handle, err = s.fs.Open(s.path(f)); err == nil {
			s.active, s.spare = f, nil
		}
		return err
	}
	if s.checkVolume != nil {
		if err := s.checkVolume(); err != nil {
			return err
		}
	}
	f := s.newFile()
	if f.handle, err = s.fs.Create(s.path(f)); err != nil {
		return err
	}
	s.active = f
	if err := s.fs.SyncDir(s.directory); err != nil {
		return s.fail(err)
	}
	return nil
}

// endActive makes the active file an old one.
func (s *files) endActive() {
	if f := s.active; f != nil {
		_ = f.handle.Close() // Whatever a close could report, the last sync already has.
		f.handle, s.active, s.old = nil, nil, append(s.old, f)
	}
}

// fail gives up the active file, since it is unknown what that holds after its last synced group.
func (s *files) fail(cause error) error {
	f := s.active
	f.hasFailed, s.sequence = true, 0
	s.endActive()
	// The cause is not wrapped if the disk is full, since callers take that to mean that nothing was written.
	if vfs.IsNoSpace(cause) {
		cause = errors.New(cause.Error())
	}
	return fmt.Errorf("writing the journal %s: %w", s.path(f), cause)
}

// grow fills the file with zeros up to a size.
func (f *file) grow(size int64) error {
	zeros := make([]byte, min(size-f.size, 128<<10))
	for f.size < size {
		part := zeros[:min(int64(len(zeros)), size-f.size)]
		if _, err := f.handle.WriteAt(part, f.size); err != nil {
			return err
		}
		f.size += int64(len(part))
	}
	return nil
}

// append writes and syncs a group, and returns its buffer. If the group reaches past the file's end,
// the file grows by preallocate bytes more.
func (s *files) append(group []byte, preallocate int64) ([]byte, error) {
	if err := s.begin(); err != nil {
		return group, err
	}
	f := s.active
	group = finishGroup(group, f.salt, s.sequence)
	end := f.position + int64(len(group))
	if end > f.size {
		// Space is taken first, so that a full disk never leaves a group whose padding alone is missing.
		if err := f.grow(end + preallocate); vfs.IsNoSpace(err) {
			return group, err
		} else if err != nil {
			return group, s.fail(err)
		}
	}
	_, err := f.handle.WriteAt(group, f.position)
	if vfs.IsNoSpace(err) {
		return group, err // A file system that copies on write needs space even here.
	}
	if err == nil {
		err = f.handle.Sync()
	}
	if err != nil {
		return group, s.fail(err)
	}
	f.position, s.sequence = end, s.sequence+1
	return group, nil
}

// dropOld durably removes the oldest files. If maxBytes is not 0, the last of them becomes the spare,
// with at most that size. They go one at a time and in order, because an entry must not outlive the
// later one that cancels it.
func (s *files) dropOld(count int, maxBytes int64) error {
	for ; count > 0; count-- {
		f := s.old[0]
		var err error
		if count == 1 && maxBytes > 0 && s.spare == nil && !f.hasFailed {
			err = s.recycle(f, maxBytes)
		} else {
			err = s.fs.Remove(s.path(f))
		}
		if err == nil {
			err = s.fs.SyncDir(s.directory)
		}
		if err != nil {
			return fmt.Errorf("removing a file of the journal: %w", err)
		}
		s.old = s.old[1:]
	}
	return nil
}

// recycle makes an old file the spare. Its new salt invalidates its groups.
func (s *files) recycle(old *file, maxBytes int64) error {
	spare := s.newFile()
	spare.size = min(old.size, maxBytes) / PageBytes * PageBytes
	if err := s.fs.Rename(s.path(old), s.path(spare)); vfs.IsNoSpace(err) {
		return s.fs.Remove(s.path(old))
	} else if err != nil {
		return err
	}
	s.spare = spare
	if old.size <= maxBytes {
		return nil
	}
	// The rename must be durable first, or a power cut could leave the old name with fewer groups.
	if err := s.fs.SyncDir(s.directory); err != nil {
		return err
	}
	handle, err := s.fs.Open(s.path(spare))
	if err != nil {
		return err
	}
	return errors.Join(handle.Truncate(spare.size), handle.Close())
}
