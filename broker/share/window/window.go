// Package window tracks the in-flight records of one share group in one partition (KIP-932):
// which member has acquired each record, when its lock expires, and how often it has been
// delivered. It is only a data structure, with no mutex, clock or I/O.
//
//	      start                                              end
//	done    | acquired | done | available | acquired | done |   never delivered
//
// Kafka calls start and end the share-partition start offset and end offset. The spans between
// them have no gaps, and the first span is never done.
package window

import (
	"slices"
	"sort"
	"time"

	"github.com/minnow/minnow/broker/share/store"
)

// acquired is the only state that is never stored. Locks do not survive a change of leader.
const acquired store.State = 1

// Limits are a group's settings, which may change from one call to the next.
type Limits struct {
	// Deliveries is how many times a record is delivered before it is archived.
	Deliveries int16
	// Records limits the distance from start to end. Once it is reached, no new batch is
	// delivered.
	Records int64
	// LockDuration is how long a member may hold a record.
	LockDuration time.Duration
	// Renewable lets members extend their locks.
	Renewable bool
}

// Window is the delivery state of one partition for one group.
type Window struct {
	start int64
	spans []span
}

// span is a range of consecutive offsets with the same status.
type span struct {
	first, last int64
	status
}

type status struct {
	state store.State
	// count is the delivery count, including the delivery in progress.
	count int16
	// batch is zero for offsets that have never been delivered.
	batch inFlightBatch
	// owner and deadline are set while the state is acquired.
	owner    string
	deadline time.Time
}

// inFlightBatch is a range of offsets that were first delivered together, like Kafka's
// InFlightBatch. Those that need to be delivered again are delivered together again.
type inFlightBatch struct{ first, size int64 }

// New returns a window with the given stored state.
func New(start int64, ranges []store.Range) *Window {
	w := &Window{start: start}
	for _, r := range ranges {
		if first := max(r.First, w.end()); first <= r.Last {
			w.extend(first - 1)
			w.spans = append(w.spans, span{first, r.Last, status{state: r.State, count: r.Count, batch: inFlightBatch{first, r.Last - first + 1}}})
		}
	}
	w.normalize()
	return w
}

// Stored returns the state to persist. A delivery in progress is not counted, so that a
// broker's failure does not use up a record's delivery attempts.
func (w *Window) Stored() (start int64, ranges []store.Range) {
	for _, s := range w.spans {
		r := store.Range{First: s.first, Last: s.last, State: s.state, Count: s.count}
		if s.state == acquired {
			r.State, r.Count = store.Available, s.count-1
		}
		if r.State != store.Available || r.Count > 0 {
			ranges = store.AppendRange(ranges, r)
		}
	}
	return w.start, ranges
}

// SkipTo drops every record below offset, and reports whether the window's start moved.
func (w *Window) SkipTo(offset int64) bool {
	if offset <= w.start {
		return false
	}
	kept := w.split(offset)
	w.start, w.spans = offset, slices.Delete(w.spans, 0, kept)
	w.normalize()
	return true
}

// Deadline returns when the next lock expires, or zero if none is held.
func (w *Window) Deadline() (earliest time.Time) {
	for _, s := range w.spans {
		if s.state == acquired && (earliest.IsZero() || s.deadline.Before(earliest)) {
			earliest = s.deadline
		}
	}
	return earliest
}

// Expire releases the locks whose time is up, and reports whether there were any.
func (w *Window) Expire(now time.Time, limits Limits) bool {
	return w.releaseIf(limits, func(s *span) bool { return !s.deadline.After(now) })
}

// Release releases a member's locks, and reports whether it had any.
func (w *Window) Release(member string, limits Limits) bool {
	return w.releaseIf(limits, func(s *span) bool { return s.owner == member })
}

func (w *Window) releaseIf(limits Limits, chosen func(*span) bool) (released bool) {
	for i := range w.spans {
		if s := &w.spans[i]; s.state == acquired && chosen(s) {
			s.release(limits)
			released = true
		}
	}
	w.normalize()
	return released
}

func (s *span) release(limits Limits) {
	if s.count >= limits.Deliveries {
		s.finish(store.Archived)
		return
	}
	s.status = status{state: store.Available, count: s.count, batch: s.batch}
}

func (s *span) finish(state store.State) { s.status = status{state: state, count: s.count} }

func (w *Window) end() int64 {
	if len(w.spans) == 0 {
		return w.start
	}
	return w.spans[len(w.spans)-1].last + 1
}

// extend adds never-delivered offsets until the spans reach last.
func (w *Window) extend(last int64) {
	if first := w.end(); first <= last {
		w.spans = append(w.spans, span{first: first, last: last})
	}
}

// find returns the index of the first span that ends at or after offset.
func (w *Window) find(offset int64) int {
	return sort.Search(len(w.spans), func(i int) bool { return w.spans[i].last >= offset })
}

// split is like find, but first splits the span that contains offset, so that a span starts
// there.
func (w *Window) split(offset int64) int {
	i := w.find(offset)
	if i == len(w.spans) || w.spans[i].first >= offset {
		return i
	}
	w.spans = slices.Insert(w.spans, i, w.spans[i])
	w.spans[i].last, w.spans[i+1].first = offset-1, offset
	return i + 1
}

// between splits spans at first and last, and returns those in between. The result is valid
// until the next split.
func (w *Window) between(first, last int64) []span {
	from := w.split(first)
	to := w.split(last + 1)
	return w.spans[from:to]
}

// normalize moves start past the leading spans that are done, and merges neighbours with the
// same status.
func (w *Window) normalize() {
	kept := w.spans[:0]
	for _, s := range w.spans {
		switch n := len(kept); {
		case n == 0 && s.state.Done():
			w.start = s.last + 1
		case n > 0 && kept[n-1].status == s.status:
			kept[n-1].last = s.last
		default:
			kept = append(kept, s)
		}
	}
	if n := len(kept); n > 0 && kept[n-1].status == (status{}) {
		kept = kept[:n-1]
	}
	w.spans = kept
}
