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

// segmentWalk reads one segment for an inspector. Unlike a cursor's, its walk
// goes on past damage.
type segmentWalk struct {
	*inspector
	piece *piece
	name  string
	// batches reads whole batches, and ahead the headers that follow them.
	batches, ahead *cursor
	// entries are those of the index that the walk has yet to confirm.
	entries []indexEntry
	// maxTimestamp is the greatest so far, as the index counts it.
	maxTimestamp int64
	// run is the gap run that the walk is in, and moved has the right base offsets of
	// its batches by position, or nil if its checksum does not tell them.
	run   gapRun
	moved map[int64]int64
	// err is the first failure to read. Nothing that the walk concludes after it counts.
	err error
}

func (n *inspector) readSegment(ctx context.Context, p *piece) error {
	name := p.fileName(segmentSuffix)
	size, present := n.sizes[p.segmentID]
	if !present {
		n.fault(name, "the segment is missing, and held offsets %s", Range{p.base, p.listed.end - 1})
		n.lose(p, boundary{offset: p.base}, boundary{offset: p.listed.end}, nil)
		return nil
	}
	if p.size = size; p.closed && size > p.listed.size {
		n.note(name, "it ends in %d bytes that are not part of the log, and are cut at start-up", size-p.listed.size)
		p.size = p.listed.size
	}
	s := newSegment(p.segmentID)
	if err := n.log.openFile(s); err != nil {
		return err
	}
	w := &segmentWalk{inspector: n, piece: p, name: name, maxTimestamp: noTimestamp}
	w.batches, w.ahead = n.log.scan(s, s.head(), p.size), n.log.scan(s, s.head(), p.size)
	w.ahead.readAheadBytes = headerWindowBytes
	w.readIndex()
	for position := int64(0); position < p.size && w.err == nil; {
		if w.err = ctx.Err(); w.err == nil {
			position = w.step(position)
		}
	}
	w.conclude()
	return errors.Join(w.err, s.close())
}

// conclude compares where the walk has ended with what the checkpoint says.
func (w *segmentWalk) conclude() {
	p := w.piece
	w.confirmIndex(p.size)
	if p.listed != nil && w.End < p.listed.end {
		// Only compaction leaves a whole segment without batches at its end.
		if p.size < p.listed.size {
			w.fault(w.name, "it has been shortened from %d bytes to %d", p.listed.size, p.size)
			w.lose(p, boundary{w.End, p.size}, boundary{p.listed.end, p.size}, nil)
		}
		w.End = p.listed.end
	}
	if p.end = w.End; len(w.entries) > 0 && len(p.holes) == 0 {
		w.fault(p.fileName(indexSuffix), "its entry for byte %d is not true of the segment", w.entries[0].position)
	}
}

