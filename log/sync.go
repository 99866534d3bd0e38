package log

import (
	"errors"
	"slices"

	"github.com/minnow/minnow/log/datadir"
)

// Sync makes all earlier appends durable, and returns the synced offset. It costs one fdatasync, or
// none if a concurrent call has done the work. After a roll it also syncs the directory and the
// manifest, and the first time also the directory's parent. After a follower has copied a gap in the
// offsets it writes a checkpoint. A failure is permanent.
func (l *Log) Sync() (synced int64, err error) {
	l.acquire(syncLock)
	l.mu.Lock()
	hasNewGap := l.gapUnsynced
	l.mu.Unlock()
	err = l.sync()
	l.release(syncLock)
	// Only the checkpoint stores the checksums of gap runs. If the lock is taken, its holder is writing
	// one.
	if err == nil && hasNewGap && l.tryAcquire(maintenanceLock) {
		if err = l.checkpoint(); errors.Is(err, ErrNoSpace) {
			err = nil
		}
		l.release(maintenanceLock)
	}
	return l.Offsets().Synced, err
}

// unsynced is a pinned segment with the size that a sync is about to cover.
type unsynced struct {
	segment *segment
	size    int64
}

// sync is Sync for a caller that holds syncLock.
func (l *Log) sync() error {
	l.mu.Lock()
	if err := l.writable(); err != nil || l.offsets.Synced == l.offsets.End {
		l.mu.Unlock()
		return err
	}
	var space [2]unsynced
	dirty, err := l.pinUnsynced(space[:0])
	bounds := datadir.Bounds{LogStart: l.offsets.Start, Synced: l.offsets.End}
	names, listed := l.namesDirty, l.listed
	lastEpochs, epochCount := l.epochs.lastBelow(bounds.Synced)
	// The manifest is flushed after a roll, so that a whole segment of acknowledged records cannot go
	// missing unnoticed. It is flushed after a gap, because recovery accepts gaps only below the
	// manifest's synced offset.
	flush := !listed || l.last().base >= l.offsets.Synced || l.gapUnsynced
	l.namesDirty, l.gapUnsynced = false, false
	l.mu.Unlock()
	defer func() {
		for _, d := range dirty {
			l.unpin(d.segment)
		}
	}()

	if err == nil {
		err = l.syncFiles(dirty, names, listed)
	}
	if err == nil {
		// The manifest is updated last, so that it never lists data that a power cut could still remove.
		l.manifest.Put(l.key, bounds)
		if flush {
			err = l.manifest.Flush()
		}
	}
	if err != nil {
		return l.fail("sync the segments", err)
	}
	l.manifest.MarkSynced(l.key, bounds.Synced, lastEpochs, epochCount)

	l.mu.Lock()
	l.offsets.Synced, l.listed = bounds.Synced, true
	spill := false
	for _, d := range dirty {
		d.segment.syncedSize = d.size
		spill = spill || len(d.segment.index.unwritten()) >= indexSpillEntries
	}
	l.mu.Unlock()
	// Acknowledgements must not wait while a reader rebuilds an index.
	if spill && l.tryAcquire(indexLock) {
		for _, d := range dirty {
			l.writeIndex(d.segment)
		}
		l.release(indexLock)
	}
	return nil
}

// pinUnsynced appends the segments that have unsynced bytes, oldest first.
func (l *Log) pinUnsynced(dirty []unsynced) ([]unsynced, error) {
	for _, s := range slices.Backward(l.segments) {
		if s.end <= l.offsets.Synced && !s.needsSync {
			break
		}
		if err := l.pin(s); err != nil {
			return dirty, err
		}
		dirty, s.needsSync = append(dirty, unsynced{segment: s, size: s.size}), false
	}
	slices.Reverse(dirty)
	return dirty, nil
}

func (l *Log) syncFiles(dirty []unsynced, names, listed bool) error {
	for _, d := range dirty {
		if err := d.segment.file.Sync(); err != nil {
			return err
		}
	}
	if names {
		if err := l.fs.SyncDir(l.directory()); err != nil {
			return err
		}
	}
	if listed {
		return nil
	}
	return l.fs.SyncDir(l.root)
}
