package log

// A segment has one sparse index, which does the work of both Kafka's offset index and its time index.
// The file is an array of entries, in the order of the segment.
//
// Each entry has 24 bytes: the offset (8), the position (4), the greatest earlier timestamp (8) and a
// CRC-32C (4). The CRC also covers the entry's slot in the array and the segment's id. So an entry can
// be verified on its own, and a search verifies only the few that it reads. The file is never synced.
// Entries that a power cut destroys fail their check, and the index is then rebuilt from the segment.

import (
	"encoding/binary"
	"errors"
	"hash/crc32"
	"io"
	"slices"
	"sort"

	"github.com/minnow/minnow/internal/platform/vfs"
)

const (
	indexEntryBytes = 24
	// minIndexIntervalBytes keeps an index below a twentieth of its segment.
	minIndexIntervalBytes = 512
	// keptIndexEntries stay in memory while a segment grows, for readers that
	// are a little behind.
	keptIndexEntries = 256
	// indexSpillEntries is how many unwritten entries make Sync write them.
	indexSpillEntries = 1024
)

// indexEntry serves lookups by offset, by position and by time.
type indexEntry struct {
	boundary
	// maxTimestamp is the greatest timestamp before the boundary. It never
	// falls, even where the records' own timestamps do.
	maxTimestamp int64
}

// index is the part of a segment's index that is in memory.
type index struct {
	// stored counts the entries in the file.
	stored int64
	// newest has the last entries. The first `written` of them are also in the file.
	newest  []indexEntry
	written int
	// lastPosition is the segment position of the last entry.
	lastPosition int64
	// rebuilds counts the rebuilds, so that a reader that found a bad entry can see whether another
	// reader has already fixed it.
	rebuilds uint32
}

// note adds entry if it is far enough from the last one.
func (x *index) note(entry indexEntry, intervalBytes int32) {
	if entry.position-x.lastPosition >= int64(max(intervalBytes, minIndexIntervalBytes)) {
		x.newest = append(x.newest, entry)
		x.lastPosition = entry.position
	}
}

func (x *index) unwritten() []indexEntry { return x.newest[x.written:] }

// dropWritten drops written entries from memory, all but the last keep.
func (x *index) dropWritten(keep int) {
	drop := x.written - keep
	switch {
	case drop <= 0:
	case drop == len(x.newest):
		x.newest, x.written = nil, 0
	default:
		x.newest, x.written = slices.Delete(x.newest, 0, drop), keep
	}
}

// searchLimit bounds a search, which finds the last boundary that is within all three limits.
type searchLimit struct {
	maxOffset    int64
	maxPosition  int64
	maxTimestamp int64
}

func (limit searchLimit) allows(b boundary) bool {
	return b.offset <= limit.maxOffset && b.position <= limit.maxPosition
}

func (limit searchLimit) allowsEntry(entry indexEntry) bool {
	return limit.allows(entry.boundary) && entry.maxTimestamp <= limit.maxTimestamp
}

// searchIndex returns the last indexed boundary of a pinned segment that is within the limit, or else
// the segment's head. The caller does not hold mu.
func (l *Log) searchIndex(s *segment, g searchLimit) boundary {
	for rebuilt := false; ; rebuilt = true {
		l.mu.Lock()
		newest, stored, rebuilds := s.index.newest, s.index.stored, s.index.rebuilds
		found := s.head()
		n := sort.Search(len(newest), func(i int) bool { return !g.allowsEntry(newest[i]) })
		if n > 0 {
			found = newest[n-1].boundary
		}
		onlyInFile := stored - int64(s.index.written)
		l.mu.Unlock()
		if n > 0 || onlyInFile == 0 {
			return found
		}

		entry, _, err := l.searchIndexFile(s, onlyInFile, g)
		if err == nil {
			return entry.boundary
		}
		if !rebuilt {
			err = l.rebuildIndex(s, rebuilds, err)
		}
		if err != nil {
			// Scanning from the start of the segment is slow but correct, and reports any damage to the
			// segment itself.
			return s.head()
		}
	}
}

// searchIndexFile returns the last of the file's first count entries that is within the limit, or else
// the segment's head, and how many entries it allows.
func (l *Log) searchIndexFile(s *segment, count int64, g searchLimit) (found indexEntry, allowed int64, err error) {
	file, err := l.fs.Open(l.path(s.fileName(indexSuffix)))
	if err != nil {
		return found, 0, err
	}
	found.boundary = s.head()
	data := make([]byte, indexEntryBytes)
	for allowed < count && err == nil {
		slot := (allowed + count) / 2
		var entry indexEntry
		entry, err = readIndexEntry(file, data, s.segmentID, slot)
		if g.allowsEntry(entry) {
			found, allowed = entry, slot+1
		} else {
			count = slot
		}
	}
	return found, allowed, errors.Join(err, file.Close())
}

