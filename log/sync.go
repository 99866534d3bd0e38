package log

// A sync takes one of two paths. A small one copies the new bytes into the node's journal, where one
// fsync serves all partitions. A large one syncs the segments, and then adds an entry that has only
// their last partial page. Package journal explains why that page needs a copy. Without a journal, as
// under --durability os, a sync is only that of the segments.

import (
	"errors"
	"slices"
	"sync"

	"github.com/minnow/minnow/internal/platform/vfs"
	"github.com/minnow/minnow/log/datadir"
	"github.com/minnow/minnow/log/journal"
)

// Sync makes all earlier appends durable, and returns the synced offset. It does nothing if a
// concurrent call has done the work. After a follower has copied a gap in the offsets, it also writes
// a checkpoint. A failure is permanent.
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
		err = l.checkpoint()
		if errors.Is(err, ErrNoSpace) {
			err = nil
		}
		l.release(maintenanceLock)
	}
	return l.Offsets().Synced, err
}

// PendingSync is a sync whose bytes are in the journal's next group.
type PendingSync struct {
	log *Log
	// group is nil if there is nothing to wait for.
	group *journal.Group
	to    syncPoint
}

// syncPoint is the log's end at the beginning of a sync.
type syncPoint struct {
	bounds datadir.Bounds
	// last is the last segment or nil, and position is its size.
	last     *segment
	position int64
}

// BeginSync is the first half of Sync, for a caller that syncs many logs with one fsync. The caller
// must then call Wait. If it returns false, the sync needs more than the journal, and the caller uses
// Sync.
func (l *Log) BeginSync() (PendingSync, bool) {
	if !l.journal.IsEnabled() || !l.tryAcquire(syncLock) {
		return PendingSync{}, false
	}
	pending, ok := l.addToJournal()
	if !ok {
		l.release(syncLock)
	}
	return pending, ok
}

// Wait is the second half of Sync.
func (p PendingSync) Wait() error {
	defer p.log.release(syncLock)
	return p.wait()
}

// sync is Sync for a caller that holds syncLock.
func (l *Log) sync() error {
	if pending, ok := l.addToJournal(); ok {
		return pending.wait()
	}
	return l.syncSegments(false)
}

func (p PendingSync) wait() error {
	if p.group == nil {
		return nil
	}
	l := p.log
	if err := l.journal.Wait(p.group); vfs.IsNoSpace(err) {
		return l.syncSegments(false)
	} else if err != nil {
		return l.fail("sync the journal", err)
	}
	l.manifest.Put(l.key, p.to.bounds)
	l.mu.Lock()
	defer l.mu.Unlock()
	l.offsets.Synced, p.to.last.journaledSize = p.to.bounds.Synced, uint32(p.to.position)
	return nil
}

// syncPoint returns where a sync that begins now will end. The caller holds mu.
func (l *Log) syncPoint() syncPoint {
	point := syncPoint{bounds: datadir.Bounds{LogStart: l.offsets.Start, Synced: l.offsets.End}}
	if s := l.last(); s != nil {
		point.last, point.position = s, s.size
	}
	return point
}

// entryBuffers holds the memory through which bytes pass from a segment to the journal.
var entryBuffers = sync.Pool{New: func() any { return new([journal.MaxEntryBytes]byte) }}

// addToJournal copies the unsynced bytes into the journal. It returns false if the segments must be
// synced instead, which also reports any error. The caller holds syncLock.
func (l *Log) addToJournal() (PendingSync, bool) {
	var entrySpace [2]journal.Entry
	var segmentSpace [2]unsynced
	buffer, _ := entryBuffers.Get().(*[journal.MaxEntryBytes]byte)
	defer entryBuffers.Put(buffer)

	l.mu.Lock()
	pending := PendingSync{log: l, to: l.syncPoint()}
	entries, pinned, ok := l.planEntries(entrySpace[:0], segmentSpace[:0], buffer[:])
	l.mu.Unlock()
	for i, p := range pinned {
		// The bytes are read back from the page cache, so that a log needs no buffer of its own.
		n, _ := p.segment.file.ReadAt(entries[i].Data, entries[i].Position)
		ok = ok && n == len(entries[i].Data)
		l.unpin(p.segment)
	}
	if ok && len(entries) > 0 {
		pending.group = l.journal.Add((*journalUser)(l), entries...)
	}
	return pending, ok
}

// planEntries appends an entry for each segment with unsynced bytes, and pins that segment. Their Data
// is a part of buffer that is yet to be filled. The caller holds mu.
func (l *Log) planEntries(entries []journal.Entry, pinned []unsynced, buffer []byte) (_ []journal.Entry, _ []unsynced, ok bool) {
	if l.writable() != nil || l.gapUnsynced {
		return nil, nil, false
	}
	if l.offsets.Synced == l.offsets.End {
		return nil, nil, true
	}
	first := l.segmentIndex(l.offsets.Synced)
	if slices.ContainsFunc(l.segments[max(first-1, 0):], func(s *segment) bool { return s.needsSync }) {
		return nil, nil, false
	}
	var total int64
	for _, s := range l.segments[first:] {
		from := max(s.syncedSize, int64(s.journaledSize))
		end := total + s.size - from
		if !l.journal.Accepts(end) || l.pin(s) != nil {
			return entries, pinned, false
		}
		entries = append(entries, journal.Entry{Key: l.key, Segment: s.base, Position: from, End: s.end, Data: buffer[total:end]})
		pinned, total = append(pinned, unsynced{segment: s}), end
	}
	return entries, pinned, true
}

