package log

import (
	"bytes"
	"context"
	"errors"
	"io"
	"math"
	"slices"

	"github.com/minnow/minnow/internal/platform/vfs"
	"github.com/minnow/minnow/protocol/batch"
)

// magicPosition is where in a batch its magic byte is.
const magicPosition = 16

// segmentWalk reads one segment for an inspector. Unlike a cursor, it continues past damage.
type segmentWalk struct {
	*inspector
	segment *inspectedSegment
	name    string
	// batches is the cursor that reads whole batches. ahead is a second cursor, which reads the headers of
	// later batches.
	batches, ahead *cursor
	// entries holds the index entries that have not yet been matched with a batch of the segment.
	entries []indexEntry
	// maxTimestamp is the greatest timestamp of the non-empty batches so far, which is what an index entry stores.
	maxTimestamp int64
	// run is the gap run that is being read: a range of the segment whose offsets have gaps, and whose
	// base offsets the checkpoint covers with a checksum. moved maps the position of each batch with a
	// damaged base offset to the correct one. It is nil if the checksum does not determine them.
	run   gapRun
	moved map[int64]int64
	// err is the first read error. Whatever the walk concludes after it is discarded.
	err error
}

func (n *inspector) readSegment(ctx context.Context, p *inspectedSegment) error {
	name := p.fileName(segmentSuffix)
	size, present := n.sizes[p.segmentID]
	if !present {
		n.fault(name, "the segment is missing, and held offsets %s", Range{p.base, p.listed.end - 1})
		n.addHole(p, boundary{offset: p.base}, boundary{offset: p.listed.end}, nil)
		return nil
	}
	p.size = size
	if p.isFinal && size > p.listed.size {
		n.harmless(name, "it ends in %d bytes that are not part of the log, and are cut at start-up", size-p.listed.size)
		p.size = p.listed.size
	}
	s := newSegment(p.segmentID)
	if err := n.log.openFile(s); err != nil {
		return err
	}
	w := &segmentWalk{inspector: n, segment: p, name: name, maxTimestamp: noTimestamp}
	w.batches, w.ahead = n.log.scan(s, s.head(), p.size), n.log.scan(s, s.head(), p.size)
	w.ahead.readAheadBytes = headerWindowBytes
	w.readIndex()
	for position := int64(0); position < p.size && w.err == nil; {
		w.err = ctx.Err()
		if w.err == nil {
			position = w.step(position)
		}
	}
	w.conclude()
	return errors.Join(w.err, s.close())
}

// conclude checks the offset and size at which the walk ended against the checkpoint.
func (w *segmentWalk) conclude() {
	p := w.segment
	w.confirmIndex(p.size)
	if p.listed != nil && w.End < p.listed.end {
		// Only compaction leaves a whole segment without batches at its end.
		if p.size < p.listed.size {
			w.fault(w.name, "it has been shortened from %d bytes to %d", p.listed.size, p.size)
			w.addHole(p, boundary{w.End, p.size}, boundary{p.listed.end, p.size}, nil)
		}
		w.End = p.listed.end
	}
	p.end = w.End
	if len(w.entries) > 0 && len(p.holes) == 0 {
		w.fault(p.fileName(indexSuffix), "its entry for byte %d is not true of the segment", w.entries[0].position)
	}
}

// readIndex loads the index entries that the checkpoint counts. Any further entries in the file are
// rewritten before they are used, so they do not matter.
func (w *segmentWalk) readIndex() {
	p, name := w.segment, w.segment.fileName(indexSuffix)
	if p.listed == nil || p.listed.index.stored == 0 {
		return
	}
	data, err := vfs.ReadFile(w.log.fs, w.log.path(name))
	if err != nil && !isNotExist(err) {
		w.err = err
		return
	}
	file, entry := bytes.NewReader(data), make([]byte, indexEntryBytes)
	for slot := range p.listed.index.stored {
		decoded, err := readIndexEntry(file, entry, p.segmentID, slot)
		if errors.Is(err, io.EOF) {
			// Indexes are not synced, and a read rebuilds this one.
			w.harmless(name, "it has %d of its %d entries, and is rebuilt when it is needed", slot, p.listed.index.stored)
			return
		}
		if err != nil {
			w.fault(name, "entry %d fails its checksum", slot)
			return
		}
		w.entries = append(w.entries, decoded)
	}
}

func (w *segmentWalk) read(c *cursor, position, length int64) batch.Batch {
	if w.err != nil || length > c.limit-position {
		return nil
	}
	c.at.position = position
	data, err := c.read(length)
	w.err = err
	return data
}

