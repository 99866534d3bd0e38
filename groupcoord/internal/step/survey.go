package step

import "time"

// GroupStatus is how far a group of consumers has got with sharing out its partitions.
type GroupStatus struct {
	// IsStable says that every member has its assignment.
	IsStable bool
	// Duration is how long the group has been settled, or else how long its awaited members
	// have been overdue.
	Duration time.Duration
	Members  []MemberStatus
}

// MemberStatus is one member in a Standing.
type MemberStatus struct {
	ID, ClientID, Host string
	// Topics are those that it subscribes to, if the group is settled and they are known.
	Topics []string
	// IsIdle says that it has no partition.
	IsIdle bool
	// PendingAction is what the rebalance waits for from it.
	PendingAction RebalanceAction
	// Timeout is how long the group will wait for that.
	Timeout time.Duration
	// KeepsPartitions says that it has partitions which no rebalance will ask it for,
	// and has yet to follow the group to its new epoch.
	KeepsPartitions bool

	IsStatic       bool
	SessionTimeout time.Duration
	// Connection is the one on which it was last heard, or 0. IsDisconnected says that it has closed.
	Connection     uint64
	IsDisconnected bool
}

// RebalanceAction is a member's next part in a rebalance, or empty if it has none.
type RebalanceAction string

// The duties, as verbs.
const (
	Rejoin RebalanceAction = "rejoin"
	Assign RebalanceAction = "send the assignment"
	Revoke RebalanceAction = "give up partitions"
)
