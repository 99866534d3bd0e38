package log

import (
	"slices"
	"sort"
)

// maxUndos bounds the uncommitted batches whose effect on their producers can be
// taken back without reading the log.
const maxUndos = 1024

// undo is a producer as it was before one of its batches. Keeping these for the
// batches above the high watermark lets a follower truncate at once, however
// long its log is.
type undo struct {
	offset  int64
	id      int64
	existed bool
	before  producer
}

// keepUndo is called before the batch at offset is applied.
func (ps *producers) keepUndo(id, offset, highWatermark int64) {
	// Dropping only when the slice is full keeps the cost of moving it small.
	if n := len(ps.undos); n == maxUndos {
		ps.dropUndos(max(highWatermark, ps.undos[n/2].offset))
	} else if n > 0 && n == cap(ps.undos) && ps.undos[n/2].offset < highWatermark {
		ps.dropUndos(highWatermark)
	}
	entry := undo{offset: offset, id: id}
	if p := ps.byID[id]; p != nil {
		entry.existed, entry.before = true, *p
	}
	ps.undos = append(ps.undos, entry)
}

// undosBelow counts the undos of the batches below offset.
func (ps *producers) undosBelow(offset int64) int {
	return sort.Search(len(ps.undos), func(i int) bool { return ps.undos[i].offset >= offset })
}

func (ps *producers) dropUndos(below int64) {
	if n := ps.undosBelow(below); n > 0 {
		ps.undoFrom = ps.undos[n-1].offset + 1
		ps.undos = slices.Delete(ps.undos, 0, n)
	}
}

// before is Log.producersBefore, if the undos reach back far enough.
func (ps *producers) before(end int64) (earlier map[int64]*producer, known bool) {
	if end < ps.undoFrom {
		return nil, false
	}
	earlier = make(map[int64]*producer)
	for _, entry := range slices.Backward(ps.undos[ps.undosBelow(end):]) {
		if earlier[entry.id] = nil; entry.existed {
			earlier[entry.id] = &entry.before
		}
	}
	return earlier, true
}

// restore takes the producers back to where they were at end.
func (ps *producers) restore(earlier map[int64]*producer, end int64) {
	for id, p := range earlier {
		if delete(ps.byID, id); p != nil {
			ps.add(id, p)
		}
	}
	ps.undos, ps.undoFrom, ps.verifications = ps.undos[:ps.undosBelow(end)], min(ps.undoFrom, end), nil
}
