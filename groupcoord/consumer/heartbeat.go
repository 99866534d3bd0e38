package consumer

import (
	"slices"
	"strings"

	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/minnow/minnow/groupcoord/internal/assign"
	"github.com/minnow/minnow/groupcoord/internal/codec"
	"github.com/minnow/minnow/groupcoord/internal/step"
	"github.com/minnow/minnow/internal/coord"
	"github.com/minnow/minnow/protocol"
	"github.com/minnow/minnow/protocol/errcode"
)

// Validate checks the parts of a heartbeat that do not depend on the group's state.
func (c *Config) Validate(request *kmsg.ConsumerGroupHeartbeatRequest) error {
	if problem := validationProblem(request); problem != "" {
		return errcode.New(errcode.InvalidRequest, "%s", problem)
	}
	if name := request.ServerAssignor; name != nil && !slices.Contains(c.Assignors, *name) {
		return errcode.New(errcode.UnsupportedAssignor, "there is no assignor %s: choose from %s", *name, strings.Join(c.Assignors, ", "))
	}
	return nil
}

func validationProblem(request *kmsg.ConsumerGroupHeartbeatRequest) string {
	isBlank := func(text *string) bool { return text != nil && strings.TrimSpace(*text) == "" }
	isTooLong := func(text *string) bool { return text != nil && len(*text) > codec.MaxStringBytes }
	epoch := request.MemberEpoch
	switch {
	case isBlank(&request.MemberID) && (request.Version >= 1 || epoch > joinEpoch || epoch == leaveEpoch):
		return "the member id is empty"
	case isBlank(&request.Group):
		return "the group id is empty"
	case isBlank(request.InstanceID) || isBlank(request.RackID):
		return "an instance id or a rack id may be null, but not empty"
	case epoch == joinEpoch && request.RebalanceTimeoutMillis == -1:
		return "a member that joins must give its rebalance timeout"
	case epoch == joinEpoch && (request.Topics == nil || len(request.Topics) > 0):
		return "a member that joins must give an empty list of partitions"
	case epoch == joinEpoch && request.SubscribedTopicNames == nil && request.SubscribedTopicRegex == nil:
		return "a member that joins must give its topics or a regular expression"
	case epoch == staticLeaveEpoch && request.InstanceID == nil:
		return "only a member with an instance id may leave with epoch -2"
	case epoch < staticLeaveEpoch:
		return "the member epoch is below -2"
	case slices.ContainsFunc([]*string{&request.Group, &request.MemberID, request.InstanceID, request.RackID, request.SubscribedTopicRegex}, isTooLong),
		slices.ContainsFunc(request.SubscribedTopicNames, func(name string) bool { return isTooLong(&name) }):
		return "an id, a topic name or the regular expression is longer than 32,767 bytes"
	}
	return ""
}

// ConsumerHeartbeat handles a heartbeat that has passed Validate. If it returns an error, it
// has written nothing.
func (g *Group) ConsumerHeartbeat(
	s *step.Step, client coord.Client, request *kmsg.ConsumerGroupHeartbeatRequest,
) (*kmsg.ConsumerGroupHeartbeatResponse, error) {
	if request.MemberEpoch < joinEpoch {
		return g.consumerLeave(s, request)
	}
	if err := g.checkSize(request.MemberID, request.InstanceID); err != nil {
		return nil, err
	}
	owned := ownedPartitions(request.Topics)
	c, err := g.beginHeartbeat(request, owned)
	if err != nil {
		return nil, err
	}
	c.applyRequest(client, request)
	if c.regex != c.before.regex {
		if _, err := compileRegex(c.regex); err != nil {
			return nil, errcode.New(errcode.InvalidRegularExpression, "%v", err)
		}
	}
	assignedBefore := c.assigned
	g.writeChange(s, c, owned)
	if client.Authorizer != nil && c.regex != "" {
		s.Then(func() { g.setAuthorizer(s, c.id, client.Authorizer) })
	}

	response := &kmsg.ConsumerGroupHeartbeatResponse{
		MemberID: &c.id, MemberEpoch: c.epoch, HeartbeatIntervalMillis: int32(g.environment.Timings(g.id).HeartbeatInterval.Milliseconds()),
	}
	// A member sends all its fields again after an error or a timeout, so it may have missed
	// its assignment.
	isFull := request.RebalanceTimeoutMillis != -1 && request.Topics != nil &&
		(request.SubscribedTopicNames != nil || request.SubscribedTopicRegex != nil)
	if isFull || !slices.Equal(c.assigned, assignedBefore) {
		response.Assignment = &kmsg.ConsumerGroupHeartbeatResponseAssignment{}
		for topic, indexes := range c.assigned.ByTopic() {
			response.Assignment.Topics = append(response.Assignment.Topics,
				kmsg.ConsumerGroupHeartbeatResponseAssignmentTopic{TopicID: topic, Partitions: indexes})
		}
	}
	return response, nil
}

