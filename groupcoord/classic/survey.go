package classic

import (
	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/minnow/minnow/groupcoord/internal/step"
)

// streamsProtocol is that of Kafka Streams, whose members may have work without partitions.
const streamsProtocol = "stream"

// Standing returns how far the group has got with its rebalance.
func (g *Group) Standing(s *step.Step) step.GroupStatus {
	standing := step.GroupStatus{IsStable: g.state == stable, Duration: s.Now.Monotonic.Sub(g.phaseBegan)}
	timeout := g.rebalanceTimeout()
	for _, m := range g.members {
		seat := step.MemberStatus{
			ID: m.id, ClientID: m.clientID, Host: m.clientHost, Timeout: timeout,
			IsStatic: m.instanceID != nil, SessionTimeout: milliseconds(m.sessionMillis),
			Connection: m.presence.Connection(), IsDisconnected: m.presence.IsLost(),
		}
		switch {
		case g.state == preparingRebalance && g.initial == nil && m.parkedJoin == 0:
			seat.PendingAction = step.Rejoin
		case g.state == completingRebalance && m == g.leader:
			seat.PendingAction = step.Assign
		case g.state == stable && g.protocolType == consumerProtocolType && *g.protocol != streamsProtocol:
			seat.Topics, seat.IsIdle = subscribedTopics(m.metadata(g.protocol)), assignsNothing(m.assignment)
		}
		standing.Members = append(standing.Members, seat)
	}
	return standing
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
