package log

import (
	"math"

	"github.com/minnow/minnow/protocol/batch"
)

// gapRunAt returns the checkpoint's gap run for a position.
func (w *segmentWalk) gapRunAt(position int64) (gapRun, bool) {
	if w.piece.listed == nil {
		return gapRun{}, false
	}
	return w.piece.listed.gaps.runAt(position)
}

// writtenOffset returns the base offset that a sound batch was written with, if
// the checkpoint tells.
func (w *segmentWalk) writtenOffset(b batch.Batch, position int64) (offset int64, known bool) {
	listed := w.piece.listed
	if listed == nil || position < listed.gaps.unknownBytes || position >= listed.size {
		return 0, false
	}
	if _, isInRun := w.gapRunAt(position); !isInRun {
		// After a hole, the log end itself rests on a batch's own word.
		return w.End, len(w.piece.holes) == 0
	}
	if offset, known = w.moved[position]; known {
		return offset, true
	}
	return b.BaseOffset(), w.moved != nil
}

// runMember is a batch of a gap run, as its header has it.
type runMember struct {
	position, base, offsets int64
}

// enter compares a run with its checksum, and works out which batch has moved if
// they differ. It reports false if every batch passes its CRC and still no single
// move explains the difference, so that none of the offsets can be trusted.
func (w *segmentWalk) enter(run gapRun) bool {
	w.run, w.moved = run, nil
	found := gapRun{from: run.from, to: run.from}
	var members []runMember
	for found.to < run.to {
		header := w.header(w.ahead, int64(found.to))
		if header == nil {
			return true // The walk will meet this damage, and judge the rest by their neighbours.
		}
		members = append(members, runMember{int64(found.to), header.BaseOffset(), offsetsIn(header)})
		found.add(header)
	}
	if found == run {
		w.moved = map[int64]int64{}
		return true
	}
	for i, m := range members {
		low, high := w.End, w.piece.listed.end
		if i > 0 {
			low = members[i-1].base + members[i-1].offsets
		}
		if i+1 < len(members) {
			high = members[i+1].base
		}
		base := m.base + int64((run.sum-found.sum)*inverseOf(weightOf(m.position)))
		if found.to == run.to && low <= base && base < math.MaxInt64-math.MaxInt32 && base+m.offsets <= min(high, w.piece.listed.end) && base >= w.End {
			w.moved = map[int64]int64{m.position: base}
			return true
		}
	}
	for _, m := range members {
		if w.sound(m.position) == nil {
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
