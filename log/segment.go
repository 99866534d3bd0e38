package log

import (
	"errors"
	"slices"
	"sort"

	"github.com/minnow/minnow/internal/platform/vfs"
	"github.com/minnow/minnow/protocol/batch"
)

// noTimestamp is Kafka's value for a timestamp that is absent.
const noTimestamp = -1

// A boundary is a point between two batches of a segment. Every batch before position has only offsets
// below offset, and no later batch has. After compaction the next batch may begin above offset.
type boundary struct {
	offset   int64
	position int64
}

// segment is one file of batches. The log's mutex guards all but the id.
type segment struct {
	segmentID
	// end is the base of the next segment. Compaction does not lower it.
	end  int64
	size int64
	// syncedSize is how much of the file itself is synced. The journal may have more.
	syncedSize int64
	// firstTimestamp is the greatest timestamp of the first batch.
	firstTimestamp int64
	maxTimestamp   int64
	// createdMillis and writtenMillis are used in place of the timestamps of records that have none.
	// After recovery they are 0 until a call supplies the current time.
	createdMillis int64
	writtenMillis int64

	index index
	gaps  gapChecks
	// counted is nil until CountRecords has scanned the segment.
	counted *recordTotals
	// file is opened by the first pin, and stays valid while there is one.
	file vfs.File
	pins int
	// journaledSize is how far the journal has the bytes after syncedSize. It may be lower than that.
	journaledSize uint32
	// needsSync makes the next sync cover the segment although it has not grown.
	needsSync bool
	// rolled is set if the segment takes no more appends. It matters only for the last segment.
	rolled bool
	// If retired is set, the last unpin closes the file. If discarded is set, it also removes the file.
	retired   bool
	discarded bool
}

func newSegment(id segmentID) *segment {
	return &segment{
		segmentID:      id,
		end:            id.base,
		firstTimestamp: noTimestamp,
		maxTimestamp:   noTimestamp,
		rolled:         id.generation > 0,
	}
}

func (s *segment) head() boundary { return boundary{offset: s.base} }
func (s *segment) tail() boundary { return boundary{offset: s.end, position: s.size} }

// extend accounts for a batch that the file now holds at its end.
func (s *segment) extend(header batch.Batch, indexIntervalBytes int32) {
	if s.size == 0 {
		s.firstTimestamp = header.MaxTimestamp()
	}
	s.index.note(indexEntry{boundary: s.tail(), maxTimestamp: s.maxTimestamp}, indexIntervalBytes)
	s.gaps.note(header, s.tail())
	if header.Count() > 0 {
		s.maxTimestamp = max(s.maxTimestamp, header.MaxTimestamp())
	}
	s.size += int64(header.Size())
	s.end = header.LastOffset() + 1
}

// newestMillis is the time by which the segment ages.
func (s *segment) newestMillis(nowMillis int64) int64 {
	if s.maxTimestamp >= 0 {
		return s.maxTimestamp
	}
	if s.writtenMillis == 0 {
		s.writtenMillis = nowMillis
	}
	return s.writtenMillis
}

func (s *segment) close() error {
	if s.file == nil {
		return nil
	}
	file := s.file
	s.file = nil
	return file.Close()
}

// last returns the newest segment, or nil. The caller holds mu.
func (l *Log) last() *segment {
	if len(l.segments) == 0 {
		return nil
	}
	return l.segments[len(l.segments)-1]
}

// segmentIndex returns the place in the list of the first segment that ends
// above offset. The caller holds mu.
func (l *Log) segmentIndex(offset int64) int {
	return sort.Search(len(l.segments), func(i int) bool { return l.segments[i].end > offset })
}

// openFile makes s.file valid. The caller holds mu.
func (l *Log) openFile(s *segment) error {
	if s.file != nil {
		return nil
	}
	file, err := l.fs.Open(l.path(s.fileName(segmentSuffix)))
	if isNotExist(err) {
		return l.readError(s, err)
	}
	if err != nil {
		return err
	}
	s.file = file
	return nil
}

// pin keeps a segment's file open and in place until unpin, whatever happens to
// the list or the log. The caller holds mu.
func (l *Log) pin(s *segment) error {
	if l.closed {
		return ErrClosed
	}
	if s.retired || s.discarded {
		return errSegmentGone
	}
	if err := l.openFile(s); err != nil {
		return err
	}
	s.pins++
	l.pins++
	return nil
}

// unpin ends a pin. The last one closes or removes the file if that was postponed. The caller does not
// hold mu.
func (l *Log) unpin(s *segment) {
	l.mu.Lock()
	defer l.mu.Unlock()
	l.unpinLocked(s)
}

// unpinLocked is unpin for a caller that holds mu, which it may release for a while.
func (l *Log) unpinLocked(s *segment) {
	s.pins--
	if s.pins == 0 && s.file != nil && (s.retired || s.discarded || l.closed) {
		// After Close another Log may own the directory. Its recovery removes the files.
		file, removeFiles := s.file, s.discarded && !l.closed
		s.file = nil
		l.pinnedDiscards = slices.DeleteFunc(l.pinnedDiscards, func(other *segment) bool { return other == s })
		l.mu.Unlock()
		err := file.Close()
		if removeFiles {
			err = errors.Join(err, l.removeFiles(s.segmentID))
		}
		if err != nil {
			l.warn("cannot release a segment; the next start will", "error", err)
		}
		l.mu.Lock()
	}
	l.pins--
	if l.closed || l.held&truncationLock != 0 {
		l.released.Broadcast()
	}
}

// discard removes the files of segments that have left the list, each as soon
// as it has no pin. The caller does not hold mu.
func (l *Log) discard(segments []*segment) {
	for _, s := range segments {
		l.mu.Lock()
		s.discarded = true
		unused := s.pins == 0
		if !unused {
			l.pinnedDiscards = append(l.pinnedDiscards, s)
		}
		l.mu.Unlock()
		if !unused {
			continue
		}
		if err := errors.Join(s.close(), l.removeFiles(s.segmentID)); err != nil {
			l.warn("cannot remove a segment; the next start will", "error", err)
		}
	}
}

func (l *Log) removeFiles(id segmentID) error {
	return errors.Join(
		removeIfPresent(l.fs, l.path(id.fileName(indexSuffix))),
		removeIfPresent(l.fs, l.path(id.fileName(segmentSuffix))),
	)
}
