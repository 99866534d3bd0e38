package log

import (
	"math"
	"slices"
	"time"

	"github.com/minnow/minnow/log/datadir"
	"github.com/minnow/minnow/protocol/errcode"
)

// DeleteBefore durably raises the log start offset, and deletes the segments that lie wholly below it
// (KIP-107). An offset above the high watermark is refused with OffsetOutOfRange. Any other error but
// ErrClosed and ErrNoSpace is permanent.
func (l *Log) DeleteBefore(offset int64) error {
	l.acquire(maintenanceLock)
	defer l.release(maintenanceLock)
	return l.raiseStart(func() (int64, error) {
		if offset < 0 || offset > l.offsets.HighWatermark {
			return 0, errcode.New(errcode.OffsetOutOfRange,
				"cannot delete records before offset %d: it must be from 0 to the high watermark, %d", offset, l.offsets.HighWatermark)
		}
		return offset, nil
	})
}

// ApplyRetention deletes the oldest segments that exceed retention.ms or retention.bytes, if the
// cleanup policy includes deletion. It never deletes records at or above the high watermark. It may
// delete the last segment, and the log end offset then stays the same.
func (l *Log) ApplyRetention(now time.Time) error {
	l.acquire(maintenanceLock)
	defer l.release(maintenanceLock)
	return l.raiseStart(func() (int64, error) { return l.retainedFrom(now.UnixMilli()), nil })
}

// retainedFrom returns the first offset that retention keeps. The caller holds mu.
func (l *Log) retainedFrom(nowMillis int64) int64 {
	start, topic := l.offsets.Start, l.config
	if !topic.Delete {
		return start
	}
	size, deferredMillis := l.sizeBytes(), int64(math.MinInt64)
	for _, s := range l.segments {
		size -= s.size
		surplus := topic.RetentionBytes >= 0 && size >= topic.RetentionBytes
		newestMillis := s.newestMillis(nowMillis)
		expired := topic.RetentionMillis >= 0 && l.clock.Between(newestMillis, nowMillis) > topic.RetentionMillis
		if !surplus && !expired && topic.RetentionMillis >= 0 && nowMillis-newestMillis > topic.RetentionMillis {
			// The segment has expired by the wall clock, but a clock jump makes its true age uncertain. It
			// is deleted once a newer segment has certainly expired.
			deferredMillis = max(deferredMillis, newestMillis)
			continue
		}
		expired = expired && newestMillis >= deferredMillis
		if s.end > min(l.offsets.HighWatermark, l.retainFrom) || !surplus && !expired {
			break
		}
		start = s.end
	}
	return start
}

// raiseStart moves the log start to the offset that choose picks under mu. The
// caller holds maintenanceLock.
func (l *Log) raiseStart(choose func() (int64, error)) error {
	l.mu.Lock()
	start, err := int64(0), l.writable()
	if err == nil {
		start, err = choose()
	}
	if err != nil || start <= l.offsets.Start {
		l.mu.Unlock()
		return err
	}
	var deletedEnd int64
	for _, s := range l.segments[:l.segmentIndex(start)] {
		s.rolled, deletedEnd = true, s.end
	}
	l.mu.Unlock()

	// Producer state outlives the records that it came from.
	if err := l.checkpointThrough(deletedEnd); err != nil {
		return err
	}
	deleted, err := l.commitStart(start)
	l.discard(deleted)
	return err
}

// commitStart makes a new log start durable and then visible, and returns the
// segments that it took off the list.
func (l *Log) commitStart(start int64) ([]*segment, error) {
	l.acquire(syncLock)
	defer l.release(syncLock)
	if err := l.sync(); err != nil {
		return nil, err
	}
	l.manifest.Put(l.key, datadir.Bounds{LogStart: start, Synced: l.Offsets().Synced})
	if err := l.manifest.Flush(); err != nil {
		return nil, l.fail("save the log start", err)
	}
	l.mu.Lock()
	defer l.mu.Unlock()
	l.offsets.Start, l.stateDirty = start, true
	l.updateLastStable()
	return l.dropBefore(start), nil
}

// dropBefore forgets what lies below offset, and returns the segments that do.
func (l *Log) dropBefore(offset int64) []*segment {
	l.epochs.dropBefore(offset)
	l.transactions.DropBefore(offset)
	n := l.segmentIndex(offset)
	dropped := slices.Clone(l.segments[:n])
	l.segments = slices.Delete(l.segments, 0, n)
	return dropped
}

// RetainFrom keeps retention and compaction away from every segment that has records at or above
// offset. It does not affect DeleteBefore.
func (l *Log) RetainFrom(offset int64) {
	l.mu.Lock()
	defer l.mu.Unlock()
	l.retainFrom = offset
}

// SegmentInfo describes one segment.
type SegmentInfo struct {
	End       int64
	SizeBytes int64
	// AgeMillis is the age of the newest record up to End, as retention measures it.
	AgeMillis int64
	// IsActive says that the segment still takes appends.
	IsActive bool
}

// Segments describes the segments, oldest first. To free a segment's space, pass its End to
// DeleteBefore.
func (l *Log) Segments(now time.Time) []SegmentInfo {
	l.mu.Lock()
	defer l.mu.Unlock()
	extents := slices.Grow([]SegmentInfo(nil), len(l.segments))
	nowMillis, age := now.UnixMilli(), int64(math.MaxInt64)
	for _, s := range l.segments {
		age = min(age, l.clock.Between(s.newestMillis(nowMillis), nowMillis))
		extents = append(extents, SegmentInfo{End: s.end, SizeBytes: s.size, AgeMillis: age, IsActive: s == l.last() && !s.rolled})
	}
	return extents
}
