package vfs

import (
	"errors"
	"io/fs"
	"math"
	"os"
	"syscall"

	"golang.org/x/sys/windows"
)

// DescriptorLimit returns how many descriptors this process may have open.
func DescriptorLimit() int32 { return math.MaxInt32 }

// rename makes the new name durable at once, because Windows cannot sync a directory later.
func rename(oldPath, newPath string) error {
	from, fromErr := windows.UTF16PtrFromString(oldPath)
	to, toErr := windows.UTF16PtrFromString(newPath)
	err := errors.Join(fromErr, toErr)
	if err == nil {
		err = windows.MoveFileEx(from, to, windows.MOVEFILE_REPLACE_EXISTING|windows.MOVEFILE_WRITE_THROUGH)
	}
	if errors.Is(err, windows.ERROR_PATH_NOT_FOUND) || errors.Is(err, windows.ERROR_FILENAME_EXCED_RANGE) {
		// Package os can handle a path that is too long for the plain system call.
		return os.Rename(oldPath, newPath)
	}
	if err != nil {
		return &os.LinkError{Op: "rename", Old: oldPath, New: newPath, Err: err}
	}
	return nil
}

// syncDirectory only checks that path exists: NTFS commits a new file's name
// when the file is flushed.
func syncDirectory(path string) error {
	_, err := os.Stat(path)
	return err
}

func lockDescriptor(descriptor uintptr) error {
	const flags = windows.LOCKFILE_EXCLUSIVE_LOCK | windows.LOCKFILE_FAIL_IMMEDIATELY
	err := windows.LockFileEx(windows.Handle(descriptor), flags, 0, 1, 0, new(windows.Overlapped))
	if errors.Is(err, windows.ERROR_LOCK_VIOLATION) {
		return ErrLocked
	}
	return err
}

func unlockDescriptor(descriptor uintptr) error {
	return windows.UnlockFileEx(windows.Handle(descriptor), 0, 1, 0, new(windows.Overlapped))
}

func volumeSpace(path string) (Space, error) {
	var usable, total, free uint64
	name, err := windows.UTF16PtrFromString(path)
	if err == nil {
		err = windows.GetDiskFreeSpaceEx(name, &usable, &total, &free)
	}
	if err != nil {
		return Space{}, &fs.PathError{Op: "GetDiskFreeSpaceEx", Path: path, Err: err}
	}
	return Space{TotalBytes: int64(total), UsableBytes: int64(usable)}, nil
}

func noSpaceErrors() []error {
	return []error{syscall.ENOSPC, windows.ERROR_DISK_FULL, windows.ERROR_HANDLE_DISK_FULL, windows.ERROR_DISK_QUOTA_EXCEEDED}
}
