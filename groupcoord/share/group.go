// Package share implements the membership of share groups (KIP-932): who is in a group, and
// which partitions each member reads. Delivering records is the job of broker/share. It is
// internal to Minnow and may change in any release.
//
// Members may read the same partition, so nothing has to be revoked. A member gets its new
// target assignment with its next heartbeat.
//
// Stored state changes only in Apply. A group belongs to one machine, and is not safe for
// concurrent use.
package share

import (
	"maps"
	"slices"
	"strings"

	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/minnow/minnow/groupcoord/internal/assign"
	"github.com/minnow/minnow/groupcoord/internal/plan"
	"github.com/minnow/minnow/groupcoord/internal/step"
	"github.com/minnow/minnow/internal/config"
	"github.com/minnow/minnow/protocol/errcode"
)

// Environment is what the groups of one machine share.
type Environment struct {
	MaxSize int
	Timers  *step.Timers
	Topics  assign.Catalog
	Timings func(group string) config.GroupTimings

	topicChanges plan.TopicChanges
}

// TopicsChanged reports that topics were created, deleted or given more partitions. Each group
// checks its subscribed topics on its next heartbeat.
func (e *Environment) TopicsChanged() { e.topicChanges.TopicsChanged() }

// Group is one share group.
type Group struct {
	environment *Environment
	id          string

	plan    *plan.Plan
	members map[string]*member
}

type member struct {
	id string
	subscription
	progress
	session    step.Timer
	connection step.MemberConnection
}

type subscription struct {
	rackID, clientID, clientHost string
	// topics is sorted, and has each name once.
	topics []string
}

type progress struct {
	epoch, previousEpoch int32
	assigned             assign.Set
}

// New returns a group without members.
func New(environment *Environment, id string) *Group {
	return &Group{
		environment: environment, id: id, plan: plan.New(id, planFormat(), environment.Topics, &environment.topicChanges),
		members: make(map[string]*member),
	}
}

// IsEmpty reports whether the group has no members.
func (g *Group) IsEmpty() bool { return len(g.members) == 0 }

// CanExpire returns false. A share group's delivery state is stored in another topic, and is
// removed only when the group is explicitly deleted.
func (g *Group) CanExpire() bool { return false }

// Resume starts the sessions of a group that has just been loaded.
func (g *Group) Resume(s *step.Step) {
	for _, m := range g.sortedMembers() {
		g.renewSession(s, m)
	}
}

// Close stops the timers of a group that is being deleted.
func (g *Group) Close() {
	for _, m := range g.members {
		g.environment.Timers.Stop(&m.session)
	}
}

func (g *Group) renewSession(s *step.Step, m *member) {
	g.environment.Timers.SetAfter(s, &m.session, g.environment.Timings(g.id).SessionTimeout)
}

func (g *Group) sortedMembers() []*member {
	return slices.SortedFunc(maps.Values(g.members), func(a, b *member) int { return strings.Compare(a.id, b.id) })
}

// ValidateOffsetCommit refuses: a share group has no committed offsets.
func (g *Group) ValidateOffsetCommit(*step.Step, step.Commit) int16 { return errcode.GroupIDNotFound }

// ValidateOffsetFetch allows the fetch, which finds no offsets.
func (g *Group) ValidateOffsetFetch(*string, int32) int16 { return errcode.None }

// ValidateOffsetDelete refuses: a share group has no committed offsets.
func (g *Group) ValidateOffsetDelete() int16 { return errcode.GroupIDNotFound }

// IsSubscribed returns false, because a share group does not use committed offsets.
func (g *Group) IsSubscribed(string) bool { return false }

// RetentionStart counts retention from the commit.
func (g *Group) RetentionStart(_ string, commitMillis int64) (startMillis int64, running bool) {
	return commitMillis, true
}

func (g *Group) state() string {
	if g.IsEmpty() {
		return "Empty"
	}
	return "Stable"
}

// List returns the group's entry in a ListGroups response.
func (g *Group) List() kmsg.ListGroupsResponseGroup {
	return kmsg.ListGroupsResponseGroup{Group: g.id, ProtocolType: "share", GroupState: g.state(), GroupType: "share"}
}

// Describe returns the group's entry in a ShareGroupDescribe response.
func (g *Group) Describe() kmsg.ShareGroupDescribeResponseGroup {
	described := kmsg.NewShareGroupDescribeResponseGroup()
	described.GroupID, described.GroupState, described.Assignor = g.id, g.state(), "simple"
	described.GroupEpoch, described.AssignmentEpoch = g.plan.Epoch, g.plan.AssignmentEpoch
	for _, m := range g.sortedMembers() {
		entry := kmsg.ShareGroupDescribeResponseGroupMember{
			MemberID: m.id, MemberEpoch: m.epoch, ClientID: m.clientID, ClientHost: m.clientHost, SubscribedTopicNames: m.topics,
		}
		if m.rackID != "" {
			entry.RackID = new(m.rackID)
		}
		for id, indexes := range m.assigned.ByTopic() {
			if name := g.environment.Topics.Name(id); name != "" {
				entry.Assignment.TopicPartitions = append(entry.Assignment.TopicPartitions,
					kmsg.ShareGroupDescribeResponseGroupMemberAssignmentTopicPartition{TopicID: id, Topic: name, Partitions: indexes})
			}
		}
		described.Members = append(described.Members, entry)
	}
	return described
}
