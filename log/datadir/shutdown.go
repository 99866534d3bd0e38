package datadir

import (
	"encoding/binary"
	"errors"
	"io/fs"

	"github.com/minnow/minnow/internal/platform/vfs"
)

// The file holds a broker epoch, as eight checksummed bytes. It is never removed: the next
// registration gives the broker another epoch, after which the file proves nothing.
const shutdownName = "minnow.shutdown"

// CleanShutdownEpoch returns the broker epoch in which the directory was last shut
// down cleanly. It is zero if that is unknown for any reason, which is the safe answer.
func (d *Dir) CleanShutdownEpoch() int64 {
	data, err := vfs.ReadChecksummed(d.fs, d.join(shutdownName))
	if err != nil || len(data) != 8 {
		return 0
	}
	return int64(binary.BigEndian.Uint64(data))
}

// RecordCleanShutdown durably records that everything which the broker wrote in an
// epoch is on disk. The logs must be closed.
func (d *Dir) RecordCleanShutdown(brokerEpoch int64) error {
	if err := d.SetUnsynced(false); err != nil {
		return err
	}
	err := vfs.ReplaceFile(d.fs, d.join(shutdownName), vfs.AddChecksum(binary.BigEndian.AppendUint64(nil, uint64(brokerEpoch))))
	if vfs.IsNoSpace(err) {
		return nil // The next start counts as one after a crash, which loses nothing.
	}
	return err
}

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
		err = d.fs.Remove(d.join(unsyncedName))
		if errors.Is(err, fs.ErrNotExist) {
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
