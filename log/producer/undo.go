package producer

import (
	"slices"
	"sort"
)

// MaxUndos bounds the uncommitted batches whose effect on their producers can be
// taken back without reading the log.
const MaxUndos = 1024

// Undo is a producer's state before one of its batches. There is one for each batch above the high
// watermark, so a follower can truncate without replaying its log.
type Undo struct {
	Offset  int64
	ID      int64
	Existed bool
	Before  Entry
}

// KeepUndo saves a producer's state. Call it before Apply for the batch at offset.
func (ps *State) KeepUndo(id, offset, highWatermark int64) {
	// Dropping only when the slice is full keeps the cost of moving it small.
	if n := len(ps.undos); n == MaxUndos {
		ps.DropUndos(max(highWatermark, ps.undos[n/2].Offset))
	} else if n > 0 && n == cap(ps.undos) && ps.undos[n/2].Offset < highWatermark {
		ps.DropUndos(highWatermark)
	}
	entry := Undo{Offset: offset, ID: id}
	if p := ps.byID[id]; p != nil {
		entry.Existed, entry.Before = true, *p
	}
	ps.undos = append(ps.undos, entry)
}

// undosBelow counts the undos of the batches below offset.
func (ps *State) undosBelow(offset int64) int {
	return sort.Search(len(ps.undos), func(i int) bool { return ps.undos[i].Offset >= offset })
}

// DropUndos forgets the undos of the batches below an offset.
func (ps *State) DropUndos(below int64) {
	if n := ps.undosBelow(below); n > 0 {
		ps.undoFrom = ps.undos[n-1].Offset + 1
		ps.undos = slices.Delete(ps.undos, 0, n)
	}
}

// EntriesBefore returns the earlier state of each producer that has a batch at or above end, or nil
// for a producer that had none. known is false if the undos do not reach back that far.
func (ps *State) EntriesBefore(end int64) (earlier map[int64]*Entry, known bool) {
	if end < ps.undoFrom {
		return nil, false
	}
	earlier = make(map[int64]*Entry)
	for _, entry := range slices.Backward(ps.undos[ps.undosBelow(end):]) {
		earlier[entry.ID] = nil
		if entry.Existed {
			earlier[entry.ID] = &entry.Before
		}
	}
	return earlier, true
}

// Rewind sets the producers back to their state at the offset end, given a result like that of
// EntriesBefore.
func (ps *State) Rewind(earlier map[int64]*Entry, end int64) {
	for id, p := range earlier {
		delete(ps.byID, id)
		if p != nil {
			ps.add(id, p)
		}
	}
	ps.undos, ps.undoFrom, ps.verifications = ps.undos[:ps.undosBelow(end)], min(ps.undoFrom, end), nil
}

// ReleaseUndos frees the memory of an undo list that is empty.
func (ps *State) ReleaseUndos() {
	if len(ps.undos) == 0 {
		ps.undos = nil
	}
}
