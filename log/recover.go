package log

import (
	"errors"
	"io/fs"
	"maps"
	"slices"

	"github.com/minnow/minnow/internal/platform/vfs"
	"github.com/minnow/minnow/log/datadir"
	"github.com/minnow/minnow/log/journal"
	"github.com/minnow/minnow/protocol/batch"
)

// recovery opens a log that has, or should have, a directory. It corresponds to Kafka's LogLoader.
//
// It loads the checkpoint, writes the journal's entries into the segments, and replays the batches
// after the checkpoint. The manifest and the journal say how far the log was synced.
// A bad batch beyond that offset is a torn write, and is truncated. A bad batch below it is
// damage, and Open fails. Recovery changes nothing else until it knows that no synced data is lost. It
// holds syncLock, which keeps a trim of the journal away. No other goroutine has the log yet, so it
// needs no mutex.
type recovery struct {
	*Log
	// bounds is the manifest's entry for the partition or zero, with the journal's synced offset if that
	// is higher.
	bounds    datadir.Bounds
	entries   []vfs.Entry
	journaled replay
	// saved is the checkpoint, or nil without a valid one.
	saved *snapshot
	// leaderEpoch is Options.LeaderEpoch.
	leaderEpoch *int32
	// sizes holds the size of each segment file.
	sizes map[segmentID]int64
	// rebuilding says that there is no checkpoint to begin from.
	rebuilding bool
	// afterTruncation is set if a truncation was in progress, so that its removals may not be durable.
	afterTruncation bool
	// replayErr is the fault that ended the replay of the last segment, if any.
	replayErr error
}

func (l *Log) recover(bounds datadir.Bounds, journaled replay, leaderEpoch *int32) error {
	entries, err := l.fs.List(l.directory())
	switch {
	case errors.Is(err, fs.ErrNotExist) && journaled.hasWholeLog(bounds.Synced):
	case errors.Is(err, fs.ErrNotExist) && (l.listed || journaled.syncedEnd() > 0):
		return damage("its directory %s is missing, and held offsets %d to %d at least", l.directory(), bounds.LogStart,
			max(bounds.Synced, journaled.syncedEnd()))
	case errors.Is(err, fs.ErrNotExist):
		return nil
	case err != nil:
		return err
	case isMarkedDamaged(entries):
		return damage("damage was found earlier in %s", l.directory())
	}
	// A process that was killed may have left names that are not yet durable.
	l.hasDirectory, l.namesDirty = true, true

	r := &recovery{Log: l, bounds: bounds, journaled: journaled, leaderEpoch: leaderEpoch, entries: entries, sizes: make(map[segmentID]int64)}
	for _, entry := range entries {
		if id, suffix, ok := parseFileName(entry.Name); ok && suffix == segmentSuffix {
			r.sizes[id] = entry.SizeBytes
		}
	}
	identified, err := l.checkIdentity()
	if err != nil {
		return err
	}
	if err := r.readCheckpoint(); err != nil {
		return err
	}
	l.planReplay(&r.journaled, r.saved, r.sizes, bounds.Synced)
	if err := l.writeReplay(&r.journaled); err != nil {
		return err
	}
	r.bounds.Synced = max(bounds.Synced, journaled.syncedEnd())
	if err := r.restoreCheckpoint(); err != nil {
		return err
	}
	if err := r.replay(); err != nil {
		return err
	}
	if !identified {
		if err := l.writeIdentity(); err != nil {
			return err
		}
	}
	return r.finish()
}

func (r *recovery) readCheckpoint() error {
	data, err := vfs.ReadChecksummed(r.fs, r.path(checkpointName))
	if err == nil {
		r.saved, err = decodeSnapshot(data)
	}
	if errors.Is(err, vfs.ErrCorrupt) {
		r.warn("the checkpoint is damaged; reading every segment instead", "error", err)
		r.stateDirty = true
	} else if !errors.Is(err, fs.ErrNotExist) {
		return err
	}
	return nil
}

// restoreCheckpoint restores the saved state, and checks its segments by their sizes alone.
func (r *recovery) restoreCheckpoint() error {
	state := r.saved
	if state == nil {
		r.beginRebuild()
		return nil
	}
	r.restore(state)
	r.afterTruncation, r.stateDirty = state.isTruncating, state.isTruncating
	r.offsets.Start = max(r.offsets.Start, r.bounds.LogStart)
	r.offsets.Synced = state.end
	var kept []*segment
	for _, s := range r.segments {
		size, present := r.sizes[s.segmentID]
		// The last segment may have grown past the log start since the checkpoint.
		if s.end <= r.offsets.Start && (!present || s != r.last()) {
			continue
		}
		path := r.path(s.fileName(segmentSuffix))
		if !present {
			return damage("segment %s is missing, and held offsets %d to %d", path, s.base, s.end)
		}
		if size < s.size {
			return damage("segment %s has been shortened from %d bytes to %d", path, s.size, size)
		}
		kept = append(kept, s)
	}
	r.segments = kept
	return nil
}

