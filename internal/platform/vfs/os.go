package vfs

import (
	"errors"
	"io"
	"io/fs"
	"os"
)

// Other users may not read the files, but a backup job in the same group may.
const (
	fileMode      = 0o640
	directoryMode = 0o750
)

// OS returns the operating system's file system.
func OS() FS { return osFS{} }

type osFS struct{}

func (osFS) Create(path string) (File, error) { return openFile(path, os.O_CREATE|os.O_TRUNC) }
func (osFS) Open(path string) (File, error)   { return openFile(path, 0) }

func openFile(path string, flags int) (File, error) {
	file, err := os.OpenFile(path, os.O_RDWR|flags, fileMode)
	if err != nil {
		return nil, err
	}
	return osFile{file}, nil
}

func (osFS) Rename(oldPath, newPath string) error { return rename(oldPath, newPath) }
func (osFS) Remove(path string) error             { return os.Remove(path) }
func (osFS) RemoveAll(path string) error          { return os.RemoveAll(path) }
func (osFS) MkdirAll(path string) error           { return os.MkdirAll(path, directoryMode) }
func (osFS) SyncDir(path string) error            { return syncDirectory(path) }
func (osFS) Space(path string) (Space, error)     { return volumeSpace(path) }

func (osFS) List(path string) ([]Entry, error) {
	names, err := os.ReadDir(path)
	if err != nil {
		return nil, err
	}
	entries := make([]Entry, 0, len(names))
	for _, name := range names {
		entry := Entry{Name: name.Name(), IsDir: name.IsDir()}
		if !entry.IsDir {
			// Stat follows links, so a partition moved to another disk still counts as a directory.
			info, err := os.Stat(path + string(os.PathSeparator) + entry.Name)
			if errors.Is(err, fs.ErrNotExist) {
				continue
			}
			if err != nil {
				return nil, err
			}
			entry.IsDir = info.IsDir()
			if !entry.IsDir {
				entry.SizeBytes = info.Size()
			}
		}
		entries = append(entries, entry)
	}
	return entries, nil
}

func (osFS) Lock(path string) (io.Closer, error) {
	file, err := os.OpenFile(path, os.O_RDWR|os.O_CREATE, fileMode)
	if err != nil {
		return nil, err
	}
	if err := control(file, "lock", lockDescriptor); err != nil {
		return nil, errors.Join(err, file.Close())
	}
	return heldLock{file}, nil
}

type heldLock struct{ file *os.File }

// Close unlocks first: a child process between fork and exec shares the
// descriptor, and would otherwise keep the lock a little longer.
func (l heldLock) Close() error {
	return errors.Join(control(l.file, "unlock", unlockDescriptor), l.file.Close())
}

type osFile struct{ *os.File }

func (f osFile) Sync() error { return syncData(f.File) }

func (f osFile) SendTo(w io.Writer, offset, length int64) error {
	return sendRange(w, f.File, offset, length)
}

func (f osFile) Size() (int64, error) {
	info, err := f.Stat()
	if err != nil {
		return 0, err
	}
	return info.Size(), nil
}

// control runs a system call on file's descriptor, which stays open meanwhile.
func control(file *os.File, operation string, call func(descriptor uintptr) error) error {
	raw, err := file.SyscallConn()
	if err != nil {
		return err
	}
	var callErr error
	if err := raw.Control(func(descriptor uintptr) { callErr = call(descriptor) }); err != nil {
		// Control fails only on a closed file, with an error that matches no sentinel.
		callErr = fs.ErrClosed
	}
	if callErr != nil {
		return &fs.PathError{Op: operation, Path: file.Name(), Err: callErr}
	}
	return nil
}
