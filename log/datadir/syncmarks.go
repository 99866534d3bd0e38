package datadir

import (
	"encoding/binary"
	"errors"
	"io/fs"
	"sort"
	"sync"

	"github.com/minnow/minnow/internal/platform/vfs"
	"github.com/minnow/minnow/protocol"
)

// The manifest is flushed only every few seconds. Without more, damage to records that
// were acknowledged since then would look like a write that a crash had torn, and be cut
// off. So after each fsync of a log, a mark says how far that reached. Marks are written
// and not synced: every one that is found is true, all survive the end of the process, and
// a power cut only makes them older. The file is an array of slots, one for each partition.
// Numbers are big-endian, and widths are in bytes.
//
//	slot   | CRC-32C 4 | topic id 16 | partition 4 | synced 8 | count 1 | count epochs | zeros |
//	epoch  | leader epoch 4 | first offset 8 |
const (
	syncMarksName = "minnow.synced"
	slotBytes     = 128
	epochsAt      = checksumBytes + 16 + 4 + 8 + 1
	epochBytes    = 4 + 8
	// MaxMarkedEpochs is how many leader epochs fit a mark.
	MaxMarkedEpochs = (slotBytes - epochsAt) / epochBytes
)

// EpochStart is the first offset of a leader epoch.
type EpochStart struct {
	Epoch  int32
	Offset int64
}

// SyncMark says that a log was on disk up to End, and what its last leader epochs were.
// No CRC covers those in the batches.
type SyncMark struct {
	End    int64
	Epochs []EpochStart
}

// EpochAt returns the leader epoch of an offset, if the mark tells. The mark may be nil.
func (m *SyncMark) EpochAt(offset int64) (epoch int32, known bool) {
	if m == nil || offset >= m.End {
		return 0, false
	}
	if i := sort.Search(len(m.Epochs), func(i int) bool { return m.Epochs[i].Offset > offset }); i > 0 {
		return m.Epochs[i-1].Epoch, true
	}
	return 0, false
}

// syncMarks is the file of marks.
type syncMarks struct {
	fs   vfs.FS
	path string

	mu     sync.Mutex
	file   vfs.File // nil until it is first written
	exists bool
	closed bool
	slots  map[protocol.TopicIDPartition]int64
	count  int64
	free   []int64
	// outdated slots must be durably erased before the manifest is written with a lower synced offset
	// than theirs.
	outdated  []int64
	mustErase bool
	buffer    [slotBytes]byte
}

// readSyncMarks raises the bounds of the listed partitions to their marks. A slot that
// fails its checksum is no mark.
func readSyncMarks(files vfs.FS, path string, listed map[protocol.TopicIDPartition]Bounds) (marks *syncMarks, raised []protocol.TopicIDPartition, err error) {
	marks = &syncMarks{fs: files, path: path, slots: make(map[protocol.TopicIDPartition]int64)}
	data, err := vfs.ReadFile(files, path)
	marks.exists = err == nil
	if errors.Is(err, fs.ErrNotExist) {
		err = nil
	}
	for ; len(data) >= slotBytes; data, marks.count = data[slotBytes:], marks.count+1 {
		key, mark := decodeSlot(data[:slotBytes])
		bounds, isListed := listed[key]
		switch {
		case mark == nil:
			marks.free = append(marks.free, marks.count)
		case !isListed || bounds.Mark != nil:
			marks.outdated, marks.mustErase = append(marks.outdated, marks.count), true
		default:
			if mark.End > bounds.Synced {
				bounds.Synced, raised = mark.End, append(raised, key)
			}
			bounds.Mark = mark
			listed[key], marks.slots[key] = bounds, marks.count
		}
	}
	return marks, raised, err
}

