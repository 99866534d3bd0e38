package classic

import (
	"bytes"
	"slices"

	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/minnow/minnow/groupcoord/internal/step"
	"github.com/minnow/minnow/internal/coord"
	"github.com/minnow/minnow/protocol/errcode"
)

// SyncTicket identifies a waiting SyncGroup request.
type SyncTicket = coord.Ticket[*kmsg.SyncGroupResponse]

// SyncError returns a SyncGroup response that carries only a code.
func SyncError(code int16) *kmsg.SyncGroupResponse {
	return &kmsg.SyncGroupResponse{ErrorCode: code}
}

// Sync answers a SyncGroup request, or parks it until the leader's arrives.
func (g *Group) Sync(s *step.Step, ticket SyncTicket, request *kmsg.SyncGroupRequest) {
	m, code := g.identifyCurrent(request.MemberID, request.InstanceID, request.Generation)
	if m != nil {
		g.noteRequest(s, m)
	}
	switch {
	case code != errcode.None:
		s.Reply(ticket.With(SyncError(code)))
	case differ(request.ProtocolType, &g.protocolType) || differ(request.Protocol, g.protocol):
		s.Reply(ticket.With(SyncError(errcode.InconsistentGroupProtocol)))
	case g.state == preparingRebalance:
		s.Reply(ticket.With(SyncError(errcode.RebalanceInProgress)))
	case g.state == stable:
		g.markSynced(m)
		s.Reply(ticket.With(g.syncResponse(m.assignment)))
	default:
		g.markSynced(m)
		m.answerSync(s, SyncError(errcode.RebalanceInProgress))
		m.parkedSync = ticket
		if m == g.leader {
			g.storeAssignment(s, request.GroupAssignment)
		}
	}
}

// differ reports whether two names are both set and are different.
func differ(a, b *string) bool { return a != nil && b != nil && *a != *b }

// storeAssignment writes the leader's assignment and answers the parked SyncGroup requests. The
// runtime holds those replies until the record is committed.
func (g *Group) storeAssignment(s *step.Step, assignments []kmsg.SyncGroupRequestGroupAssignment) {
	assigned := make(map[*member][]byte, len(g.members))
	for _, assignment := range assignments {
		if m := g.byID[assignment.MemberID]; m != nil {
			assigned[m] = assignment.MemberAssignment
		}
	}
	g.writeRecord(s, func(m *member) []byte { return assigned[m] })
	for _, m := range g.members {
		if m.parkedSync != 0 {
			m.answerSync(s, g.syncResponse(bytes.Clone(assigned[m])))
			g.renewSession(s, m)
		}
	}
	s.Log("group is stable", "group", g.id, "generation", g.generation, "members", len(g.members), "protocol", *g.protocol)
}

func (g *Group) syncResponse(assignment []byte) *kmsg.SyncGroupResponse {
	return &kmsg.SyncGroupResponse{ProtocolType: new(g.protocolType), Protocol: g.protocol, MemberAssignment: assignment}
}

func (m *member) answerSync(s *step.Step, response *kmsg.SyncGroupResponse) (wasParked bool) {
	if m.parkedSync == 0 {
		return false
	}
	s.Reply(m.parkedSync.With(response))
	m.parkedSync = 0
	return true
}

func (g *Group) markSynced(m *member) {
	g.setUnsynced(m, false)
	if g.unsynced == 0 {
		g.environment.Timers.Stop(&g.phase)
	}
}

// endSyncPhase removes the members that joined but never sent SyncGroup. Otherwise their
// heartbeats would keep them in the group, with partitions that nobody consumes.
func (g *Group) endSyncPhase(s *step.Step) {
	for _, m := range slices.Clone(g.members) {
		if m.unsynced {
			g.remove(s, m, "it did not sync within the rebalance timeout")
		}
	}
	g.rebalance(s, "members did not sync")
}
