package consumer

import (
	"maps"
	"slices"

	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/minnow/minnow/groupcoord/classic"
	"github.com/minnow/minnow/groupcoord/internal/assign"
	"github.com/minnow/minnow/groupcoord/internal/step"
	"github.com/minnow/minnow/protocol"
	"github.com/minnow/minnow/protocol/errcode"
)

// Upgrade fills a new group with the members of a classic one, and writes the
// records that describe it. The members keep their generation and partitions.
// After an error the group must be dropped.
func (g *Group) Upgrade(s *step.Step, former classic.Snapshot) error {
	refuse := func(reason string) error {
		return errcode.New(errcode.GroupIDNotFound, "%s is a classic group, and cannot become a consumer group because %s", g.id, reason)
	}
	switch {
	case !g.environment.Upgrade:
		return refuse("group.consumer.migration.policy forbids it")
	case former.ProtocolType != protocolType:
		return refuse("its members are not consumers")
	case len(former.Members) > g.environment.MaxSize:
		return refuse("it is larger than group.consumer.max.size")
	}
	g.plan.Epoch, g.plan.AssignmentEpoch = former.Generation, former.Generation
	for _, stored := range former.Members {
		if !g.adopt(stored, former.Generation) {
			return refuse("a member's subscription or assignment is malformed, or has data of a custom assignor")
		}
	}
	for _, stored := range former.Members {
		g.adoptRevocation(stored)
	}
	// Without a fingerprint the first heartbeat computes a target, even one that
	// only puts a static member in its own place.
	if !former.MustRebalance && g.isAllAssigned() {
		g.plan.Fingerprint = assign.Fingerprint(g.environment.Topics, g.summary.subscribed())
	}

	g.plan.WriteEpoch(s, g.plan.Epoch, g.plan.Fingerprint)
	g.plan.WriteAssignmentEpoch(s, g.plan.AssignmentEpoch, 0)
	for _, m := range g.sortedMembers() {
		g.writeSubscription(s, m.id, &m.subscription)
		g.plan.WriteTarget(s, m.id, g.plan.Targets[m.id])
		g.writeProgress(s, m.id, &m.progress)
	}
	s.Log("group changed to the consumer protocol", "group", g.id, "members", len(g.members))
	s.Then(func() { g.Resume(s) })
	return nil
}

func (g *Group) adopt(stored classic.MemberSnapshot, generation int32) bool {
	embedded, ok := decodeSubscription(stored.Subscription)
	// In a rebalance a member may have no assignment, and yet own partitions.
	assigned := g.ownedBy(embedded)
	if ok && len(stored.Assignment) > 0 {
		assigned, ok = g.decodeAssignment(stored.Assignment)
	}
	if !ok {
		return false
	}
	sub := subscription{topics: assign.SortedNames(embedded.Topics), protocols: stored.Protocols, profile: profile{
		clientID: stored.ClientID, clientHost: stored.ClientHost,
		rebalanceMillis: stored.RebalanceTimeoutMillis, isClassic: true, sessionMillis: stored.SessionTimeoutMillis,
	}}
	update(&sub.instanceID, stored.InstanceID)
	update(&sub.rackID, embedded.Rack)
	assigned = assigned.Filter(func(p protocol.TopicIDPartition) bool { return g.owners[p] == 0 })
	heldSince := make(map[protocol.TopicIDPartition]int32, len(assigned))
	for _, partition := range assigned {
		heldSince[partition] = generation
	}
	m := g.ensureMember(stored.MemberID)
	m.presence, g.hasLostMembers = stored.Presence, g.hasLostMembers || stored.Presence.IsLost()
	g.setSubscription(m, sub)
	g.setProgress(m, progress{epoch: generation, previousEpoch: generation, assigned: assigned, heldSince: heldSince})
	g.plan.Targets[m.id] = assigned
	return true
}

// adoptRevocation keeps for a member what it owned when it last joined and nobody
// has been assigned since. A cooperative member may still be giving that up.
func (g *Group) adoptRevocation(stored classic.MemberSnapshot) {
	embedded, _ := decodeSubscription(stored.Subscription)
	revoking := g.ownedBy(embedded).Filter(func(p protocol.TopicIDPartition) bool { return g.owners[p] == 0 })
	if m := g.members[stored.MemberID]; len(revoking) > 0 {
		next := m.progress
		next.state, next.revoking = unrevoked, revoking
		g.setProgress(m, next)
	}
}

// isAllAssigned reports whether each partition of the subscribed topics is in a target.
func (g *Group) isAllAssigned() bool {
	all := assign.NewSet(slices.Concat(slices.Collect(maps.Values(g.plan.Targets))...))
	for name := range g.summary.topics {
		id, count := g.environment.Topics.Lookup(name)
		for index := range int32(count) {
			if !all.Has(protocol.TopicIDPartition{TopicID: id, Partition: index}) {
				return false
			}
		}
	}
	return true
}

// mayDowngrade reports whether the group becomes a classic one when some members
// go, and it is left with size.
func (g *Group) mayDowngrade(gone []*member, size int) bool {
	others := len(g.members) - g.summary.classicMembers
	for _, m := range gone {
		if !m.isClassic {
			others--
		}
	}
	return others == 0 && size > 0 && size <= g.environment.ClassicMaxSize && g.environment.Downgrade
}

// downgradeWithSuccessor lets a classic member take the place of the last member
// of the other kind. If all are at their targets, nobody need notice.
func (g *Group) downgradeWithSuccessor(s *step.Step, c *change, owned assign.Set) {
	members := slices.DeleteFunc(g.sortedMembers(), func(m *member) bool { return m == c.predecessor })
	g.reconcile(c, g.plan.AssignmentEpoch, &owned)
	isSettled := !g.plan.IsTargetStale(g.summary.subscribed()) && c.isReconciled(g.plan.Epoch) && slices.Equal(c.topics, c.before.topics) && c.before.regex == "" &&
		!slices.ContainsFunc(members, func(m *member) bool { return !m.isReconciled(g.plan.Epoch) })
	g.downgrade(s, members, c, !isSettled)
}

// downgrade writes the records that replace the group by a classic one, of some
// of its members and a successor, if not nil.
func (g *Group) downgrade(s *step.Step, members []*member, successor *change, mustRebalance bool) {
	snapshot := classic.Snapshot{ProtocolType: protocolType, Generation: g.plan.Epoch, MustRebalance: mustRebalance}
	add := func(id string, sub *subscription, assigned assign.Set) {
		snapshot.Members = append(snapshot.Members, classic.MemberSnapshot{Protocols: sub.protocols, GroupMetadataValueMember: kmsg.GroupMetadataValueMember{
			MemberID: id, InstanceID: optional(sub.instanceID), ClientID: sub.clientID, ClientHost: sub.clientHost,
			RebalanceTimeoutMillis: sub.rebalanceMillis, SessionTimeoutMillis: sub.sessionMillis,
			Assignment: g.encodeAssignment(assigned, sub.protocols[0].Metadata),
		}})
	}
	for _, m := range members {
		add(m.id, &m.subscription, assign.NewSet(slices.Concat(m.assigned, m.revoking)))
	}
	if successor != nil {
		add(successor.id, &successor.subscription, successor.assigned)
	}
	g.WriteTombstone(s)
	snapshot.Write(s, g.id)
	s.Log("group changed to the classic protocol", "group", g.id, "members", len(snapshot.Members))
	s.Then(func() { g.environment.Downgraded(s, g.id) })
}
