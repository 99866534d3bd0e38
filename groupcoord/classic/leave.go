package classic

import (
	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/minnow/minnow/groupcoord/internal/step"
	"github.com/minnow/minnow/protocol/errcode"
)

// Leave removes members, with one rebalance for all, and returns a code for each.
func (g *Group) Leave(s *step.Step, leavers []kmsg.LeaveGroupRequestMember) []int16 {
	codes := make([]int16, len(leavers))
	anyLeft := false
	for i, leaver := range leavers {
		codes[i] = g.leave(s, leaver)
		anyLeft = anyLeft || codes[i] == errcode.None
	}
	if anyLeft && g.state != empty {
		g.rebalance(s, "a member left")
	}
	return codes
}

func (g *Group) leave(s *step.Step, leaver kmsg.LeaveGroupRequestMember) int16 {
	if g.dropPending(leaver.MemberID) {
		return errcode.None
	}
	m, code := g.identify(leaver.MemberID, leaver.InstanceID)
	if code == errcode.FencedInstanceID && leaver.MemberID == "" {
		// An operator removes a static member by its instance id alone.
		m, code = g.byInstance[*leaver.InstanceID], errcode.None
	}
	if code == errcode.None {
		g.remove(s, m, withClientReason("it left", leaver.Reason))
	}
	return code
}
