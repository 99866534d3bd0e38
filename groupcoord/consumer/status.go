package consumer

import (
	"time"

	"github.com/minnow/minnow/groupcoord/groupstatus"
	"github.com/minnow/minnow/groupcoord/internal/step"
)

// Status returns the members' progress toward their target assignments.
func (g *Group) Status(s *step.Step) groupstatus.GroupStatus {
	status := groupstatus.GroupStatus{IsStable: g.plan.Epoch == g.plan.AssignmentEpoch}
	for _, m := range g.members {
		status.IsStable = status.IsStable && m.isReconciled(g.plan.AssignmentEpoch)
	}
	if g.plan.AssignedMillis > 0 {
		status.Duration = s.Now.Data.Sub(time.UnixMilli(g.plan.AssignedMillis))
	}
	if !status.IsStable {
		// A member learns of its new target only with its next heartbeat.
		status.Duration -= g.environment.Timings(g.id).HeartbeatInterval
	}
	for _, m := range g.sortedMembers() {
		memberStatus := groupstatus.MemberStatus{
			ID: m.id, ClientID: m.clientID, Host: m.clientHost, Timeout: time.Duration(m.rebalanceMillis) * time.Millisecond,
			IsStatic: m.instanceID != "", SessionTimeout: g.sessionTimeout(m),
			Connection: m.connection.ID(), IsDisconnected: m.connection.IsClosed(),
		}
		if status.IsStable {
			memberStatus.Topics, memberStatus.IsIdle = g.topicsOf(&m.subscription), len(m.assigned) == 0
		} else if len(m.revoking) > 0 || len(m.assigned.Without(g.plan.Targets[m.id])) > 0 {
			memberStatus.PendingAction = groupstatus.Revoke
		} else {
			memberStatus.KeepsPartitions = len(m.assigned) > 0 && !m.isReconciled(g.plan.AssignmentEpoch)
		}
		status.Members = append(status.Members, memberStatus)
	}
	return status
}
