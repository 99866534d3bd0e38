package consumer

import (
	"slices"
	"time"

	"github.com/minnow/minnow/groupcoord/internal/step"
	"github.com/minnow/minnow/protocol"
)

// Standing returns how far the members have got towards their targets.
func (g *Group) Standing(s *step.Step) step.GroupStatus {
	standing := step.GroupStatus{IsStable: g.plan.Epoch == g.plan.AssignmentEpoch}
	for _, m := range g.members {
		standing.IsStable = standing.IsStable && m.isReconciled(g.plan.AssignmentEpoch)
	}
	if g.plan.AssignedMillis > 0 {
		standing.Duration = s.Now.Data.Sub(time.UnixMilli(g.plan.AssignedMillis))
	}
	if !standing.IsStable {
		// A member learns of its new target only with its next heartbeat.
		standing.Duration -= g.environment.Timings(g.id).HeartbeatInterval
	}
	for _, m := range g.sortedMembers() {
		seat := step.MemberStatus{
			ID: m.id, ClientID: m.clientID, Host: m.clientHost, Timeout: time.Duration(m.rebalanceMillis) * time.Millisecond,
			IsStatic: m.instanceID != "", SessionTimeout: g.sessionTimeout(m),
			Connection: m.presence.Connection(), IsDisconnected: m.presence.IsLost(),
		}
		isSurplus := func(p protocol.TopicIDPartition) bool { return !g.plan.Targets[m.id].Has(p) }
		if standing.IsStable {
			seat.Topics, seat.IsIdle = g.topicsOf(&m.subscription), len(m.assigned) == 0
		} else if len(m.revoking) > 0 || slices.ContainsFunc(m.assigned, isSurplus) {
			seat.PendingAction = step.Revoke
		} else {
			seat.KeepsPartitions = len(m.assigned) > 0 && !m.isReconciled(g.plan.AssignmentEpoch)
		}
		standing.Members = append(standing.Members, seat)
	}
	return standing
}
