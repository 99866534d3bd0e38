package datadir

import (
	"encoding/binary"
	"fmt"
	"iter"
	"maps"
	"path/filepath"
	"slices"

	"github.com/minnow/minnow/internal/platform/vfs"
	"github.com/minnow/minnow/log/journal"
	"github.com/minnow/minnow/protocol"
)

// The manifest's file has one frame for each flush. Numbers are
// big-endian, and widths are in bytes.
//
//	file    | mark | mark | frame | frame | ...
//	mark    | CRC-32C 4 | synced length of the file 8 | padding |
//	frame   | CRC-32C 4 | count 4 | count entries | padding |
//	entry   | kind 1 | topic id 16 | partition 4 | log start 8 | offset 8 |
//
// An entry of kind 0 unlists a partition, and one of kind 1 lists it with its synced
// offset. Both set its high watermark to zero. Kind 2, which format 1 lacks, follows
// either, and its offset is the high watermark.
//
// A checksum covers the rest of its mark or frame. Marks tell a torn tail from
// damage: the file must be valid up to the higher one, and is cut at the first
// fault beyond it. A mark is written after the sync that it reports, and needs
// no sync of its own, since a stale one is still true. The two are written alternately, so a
// torn mark leaves the other.
//
// Zeros pad each mark and frame to whole pages. Some disks garble the page that
// they are writing when the power fails, and it must hold nothing that was synced.
// Format 1 had no padding, and such a file is rewritten when it is opened.
const (
	checksumBytes     = 4
	pageBytes         = journal.PageBytes
	unpaddedMarkBytes = checksumBytes + 8
	headerBytes       = 2 * pageBytes
	frameHeaderBytes  = checksumBytes + 4
	changeBytes       = 1 + 16 + 4 + 8 + 8

	// The file is rewritten once it is this long, and growthFactor times what it lists.
	minRewriteBytes = 64 << 10
	growthFactor    = 4
)

// The kinds of entry.
const (
	unlistedEntry byte = iota
	listedEntry
	highWatermarkEntry
)

// change is a partition's new state.
type change struct {
	key           protocol.TopicIDPartition
	bounds        Bounds
	listed        bool
	highWatermark int64
}

// manifestState is what a manifest holds. A partition that has never been synced is not
// listed, and may have a high watermark all the same.
type manifestState struct {
	entries        map[protocol.TopicIDPartition]Bounds
	highWatermarks map[protocol.TopicIDPartition]int64
}

func (s manifestState) changes(keys iter.Seq[protocol.TopicIDPartition]) (changes []change) {
	for _, key := range slices.Compact(slices.SortedFunc(keys, protocol.TopicIDPartition.Compare)) {
		bounds, listed := s.entries[key]
		changes = append(changes, change{key: key, bounds: bounds, listed: listed, highWatermark: s.highWatermarks[key]})
	}
	return changes
}

// all returns the changes that make the state from nothing.
func (s manifestState) all() []change {
	return s.changes(slices.Values(slices.AppendSeq(slices.Collect(maps.Keys(s.entries)), maps.Keys(s.highWatermarks))))
}

// manifestFile is the manifest's open file. It is not safe for concurrent use.
type manifestFile struct {
	fs       vfs.FS
	path     string
	file     vfs.File // nil once closed
	length   int64
	nextMark int64 // 0 or 1
}

func openManifestFile(files vfs.FS, path string) (*manifestFile, manifestState, error) {
	data, err := vfs.ReadFile(files, path)
	if err != nil {
		return nil, manifestState{}, err
	}
	found, err := decodeManifest(data)
	if err != nil {
		return nil, manifestState{}, fmt.Errorf("%w: %s is %w: %s", vfs.ErrCorrupt, path, err, Advice(filepath.Dir(path)))
	}
	f := &manifestFile{fs: files, path: path, length: found.validEnd, nextMark: found.olderMark}
	// Frames beyond the mark will now be relied on, but after a failed fsync they may be only in the page
	// cache. They may also have been synced, so they must not be written again in place.
	if !found.isPadded || int64(len(data)) > found.synced {
		return f, found.state, f.rewrite(found.state.all())
	}
	f.file, err = files.Open(path)
	return f, found.state, err
}

func (f *manifestFile) append(changes []change) error {
	frame := encodeFrame(changes)
	if _, err := f.file.WriteAt(frame, f.length); err != nil {
		return err
	}
	f.length += int64(len(frame))
	if err := f.file.Sync(); err != nil {
		return err
	}
	_, err := f.file.WriteAt(encodeMark(f.length), f.nextMark*pageBytes)
	f.nextMark = 1 - f.nextMark
	return err
}

func (f *manifestFile) hasOutgrown(entries int) bool {
	return f.length > max(minRewriteBytes, growthFactor*changeBytes*int64(entries))
}

// rewrite replaces the file with one that holds only the given state.
func (f *manifestFile) rewrite(state []change) (err error) {
	if err := f.close(); err != nil {
		return err
	}
	data := encodeManifest(state)
	if err := vfs.ReplaceFile(f.fs, f.path, data); err != nil {
		return err
	}
	f.length = int64(len(data))
	f.file, err = f.fs.Open(f.path)
	return err
}

