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

// Upgrade fills a new consumer group with the members of a classic group, and writes its
// records. The members keep their generation and their partitions. After an error the group
// must be discarded.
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
		if !g.importMember(stored, former.Generation) {
			return refuse("a member's subscription or assignment is malformed, or has data of a custom assignor")
		}
	}
	for _, stored := range former.Members {
		g.importRevocation(stored)
	}
	// If the hash is left at zero, the first heartbeat computes a new target assignment, even
	// if that heartbeat only replaces a static member.
	if !former.MustRebalance && g.isAllAssigned() {
		g.plan.MetadataHash = assign.MetadataHash(g.environment.Topics, g.summary.subscribed())
	}

	g.plan.WriteEpoch(s, g.plan.Epoch, g.plan.MetadataHash)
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

func (g *Group) importMember(stored classic.MemberSnapshot, generation int32) bool {
	embedded, ok := decodeSubscription(stored.Subscription)
	// During a rebalance a member may own partitions without having an assignment.
	assigned := g.ownedBy(embedded)
	if ok && len(stored.Assignment) > 0 {
		assigned, ok = g.decodeAssignment(stored.Assignment)
	}
	if !ok {
		return false
	}
	sub := subscription{topics: assign.SortedNames(embedded.Topics), protocols: stored.Protocols, memberInfo: memberInfo{
		clientID: stored.ClientID, clientHost: stored.ClientHost,
		rebalanceMillis: stored.RebalanceTimeoutMillis, isClassic: true, sessionMillis: stored.SessionTimeoutMillis,
	}}
	update(&sub.instanceID, stored.InstanceID)
	update(&sub.rackID, embedded.Rack)
	assigned = assigned.Filter(func(p protocol.TopicIDPartition) bool { return g.owners[p] == 0 })
	assignedEpochs := make(map[protocol.TopicIDPartition]int32, len(assigned))
	for _, partition := range assigned {
		assignedEpochs[partition] = generation
	}
	m := g.ensureMember(stored.MemberID)
	m.connection, g.hasDisconnected = stored.Connection, g.hasDisconnected || stored.Connection.IsClosed()
	g.setSubscription(m, sub)
	g.setProgress(m, progress{epoch: generation, previousEpoch: generation, assigned: assigned, assignedEpochs: assignedEpochs})
	g.plan.Targets[m.id] = assigned
	return true
}

// importRevocation marks as revoking the partitions that a member owned at its last join and
// that are not assigned to anyone now. A cooperative member may still be revoking them
// (KIP-429).
func (g *Group) importRevocation(stored classic.MemberSnapshot) {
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

// mayDowngrade reports whether the group should become a classic group when the members in gone
// leave. size is the number of members afterwards.
func (g *Group) mayDowngrade(gone []*member, size int) bool {
	others := len(g.members) - g.summary.classicMembers
	for _, m := range gone {
		if !m.isClassic {
			others--
		}
	}
	return others == 0 && size > 0 && size <= g.environment.ClassicMaxSize && g.environment.Downgrade
}

// downgradeWithSuccessor downgrades the group when a static classic member replaces its last
// member that uses the consumer protocol. If every member is at its target, no rebalance is
// needed.
func (g *Group) downgradeWithSuccessor(s *step.Step, c *change, owned assign.Set) {
	members := slices.DeleteFunc(g.sortedMembers(), func(m *member) bool { return m == c.predecessor })
	g.reconcile(c, g.plan.AssignmentEpoch, &owned)
	isStable := !g.plan.IsTargetStale(g.summary.subscribed()) && c.isReconciled(g.plan.Epoch) && slices.Equal(c.topics, c.before.topics) && c.before.regex == "" &&
		!slices.ContainsFunc(members, func(m *member) bool { return !m.isReconciled(g.plan.Epoch) })
	g.downgrade(s, members, c, !isStable)
}

// downgrade writes the records that replace the group with a classic group. That group has the
// given members, plus successor if it is not nil.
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