// beginRebuild prepares a replay without a checkpoint, from the segment that holds the log start
// offset.
func (r *recovery) beginRebuild() {
	r.rebuilding = true
	r.offsets.Start, r.offsets.End = r.bounds.LogStart, r.bounds.LogStart
	first := int64(noOffset)
	for id := range r.sizes {
		if id.base <= r.bounds.LogStart {
			first = max(first, id.base)
		}
	}
	if first != noOffset {
		r.offsets.End = first
	}
	r.offsets.Synced = r.offsets.End
}

// replay reads the batches after the checkpoint, as long as each batch and each segment begins where
// the previous one ended. If a segment begins later, the one before it lost its unsynced tail.
func (r *recovery) replay() error {
	if s := r.last(); s != nil && !s.rolled {
		if err := r.replaySegment(s); err != nil {
			return err
		}
	}
	ids := slices.SortedFunc(maps.Keys(r.sizes), compareSegmentIDs)
	// A rewritten segment counts only once a checkpoint lists it.
	ids = slices.DeleteFunc(ids, func(id segmentID) bool { return id.generation > 0 && !r.rebuilding })
	for _, id := range slices.CompactFunc(ids, func(a, b segmentID) bool { return a.base == b.base }) {
		if id.base < r.offsets.End {
			continue
		}
		if id.base > r.offsets.End && !r.skipGap(id.base) {
			break
		}
		s := newSegment(id)
		r.segments = append(r.segments, s)
		if err := r.replaySegment(s); err != nil {
			return err
		}
		if s.size == 0 && id.generation == 0 {
			r.segments = r.segments[:len(r.segments)-1]
			if err := s.close(); err != nil {
				return err
			}
		}
	}

	syncedEnd := max(r.bounds.Synced, r.offsets.Start)
	switch {
	case r.offsets.End >= syncedEnd || r.skipGap(syncedEnd):
		r.offsets.Synced = max(r.offsets.Synced, syncedEnd)
		return nil
	case r.replayErr != nil:
		return r.replayErr
	}
	return damage("the segments in %s end at offset %d, but reached %d at least: one is missing or has been shortened",
		r.directory(), r.offsets.End, syncedEnd)
}

// skipGap moves the log end up to offset if compaction or deletion left the gap, which happens only
// when there is no checkpoint. In a partition that the manifest does not list, an interrupted Remove
// may have left the gap.
func (r *recovery) skipGap(offset int64) bool {
	s := r.last()
	compacted := s != nil && s.generation > 0 && r.listed
	if !r.rebuilding || !compacted && offset > r.offsets.Start {
		return false
	}
	if s != nil {
		s.end = offset
	}
	r.purged = offset
	r.offsets.End = offset
	return true
}

// replaySegment applies the batches of s that the checkpoint does not cover. It stops at a bad batch,
// and replay decides whether that is a torn write or damage.
func (r *recovery) replaySegment(s *segment) error {
	r.replayErr = nil
	if r.sizes[s.segmentID] == s.size {
		return nil
	}
	if err := r.openFile(s); err != nil {
		return err
	}
	for c := r.scan(s, s.tail(), r.sizes[s.segmentID]); c.more(); {
		b, marker, err := r.next(c)
		if errors.Is(err, vfs.ErrCorrupt) && s.generation == 0 {
			r.replayErr = err
			return nil
		}
		if err != nil {
			return err
		}
		r.apply(s, b, marker, 0)
		c.advance(b)
		if s.end <= r.bounds.Synced || s.generation > 0 {
			s.syncedSize = s.size
		}
	}
	r.spillIndex(s)
	return nil
}

// next returns the batch at the cursor if it can be the log's next one. The CRC
// covers neither the offset nor the leader epoch.
func (r *recovery) next(c *cursor) (b batch.Batch, marker batch.Marker, err error) {
	if b, err = c.batch(); err != nil {
		return nil, marker, err
	}
	// A follower flushes the manifest whenever it syncs a gap. So a gap beyond the manifest's synced
	// offset can only be a torn write.
	if b.BaseOffset() != c.at.offset && c.segment.generation == 0 && b.LastOffset() >= r.bounds.Synced {
		return nil, marker, c.damage("the batch's offsets are out of order")
	}
	if b.LeaderEpoch() < r.epochs.latest() {
		return nil, marker, c.damage("the batch's leader epoch is out of order")
	}
	if written, known := r.journaled.epochAt(b.LastOffset()); known && b.LeaderEpoch() != written {
		return nil, marker, c.damage("the batch's leader epoch is not the one it was written with")
	}
	if b.LeaderEpoch() > r.epochs.latest() && b.BaseOffset() >= r.bounds.Synced && !r.mayBeginEpoch(c, b) {
		return nil, marker, c.damage("the batch's leader epoch is too high")
	}
	marker, err = c.marker(b)
	return b, marker, err
}

