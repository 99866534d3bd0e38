package share

import (
	"iter"
	"maps"
	"slices"
	"strings"

	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/minnow/minnow/groupcoord/internal/assign"
	"github.com/minnow/minnow/groupcoord/internal/codec"
	"github.com/minnow/minnow/groupcoord/internal/step"
	"github.com/minnow/minnow/internal/coord"
	"github.com/minnow/minnow/protocol/errcode"
)

// The special member epochs with which a heartbeat joins or leaves the group.
const (
	joinEpoch  = 0
	leaveEpoch = -1
)

// Validate checks the parts of a heartbeat that do not depend on the group's state.
func Validate(request *kmsg.ShareGroupHeartbeatRequest) error {
	ids := []string{request.MemberID, request.GroupID}
	if request.RackID != nil {
		ids = append(ids, *request.RackID)
	}
	isTooLong := func(text string) bool { return len(text) > codec.MaxStringBytes }
	switch {
	case slices.ContainsFunc(ids, func(id string) bool { return strings.TrimSpace(id) == "" }):
		return errcode.New(errcode.InvalidRequest, "the member id, the group id or the rack id is empty")
	case request.MemberEpoch == joinEpoch && len(request.SubscribedTopicNames) == 0:
		return errcode.New(errcode.InvalidRequest, "a member that joins must give its topics")
	case request.MemberEpoch < leaveEpoch:
		return errcode.New(errcode.InvalidRequest, "the member epoch is below -1")
	case slices.ContainsFunc(ids, isTooLong) || slices.ContainsFunc(request.SubscribedTopicNames, isTooLong):
		return errcode.New(errcode.InvalidRequest, "an id or a topic name is longer than 32,767 bytes")
	}
	return nil
}

// Heartbeat handles a heartbeat that has passed Validate. If it returns an error, it has
// written nothing.
func (g *Group) Heartbeat(s *step.Step, client coord.Client, request *kmsg.ShareGroupHeartbeatRequest) (*kmsg.ShareGroupHeartbeatResponse, error) {
	stored := g.members[request.MemberID]
	if err := g.checkMember(stored, request); err != nil {
		return nil, err
	}
	response := &kmsg.ShareGroupHeartbeatResponse{MemberID: &request.MemberID, MemberEpoch: leaveEpoch}
	if request.MemberEpoch == leaveEpoch {
		g.remove(s, stored, "it left")
		return response, nil
	}
	before := stored
	if stored == nil {
		before = &member{id: request.MemberID, progress: progress{previousEpoch: -1}}
		s.Log("member joined group", "group", g.id, "member", request.MemberID, "client", client.ClientID)
	}
	next := g.subscribe(s, before, client, request)
	g.reconcile(s, before, next)
	s.Then(func() {
		g.members[next.id].connection.Update(s)
		g.renewSession(s, g.members[next.id])
	})

	response.MemberEpoch, response.HeartbeatIntervalMillis = next.epoch, int32(g.environment.Timings(g.id).HeartbeatInterval.Milliseconds())
	// A member sends its topics again after an error or a timeout, so it may have missed its
	// assignment.
	if request.SubscribedTopicNames != nil || !slices.Equal(next.assigned, before.assigned) {
		response.Assignment = &kmsg.ShareGroupHeartbeatResponseAssignment{}
		for topic, indexes := range next.assigned.ByTopic() {
			response.Assignment.TopicPartitions = append(response.Assignment.TopicPartitions,
				kmsg.ShareGroupHeartbeatResponseAssignmentTopicPartition{TopicID: topic, Partitions: indexes})
		}
	}
	return response, nil
}

