package metadata

import "slices"

// Partition is the leader, replicas and ISR of one partition, like Kafka's
// PartitionRegistration. Its With methods return a changed copy.
type Partition struct {
	Leader int32
	// LeaderEpoch increases when the leader changes or restarts. PartitionEpoch increases on
	// every change of the leader, the replicas or the ISR.
	LeaderEpoch, PartitionEpoch int32
	// Replicas starts with the preferred leader. ISR is empty when there is no leader.
	Replicas, ISR []int32
	// extra is nil for a healthy partition, which keeps an image small.
	extra *partitionExtras
}

// partitionExtras holds the fields that are set only during a failure or a reassignment, or
// after an unclean election.
type partitionExtras struct {
	eligible, lastKnown, unverified, adding, removing []int32
	uncleanEpoch                                      int32
}

func (p Partition) extras() partitionExtras {
	if p.extra == nil {
		return partitionExtras{}
	}
	return *p.extra
}

// Eligible returns the eligible leader replicas (ELR, KIP-966). They left the ISR while it was
// below min.insync.replicas. The high watermark has not advanced since, so they have every
// committed record and can safely lead.
func (p Partition) Eligible() []int32 { return p.extras().eligible }

// LastKnownEligible returns the last leader of a partition that accepts no writes. Below
// VerifiedReplicasLevel, that replica is elected if every eligible replica has lost writes.
func (p Partition) LastKnownEligible() []int32 { return p.extras().lastKnown }

// Adding returns the replicas that the current reassignment adds (KIP-455).
func (p Partition) Adding() []int32 { return p.extras().adding }

// Removing returns the replicas that the current reassignment will remove.
func (p Partition) Removing() []int32 { return p.extras().removing }

// Unverified returns the ISR members and eligible replicas whose broker restarted without proof
// of a clean shutdown. They may have lost records. See controller/log_comparison.go.
func (p Partition) Unverified() []int32 { return p.extras().unverified }

// UncleanEpoch returns the leader epoch that the last unclean election started, or zero if
// there was none. A replica may truncate committed records only if they are from an earlier
// epoch.
func (p Partition) UncleanEpoch() int32 { return p.extras().uncleanEpoch }

// AcceptsWrites reports whether the partition has a leader that accepts writes. An unverified
// leader is read-only: it serves the records that it knows are committed, and no follower
// fetches from it.
func (p Partition) AcceptsWrites() bool {
	return p.Leader != NoLeader && !slices.Contains(p.Unverified(), p.Leader)
}

// CompleteReplicas returns the replicas that received every committed record: the ISR and the
// eligible replicas.
func (p Partition) CompleteReplicas() []int32 { return slices.Concat(p.ISR, p.Eligible()) }

// WithLeader returns p with a verified leader that is the only member of the ISR. The other
// complete replicas become eligible.
func (p Partition) WithLeader(leader int32) Partition {
	eligible := Without(p.CompleteReplicas(), leader)
	p.Leader, p.ISR = leader, []int32{leader}
	return p.WithEligible(eligible, nil).WithUnverified(Without(p.Unverified(), leader))
}

// WithEligible replaces Eligible and LastKnownEligible.
func (p Partition) WithEligible(eligible, lastKnown []int32) Partition {
	t := p.extras()
	t.eligible, t.lastKnown = eligible, lastKnown
	return p.withExtras(t)
}

// WithUnverified replaces Unverified.
func (p Partition) WithUnverified(unverified []int32) Partition {
	t := p.extras()
	t.unverified = unverified
	return p.withExtras(t)
}

// WithUncleanEpoch replaces UncleanEpoch.
func (p Partition) WithUncleanEpoch(epoch int32) Partition {
	t := p.extras()
	t.uncleanEpoch = epoch
	return p.withExtras(t)
}

// WithReassignment replaces Adding and Removing.
func (p Partition) WithReassignment(adding, removing []int32) Partition {
	t := p.extras()
	t.adding, t.removing = adding, removing
	return p.withExtras(t)
}

func (p Partition) withExtras(t partitionExtras) Partition {
	p.extra = nil
	if len(t.eligible)+len(t.lastKnown)+len(t.unverified)+len(t.adding)+len(t.removing) > 0 || t.uncleanEpoch > 0 {
		p.extra = new(t)
	}
	return p
}

// Equal reports whether two partitions have the same state.
func (p Partition) Equal(other Partition) bool {
	return p.Leader == other.Leader && p.LeaderEpoch == other.LeaderEpoch && p.PartitionEpoch == other.PartitionEpoch &&
		slices.Equal(p.Replicas, other.Replicas) && slices.Equal(p.ISR, other.ISR) &&
		slices.Equal(p.Eligible(), other.Eligible()) && slices.Equal(p.LastKnownEligible(), other.LastKnownEligible()) &&
		slices.Equal(p.Unverified(), other.Unverified()) && p.UncleanEpoch() == other.UncleanEpoch() &&
		slices.Equal(p.Adding(), other.Adding()) && slices.Equal(p.Removing(), other.Removing())
}

// Without returns a copy of a list of broker ids, without those in dropped.
func Without(brokers []int32, dropped ...int32) []int32 {
	return slices.DeleteFunc(slices.Clone(brokers), func(id int32) bool { return slices.Contains(dropped, id) })
}

// IsReassigning reports whether a reassignment is in progress.
//
// During a reassignment, Replicas holds the target replicas in order, followed by the replicas
// to be removed. A replica that an earlier target added, and that the current target does not
// include, is in both Adding and Removing.
func (p Partition) IsReassigning() bool { return len(p.Adding())+len(p.Removing()) > 0 }

// OriginalReplicas returns the replicas from before the reassignment.
func (p Partition) OriginalReplicas() []int32 { return Without(p.Replicas, p.Adding()...) }

// TargetReplicas returns the replicas that will remain after the reassignment.
func (p Partition) TargetReplicas() []int32 { return Without(p.Replicas, p.Removing()...) }

// ReassignedTo starts a reassignment, or changes the target of the one in progress.
func (p Partition) ReassignedTo(target []int32) Partition {
	original, removing := p.OriginalReplicas(), Without(p.Replicas, target...)
	slices.Sort(removing)
	p.Replicas = slices.Concat(target, removing)
	adding := Without(p.Replicas, original...)
	slices.Sort(adding)
	return p.WithReassignment(adding, removing)
}
