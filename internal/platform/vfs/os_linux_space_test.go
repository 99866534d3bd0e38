//go:build linux

package vfs

import (
	"testing"

	"golang.org/x/sys/unix"
)

func TestSpaceIsCountedInFragmentsAndNotInTransferBlocks(t *testing.T) {
	virtiofs := unix.Statfs_t{Bsize: 1 << 20, Frsize: 4096, Blocks: 1000, Bavail: 10}
	if got, want := spaceOf(&virtiofs), (Space{TotalBytes: 4_096_000, UsableBytes: 40_960}); got != want {
		t.Errorf("got %+v, want %+v", got, want)
	}
}
