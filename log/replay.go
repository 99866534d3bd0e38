package log

// This file puts back what a crash has taken from the segments: the bytes that were only in the
// journal, and a last page that was garbled. Recovery writes them to the segments. Inspect changes
// nothing, so it reads the segments through a replayedFS.

import (
	"bytes"
	"errors"
	"io"
	"path/filepath"

	"github.com/minnow/minnow/internal/platform/vfs"
	"github.com/minnow/minnow/log/journal"
)

// replay is what the journal knows of a log that was in use at a crash.
type replay struct {
	// isNeeded is false if the log was closed cleanly.
	isNeeded bool
	entries  []journal.Entry
	// writes has the bytes to put into the segments, in order.
	writes []segmentWrite
}

type segmentWrite struct {
	id       segmentID
	position int64
	data     []byte
}

func (w segmentWrite) end() int64 { return w.position + int64(len(w.data)) }

func (l *Log) readJournal(from *journal.Journal) (r replay, err error) {
	r.entries, r.isNeeded, err = from.Unrecovered(l.key)
	return r, err
}

// syncedEnd returns the offset up to which the journal says that the log was durable.
func (r *replay) syncedEnd() int64 {
	if len(r.entries) == 0 {
		return 0
	}
	return r.entries[len(r.entries)-1].End
}

// epochAt returns the leader epoch of an offset, if the last sync of the segments recorded it.
func (r *replay) epochAt(offset int64) (epoch int32, known bool) {
	if len(r.entries) == 0 {
		return 0, false
	}
	return r.entries[0].EpochAt(offset)
}

// hasWholeLog reports whether the journal has every byte from offset 0 up to an offset at least.
func (r *replay) hasWholeLog(syncedEnd int64) bool {
	var previous journal.Entry
	for _, e := range r.entries {
		continues := e.Segment == previous.Segment && e.Position == previous.EndPosition()
		if len(e.Data) == 0 || !continues && (e.Segment != previous.End || e.Position > 0) {
			return false
		}
		previous = e
	}
	return previous.End > 0 && previous.End >= syncedEnd
}

// planReplay fills in r.writes, and raises sizes to what the segment files will have. saved is the
// checkpoint or nil, and syncedEnd comes from the manifest.
func (l *Log) planReplay(r *replay, saved *snapshot, sizes map[segmentID]int64, syncedEnd int64) {
	if !r.isNeeded || saved == nil && len(sizes) == 0 && !r.hasWholeLog(syncedEnd) {
		return // A directory that has lost its files must go on looking like one.
	}
	var savedEnd int64
	growing := &segment{segmentID: segmentID{base: noOffset}}
	if saved != nil {
		savedEnd = saved.end
	}
	if saved != nil && len(saved.segments) > 0 {
		growing = &saved.segments[len(saved.segments)-1]
		if size, present := sizes[growing.segmentID]; present && size < growing.size {
			return // Filling the gap with zeros would hide that damage.
		}
		page := segmentWrite{growing.segmentID, growing.size - int64(len(saved.lastPage)), saved.lastPage}
		if _, present := sizes[page.id]; present && !l.segmentHas(page) {
			r.writes = append(r.writes, page)
		}
	}
	for _, e := range r.entries {
		w := segmentWrite{segmentID{base: e.Segment}, e.Position, e.Data}
		_, present := sizes[w.id]
		if w.id == growing.segmentID {
			// Pages that the checkpoint covers are not written again, since other bytes in them have no copy.
			skipped := min(max(growing.size-growing.size%journal.PageBytes-w.position, 0), int64(len(w.data)))
			w.position, w.data = w.position+skipped, w.data[skipped:]
			if !present || e.End <= savedEnd {
				continue
			}
		} else if e.Segment < savedEnd || !present && w.position > 0 {
			continue
		}
		if len(w.data) > 0 {
			r.writes, sizes[w.id] = append(r.writes, w), max(sizes[w.id], w.end())
		}
	}
}

// segmentHas reports whether a segment can be read, and has the bytes of a write already.
func (l *Log) segmentHas(w segmentWrite) bool {
	if len(w.data) == 0 {
		return true
	}
	file, err := l.fs.Open(l.path(w.id.fileName(segmentSuffix)))
	if err != nil {
		return false
	}
	defer file.Close()
	found := make([]byte, len(w.data))
	n, _ := file.ReadAt(found, w.position)
	return bytes.Equal(found[:n], w.data)
}

// writeReplay writes to the segments and syncs them, but not their names. It also writes bytes that
// seem to be there, because after a failed fsync Linux serves bytes that it will never save.
func (l *Log) writeReplay(r *replay) error {
	if len(r.writes) == 0 {
		return nil
	}
	if err := l.fs.MkdirAll(l.directory()); err != nil {
		return err
	}
	for _, w := range r.writes {
		path := l.path(w.id.fileName(segmentSuffix))
		file, err := l.fs.Open(path)
		if isNotExist(err) {
			file, err = l.fs.Create(path)
		}
		if err != nil {
			return err
		}
		if _, err = file.WriteAt(w.data, w.position); err == nil {
			err = file.Sync()
		}
		if err := errors.Join(err, file.Close()); err != nil {
			return err
		}
	}
	return nil
}

// replayedFS shows a partition's segments as they will be after writeReplay. They can only be read.
type replayedFS struct {
	vfs.FS
	writes []segmentWrite
}

func (r replayedFS) Open(path string) (vfs.File, error) {
	var writes []segmentWrite
	for _, w := range r.writes {
		if w.id.fileName(segmentSuffix) == filepath.Base(path) {
			writes = append(writes, w)
		}
	}
	file, err := r.FS.Open(path)
	if len(writes) == 0 || err != nil && !isNotExist(err) {
		return file, err
	}
	return replayedFile{File: file, writes: writes}, nil
}

// replayedFile is a segment of a replayedFS. Its File is nil if the segment has yet to be created.
type replayedFile struct {
	vfs.File
	writes []segmentWrite
}

func (f replayedFile) ReadAt(data []byte, position int64) (n int, err error) {
	if f.File != nil {
		n, err = f.File.ReadAt(data, position)
		if err != nil && !errors.Is(err, io.EOF) {
			return n, err
		}
	}
	clear(data[n:])
	for _, w := range f.writes {
		from, to := max(w.position, position), min(w.end(), position+int64(len(data)))
		if from < to {
			copy(data[from-position:], w.data[from-w.position:to-w.position])
		}
		n = max(n, int(max(to-position, 0)))
	}
	if n < len(data) {
		return n, io.EOF
	}
	return n, nil
}

func (f replayedFile) Close() error {
	if f.File == nil {
		return nil
	}
	return f.File.Close()
}
