package datadir

import (
	"encoding/binary"
	"fmt"

	"github.com/minnow/minnow/internal/platform/vfs"
	"github.com/minnow/minnow/protocol"
)

// The file of the scrub's progress is sealed, and replaced whole. Numbers are
// big-endian, and widths are in bytes.
//
//	| finished 8 | is running 1 | topic id 16 | partition 4 | offset 8 |
const (
	scrubName  = "minnow.scrub"
	scrubBytes = 8 + 1 + 16 + 4 + 8
)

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
func (d *Dir) ReadScrubProgress() (ScrubProgress, error) {
	data, err := vfs.ReadFile(d.fs, d.join(scrubName))
	if err == nil {
		data, err = vfs.VerifyChecksum(data)
	}
	if err == nil && len(data) != scrubBytes {
		err = fmt.Errorf("%w: it has %d bytes", vfs.ErrCorrupt, len(data))
	}
	if err != nil {
		return ScrubProgress{}, fmt.Errorf("reading %s: %w", d.join(scrubName), err)
	}
	return ScrubProgress{
		FinishedMillis: int64(binary.BigEndian.Uint64(data)),
		IsRunning:      data[8] != 0,
		Key:            protocol.TopicIDPartition{TopicID: protocol.TopicID(data[9:]), Partition: int32(binary.BigEndian.Uint32(data[25:]))},
		Offset:         int64(binary.BigEndian.Uint64(data[29:])),
	}, nil
}

// WriteScrubProgress durably replaces the progress. Calls must not overlap.
func (d *Dir) WriteScrubProgress(progress ScrubProgress) error {
	var isRunning byte
	if progress.IsRunning {
		isRunning = 1
	}
	data := binary.BigEndian.AppendUint64(make([]byte, 0, scrubBytes), uint64(progress.FinishedMillis))
	data = append(append(data, isRunning), progress.Key.TopicID[:]...)
	data = binary.BigEndian.AppendUint32(data, uint32(progress.Key.Partition))
	data = binary.BigEndian.AppendUint64(data, uint64(progress.Offset))
	if err := vfs.ReplaceFile(d.fs, d.join(scrubName), vfs.AddChecksum(data)); err != nil {
		return fmt.Errorf("writing %s: %w", d.join(scrubName), err)
	}
	return nil
}
