package consumer

import (
	"slices"
	"strings"

	"github.com/minnow/minnow/groupcoord/internal/step"
)

// ForceRebalance starts a new epoch. The assignors are sticky and would move
// nothing, so it passes each member's target on to the next that wants the same topics.
func (g *Group) ForceRebalance(s *step.Step) {
	members := g.sortedMembers()
	alike := make(map[string][]*member)
	topicsOf := func(m *member) string { return strings.Join(g.topicsOf(&m.subscription), ",") }
	for _, m := range members {
		alike[topicsOf(m)] = append(alike[topicsOf(m)], m)
	}
	g.writeEpoch(s, g.epoch+1, g.fingerprint)
	if g.epoch > g.assignmentEpoch {
		return // A new target is due already.
	}
	for _, m := range members {
		peers := alike[topicsOf(m)]
		g.writeTarget(s, m.id, g.targets[peers[(slices.Index(peers, m)+1)%len(peers)].id])
	}
	g.writeAssignmentEpoch(s, g.epoch+1, s.Now.Data.UnixMilli())
	s.Log("group has a new assignment", "group", g.id, "epoch", g.epoch+1, "members", len(members), "reason", "a test asked for it")
}
