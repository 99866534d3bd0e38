package classic

import (
	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/minnow/minnow/groupcoord/internal/step"
	"github.com/minnow/minnow/protocol/errcode"
)

// Snapshot is the membership of a group that changes protocol, in either direction.
type Snapshot struct {
	ProtocolType string
	Generation   int32
	Members      []MemberSnapshot
	// MustRebalance says that the members' assignments are out of date.
	MustRebalance bool
}

// MemberSnapshot is one member, with all the protocols that it speaks.
type MemberSnapshot struct {
	kmsg.GroupMetadataValueMember
	Protocols []kmsg.JoinGroupRequestProtocol
	Presence  step.Presence
}

// Snapshot returns the group's members. One that has yet to be given the group's
// protocol comes with the subscription of its favourite.
func (g *Group) Snapshot() Snapshot {
	snapshot := Snapshot{ProtocolType: g.protocolType, Generation: g.generation, MustRebalance: g.state != stable}
	for _, m := range g.members {
		stored := g.stored(m, m.assignment)
		if stored.Subscription == nil {
			stored.Subscription = m.protocols[0].Metadata
		}
		snapshot.Members = append(snapshot.Members, MemberSnapshot{stored, m.protocols, m.presence})
	}
	return snapshot
}

// Write adds the record of a classic group with the snapshot's members, of which
// there must be some. It chooses their protocol and, unless they must rebalance,
// their leader.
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

// Dismiss tells the members that are parked to join again, because the group is
// about to change protocol.
func (g *Group) Dismiss(s *step.Step) {
	for _, m := range g.members {
		g.answerJoin(s, m, JoinError(errcode.RebalanceInProgress, m.id))
		m.answerSync(s, SyncError(errcode.RebalanceInProgress))
		// In case the change is refused, and the group lives on.
		g.renewSession(s, m)
	}
}
