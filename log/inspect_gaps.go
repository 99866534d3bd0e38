package log

import (
	"math"

	"github.com/minnow/minnow/protocol/batch"
)

// gapRunAt returns the checkpoint's gap run for a position.
func (w *segmentWalk) gapRunAt(position int64) (gapRun, bool) {
	if w.segment.listed == nil {
		return gapRun{}, false
	}
	return w.segment.listed.gaps.runAt(position)
}

// writtenOffset returns the base offset that a valid batch was written with, if the checkpoint determines it.
func (w *segmentWalk) writtenOffset(b batch.Batch, position int64) (offset int64, known bool) {
	listed := w.segment.listed
	if listed == nil || position < listed.gaps.unknownBytes || position >= listed.size {
		return 0, false
	}
	if _, isInRun := w.gapRunAt(position); !isInRun {
		// After a hole, w.End comes from a batch's own header and cannot be trusted.
		return w.End, len(w.segment.holes) == 0
	}
	offset, known = w.moved[position]
	if known {
		return offset, true
	}
	return b.BaseOffset(), w.moved != nil
}

// runMember is a batch of a gap run, as its header has it.
type runMember struct {
	position, base, offsets int64
}

// enterGapRun compares a gap run with its checksum. If they differ, it computes which batch has moved.
// It returns false if every batch passes its CRC and yet no single move explains the difference. None
// of the run's offsets can then be trusted.
func (w *segmentWalk) enterGapRun(run gapRun) bool {
	w.run, w.moved = run, nil
	found := gapRun{from: run.from, to: run.from}
	var members []runMember
	for found.to < run.to {
		header := w.header(w.ahead, int64(found.to))
		if header == nil {
			return true // The walk will meet this damage, and check the other batches against their neighbours.
		}
		members = append(members, runMember{int64(found.to), header.BaseOffset(), offsetsIn(header)})
		found.add(header)
	}
	if found == run {
		w.moved = map[int64]int64{}
		return true
	}
	for i, m := range members {
		low, high := w.End, w.segment.listed.end
		if i > 0 {
			low = members[i-1].base + members[i-1].offsets
		}
		if i+1 < len(members) {
			high = members[i+1].base
		}
		base := m.base + int64((run.sum-found.sum)*inverseOf(weightOf(m.position)))
		if found.to == run.to && low <= base && base < math.MaxInt64-math.MaxInt32 && base+m.offsets <= min(high, w.segment.listed.end) && base >= w.End {
			w.moved = map[int64]int64{m.position: base}
			return true
		}
	}
	for _, m := range members {
		if w.validBatch(m.position) == nil {
			return true
		}
	}
	return false
}

// inverseOf returns the number whose product with an odd one is 1, modulo 2⁶⁴.
// Each step of Newton's method doubles the number of bits that are right.
func inverseOf(odd uint64) uint64 {
	inverse := odd
	for range 5 {
		inverse *= 2 - odd*inverse
	}
	return inverse
}
