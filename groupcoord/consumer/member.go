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

// The special member epochs with which a heartbeat joins or leaves the group.
const (
	joinEpoch  = 0
	leaveEpoch = -1
	// staticLeaveEpoch marks a static member that has left and intends to return.
	staticLeaveEpoch = -2
)

type member struct {
	id string
	subscription
	progress

	session    step.Timer
	connection step.MemberConnection
	// rebalance runs while the member must revoke partitions or, if it is a classic
	// one, join again. sync runs between a classic member's join and its sync.
	rebalance, sync step.Timer
}

// subscription is everything that a member reports about itself. Its slices are never modified.
type subscription struct {
	memberInfo
	// topics is sorted, and has each name once.
	topics []string
	// protocols is a classic member's protocols, in order of preference.
	protocols []kmsg.JoinGroupRequestProtocol
}

// memberInfo is the part of a subscription that can be compared with ==. An empty string means
// null.
type memberInfo struct {
	instanceID, rackID   string
	clientID, clientHost string
	regex, assignor      string
	rebalanceMillis      int32
	isClassic            bool
	// sessionMillis is a classic member's own session timeout.
	sessionMillis int32
}

func (s *subscription) equal(other *subscription) bool {
	return s.memberInfo == other.memberInfo && slices.Equal(s.topics, other.topics) &&
		slices.EqualFunc(s.protocols, other.protocols, func(a, b kmsg.JoinGroupRequestProtocol) bool {
			return a.Name == b.Name && bytes.Equal(a.Metadata, b.Metadata)
		})
}

// memberState is a member's reconciliation state, numbered as in Kafka's records.
type memberState int8

const (
	stable memberState = iota
	// unrevoked means that the member must revoke partitions before it can reach the assignment
	// epoch.
	unrevoked
	// unreleased means that the member is waiting for partitions that other members still own.
	unreleased
)

// progress is a member's progress toward its target. Kafka calls it the member's current
// assignment. Its sets and its map are never modified.
type progress struct {
	epoch, previousEpoch int32
	state                memberState
	assigned, revoking   assign.Set
	// assignedEpochs holds the epoch in which each assigned or revoking partition was assigned.
	assignedEpochs map[protocol.TopicIDPartition]int32
}

func newProgress() progress { return progress{previousEpoch: -1} }

func (p *progress) equal(other *progress) bool {
	return p.epoch == other.epoch && p.previousEpoch == other.previousEpoch && p.state == other.state &&
		slices.Equal(p.assigned, other.assigned) && slices.Equal(p.revoking, other.revoking)
}

func (p *progress) isReconciled(assignmentEpoch int32) bool {
	return p.state == stable && p.epoch == assignmentEpoch
}

// identify returns the member that sent a request. A static member is looked up by its instance
// id.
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
		g.environment.Timers.RetryUntilStopped(timer, func(s *step.Step) { g.remove(s, reason, m) })
	}
	return m
}

func (g *Group) stopTimers(m *member) {
	for _, timer := range []*step.Timer{&m.session, &m.rebalance, &m.sync} {
		g.environment.Timers.Stop(timer)
	}
}

func (g *Group) renewSession(s *step.Step, m *member) {
	g.environment.Timers.SetAfter(s, &m.session, g.sessionTimeout(m))
}

func (g *Group) sessionTimeout(m *member) time.Duration {
	if m.isClassic {
		return time.Duration(m.sessionMillis) * time.Millisecond
	}
	return g.environment.Timings(g.id).SessionTimeout
}

func (g *Group) startRebalanceTimeout(s *step.Step, m *member, timer *step.Timer) {
	g.environment.Timers.SetAfter(s, timer, time.Duration(m.rebalanceMillis)*time.Millisecond)
}

// updateRevocationTimer starts the rebalance timeout if the member must revoke partitions, and
// otherwise stops it.
func (g *Group) updateRevocationTimer(s *step.Step, m *member) {
	if m.state == unrevoked && m.epoch != staticLeaveEpoch {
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
