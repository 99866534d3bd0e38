package log

import (
	"errors"
	"math"
	"slices"

	"github.com/minnow/minnow/log/datadir"
	"github.com/minnow/minnow/log/producer"
	"github.com/minnow/minnow/protocol/batch"
	"github.com/minnow/minnow/protocol/errcode"
)

// errTruncated fails a slice that was read before the log was truncated or reset.
var errTruncated error = errcode.New(errcode.NotLeaderForPartition, "the log was truncated after these records were read")

// TruncateTo durably removes the batch that holds offset and all later batches. It undoes their
// effects on producers, transactions and leader epochs, and lowers the high watermark if necessary. If
// no batch from the log start on remains, it resets the log. Every Slice that is still held fails from
// then on.
//
// A crash during the call may leave some or all of the batches in place.
func (l *Log) TruncateTo(offset int64) error {
	return l.withTruncationLock(func(offsets Offsets) error {
		if offset >= offsets.End {
			return nil
		}
		if offset < offsets.Start {
			return l.reset(max(offset, 0))
		}
		return l.truncate(offset, offsets)
	})
}

// ResetTo durably empties the log, forgets its producers and epochs, and has it
// begin at offset. It reads no segment, so it also serves for a log in which a
// read has found damage. Slices that are still held fail from now on.
func (l *Log) ResetTo(offset int64) error {
	if offset < 0 {
		return errcode.New(errcode.OffsetOutOfRange, "a log cannot begin at offset %d", offset)
	}
	return l.withTruncationLock(func(offsets Offsets) error {
		if offset == 0 && offsets.End == 0 {
			return nil
		}
		return l.reset(offset)
	})
}

// withTruncationLock syncs the log, waits until only held slices are using it, and runs action.
func (l *Log) withTruncationLock(action func(Offsets) error) error {
	for _, t := range []lockSet{truncationLock, compactionLock, maintenanceLock} {
		l.acquire(t)
	}
	defer l.release(truncationLock | compactionLock | maintenanceLock)
	l.acquire(syncLock)
	err := l.syncSegments(false)
	l.release(syncLock)
	if err != nil {
		return err
	}
	l.mu.Lock()
	for l.pins > l.slices {
		l.released.Wait()
	}
	l.epochs.dropFrom(l.offsets.End)
	offsets := l.offsets
	l.mu.Unlock()
	return action(offsets)
}

// awaitTruncation waits until no truncation is in progress. The caller holds mu.
func (l *Log) awaitTruncation() {
	for l.held&truncationLock != 0 {
		l.released.Wait()
	}
}

func (l *Log) truncate(offset int64, offsets Offsets) error {
	l.mu.Lock()
	place := l.segmentIndex(offset)
	s := l.segments[place]
	err := l.openFile(s)
	l.mu.Unlock()
	if err != nil {
		return err
	}
	short, err := l.shortened(s, offset)
	if err != nil {
		return err
	}
	if short.end < offsets.Start {
		return l.reset(offsets.Start)
	}
	earlier, err := l.producersBefore(short.end)
	if err != nil {
		return err
	}

	// The manifest, the journal and then the checkpoint must stop covering the batches before they are
	// removed.
	l.acquire(syncLock)
	if err := l.lowerSyncedOffset(s, offsets.Start, short.tail()); err != nil {
		l.release(syncLock)
		return err
	}
	l.mu.Lock()
	if short.size > 0 {
		s.end, s.size, s.syncedSize, s.maxTimestamp, s.index = short.end, short.size, short.size, short.maxTimestamp, short.index
		s.gaps, s.journaledSize = short.gaps, 0
		place++
	}
	l.producers.Rewind(earlier, short.end)
	l.transactions.DropFrom(short.end, &l.producers)
	l.dropFrom(place, short.end)
	l.mu.Unlock()
	l.release(syncLock)

	err = l.finishTruncation()
	if err == nil && short.size > 0 {
		err = l.trimFiles(s)
	}
	if err != nil {
		return l.fail("truncate the log", err)
	}
	return nil
}

// lowerSyncedOffset durably makes the log count as synced only up to a boundary of s. The caller holds
// syncLock.
func (l *Log) lowerSyncedOffset(s *segment, start int64, end boundary) error {
	l.manifest.Put(l.key, datadir.Bounds{LogStart: start, Synced: end.offset})
	err := l.manifest.Flush()
	if err == nil && l.journal.IsEnabled() {
		err = l.replaceEntries(s, end)
		if errors.Is(err, errNoCopy) {
			err = l.journal.Forget(l.key)
		}
	}
	if err != nil {
		return l.fail("lower the synced offset", err)
	}
	return nil
}

// shortened returns what s would be without the batches that end above offset.
func (l *Log) shortened(s *segment, offset int64) (*segment, error) {
	l.acquire(indexLock)
	defer l.release(indexLock)
	l.writeIndex(s)
	l.mu.Lock()
	stored, interval := s.index.stored, l.config.IndexIntervalBytes
	l.mu.Unlock()

	short := newSegment(s.segmentID)
	// Without a valid index the walk begins at the head, and makes a new one.
	if entry, count, err := l.searchIndexFile(s, stored, searchLimit{offset, math.MaxInt64, math.MaxInt64}); err == nil && count > 0 {
		short.end, short.size, short.maxTimestamp = entry.offset, entry.position, entry.maxTimestamp
		short.index = index{stored: count, lastPosition: entry.position}
	}
	c := l.verify(s, short.tail(), s.size)
	for c.more() && short.end < offset {
		header, err := c.check()
		if err != nil {
			return nil, err
		}
		if header.LastOffset() >= offset {
			break
		}
		short.extend(header, interval)
		c.advance(header)
	}
	var err error
	short.gaps, err = c.gapsBefore(short.size)
	return short, err
}

