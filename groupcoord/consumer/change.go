package consumer

import (
	"maps"
	"slices"

	"github.com/minnow/minnow/groupcoord/internal/assign"
	"github.com/minnow/minnow/groupcoord/internal/step"
)

// change is the new state of one member, which a heartbeat or a classic join builds up. The
// group itself is not modified until the change's records are applied.
type change struct {
	id string
	subscription
	progress
	target assign.Set

	// before is the member's subscription before the change.
	before subscription
	// predecessor is the static member with the same instance id that this member replaces, or
	// nil.
	predecessor *member
}

func (g *Group) beginChange(id string, predecessor *member) *change {
	c := &change{id: id, progress: newProgress(), predecessor: predecessor}
	c.rebalanceMillis = -1
	if predecessor != nil {
		c.subscription, c.progress, c.target = predecessor.subscription, predecessor.progress, g.plan.Targets[predecessor.id]
		c.epoch, c.previousEpoch = joinEpoch, joinEpoch
	} else if m := g.members[id]; m != nil {
		c.subscription, c.progress, c.target = m.subscription, m.progress, g.plan.Targets[id]
	}
	c.before = c.subscription
	return c
}

// superseded returns the stored members that the change replaces.
func (g *Group) superseded(c *change) []*member {
	var members []*member
	if m := g.members[c.id]; m != nil {
		members = append(members, m)
	}
	if c.predecessor != nil && c.predecessor.id != c.id {
		members = append(members, c.predecessor)
	}
	return members
}

// writeChange is the core of a heartbeat. It writes the member's subscription, increases the
// group epoch if needed, computes a new target assignment if one is due, and reconciles the
// member with its target.
func (g *Group) writeChange(s *step.Step, c *change, owned *assign.Set) {
	stored := g.members[c.id]
	if c.predecessor != nil && c.predecessor != stored {
		g.plan.WriteMemberTombstones(s, c.predecessor.id)
	}
	subscriptionChanged := stored == nil || !c.subscription.equal(&stored.subscription)
	if subscriptionChanged {
		g.writeSubscription(s, c.id, &c.subscription)
	}
	if stored == nil {
		s.Log("member joined group", "group", g.id, "member", c.id, "client", c.clientID)
	}

	after, epoch := &g.summary, g.plan.Epoch
	if subscriptionChanged || g.plan.TopicsMayHaveChanged() {
		after = g.summaryAfter(s, g.superseded(c), &c.subscription)
		epoch = g.plan.AdvanceEpoch(s, after.subscribed(), g.needsNewTarget(c, after))
	}
	assignmentEpoch := g.advanceTarget(s, c, after, epoch)
	g.plan.WriteTargetIfChanged(s, c.id, c.target)

	g.reconcile(c, assignmentEpoch, owned)
	progressed := stored == nil || !c.progress.equal(&stored.progress)
	if progressed {
		g.writeProgress(s, c.id, &c.progress)
	}
	s.Then(func() {
		m := g.members[c.id]
		m.connection.Update(s)
		g.renewSession(s, m)
		if progressed && !m.isClassic {
			g.updateRevocationTimer(s, m)
		}
		if subscriptionChanged && !m.isClassic {
			g.environment.Timers.Stop(&m.sync)
		}
		if c.regex != c.before.regex {
			g.scheduleRegexes(s)
		}
	})
}

// needsNewTarget reports whether a change alters the assignor's input. A new regex that is not
// resolved yet does not count, because resolving it will increase the epoch if it matches any
// topic. It may match none, though, so dropping the topics of the previous regex counts at
// once.
func (g *Group) needsNewTarget(c *change, after *summary) bool {
	_, isResolved := g.resolved[c.regex]
	return !slices.Equal(c.topics, c.before.topics) ||
		c.regex != c.before.regex && (c.regex == "" || isResolved || len(g.resolved[c.before.regex]) > 0) ||
		g.assignor(after) != g.assignor(&g.summary) ||
		len(g.superseded(c)) > 1
}

// summaryAfter returns the summary without the members in gone, and with added if that is not
// nil. It writes tombstones for the regexes that no longer have a subscriber.
func (g *Group) summaryAfter(s *step.Step, gone []*member, added *subscription) *summary {
	after := g.summary.clone()
	for _, m := range gone {
		after.count(&m.subscription, -1)
	}
	if added != nil {
		after.count(added, +1)
	}
	for _, regex := range slices.Sorted(maps.Keys(g.resolved)) {
		if after.regexes[regex] == 0 {
			after.topics.add(-1, g.resolved[regex]...)
			g.writeRegexTombstone(s, regex)
		}
	}
	return after
}

// advanceTarget computes the target assignment for an epoch, if one is due, and returns the
// assignment epoch. It writes the other members' targets, and stores the changed member's in c.
func (g *Group) advanceTarget(s *step.Step, c *change, after *summary, epoch int32) int32 {
	if !g.plan.IsAssignmentDue(s, epoch, g.environment.Timings(g.id).AssignmentInterval) {
		return g.plan.AssignmentEpoch
	}
	var members []assign.Member
	for _, m := range g.sortedMembers() {
		if m.id != c.id && m != c.predecessor {
			members = append(members, assign.Member{ID: m.id, InstanceID: m.instanceID, Topics: g.topicsOf(&m.subscription), Current: g.plan.Targets[m.id]})
		}
	}
	members = append(members, assign.Member{ID: c.id, InstanceID: c.instanceID, Topics: g.topicsOf(&c.subscription), Current: c.target})

	assignor, name := assign.Uniform, g.assignor(after)
	if name == "range" {
		assignor = assign.Range
	}
	targets, last := assignor(g.environment.Topics, members), len(members)-1
	g.plan.WriteAssignment(s, epoch, members[:last], targets)
	c.target = targets[last]
	s.Log("group has a new assignment", "group", g.id, "epoch", epoch, "members", len(members), "assignor", name)
	return epoch
}

// topicsOf returns the topics that a member names or that its regex matched.
func (g *Group) topicsOf(subscription *subscription) []string {
	switch matched := g.resolved[subscription.regex]; {
	case len(matched) == 0:
		return subscription.topics
	case len(subscription.topics) == 0:
		return matched
	default:
		return assign.SortedNames(slices.Concat(subscription.topics, matched))
	}
}
