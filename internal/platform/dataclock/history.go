package dataclock

import (
	"math"
	"slices"
)

// maxEras bounds a history. A machine that boots in 1970 and is then corrected adds two eras with each start.
const maxEras = 4096

// era is a period in which the wall clock ran steadily. All its fields are in milliseconds.
type era struct {
	// from and to are the first and the last reading.
	from, to int64
	// offset turns a reading into a time on a clock that never jumps.
	offset int64
}

// history is never empty, and has the oldest era first.
type history []era

func (h history) last() *era { return &h[len(h)-1] }

func (h history) with(next era) history {
	if len(h) == maxEras {
		h = slices.Delete(h, 0, 1)
	}
	return append(h, next)
}

// offsetOf returns the offset of the latest era that contains a reading, or else of the nearest era.
// The second case is for timestamps from other machines, whose clocks did not jump with this one.
func (h history) offsetOf(reading int64) int64 {
	var offset int64
	nearest := uint64(math.MaxUint64)
	for i, e := range slices.Backward(h) {
		if i == len(h)-1 {
			// A producer's clock may be a little ahead, and its timestamps must not be assigned to an older era.
			e.to += dayMillis
		}
		if distance := e.distanceTo(reading); distance < nearest {
			offset, nearest = e.offset, distance
		}
	}
	return offset
}

// distanceTo is unsigned, because a producer may send any timestamp at all.
func (e era) distanceTo(reading int64) uint64 {
	switch {
	case reading < e.from:
		return uint64(e.from - reading)
	case reading > e.to:
		return uint64(reading - e.to)
	}
	return 0
}