// producersBefore returns, for each producer with a batch at or above end, its
// state before the first of those, or nil if it had none.
func (l *Log) producersBefore(end int64) (map[int64]*producer.Entry, error) {
	l.mu.Lock()
	earlier, known := l.producers.EntriesBefore(end)
	segments := slices.Clone(l.segments)
	l.mu.Unlock()
	if known {
		return earlier, nil
	}

	// The undo entries do not reach back far enough, as after an unclean election, so replay the whole
	// log. State that came from deleted segments is lost for these producers.
	var replayed producer.State
	var ignored producer.Transactions
	earlier = make(map[int64]*producer.Entry)
	for _, s := range segments {
		l.mu.Lock()
		err := l.openFile(s)
		l.mu.Unlock()
		for c := l.verify(s, s.head(), s.size); err == nil && c.more(); {
			var b batch.Batch
			var marker batch.Marker
			if b, err = c.batch(); err == nil {
				marker, err = c.marker(b)
			}
			if err != nil {
				break
			}
			if id := b.ProducerID(); id >= 0 && b.BaseOffset() < end {
				replayed.Apply(b, marker, 0, &ignored)
				ignored = producer.Transactions{}
			} else if id >= 0 {
				earlier[id] = replayed.Entries()[id]
			}
			c.advance(b)
		}
		if err != nil {
			return nil, err
		}
	}
	return earlier, nil
}

func (l *Log) reset(offset int64) error {
	// First make the checkpoint hold the old log's start, and clear the manifest's entry. An empty entry
	// is valid for both the old log and the new one, so a crash at any point is safe.
	l.mu.Lock()
	l.stateDirty = l.stateDirty || l.checkpointed < l.offsets.End
	listed := l.listed
	var err error
	if !l.hasDirectory {
		err = l.createDirectory()
	}
	l.mu.Unlock()
	if err == nil {
		err = l.checkpoint()
	}
	// A trim of the journal may have begun a sync, which must not record the old log's end after this.
	l.acquire(syncLock)
	if err == nil {
		err = l.journal.Forget(l.key)
	}
	if err == nil && listed {
		l.manifest.Put(l.key, datadir.Bounds{})
		err = l.manifest.Flush()
	}
	if err != nil {
		defer l.release(syncLock)
		return l.fail("reset the log", err)
	}

	l.mu.Lock()
	l.offsets.Start, l.offsets.HighWatermark, l.cleanedOffset = offset, offset, 0
	l.epochs, l.transactions = nil, producer.Transactions{}
	l.producers.Restore(nil, nil, offset)
	l.dropFrom(0, offset)
	l.mu.Unlock()
	l.release(syncLock)

	err = l.finishTruncation()
	if err == nil && !listed {
		err = l.fs.SyncDir(l.root)
	}
	if err == nil {
		l.manifest.Put(l.key, datadir.Bounds{LogStart: offset, Synced: offset})
		err = l.manifest.Flush()
	}
	if err != nil {
		return l.fail("reset the log", err)
	}
	l.mu.Lock()
	defer l.mu.Unlock()
	l.listed = true
	return nil
}

// dropFrom sets the log end, and removes the segments from the index place on. New segments may reuse
// their file names, so their files are closed even if a Slice still pins them. The caller holds mu.
func (l *Log) dropFrom(place int, end int64) {
	l.truncations.Add(1)
	for _, s := range slices.Concat(l.segments[place:], l.pinnedDiscards) {
		s.retired, s.discarded = true, false
		// They were synced, so closing can lose nothing.
		_ = s.close()
	}
	l.segments, l.pinnedDiscards, l.recent = slices.Delete(l.segments, place, len(l.segments)), nil, nil
	l.offsets.End, l.offsets.Synced, l.offsets.HighWatermark = end, end, min(l.offsets.HighWatermark, end)
	l.cleanedOffset, l.checkpointed = min(l.cleanedOffset, end), min(l.checkpointed, end)
	l.purged = min(l.purged, end)
	l.epochs.dropFrom(end)
	l.updateLastStable()
	l.stateDirty = true
}

// finishTruncation saves the shorter log, and removes the segments that it has lost.
func (l *Log) finishTruncation() error {
	if err := l.checkpoint(); err != nil {
		return err
	}
	entries, err := l.fs.List(l.directory())
	if err != nil {
		return err
	}
	return l.removeDurably(l.obsoleteFiles(entries))
}

// trimFiles durably truncates a segment's files to the sizes in memory. This is the one time that an
// index file is synced: otherwise a power cut could bring back entries for removed batches.
func (l *Log) trimFiles(s *segment) error {
	indexFile, err := l.fs.Open(l.path(s.fileName(indexSuffix)))
	if err == nil {
		err = errors.Join(indexFile.Truncate(s.index.stored*indexEntryBytes), indexFile.Sync(), indexFile.Close())
	}
	if err != nil && !isNotExist(err) {
		return err
	}
	if err := s.file.Truncate(s.size); err != nil {
		return err
	}
	return s.file.Sync()
}
