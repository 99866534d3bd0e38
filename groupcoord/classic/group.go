// Package classic is Kafka's classic group protocol, in which members join, one
// of them computes the assignment, and the coordinator hands it out. It is
// internal to Minnow and may change in any release.
//
//	Empty ──join──▶ PreparingRebalance ──all joined, or timeout──▶ CompletingRebalance
//	  ▲               │   ▲      ▲                                    │        │
//	  └──none is left─┘   │      └──────a member comes or goes────────┘   the leader syncs
//	                      └─────────────a member comes or goes──────── Stable ◀┘
//
// A group's record holds a settled generation: Stable or Empty. Only Apply makes
// a group Stable. A rebalance in progress is soft state, so after a reload the
// group is back in its last recorded generation, and members that have moved
// past it are told to join again. The exception is the rebalance that a change of
// protocol needs, which no member would ask for: that record names no leader.
//
// A parked JoinGroup or SyncGroup is answered exactly once, at the latest when
// its member is removed. Subscriptions and assignments are opaque, and never
// modified once stored, so responses may share them.
//
// Groups belong to one machine, and are not safe for concurrent use.
package classic

import (
	"slices"
	"time"

	"github.com/minnow/minnow/groupcoord/internal/step"
	"github.com/minnow/minnow/protocol/errcode"
)

// Config holds the broker's settings for classic groups.
type Config struct {
	// InitialRebalanceDelay is how long a group that was empty waits for more members.
	InitialRebalanceDelay time.Duration
	// MaxSize is the most members that a group may have.
	MaxSize int
}

// Environment is what the groups of one machine share.
type Environment struct {
	Config
	Timers *step.Timers
	// NewUUID returns the part of a member id that makes it unique.
	NewUUID func() string
}

type state string

const (
	empty               state = "Empty"
	preparingRebalance  state = "PreparingRebalance"
	completingRebalance state = "CompletingRebalance"
	stable              state = "Stable"
)

// Group is one classic group. A group that only stores offsets is an Empty one
// without a protocol type.
type Group struct {
	environment *Environment
	id          string

	state state
	// settledMillis is when the group last became Stable or Empty, on the data
	// clock, or -1 if its record does not say.
	settledMillis int64
	generation    int32
	protocolType  string
	// protocol is the one chosen for this generation, and nil while there is none.
	protocol *string
	leader   *member
	// owesRebalance is set if the record has members but no leader.
	owesRebalance bool
	// subscribed holds the topics of this generation, and is nil if they are unknown.
	subscribed map[string]bool

	// members is in order of arrival, which is the order of every output.
	members    []*member
	byID       map[string]*member
	byInstance map[string]*member
	// pending holds the ids given out with MEMBER_ID_REQUIRED and not yet used.
	pending map[string]*step.Timer

	// The next four summarise members, so that a join does not visit them all.
	supporters map[string]int
	heldBytes  int
	joining    int
	unsynced   int

	// phase ends the wait for joins, and after that the wait for syncs.
	phase step.Timer
	// phaseBegan is when the latest of those waits began, or the group was loaded.
	phaseBegan time.Time
	// initial is set while a group that was Empty waits for more members.
	initial *initialDelay
}

// New returns an Empty group.
func New(environment *Environment, id string) *Group {
	g := &Group{environment: environment, id: id, state: empty, settledMillis: -1}
	g.phase.Fire = g.endPhase
	return g
}

// IsEmpty reports whether the group has settled without members.
func (g *Group) IsEmpty() bool { return g.state == empty }

// IsIdle reports whether the group is Empty, and nobody is about to join it.
func (g *Group) IsIdle() bool { return g.state == empty && len(g.pending) == 0 }

// Close stops the timers of a group that is being deleted.
func (g *Group) Close() {
	timers := g.environment.Timers
	timers.Stop(&g.phase)
	for _, m := range g.members {
		timers.Stop(&m.session)
		timers.Stop(&m.absence)
	}
	for _, timer := range g.pending {
		timers.Stop(timer)
	}
}

// identify finds the member behind a request, or the code that refuses it.
func (g *Group) identify(memberID string, instanceID *string) (*member, int16) {
	m := g.byID[memberID]
	if instanceID != nil {
		m = g.byInstance[*instanceID]
	}
	switch {
	case m == nil:
		return nil, errcode.UnknownMemberID
	case m.id != memberID:
		return nil, errcode.FencedInstanceID
	}
	return m, errcode.None
}

// identifyCurrent is identify for a request that must be of this generation.
func (g *Group) identifyCurrent(memberID string, instanceID *string, generation int32) (*member, int16) {
	m, code := g.identify(memberID, instanceID)
	if code == errcode.None && generation != g.generation {
		return nil, errcode.IllegalGeneration
	}
	return m, code
}

func (g *Group) add(m *member) {
	if g.byID == nil {
		g.byID = make(map[string]*member)
		g.byInstance = make(map[string]*member)
		g.supporters = make(map[string]int)
	}
	m.session.Fire = func(s *step.Step) { g.expireSession(s, m) }
	m.absence.Fire = func(s *step.Step) { g.dropAbsent(s, m) }
	g.members = append(g.members, m)
	g.byID[m.id] = m
	if m.instanceID != nil {
		g.byInstance[*m.instanceID] = m
	}
	g.tally(m, +1)
	if g.leader == nil {
		g.leader = m
	}
}

// remove takes a member out of the group, and answers what it has parked.
func (g *Group) remove(s *step.Step, m *member, reason string) {
	s.Log("member removed from group", "group", g.id, "member", m.id, "reason", reason)
	g.answerJoin(s, m, JoinError(errcode.UnknownMemberID, ""))
	m.answerSync(s, SyncError(errcode.UnknownMemberID))
	g.forget(m)
}

func (g *Group) forget(m *member) {
	g.environment.Timers.Stop(&m.session)
	g.environment.Timers.Stop(&m.absence)
	g.setUnsynced(m, false)
	g.tally(m, -1)
	index := slices.Index(g.members, m)
	g.members = slices.Delete(g.members, index, index+1)
	delete(g.byID, m.id)
	if m.instanceID != nil {
		delete(g.byInstance, *m.instanceID)
	}
	if g.leader == m {
		g.leader = nil
		if len(g.members) > 0 {
			g.leader = g.members[0]
		}
	}
}

// tally adds a member to the group's summaries, or with sign -1 takes it out.
func (g *Group) tally(m *member, sign int) {
	g.heldBytes += sign * m.sizeBytes()
	for _, protocol := range m.protocols {
		if g.supporters[protocol.Name] += sign; g.supporters[protocol.Name] == 0 {
			delete(g.supporters, protocol.Name)
		}
	}
}

func (g *Group) setUnsynced(m *member, unsynced bool) {
	switch {
	case unsynced && !m.unsynced:
		g.unsynced++
	case !unsynced && m.unsynced:
		g.unsynced--
	}
	m.unsynced = unsynced
}

func (g *Group) leaderID() string {
	if g.leader == nil {
		return ""
	}
	return g.leader.id
}

func (g *Group) setTimer(s *step.Step, timer *step.Timer, delay time.Duration) {
	g.environment.Timers.Set(timer, s.Now.Monotonic.Add(delay))
}

func milliseconds(count int32) time.Duration { return time.Duration(count) * time.Millisecond }
