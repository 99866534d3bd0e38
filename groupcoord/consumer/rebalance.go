package consumer

import (
	"slices"
	"strings"

	"github.com/minnow/minnow/groupcoord/internal/step"
)

// ForceRebalance starts a new epoch. The assignors are sticky and would move nothing, so this
// rotates the targets among the members that subscribe to the same topics.
func (g *Group) ForceRebalance(s *step.Step) {
	members := g.sortedMembers()
	alike := make(map[string][]*member)
	topicsOf := func(m *member) string { return strings.Join(g.topicsOf(&m.subscription), ",") }
	for _, m := range members {
		alike[topicsOf(m)] = append(alike[topicsOf(m)], m)
	}
	g.plan.WriteEpoch(s, g.plan.Epoch+1, g.plan.MetadataHash)
	if g.plan.Epoch > g.plan.AssignmentEpoch {
		return // A new target is due already.
	}
	for _, m := range members {
		peers := alike[topicsOf(m)]
		g.plan.WriteTarget(s, m.id, g.plan.Targets[peers[(slices.Index(peers, m)+1)%len(peers)].id])
	}
	g.plan.WriteAssignmentEpoch(s, g.plan.Epoch+1, s.Now.Data.UnixMilli())
	s.Log("group has a new assignment", "group", g.id, "epoch", g.plan.Epoch+1, "members", len(members), "reason", "a test asked for it")
}