// header returns the header at a position if its framing is plausible, or nil.
func (w *segmentWalk) header(c *cursor, position int64) batch.Batch {
	header := w.read(c, position, batch.HeaderSize)
	if header == nil || header.Magic() != batch.Magic || header.Size() < batch.HeaderSize || int64(header.Size()) > c.limit-position {
		return nil
	}
	return header
}

// validBatch returns the batch at a position if it passes its CRC, or nil.
func (w *segmentWalk) validBatch(position int64) batch.Batch {
	header := w.header(w.batches, position)
	if header == nil || offsetsIn(header) < 1 {
		return nil
	}
	b := w.read(w.batches, position, int64(header.Size()))
	if b.Verify() != nil {
		return nil
	}
	if _, err := markerOf(b); err != nil {
		return nil
	}
	return b
}

func offsetsIn(header batch.Batch) int64 { return header.LastOffset() - header.BaseOffset() + 1 }

// step processes the batch or the damage at a position, and returns the next position.
func (w *segmentWalk) step(position int64) int64 {
	if run, isInRun := w.gapRunAt(position); isInRun && run != w.run && !w.enterGapRun(run) {
		return w.skip(position, int64(run.to)-1, "the offsets of these batches are not those they were written with")
	}
	b := w.validBatch(position)
	if b == nil {
		return w.skip(position, position, "no intact batch begins here")
	}
	next := position + int64(b.Size())
	right, isAmbiguous := w.expectedHeader(b, position, next)
	switch stored := (headerFix{b.BaseOffset(), b.LeaderEpoch()}); {
	case right == stored:
	case isAmbiguous:
		return w.skip(position, next, "the offsets of two batches overlap")
	case right.baseOffset == noOffset || w.mayBeTorn():
		return w.skip(position, position, "the batch's offsets or leader epoch are out of order")
	default:
		w.fault(w.name, "byte %d: the batch says offset %d and leader epoch %d, for %d and %d",
			position, stored.baseOffset, stored.epoch, right.baseOffset, right.epoch)
		if w.segment.fixes == nil {
			w.segment.fixes = make(map[int64]headerFix)
		}
		w.segment.fixes[position], w.SegmentsDamaged = right, true
		right.applyTo(b)
	}
	w.accept(b, position)
	return next
}

func (m headerFix) applyTo(b batch.Batch) {
	b.SetBaseOffset(m.baseOffset)
	b.SetLeaderEpoch(m.epoch)
}

// mayBeTorn reports whether recovery would treat a fault at the current log end as an incomplete
// write.
func (w *segmentWalk) mayBeTorn() bool {
	return w.End >= w.syncedEnd && w.segment.generation == 0 && !w.segment.isFinal && !w.options.ManifestLost
}

// expectedHeader returns the base offset and leader epoch that a valid batch must have, given its
// neighbours. The offset is noOffset if the neighbours do not determine it. isAmbiguous then means
// that the fault could equally be in the next batch.
func (w *segmentWalk) expectedHeader(b batch.Batch, position, nextPosition int64) (right headerFix, isAmbiguous bool) {
	right = headerFix{b.BaseOffset(), b.LeaderEpoch()}
	var next batch.Batch
	if right != (headerFix{w.End, w.LastEpoch}) {
		next = w.header(w.ahead, nextPosition)
	}
	if written, known := w.writtenOffset(b, position); known {
		right.baseOffset = written
	} else if b.BaseOffset() != w.End {
		// Compaction leaves gaps and followers copy them, but a real gap is always below the synced
		// offset.
		possible := w.fits(b) && (w.segment.generation > 0 || w.options.ManifestLost || b.LastOffset() < w.syncedEnd)
		endWithoutGap := w.End + offsetsIn(b)
		overlaps := next != nil && next.BaseOffset() <= b.LastOffset() && next.BaseOffset() >= endWithoutGap
		switch {
		case next == nil && nextPosition < w.segment.size && w.segment.generation == 0:
			// Only the next batch could confirm the gap, and that is damaged. This one may have moved onto its offsets.
			return headerFix{baseOffset: noOffset}, false
		case possible && !overlaps:
		case next != nil && next.BaseOffset() == endWithoutGap, nextPosition == w.segment.size && w.leastEnd() == endWithoutGap:
			right.baseOffset = w.End
		default:
			return headerFix{baseOffset: noOffset}, possible
		}
	} else if !follows(b, w.End) || w.segment.isFinal && !w.fits(b) {
		return headerFix{baseOffset: noOffset}, false
	}
	if saved, known := w.savedEpoch(right.baseOffset); known {
		right.epoch = saved
	} else if right.epoch < max(w.LastEpoch, 0) {
		right.epoch = max(w.LastEpoch, 0)
	} else if right.epoch > max(w.LastEpoch, 0) {
		if next == nil {
			next = w.nextHeaderBeyond(nextPosition, right.epoch)
		}
		if next != nil && right.epoch > next.LeaderEpoch() && next.LeaderEpoch() >= max(w.LastEpoch, 0) {
			right.epoch = next.LeaderEpoch()
		}
	}
	return right, false
}