func (f *manifestFile) close() error {
	file := f.file
	f.file = nil
	if file == nil {
		return nil
	}
	return file.Close()
}

func encodeManifest(state []change) []byte {
	var frame []byte
	if len(state) > 0 {
		frame = encodeFrame(state)
	}
	mark := encodeMark(int64(headerBytes + len(frame)))
	return append(append(mark, mark...), frame...)
}

func encodeMark(length int64) []byte {
	return withChecksum(padded(binary.BigEndian.AppendUint64(make([]byte, checksumBytes), uint64(length))))
}

func encodeFrame(changes []change) []byte {
	frame := make([]byte, frameHeaderBytes, frameHeaderBytes+len(changes)*changeBytes)
	add := func(kind byte, key protocol.TopicIDPartition, logStart, offset int64) {
		frame = append(append(frame, kind), key.TopicID[:]...)
		frame = binary.BigEndian.AppendUint32(frame, uint32(key.Partition))
		frame = binary.BigEndian.AppendUint64(frame, uint64(logStart))
		frame = binary.BigEndian.AppendUint64(frame, uint64(offset))
	}
	for _, c := range changes {
		kind := unlistedEntry
		if c.listed {
			kind = listedEntry
		}
		add(kind, c.key, c.bounds.LogStart, c.bounds.Synced)
		if c.highWatermark > 0 {
			add(highWatermarkEntry, c.key, 0, c.highWatermark)
		}
	}
	binary.BigEndian.PutUint32(frame[checksumBytes:], uint32((len(frame)-frameHeaderBytes)/changeBytes))
	return withChecksum(padded(frame))
}

func paddedSize(size int64) int64 { return (size + pageBytes - 1) / pageBytes * pageBytes }

func padded(block []byte) []byte {
	size := int64(len(block))
	return append(block, make([]byte, paddedSize(size)-size)...)
}

// decodedManifest is what a manifest's file holds.
type decodedManifest struct {
	state    manifestState
	isPadded bool
	// synced is the higher valid mark, and valid is where the first bad frame begins.
	synced, validEnd int64
	// validMarks counts the marks whose checksums hold, and olderMark is the one to write next.
	validMarks, olderMark int64
}

// decodeManifest fails if the file is damaged below the length that is known to have been synced.
func decodeManifest(data []byte) (found decodedManifest, err error) {
	markBytes := int64(pageBytes)
	found.decodeMarks(data, markBytes)
	if found.validMarks == 0 {
		markBytes = unpaddedMarkBytes
		found.decodeMarks(data, markBytes)
	}
	if found.validMarks > 0 {
		found.isPadded = markBytes == pageBytes
		found.state, found.validEnd = decodeFrames(data, 2*markBytes, found.isPadded)
	}
	if found.synced < 2*markBytes || found.validEnd < found.synced {
		return decodedManifest{}, fmt.Errorf("cut short or unreadable from byte %d", min(found.synced, found.validEnd))
	}
	return found, nil
}

func (d *decodedManifest) decodeMarks(data []byte, markBytes int64) {
	if int64(len(data)) < 2*markBytes {
		return
	}
	for index := range int64(2) {
		mark := data[index*markBytes:][:markBytes]
		if !hasValidChecksum(mark) {
			continue
		}
		d.validMarks++
		if length := int64(binary.BigEndian.Uint64(mark[checksumBytes:])); length > d.synced {
			d.synced, d.olderMark = length, 1-index
		}
	}
}

// decodeFrames replays the frames from start up to the first fault, and returns where that is.
func decodeFrames(data []byte, start int64, isPadded bool) (state manifestState, validEnd int64) {
	state = manifestState{entries: map[protocol.TopicIDPartition]Bounds{}, highWatermarks: map[protocol.TopicIDPartition]int64{}}
	rest := data[start:]
	for len(rest) >= frameHeaderBytes {
		used := frameHeaderBytes + changeBytes*int64(binary.BigEndian.Uint32(rest[checksumBytes:]))
		size := used
		if isPadded {
			size = paddedSize(used)
		}
		if size > int64(len(rest)) || !hasValidChecksum(rest[:size]) {
			break
		}
		for c := rest[frameHeaderBytes:used]; len(c) > 0; c = c[changeBytes:] {
			key := protocol.TopicIDPartition{TopicID: protocol.TopicID(c[1:17]), Partition: int32(binary.BigEndian.Uint32(c[17:]))}
			logStart, offset := int64(binary.BigEndian.Uint64(c[21:])), int64(binary.BigEndian.Uint64(c[29:]))
			delete(state.highWatermarks, key)
			switch c[0] {
			case unlistedEntry:
				delete(state.entries, key)
			case listedEntry:
				state.entries[key] = Bounds{LogStart: logStart, Synced: offset}
			case highWatermarkEntry:
				state.highWatermarks[key] = offset
			}
		}
		rest = rest[size:]
	}
	return state, int64(len(data) - len(rest))
}

func withChecksum(block []byte) []byte {
	binary.BigEndian.PutUint32(block, vfs.Checksum(block[checksumBytes:]))
	return block
}

func hasValidChecksum(block []byte) bool {
	return binary.BigEndian.Uint32(block) == vfs.Checksum(block[checksumBytes:])
}