func readIndexEntry(file io.ReaderAt, data []byte, id segmentID, slot int64) (indexEntry, error) {
	if n, err := file.ReadAt(data, slot*indexEntryBytes); n < len(data) {
		return indexEntry{}, err
	}
	if binary.BigEndian.Uint32(data[20:]) != indexChecksum(data[:20], id, slot) {
		return indexEntry{}, damage("index entry %d fails its checksum", slot)
	}
	return indexEntry{
		boundary: boundary{
			offset:   int64(binary.BigEndian.Uint64(data)),
			position: int64(binary.BigEndian.Uint32(data[8:])),
		},
		maxTimestamp: int64(binary.BigEndian.Uint64(data[12:])),
	}, nil
}

func encodeIndexEntries(entries []indexEntry, id segmentID, firstSlot int64) []byte {
	data := make([]byte, 0, len(entries)*indexEntryBytes)
	for i, entry := range entries {
		data = binary.BigEndian.AppendUint64(data, uint64(entry.offset))
		data = binary.BigEndian.AppendUint32(data, uint32(entry.position))
		data = binary.BigEndian.AppendUint64(data, uint64(entry.maxTimestamp))
		data = binary.BigEndian.AppendUint32(data, indexChecksum(data[len(data)-20:], id, firstSlot+int64(i)))
	}
	return data
}

func indexChecksum(fields []byte, id segmentID, slot int64) uint32 {
	seed := uint32(slot) ^ uint32(id.base)*0x9e3779b1 ^ id.generation<<24
	return crc32.Update(seed, crc32.MakeTable(crc32.Castagnoli), fields)
}

// writeIndex appends to the index file the entries that describe synced data.
// If that fails they stay in memory. The caller holds indexLock, and keeps
// the segment from being discarded.
func (l *Log) writeIndex(s *segment) {
	l.mu.Lock()
	entries, slot := s.index.unwritten(), s.index.stored
	entries = entries[:sort.Search(len(entries), func(i int) bool { return entries[i].position > s.syncedSize })]
	l.mu.Unlock()
	if len(entries) == 0 {
		return
	}
	if err := l.writeIndexEntries(s.segmentID, entries, slot); err != nil {
		l.warn("cannot write an index", "error", err)
		return
	}
	l.mu.Lock()
	defer l.mu.Unlock()
	s.index.stored += int64(len(entries))
	s.index.written += len(entries)
	s.index.dropWritten(keptIndexEntries)
}

func (l *Log) writeIndexEntries(id segmentID, entries []indexEntry, firstSlot int64) error {
	path := l.path(id.fileName(indexSuffix))
	var file vfs.File
	var err error
	if firstSlot > 0 {
		file, err = l.fs.Open(path)
	}
	if firstSlot == 0 || err != nil {
		// If earlier entries are lost, the first search that needs them notices.
		if file, err = l.fs.Create(path); err != nil {
			return err
		}
	}
	_, err = file.WriteAt(encodeIndexEntries(entries, id, firstSlot), firstSlot*indexEntryBytes)
	return errors.Join(err, file.Close())
}

// rebuildIndex writes a pinned segment's index file again from its batch headers,
// unless another reader has done so since the caller saw `rebuilds`.
func (l *Log) rebuildIndex(s *segment, rebuilds uint32, cause error) error {
	l.acquire(indexLock)
	defer l.release(indexLock)
	l.mu.Lock()
	isRebuilt, closed, limit, interval := s.index.rebuilds != rebuilds, l.closed, s.syncedSize, l.config.IndexIntervalBytes
	l.mu.Unlock()
	if closed {
		return ErrClosed
	}
	if isRebuilt {
		return nil
	}

	l.warn("rebuilding an index", "file", s.fileName(indexSuffix), "cause", cause)
	fresh := newSegment(s.segmentID)
	for c := l.verify(s, s.head(), limit); c.more(); {
		header, err := c.check()
		if err != nil {
			return err
		}
		fresh.extend(header, interval)
		c.advance(header)
	}
	if err := l.writeIndexEntries(s.segmentID, fresh.index.newest, 0); err != nil {
		return err
	}

	l.mu.Lock()
	defer l.mu.Unlock()
	s.index.newest = slices.DeleteFunc(s.index.newest, func(entry indexEntry) bool { return entry.position < limit })
	s.index.stored, s.index.written = int64(len(fresh.index.newest)), 0
	s.index.rebuilds++
	l.stateDirty = true
	return nil
}
