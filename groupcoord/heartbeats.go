package groupcoord

import (
	"context"

	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/minnow/minnow/groupcoord/consumer"
	"github.com/minnow/minnow/groupcoord/internal/step"
	"github.com/minnow/minnow/groupcoord/share"
	"github.com/minnow/minnow/internal/coord"
	"github.com/minnow/minnow/protocol/errcode"
)

// ConsumerGroupHeartbeat is the request with which a consumer group's member joins, reconciles
// its assignment and leaves (KIP-848).
func (s *Service) ConsumerGroupHeartbeat(
	ctx context.Context, client coord.Client, request *kmsg.ConsumerGroupHeartbeatRequest,
) (response *kmsg.ConsumerGroupHeartbeatResponse) {
	err := s.config.Consumer.Validate(request)
	if err == nil {
		response, err = callUntilAnswered(ctx, s, request.Group, client, (*machine).consumerHeartbeat, request)
	}
	if err != nil {
		return &kmsg.ConsumerGroupHeartbeatResponse{ErrorCode: codeFor(err), ErrorMessage: messageFor(err)}
	}
	return response
}

// consumerHeartbeat handles ConsumerGroupHeartbeat. A nil reply makes callUntilAnswered run the
// request again.
func (m *machine) consumerHeartbeat(
	s *step.Step, ticket coord.Ticket[*kmsg.ConsumerGroupHeartbeatResponse], client coord.Client, request *kmsg.ConsumerGroupHeartbeatRequest,
) {
	if found, ok := m.groups[request.Group].(*consumer.Group); ok && found.RemoveDisconnected(s, request.MemberID, request.MemberEpoch == 0) {
		s.Reply(ticket.With(nil))
		return
	}
	var response *kmsg.ConsumerGroupHeartbeatResponse
	former := m.classicGroup(request.Group)
	found, err := m.consumerGroupFor(s, request)
	if err == nil {
		response, err = found.ConsumerHeartbeat(s, client, request)
	}
	if err != nil {
		s.Discard()
		s.Reply(ticket.Fail(err))
		return
	}
	if former != nil {
		former.RejectParkedRequests(s)
	}
	reply := ticket.With(response)
	// A heartbeat that changes nothing need not wait for the commit.
	reply.Immediate = len(s.Records) == 0 && response.Assignment == nil && response.MemberEpoch == request.MemberEpoch
	s.Reply(reply)
}

// consumerGroupFor returns a heartbeat's group. For a joining member it creates the group if
// needed, or converts a classic group with that id. The new group is installed when the step's
// records are applied.
func (m *machine) consumerGroupFor(s *step.Step, request *kmsg.ConsumerGroupHeartbeatRequest) (*consumer.Group, error) {
	id := request.Group
	if found, ok := m.groups[id].(*consumer.Group); ok {
		return found, nil
	}
	former := m.classicGroup(id)
	if request.MemberEpoch != 0 || m.groups[id] != nil && former == nil {
		return nil, m.notFound(id, "consumer")
	}
	if former == nil && m.isFull() {
		return nil, errTooManyGroups
	}
	created := consumer.New(&m.consumer, id)
	m.newGroup = created
	if former == nil {
		return created, nil
	}
	former.WriteTombstone(s)
	if former.IsEmpty() {
		return created, nil
	}
	return created, created.Upgrade(s, former.Snapshot())
}

// ShareGroupHeartbeat is the request with which a share group's member joins, gets its
// partitions and leaves (KIP-932).
func (s *Service) ShareGroupHeartbeat(
	ctx context.Context, client coord.Client, request *kmsg.ShareGroupHeartbeatRequest,
) (response *kmsg.ShareGroupHeartbeatResponse) {
	err := share.Validate(request)
	if err == nil {
		response, err = callUntilAnswered(ctx, s, request.GroupID, client, (*machine).shareHeartbeat, request)
	}
	if err != nil {
		return &kmsg.ShareGroupHeartbeatResponse{ErrorCode: codeFor(err), ErrorMessage: messageFor(err)}
	}
	return response
}

// shareHeartbeat handles ShareGroupHeartbeat. A nil reply makes callUntilAnswered run the
// request again.
func (m *machine) shareHeartbeat(
	s *step.Step, ticket coord.Ticket[*kmsg.ShareGroupHeartbeatResponse], client coord.Client, request *kmsg.ShareGroupHeartbeatRequest,
) {
	if found, ok := m.groups[request.GroupID].(*share.Group); ok && request.MemberEpoch == 0 && found.RemoveDisconnected(s, request.MemberID) {
		s.Reply(ticket.With(nil))
		return
	}
	var response *kmsg.ShareGroupHeartbeatResponse
	found, err := m.shareGroupFor(request.GroupID, request.MemberEpoch == 0)
	if err == nil {
		response, err = found.Heartbeat(s, client, request)
	}
	if err != nil {
		s.Reply(ticket.Fail(err))
		return
	}
	reply := ticket.With(response)
	// A heartbeat that changes nothing need not wait for the commit.
	reply.Immediate = len(s.Records) == 0 && response.Assignment == nil && response.MemberEpoch == request.MemberEpoch
	s.Reply(reply)
}

// shareGroupFor returns a share group. If create is set it creates a missing one, which is
// installed when the step's records are applied.
func (m *machine) shareGroupFor(id string, create bool) (*share.Group, error) {
	switch found, ok := m.groups[id].(*share.Group); {
	case ok:
		return found, nil
	case !create || m.groups[id] != nil:
		return nil, m.notFound(id, "share")
	case m.isFull():
		return nil, errTooManyGroups
	}
	created := share.New(&m.share, id)
	m.newGroup = created
	return created, nil
}

// checkShareGroup holds the arguments of CheckShareGroup.
type checkShareGroup struct {
	group  string
	create bool
}

// CheckShareGroup reports whether a share group has no members, which it must before its
// offsets are changed. If create is set, it creates a missing group. An error is an
// *errcode.Error that can be returned to a client.
func (s *Service) CheckShareGroup(ctx context.Context, group string, create bool) (empty bool, err error) {
	if !isValidGroupID(group) {
		return false, &errcode.Error{Code: errcode.InvalidGroupID}
	}
	empty, err = call(ctx, s, s.partitionFor(group), (*machine).checkShareGroup, checkShareGroup{group, create})
	if code := codeFor(err); err != nil && messageFor(err) == nil {
		err = &errcode.Error{Code: code}
	}
	return empty, err
}

func (m *machine) checkShareGroup(s *step.Step, message checkShareGroup) (isEmpty bool, err error) {
	found, err := m.shareGroupFor(message.group, message.create)
	if err != nil {
		return false, err
	}
	if m.groups[message.group] == nil {
		found.WriteCreation(s)
	}
	return found.IsEmpty(), nil
}
