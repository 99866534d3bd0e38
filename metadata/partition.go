package metadata

import "slices"

// Partition is where one partition lives.
type Partition struct {
	Leader int32
	// LeaderEpoch rises with each new leader or incarnation of the leader, and
	// PartitionEpoch with every change of leader, replicas or ISR.
	LeaderEpoch, PartitionEpoch int32
	// Replicas starts with the preferred leader. ISR is empty when there is no leader.
	Replicas, ISR []int32
	// transit is nil for a healthy partition, which keeps an image small.
	transit *transit
}

// transit is what a partition has only during a failure or a reassignment.
type transit struct {
	eligible, lastKnown, adding, removing []int32
}

func (p Partition) inTransit() transit {
	if p.transit == nil {
		return transit{}
	}
	return *p.transit
}

// Eligible returns the replicas that left the ISR while it was below its
// minimum. The high watermark has stood still since, so they have all that is
// committed, and may lead.
func (p Partition) Eligible() []int32 { return p.inTransit().eligible }

// LastKnownEligible holds the last leader of a partition that has none. It
// leads again if every eligible replica turns out to have lost writes.
func (p Partition) LastKnownEligible() []int32 { return p.inTransit().lastKnown }

// Adding returns those of the Replicas that a reassignment under way adds.
func (p Partition) Adding() []int32 { return p.inTransit().adding }

// Removing returns those of the Replicas that a reassignment under way will drop.
func (p Partition) Removing() []int32 { return p.inTransit().removing }

func (p Partition) withEligible(eligible, lastKnown []int32) Partition {
	return p.with(transit{eligible: eligible, lastKnown: lastKnown, adding: p.Adding(), removing: p.Removing()})
}

func (p Partition) withReassignment(adding, removing []int32) Partition {
	return p.with(transit{eligible: p.Eligible(), lastKnown: p.LastKnownEligible(), adding: adding, removing: removing})
}

func (p Partition) with(t transit) Partition {
	if p.transit = nil; len(t.eligible)+len(t.lastKnown)+len(t.adding)+len(t.removing) > 0 {
		p.transit = new(t)
	}
	return p
}

func (p Partition) equal(other Partition) bool {
	return p.Leader == other.Leader && p.LeaderEpoch == other.LeaderEpoch && p.PartitionEpoch == other.PartitionEpoch &&
		slices.Equal(p.Replicas, other.Replicas) && slices.Equal(p.ISR, other.ISR) &&
		slices.Equal(p.Eligible(), other.Eligible()) && slices.Equal(p.LastKnownEligible(), other.LastKnownEligible()) &&
		slices.Equal(p.Adding(), other.Adding()) && slices.Equal(p.Removing(), other.Removing())
}

// without returns a new list of the brokers that are not among dropped.
func without(brokers []int32, dropped ...int32) []int32 {
	return slices.DeleteFunc(slices.Clone(brokers), func(id int32) bool { return slices.Contains(dropped, id) })
}
