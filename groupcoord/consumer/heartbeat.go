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

// Validate refuses a heartbeat that is wrong whatever the state of its group.
func (c *Config) Validate(request *kmsg.ConsumerGroupHeartbeatRequest) error {
	if fault := faultOf(request); fault != "" {
		return errcode.New(errcode.InvalidRequest, "%s", fault)
	}
	if name := request.ServerAssignor; name != nil && !slices.Contains(c.Assignors, *name) {
		return errcode.New(errcode.UnsupportedAssignor, "there is no assignor %s: choose from %s", *name, strings.Join(c.Assignors, ", "))
	}
	return nil
}

func faultOf(request *kmsg.ConsumerGroupHeartbeatRequest) string {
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
	case epoch == awayEpoch && request.InstanceID == nil:
		return "only a member with an instance id may leave with epoch -2"
	case epoch < awayEpoch:
		return "the member epoch is below -2"
	case slices.ContainsFunc([]*string{&request.Group, &request.MemberID, request.InstanceID, request.RackID, request.SubscribedTopicRegex}, isTooLong),
		slices.ContainsFunc(request.SubscribedTopicNames, func(name string) bool { return isTooLong(&name) }):
		return "an id, a topic name or the regular expression is longer than 32,767 bytes"
	}
	return ""
}

// ConsumerHeartbeat handles a valid heartbeat. After an error it has written nothing.
func (g *Group) ConsumerHeartbeat(
	s *step.Step, caller coord.Client, request *kmsg.ConsumerGroupHeartbeatRequest,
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
	c.takeOver(caller, request)
	if c.regex != c.before.regex {
		if _, err := compileRegex(c.regex); err != nil {
			return nil, errcode.New(errcode.InvalidRegularExpression, "%v", err)
		}
	}
	assignedBefore := c.assigned
	g.carryOut(s, c, owned)
	if caller.Authorizer != nil && c.regex != "" {
		s.Then(func() { g.noteSight(s, c.id, caller.Authorizer) })
	}

	response := &kmsg.ConsumerGroupHeartbeatResponse{
		MemberID: &c.id, MemberEpoch: c.epoch, HeartbeatIntervalMillis: int32(g.environment.Timings(g.id).HeartbeatInterval.Milliseconds()),
	}
	// A member that says everything anew may have missed a response.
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

// ownedPartitions returns nil if the member does not say what it owns.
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

// beginHeartbeat finds out whom a heartbeat is from.
func (g *Group) beginHeartbeat(request *kmsg.ConsumerGroupHeartbeatRequest, owned *assign.Set) (*change, error) {
	if request.MemberEpoch != joinEpoch {
		m, err := g.identify(request.MemberID, request.InstanceID)
		if err != nil {
			return nil, err
		}
		// A member is one epoch behind if it missed a response. That is safe unless
		// it owns what it has since been relieved of.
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
	// A member finds itself here if it was fenced, or missed the response to its join.
	if predecessor != nil && predecessor.id != memberID && predecessor.epoch != awayEpoch && !predecessor.isClassic {
		return nil, errcode.New(errcode.UnreleasedInstanceID, "the instance id %s is in use by member %s", *request.InstanceID, predecessor.id)
	}
	return g.beginChange(memberID, predecessor), nil
}

// takeOver applies a heartbeat's fields, of which null ones are unchanged.
func (c *change) takeOver(caller coord.Client, request *kmsg.ConsumerGroupHeartbeatRequest) {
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
	c.clientID, c.clientHost = caller.ClientID, caller.Host
	c.isClassic, c.sessionMillis, c.protocols = false, 0, nil
}
