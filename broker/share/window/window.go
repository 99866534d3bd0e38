// Package window tracks the records of one partition that a share group has
// begun and not finished: who holds each, until when, and how often it has been
// delivered. It is the leader's memory and nothing more, with no lock, clock or I/O.
//
//	      start                                              end
//	done    | acquired | done | available | acquired | done |   never delivered
//
// The spans between start and end have no gap, and the first is not done.
package window

import (
	"slices"
	"sort"
	"time"

	"github.com/minnow/minnow/broker/share/store"
)

// acquired is the one state that is never stored: a new leader knows no locks.
const acquired store.State = 1

// Limits are a group's settings, which may change from one call to the next.
type Limits struct {
	// Deliveries is how often a record is delivered before it is given up.
	Deliveries int16
	// Records is how far end may run ahead of start before no new batch is begun.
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

// span is a run of offsets that have everything else in common.
type span struct {
	first, last int64
	status
}

type status struct {
	state store.State
	// count includes the delivery in progress.
	count int16
	// lot is zero for offsets that no fetch has reached.
	lot lot
	// owner and deadline are set while the state is acquired.
	owner    string
	deadline time.Time
}

// lot is the offsets that were first delivered together. They are delivered
// together again, as far as they still need to be.
type lot struct{ first, size int64 }

// New returns a window in a stored state.
func New(start int64, ranges []store.Range) *Window {
	w := &Window{start: start}
	for _, r := range ranges {
		if first := max(r.First, w.end()); first <= r.Last {
			w.extend(first - 1)
			w.spans = append(w.spans, span{first, r.Last, status{state: r.State, count: r.Count, lot: lot{first, r.Last - first + 1}}})
		}
	}
	w.tidy()
	return w
}

// Stored returns what must outlive the leader. A delivery in progress is left
// out, so that a record is not charged for its broker's failure.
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

// SkipTo gives up every record below offset, and reports whether there was any.
func (w *Window) SkipTo(offset int64) bool {
	if offset <= w.start {
		return false
	}
	kept := w.cut(offset)
	w.start, w.spans = offset, slices.Delete(w.spans, 0, kept)
	w.tidy()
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
	w.tidy()
	return released
}

func (s *span) release(limits Limits) {
	if s.count >= limits.Deliveries {
		s.finish(store.Archived)
		return
	}
	s.status = status{state: store.Available, count: s.count, lot: s.lot}
}

func (s *span) finish(state store.State) { s.status = status{state: state, count: s.count} }

func (w *Window) end() int64 {
	if len(w.spans) == 0 {
		return w.start
	}
	return w.spans[len(w.spans)-1].last + 1
}

// extend makes the spans reach last, with offsets that were never delivered.
func (w *Window) extend(last int64) {
	if first := w.end(); first <= last {
		w.spans = append(w.spans, span{first: first, last: last})
	}
}

// find returns the index of the first span that reaches offset.
func (w *Window) find(offset int64) int {
	return sort.Search(len(w.spans), func(i int) bool { return w.spans[i].last >= offset })
}

// cut makes a span begin at offset if one holds it, and then does as find.
func (w *Window) cut(offset int64) int {
	i := w.find(offset)
	if i == len(w.spans) || w.spans[i].first >= offset {
		return i
	}
	w.spans = slices.Insert(w.spans, i, w.spans[i])
	w.spans[i].last, w.spans[i+1].first = offset-1, offset
	return i + 1
}

// between returns the spans from first to last, cut to fit. They are valid until the next cut.
func (w *Window) between(first, last int64) []span {
	from := w.cut(first)
	to := w.cut(last + 1)
	return w.spans[from:to]
}

// tidy restores the invariants, and joins the neighbours that have come to be alike.
func (w *Window) tidy() {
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
