package datadir

import (
	"encoding/binary"
	"errors"
	"fmt"
	"io/fs"
	"maps"
	"slices"

	"github.com/minnow/minnow/internal/vfs"
)

// The file of forwarding marks is sealed, and replaced whole. It holds one entry
// for each partition. Numbers are big-endian, and widths are in bytes.
//
//	| topic id 16 | partition 4 | next offset 8 | leader epoch 4 |
const (
	forwardedName       = "minnow.forwarded"
	forwardedEntryBytes = 16 + 4 + 8 + 4
)

// Forwarded says how far a partition is known to be upstream.
type Forwarded struct {
	// Next is the first offset that is not.
	Next int64
	// LeaderEpoch is that of the offset before Next, or -1. It tells whether a log
	// that has been truncated since still has the same records below Next.
	LeaderEpoch int32
}

// ReadForwarded returns what WriteForwarded last stored, which may be nothing.
func (d *Dir) ReadForwarded() (map[Key]Forwarded, error) {
	marks := make(map[Key]Forwarded)
	data, err := vfs.ReadFile(d.fs, d.join(forwardedName))
	if errors.Is(err, fs.ErrNotExist) {
		return marks, nil
	}
	if err == nil {
		data, err = vfs.Unseal(data)
	}
	if err == nil && len(data)%forwardedEntryBytes != 0 {
		err = fmt.Errorf("%w: its last entry is cut short", vfs.ErrCorrupt)
	}
	if err != nil {
		return marks, fmt.Errorf("reading %s: %w", d.join(forwardedName), err)
	}
	for entry := range slices.Chunk(data, forwardedEntryBytes) {
		key := Key{TopicID: [16]byte(entry), Partition: int32(binary.BigEndian.Uint32(entry[16:]))}
		marks[key] = Forwarded{Next: int64(binary.BigEndian.Uint64(entry[20:])), LeaderEpoch: int32(binary.BigEndian.Uint32(entry[28:]))}
	}
	return marks, nil
}

// WriteForwarded durably replaces the marks. Calls must not overlap.
func (d *Dir) WriteForwarded(marks map[Key]Forwarded) error {
	data := make([]byte, 0, len(marks)*forwardedEntryBytes)
	for _, key := range slices.SortedFunc(maps.Keys(marks), compareKeys) {
		data = binary.BigEndian.AppendUint32(append(data, key.TopicID[:]...), uint32(key.Partition))
		data = binary.BigEndian.AppendUint64(data, uint64(marks[key].Next))
		data = binary.BigEndian.AppendUint32(data, uint32(marks[key].LeaderEpoch))
	}
	if err := vfs.ReplaceFile(d.fs, d.join(forwardedName), vfs.Seal(data)); err != nil {
		return fmt.Errorf("writing %s: %w", d.join(forwardedName), err)
	}
	return nil
}