// nextHeaderBeyond returns the header of the first valid batch after the damage or the segment end at
// a position. It is used to check a new leader epoch: accepting one that is too high would raise all
// later batches to it. The result is nil if there is no such batch, or if the batch after that one
// confirms the epoch.
func (w *segmentWalk) nextHeaderBeyond(position int64, epoch int32) (header batch.Batch) {
	for _, p := range slices.Concat([]*inspectedSegment{w.segment}, w.unread) {
		var after batch.Batch
		header, after = w.firstValidIn(*p, position)
		if after != nil && after.LeaderEpoch() == epoch {
			return nil
		}
		position = 0
		if header != nil {
			break
		}
	}
	return header
}

// firstValidIn returns the headers of a segment's first valid batch from a position on,
// and of the batch after it. Either may be nil. The walk stays where it is.
func (w *segmentWalk) firstValidIn(p inspectedSegment, position int64) (first, second batch.Batch) {
	p.size = w.sizes[p.segmentID]
	if p.isFinal {
		p.size = min(p.size, p.listed.size)
	}
	if w.err != nil || position >= p.size {
		return nil, nil
	}
	s := newSegment(p.segmentID)
	w.err = w.log.openFile(s)
	if w.err != nil {
		return nil, nil
	}
	lookahead := &segmentWalk{inspector: w.inspector, segment: &p}
	lookahead.batches, lookahead.ahead = w.log.scan(s, s.head(), p.size), w.log.scan(s, s.head(), p.size)
	lookahead.ahead.readAheadBytes = headerWindowBytes
	claimedEnd := position
	if header := lookahead.header(lookahead.ahead, position); header != nil && lookahead.validBatch(position) == nil {
		claimedEnd += int64(header.Size())
	}
	if found, ok := lookahead.search(position, claimedEnd); ok {
		first = slices.Clone(lookahead.header(lookahead.ahead, found.position))
		if first != nil {
			second = slices.Clone(lookahead.header(lookahead.ahead, found.position+int64(first.Size())))
		}
	}
	w.err = errors.Join(lookahead.err, s.close())
	return first, second
}

// fits reports whether a batch's offsets lie between the log end and the segment's ceiling.
func (w *segmentWalk) fits(header batch.Batch) bool {
	return follows(header, w.End) && header.LastOffset() < w.segment.ceiling
}

// leastEnd returns a lower bound for the segment's end offset.
func (w *segmentWalk) leastEnd() int64 {
	if w.segment.ceiling < math.MaxInt64 && w.segment.generation == 0 || w.segment.isFinal {
		return w.segment.ceiling
	}
	// A rewritten segment without a checkpoint ends where the next one begins.
	end := max(w.syncedEnd, w.End)
	for id := range w.sizes {
		if id.base > w.End {
			end = min(end, id.base)
		}
	}
	return end
}

// savedEpoch returns the leader epoch of an offset, if the checkpoint or the journal has it.
func (n *Inspection) savedEpoch(offset int64) (epoch int32, known bool) {
	if n.saved == nil || offset >= n.saved.end || n.saved.epochs.indexOf(offset) < 0 {
		return n.journaled.epochAt(offset)
	}
	return n.saved.epochs[n.saved.epochs.indexOf(offset)].Epoch, true
}

// confirmIndex removes the index entries that match the current boundary. There can be two: a
// truncation can leave an entry at the segment's end, which the first append after a restart repeats.
func (w *segmentWalk) confirmIndex(position int64) {
	for len(w.entries) > 0 && w.entries[0] == (indexEntry{boundary{w.End, position}, w.maxTimestamp}) {
		w.entries = w.entries[1:]
	}
}

func (w *segmentWalk) accept(b batch.Batch, position int64) {
	w.confirmIndex(position)
	if b.Count() > 0 {
		w.maxTimestamp = max(w.maxTimestamp, b.MaxTimestamp())
	}
	if p := w.segment; position/seekBytes > int64(len(p.seeks)) {
		p.seeks = append(p.seeks, boundary{w.End, position})
	}
	w.count(b)
}

