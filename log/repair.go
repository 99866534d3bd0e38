package log

import (
	"bufio"
	"context"
	"errors"
	"fmt"
	"io"
	"maps"
	"slices"

	"github.com/minnow/minnow/internal/config"
	"github.com/minnow/minnow/internal/platform/vfs"
	"github.com/minnow/minnow/log/datadir"
	"github.com/minnow/minnow/log/producer"
	"github.com/minnow/minnow/protocol/batch"
)

// Repair makes the partition usable again, without the offsets in Lost. All other records keep their
// offsets, and no offset is reused. The bytes removed from a segment are kept in the directory, in
// files that end in ".quarantine". The indexes and the checkpoint are rebuilt, and the log again
// covers the range in the manifest.
//
// Like compaction, it writes segments under new names, and writing the checkpoint is the atomic step
// that swaps them in. So an interrupted repair can be repeated after a new Inspect. The partition must
// not have changed since this inspection.
func (n *Inspection) Repair(ctx context.Context, topic *config.Topic) error {
	l := n.log
	if n.Foreign {
		return damage("%s belongs to another partition", l.directory())
	}
	l.config = topic
	if err := n.repair(ctx); err != nil {
		return fmt.Errorf("repair %s: %w", l.directory(), err)
	}
	return nil
}

func (n *Inspection) repair(ctx context.Context) error {
	l := n.log
	if err := l.fs.MkdirAll(l.directory()); err != nil {
		return err
	}
	if replayed, isReplayed := l.fs.(replayedFS); isReplayed {
		l.fs = replayed.FS
		if err := l.writeReplay(&n.journaled); err != nil {
			return err
		}
	}
	if n.saved != nil {
		l.restore(n.saved)
		l.segments = nil
	}
	ids, err := n.writeSegments(ctx)
	if err != nil {
		return err
	}
	// The checkpoint has producer state that the segments may no longer have. Keep it, unless the log
	// was truncated below the checkpoint's end.
	var savedEnd int64
	if n.saved != nil && n.End >= n.saved.end {
		savedEnd = n.saved.end
	} else {
		l.producers, l.transactions, l.epochs = producer.State{}, producer.Transactions{}, nil
	}
	var earlier replayedState
	for i, p := range n.segments {
		if err := n.loadSegment(ctx, p, ids[i], savedEnd, &earlier); err != nil {
			return err
		}
	}
	if patchedFrom, isPatched := n.firstPatched(); isPatched {
		earlier.mergeInto(l, savedEnd, patchedFrom)
	}
	l.cleanedOffset, l.purged = min(l.cleanedOffset, n.End), min(max(l.purged, n.Purged), n.End)
	l.offsets.Start, l.offsets.End = n.Start, n.End
	l.dropBefore(n.Start)
	if l.topic != "" {
		if err := vfs.ReplaceFile(l.fs, l.path(identityName), l.encodeIdentity()); err != nil {
			return err
		}
	}
	if err := l.fs.SyncDir(l.directory()); err != nil {
		return err
	}
	if err := vfs.ReplaceChecksummed(l.fs, l.path(checkpointName), l.snapshot().encode()); err != nil {
		return err
	}
	entries, err := l.fs.List(l.directory())
	if err != nil {
		return err
	}
	names := l.obsoleteFiles(entries)
	if isMarkedDamaged(entries) {
		names = append(names, damagedName)
	}
	return l.removeDurably(names)
}

// writeSegments writes a new segment for each segment that changes, and returns the id that each segment then has.
func (n *Inspection) writeSegments(ctx context.Context) ([]segmentID, error) {
	l := n.log
	n.splitLarge(l.config.SegmentBytes)
	ids := make([]segmentID, len(n.segments))
	for i, p := range n.segments {
		ids[i] = p.segmentID
		if len(p.holes)+len(p.fixes) == 0 && !p.isUnsynced {
			continue
		}
		if !p.isSplit {
			p.start = boundary{offset: p.base}
		}
		ids[i] = n.nextGeneration(p.start.offset)
		if err := n.rewrite(ctx, p, ids[i]); err != nil {
			return nil, errors.Join(err, removeIfPresent(l.fs, l.path(ids[i].fileName(unfinishedSuffix))))
		}
	}
	// If there is no checkpoint, a new segment takes effect as soon as it is renamed. So the quarantine
	// files must be durable first.
	if err := errors.Join(l.fs.SyncDir(l.directory()), l.fs.SyncDir(l.root)); err != nil {
		return nil, err
	}
	// For the same reason, the later parts of a split segment are renamed first. Otherwise, after a
	// crash, their missing offsets would look like a gap left by compaction.
	for i, p := range slices.Backward(n.segments) {
		if ids[i] == p.segmentID {
			continue
		}
		err := l.fs.Rename(l.path(ids[i].fileName(unfinishedSuffix)), l.path(ids[i].fileName(segmentSuffix)))
		if err == nil && p.isSplit {
			err = l.fs.SyncDir(l.directory())
		}
		if err != nil {
			return nil, err
		}
	}
	return ids, nil
}