// ownedPartitions returns the partitions that a heartbeat lists as owned, or nil if that field
// is null.
func ownedPartitions(topics []kmsg.ConsumerGroupHeartbeatRequestTopic) *assign.Set {
	if topics == nil {
		return nil
	}
	var partitions []protocol.TopicIDPartition
	for _, topic := range topics {
		for _, index := range topic.Partitions {
			partitions = append(partitions, protocol.TopicIDPartition{TopicID: topic.TopicID, Partition: index})
		}
	}
	return new(assign.NewSet(partitions))
}

// beginHeartbeat identifies the sender of a heartbeat, and fences it if its epoch is wrong.
func (g *Group) beginHeartbeat(request *kmsg.ConsumerGroupHeartbeatRequest, owned *assign.Set) (*change, error) {
	if request.MemberEpoch != joinEpoch {
		m, err := g.identify(request.MemberID, request.InstanceID)
		if err != nil {
			return nil, err
		}
		// A member has its previous epoch if it missed a response. That is safe, unless it
		// still owns a partition that is no longer assigned to it.
		if request.MemberEpoch != m.epoch && (request.MemberEpoch > m.epoch || request.MemberEpoch != m.previousEpoch ||
			owned == nil || slices.ContainsFunc(*owned, func(p protocol.TopicIDPartition) bool { return !m.assigned.Has(p) })) {
			return nil, errcode.New(errcode.FencedMemberEpoch,
				"the member's epoch is %d, not %d: it must give up its partitions and join again", m.epoch, request.MemberEpoch)
		}
		return g.beginChange(m.id, nil), nil
	}
	memberID := request.MemberID
	if memberID == "" {
		memberID = g.environment.NewUUID()
	}
	var predecessor *member
	if request.InstanceID != nil {
		predecessor = g.byInstance[*request.InstanceID]
	}
	// The predecessor is the sender itself if the sender was fenced, or missed the response to
	// its join.
	if predecessor != nil && predecessor.id != memberID && predecessor.epoch != staticLeaveEpoch && !predecessor.isClassic {
		return nil, errcode.New(errcode.UnreleasedInstanceID, "the instance id %s is in use by member %s", *request.InstanceID, predecessor.id)
	}
	return g.beginChange(memberID, predecessor), nil
}

// applyRequest copies a heartbeat's fields. A null field means that the value has not changed.
func (c *change) applyRequest(client coord.Client, request *kmsg.ConsumerGroupHeartbeatRequest) {
	update(&c.instanceID, request.InstanceID)
	update(&c.rackID, request.RackID)
	update(&c.assignor, request.ServerAssignor)
	update(&c.regex, request.SubscribedTopicRegex)
	if request.RebalanceTimeoutMillis != -1 {
		c.rebalanceMillis = request.RebalanceTimeoutMillis
	}
	if request.SubscribedTopicNames != nil {
		c.topics = assign.SortedNames(request.SubscribedTopicNames)
	}
	c.clientID, c.clientHost = client.ClientID, client.Host
	c.isClassic, c.sessionMillis, c.protocols = false, 0, nil
}
