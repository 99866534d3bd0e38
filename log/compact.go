package log

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"math"
	"slices"
	"time"

	"github.com/minnow/minnow/log/internal/offsetmap"
	"github.com/minnow/minnow/log/producer"
	"github.com/minnow/minnow/protocol/batch"
)

// minEarlyRollBytes is the smallest segment that RollForCompaction rolls. Reading that much at
// start-up takes a few milliseconds.
const minEarlyRollBytes = 1 << 20

// Cleaner is the memory in which compaction works. It serves one Compact at a time, for any log. It
// grows with the number of keys, and holds nothing between calls.
type Cleaner struct {
	keyBytes int64

	keys    offsetmap.Map
	builder batch.Builder
	// window is the buffer of the segment cursor.
	window []byte
	// kept marks the records of the current batch that compaction keeps.
	kept []bool
}

// NewCleaner returns a Cleaner that remembers keys in at most keyBytes, at 28
// bytes a key. Beside that it needs buffers for one batch. A log with more new
// keys than fit is compacted in several passes.
func NewCleaner(keyBytes int64) *Cleaner { return &Cleaner{keyBytes: keyBytes} }

func (c *Cleaner) release() { *c = Cleaner{keyBytes: c.keyBytes} }

// Compact is the log cleaner (Kafka's LogCleaner). It removes records that a later record with the
// same key supersedes, aborted records, and expired tombstones and markers. It runs only if the topic
// is compacted and min.cleanable.dirty.ratio or max.compaction.lag.ms (KIP-354) calls for it.
// Otherwise it touches no file.
//
// Appends, reads and deletion continue meanwhile. Segments are replaced oldest first and each
// replacement is atomic. So the log is consistent wherever an error, a crash or ctx stops the work,
// and the next call continues from there.
func (l *Log) Compact(ctx context.Context, now time.Time, cleaner *Cleaner) error {
	if !l.tryAcquire(compactionLock) {
		return nil
	}
	defer l.release(compactionLock)
	c, err := l.planCompaction(now.UnixMilli())
	if c == nil {
		return err
	}
	c.Cleaner = cleaner
	defer cleaner.release()
	if err := c.run(ctx); err != nil && !errors.Is(err, errSegmentGone) {
		return fmt.Errorf("compact partition %s: %w", l.name(), err)
	}
	return nil
}

// RollForCompaction rolls the active segment once it is larger than the rest of the log, because
// compaction never touches the active segment. It is for logs that are replayed in full at start-up.
// Compacted after each call, they stay within a small multiple of their live records, however large
// segment.bytes is.
func (l *Log) RollForCompaction() {
	l.mu.Lock()
	defer l.mu.Unlock()
	if s := l.last(); s != nil && l.config.Compact && s.size >= max(minEarlyRollBytes, l.sizeBytes()-s.size) {
		s.rolled = true
	}
}

// compaction is one run of Compact. Its view of the log is taken at one moment, before the sync that
// starts the run.
type compaction struct {
	*Cleaner
	log *Log

	nowMillis int64
	// deleteHorizon is when the tombstones and markers that this run keeps may be removed (KIP-534).
	deleteHorizon         int64
	deleteRetentionMillis int64
	// purgeLimit is the offset from which tombstones and markers stay, even if they have expired.
	purgeLimit int64
	// purged is the offset after the last tombstone or marker that this run has removed.
	purged       int64
	segmentBytes int64
	// retentionMillis is negative unless segments are also deleted by age.
	retentionMillis int64

	// start is the log start, and first the base of the segment that holds it.
	start, first int64
	// end is where the cleanable segments end.
	end int64
	// aborted is sorted by producer and then by offset.
	aborted   []producer.Abort
	producers map[int64]producerTail

	// A pass maps the keys from the offset dirty up to mapped, and then cleans the log below mapped.
	dirty, mapped int64
	// unfinished holds the producers for which the pass has kept a batch of a
	// transaction whose marker it has not yet reached.
	unfinished map[int64]bool
}

// producerTail identifies a producer's last batch.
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
		aborted:               l.transactions.Aborted,
		producers:             make(map[int64]producerTail, len(l.producers.Entries())),
	}
	if topic.Delete {
		c.retentionMillis = topic.RetentionMillis
	}
	for id, p := range l.producers.Entries() {
		tail := producerTail{epoch: p.Epoch, end: noOffset}
		if p.BatchCount > 0 {
			tail.end = p.Batches[p.BatchCount-1].End
		}
		c.producers[id] = tail
	}
	return c, nil
}

// cleanable returns the offset up to which segments may be compacted, and whether a compaction is due.
// The caller holds mu.
func (l *Log) cleanable(dirty, nowMillis int64) (end int64, due bool) {
	topic := l.config
	var cleanBytes, dirtyBytes int64
	overdue := false
	for _, s := range l.segments {
		if s.end <= dirty {
			cleanBytes += s.size
			continue
		}
		active := s == l.last() && !s.rolled
		young := topic.MinCompactionLagMillis > 0 && l.clock.Between(s.newestMillis(nowMillis), nowMillis) < topic.MinCompactionLagMillis
		if active || young || s.end > min(l.offsets.LastStable, l.retainFrom) {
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
	// A record may be removed only once the record or marker that makes it obsolete is on disk. The high
	// watermark does not guarantee that under every durability setting.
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
	// If the last segments needed no rewriting, the new cleanedOffset has not been saved yet.
	return c.log.Checkpoint()
}

func compareAborts(a, b producer.Abort) int {
	return cmp.Or(cmp.Compare(a.ProducerID, b.ProducerID), cmp.Compare(a.MarkerOffset, b.MarkerOffset))
}
