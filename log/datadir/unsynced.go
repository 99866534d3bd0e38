package datadir

import (
	"errors"
	"io/fs"

	"github.com/minnow/minnow/internal/platform/vfs"
)

// MayHaveLostWrites reports whether the last broker here acknowledged writes
// before it synced them, and did not stop cleanly.
func (d *Dir) MayHaveLostWrites() bool { return d.unsynced }

// SetUnsynced records, durably, whether the directory may from now on hold
// acknowledged writes that are not on disk. It must not overlap with itself.
func (d *Dir) SetUnsynced(unsynced bool) (err error) {
	switch {
	case unsynced == d.unsynced:
		return nil
	case unsynced:
		err = vfs.WriteFile(d.fs, d.join(unsyncedName), nil)
	default:
		if err = d.fs.Remove(d.join(unsyncedName)); errors.Is(err, fs.ErrNotExist) {
			err = nil
		}
	}
	if err == nil {
		err = d.fs.SyncDir(d.path)
	}
	if err != nil {
		return d.unusable(err)
	}
	d.unsynced = unsynced
	return nil
}