func (n *Inspection) nextGeneration(base int64) segmentID {
	next := segmentID{base: base, generation: 1}
	known := slices.Collect(maps.Keys(n.sizes))
	for _, p := range n.segments {
		known = append(known, p.segmentID)
	}
	for _, id := range known {
		if id.base == base {
			next.generation = max(next.generation, id.generation+1)
		}
	}
	return next
}

// rewrite writes a segment under the unfinished name of id, and its holes to quarantine.
func (n *Inspection) rewrite(ctx context.Context, p *inspectedSegment, id segmentID) (err error) {
	l, old := n.log, newSegment(p.segmentID)
	if p.size > 0 {
		if err := l.openFile(old); err != nil {
			return err
		}
		defer func() { err = errors.Join(err, old.close()) }()
	}
	return writeSynced(l.fs, l.path(id.fileName(unfinishedSuffix)), func(w io.Writer) error {
		c := l.scan(old, p.start, 0)
		for _, h := range p.holes {
			if err := errors.Join(p.copyBatches(ctx, w, c, h.from.position), n.quarantine(old, h), n.fill(w, h)); err != nil {
				return err
			}
			c.at = h.to
		}
		return p.copyBatches(ctx, w, c, p.size)
	})
}

// copyBatches copies batches from a cursor up to a position, and corrects their headers.
func (p *inspectedSegment) copyBatches(ctx context.Context, w io.Writer, c *cursor, limit int64) error {
	for c.limit = limit; c.more() && ctx.Err() == nil; {
		b, err := p.fixedBatch(c)
		if err != nil {
			return err
		}
		if _, err := w.Write(b); err != nil {
			return err
		}
		c.advance(b)
	}
	return ctx.Err()
}

// fixedBatch returns the batch at a cursor, with the offset and leader epoch that it must have.
func (p *inspectedSegment) fixedBatch(c *cursor) (batch.Batch, error) {
	b, err := c.unchecked()
	if err != nil {
		return nil, err
	}
	if right, wrong := p.fixes[c.at.position]; wrong {
		right.applyTo(b)
	}
	if b.Verify() != nil || b.BaseOffset() < c.at.offset {
		return nil, c.damage("the batch has changed since it was inspected")
	}
	return b, nil
}

func (n *Inspection) quarantine(old *segment, h *hole) error {
	if h.from.position == h.to.position || h.patch != nil {
		return nil
	}
	name := fmt.Sprintf("%020d-%020d%s", h.from.offset, max(h.from.offset, h.to.offset-1), quarantineSuffix)
	return writeSynced(n.log.fs, n.log.path(name), func(w io.Writer) error {
		return vfs.CopyRange(w, old.file, h.from.position, h.to.position-h.from.position)
	})
}

func (n *Inspection) fill(w io.Writer, h *hole) error {
	if h.patch != nil {
		return n.log.eachBatch(h.patch, func(b batch.Batch) error {
			_, err := w.Write(b)
			return err
		})
	}
	for _, offset := range slices.Sorted(maps.Keys(h.inserted)) {
		epoch, known := n.savedEpoch(offset)
		if !known && n.saved != nil && offset >= n.saved.end {
			epoch = n.saved.epochs.latest()
		}
		b := h.inserted[offset]
		headerFix{offset, max(epoch, h.epoch)}.applyTo(b)
		if _, err := w.Write(b); err != nil {
			return err
		}
	}
	return nil
}

