package datadir

import (
	"encoding/binary"

	"github.com/minnow/minnow/internal/platform/vfs"
	"github.com/minnow/minnow/protocol"
)

// minnow.scrub is a checksummed file with the fields of ScrubProgress in order. Numbers are
// big-endian, and widths are in bytes.
//
//	| finished 8 | is running 1 | topic id 16 | partition 4 | offset 8 |
const scrubName = "minnow.scrub"

// ScrubProgress says how far the scrub has come. It takes partitions in the order of their keys.
type ScrubProgress struct {
	// FinishedMillis is when the last complete pass ended.
	FinishedMillis int64
	// IsRunning says that a pass is under way, and goes on at Offset of partition Key.
	IsRunning bool
	Key       protocol.TopicIDPartition
	Offset    int64
}

// ReadScrubProgress returns what WriteScrubProgress last stored.
func (d *Dir) ReadScrubProgress() (progress ScrubProgress, err error) {
	data, err := vfs.ReadChecksummed(d.fs, d.join(scrubName))
	if err == nil {
		_, err = binary.Decode(data, binary.BigEndian, &progress)
	}
	return progress, err
}

// WriteScrubProgress durably replaces the progress. Calls must not overlap.
func (d *Dir) WriteScrubProgress(progress ScrubProgress) error {
	data, _ := binary.Append(nil, binary.BigEndian, progress) // Its size is fixed.
	return vfs.ReplaceChecksummed(d.fs, d.join(scrubName), data)
}
