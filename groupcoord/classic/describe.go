package classic

import "github.com/twmb/franz-go/pkg/kmsg"

// List returns the group's entry in a ListGroups response.
func (g *Group) List() kmsg.ListGroupsResponseGroup {
	return kmsg.ListGroupsResponseGroup{Group: g.id, ProtocolType: g.protocolType, GroupState: string(g.state), GroupType: "classic"}
}

// Describe returns the group's entry in a DescribeGroups response. It includes the protocol and
// the subscriptions only while the group is Stable.
func (g *Group) Describe() kmsg.DescribeGroupsResponseGroup {
	described := kmsg.NewDescribeGroupsResponseGroup()
	described.Group, described.State, described.ProtocolType = g.id, string(g.state), g.protocolType
	var stableProtocol *string
	if g.state == stable {
		stableProtocol, described.Protocol = g.protocol, *g.protocol
	}
	for _, m := range g.members {
		described.Members = append(described.Members, kmsg.DescribeGroupsResponseGroupMember{
			MemberID:         m.id,
			InstanceID:       m.instanceID,
			ClientID:         m.clientID,
			ClientHost:       m.clientHost,
			ProtocolMetadata: m.metadata(stableProtocol),
			MemberAssignment: m.assignment,
		})
	}
	return described
}
