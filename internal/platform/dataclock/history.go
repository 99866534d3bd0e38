package dataclock

import (
	"math"
	"slices"
)

// maxPeriods bounds a history. A machine that boots in 1970 and is then corrected adds two periods with each start.
const maxPeriods = 4096

// period is a span of time in which the wall clock did not jump. All its fields are in milliseconds.
type period struct {
	// from and to are the first and the last reading.
	from, to int64
	// offset turns a reading into a time on a clock that never jumps.
	offset int64
}

// history is never empty, and has the oldest period first.
type history []period

func (h history) last() *period { return &h[len(h)-1] }

func (h history) with(next period) history {
	if len(h) == maxPeriods {
		h = slices.Delete(h, 0, 1)
	}
	return append(h, next)
}

// offsetOf returns the offset of the latest period that contains a reading, or else of the nearest
// period. The second case is for timestamps from other machines, whose clocks did not jump with this
// one.
func (h history) offsetOf(reading int64) int64 {
	var offset int64
	nearest := uint64(math.MaxUint64)
	for i, e := range slices.Backward(h) {
		if i == len(h)-1 {
			// A producer's clock may be a little ahead, and its timestamps must not be assigned to an older period.
			e.to += dayMillis
		}
		if distance := e.distanceTo(reading); distance < nearest {
			offset, nearest = e.offset, distance
		}
	}
	return offset
}

// distanceTo returns how far a reading is outside the period. It is unsigned to avoid overflow,
// because a producer may send any timestamp.
func (e period) distanceTo(reading int64) uint64 {
	switch {
	case reading < e.from:
		return uint64(e.from - reading)
	case reading > e.to:
		return uint64(reading - e.to)
	}
	return 0
}
