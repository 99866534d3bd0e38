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

// transit is what a partition has only during a failure or a reassignment, or after an unclean election.
type transit struct {
	eligible, lastKnown, unverified, adding, removing []int32
	uncleanEpoch                                      int32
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

// LastKnownEligible holds the last leader of a partition that takes no writes. Below
// VerifiedReplicasLevel, it leads again if every eligible replica has lost writes.
func (p Partition) LastKnownEligible() []int32 { return p.inTransit().lastKnown }

// Adding returns those of the Replicas that a reassignment under way adds.
func (p Partition) Adding() []int32 { return p.inTransit().adding }

// Removing returns those of the Replicas that a reassignment under way will drop.
func (p Partition) Removing() []int32 { return p.inTransit().removing }

// Unverified returns those of the ISR and the eligible replicas whose broker has
// restarted without proof of a clean shutdown. See log_comparison.go.
func (p Partition) Unverified() []int32 { return p.inTransit().unverified }

// UncleanEpoch returns the leader epoch that began with the last unclean election, or
// zero if there was none. Only records of earlier epochs may be truncated once committed.
func (p Partition) UncleanEpoch() int32 { return p.inTransit().uncleanEpoch }

// TakesWrites reports whether the partition has a leader that is not read-only. An
// unverified leader is: it serves what it knows to be committed, and nobody follows it.
func (p Partition) TakesWrites() bool {
	return p.Leader != NoLeader && !slices.Contains(p.Unverified(), p.Leader)
}

// CompleteReplicas returns the replicas that were given every committed record.
func (p Partition) CompleteReplicas() []int32 { return slices.Concat(p.ISR, p.Eligible()) }

// WithLeader returns p with a verified leader, which is alone in the ISR. The other complete replicas stay eligible.
func (p Partition) WithLeader(leader int32) Partition {
	eligible := Without(p.CompleteReplicas(), leader)
	p.Leader, p.ISR = leader, []int32{leader}
	return p.WithEligible(eligible, nil).WithUnverified(Without(p.Unverified(), leader))
}

func (p Partition) WithEligible(eligible, lastKnown []int32) Partition {
	t := p.inTransit()
	t.eligible, t.lastKnown = eligible, lastKnown
	return p.with(t)
}

func (p Partition) WithUnverified(unverified []int32) Partition {
	t := p.inTransit()
	t.unverified = unverified
	return p.with(t)
}

func (p Partition) WithUncleanEpoch(epoch int32) Partition {
	t := p.inTransit()
	t.uncleanEpoch = epoch
	return p.with(t)
}

func (p Partition) WithReassignment(adding, removing []int32) Partition {
	t := p.inTransit()
	t.adding, t.removing = adding, removing
	return p.with(t)
}

func (p Partition) with(t transit) Partition {
	p.transit = nil
	if len(t.eligible)+len(t.lastKnown)+len(t.unverified)+len(t.adding)+len(t.removing) > 0 || t.uncleanEpoch > 0 {
		p.transit = new(t)
	}
	return p
}

func (p Partition) Equal(other Partition) bool {
	return p.Leader == other.Leader && p.LeaderEpoch == other.LeaderEpoch && p.PartitionEpoch == other.PartitionEpoch &&
		slices.Equal(p.Replicas, other.Replicas) && slices.Equal(p.ISR, other.ISR) &&
		slices.Equal(p.Eligible(), other.Eligible()) && slices.Equal(p.LastKnownEligible(), other.LastKnownEligible()) &&
		slices.Equal(p.Unverified(), other.Unverified()) && p.UncleanEpoch() == other.UncleanEpoch() &&
		slices.Equal(p.Adding(), other.Adding()) && slices.Equal(p.Removing(), other.Removing())
}

// Without returns a new list of the brokers that are not among dropped.
func Without(brokers []int32, dropped ...int32) []int32 {
	return slices.DeleteFunc(slices.Clone(brokers), func(id int32) bool { return slices.Contains(dropped, id) })
}

func (p Partition) IsReassigning() bool { return len(p.Adding())+len(p.Removing()) > 0 }

func (p Partition) OriginalReplicas() []int32 { return Without(p.Replicas, p.Adding()...) }

func (p Partition) TargetReplicas() []int32 { return Without(p.Replicas, p.Removing()...) }

// ReassignedTo starts a reassignment, or gives the one under way a new target.
func (p Partition) ReassignedTo(target []int32) Partition {
	original, removing := p.OriginalReplicas(), Without(p.Replicas, target...)
	slices.Sort(removing)
	p.Replicas = slices.Concat(target, removing)
	adding := Without(p.Replicas, original...)
	slices.Sort(adding)
	return p.WithReassignment(adding, removing)
}
