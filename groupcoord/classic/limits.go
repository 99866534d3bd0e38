package classic

import (
	"math"
	"time"

	"github.com/twmb/franz-go/pkg/kmsg"
)

const (
	// maxGroupBytes bounds the ids and subscriptions that one group holds, and so
	// the leader's JoinGroup response. Past it a join gets GROUP_MAX_SIZE_REACHED.
	maxGroupBytes = 64 << 20
	// maxPendingMembers bounds the ids that were given out and not yet used. Past
	// it a join gets GROUP_MAX_SIZE_REACHED.
	maxPendingMembers = 10_000
	// maxProtocols bounds one member's assignors. Past it a join gets INVALID_REQUEST.
	maxProtocols = 100
	// maxNameBytes is the longest string that a record can hold.
	maxNameBytes = math.MaxInt16
	// maxPrefixBytes leaves room in a member id for a dash and a UUID. A longer instance id
	// gets INVALID_REQUEST, and a longer client id is truncated.
	maxPrefixBytes = maxNameBytes - 37

	// newMemberTimeout is how long a new member's first join may stay parked. It removes the
	// member left behind by a client that gave up and joined again without an id.
	newMemberTimeout = 5 * time.Minute
	// minJoinRetry is the least time between attempts to end a join phase in which no member
	// has joined, even if the members' rebalance timeout is zero.
	minJoinRetry = 100 * time.Millisecond
)

// IsStorable reports whether a joining member's names and protocols fit in the group's record.
func IsStorable(request *kmsg.JoinGroupRequest) bool {
	if len(request.Protocols) > maxProtocols || len(request.ProtocolType) > maxNameBytes || len(request.MemberID) > maxNameBytes {
		return false
	}
	for _, p := range request.Protocols {
		if len(p.Name) > maxNameBytes {
			return false
		}
	}
	return request.InstanceID == nil || len(*request.InstanceID) <= maxPrefixBytes
}

// isWithinMaxSize applies group.max.size (KIP-389). During a rebalance only the members that
// have joined count, so a group that is over the limit shrinks to it.
func (g *Group) isWithinMaxSize(memberID string) bool {
	m := g.byID[memberID]
	switch g.state {
	case empty:
		return true
	case preparingRebalance:
		return m != nil && m.parkedJoin != 0 || g.joining < g.environment.MaxSize
	default:
		return m != nil || len(g.members) < g.environment.MaxSize
	}
}

// isWithinMaxBytes applies maxGroupBytes.
func (g *Group) isWithinMaxBytes(j *join) bool {
	current := g.byID[j.request.MemberID]
	if j.request.InstanceID != nil {
		current = g.byInstance[*j.request.InstanceID]
	}
	growth := protocolBytes(j.request.Protocols)
	if current != nil {
		growth -= protocolBytes(current.protocols)
	} else {
		growth += memberOverheadBytes
	}
	return growth <= 0 || g.heldBytes+growth <= maxGroupBytes
}
