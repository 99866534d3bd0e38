package classic

import (
	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/minnow/minnow/groupcoord/internal/step"
	"github.com/minnow/minnow/protocol/errcode"
)

// Heartbeat renews a member's session, and returns the response's code.
func (g *Group) Heartbeat(s *step.Step, request *kmsg.HeartbeatRequest) int16 {
	m, code := g.identifyCurrent(request.MemberID, request.InstanceID, request.Generation)
	if code != errcode.None {
		return code
	}
	g.noteRequest(s, m)
	g.renewSession(s, m)
	if g.state == preparingRebalance {
		return errcode.RebalanceInProgress
	}
	return errcode.None
}

func (g *Group) renewSession(s *step.Step, m *member) {
	g.environment.Timers.SetAfter(s, &m.session, milliseconds(m.sessionMillis))
}

func (g *Group) expireSession(s *step.Step, m *member) {
	if !m.isNew && (m.parkedJoin != 0 || m.parkedSync != 0) {
		// A member with a parked request cannot send heartbeats. Its session restarts when the
		// request is answered.
		return
	}
	g.remove(s, m, "its session timed out")
	if g.state == preparingRebalance {
		g.endJoinPhaseIfAllJoined(s)
	} else {
		g.rebalance(s, "a member's session timed out")
	}
}