func (g *Group) checkMember(stored *member, request *kmsg.ShareGroupHeartbeatRequest) error {
	switch epoch := request.MemberEpoch; {
	case stored == nil && epoch != leaveEpoch && len(g.members) >= g.environment.MaxSize:
		return errcode.New(errcode.GroupMaxSizeReached, "group %s has the %d members that group.share.max.size allows", g.id, len(g.members))
	case stored == nil && epoch != joinEpoch:
		return errcode.New(errcode.UnknownMemberID, "%s is not a member of group %s", request.MemberID, g.id)
	case epoch > joinEpoch && epoch != stored.epoch && epoch != stored.previousEpoch:
		return errcode.New(errcode.FencedMemberEpoch, "the member's epoch is %d, not %d: it must join again", stored.epoch, epoch)
	}
	return nil
}

// subscribe returns a copy of a member with a heartbeat's fields applied, and writes the
// subscription if it changed. A null field means that the value has not changed.
func (g *Group) subscribe(s *step.Step, before *member, client coord.Client, request *kmsg.ShareGroupHeartbeatRequest) *member {
	next := &member{id: before.id, subscription: before.subscription, progress: before.progress}
	next.clientID, next.clientHost = client.ClientID, client.Host
	if request.RackID != nil {
		next.rackID = *request.RackID
	}
	if request.SubscribedTopicNames != nil {
		next.topics = assign.SortedNames(request.SubscribedTopicNames)
	}
	if next.rackID != before.rackID || next.clientID != before.clientID || next.clientHost != before.clientHost || !slices.Equal(next.topics, before.topics) {
		g.writeSubscription(s, next)
	}
	return next
}

// reconcile updates the group epoch, then the target assignment, and then the member's
// assignment.
func (g *Group) reconcile(s *step.Step, before, next *member) {
	topicsChanged, epoch := !slices.Equal(next.topics, before.topics), g.plan.Epoch
	if topicsChanged || g.plan.TopicsMayHaveChanged() {
		epoch = g.plan.AdvanceEpoch(s, topicsOf(append(g.membersBut(next.id), next)), topicsChanged)
	}
	target, assignmentEpoch := g.plan.Targets[next.id], g.plan.AssignmentEpoch
	if g.plan.IsAssignmentDue(s, epoch, g.environment.Timings(g.id).AssignmentInterval) {
		target, assignmentEpoch = g.advanceTarget(s, next, epoch), epoch
	}
	if next.epoch == assignmentEpoch && !topicsChanged {
		return
	}
	if next.epoch != assignmentEpoch {
		next.previousEpoch, next.epoch = next.epoch, assignmentEpoch
	}
	next.assigned = target.OfTopics(g.environment.Topics, next.topics)
	g.writeProgress(s, next)
}

func (g *Group) membersBut(id string) []*member {
	return slices.DeleteFunc(g.sortedMembers(), func(m *member) bool { return m.id == id })
}

// topicsOf yields each topic that any of the members names.
func topicsOf(members []*member) iter.Seq[string] {
	topics := make(map[string]bool)
	for _, m := range members {
		for _, name := range m.topics {
			topics[name] = true
		}
	}
	return maps.Keys(topics)
}

// advanceTarget computes and writes the target assignment for an epoch, and returns next's
// partitions.
func (g *Group) advanceTarget(s *step.Step, next *member, epoch int32) assign.Set {
	var members []assign.Member
	for _, m := range append(g.membersBut(next.id), next) {
		members = append(members, assign.Member{ID: m.id, Topics: m.topics, Current: g.plan.Targets[m.id]})
	}
	targets := assign.Shared(g.environment.Topics, members)
	g.plan.WriteAssignment(s, epoch, members, targets)
	s.Log("group has a new assignment", "group", g.id, "epoch", epoch, "members", len(members))
	return targets[len(targets)-1]
}

func (g *Group) remove(s *step.Step, m *member, reason string) {
	s.Log("member removed from group", "group", g.id, "member", m.id, "reason", reason)
	g.plan.WriteMemberTombstones(s, m.id)
	g.plan.AdvanceEpochAfterRemoval(s, topicsOf(g.membersBut(m.id)), len(g.members) == 1)
}
