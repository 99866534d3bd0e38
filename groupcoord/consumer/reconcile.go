package consumer

import (
	"slices"

	"github.com/minnow/minnow/groupcoord/internal/assign"
	"github.com/minnow/minnow/protocol"
)

// reconcile takes a member as far towards its target as is safe. owned is what
// the member says that it owns, or nil if it does not say.
func (g *Group) reconcile(c *change, assignmentEpoch int32, owned *assign.Set) {
	isBlocked := c.state == unrevoked && mayOwn(owned, c.revoking)
	switch {
	case !isBlocked && !c.isReconciled(assignmentEpoch):
		g.approach(c, assignmentEpoch, owned)
	case !slices.Equal(c.topics, c.before.topics) || c.regex != c.before.regex:
		g.dropUnsubscribed(c, owned)
	}
}

// mayOwn reports whether a member could still be using any of some partitions.
func mayOwn(owned *assign.Set, partitions assign.Set) bool {
	return owned == nil || slices.ContainsFunc(partitions, owned.Has)
}

// approach has a member revoke what its target lacks or, once there is no such
// thing, gives it what is free of the rest and moves it to the target's epoch.
func (g *Group) approach(c *change, assignmentEpoch int32, owned *assign.Set) {
	wanted := c.target.Filter(g.subscribedBy(&c.subscription))
	kept := c.assigned.Filter(wanted.Has)
	if surplus := c.assigned.Filter(func(p protocol.TopicIDPartition) bool { return !wanted.Has(p) }); len(surplus) > 0 && mayOwn(owned, surplus) {
		c.advance(c.epoch, unrevoked, kept, surplus)
		return
	}
	granted := wanted.Filter(func(p protocol.TopicIDPartition) bool { return g.owners[p] == 0 || kept.Has(p) || c.revoking.Has(p) })
	heldSince := make(map[protocol.TopicIDPartition]int32, len(granted))
	for _, partition := range granted {
		if heldSince[partition] = assignmentEpoch; kept.Has(partition) {
			heldSince[partition] = c.heldSince[partition]
		}
	}
	state := stable
	if len(granted) < len(wanted) {
		state = unreleased
	}
	c.heldSince = heldSince
	c.advance(assignmentEpoch, state, granted, nil)
}

// dropUnsubscribed takes away the topics that a member no longer wants, without
// waiting for a new target.
func (g *Group) dropUnsubscribed(c *change, owned *assign.Set) {
	kept := c.assigned.Filter(g.subscribedBy(&c.subscription))
	if len(kept) == len(c.assigned) {
		return
	}
	revoking := assign.NewSet(slices.Concat(c.revoking, c.assigned.Filter(func(p protocol.TopicIDPartition) bool { return !kept.Has(p) })))
	if mayOwn(owned, revoking) {
		c.advance(c.epoch, unrevoked, kept, revoking)
	} else {
		c.advance(c.epoch, c.state, kept, c.revoking)
	}
}

func (p *progress) advance(epoch int32, state memberState, assigned, revoking assign.Set) {
	p.previousEpoch, p.epoch, p.state, p.assigned, p.revoking = p.epoch, epoch, state, assigned, revoking
}

// subscribedBy returns a test for whether a partition is of a subscribed topic.
func (g *Group) subscribedBy(subscription *subscription) func(protocol.TopicIDPartition) bool {
	topics := g.topicsOf(subscription)
	return func(p protocol.TopicIDPartition) bool {
		name := g.environment.Topics.Name(p.TopicID)
		_, found := slices.BinarySearch(topics, name)
		return found && name != ""
	}
}

// isWaiting reports whether another member still owns a part of a member's target.
func (g *Group) isWaiting(m *member) bool {
	return slices.ContainsFunc(g.plan.Targets[m.id], func(p protocol.TopicIDPartition) bool { return !m.assigned.Has(p) && g.owners[p] > 0 })
}
