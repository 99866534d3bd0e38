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
	// maxPrefixBytes leaves room in a member id for a dash and a UUID. A longer
	// instance id gets INVALID_REQUEST, and a longer client id is cut.
	maxPrefixBytes = maxNameBytes - 37

	// newMemberTimeout is how long a member that has never had a generation may
	// stay parked. A client that gave up and retried without an id left it behind.
	newMemberTimeout = 5 * time.Minute
	// minJoinRetry spaces the attempts to end a join phase that nobody attends,
	// whatever rebalance timeout its members asked for.
	minJoinRetry = 100 * time.Millisecond
)

// IsStorable reports whether a join stays within the limits on one member.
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

// hasSeatFor applies group.max.size. During a rebalance only those who have
// joined count, so that a group above the limit shrinks to it.
func (g *Group) hasSeatFor(memberID string) bool {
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

// hasRoomFor applies maxGroupBytes.
func (g *Group) hasRoomFor(j *join) bool {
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
