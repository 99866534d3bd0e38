package window

import (
	"slices"
	"time"

	"github.com/minnow/minnow/broker/share/store"
	"github.com/minnow/minnow/protocol/errcode"
)

// What a member can say of a record, numbered as on the wire.
const (
	// Gap says that the offset holds no record for the application.
	Gap int8 = iota
	// Accept finishes the record.
	Accept
	// Release hands the record back for another delivery.
	Release
	// Reject gives the record up.
	Reject
	// Renew keeps the record for another lock duration.
	Renew
)

// Acknowledgement has one verdict for all its offsets, or one for each.
type Acknowledgement struct {
	Extent
	Verdicts []int8
}

// Check returns a refusal if acknowledgements make no sense in any window.
// Renewals are valid only in a request that announces them.
func Check(acknowledgements []Acknowledgement, mayRenew bool) error {
	highest, previous := Reject, int64(-1)
	if mayRenew {
		highest = Renew
	}
	for _, a := range acknowledgements {
		if a.First > a.Last || a.First < previous {
			return errcode.New(errcode.InvalidRequest, "the acknowledged offsets %d to %d are out of order", a.First, a.Last)
		}
		if n := int64(len(a.Verdicts)); n != 1 && (n == 0 || n-1 != a.Last-a.First) {
			return errcode.New(errcode.InvalidRequest, "offsets %d to %d have %d acknowledgement types; send one, or one for each", a.First, a.Last, n)
		}
		for _, verdict := range a.Verdicts {
			if verdict < Gap || verdict > highest {
				return errcode.New(errcode.InvalidRequest, "acknowledgement type %d is not valid in this request", verdict)
			}
		}
		previous = a.Last
	}
	return nil
}

// Acknowledge applies checked acknowledgements, all or none, and reports whether
// they were only renewals. Offsets below the start are passed over: the
// group is done with them, whatever the member has to say.
func (w *Window) Acknowledge(member string, acknowledgements []Acknowledgement, now time.Time, limits Limits) (renewalsOnly bool, err error) {
	next, renewalsOnly := w.start, true
	for _, a := range acknowledgements {
		renewalsOnly = renewalsOnly && slices.Min(a.Verdicts) == Renew
		if a.Last < w.start {
			continue
		}
		if err := w.vet(member, a, next, limits); err != nil {
			return false, err
		}
		next = a.Last + 1
	}
	for _, a := range acknowledgements {
		for first := max(a.First, w.start); first <= a.Last; {
			verdict, last := a.run(first)
			spans := w.between(first, last)
			for i := range spans {
				spans[i].apply(verdict, now, limits)
			}
			first = last + 1
		}
	}
	w.tidy()
	return renewalsOnly, nil
}

// vet checks that member holds a's offsets, of which those below next are already spoken for.
func (w *Window) vet(member string, a Acknowledgement, next int64, limits Limits) error {
	first := max(a.First, w.start)
	if len(w.spans) > 0 && a.Last >= w.end() {
		return errcode.New(errcode.InvalidRequest, "offset %d has not been delivered", a.Last)
	}
	if len(w.spans) == 0 || first < next {
		return notHeld(first)
	}
	for _, s := range w.spans[w.find(first) : w.find(a.Last)+1] {
		if s.state != acquired || s.owner != member {
			return notHeld(max(first, s.first))
		}
	}
	if !limits.Renewable && slices.Contains(a.Verdicts, Renew) {
		return errcode.New(errcode.InvalidRecordState, "the group's share.renew.acknowledge.enable is false")
	}
	return nil
}

func notHeld(offset int64) error {
	return errcode.New(errcode.InvalidRecordState, "the member does not hold offset %d: its lock has expired, or it was acknowledged before", offset)
}

// run returns the verdict for an offset, and the last offset in a row that has it.
func (a Acknowledgement) run(first int64) (verdict int8, last int64) {
	if len(a.Verdicts) == 1 {
		return a.Verdicts[0], a.Last
	}
	verdict = a.Verdicts[first-a.First]
	for last = first; last < a.Last && a.Verdicts[last+1-a.First] == verdict; {
		last++
	}
	return verdict, last
}

func (s *span) apply(verdict int8, now time.Time, limits Limits) {
	switch verdict {
	case Accept:
		s.finish(store.Acknowledged)
	case Release:
		s.release(limits)
	case Renew:
		s.deadline = now.Add(limits.LockDuration)
	default:
		s.finish(store.Archived)
	}
}