func decodeSlot(slot []byte) (protocol.TopicIDPartition, *SyncMark) {
	if !hasValidChecksum(slot) || slot[epochsAt-1] > MaxMarkedEpochs {
		return protocol.TopicIDPartition{}, nil
	}
	mark := &SyncMark{End: int64(binary.BigEndian.Uint64(slot[24:]))}
	for i := range int(slot[epochsAt-1]) {
		entry := slot[epochsAt+i*epochBytes:]
		mark.Epochs = append(mark.Epochs, EpochStart{int32(binary.BigEndian.Uint32(entry)), int64(binary.BigEndian.Uint64(entry[4:]))})
	}
	return protocol.TopicIDPartition{TopicID: protocol.TopicID(slot[4:]), Partition: int32(binary.BigEndian.Uint32(slot[20:]))}, mark
}

// MarkSynced records that a listed partition is on disk up to an offset, along with its last leader
// epochs. It costs one write and no sync. A failed write is ignored, because the older mark that
// remains is still true.
func (m *Manifest) MarkSynced(key protocol.TopicIDPartition, end int64, epochs [MaxMarkedEpochs]EpochStart, epochCount int) {
	s := m.marks
	s.mu.Lock()
	defer s.mu.Unlock()
	if s.open() != nil {
		return
	}
	slot, hasSlot := s.slots[key]
	if last := len(s.free) - 1; !hasSlot && last >= 0 {
		slot, s.free = s.free[last], s.free[:last]
	} else if !hasSlot {
		slot, s.count = s.count, s.count+1
	}
	s.slots[key] = slot

	clear(s.buffer[:])
	data := binary.BigEndian.AppendUint32(append(s.buffer[:checksumBytes], key.TopicID[:]...), uint32(key.Partition))
	data = append(binary.BigEndian.AppendUint64(data, uint64(end)), byte(epochCount))
	for _, e := range epochs[:epochCount] {
		data = binary.BigEndian.AppendUint64(binary.BigEndian.AppendUint32(data, uint32(e.Epoch)), uint64(e.Offset))
	}
	_, _ = s.file.WriteAt(withChecksum(data[:slotBytes]), slot*slotBytes)
}

// open makes s.file valid. The caller holds mu.
func (s *syncMarks) open() (err error) {
	switch {
	case s.closed:
		return fs.ErrClosed
	case s.file != nil:
		return nil
	}
	open := s.fs.Create
	if s.exists {
		open = s.fs.Open
	}
	file, err := open(s.path)
	if err == nil {
		s.file, s.exists = file, true
	}
	return err
}

// outdate gives up a partition's mark, because its log is about to become shorter.
func (s *syncMarks) outdate(key protocol.TopicIDPartition) {
	s.mu.Lock()
	defer s.mu.Unlock()
	if slot, hasSlot := s.slots[key]; hasSlot {
		s.outdated = append(s.outdated, slot)
		delete(s.slots, key)
	}
	// Sync the file even if the partition has no slot. A killed process may have erased the slot without
	// syncing.
	s.mustErase = s.exists
}

// eraseOutdated is called by one flush at a time.
func (s *syncMarks) eraseOutdated() error {
	s.mu.Lock()
	slots, mustErase := s.outdated, s.mustErase
	s.outdated, s.mustErase = nil, false
	var err error
	if mustErase {
		err = s.open()
	}
	file := s.file
	s.mu.Unlock()
	if !mustErase || err != nil {
		return err
	}
	for _, slot := range slots {
		// A slot whose mark found no space has no bytes to erase.
		if _, err := file.WriteAt(make([]byte, slotBytes), slot*slotBytes); err != nil && !vfs.IsNoSpace(err) {
			return err
		}
	}
	if err := file.Sync(); err != nil {
		return err
	}
	s.mu.Lock()
	defer s.mu.Unlock()
	s.free = append(s.free, slots...)
	return nil
}

func (s *syncMarks) close() error {
	s.mu.Lock()
	defer s.mu.Unlock()
	s.closed = true
	if s.file == nil {
		return nil
	}
	file := s.file
	s.file = nil
	return file.Close()
}

// ReadSyncMarks raises Listed to what the last run synced after it last flushed the manifest.
func (s *Stopped) ReadSyncMarks() error {
	_, _, err := readSyncMarks(s.dir.fs, s.dir.join(syncMarksName), s.Listed)
	return err
}
