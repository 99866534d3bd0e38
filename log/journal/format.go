package journal

import (
	"encoding/binary"
	"sort"

	"github.com/minnow/minnow/internal/platform/vfs"
	"github.com/minnow/minnow/protocol"
)

// A file is a sequence of groups, each padded with zeros to whole pages. Numbers are big-endian, and
// widths are in bytes.
//
//	group  | CRC-32C 4 | salt 8 | sequence 8 | length of the entries 4 | entries | padding |
//	entry  | topic id 16 | partition 4 | segment 8 | position 4 | end 8 | length 4 | replaces 1 | count 1 |
//	       | count epochs | length bytes of the segment |
//	epoch  | leader epoch 4 | first offset 8 |
//
// The salt is a random number that is also in the file's name. It tells a group from what an earlier
// use of the file has left, and from a record's value that imitates a group.
//
// Groups are numbered from 0 at each start, and after a failure. A group is written only after the one
// before it was synced. So a bad group that is followed by the next numbers is damage, and one that is
// not is a torn write.
const (
	// PageBytes is the largest unit that a disk is assumed to garble.
	PageBytes = vfs.BlockBytes
	// MaxEpochs is how many leader epochs an entry may have.
	MaxEpochs = 8

	checksumBytes    = 4
	groupHeaderBytes = checksumBytes + 8 + 8 + 4
	entryHeaderBytes = 16 + 4 + 8 + 4 + 8 + 4 + 1 + 1
	epochBytes       = 4 + 8
)

// EpochStart is the first offset of a leader epoch.
type EpochStart struct {
	Epoch  int32
	Offset int64
}

// Entry is a copy of some bytes of a segment. It also says that the log is durable up to End.
type Entry struct {
	Key protocol.TopicIDPartition
	// Segment is the segment's base offset, and Position is where in it Data belongs.
	Segment, Position int64
	Data              []byte
	// End is the offset after the last batch that ends in Data.
	End int64
	// Replaces cancels the partition's earlier entries. A log sets it after it has synced its segments,
	// and Data is then the partial page at their end.
	Replaces bool
	// Epochs may have the last leader epochs below End. No CRC covers those in the batches.
	Epochs []EpochStart
}

// EpochAt returns the leader epoch of an offset, if the entry has it.
func (e *Entry) EpochAt(offset int64) (epoch int32, known bool) {
	i := sort.Search(len(e.Epochs), func(i int) bool { return e.Epochs[i].Offset > offset })
	if i == 0 || offset >= e.End {
		return 0, false
	}
	return e.Epochs[i-1].Epoch, true
}

// EndPosition returns where in the segment Data ends.
func (e *Entry) EndPosition() int64 { return e.Position + int64(len(e.Data)) }

func (e *Entry) appendTo(group []byte) []byte {
	group = append(group, e.Key.TopicID[:]...)
	group = binary.BigEndian.AppendUint32(group, uint32(e.Key.Partition))
	group = binary.BigEndian.AppendUint64(group, uint64(e.Segment))
	group = binary.BigEndian.AppendUint32(group, uint32(e.Position))
	group = binary.BigEndian.AppendUint64(group, uint64(e.End))
	group = binary.BigEndian.AppendUint32(group, uint32(len(e.Data)))
	var replaces byte
	if e.Replaces {
		replaces = 1
	}
	group = append(group, replaces, byte(len(e.Epochs)))
	for _, start := range e.Epochs {
		group = binary.BigEndian.AppendUint32(group, uint32(start.Epoch))
		group = binary.BigEndian.AppendUint64(group, uint64(start.Offset))
	}
	return append(group, e.Data...)
}

// decodeEntry returns the first entry of a group's entries, and the rest. Its Data is a part of data.
func decodeEntry(data []byte) (entry Entry, rest []byte, ok bool) {
	if len(data) < entryHeaderBytes {
		return entry, nil, false
	}
	entry = Entry{
		Key:      protocol.TopicIDPartition{TopicID: protocol.TopicID(data), Partition: int32(binary.BigEndian.Uint32(data[16:]))},
		Segment:  int64(binary.BigEndian.Uint64(data[20:])),
		Position: int64(binary.BigEndian.Uint32(data[28:])),
		End:      int64(binary.BigEndian.Uint64(data[32:])),
		Replaces: data[44] == 1,
	}
	length, count := int64(binary.BigEndian.Uint32(data[40:])), int64(data[45])
	rest = data[entryHeaderBytes:]
	if count*epochBytes+length > int64(len(rest)) || entry.Segment < 0 || entry.End < 0 {
		return entry, nil, false
	}
	for range count {
		entry.Epochs = append(entry.Epochs, EpochStart{int32(binary.BigEndian.Uint32(rest)), int64(binary.BigEndian.Uint64(rest[4:]))})
		rest = rest[epochBytes:]
	}
	entry.Data = rest[:length]
	return entry, rest[length:], true
}

// finishGroup fills in the header of a group, and pads it.
func finishGroup(group []byte, salt, sequence uint64) []byte {
	size := int64(len(group))
	binary.BigEndian.PutUint64(group[4:], salt)
	binary.BigEndian.PutUint64(group[12:], sequence)
	binary.BigEndian.PutUint32(group[20:], uint32(size-groupHeaderBytes))
	binary.BigEndian.PutUint32(group, vfs.Checksum(group[checksumBytes:]))
	return append(group, make([]byte, vfs.Blocks(size)-size)...)
}

// decodeGroup returns the entries of the group that data begins with, if it is valid.
func decodeGroup(data []byte, salt uint64) (entries []byte, sequence uint64, ok bool) {
	if len(data) < groupHeaderBytes || binary.BigEndian.Uint64(data[4:]) != salt {
		return nil, 0, false
	}
	size := groupHeaderBytes + int64(binary.BigEndian.Uint32(data[20:]))
	if size > int64(len(data)) || binary.BigEndian.Uint32(data) != vfs.Checksum(data[checksumBytes:size]) {
		return nil, 0, false
	}
	return data[groupHeaderBytes:size], binary.BigEndian.Uint64(data[12:]), true
}
