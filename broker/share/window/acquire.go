package window

import (
	"math"
	"sort"
	"time"

	"github.com/minnow/minnow/broker/share/store"
)

// maxInFlightBatchSize splits a record batch that has very many records. Together with the
// limit on locks it bounds the number of spans, so that a window's stored state fits in one
// record.
const maxInFlightBatchSize = 20_000

// Request is what a member's fetch asks of one partition.
type Request struct {
	Member string
	// Records is the number of records wanted. Unless Exact is set, it is rounded up to whole
	// record batches, which the client has to receive anyway.
	Records int64
	Exact   bool
	// BatchSize is the size at which a new in-flight batch ends, at the next boundary between
	// record batches.
	BatchSize int64
}

// OffsetRange is a range of offsets, both ends included.
type OffsetRange struct{ First, Last int64 }

// ReadResult describes what a read of the log returned.
type ReadResult struct {
	// OffsetRange is the whole range that was read. An offset in it that is in no batch was
	// compacted away or aborted, and is never delivered.
	OffsetRange
	Batches []OffsetRange
}

// Delivery is a run of records that a member has acquired.
type Delivery struct {
	OffsetRange
	Count int16
}

// Wanted returns the offsets to read in order to acquire the given number of records. It
// returns false if nothing can be acquired until a lock is released.
func (w *Window) Wanted(records int64, limits Limits) (OffsetRange, bool) {
	records, mayGrow := w.allowance(records, limits)
	wanted := OffsetRange{First: math.MaxInt64}
	for _, s := range w.spans {
		if s.state == store.Available && records > 0 {
			size := min(records, s.last-s.first+1)
			wanted, records = OffsetRange{min(wanted.First, s.first), s.first + size - 1}, records-size
		}
	}
	if end := w.end(); mayGrow && records > 0 {
		wanted = OffsetRange{min(wanted.First, end), end + min(records-1, math.MaxInt64-end)}
	}
	return wanted, wanted.First <= wanted.Last
}

// allowance returns how many records a request may acquire, and whether they may include
// records that were never delivered. A full window still allows redelivery, or it could never
// drain.
func (w *Window) allowance(records int64, limits Limits) (allowed int64, mayGrow bool) {
	if room := limits.Records - (w.end() - w.start); room > 0 {
		return min(records, room), true
	}
	return records, false
}

// acquisition is one call of Acquire.
type acquisition struct {
	*Window
	Request
	limits   Limits
	deadline time.Time
	// left is how many more records are wanted.
	left       int64
	deliveries []Delivery
}

// Acquire locks available records from read for a member, oldest first. skipped reports whether
// it archived offsets that have no record to deliver.
func (w *Window) Acquire(request Request, read ReadResult, now time.Time, limits Limits) (deliveries []Delivery, skipped bool) {
	a := acquisition{Window: w, Request: request, limits: limits, deadline: now.Add(limits.LockDuration)}
	allowed, mayGrow := w.allowance(request.Records, limits)
	a.left = allowed
	if mayGrow {
		w.extend(read.Last)
	}
	defer w.normalize()
	batches := read.Batches
	for offset := max(read.First, w.start); offset <= min(read.Last, w.end()-1) && a.left > 0; {
		batches = batches[sort.Search(len(batches), func(i int) bool { return batches[i].Last >= offset }):]
		s := w.spans[w.find(offset)]
		last := min(s.last, read.Last)
		switch {
		case s.state != store.Available:
		case len(batches) == 0 || batches[0].First > offset:
			if len(batches) > 0 {
				last = min(last, batches[0].First-1)
			}
			w.between(offset, last)[0].finish(store.Archived)
			skipped = true
		case s.batch.size == 0:
			last = a.newBatchEnd(offset, last, batches)
			w.between(offset, last)[0].batch = inFlightBatch{offset, last - offset + 1}
			a.take(offset, last)
		default:
			last = contiguousEnd(s.batch.first+s.batch.size-1, batches)
			a.take(offset, last)
		}
		offset = last + 1
	}
	return a.deliveries, skipped
}

// newBatchEnd returns the last offset of a new in-flight batch that starts at first, which is
// in batches[0].
func (a *acquisition) newBatchEnd(first, limit int64, batches []OffsetRange) int64 {
	size := a.left
	if !a.Exact {
		size = min(size, a.BatchSize)
	}
	enough := min(sort.Search(len(batches), func(i int) bool { return batches[i].Last-first+1 >= size }), len(batches)-1)
	return contiguousEnd(min(batches[enough].Last, limit, first+maxInFlightBatchSize-1), batches)
}

// contiguousEnd returns last, or the offset before the first gap between batches if that is
// lower.
func contiguousEnd(last int64, batches []OffsetRange) int64 {
	i := 0
	for batches[i].Last < last && i+1 < len(batches) && batches[i+1].First == batches[i].Last+1 {
		i++
	}
	return min(last, batches[i].Last)
}

// take acquires the available records from first to last, which are in one in-flight batch.
//
// One record that a consumer cannot process must not use up the delivery attempts of its whole
// batch. So once half the attempts are used, the batch is delivered without other batches, and
// in halves, then quarters and so on. On its last attempt each record is delivered alone.
func (a *acquisition) take(first, last int64) {
	throttleAt := max(2, (a.limits.Deliveries+1)/2)
	allowed := int64(math.MaxInt64)
	if a.Exact {
		allowed = a.left
	}
	for _, s := range a.between(first, last) {
		if s.state == store.Available && s.count >= throttleAt {
			if len(a.deliveries) > 0 {
				a.left = 0
				return
			}
			allowed, a.left = min(allowed, max(1, s.batch.size>>(s.count-throttleAt+1))), 0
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
		a.between(offset, offset+size-1)[0].status = status{acquired, s.count + 1, s.batch, a.Member, a.deadline}
		a.deliveries = append(a.deliveries, Delivery{OffsetRange{offset, offset + size - 1}, s.count + 1})
		offset, allowed, a.left = offset+size, allowed-size, a.left-size
	}
}
