// Package groupstatus has the plain values in which the group protocols report a rebalance to monitoring.
package groupstatus

import "time"

// GroupStatus is the progress of a classic or consumer group's rebalance, for monitoring.
type GroupStatus struct {
	// IsStable means that every member has its assignment.
	IsStable bool
	// Duration is how long the group has been stable, or else how long it has been waiting for
	// members.
	Duration time.Duration
	Members  []MemberStatus
}

// MemberStatus is one member in a GroupStatus.
type MemberStatus struct {
	ID, ClientID, Host string
	// Topics is the member's subscription. It is set only if the group is stable and the
	// subscription can be parsed.
	Topics []string
	// IsIdle means that the member has no partitions.
	IsIdle bool
	// PendingAction is what the rebalance is waiting for this member to do.
	PendingAction RebalanceAction
	// Timeout is how long the group will wait for that action.
	Timeout time.Duration
	// KeepsPartitions means that the member need not revoke any of its partitions, but has not
	// yet reached the group's new epoch.
	KeepsPartitions bool

	IsStatic       bool
	SessionTimeout time.Duration
	// Connection is the connection that the member last used, or 0. IsDisconnected means that
	// it has closed.
	Connection     uint64
	IsDisconnected bool
}

// RebalanceAction is what a member must do next in a rebalance, or empty if nothing.
type RebalanceAction string

// The values are verbs, so that a message can quote them.
const (
	Rejoin RebalanceAction = "rejoin"
	Assign RebalanceAction = "send the assignment"
	Revoke RebalanceAction = "give up partitions"
)