// unsynced is a pinned segment with the size that a sync is about to cover.
type unsynced struct {
	segment *segment
	size    int64
}

// syncSegments makes all earlier appends durable in the segments themselves. If there were new ones, or
// replaceEntries is set, it then replaces the log's entries in the journal. The caller holds syncLock.
func (l *Log) syncSegments(replaceEntries bool) error {
	err := l.trySyncSegments(replaceEntries, l.journal.IsEnabled())
	if errors.Is(err, errNoCopy) {
		// The last page is safe without a copy if it is never written again.
		l.Roll()
		return l.trySyncSegments(true, false)
	}
	return err
}

// errNoCopy means that a segment's last page could not be read, or that there is no room for its copy.
var errNoCopy = errors.New("the last page of the segment cannot be copied")

func (l *Log) trySyncSegments(replaceEntries, useJournal bool) error {
	l.mu.Lock()
	if err := l.writable(); err != nil {
		l.mu.Unlock()
		return err
	}
	var space [2]unsynced
	dirty, err := l.pinUnsynced(space[:0])
	to, last := l.syncPoint(), l.last()
	replaceEntries = replaceEntries || l.offsets.Synced < l.offsets.End
	if err == nil && len(dirty) == 0 && !replaceEntries {
		l.mu.Unlock()
		return nil
	}
	names, listed := l.namesDirty, l.listed
	// The manifest is flushed after a gap, because recovery accepts gaps only below its synced offset.
	// Without a journal it is flushed after a roll, so that a whole segment of acknowledged records
	// cannot go missing unnoticed.
	flush := !listed || l.gapUnsynced || !useJournal && last != nil && (last.base >= l.offsets.Synced || last.rolled)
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
	if err == nil && replaceEntries && useJournal && last != nil {
		err = l.replaceEntries(last, boundary{to.bounds.Synced, to.position})
		if errors.Is(err, errNoCopy) {
			return err
		}
	}
	if err == nil {
		// The manifest is updated last, so that it never lists data that a power cut could still remove.
		l.manifest.Put(l.key, to.bounds)
		if flush {
			err = l.manifest.Flush()
		}
	}
	if err != nil {
		return l.fail("sync the segments", err)
	}
	l.finishSync(dirty, to)
	return nil
}

func (l *Log) finishSync(dirty []unsynced, to syncPoint) {
	l.mu.Lock()
	l.offsets.Synced, l.listed = to.bounds.Synced, true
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
}

// pinUnsynced appends the segments whose files need a sync, oldest first.
func (l *Log) pinUnsynced(dirty []unsynced) ([]unsynced, error) {
	for _, s := range slices.Backward(l.segments) {
		if s.syncedSize == s.size && !s.needsSync {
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

// replaceEntries durably tells the journal that the log ends at a boundary of s, and that its segments
// are synced that far. The caller holds syncLock.
func (l *Log) replaceEntries(s *segment, end boundary) (err error) {
	l.mu.Lock()
	entry := journal.Entry{Key: l.key, Replaces: true, Segment: s.base, End: end.offset, Epochs: l.epochs.lastBelow(end.offset)}
	l.mu.Unlock()
	// A rewritten segment takes no appends.
	if s.generation == 0 {
		if entry.Data, err = l.readLastPage(s, end.position); err != nil {
			return err
		}
		entry.Position = end.position - int64(len(entry.Data))
	}
	err = l.journal.Wait(l.journal.Add((*journalUser)(l), entry))
	if vfs.IsNoSpace(err) {
		return errNoCopy
	}
	return err
}

// readLastPage returns the bytes of s from the last page boundary up to size, or errNoCopy.
func (l *Log) readLastPage(s *segment, size int64) ([]byte, error) {
	page := make([]byte, size%journal.PageBytes)
	if len(page) == 0 {
		return nil, nil
	}
	l.mu.Lock()
	err := l.pin(s)
	l.mu.Unlock()
	if err != nil {
		return nil, errNoCopy
	}
	defer l.unpin(s)
	if n, _ := s.file.ReadAt(page, size-int64(len(page))); n < len(page) {
		return nil, errNoCopy
	}
	return page, nil
}

// journalUser is a Log as the journal sees it.
type journalUser Log

// ReleaseJournal implements journal.User.
func (u *journalUser) ReleaseJournal() {
	l := (*Log)(u)
	l.acquire(syncLock)
	defer l.release(syncLock)
	l.mu.Lock()
	// Closing a log releases or retains its entries, and another Log may have the partition by now.
	needsNone := l.closed || l.checkpointed >= l.offsets.Synced || len(l.segments) == 0
	l.mu.Unlock()
	// The log's next write or sync reports a failure.
	if !needsNone && l.syncSegments(true) != nil {
		l.journal.Retain(l.key)
	}
}