// mayBeginEpoch reports whether a batch's new leader epoch is plausible, when no sync has recorded it.
// Accepting a flipped bit there would make the log refuse all later batches.
func (r *recovery) mayBeginEpoch(c *cursor, b batch.Batch) bool {
	if r.leaderEpoch != nil && b.LeaderEpoch() > *r.leaderEpoch {
		return false
	}
	ahead := cursor{log: r.Log, segment: c.segment, at: c.after(b), limit: c.limit}
	next, err := ahead.batch()
	return err != nil || next.LeaderEpoch() >= b.LeaderEpoch() || next.LeaderEpoch() < r.epochs.latest()
}

// finish durably makes the files match the recovered state. After a clean shutdown it changes none.
func (r *recovery) finish() error {
	for _, s := range r.dropBefore(r.offsets.Start) {
		if err := s.close(); err != nil {
			return err
		}
	}
	if err := r.removeObsoleteFiles(); err != nil {
		return err
	}
	for _, s := range r.segments {
		if err := r.rewriteUnsynced(s); err != nil {
			return err
		}
		if err := r.cutTail(s); err != nil {
			return err
		}
	}
	if err := r.syncRecovered(); err != nil {
		return err
	}
	if r.offsets.End > 0 {
		// The checkpoint may be ahead of the manifest.
		r.manifest.Put(r.key, datadir.Bounds{LogStart: r.offsets.Start, Synced: r.offsets.End})
	}
	if s := r.last(); s != nil && (r.journaled.isNeeded || !r.journal.IsEnabled()) {
		// A process that was killed may have truncated it without syncing.
		s.needsSync = true
	}
	r.offsets.HighWatermark = r.offsets.Start
	r.updateLastStable()
	for _, s := range r.segments {
		r.spillIndex(s)
	}
	return r.closeFiles()
}

// syncRecovered makes the recovered log durable without the journal's old entries, and makes sure that
// its last page has a copy.
func (r *recovery) syncRecovered() error {
	hasGrown := r.offsets.End > 0 && (r.saved == nil || r.offsets.End > r.saved.end)
	replaceEntries := hasGrown && r.journaled.isNeeded
	if replaceEntries {
		// The manifest may have listed the partition before its names were synced.
		r.listed = r.listed && r.saved != nil
	}
	if !hasGrown && len(r.journaled.entries) > 0 {
		// The checkpoint takes the place of the entries, but a kill may have come before its name was synced.
		if err := r.fs.SyncDir(r.directory()); err != nil {
			return err
		}
	}
	if s := r.last(); s != nil && !s.rolled && r.journal.IsEnabled() {
		if hasGrown || s.size%journal.PageBytes > 0 && len(r.saved.lastPage) == 0 {
			replaceEntries, r.stateDirty = true, true
		} else if err := r.journal.Prepare(); vfs.IsNoSpace(err) {
			r.Roll()
		} else if err != nil {
			return err
		}
	}
	err := r.syncSegments(replaceEntries)
	if err == nil && len(r.journaled.entries) > 0 && !r.journal.IsEnabled() {
		// The segments will grow without the journal, so its entries must not be replayed again.
		if err = r.manifest.Flush(); err == nil {
			err = r.journal.Forget(r.key)
		}
	}
	if err != nil {
		r.journal.Retain(r.key)
	}
	return err
}

func (r *recovery) spillIndex(s *segment) {
	r.writeIndex(s)
	s.index.dropWritten(0)
}

// rewriteUnsynced writes again the bytes that are not known to be on disk. If the last process ended
// after a failed fsync, Linux still serves those bytes from memory but considers them written. A sync
// alone would then succeed without saving them.
func (r *recovery) rewriteUnsynced(s *segment) error {
	for c := r.scan(s, boundary{position: s.syncedSize}, s.size); c.more(); {
		data, err := c.read(min(scanWindowBytes, c.limit-c.at.position))
		if err != nil {
			return err
		}
		if _, err := s.file.WriteAt(data, c.at.position); err != nil {
			return err
		}
		c.at.position += int64(len(data))
	}
	return nil
}

func (r *recovery) cutTail(s *segment) error {
	extra := r.sizes[s.segmentID] - s.size
	if extra > 0 {
		r.warn("cutting off a write that was not completed", "file", s.fileName(segmentSuffix), "offset", s.end, "bytes", extra)
	} else if !r.afterTruncation || s != r.last() {
		return nil
	}
	if err := r.openFile(s); err != nil {
		return err
	}
	return r.trimFiles(s)
}

func (r *recovery) removeObsoleteFiles() error {
	names := r.obsoleteFiles(r.entries)
	if len(names) == 0 && !r.afterTruncation {
		return nil
	}
	for _, name := range names {
		if id, suffix, _ := parseFileName(name); suffix == segmentSuffix && id.base >= r.offsets.End && r.sizes[id] > 0 {
			r.warn("removing a segment that follows a write that was not completed", "file", name, "bytes", r.sizes[id])
		}
	}
	// The checkpoint that excludes these files must be durable before they are removed.
	if err := r.fs.SyncDir(r.directory()); err != nil {
		return err
	}
	return r.removeDurably(names)
}
