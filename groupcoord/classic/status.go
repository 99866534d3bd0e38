package classic

import (
	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/minnow/minnow/groupcoord/groupstatus"
	"github.com/minnow/minnow/groupcoord/internal/step"
)

// streamsProtocol is the protocol of Kafka Streams, whose members may have work even without
// partitions.
const streamsProtocol = "stream"

// Status returns the progress of the group's rebalance.
func (g *Group) Status(s *step.Step) groupstatus.GroupStatus {
	status := groupstatus.GroupStatus{IsStable: g.state == stable, Duration: s.Now.Monotonic.Sub(g.phaseBegan)}
	timeout := g.rebalanceTimeout()
	for _, m := range g.members {
		memberStatus := groupstatus.MemberStatus{
			ID: m.id, ClientID: m.clientID, Host: m.clientHost, Timeout: timeout,
			IsStatic: m.instanceID != nil, SessionTimeout: milliseconds(m.sessionMillis),
			Connection: m.connection.ID(), IsDisconnected: m.connection.IsClosed(),
		}
		switch {
		case g.state == preparingRebalance && g.initial == nil && m.parkedJoin == 0:
			memberStatus.PendingAction = groupstatus.Rejoin
		case g.state == completingRebalance && m == g.leader:
			memberStatus.PendingAction = groupstatus.Assign
		case g.state == stable && g.protocolType == consumerProtocolType && *g.protocol != streamsProtocol:
			memberStatus.Topics, memberStatus.IsIdle = subscribedTopics(m.metadata(g.protocol)), assignsNothing(m.assignment)
		}
		status.Members = append(status.Members, memberStatus)
	}
	return status
}

// subscribedTopics returns as much of a subscription's topics as can be read.
func subscribedTopics(encoded []byte) []string {
	var decoded kmsg.ConsumerMemberMetadata
	_ = decoded.ReadFrom(encoded) // Some clients leave out fields that follow the topics.
	return decoded.Topics
}

func assignsNothing(encoded []byte) bool {
	var decoded kmsg.ConsumerMemberAssignment
	if len(encoded) > 0 && decoded.ReadFrom(encoded) != nil {
		return false
	}
	for _, topic := range decoded.Topics {
		if len(topic.Partitions) > 0 {
			return false
		}
	}
	return true
}
