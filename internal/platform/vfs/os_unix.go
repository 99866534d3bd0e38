//go:build unix

package vfs

import (
	"errors"
	"io/fs"
	"math"
	"os"

	"golang.org/x/sys/unix"
)

// DescriptorLimit returns how many descriptors this process may have open.
func DescriptorLimit() int32 {
	var limit unix.Rlimit
	if err := unix.Getrlimit(unix.RLIMIT_NOFILE, &limit); err != nil {
		return math.MaxInt32
	}
	return int32(min(limit.Cur, math.MaxInt32))
}

func rename(oldPath, newPath string) error { return os.Rename(oldPath, newPath) }

func syncDirectory(path string) error {
	directory, err := os.Open(path)
	if err != nil {
		return err
	}
	err = directory.Sync()
	if errors.Is(err, unix.EINVAL) || errors.Is(err, errors.ErrUnsupported) {
		// Shared folders of virtual machines cannot sync a directory at all.
		err = nil
	}
	return errors.Join(err, directory.Close())
}

// lockDescriptor uses flock, which unlike fcntl also keeps apart two brokers in
// one process.
func lockDescriptor(descriptor uintptr) error {
	err := unix.Flock(int(descriptor), unix.LOCK_EX|unix.LOCK_NB)
	if errors.Is(err, unix.EWOULDBLOCK) {
		return ErrLocked
	}
	return err
}

func unlockDescriptor(descriptor uintptr) error { return unix.Flock(int(descriptor), unix.LOCK_UN) }

func volumeSpace(path string) (Space, error) {
	var volume unix.Statfs_t
	if err := unix.Statfs(path, &volume); err != nil {
		return Space{}, &fs.PathError{Op: "statfs", Path: path, Err: err}
	}
	return spaceOf(&volume), nil
}

func spaceOf(volume *unix.Statfs_t) Space {
	return Space{TotalBytes: int64(volume.Blocks) * blockBytes(volume), UsableBytes: int64(volume.Bavail) * blockBytes(volume)}
}

func noSpaceErrors() []error { return []error{unix.ENOSPC, unix.EDQUOT} }
