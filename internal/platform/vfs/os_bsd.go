//go:build unix && !linux

package vfs

import "golang.org/x/sys/unix"

// blockBytes is the unit of a volume's block counts. On macOS that is Bsize, and the
// preferred size of a transfer is Iosize.
func blockBytes(volume *unix.Statfs_t) int64 { return int64(volume.Bsize) }
