package log

import (
	"math"
	"slices"
	"time"

	"github.com/minnow/minnow/log/datadir"
	"github.com/minnow/minnow/protocol/errcode"
)

// DeleteBefore raises the log start to offset, durably, and deletes the segments
// that lie wholly below it. An offset above the high watermark is refused with
// OffsetOutOfRange; any other error but ErrClosed and ErrNoSpace is final.
func (l *Log) DeleteBefore(offset int64) error {
	l.takeTurn(maintenanceTurn)
	defer l.endTurn(maintenanceTurn)
	return l.raiseStart(func() (int64, error) {
		if offset < 0 || offset > l.offsets.HighWatermark {
			return 0, errcode.New(errcode.OffsetOutOfRange,
				"cannot delete records before offset %d: it must be from 0 to the high watermark, %d", offset, l.offsets.HighWatermark)
		}
		return offset, nil
	})
}

// ApplyRetention deletes the oldest segments that retention.ms and retention.bytes no
// longer cover, if the topic's cleanup policy includes deletion. Nothing at or
// above the high watermark goes. The last segment may, and the log keeps its end.
func (l *Log) ApplyRetention(now time.Time) error {
	l.takeTurn(maintenanceTurn)
	defer l.endTurn(maintenanceTurn)
	return l.raiseStart(func() (int64, error) { return l.retainedFrom(now.UnixMilli()), nil })
}

// retainedFrom returns the first offset that retention keeps. The caller holds mu.
func (l *Log) retainedFrom(nowMillis int64) int64 {
	start, topic := l.offsets.Start, l.config
	if !topic.Delete {
		return start
	}
	size, doubtedMillis := l.sizeBytes(), int64(math.MinInt64)
	for _, s := range l.segments {
		size -= s.size
		surplus := topic.RetentionBytes >= 0 && size >= topic.RetentionBytes
		newestMillis := s.newestMillis(nowMillis)
		expired := topic.RetentionMillis >= 0 && l.clock.Between(newestMillis, nowMillis) > topic.RetentionMillis
		if !surplus && !expired && topic.RetentionMillis >= 0 && nowMillis-newestMillis > topic.RetentionMillis {
			// Only doubt of the clock keeps it, so it goes when a newer one is surely old enough.
			doubtedMillis = max(doubtedMillis, newestMillis)
			continue
		}
		expired = expired && newestMillis >= doubtedMillis
		if s.end > min(l.offsets.HighWatermark, l.heldFrom) || !surplus && !expired {
			break
		}
		start = s.end
	}
	return start
}

// raiseStart moves the log start to the offset that choose picks under mu. The
// caller has the maintenance turn.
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
		s.sealed, deletedEnd = true, s.end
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
	l.takeTurn(syncTurn)
	defer l.endTurn(syncTurn)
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
	l.transactions.dropBefore(offset)
	n := l.segmentIndex(offset)
	dropped := slices.Clone(l.segments[:n])
	l.segments = slices.Delete(l.segments, 0, n)
	return dropped
}
