package consumer

import (
	"bytes"
	"slices"
	"time"

	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/minnow/minnow/groupcoord/internal/assign"
	"github.com/minnow/minnow/groupcoord/internal/step"
	"github.com/minnow/minnow/protocol"
	"github.com/minnow/minnow/protocol/errcode"
)

// The member epochs that are requests in themselves.
const (
	joinEpoch  = 0
	leaveEpoch = -1
	// awayEpoch is that of a static member that has left and means to return.
	awayEpoch = -2
)

type member struct {
	id string
	subscription
	progress

	session  step.Timer
	presence step.Presence
	// rebalance runs while the member must revoke partitions or, if it is a classic
	// one, join again. sync runs between a classic member's join and its sync.
	rebalance, sync step.Timer
}

// subscription is what a member says of itself. Its slices are never modified.
type subscription struct {
	profile
	// topics is sorted, and has each name once.
	topics []string
	// protocols are those of a classic member, the favourite first.
	protocols []kmsg.JoinGroupRequestProtocol
}

// profile is the comparable part of a subscription. Empty strings stand for none.
type profile struct {
	instanceID, rackID   string
	clientID, clientHost string
	regex, assignor      string
	rebalanceMillis      int32
	isClassic            bool
	// sessionMillis is a classic member's own session timeout.
	sessionMillis int32
}

func (s *subscription) equal(other *subscription) bool {
	return s.profile == other.profile && slices.Equal(s.topics, other.topics) &&
		slices.EqualFunc(s.protocols, other.protocols, func(a, b kmsg.JoinGroupRequestProtocol) bool {
			return a.Name == b.Name && bytes.Equal(a.Metadata, b.Metadata)
		})
}

// memberState has the values of Kafka's records.
type memberState int8

const (
	stable memberState = iota
	// unrevoked is a member that must give up partitions before it can go on.
	unrevoked
	// unreleased is a member that waits for partitions which others still own.
	unreleased
)

// progress is how far a member is on the way to its target. Its sets and its map
// are never modified.
type progress struct {
	epoch, previousEpoch int32
	state                memberState
	assigned, revoking   assign.Set
	// heldSince has the epoch in which each of those partitions was assigned.
	heldSince map[protocol.TopicIDPartition]int32
}

func newProgress() progress { return progress{previousEpoch: -1} }

func (p *progress) equal(other *progress) bool {
	return p.epoch == other.epoch && p.previousEpoch == other.previousEpoch && p.state == other.state &&
		slices.Equal(p.assigned, other.assigned) && slices.Equal(p.revoking, other.revoking)
}

func (p *progress) isReconciled(assignmentEpoch int32) bool {
	return p.state == stable && p.epoch == assignmentEpoch
}

// identify finds the member behind a request: by instance id, if it has one.
func (g *Group) identify(memberID string, instanceID *string) (*member, error) {
	if instanceID == nil {
		if m := g.members[memberID]; m != nil {
			return m, nil
		}
		return nil, errcode.New(errcode.UnknownMemberID, "%s is not a member of group %s", memberID, g.id)
	}
	switch m := g.byInstance[*instanceID]; {
	case m == nil:
		return nil, errcode.New(errcode.UnknownMemberID, "no member of group %s has the instance id %s", g.id, *instanceID)
	case m.id != memberID:
		return nil, errcode.New(errcode.FencedInstanceID, "the instance id %s now belongs to member %s", *instanceID, m.id)
	default:
		return m, nil
	}
}

func (g *Group) checkSize(memberID string, instanceID *string) error {
	if len(g.members) < g.environment.MaxSize || g.members[memberID] != nil || instanceID != nil && g.byInstance[*instanceID] != nil {
		return nil
	}
	return errcode.New(errcode.GroupMaxSizeReached, "group %s has the %d members that group.consumer.max.size allows", g.id, len(g.members))
}

func (g *Group) newMember(id string) *member {
	m := &member{id: id, progress: newProgress()}
	m.rebalanceMillis = -1
	for timer, reason := range map[*step.Timer]string{
		&m.session:   "its session timed out",
		&m.rebalance: "it did not follow a new assignment within its rebalance timeout",
		&m.sync:      "it did not sync within its rebalance timeout",
	} {
		timer.Fire = func(s *step.Step) {
			// Applying the removal stops the timer. If it is refused, this tries again.
			g.environment.Timers.Set(timer, s.Now.Monotonic.Add(retryDelay))
			g.remove(s, reason, m)
		}
	}
	return m
}

func (g *Group) stopTimers(m *member) {
	for _, timer := range []*step.Timer{&m.session, &m.rebalance, &m.sync} {
		g.environment.Timers.Stop(timer)
	}
}

func (g *Group) renewSession(s *step.Step, m *member) {
	g.environment.Timers.Set(&m.session, s.Now.Monotonic.Add(g.sessionTimeout(m)))
}

func (g *Group) sessionTimeout(m *member) time.Duration {
	if m.isClassic {
		return time.Duration(m.sessionMillis) * time.Millisecond
	}
	return g.environment.Timings(g.id).SessionTimeout
}

func (g *Group) startRebalanceTimeout(s *step.Step, m *member, timer *step.Timer) {
	g.environment.Timers.Set(timer, s.Now.Monotonic.Add(time.Duration(m.rebalanceMillis)*time.Millisecond))
}

// watchRevocation gives a member whose progress has changed its time to revoke.
func (g *Group) watchRevocation(s *step.Step, m *member) {
	if m.state == unrevoked && m.epoch != awayEpoch {
		g.startRebalanceTimeout(s, m, &m.rebalance)
	} else {
		g.environment.Timers.Stop(&m.rebalance)
	}
}

func optional(text string) *string {
	if text == "" {
		return nil
	}
	return &text
}

// update sets a field from a request, in which null means unchanged.
func update(field *string, value *string) {
	if value != nil {
		*field = *value
	}
}
