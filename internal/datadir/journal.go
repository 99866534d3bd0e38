package datadir

import (
	"encoding/binary"
	"errors"
	"fmt"
	"path/filepath"

	"github.com/minnow/minnow/internal/vfs"
)

// The manifest's file is a journal with one frame for each flush. Numbers are
// big-endian, and widths are in bytes.
//
//	file    | mark | mark | frame | frame | ...
//	mark    | CRC-32C 4 | synced length of the file 8 |
//	frame   | CRC-32C 4 | count 4 | count changes |
//	change  | listed 1 | topic id 16 | partition 4 | log start 8 | synced 8 |
//
// A checksum covers the rest of its mark or frame. Marks tell a torn tail from
// damage: the file must be sound up to the higher one, and is cut at the first
// fault beyond it. A mark is written after the sync that it reports, and needs
// no sync of its own, since a stale one is still true. The two take turns, so a
// torn mark leaves the other.
const (
	checksumBytes    = 4
	markBytes        = checksumBytes + 8
	headerBytes      = 2 * markBytes
	frameHeaderBytes = checksumBytes + 4
	changeBytes      = 1 + 16 + 4 + 8 + 8

	// The journal is rewritten once it is this long, and growthFactor times what it lists.
	minRewriteBytes = 64 << 10
	growthFactor    = 4
)

// change is a partition's new state.
type change struct {
	key    Key
	bounds Bounds
	listed bool
}

// journal is the manifest's open file. It is not safe for concurrent use.
type journal struct {
	fs       vfs.FS
	path     string
	file     vfs.File // nil once closed
	length   int64
	nextMark int64 // 0 or 1
}

func openJournal(files vfs.FS, path string) (*journal, map[Key]Bounds, error) {
	data, err := vfs.ReadFile(files, path)
	if err != nil {
		return nil, nil, err
	}
	synced, olderMark := decodeMarks(data)
	entries, sound := decodeFrames(data)
	if synced < headerBytes || sound < synced {
		return nil, nil, fmt.Errorf("%w: %s is cut short or unreadable from byte %d: %s",
			vfs.ErrCorrupt, path, min(synced, sound), Advice(filepath.Dir(path)))
	}
	j := &journal{fs: files, path: path, length: sound, nextMark: olderMark}
	if j.file, err = files.Open(path); err != nil {
		return nil, nil, err
	}
	if int64(len(data)) > synced {
		// Sound frames beyond the mark are about to be relied on, and may be only in the page cache.
		// After a failed fsync they are no longer dirty there, so only writing them again saves them.
		_, err = j.file.WriteAt(data[synced:sound], synced)
		if err == nil {
			err = j.file.Truncate(sound)
		}
		if err == nil {
			err = j.syncAndMark()
		}
		if err != nil {
			return nil, nil, errors.Join(err, j.close())
		}
	}
	return j, entries, nil
}

func (j *journal) append(changes []change) error {
	frame := encodeFrame(changes)
	if _, err := j.file.WriteAt(frame, j.length); err != nil {
		return err
	}
	j.length += int64(len(frame))
	return j.syncAndMark()
}

func (j *journal) syncAndMark() error {
	if err := j.file.Sync(); err != nil {
		return err
	}
	_, err := j.file.WriteAt(encodeMark(j.length), j.nextMark*markBytes)
	j.nextMark = 1 - j.nextMark
	return err
}

func (j *journal) hasOutgrown(entries int) bool {
	return j.length > max(minRewriteBytes, growthFactor*changeBytes*int64(entries))
}

// rewrite replaces the file with one that holds only the given state.
func (j *journal) rewrite(state []change) (err error) {
	if err := j.close(); err != nil {
		return err
	}
	data := encodeManifest(state)
	if err := vfs.ReplaceFile(j.fs, j.path, data); err != nil {
		return err
	}
	j.length = int64(len(data))
	j.file, err = j.fs.Open(j.path)
	return err
}

func (j *journal) close() error {
	file := j.file
	if j.file = nil; file == nil {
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
	return withChecksum(binary.BigEndian.AppendUint64(make([]byte, checksumBytes), uint64(length)))
}

func encodeFrame(changes []change) []byte {
	frame := make([]byte, checksumBytes, frameHeaderBytes+len(changes)*changeBytes)
	frame = binary.BigEndian.AppendUint32(frame, uint32(len(changes)))
	for _, c := range changes {
		var listed byte
		if c.listed {
			listed = 1
		}
		frame = append(append(frame, listed), c.key.TopicID[:]...)
		frame = binary.BigEndian.AppendUint32(frame, uint32(c.key.Partition))
		frame = binary.BigEndian.AppendUint64(frame, uint64(c.bounds.LogStart))
		frame = binary.BigEndian.AppendUint64(frame, uint64(c.bounds.Synced))
	}
	return withChecksum(frame)
}

// decodeMarks returns the higher sound mark, or zero, and which mark to write next.
func decodeMarks(data []byte) (synced, older int64) {
	if len(data) < headerBytes {
		return 0, 0
	}
	for index := range int64(2) {
		mark := data[index*markBytes:][:markBytes]
		if length := int64(binary.BigEndian.Uint64(mark[checksumBytes:])); checksumHolds(mark) && length > synced {
			synced, older = length, 1-index
		}
	}
	return synced, older
}

// decodeFrames replays frames up to the first fault, and returns where that is.
func decodeFrames(data []byte) (entries map[Key]Bounds, sound int64) {
	entries = map[Key]Bounds{}
	rest := data[min(headerBytes, len(data)):]
	for len(rest) >= frameHeaderBytes {
		size := frameHeaderBytes + changeBytes*int64(binary.BigEndian.Uint32(rest[checksumBytes:]))
		if size > int64(len(rest)) || !checksumHolds(rest[:size]) {
			break
		}
		for c := rest[frameHeaderBytes:size]; len(c) > 0; c = c[changeBytes:] {
			key := Key{TopicID: [16]byte(c[1:17]), Partition: int32(binary.BigEndian.Uint32(c[17:]))}
			if c[0] == 0 {
				delete(entries, key)
			} else {
				entries[key] = Bounds{LogStart: int64(binary.BigEndian.Uint64(c[21:])), Synced: int64(binary.BigEndian.Uint64(c[29:]))}
			}
		}
		rest = rest[size:]
	}
	return entries, int64(len(data) - len(rest))
}

func withChecksum(block []byte) []byte {
	binary.BigEndian.PutUint32(block, vfs.Checksum(block[checksumBytes:]))
	return block
}

func checksumHolds(block []byte) bool {
	return binary.BigEndian.Uint32(block) == vfs.Checksum(block[checksumBytes:])
}
