// Package classic implements Kafka's classic group protocol: the members join, their leader
// computes the assignment, and the coordinator hands it out. It corresponds to Kafka's
// ClassicGroup. It is internal to Minnow and may change in any release.
//
//	Empty ──join──▶ PreparingRebalance ──all joined, or timeout──▶ CompletingRebalance
//	  ▲               │   ▲      ▲                                    │        │
//	  └──none is left─┘   │      └──────a member comes or goes────────┘   the leader syncs
//	                      └─────────────a member comes or goes──────── Stable ◀┘
//
// A group's record is written only when the group becomes Stable or Empty, and only Apply
// makes a group Stable. A rebalance in progress is soft state. After a reload the group is
// back in its last recorded generation, and members of a later generation must join again.
// One rebalance is recorded: the one after a downgrade from the consumer protocol, which no
// member would start. Its record has members but no leader.
//
// JoinGroup and SyncGroup requests are parked, which means held without a reply, until their
// phase ends. Each is answered exactly once, at the latest when its member is removed.
// Subscriptions and assignments are opaque bytes that are never modified once stored, so
// responses may share them.
//
// A group belongs to one machine, and is not safe for concurrent use.
package classic

import (
	"slices"
	"time"

	"github.com/minnow/minnow/groupcoord/internal/step"
	"github.com/minnow/minnow/protocol/errcode"
)

// Config holds the broker's settings for classic groups.
type Config struct {
	// InitialRebalanceDelay is how long a group that was empty waits for more members
	// (KIP-134).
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
	// stateMillis is when the group last became Stable or Empty, on the data
	// clock, or -1 if its record does not say.
	stateMillis  int64
	generation   int32
	protocolType string
	// protocol is the one chosen for this generation, and nil while there is none.
	protocol *string
	leader   *member
	// needsRebalance is set if the group's record has members but no leader.
	needsRebalance bool
	// subscribed holds the topics of this generation, and is nil if they are unknown.
	subscribed map[string]bool

	// members is in order of arrival, which is the order of every output.
	members    []*member
	byID       map[string]*member
	byInstance map[string]*member
	// pending holds the member ids that were returned with MEMBER_ID_REQUIRED and not yet used
	// (KIP-394).
	pending map[string]*step.Timer

	// These totals over the members save a join from visiting every member. protocolCounts is
	// the number of members that support each protocol, heldBytes their size, joining the
	// number with a parked JoinGroup, and unsynced the number that have not sent SyncGroup.
	protocolCounts map[string]int
	heldBytes      int
	joining        int
	unsynced       int

	// phase is the timeout of the join phase, and then of the sync phase.
	phase step.Timer
	// phaseBegan is when the latest phase began, or when the group was loaded.
	phaseBegan time.Time
	// initial is set while a group that was Empty waits for more members.
	initial *initialDelay
}

// New returns an Empty group.
func New(environment *Environment, id string) *Group {
	g := &Group{environment: environment, id: id, state: empty, stateMillis: -1}
	g.phase.Fire = g.endPhase
	return g
}

// IsEmpty reports whether the group is in the state Empty.
func (g *Group) IsEmpty() bool { return g.state == empty }

// CanExpire reports whether the group is Empty, and nobody is about to join it.
func (g *Group) CanExpire() bool { return g.state == empty && len(g.pending) == 0 }

// Close stops the timers of a group that is being deleted.
func (g *Group) Close() {
	timers := g.environment.Timers
	timers.Stop(&g.phase)
	for _, m := range g.members {
		timers.Stop(&m.session)
		timers.Stop(&m.reconnect)
	}
	for _, timer := range g.pending {
		timers.Stop(timer)
	}
}

// identify returns the member that sent a request, or an error code. A static member is looked
// up by its instance id (KIP-345).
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

// identifyCurrent is identify, but also checks the request's generation.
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
		g.protocolCounts = make(map[string]int)
	}
	m.session.Fire = func(s *step.Step) { g.expireSession(s, m) }
	m.reconnect.Fire = func(s *step.Step) { g.removeDisconnected(s, m) }
	g.members = append(g.members, m)
	g.byID[m.id] = m
	if m.instanceID != nil {
		g.byInstance[*m.instanceID] = m
	}
	g.countMember(m, +1)
	if g.leader == nil {
		g.leader = m
	}
}

// remove removes a member, and fails its parked requests.
func (g *Group) remove(s *step.Step, m *member, reason string) {
	s.Log("member removed from group", "group", g.id, "member", m.id, "reason", reason)
	g.answerJoin(s, m, JoinError(errcode.UnknownMemberID, ""))
	m.answerSync(s, SyncError(errcode.UnknownMemberID))
	g.forget(m)
}

func (g *Group) forget(m *member) {
	g.environment.Timers.Stop(&m.session)
	g.environment.Timers.Stop(&m.reconnect)
	g.setUnsynced(m, false)
	g.countMember(m, -1)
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

// countMember adds a member to the group's totals, or subtracts it if sign is -1.
func (g *Group) countMember(m *member, sign int) {
	g.heldBytes += sign * m.sizeBytes()
	for _, protocol := range m.protocols {
		g.protocolCounts[protocol.Name] += sign
		if g.protocolCounts[protocol.Name] == 0 {
			delete(g.protocolCounts, protocol.Name)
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

func milliseconds(count int32) time.Duration { return time.Duration(count) * time.Millisecond }
