// Package consumer implements Kafka's consumer group protocol (KIP-848). The coordinator
// computes a target assignment, and each member moves to its part of it independently, through
// its heartbeats. It corresponds to Kafka's ConsumerGroup. It is internal to Minnow and may
// change in any release.
//
// There are three epochs, and each catches up with the one before:
//
//   - The group epoch increases when the members, their subscriptions or the subscribed topics
//     change.
//   - The assignment epoch is the group epoch for which the target assignment was last
//     computed.
//   - A member's epoch reaches the assignment epoch once the member has revoked the partitions
//     that are not in its target.
//
// A partition never has two owners. A member gets a partition of its target only after the
// previous owner has revoked it or has been removed. See reconcile.go.
//
// A consumer group can also have members that use the classic protocol, so an application can
// migrate one instance at a time.
//
// Stored state changes only in Apply. A group belongs to one machine, and is not safe for
// concurrent use.
package consumer

import (
	"iter"
	"maps"
	"slices"
	"strings"

	"github.com/minnow/minnow/groupcoord/internal/assign"
	"github.com/minnow/minnow/groupcoord/internal/plan"
	"github.com/minnow/minnow/groupcoord/internal/step"
	"github.com/minnow/minnow/internal/config"
	"github.com/minnow/minnow/protocol"
)

// Config holds the broker's settings for consumer groups.
type Config struct {
	// Assignors lists the assignors that members may request. The first is the default.
	Assignors []string
	MaxSize   int
	// Upgrade and Downgrade allow a group with members to change from the classic
	// protocol, and back to it.
	Upgrade, Downgrade bool
	// ClassicMaxSize is the largest group that may be downgraded.
	ClassicMaxSize int
	// HasACLs limits a regex to the topics that its subscribers may describe.
	HasACLs bool
}

// Topics is the cluster's metadata.
type Topics interface {
	assign.Catalog
	// Names yields the name of every topic, in order.
	Names() iter.Seq[string]
}

// Environment is what the groups of one machine share.
type Environment struct {
	Config
	Timers  *step.Timers
	Topics  Topics
	Timings func(group string) config.GroupTimings
	NewUUID func() string
	// Downgraded is called once a group's records have made it a classic group.
	Downgraded func(s *step.Step, group string)

	topicChanges plan.TopicChanges
	// withRegexes holds the groups that have regex subscriptions, which must be told of new
	// topics.
	withRegexes map[string]*Group
}

// Group is one consumer group.
type Group struct {
	environment *Environment
	id          string

	plan    *plan.Plan
	members map[string]*member
	// resolved holds the topics that each regex matched.
	resolved map[string][]string

	// These are derived from the fields above.
	byInstance map[string]*member
	summary    summary
	// owners counts the members that own each partition. A count exceeds 1 only during the
	// replay of a compacted journal.
	owners map[protocol.TopicIDPartition]int

	regexes regexRefresh
	// hasDisconnected is set if a member may be disconnected. It saves most requests from
	// looking for one.
	hasDisconnected bool
}

// New returns a group without members.
func New(environment *Environment, id string) *Group {
	g := &Group{
		environment: environment, id: id, plan: plan.New(id, planFormat(), environment.Topics, &environment.topicChanges),
		members: make(map[string]*member), resolved: make(map[string][]string),
		byInstance: make(map[string]*member), summary: newSummary(), owners: make(map[protocol.TopicIDPartition]int),
	}
	g.regexes.timer.Fire = g.resolveRegexes
	return g
}

// IsEmpty reports whether the group has no members.
func (g *Group) IsEmpty() bool { return len(g.members) == 0 }

// CanExpire reports whether the group has no members.
func (g *Group) CanExpire() bool { return g.IsEmpty() }

// Resume starts the timers of a group that has just been loaded.
func (g *Group) Resume(s *step.Step) {
	for _, m := range g.sortedMembers() {
		g.renewSession(s, m)
		g.updateRevocationTimer(s, m)
	}
	g.scheduleRegexes(s)
}

// Close stops the timers of a group that is being deleted.
func (g *Group) Close() {
	for _, m := range g.members {
		g.stopTimers(m)
	}
	g.environment.Timers.Stop(&g.regexes.timer)
	delete(g.environment.withRegexes, g.id)
}

func (g *Group) sortedMembers() []*member {
	return slices.SortedFunc(maps.Values(g.members), func(a, b *member) int { return strings.Compare(a.id, b.id) })
}

func (g *Group) state() string {
	switch {
	case g.IsEmpty():
		return "Empty"
	case g.plan.Epoch > g.plan.AssignmentEpoch:
		return "Assigning"
	}
	for _, m := range g.members {
		if !m.isReconciled(g.plan.AssignmentEpoch) {
			return "Reconciling"
		}
	}
	return "Stable"
}

// summary holds totals over the members' subscriptions, so that a request need not visit every
// member.
type summary struct {
	// topics counts the members that name a topic, and the regexes that match it.
	topics    counts
	regexes   counts
	assignors counts
	// protocols counts the classic members that support each protocol.
	protocols      counts
	classicMembers int
}

func newSummary() summary {
	return summary{topics: counts{}, regexes: counts{}, assignors: counts{}, protocols: counts{}}
}

func (s *summary) clone() *summary {
	return &summary{maps.Clone(s.topics), maps.Clone(s.regexes), maps.Clone(s.assignors), maps.Clone(s.protocols), s.classicMembers}
}

// subscribed yields the topics that any member names or matches.
func (s *summary) subscribed() iter.Seq[string] { return maps.Keys(s.topics) }

// count adds a member's subscription to the totals, or subtracts it if sign is -1.
func (s *summary) count(subscription *subscription, sign int) {
	s.topics.add(sign, subscription.topics...)
	s.regexes.add(sign, subscription.regex)
	s.assignors.add(sign, subscription.assignor)
	if subscription.isClassic {
		s.classicMembers += sign
		for _, protocol := range subscription.protocols {
			s.protocols.add(sign, protocol.Name)
		}
	}
}

// counts is a multiset of names. It never has an entry with a count of zero, or for the empty
// name.
type counts map[string]int

func (c counts) add(sign int, names ...string) {
	for _, name := range names {
		c[name] += sign
		if c[name] == 0 || name == "" {
			delete(c, name)
		}
	}
}

// assignor returns the assignor that the most members request.
func (g *Group) assignor(s *summary) string {
	winner, most := g.environment.Assignors[0], 0
	for _, name := range slices.Sorted(slices.Values(g.environment.Assignors)) {
		if s.assignors[name] > most {
			winner, most = name, s.assignors[name]
		}
	}
	return winner
}
