package log

import (
	"errors"
	"math"
	"slices"

	"github.com/minnow/minnow/log/datadir"
	"github.com/minnow/minnow/protocol/batch"
	"github.com/minnow/minnow/protocol/errcode"
)

// errCut fails a slice that was read before the log was truncated or reset.
var errCut error = errcode.New(errcode.NotLeaderForPartition, "the log was truncated after these records were read")

// TruncateTo durably removes the batch that holds offset and all that follow,
// with their effects on producers, transactions and epochs, and lowers the high
// watermark if need be. If no batch from the log start on can stay, the log is
// reset. Slices that are still held fail from now on.
//
// A crash meanwhile leaves some or all of the batches that were to go.
func (l *Log) TruncateTo(offset int64) error {
	return l.cut(func(offsets Offsets) error {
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
	return l.cut(func(offsets Offsets) error {
		if offset == 0 && offsets.End == 0 {
			return nil
		}
		return l.reset(offset)
	})
}

// cut runs action on a synced log that nothing else is using, slices apart.
func (l *Log) cut(action func(Offsets) error) error {
	for _, t := range []turn{cutTurn, compactionTurn, maintenanceTurn} {
		l.takeTurn(t)
	}
	defer l.endTurn(cutTurn | compactionTurn | maintenanceTurn)
	if _, err := l.Sync(); err != nil {
		return err
	}
	l.mu.Lock()
	for l.pins > l.slices {
		l.turnEnded.Wait()
	}
	l.epochs.dropFrom(l.offsets.End)
	offsets := l.offsets
	l.mu.Unlock()
	return action(offsets)
}

// awaitCut holds back new work while the log is being cut. The caller holds mu.
func (l *Log) awaitCut() {
	for l.turns&cutTurn != 0 {
		l.turnEnded.Wait()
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

	// The manifest and then the checkpoint stop promising the batches before they go.
	l.manifest.Put(l.key, datadir.Bounds{LogStart: offsets.Start, Synced: short.end})
	if err := l.manifest.Flush(); err != nil {
		return l.fail("lower the synced offset", err)
	}
	l.mu.Lock()
	if short.size > 0 {
		s.end, s.size, s.syncedSize, s.maxTimestamp, s.index = short.end, short.size, short.size, short.maxTimestamp, short.index
		s.gaps = short.gaps
		place++
	}
	l.producers.restore(earlier, short.end)
	l.transactions.dropFrom(short.end, &l.producers)
	l.dropFrom(place, short.end)
	l.mu.Unlock()

	err = l.finishCut()
	if err == nil && short.size > 0 {
		err = l.trimFiles(s)
	}
	if err != nil {
		return l.fail("truncate the log", err)
	}
	return nil
}

// shortened returns what s would be without the batches that end above offset.
func (l *Log) shortened(s *segment, offset int64) (*segment, error) {
	l.takeTurn(indexTurn)
	defer l.endTurn(indexTurn)
	l.writeIndex(s)
	l.mu.Lock()
	stored, interval := s.index.stored, l.config.IndexIntervalBytes
	l.mu.Unlock()

	short := newSegment(s.segmentID)
	// Without a sound index the walk begins at the head, and makes a new one.
	if entry, count, err := l.searchIndexFile(s, stored, goal{offset, math.MaxInt64, math.MaxInt64}); err == nil && count > 0 {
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
func (l *Log) producersBefore(end int64) (map[int64]*producer, error) {
	l.mu.Lock()
	earlier, known := l.producers.before(end)
	segments := slices.Clone(l.segments)
	l.mu.Unlock()
	if known {
		return earlier, nil
	}

	// Committed batches are going, as after an unclean election, and only the
	// whole log can tell. What deleted segments said of these producers is lost.
	var replayed producers
	var ignored transactions
	earlier = make(map[int64]*producer)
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
				replayed.apply(b, marker, 0, &ignored)
				ignored = transactions{}
			} else if id >= 0 {
				earlier[id] = replayed.byID[id]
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
	// While the checkpoint alone says where the old log begins, the manifest can
	// promise nothing, which holds for the new log too.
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
	if err == nil && listed {
		l.manifest.Put(l.key, datadir.Bounds{})
		err = l.manifest.Flush()
	}
	if err != nil {
		return l.fail("reset the log", err)
	}

	l.mu.Lock()
	l.offsets.Start, l.offsets.HighWatermark, l.cleanedOffset = offset, offset, 0
	l.epochs, l.transactions = nil, transactions{}
	l.producers = producers{lastGuard: l.producers.lastGuard, undoFrom: offset}
	l.dropFrom(0, offset)
	l.mu.Unlock()

	err = l.finishCut()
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

// dropFrom makes end the log end, and takes the segments from a place on off the
// list. The names of all unlisted segments may be needed again, so their files
// are closed even under a slice. The caller holds mu.
func (l *Log) dropFrom(place int, end int64) {
	l.cuts.Add(1)
	for _, s := range slices.Concat(l.segments[place:], l.lingering) {
		s.retired, s.discarded = true, false
		// They were synced, so closing can lose nothing.
		_ = s.close()
	}
	l.segments, l.lingering, l.recent = slices.Delete(l.segments, place, len(l.segments)), nil, nil
	l.offsets.End, l.offsets.Synced, l.offsets.HighWatermark = end, end, min(l.offsets.HighWatermark, end)
	l.cleanedOffset, l.checkpointed = min(l.cleanedOffset, end), min(l.checkpointed, end)
	l.purged = min(l.purged, end)
	l.epochs.dropFrom(end)
	l.updateLastStable()
	l.stateDirty = true
}

// finishCut saves the shorter log, and removes the segments that it has lost.
func (l *Log) finishCut() error {
	if err := l.checkpoint(); err != nil {
		return err
	}
	entries, err := l.fs.List(l.directory())
	if err != nil {
		return err
	}
	return l.removeDurably(l.leftovers(entries))
}

// trimFiles durably cuts a segment's files to what its memory describes. The
// index is synced for once, or a power cut could bring back entries for batches
// that are no longer there.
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
