package datadir

import (
	"encoding/binary"

	"github.com/minnow/minnow/internal/platform/vfs"
)

// The file holds a broker epoch, as eight sealed bytes. It is never removed: the next
// registration gives the broker another epoch, after which the file proves nothing.
const shutdownName = "minnow.shutdown"

// CleanShutdownEpoch returns the broker epoch in which the directory was last shut
// down cleanly. It is zero if that is unknown for any reason, which is the safe answer.
func (d *Dir) CleanShutdownEpoch() int64 {
	data, err := vfs.ReadFile(d.fs, d.join(shutdownName))
	if err == nil {
		data, err = vfs.VerifyChecksum(data)
	}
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
