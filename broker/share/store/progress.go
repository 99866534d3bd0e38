// Package store is the share coordinator (KIP-932). It stores each share group's progress in
// each partition, in the topic __share_group_state, using Kafka's format for snapshots.
//
// All of a group's state is in one partition of that topic, whose leader runs a state machine
// for it (package coord). Brokers reach the machine through a Client, which sends Kafka's five
// share state requests.
//
// Every record is a complete snapshot, so compaction alone keeps the topic small. A write is
// merged with the stored state and never moves an offset back to an earlier state, so writes
// may be repeated or reordered. A write is rejected if a later leader of the partition has read
// the state, or if an operator has reset it.
//
// A Service and a Client are safe for concurrent use.
package store

import (
	"math"
)

// NoOffset is the start offset of a partition that the group has never fetched from.
const NoOffset = -1

// State is a record's delivery state, numbered as Kafka stores it.
type State int8

// The states that are stored.
const (
	Available    State = 0
	Acknowledged State = 2
	// Archived records were rejected, were delivered too often, or do not exist.
	Archived State = 4
)

// Done reports whether the state is final.
func (s State) Done() bool { return s == Acknowledged || s == Archived }

// Range is a run of offsets with one state and delivery count.
type Range struct {
	First, Last int64
	State       State
	Count       int16
}

// AppendRange appends a range, or extends the last one if it is adjacent and has the same state
// and count.
func AppendRange(ranges []Range, r Range) []Range {
	if n := len(ranges) - 1; n >= 0 && ranges[n].Last+1 == r.First && ranges[n].State == r.State && ranges[n].Count == r.Count {
		ranges[n].Last = r.Last
		return ranges
	}
	return append(ranges, r)
}

// Progress is a group's state in one partition.
type Progress struct {
	// StateEpoch increases when the state is created or reset. LeaderEpoch is the epoch of the
	// last partition leader that read the state.
	StateEpoch, LeaderEpoch int32
	// Start is the share-partition start offset. Every record below it is done.
	Start int64
	// Ranges are sorted, and lie at or above Start. An offset in no range was never delivered.
	// The slice is shared, and must not be modified.
	Ranges []Range
}

// done returns how many offsets at or above Start are done.
func (p Progress) done() int32 {
	var count int64
	for _, r := range p.Ranges {
		if r.State.Done() {
			count += r.Last - r.First + 1
		}
	}
	return int32(min(count, math.MaxInt32))
}

// validRanges reports whether ranges are sorted, do not overlap, and have only states that can
// be stored.
func validRanges(ranges []Range) bool {
	next := int64(0)
	for _, r := range ranges {
		if r.First < next || r.Last < r.First || r.Last == math.MaxInt64 || r.Count < 0 || r.State != Available && !r.State.Done() {
			return false
		}
		next = r.Last + 1
	}
	return true
}

// mergeRanges merges two lists of ranges, from offset start onward. For each offset, a state
// that is done wins, and otherwise the higher delivery count.
func mergeRanges(start int64, a, b []Range) (merged []Range) {
	for offset := start; ; {
		// next runs from offset to the next boundary in either list.
		next, found := Range{First: offset, Last: math.MaxInt64}, false
		for _, ranges := range []*[]Range{&a, &b} {
			for len(*ranges) > 0 && (*ranges)[0].Last < offset {
				*ranges = (*ranges)[1:]
			}
			if len(*ranges) == 0 {
				continue
			}
			r := (*ranges)[0]
			if r.First > offset {
				next.Last = min(next.Last, r.First-1)
				continue
			}
			if !next.State.Done() && (r.State.Done() || r.Count > next.Count) {
				next.State, next.Count = r.State, r.Count
			}
			next.Last, found = min(next.Last, r.Last), true
		}
		if next.Last == math.MaxInt64 {
			return merged
		}
		if found {
			merged = AppendRange(merged, next)
		}
		offset = next.Last + 1
	}
}
