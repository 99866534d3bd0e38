package datadir

import (
	"encoding/binary"
	"errors"
	"fmt"
	"io/fs"
	"maps"
	"slices"

	"github.com/minnow/minnow/internal/platform/vfs"
	"github.com/minnow/minnow/protocol"
)

// The file of forwarding marks is checksummed, and replaced whole. It holds a header, and
// one entry for each partition. Numbers are big-endian, and widths are in bytes.
//
//	header   | version 1 | lost with deleted topics 8 | dropped after forwarding 24 | dropped before 24 |
//	entry    | topic id 16 | partition 4 | next offset 8 | leader epoch 4 | lost 8 |
//
// Format 1 has no header, and its entries end after the leader epoch. So its length is
// even, and that of the current format is odd.
const (
	forwardedName              = "minnow.forwarded"
	forwardedVersion           = 2
	forwardedHeaderBytes       = 1 + 8 + 24 + 24
	forwardedFormat1EntryBytes = 16 + 4 + 8 + 4
	forwardedEntryBytes        = forwardedFormat1EntryBytes + 8
)

// ForwardingMark says how far the uplink has forwarded a partition.
type ForwardingMark struct {
	// Next is the first offset that has not been forwarded.
	Next int64
	// LeaderEpoch is the epoch of the offset before Next, or -1. After a truncation, it shows whether
	// the log still has the same records below Next.
	LeaderEpoch int32
	// Lost counts the offsets below Next that left the log before they were forwarded.
	Lost int64
}

// DropTotals adds up what was deleted to make room.
type DropTotals struct {
	Ranges  int64 `json:"ranges"`
	Offsets int64 `json:"offsets"`
	Bytes   int64 `json:"bytes"`
}

// ForwardingTotals is the counts that belong to no single partition.
type ForwardingTotals struct {
	// LostWithDeletedTopics counts the offsets of deleted topics that were never forwarded.
	LostWithDeletedTopics                int64
	DroppedForwarded, DroppedUnforwarded DropTotals
}

// ReadForwarded returns what WriteForwarded last stored, which may be nothing.
func (d *Dir) ReadForwarded() (map[protocol.TopicIDPartition]ForwardingMark, ForwardingTotals, error) {
	marks, totals := make(map[protocol.TopicIDPartition]ForwardingMark), ForwardingTotals{}
	data, err := vfs.ReadChecksummed(d.fs, d.join(forwardedName))
	if errors.Is(err, fs.ErrNotExist) {
		return marks, totals, nil
	}
	entryBytes := forwardedFormat1EntryBytes
	if err == nil && len(data)%2 == 1 && len(data) >= forwardedHeaderBytes && data[0] == forwardedVersion {
		_, err = binary.Decode(data[1:], binary.BigEndian, &totals)
		data, entryBytes = data[forwardedHeaderBytes:], forwardedEntryBytes
	}
	if err == nil && len(data)%entryBytes != 0 {
		err = fmt.Errorf("%w: its last entry is cut short", vfs.ErrCorrupt)
	}
	if err != nil {
		return marks, ForwardingTotals{}, fmt.Errorf("reading %s: %w", d.join(forwardedName), err)
	}
	for entry := range slices.Chunk(data, entryBytes) {
		key := protocol.TopicIDPartition{TopicID: protocol.TopicID(entry), Partition: int32(binary.BigEndian.Uint32(entry[16:]))}
		mark := ForwardingMark{Next: int64(binary.BigEndian.Uint64(entry[20:])), LeaderEpoch: int32(binary.BigEndian.Uint32(entry[28:]))}
		if entryBytes == forwardedEntryBytes {
			mark.Lost = int64(binary.BigEndian.Uint64(entry[32:]))
		}
		marks[key] = mark
	}
	return marks, totals, nil
}

// WriteForwarded durably replaces the marks and the totals. Calls must not overlap.
func (d *Dir) WriteForwarded(marks map[protocol.TopicIDPartition]ForwardingMark, totals ForwardingTotals) error {
	data := append(make([]byte, 0, forwardedHeaderBytes+len(marks)*forwardedEntryBytes), forwardedVersion)
	data, _ = binary.Append(data, binary.BigEndian, totals) // Its size is fixed.
	for _, key := range slices.SortedFunc(maps.Keys(marks), protocol.TopicIDPartition.Compare) {
		data = binary.BigEndian.AppendUint32(append(data, key.TopicID[:]...), uint32(key.Partition))
		data = binary.BigEndian.AppendUint64(data, uint64(marks[key].Next))
		data = binary.BigEndian.AppendUint32(data, uint32(marks[key].LeaderEpoch))
		data = binary.BigEndian.AppendUint64(data, uint64(marks[key].Lost))
	}
	return vfs.ReplaceChecksummed(d.fs, d.join(forwardedName), data)
}
