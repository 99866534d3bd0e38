package sim

import (
	"context"

	"github.com/minnow/minnow/internal/vfs"
	"github.com/minnow/minnow/metadata/quorum"
)

// Disk is all that a node keeps across restarts.
type Disk struct {
	Files vfs.FS
	// Metadata stands in for the bbolt file, which needs a real file system.
	Metadata quorum.Store
}

type diskKey struct{}

// WithDisk returns a context with which broker.Start uses disk in place of the
// operating system's. That keeps the choice out of the public API.
func WithDisk(ctx context.Context, disk Disk) context.Context {
	return context.WithValue(ctx, diskKey{}, disk)
}

// DiskOf returns the disk that WithDisk put in a context.
func DiskOf(ctx context.Context) (Disk, bool) {
	disk, ok := ctx.Value(diskKey{}).(Disk)
	return disk, ok
}
