// Package store keeps how far each share group has come in each partition, in
// the topic __share_group_state and in Kafka's format for snapshots.
//
// All of a group's state is in one partition of that topic, whose leader runs
// the Machine on the coordinators' runtime. Other brokers reach it through a
// Client, with Kafka's five requests for share state.
//
// Every record is a whole snapshot, so compaction alone keeps the topic small.
// Writes are merged and only ever move a record forward, so they may be repeated
// or overtake each other. A write is refused if another leader of the partition
// has read the state since, or an operator has reset it.
//
// A Service and a Client are safe for concurrent use.
package store

import (
	"math"
)

// NoOffset is the start of a partition that the group has never fetched from.
const NoOffset = -1

// State is where a record stands with a group, numbered as Kafka stores it.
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

// AppendRange adds a range after the others, as part of the last if they are alike.
func AppendRange(ranges []Range, r Range) []Range {
	if n := len(ranges) - 1; n >= 0 && ranges[n].Last+1 == r.First && ranges[n].State == r.State && ranges[n].Count == r.Count {
		ranges[n].Last = r.Last
		return ranges
	}
	return append(ranges, r)
}

// Progress is a group's state in one partition.
type Progress struct {
	// StateEpoch rises when the state is created or reset, and LeaderEpoch is
	// that of the last leader of the partition to read it.
	StateEpoch, LeaderEpoch int32
	// Start is the offset below which the group is done.
	Start int64
	// Ranges rise from Start. An offset in none of them was never delivered.
	// They are shared, and so never changed.
	Ranges []Range
}

// done returns how many offsets above the start the group is done with.
func (p Progress) done() int32 {
	var count int64
	for _, r := range p.Ranges {
		if r.State.Done() {
			count += r.Last - r.First + 1
		}
	}
	return int32(min(count, math.MaxInt32))
}

// validRanges reports whether ranges rise without overlap, in states that are stored.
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

// mergeRanges returns, for each offset from start on, the further of two accounts.
func mergeRanges(start int64, a, b []Range) (merged []Range) {
	for offset := start; ; {
		// next is the piece from offset up to where either account changes.
		next, found := Range{First: offset, Last: math.MaxInt64}, false
		for _, account := range []*[]Range{&a, &b} {
			for len(*account) > 0 && (*account)[0].Last < offset {
				*account = (*account)[1:]
			}
			if len(*account) == 0 {
				continue
			}
			r := (*account)[0]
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