// count adds the log's next batch, from a segment or a patch, to the results.
func (n *inspector) count(b batch.Batch) {
	marker, _ := markerOf(b) // It has already been decoded without an error.
	if b.IsControl() {
		n.MaxCoordinatorEpoch = max(n.MaxCoordinatorEpoch, marker.CoordinatorEpoch)
	}
	for _, h := range n.trailing {
		h.next = &EpochOffset{b.BaseOffset(), b.LeaderEpoch()}
	}
	n.trailing = nil
	if n.saved == nil || b.BaseOffset() >= n.saved.end {
		n.epochs.begin(b.LeaderEpoch(), b.BaseOffset())
		if b.BaseOffset() > max(n.End, n.Start) || int64(b.Count()) < offsetsIn(b) {
			n.Purged = b.LastOffset() + 1 // The missing records may have been tombstones or markers.
		}
	}
	n.End, n.LastEpoch = b.LastOffset()+1, b.LeaderEpoch()
	n.MaxProducerID, n.MaxTimestamp = max(n.MaxProducerID, b.ProducerID()), max(n.MaxTimestamp, b.MaxTimestamp())
	n.Batches, n.Bytes = n.Batches+1, n.Bytes+int64(len(b))
	n.transactions.addBatch(b, marker)
	if n.options.Visit != nil {
		n.options.Visit(n.Topic, b)
	}
}

// skip records damage that runs from a position through the batch at lastBad, and returns the position
// at which to continue.
func (w *segmentWalk) skip(position, lastBad int64, what string) int64 {
	p := w.segment
	to, claimedEnd := boundary{w.leastEnd(), p.size}, int64(0)
	header := slices.Clone(w.header(w.batches, lastBad))
	if header != nil {
		claimedEnd = lastBad + int64(header.Size())
	}
	if !w.mayBeTorn() {
		if found, ok := w.search(lastBad+1, claimedEnd); ok {
			to = found
		}
	}
	if w.mayBeTorn() || to == (boundary{w.End, p.size}) && p.generation == 0 && !p.isFinal {
		w.harmless(w.name, "it ends in %d bytes of a write that was not completed, which are cut at start-up", p.size-position)
		p.size = position
		return position
	}
	if lastBad != position || to.position != claimedEnd {
		header = nil
	}
	w.fault(w.name, "byte %d, offset %d: %s", position, w.End, what)
	w.addHole(p, boundary{w.End, position}, to, header)
	return to.position
}

// search returns the first valid batch from a position on that can be the log's next.
func (w *segmentWalk) search(position, claimedEnd int64) (found boundary, ok bool) {
	for position+batch.HeaderSize <= w.segment.size && w.err == nil {
		window := w.read(w.ahead, position+magicPosition, min(batch.HeaderSize, w.segment.size-position-magicPosition))
		skipped := bytes.IndexByte(window, batch.Magic)
		if skipped < 0 {
			position += int64(len(window))
			continue
		}
		position += int64(skipped)
		header := w.headerAsWritten(position)
		if header != nil && w.fits(header) && header.BaseOffset() > w.End {
			found = boundary{header.BaseOffset(), position}
			if (position == claimedEnd || w.chains(position, claimedEnd)) && w.validBatch(position) != nil {
				return found, true
			}
		}
		position++
	}
	return boundary{}, false
}

// headerAsWritten is like header, but corrects the base offset with the checksum of its gap run. A
// hole ends at the offset of the next batch, which may be damaged too.
func (w *segmentWalk) headerAsWritten(position int64) batch.Batch {
	header := slices.Clone(w.header(w.ahead, position))
	if run, isInRun := w.gapRunAt(position); header != nil && isInRun {
		if run != w.run && !w.enterGapRun(run) {
			w.run = gapRun{} // The next step fails to enter the run too, and reports its batches as damaged.
		}
		if offset, hasMoved := w.moved[position]; hasMoved {
			header.SetBaseOffset(offset)
		}
	}
	return header
}

// chains reports whether an unbroken sequence of batches runs from a position to beyond the claimed
// end of a damaged batch. The check is needed because a record's value may contain whole batches,
// which pass every other test.
func (w *segmentWalk) chains(position, claimedEnd int64) bool {
	for end, links := w.End, 0; position < w.segment.size && (links == 0 || end != w.syncedEnd); links++ {
		header := w.header(w.ahead, position)
		if header == nil || !follows(header, end) {
			return false
		}
		if links > 0 && position >= claimedEnd {
			break
		}
		position, end = position+int64(header.Size()), header.LastOffset()+1
	}
	return true
}
