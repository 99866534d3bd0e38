package log

import (
	"math"
	"time"

	"github.com/minnow/minnow/protocol/batch"
	"github.com/minnow/minnow/protocol/errcode"
)

// AppendAsFollower writes batches exactly as the leader has them, including the gaps that compaction
// has left, and returns the log end offset. It never syncs.
//
// It returns CorruptMessage for batches that are damaged or out of order, and OffsetOutOfRange if the
// first begins below the log end. In both cases the log is unchanged. After ErrNoSpace the log may
// have some of the first batches. After any other error it has failed permanently.
func (l *Log) AppendAsFollower(batches []byte, now time.Time) (end int64, err error) {
	refusal := checkFollowerBatches(batches)
	l.mu.Lock()
	defer l.mu.Unlock()
	l.awaitTruncation()
	if err := l.writable(); err != nil {
		return l.offsets.End, err
	}
	if refusal != nil || len(batches) == 0 {
		return l.offsets.End, refusal
	}
	switch first := batch.Batch(batches); {
	case first.BaseOffset() < l.offsets.End:
		return l.offsets.End, errcode.New(errcode.OffsetOutOfRange,
			"the leader's batch begins at offset %d, below the log end %d", first.BaseOffset(), l.offsets.End)
	case first.LeaderEpoch() < l.lastEpoch():
		return l.offsets.End, errcode.New(errcode.CorruptMessage,
			"the leader's batch has epoch %d, and cannot follow epoch %d", first.LeaderEpoch(), l.lastEpoch())
	}

	l.epochs.dropFrom(l.offsets.End)
	for len(batches) > 0 && err == nil {
		batches, err = l.writeFollowerBatches(batches, now.UnixMilli())
	}
	return l.offsets.End, err
}

// SyncGaps syncs the log if an append since the last sync left a gap in the offsets. Recovery would
// mistake a gap beyond the manifest's synced offset for a torn write, and truncate the log there.
func (l *Log) SyncGaps() error {
	l.mu.Lock()
	hasGap := l.gapUnsynced
	l.mu.Unlock()
	if !hasGap {
		return nil
	}
	_, err := l.Sync()
	return err
}

// checkFollowerBatches checks the CRCs and the order of batches from another replica.
func checkFollowerBatches(batches []byte) error {
	end, epoch := int64(0), int32(0)
	for len(batches) > 0 {
		b, rest, err := batch.Next(batches)
		if err == nil {
			err = b.Verify()
		}
		if err == nil {
			_, err = markerOf(b)
		}
		if err != nil {
			return errcode.New(errcode.CorruptMessage, "the leader sent a damaged batch: %v", err)
		}
		if !follows(b, end) || b.LeaderEpoch() < epoch {
			return errcode.New(errcode.CorruptMessage, "the leader's batch at offset %d is out of order", b.BaseOffset())
		}
		batches, end, epoch = rest, b.LastOffset()+1, b.LeaderEpoch()
	}
	return nil
}

// writeFollowerBatches writes, in one go, the checked batches that fit a segment, and
// returns the rest.
func (l *Log) writeFollowerBatches(batches []byte, nowMillis int64) (rest []byte, err error) {
	length := batch.Batch(batches).Size()
	s, err := l.segmentFor(batches[:length], nowMillis)
	if err != nil {
		return nil, l.rollError(err)
	}
	for room := min(l.config.SegmentBytes, math.MaxInt32) - s.size; length < len(batches); {
		next := batch.Batch(batches[length:]).Size()
		if int64(length+next) > room {
			break
		}
		length += next
	}
	if err := l.write(s, batches[:length]); err != nil {
		return nil, err
	}
	for b := range batch.All(batches[:length]) {
		marker, _ := markerOf(b) // It has already been decoded without an error.
		l.gapUnsynced = l.gapUnsynced || b.BaseOffset() > s.end
		l.rememberPosition(s, nowMillis)
		l.apply(s, b, marker, nowMillis)
	}
	return batches[length:], nil
}

// LimitPurge lets compaction remove tombstones and markers only below offset,
// so that no replica can miss one. A log begins without a limit.
func (l *Log) LimitPurge(offset int64) {
	l.mu.Lock()
	defer l.mu.Unlock()
	l.purgeLimit = offset
}
