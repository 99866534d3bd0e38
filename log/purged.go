package log

import (
	"math"

	"github.com/minnow/minnow/protocol/batch"
)

// Compaction purges a tombstone or a transaction marker once its time is up. A replica that
// had the records before it, and then copies from this log, never learns that they were
// deleted or aborted. So a log keeps its purged offset, below which tombstones and markers
// may be missing, and such a replica compares that with its own end.
//
// The offset may be too high, which costs a needless copy, but never too low. It is saved in
// the checkpoint that swaps in a compacted segment. A follower takes on its leader's as far
// as it copies gaps, and where nothing better is known, as in recovery, every gap counts.

// UnknownPurged is the purged offset of a log that does not tell it.
const UnknownPurged = math.MaxInt64

// Purged returns the offset below which tombstones and markers may be missing.
func (l *Log) Purged() int64 {
	l.mu.Lock()
	defer l.mu.Unlock()
	return l.purged
}

// CompactedEnd returns the offset below which the log may lack records because of later ones.
func (l *Log) CompactedEnd() int64 {
	l.mu.Lock()
	defer l.mu.Unlock()
	return max(l.cleanedOffset, l.purged)
}

// SetSourcePurged gives the purged offset of the log from which the next batches are copied.
func (l *Log) SetSourcePurged(offset int64) {
	l.mu.Lock()
	defer l.mu.Unlock()
	l.sourcePurged = offset
}

// HasOpenTransaction reports whether the log awaits a marker.
func (l *Log) HasOpenTransaction() bool {
	l.mu.Lock()
	defer l.mu.Unlock()
	return len(l.transactions.open) > 0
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

// restorePurged takes the purged offset from a checkpoint. One of format 1 has none, and
// its log may have been copied from any other.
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