// readIndex loads the entries that the checkpoint counts on. Any others in the
// file are written again before they are read.
func (w *segmentWalk) readIndex() {
	p, name := w.piece, w.piece.fileName(indexSuffix)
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
			w.note(name, "it has %d of its %d entries, and is rebuilt when it is needed", slot, p.listed.index.stored)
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

// sound returns the batch at a position if all that its CRC covers is right, or nil.
func (w *segmentWalk) sound(position int64) batch.Batch {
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

// step takes in what is at a position, and returns where the walk goes on.
func (w *segmentWalk) step(position int64) int64 {
	if run, isInRun := w.gapRunAt(position); isInRun && run != w.run && !w.enter(run) {
		return w.skip(position, int64(run.to)-1, "the offsets of these batches are not those they were written with")
	}
	b := w.sound(position)
	if b == nil {
		return w.skip(position, position, "no sound batch begins here")
	}
	next := position + int64(b.Size())
	right, doubtful := w.judge(b, position, next)
	switch stored := (mend{b.BaseOffset(), b.LeaderEpoch()}); {
	case right == stored:
	case doubtful:
		return w.skip(position, next, "the offsets of two batches overlap")
	case right.baseOffset == noOffset || w.mayBeTorn():
		return w.skip(position, position, "the batch's offsets or leader epoch are out of order")
	default:
		w.fault(w.name, "byte %d: the batch says offset %d and leader epoch %d, for %d and %d",
			position, stored.baseOffset, stored.epoch, right.baseOffset, right.epoch)
		if w.piece.mends == nil {
			w.piece.mends = make(map[int64]mend)
		}
		w.piece.mends[position], w.SegmentsDamaged = right, true
		right.applyTo(b)
	}
	w.accept(b, position)
	return next
}

func (m mend) applyTo(b batch.Batch) {
	b.SetBaseOffset(m.baseOffset)
	b.SetLeaderEpoch(m.epoch)
}

// mayBeTorn reports whether recovery would take a fault at the log end for an
// incomplete write.
func (w *segmentWalk) mayBeTorn() bool {
	return w.End >= w.promised && w.piece.generation == 0 && !w.piece.closed && !w.options.ManifestLost
}

// judge returns the base offset and the leader epoch that a sound batch must have,
// given its neighbours. The offset is noOffset if they do not tell, and doubtful
// then says that the fault may as well be in the next batch.
func (w *segmentWalk) judge(b batch.Batch, position, nextPosition int64) (right mend, doubtful bool) {
	right = mend{b.BaseOffset(), b.LeaderEpoch()}
	var next batch.Batch
	if right != (mend{w.End, w.LastEpoch}) {
		next = w.header(w.ahead, nextPosition)
	}
	if written, known := w.writtenOffset(b, position); known {
		right.baseOffset = written
	} else if b.BaseOffset() != w.End {
		// Compaction leaves gaps, and a follower copies them, but only below what is promised.
		possible := w.fits(b) && (w.piece.generation > 0 || w.options.ManifestLost || b.LastOffset() < w.promised)
		endWithoutGap := w.End + offsetsIn(b)
		overlaps := next != nil && next.BaseOffset() <= b.LastOffset() && next.BaseOffset() >= endWithoutGap
		switch {
		case next == nil && nextPosition < w.piece.size && w.piece.generation == 0:
			// Only the next batch could confirm the gap, and that is damaged. This one may have moved onto its offsets.
			return mend{baseOffset: noOffset}, false
		case possible && !overlaps:
		case next != nil && next.BaseOffset() == endWithoutGap, nextPosition == w.piece.size && w.leastEnd() == endWithoutGap:
			right.baseOffset = w.End
		default:
			return mend{baseOffset: noOffset}, possible
		}
	} else if !follows(b, w.End) || w.piece.closed && !w.fits(b) {
		return mend{baseOffset: noOffset}, false
	}
	if saved, known := w.savedEpoch(right.baseOffset); known {
		right.epoch = saved
	} else if right.epoch < max(w.LastEpoch, 0) {
		right.epoch = max(w.LastEpoch, 0)
	} else if right.epoch > max(w.LastEpoch, 0) {
		if next == nil {
			next = w.distantWitness(nextPosition, right.epoch)
		}
		if next != nil && right.epoch > next.LeaderEpoch() && next.LeaderEpoch() >= max(w.LastEpoch, 0) {
			right.epoch = next.LeaderEpoch()
		}
	}
	return right, false
}

// distantWitness returns the header of the first sound batch beyond the damage or the
// segment's end at a position, to check a new leader epoch by. One that is too high
// must not be believed, or all later batches would be raised to it. The result is nil
// if there is no such batch, or if the one after it bears the epoch out.
func (w *segmentWalk) distantWitness(position int64, epoch int32) (witness batch.Batch) {
	for _, p := range slices.Concat([]*piece{w.piece}, w.unread) {
		var after batch.Batch
		if witness, after = w.firstSoundIn(*p, position); after != nil && after.LeaderEpoch() == epoch {
			return nil
		}
		if position = 0; witness != nil {
			break
		}
	}
	return witness
}

// firstSoundIn returns the headers of a piece's first sound batch from a position on,
// and of the batch after it. Either may be nil. The walk stays where it is.
func (w *segmentWalk) firstSoundIn(p piece, position int64) (first, second batch.Batch) {
	if p.size = w.sizes[p.segmentID]; p.closed {
		p.size = min(p.size, p.listed.size)
	}
	if w.err != nil || position >= p.size {
		return nil, nil
	}
	s := newSegment(p.segmentID)
	if w.err = w.log.openFile(s); w.err != nil {
		return nil, nil
	}
	scout := &segmentWalk{inspector: w.inspector, piece: &p}
	scout.batches, scout.ahead = w.log.scan(s, s.head(), p.size), w.log.scan(s, s.head(), p.size)
	scout.ahead.readAheadBytes = headerWindowBytes
	claimedEnd := position
	if header := scout.header(scout.ahead, position); header != nil && scout.sound(position) == nil {
		claimedEnd += int64(header.Size())
	}
	if found, ok := scout.search(position, claimedEnd); ok {
		if first = slices.Clone(scout.header(scout.ahead, found.position)); first != nil {
			second = slices.Clone(scout.header(scout.ahead, found.position+int64(first.Size())))
		}
	}
	w.err = errors.Join(scout.err, s.close())
	return first, second
}

// fits reports whether a batch's offsets lie between the log end and the segment's ceiling.
func (w *segmentWalk) fits(header batch.Batch) bool {
	return follows(header, w.End) && header.LastOffset() < w.piece.ceiling
}

// leastEnd returns the offset that the segment is known to have reached.
func (w *segmentWalk) leastEnd() int64 {
	if w.piece.ceiling < math.MaxInt64 && w.piece.generation == 0 || w.piece.closed {
		return w.piece.ceiling
	}
	// A rewritten segment without a checkpoint ends where the next one begins.
	end := max(w.promised, w.End)
	for id := range w.sizes {
		if id.base > w.End {
			end = min(end, id.base)
		}
	}
	return end
}

// savedEpoch returns the leader epoch of an offset, if the checkpoint or the last sync's mark has it.
func (n *Inspection) savedEpoch(offset int64) (epoch int32, known bool) {
	if n.saved == nil || offset >= n.saved.end || n.saved.epochs.place(offset) < 0 {
		return n.mark.EpochAt(offset)
	}
	return n.saved.epochs[n.saved.epochs.place(offset)].epoch, true
}

// confirmIndex ticks off the entries for a boundary. A truncation can leave one at
// the segment's end, which the first append after a restart then repeats.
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
	if p := w.piece; position/seekBytes > int64(len(p.seeks)) {
		p.seeks = append(p.seeks, boundary{w.End, position})
	}
	w.count(b)
}

// count takes in the log's next batch, from a segment or a patch.
func (n *inspector) count(b batch.Batch) {
	marker, _ := markerOf(b) // It has been decoded once.
	if b.IsControl() {
		n.MaxCoordinatorEpoch = max(n.MaxCoordinatorEpoch, marker.CoordinatorEpoch)
	}
	for _, h := range n.trailing {
		h.next = &EpochOffset{b.BaseOffset(), b.LeaderEpoch()}
	}
	if n.trailing = nil; n.saved == nil || b.BaseOffset() >= n.saved.end {
		n.epochs.begin(b.LeaderEpoch(), b.BaseOffset())
		if b.BaseOffset() > max(n.End, n.Start) || int64(b.Count()) < offsetsIn(b) {
			n.Purged = b.LastOffset() + 1 // Nothing tells what the missing records were.
		}
	}
	n.End, n.LastEpoch = b.LastOffset()+1, b.LeaderEpoch()
	n.MaxProducerID, n.MaxTimestamp = max(n.MaxProducerID, b.ProducerID()), max(n.MaxTimestamp, b.MaxTimestamp())
	n.Batches, n.Bytes = n.Batches+1, n.Bytes+int64(len(b))
	n.transactions.see(b, marker)
	if n.options.Visit != nil {
		n.options.Visit(n.Topic, b)
	}
}

// skip passes over damage that begins at a position and takes in the batch at
// lastBad, and returns where the walk goes on.
func (w *segmentWalk) skip(position, lastBad int64, what string) int64 {
	p := w.piece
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
	if w.mayBeTorn() || to == (boundary{w.End, p.size}) && p.generation == 0 && !p.closed {
		w.note(w.name, "it ends in %d bytes of a write that was not completed, which are cut at start-up", p.size-position)
		p.size = position
		return position
	}
	if lastBad != position || to.position != claimedEnd {
		header = nil
	}
	w.fault(w.name, "byte %d, offset %d: %s", position, w.End, what)
	w.lose(p, boundary{w.End, position}, to, header)
	return to.position
}

// search returns the first sound batch from a position on that can be the log's next.
func (w *segmentWalk) search(position, claimedEnd int64) (found boundary, ok bool) {
	for position+batch.HeaderSize <= w.piece.size && w.err == nil {
		window := w.read(w.ahead, position+magicPosition, min(batch.HeaderSize, w.piece.size-position-magicPosition))
		skipped := bytes.IndexByte(window, batch.Magic)
		if skipped < 0 {
			position += int64(len(window))
			continue
		}
		position += int64(skipped)
		header := w.headerAsWritten(position)
		if header != nil && w.fits(header) && header.BaseOffset() > w.End {
			found = boundary{header.BaseOffset(), position}
			if (position == claimedEnd || w.chains(position, claimedEnd)) && w.sound(position) != nil {
				return found, true
			}
		}
		position++
	}
	return boundary{}, false
}

// headerAsWritten is header with the base offset that the checksum of its gap run tells.
// A hole ends at the offset of the batch after it, which may have moved too.
func (w *segmentWalk) headerAsWritten(position int64) batch.Batch {
	header := slices.Clone(w.header(w.ahead, position))
	if run, isInRun := w.gapRunAt(position); header != nil && isInRun {
		if run != w.run && !w.enter(run) {
			w.run = gapRun{} // The next step enters it again, and gives it up.
		}
		if offset, hasMoved := w.moved[position]; hasMoved {
			header.SetBaseOffset(offset)
		}
	}
	return header
}

// chains reports whether batches follow one another from a position to beyond the
// end that a damaged one claims. A record's value may hold whole batches, which
// pass every other test.
func (w *segmentWalk) chains(position, claimedEnd int64) bool {
	for end, links := w.End, 0; position < w.piece.size && (links == 0 || end != w.promised); links++ {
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
