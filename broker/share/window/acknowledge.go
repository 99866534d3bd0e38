package window

import (
	"slices"
	"time"

	"github.com/minnow/minnow/broker/share/store"
	"github.com/minnow/minnow/protocol/errcode"
)

// The acknowledgement types, numbered as in the protocol.
const (
	// Gap means that the offset has no record for the application.
	Gap int8 = iota
	// Accept marks the record as processed.
	Accept
	// Release makes the record available for another delivery.
	Release
	// Reject archives the record without another delivery.
	Reject
	// Renew extends the record's lock by another lock duration (KIP-1222).
	Renew
)

// Acknowledgement has one type for all its offsets, or one type for each offset.
type Acknowledgement struct {
	OffsetRange
	Types []int8
}

// Check validates acknowledgements without looking at a window. Renewals are valid only if the
// request has IsRenewAck set.
func Check(acknowledgements []Acknowledgement, mayRenew bool) error {
	highest, previous := Reject, int64(-1)
	if mayRenew {
		highest = Renew
	}
	for _, a := range acknowledgements {
		if a.First > a.Last || a.First < previous {
			return errcode.New(errcode.InvalidRequest, "the acknowledged offsets %d to %d are out of order", a.First, a.Last)
		}
		if n := int64(len(a.Types)); n != 1 && (n == 0 || n-1 != a.Last-a.First) {
			return errcode.New(errcode.InvalidRequest, "offsets %d to %d have %d acknowledgement types; send one, or one for each", a.First, a.Last, n)
		}
		for _, ackType := range a.Types {
			if ackType < Gap || ackType > highest {
				return errcode.New(errcode.InvalidRequest, "acknowledgement type %d is not valid in this request", ackType)
			}
		}
		previous = a.Last
	}
	return nil
}

// Acknowledge applies acknowledgements that have passed Check, either all or none. It reports
// whether they were all renewals. Offsets below the window's start are already done, and are
// ignored.
func (w *Window) Acknowledge(member string, acknowledgements []Acknowledgement, now time.Time, limits Limits) (renewalsOnly bool, err error) {
	next, renewalsOnly := w.start, true
	for _, a := range acknowledgements {
		renewalsOnly = renewalsOnly && slices.Min(a.Types) == Renew
		if a.Last < w.start {
			continue
		}
		if err := w.checkHeld(member, a, next, limits); err != nil {
			return false, err
		}
		next = a.Last + 1
	}
	for _, a := range acknowledgements {
		for first := max(a.First, w.start); first <= a.Last; {
			ackType, last := a.run(first)
			spans := w.between(first, last)
			for i := range spans {
				spans[i].apply(ackType, now, limits)
			}
			first = last + 1
		}
	}
	w.normalize()
	return renewalsOnly, nil
}

// checkHeld checks that member has acquired all of a's offsets. Offsets below next were covered
// by an earlier acknowledgement in the same request.
func (w *Window) checkHeld(member string, a Acknowledgement, next int64, limits Limits) error {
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
	if !limits.Renewable && slices.Contains(a.Types, Renew) {
		return errcode.New(errcode.InvalidRecordState, "the group's share.renew.acknowledge.enable is false")
	}
	return nil
}

func notHeld(offset int64) error {
	return errcode.New(errcode.InvalidRecordState, "the member does not hold offset %d: its lock has expired, or it was acknowledged before", offset)
}

// run returns the type for an offset, and the last consecutive offset with the same type.
func (a Acknowledgement) run(first int64) (ackType int8, last int64) {
	if len(a.Types) == 1 {
		return a.Types[0], a.Last
	}
	ackType = a.Types[first-a.First]
	for last = first; last < a.Last && a.Types[last+1-a.First] == ackType; {
		last++
	}
	return ackType, last
}

func (s *span) apply(ackType int8, now time.Time, limits Limits) {
	switch ackType {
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
