package log

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"math"
	"slices"
	"time"
)

// minEarlyRollBytes is the least that RollForCompaction finds worth a segment.
// Reading that much at start-up takes a few milliseconds.
const minEarlyRollBytes = 1 << 20

// Compact removes records that a later one with the same key has superseded,
// along with aborted records, and tombstones and markers whose time is up. It
// does so only if the topic is compacted and its dirty ratio or its greatest
// lag calls for it; otherwise it returns at once, having touched no file.
//
// Appends, reads and deletion go on meanwhile. Segments are replaced oldest
// first and each replacement is atomic, so the log is sound wherever an error,
// a crash or ctx stops the work, and the next call takes it up from there.
func (l *Log) Compact(ctx context.Context, now time.Time, cleaner *Cleaner) error {
	if !l.tryTurn(compactionTurn) {
		return nil
	}
	defer l.endTurn(compactionTurn)
	c, err := l.planCompaction(now.UnixMilli())
	if c == nil {
		return err
	}
	c.Cleaner = cleaner
	defer cleaner.release()
	if err := c.run(ctx); err != nil && !errors.Is(err, errOvertaken) {
		return fmt.Errorf("compact partition %s: %w", l.name(), err)
	}
	return nil
}

// RollForCompaction ends the active segment, which compaction never touches,
// once it outweighs the rest of the log. It is for logs that are read whole at
// start-up: compacted after each call, they stay within a small multiple of
// their live records, however large segment.bytes is.
func (l *Log) RollForCompaction() {
	l.mu.Lock()
	defer l.mu.Unlock()
	if s := l.last(); s != nil && l.config.Compact && s.size >= max(minEarlyRollBytes, l.sizeBytes()-s.size) {
		s.sealed = true
	}
}

// compaction is one call of Compact that has found work. What it knows of the
// log is from one moment, before the sync with which it begins.
type compaction struct {
	*Cleaner
	log *Log

	nowMillis int64
	// deleteHorizon is the time for the tombstones and markers that this compaction leaves.
	deleteHorizon         int64
	deleteRetentionMillis int64
	// purgeLimit is the offset from which they stay, whatever their time.
	purgeLimit int64
	// purged is the offset after the last one that this compaction has removed.
	purged       int64
	segmentBytes int64
	// retentionMillis is negative unless segments are also deleted by age.
	retentionMillis int64

	// start is the log start, and first the base of the segment that holds it.
	start, first int64
	// end is where the cleanable segments end.
	end int64
	// aborted is sorted by producer and then by offset.
	aborted   []abort
	producers map[int64]producerTail

	// A pass remembers the keys from dirty up to mapped, and cleans all below mapped.
	dirty, mapped int64
	// unfinished holds the producers for which the pass has kept a batch of a
	// transaction whose marker it has not yet reached.
	unfinished map[int64]bool
}

// producerTail is what identifies the last batch of a producer that the log remembers.
type producerTail struct {
	epoch int16
	// end is the offset after its last data batch of that epoch, or noOffset.
	end int64
}

// planCompaction returns nil if no compaction is due.
func (l *Log) planCompaction(nowMillis int64) (*compaction, error) {
	l.mu.Lock()
	defer l.mu.Unlock()
	topic := l.config
	if err := l.writable(); err != nil || !topic.Compact {
		return nil, err
	}
	dirty := max(l.cleanedOffset, l.offsets.Start)
	end, due := l.cleanable(dirty, nowMillis)
	if !due {
		return nil, nil
	}
	c := &compaction{
		log:                   l,
		nowMillis:             nowMillis,
		deleteHorizon:         nowMillis + min(topic.DeleteRetentionMillis, math.MaxInt64-max(nowMillis, 0)),
		deleteRetentionMillis: topic.DeleteRetentionMillis,
		purgeLimit:            l.purgeLimit,
		segmentBytes:          topic.SegmentBytes,
		retentionMillis:       -1,
		start:                 l.offsets.Start,
		first:                 l.segments[0].base,
		dirty:                 dirty,
		end:                   end,
		aborted:               l.transactions.aborted,
		producers:             make(map[int64]producerTail, len(l.producers.byID)),
	}
	if topic.Delete {
		c.retentionMillis = topic.RetentionMillis
	}
	for id, p := range l.producers.byID {
		tail := producerTail{epoch: p.epoch, end: noOffset}
		if p.batchCount > 0 {
			tail.end = p.batches[p.batchCount-1].end
		}
		c.producers[id] = tail
	}
	return c, nil
}

// cleanable returns the offset up to which segments may be compacted, and
// whether what is dirty there calls for it. The caller holds mu.
func (l *Log) cleanable(dirty, nowMillis int64) (end int64, due bool) {
	topic := l.config
	var cleanBytes, dirtyBytes int64
	overdue := false
	for _, s := range l.segments {
		if s.end <= dirty {
			cleanBytes += s.size
			continue
		}
		active := s == l.last() && !s.sealed
		young := topic.MinCompactionLagMillis > 0 && l.clock.Between(s.newestMillis(nowMillis), nowMillis) < topic.MinCompactionLagMillis
		if active || young || s.end > min(l.offsets.LastStable, l.heldFrom) {
			break
		}
		dirtyBytes, end = dirtyBytes+s.size, s.end
		oldestMillis := s.firstTimestamp
		if oldestMillis < 0 {
			oldestMillis = s.newestMillis(nowMillis)
		}
		overdue = overdue || l.clock.Between(oldestMillis, nowMillis) > topic.MaxCompactionLagMillis
	}
	return end, dirtyBytes > 0 && (overdue || float64(dirtyBytes) > topic.MinCleanableRatio*float64(cleanBytes+dirtyBytes))
}

func (c *compaction) run(ctx context.Context) error {
	// A record may go only once what supersedes or aborts it is durable, and the
	// high watermark does not always wait for that.
	if err := c.log.Checkpoint(); err != nil {
		return err
	}
	c.aborted = slices.SortedFunc(slices.Values(c.aborted), compareAborts)
	for ; c.dirty < c.end; c.dirty = c.mapped {
		if err := c.mapKeys(ctx); err != nil {
			return err
		}
		if err := c.cleanSegments(ctx); err != nil {
			return err
		}
	}
	// Where the last segments needed no rewriting, the mark is not yet saved.
	return c.log.Checkpoint()
}

func compareAborts(a, b abort) int {
	return cmp.Or(cmp.Compare(a.producerID, b.producerID), cmp.Compare(a.markerOffset, b.markerOffset))
}
