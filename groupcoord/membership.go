package groupcoord

import (
	"context"
	"slices"
	"time"

	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/minnow/minnow/groupcoord/classic"
	"github.com/minnow/minnow/groupcoord/consumer"
	"github.com/minnow/minnow/groupcoord/internal/step"
	"github.com/minnow/minnow/internal/coord"
	"github.com/minnow/minnow/protocol/errcode"
)

// JoinGroup returns when the member has joined a generation, or has been rejected.
func (s *Service) JoinGroup(ctx context.Context, client coord.Client, request *kmsg.JoinGroupRequest) *kmsg.JoinGroupResponse {
	response := s.joinGroup(ctx, client, request)
	// A missing protocol name is empty below v7, and null from then on.
	if response.Protocol == nil || *response.Protocol == "" {
		response.Protocol = nil
		if request.Version < 7 {
			response.Protocol = new("")
		}
	}
	return response
}

func (s *Service) joinGroup(ctx context.Context, client coord.Client, request *kmsg.JoinGroupRequest) *kmsg.JoinGroupResponse {
	if !isValidGroupID(request.Group) {
		return classic.JoinError(errcode.InvalidGroupID, request.MemberID)
	}
	session := time.Duration(request.SessionTimeoutMillis) * time.Millisecond
	if session < s.config.MinSessionTimeout || session > s.config.MaxSessionTimeout {
		return classic.JoinError(errcode.InvalidSessionTimeout, request.MemberID)
	}
	response, err := callUntilAnswered(ctx, s, request.Group, client, (*machine).join, request)
	if err != nil {
		return classic.JoinError(codeFor(err), "")
	}
	return response
}

// classicHost is a group that can have members of the classic protocol: a classic group, or a
// consumer group during a migration.
type classicHost interface {
	Join(s *step.Step, ticket classic.JoinTicket, client coord.Client, request *kmsg.JoinGroupRequest)
	Sync(s *step.Step, ticket classic.SyncTicket, request *kmsg.SyncGroupRequest)
	Heartbeat(s *step.Step, request *kmsg.HeartbeatRequest) int16
	Leave(s *step.Step, leavers []kmsg.LeaveGroupRequestMember) []int16
}

// join handles JoinGroup. A nil reply makes callUntilAnswered run the request again.
func (m *machine) join(s *step.Step, ticket classic.JoinTicket, client coord.Client, request *kmsg.JoinGroupRequest) {
	found := m.groups[request.Group]
	host, isHost := found.(classicHost)
	consumerGroup, isConsumerGroup := found.(*consumer.Group)
	switch {
	case isConsumerGroup && consumerGroup.RemoveDisconnected(s, request.MemberID, true):
		s.Reply(ticket.With(nil))
	case isHost && (m.classicGroup(request.Group) != nil || !found.IsEmpty()):
		host.Join(s, ticket, client, request)
	case found != nil && !isHost:
		s.Reply(ticket.With(classic.JoinError(errcode.InconsistentGroupProtocol, "")))
	case request.MemberID != "":
		s.Reply(ticket.With(classic.JoinError(errcode.UnknownMemberID, request.MemberID)))
	case found != nil:
		// Replace an empty consumer group with a classic one, which keeps its offsets.
		found.WriteTombstone(s)
		s.Reply(ticket.With(nil))
	case m.isFull():
		s.Reply(ticket.With(classic.JoinError(errcode.PolicyViolation, "")))
	default:
		m.createGroup(request.Group).Join(s, ticket, client, request)
	}
}

// SyncGroup returns when the member's assignment is committed.
func (s *Service) SyncGroup(ctx context.Context, connection uint64, request *kmsg.SyncGroupRequest) *kmsg.SyncGroupResponse {
	if request.Version >= 5 && (request.ProtocolType == nil || request.Protocol == nil) {
		return classic.SyncError(errcode.InconsistentGroupProtocol)
	}
	if !isValidGroupID(request.Group) {
		return classic.SyncError(errcode.InvalidGroupID)
	}
	response, err := callAsMember(ctx, s, request.Group, coord.Client{Connection: connection}, (*machine).sync, request)
	if err != nil {
		return classic.SyncError(codeFor(err))
	}
	return response
}

func (m *machine) sync(s *step.Step, ticket classic.SyncTicket, _ coord.Client, request *kmsg.SyncGroupRequest) {
	if found, ok := m.groups[request.Group].(classicHost); ok {
		found.Sync(s, ticket, request)
	} else {
		s.Reply(ticket.With(classic.SyncError(errcode.UnknownMemberID)))
	}
}

// Heartbeat renews a member's session. It never waits for a disk.
func (s *Service) Heartbeat(ctx context.Context, connection uint64, request *kmsg.HeartbeatRequest) *kmsg.HeartbeatResponse {
	if !isValidGroupID(request.Group) {
		return &kmsg.HeartbeatResponse{ErrorCode: errcode.InvalidGroupID}
	}
	code, err := callAsMember(ctx, s, request.Group, coord.Client{Connection: connection}, (*machine).heartbeat, request)
	// Sessions restart when a load ends, so a member does not need to know about the load.
	if err != nil && codeFor(err) != errcode.CoordinatorLoadInProgress {
		code = codeFor(err)
	}
	return &kmsg.HeartbeatResponse{ErrorCode: code}
}

func (m *machine) heartbeat(s *step.Step, ticket coord.Ticket[int16], _ coord.Client, request *kmsg.HeartbeatRequest) {
	code := errcode.UnknownMemberID
	if found, ok := m.groups[request.Group].(classicHost); ok {
		code = found.Heartbeat(s, request)
	}
	s.ReplyNow(ticket.With(code))
}

// leaveGroup is the members of a LeaveGroup request of any version.
type leaveGroup struct {
	group   string
	members []kmsg.LeaveGroupRequestMember
}

// LeaveGroup removes members from a group.
func (s *Service) LeaveGroup(ctx context.Context, request *kmsg.LeaveGroupRequest) *kmsg.LeaveGroupResponse {
	if !isValidGroupID(request.Group) {
		return &kmsg.LeaveGroupResponse{ErrorCode: errcode.InvalidGroupID}
	}
	batched := request.Version >= 3
	members := request.Members
	if !batched {
		members = []kmsg.LeaveGroupRequestMember{{MemberID: request.MemberID}}
	}
	codes, err := call(ctx, s, s.partitionFor(request.Group), (*machine).leave, leaveGroup{request.Group, members})
	if err != nil {
		return &kmsg.LeaveGroupResponse{ErrorCode: codeFor(err)}
	}
	if !batched {
		return &kmsg.LeaveGroupResponse{ErrorCode: codes[0]}
	}
	response := &kmsg.LeaveGroupResponse{}
	for i, member := range members {
		response.Members = append(response.Members, kmsg.LeaveGroupResponseMember{
			MemberID: member.MemberID, InstanceID: member.InstanceID, ErrorCode: codes[i],
		})
	}
	return response
}

func (m *machine) leave(s *step.Step, message leaveGroup) ([]int16, error) {
	if found, ok := m.groups[message.group].(classicHost); ok {
		return found.Leave(s, message.members), nil
	}
	return slices.Repeat([]int16{errcode.UnknownMemberID}, len(message.members)), nil
}
