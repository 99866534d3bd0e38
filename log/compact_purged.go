package log

import (
	"math"

	"github.com/minnow/minnow/protocol/batch"
)

// Compaction purges a tombstone or a transaction marker once it has expired. A replica that has the
// earlier records, and then copies from this log, would never learn that they were deleted or aborted.
// So each log keeps its purged offset, below which tombstones and markers may be missing. A follower
// compares that with its own log end, in purge.go of package replica.
//
// The offset may be too high, which costs a needless copy, but is never too low. It is saved in the
// checkpoint that swaps in a compacted segment. A follower that copies a gap raises its purged offset
// towards the leader's. Where the source's offset is unknown, as in recovery, every gap counts as a
// purge.

// UnknownPurged stands for a purged offset that is not known.
const UnknownPurged = math.MaxInt64

// Purged returns the offset below which tombstones and markers may be missing.
func (l *Log) Purged() int64 {
	l.mu.Lock()
	defer l.mu.Unlock()
	return l.purged
}

// CompactedEnd returns the offset below which compaction may have removed records.
func (l *Log) CompactedEnd() int64 {
	l.mu.Lock()
	defer l.mu.Unlock()
	return max(l.cleanedOffset, l.purged)
}

// SetSourcePurged sets the purged offset of the leader from which the next batches are copied.
func (l *Log) SetSourcePurged(offset int64) {
	l.mu.Lock()
	defer l.mu.Unlock()
	l.sourcePurged = offset
}

// inheritPurged accounts for the gaps before and within a batch that is about to become
// the log's last. The caller holds mu.
func (l *Log) inheritPurged(b batch.Batch) {
	switch end := b.LastOffset() + 1; {
	case int64(b.Count()) < end-b.BaseOffset():
		l.purged = max(l.purged, min(l.sourcePurged, end))
	case b.BaseOffset() > l.offsets.End:
		l.purged = max(l.purged, min(l.sourcePurged, b.BaseOffset()))
	}
}

// restorePurged takes the purged offset from a checkpoint. A format 1 checkpoint has none, so the
// offset is then estimated on the high side.
func (l *Log) restorePurged(state *snapshot) {
	switch {
	case state.purged != UnknownPurged:
		l.purged = state.purged
	case l.config.Compact:
		l.purged = state.end
	default:
		l.purged = state.cleanedOffset
	}
}
