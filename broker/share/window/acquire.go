package window

import (
	"math"
	"sort"
	"time"

	"github.com/minnow/minnow/broker/share/store"
)

// maxLotSize splits a batch of very many records. With the limit on locks it
// bounds the spans of a window, so that its stored form fits one record.
const maxLotSize = 20_000

// Demand is what a member asks of one partition.
type Demand struct {
	Member string
	// Records is how many are wanted. Unless Exact is set, the count is rounded
	// up to whole batches, which a client has to read anyway.
	Records int64
	Exact   bool
	// LotSize is the size from which a new lot is ended at the next batch.
	LotSize int64
}

// Extent is a range of offsets, both ends included.
type Extent struct{ First, Last int64 }

// Supply is what a read of the log has found.
type Supply struct {
	// Extent is all that was read. What no batch covers has been compacted away
	// or aborted, and is never delivered.
	Extent
	Batches []Extent
}

// Delivery is a run of records that a member has acquired.
type Delivery struct {
	Extent
	Count int16
}

// Wanted returns the offsets to read for a demand of so many records. It reports
// false if nothing can be acquired until some lock ends.
func (w *Window) Wanted(records int64, limits Limits) (Extent, bool) {
	records, mayGrow := w.allowance(records, limits)
	wanted := Extent{First: math.MaxInt64}
	for _, s := range w.spans {
		if s.state == store.Available && records > 0 {
			size := min(records, s.last-s.first+1)
			wanted, records = Extent{min(wanted.First, s.first), s.first + size - 1}, records-size
		}
	}
	if end := w.end(); mayGrow && records > 0 {
		wanted = Extent{min(wanted.First, end), end + min(records-1, math.MaxInt64-end)}
	}
	return wanted, wanted.First <= wanted.Last
}

// allowance returns how many records a demand may get, and whether any may be
// new. A full window still delivers again, or it could never empty.
func (w *Window) allowance(records int64, limits Limits) (allowed int64, mayGrow bool) {
	if room := limits.Records - (w.end() - w.start); room > 0 {
		return min(records, room), true
	}
	return records, false
}

// acquisition is one call of Acquire.
type acquisition struct {
	*Window
	Demand
	limits   Limits
	deadline time.Time
	// left is how many more records are wanted.
	left       int64
	deliveries []Delivery
}

// Acquire locks available records of supply for a member, oldest first. It also
// reports whether it has given up offsets that hold nothing to deliver.
func (w *Window) Acquire(demand Demand, supply Supply, now time.Time, limits Limits) (deliveries []Delivery, skipped bool) {
	a := acquisition{Window: w, Demand: demand, limits: limits, deadline: now.Add(limits.LockDuration)}
	var mayGrow bool
	if a.left, mayGrow = w.allowance(demand.Records, limits); mayGrow {
		w.extend(supply.Last)
	}
	defer w.tidy()
	batches := supply.Batches
	for offset := max(supply.First, w.start); offset <= min(supply.Last, w.end()-1) && a.left > 0; {
		batches = batches[sort.Search(len(batches), func(i int) bool { return batches[i].Last >= offset }):]
		s := w.spans[w.find(offset)]
		last := min(s.last, supply.Last)
		switch {
		case s.state != store.Available:
		case len(batches) == 0 || batches[0].First > offset:
			if len(batches) > 0 {
				last = min(last, batches[0].First-1)
			}
			w.between(offset, last)[0].finish(store.Archived)
			skipped = true
		case s.lot.size == 0:
			last = a.newLotEnd(offset, last, batches)
			w.between(offset, last)[0].lot = lot{offset, last - offset + 1}
			a.take(offset, last)
		default:
			last = unbrokenUpTo(s.lot.first+s.lot.size-1, batches)
			a.take(offset, last)
		}
		offset = last + 1
	}
	return a.deliveries, skipped
}

// newLotEnd returns where a lot that begins at first, in the first batch, ends.
func (a *acquisition) newLotEnd(first, limit int64, batches []Extent) int64 {
	size := a.left
	if !a.Exact {
		size = min(size, a.LotSize)
	}
	enough := min(sort.Search(len(batches), func(i int) bool { return batches[i].Last-first+1 >= size }), len(batches)-1)
	return unbrokenUpTo(min(batches[enough].Last, limit, first+maxLotSize-1), batches)
}

// unbrokenUpTo lowers last to the end of the batches that follow the first without a gap.
func unbrokenUpTo(last int64, batches []Extent) int64 {
	i := 0
	for batches[i].Last < last && i+1 < len(batches) && batches[i+1].First == batches[i].Last+1 {
		i++
	}
	return min(last, batches[i].Last)
}

// take acquires what is available from first to last, which are in one lot.
//
// One record that a consumer cannot handle must not use up the deliveries of its
// whole lot. So from half the limit on, a lot is delivered by itself and in
// halves, then quarters and so on, and each record's last delivery is alone.
func (a *acquisition) take(first, last int64) {
	suspect := max(2, (a.limits.Deliveries+1)/2)
	allowed := int64(math.MaxInt64)
	if a.Exact {
		allowed = a.left
	}
	for _, s := range a.between(first, last) {
		if s.state == store.Available && s.count >= suspect {
			if len(a.deliveries) > 0 {
				a.left = 0
				return
			}
			allowed, a.left = min(allowed, max(1, s.lot.size>>(s.count-suspect+1))), 0
			break
		}
	}
	before := len(a.deliveries)
	for offset := first; offset <= min(last, a.end()-1) && allowed > 0; {
		s := a.spans[a.find(offset)]
		if s.state != store.Available {
			offset = s.last + 1
			continue
		}
		if a.limits.Deliveries > 2 && s.count >= a.limits.Deliveries-1 {
			if len(a.deliveries) > before {
				return
			}
			allowed = 1
		}
		size := min(allowed, s.last-offset+1)
		a.between(offset, offset+size-1)[0].status = status{acquired, s.count + 1, s.lot, a.Member, a.deadline}
		a.deliveries = append(a.deliveries, Delivery{Extent{offset, offset + size - 1}, s.count + 1})
		offset, allowed, a.left = offset+size, allowed-size, a.left-size
	}
}