// loadSegment adds a segment to the log's memory as the segment id, synced and with a new index.
func (n *Inspection) loadSegment(ctx context.Context, p *inspectedSegment, id segmentID, savedEnd int64, earlier *replayedState) (err error) {
	l, s, size := n.log, newSegment(id), p.size
	if err := l.openFile(s); err != nil {
		return err
	}
	defer func() { err = errors.Join(err, s.close()) }()
	if id != p.segmentID {
		if size, err = s.file.Size(); err != nil {
			return err
		}
	} else if n.sizes[id] > size {
		if err := s.file.Truncate(size); err != nil {
			return err
		}
	}
	for c := l.scan(s, s.head(), size); c.more() && ctx.Err() == nil; {
		b, marker, err := c.headerOrMarker()
		if err != nil {
			return err
		}
		if b.BaseOffset() < savedEnd {
			earlier.addBatch(b, marker)
			s.extend(b, l.config.IndexIntervalBytes)
		} else {
			l.apply(s, b, marker, 0)
		}
		c.advance(b)
	}
	if err := errors.Join(ctx.Err(), s.file.Sync()); err != nil {
		return err
	}
	s.end = p.end
	if p.listed != nil {
		s.createdMillis, s.writtenMillis = p.listed.createdMillis, p.listed.writtenMillis
	}
	entries := s.index.newest
	s.index, l.segments = index{stored: int64(len(entries))}, append(l.segments, s)
	if len(entries) == 0 {
		// An old index file may have entries for removed batches, and those would pass their checksums.
		return removeIfPresent(l.fs, l.path(id.fileName(indexSuffix)))
	}
	return vfs.ReplaceFile(l.fs, l.path(id.fileName(indexSuffix)), encodeIndexEntries(entries, id, 0))
}

// writeSynced creates a file of what write writes, and syncs its contents.
func writeSynced(files vfs.FS, path string, write func(io.Writer) error) error {
	file, err := files.Create(path)
	if err != nil {
		return err
	}
	buffered := bufio.NewWriterSize(io.NewOffsetWriter(file, 0), scanWindowBytes)
	if err = write(buffered); err == nil {
		err = buffered.Flush()
	}
	if err == nil {
		err = file.Sync()
	}
	return errors.Join(err, file.Close())
}

// MarkDamaged marks the partition as damaged, and changes nothing else. Open then refuses it, which
// makes a cluster repair it from the other replicas. Repair removes the mark.
func (n *Inspection) MarkDamaged() error { return n.log.MarkDamaged() }

// MarkDamaged is Inspection.MarkDamaged for a log in which a read has met damage.
func (l *Log) MarkDamaged() error {
	err := vfs.ReplaceFile(l.fs, l.path(damagedName), nil)
	if isNotExist(err) {
		return nil // A missing directory is refused as it is.
	}
	return err
}

func isMarkedDamaged(entries []vfs.Entry) bool {
	return slices.ContainsFunc(entries, func(entry vfs.Entry) bool { return entry.Name == damagedName })
}

// CloseForRepair is Close, and then waits for the slices that are still held, so
// that the files can be replaced.
func (l *Log) CloseForRepair() error {
	err := l.Close()
	l.mu.Lock()
	defer l.mu.Unlock()
	for l.pins > 0 {
		l.released.Wait()
	}
	return err
}

// Losses returns what Repair gives up. The caller records them before it repairs.
func (n *Inspection) Losses() []datadir.Loss {
	var losses []datadir.Loss
	topic, key := n.Topic, n.log.key
	if topic == "" {
		topic = fmt.Sprintf("%x", key.TopicID)
	}
	cause := datadir.LossQuarantine
	if n.IsMissing() {
		cause = datadir.LossMissingFiles
	}
	for _, lost := range n.Lost {
		losses = append(losses, datadir.Loss{Topic: topic, Partition: key.Partition, First: lost.First, Last: lost.Last, Cause: cause})
	}
	for _, aborted := range n.Aborted {
		losses = append(losses, datadir.Loss{
			Topic: topic, Partition: key.Partition, First: aborted.FirstOffset, Last: datadir.UnknownOffset, Cause: datadir.LossAbortedTransaction,
			Detail: fmt.Sprintf("only the records of one transaction of producer %d are affected", aborted.ProducerID),
		})
	}
	return losses
}

// IsMissing reports whether records are lost because the partition's directory is gone,
// or has neither a checkpoint nor a segment. That is what a volume looks like while it
// is not mounted, so only an operator may give them up.
func (n *Inspection) IsMissing() bool { return len(n.Lost) > 0 && n.saved == nil && len(n.sizes) == 0 }
