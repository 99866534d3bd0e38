package consumer

import (
	"slices"

	"github.com/minnow/minnow/groupcoord/internal/assign"
	"github.com/minnow/minnow/protocol"
)

// reconcile moves a member as far toward its target assignment as is safe, like Kafka's
// CurrentAssignmentBuilder. owned is the partitions that the member says it owns, or nil if it
// did not say.
func (g *Group) reconcile(c *change, assignmentEpoch int32, owned *assign.Set) {
	isBlocked := c.state == unrevoked && mayOwn(owned, c.revoking)
	switch {
	case !isBlocked && !c.isReconciled(assignmentEpoch):
		g.moveTowardTarget(c, assignmentEpoch, owned)
	case !slices.Equal(c.topics, c.before.topics) || c.regex != c.before.regex:
		g.dropUnsubscribed(c, owned)
	}
}

// mayOwn reports whether a member could still be using any of the partitions.
func mayOwn(owned *assign.Set, partitions assign.Set) bool {
	return owned == nil || slices.ContainsFunc(partitions, owned.Has)
}

// moveTowardTarget first makes the member revoke the partitions that are not in its target.
// Once there are none, it moves the member to the assignment epoch, and assigns it the
// partitions of its target that no other member owns.
func (g *Group) moveTowardTarget(c *change, assignmentEpoch int32, owned *assign.Set) {
	wanted := c.target.OfTopics(g.environment.Topics, g.topicsOf(&c.subscription))
	kept := c.assigned.Filter(wanted.Has)
	if surplus := c.assigned.Without(wanted); len(surplus) > 0 && mayOwn(owned, surplus) {
		c.advance(c.epoch, unrevoked, kept, surplus)
		return
	}
	granted := wanted.Filter(func(p protocol.TopicIDPartition) bool { return g.owners[p] == 0 || kept.Has(p) || c.revoking.Has(p) })
	assignedEpochs := make(map[protocol.TopicIDPartition]int32, len(granted))
	for _, partition := range granted {
		assignedEpochs[partition] = assignmentEpoch
		if kept.Has(partition) {
			assignedEpochs[partition] = c.assignedEpochs[partition]
		}
	}
	state := stable
	if len(granted) < len(wanted) {
		state = unreleased
	}
	c.assignedEpochs = assignedEpochs
	c.advance(assignmentEpoch, state, granted, nil)
}

// dropUnsubscribed revokes the partitions of topics that the member no longer subscribes to,
// without waiting for a new target assignment.
func (g *Group) dropUnsubscribed(c *change, owned *assign.Set) {
	kept := c.assigned.OfTopics(g.environment.Topics, g.topicsOf(&c.subscription))
	if len(kept) == len(c.assigned) {
		return
	}
	revoking := assign.NewSet(slices.Concat(c.revoking, c.assigned.Without(kept)))
	if mayOwn(owned, revoking) {
		c.advance(c.epoch, unrevoked, kept, revoking)
	} else {
		c.advance(c.epoch, c.state, kept, c.revoking)
	}
}

func (p *progress) advance(epoch int32, state memberState, assigned, revoking assign.Set) {
	p.previousEpoch, p.epoch, p.state, p.assigned, p.revoking = p.epoch, epoch, state, assigned, revoking
}

// isWaiting reports whether another member still owns a partition of m's target.
func (g *Group) isWaiting(m *member) bool {
	return slices.ContainsFunc(g.plan.Targets[m.id], func(p protocol.TopicIDPartition) bool { return !m.assigned.Has(p) && g.owners[p] > 0 })
}
