package classic

import (
	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/minnow/minnow/groupcoord/internal/step"
	"github.com/minnow/minnow/protocol/errcode"
)

// Snapshot is the membership of a group that is migrating between the classic and consumer
// protocols, in either direction (KIP-848).
type Snapshot struct {
	ProtocolType string
	Generation   int32
	Members      []MemberSnapshot
	// MustRebalance says that the members' assignments are out of date.
	MustRebalance bool
}

// MemberSnapshot is one member, with all the protocols that it supports.
type MemberSnapshot struct {
	kmsg.GroupMetadataValueMember
	Protocols  []kmsg.JoinGroupRequestProtocol
	Connection step.MemberConnection
}

// Snapshot returns the group's members. A member that has no subscription for the group's
// current protocol gets the one for its preferred protocol.
func (g *Group) Snapshot() Snapshot {
	snapshot := Snapshot{ProtocolType: g.protocolType, Generation: g.generation, MustRebalance: g.state != stable}
	for _, m := range g.members {
		stored := g.stored(m, m.assignment)
		if stored.Subscription == nil {
			stored.Subscription = m.protocols[0].Metadata
		}
		snapshot.Members = append(snapshot.Members, MemberSnapshot{stored, m.protocols, m.connection})
	}
	return snapshot
}

// Write adds the record of a classic group with the snapshot's members. There must be at least one
// member. Write selects the group's protocol, and also a leader unless MustRebalance is set.
func (snapshot Snapshot) Write(s *step.Step, id string) {
	g := New(nil, id)
	g.protocolType, g.generation = snapshot.ProtocolType, snapshot.Generation
	for _, stored := range snapshot.Members {
		g.add(&member{
			id: stored.MemberID, instanceID: stored.InstanceID, clientID: stored.ClientID, clientHost: stored.ClientHost,
			sessionMillis: stored.SessionTimeoutMillis, rebalanceMillis: stored.RebalanceTimeoutMillis,
			protocols: stored.Protocols, assignment: stored.Assignment,
		})
	}
	g.protocol = new(g.selectProtocol())
	if snapshot.MustRebalance {
		g.leader = nil
	}
	g.writeRecord(s, func(m *member) []byte { return m.assignment })
}

// RejectParkedRequests tells the members with parked requests to join again, because the group
// is about to become a consumer group.
func (g *Group) RejectParkedRequests(s *step.Step) {
	for _, m := range g.members {
		g.answerJoin(s, m, JoinError(errcode.RebalanceInProgress, m.id))
		m.answerSync(s, SyncError(errcode.RebalanceInProgress))
		// The group continues if the journal rejects the migration.
		g.renewSession(s, m)
	}
}
