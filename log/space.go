package log

import (
	"errors"
	"math"
	"path/filepath"
	"slices"
	"time"

	"github.com/minnow/minnow/internal/platform/vfs"
	"github.com/minnow/minnow/protocol/errcode"
)

// ErrNoSpace refuses a write that the disk has no room for. The log is as it was,
// and every producer retries on this code.
var ErrNoSpace error = errcode.New(errcode.KafkaStorageError, "the broker's disk, or its disk budget, is full: the records were not written")

// IsSegment reports whether path names a file of records.
func IsSegment(path string) bool {
	suffix := filepath.Ext(path)
	return suffix == segmentSuffix || suffix == unfinishedSuffix || isPatchFile(path)
}

// write puts batches at the end of s, the last segment. The caller holds mu.
func (l *Log) write(s *segment, batches []byte) error {
	_, err := s.file.WriteAt(batches, s.size)
	if err == nil {
		return nil
	}
	if vfs.IsNoSpace(err) && l.takeBack(s) == nil {
		return ErrNoSpace
	}
	return l.failLocked("write to a segment", err)
}

// takeBack removes what a write left of itself when it ran out of space.
func (l *Log) takeBack(s *segment) error {
	if s.size > 0 {
		// Or after a power cut those bytes could be back, in front of the next segment.
		s.doubtful = true
		return s.file.Truncate(s.size)
	}
	l.segments = l.segments[:len(l.segments)-1]
	return errors.Join(s.close(), l.removeFiles(s.segmentID))
}

// cannotStart returns the error for a segment that could not be begun. The caller holds mu.
func (l *Log) cannotStart(err error) error {
	if vfs.IsNoSpace(err) {
		return ErrNoSpace
	}
	return l.failLocked("start a segment", err)
}

// SegmentInfo is the records of one segment.
type SegmentInfo struct {
	End       int64
	SizeBytes int64
	// AgeMillis is that of the youngest record up to End, as retention measures it.
	AgeMillis int64
	// IsActive says that the segment still takes appends.
	IsActive bool
}

// Segments describes the segments, oldest first. DeleteBefore frees the space of
// one when it is given its end.
func (l *Log) Segments(now time.Time) []SegmentInfo {
	l.mu.Lock()
	defer l.mu.Unlock()
	extents := slices.Grow([]SegmentInfo(nil), len(l.segments))
	nowMillis, age := now.UnixMilli(), int64(math.MaxInt64)
	for _, s := range l.segments {
		age = min(age, l.clock.Between(s.newestMillis(nowMillis), nowMillis))
		extents = append(extents, SegmentInfo{End: s.end, SizeBytes: s.size, AgeMillis: age, IsActive: s == l.last() && !s.sealed})
	}
	return extents
}

// Roll ends the active segment, so that the next append begins another.
func (l *Log) Roll() {
	l.mu.Lock()
	defer l.mu.Unlock()
	if s := l.last(); s != nil && s.size > 0 {
		s.sealed = true
	}
}
