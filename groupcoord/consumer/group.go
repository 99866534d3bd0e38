// Package consumer is Kafka's consumer group protocol (KIP-848), in which the
// coordinator assigns partitions and each member moves to its part on its own.
// It is internal to Minnow and may change in any release.
//
// Three epochs chase one another:
//
//	group epoch       rises when members, subscriptions or their topics change
//	assignment epoch  is the group epoch for which the target was last computed
//	member epoch      reaches the assignment epoch once the member has given up
//	                  what its target lacks
//
// No partition ever has two owners: one that is new in a member's target is held
// back until its last owner has reported it revoked, or has been removed.
//
// The group also serves members that speak the classic protocol, so that an
// application can change protocol one instance at a time.
//
// All state but the timers changes only in Apply. Groups belong to one machine,
// and are not safe for concurrent use.
package consumer

import (
	"iter"
	"maps"
	"slices"
	"time"

	"github.com/minnow/minnow/groupcoord/internal/assign"
	"github.com/minnow/minnow/groupcoord/internal/plan"
	"github.com/minnow/minnow/groupcoord/internal/step"
	"github.com/minnow/minnow/internal/config"
	"github.com/minnow/minnow/protocol"
)

// Config holds the broker's settings for consumer groups.
type Config struct {
	// Assignors names those that members may ask for. The first is the default.
	Assignors []string
	MaxSize   int
	// Upgrade and Downgrade allow a group with members to change from the classic
	// protocol, and back to it.
	Upgrade, Downgrade bool
	// ClassicMaxSize is the largest group that may change back.
	ClassicMaxSize int
	// HasACLs limits a regex to the topics that its subscribers may know of.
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

	watch plan.Watch
	// withRegexes holds the groups that must hear of new topics.
	withRegexes map[string]*Group
}

// retryDelay spaces the attempts of a timer whose records the journal refuses.
const retryDelay = time.Second

// Group is one consumer group.
type Group struct {
	environment *Environment
	id          string

	plan    *plan.Plan
	members map[string]*member
	// resolved holds the topics that each regex matched.
	resolved map[string][]string

	// These follow from the fields above.
	byInstance map[string]*member
	summary    summary
	// owners counts the members that hold each partition. It passes 1 only while a
	// compacted journal is replayed.
	owners map[protocol.TopicIDPartition]int

	regexes regexRefresh
	// hasLostMembers spares requests the search for members without a connection.
	hasLostMembers bool
}

// New returns a group without members.
func New(environment *Environment, id string) *Group {
	g := &Group{
		environment: environment, id: id, plan: plan.New(id, planFormat(), environment.Topics, &environment.watch),
		members: make(map[string]*member), resolved: make(map[string][]string),
		byInstance: make(map[string]*member), summary: newSummary(), owners: make(map[protocol.TopicIDPartition]int),
	}
	g.regexes.timer.Fire = g.resolveRegexes
	return g
}

// IsEmpty reports whether the group has no members.
func (g *Group) IsEmpty() bool { return len(g.members) == 0 }

// IsIdle is IsEmpty: nobody joins this kind of group in two steps.
func (g *Group) IsIdle() bool { return g.IsEmpty() }

// Resume starts the timers of a group that has just been loaded.
func (g *Group) Resume(s *step.Step) {
	for _, m := range g.sortedMembers() {
		g.renewSession(s, m)
		g.watchRevocation(s, m)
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
	members := make([]*member, 0, len(g.members))
	for _, id := range slices.Sorted(maps.Keys(g.members)) {
		members = append(members, g.members[id])
	}
	return members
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

// summary counts what the members ask for, so that a request need not visit them all.
type summary struct {
	// topics counts the members that name a topic, and the regexes that match it.
	topics    counts
	regexes   counts
	assignors counts
	// protocols counts the classic members that speak each, of classicMembers.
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

// tally adds a member's subscription, or with sign -1 takes it out.
func (s *summary) tally(subscription *subscription, sign int) {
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

// counts has no entry for zero, and none for the empty name.
type counts map[string]int

func (c counts) add(sign int, names ...string) {
	for _, name := range names {
		if c[name] += sign; c[name] == 0 || name == "" {
			delete(c, name)
		}
	}
}

// assignor returns the name of the one that most members ask for.
func (g *Group) assignor(s *summary) string {
	winner, most := g.environment.Assignors[0], 0
	for _, name := range slices.Sorted(slices.Values(g.environment.Assignors)) {
		if s.assignors[name] > most {
			winner, most = name, s.assignors[name]
		}
	}
	return winner
}
