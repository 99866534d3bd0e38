//go:build !linux

package vfs

import (
	"io"
	"os"
)

// syncData relies on os.File.Sync, which is F_FULLFSYNC on macOS, where a plain
// fsync leaves the data in the drive's cache, and FlushFileBuffers on Windows.
func syncData(file *os.File) error { return file.Sync() }

func sendRange(w io.Writer, file *os.File, offset, length int64) error {
	return CopyRange(w, file, offset, length)
}

func (f osFile) Allocate(offset, length int64) error { return Fill(f, offset, length) }
