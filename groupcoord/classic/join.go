package classic

import (
	"slices"
	"strings"

	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/minnow/minnow/groupcoord/internal/step"
	"github.com/minnow/minnow/internal/coord"
	"github.com/minnow/minnow/protocol/errcode"
)

const (
	firstVersionRequiringMemberID  = 4
	firstVersionSkippingAssignment = 9
)

// JoinTicket identifies a waiting JoinGroup request.
type JoinTicket = coord.Ticket[*kmsg.JoinGroupResponse]

// join is the state of one JoinGroup request.
type join struct {
	*step.Step
	ticket  JoinTicket
	client  coord.Client
	request *kmsg.JoinGroupRequest
	// protocols is the request's list, copied.
	protocols []protocol
}

func (j *join) refuse(code int16, memberID string) { j.Reply(j.ticket.With(JoinError(code, memberID))) }

// JoinError returns a JoinGroup response that carries only a code and an id.
func JoinError(code int16, memberID string) *kmsg.JoinGroupResponse {
	return &kmsg.JoinGroupResponse{ErrorCode: code, Generation: -1, MemberID: memberID}
}

// RequiresMemberID reports whether a new member must first get an id and then join again with
// it, so that a retried join does not add a second member (KIP-394).
func RequiresMemberID(request *kmsg.JoinGroupRequest) bool {
	return request.InstanceID == nil && request.Version >= firstVersionRequiringMemberID
}

// RebalanceMillis returns a join's rebalance timeout. Version 0 has none, and uses the session
// timeout.
func RebalanceMillis(request *kmsg.JoinGroupRequest) int32 {
	if request.Version == 0 {
		return request.SessionTimeoutMillis
	}
	return request.RebalanceTimeoutMillis
}

// Join answers a JoinGroup request, or parks it until the join phase ends.
func (g *Group) Join(s *step.Step, ticket JoinTicket, client coord.Client, request *kmsg.JoinGroupRequest) {
	j := &join{Step: s, ticket: ticket, client: client, request: request}
	switch {
	case !g.isWithinMaxSize(request.MemberID):
		j.refuse(errcode.GroupMaxSizeReached, "")
		g.removeFromFullGroup(s, request.MemberID)
	case !IsStorable(request):
		j.refuse(errcode.InvalidRequest, request.MemberID)
	case !g.sharesProtocol(request):
		j.refuse(errcode.InconsistentGroupProtocol, request.MemberID)
	case !g.isWithinMaxBytes(j):
		j.refuse(errcode.GroupMaxSizeReached, "")
	default:
		j.protocols = CopyProtocols(request.Protocols)
		if request.MemberID == "" {
			g.joinWithoutID(j)
		} else {
			g.joinWithID(j)
		}
	}
}

// removeFromFullGroup removes a member whose join was rejected by group.max.size, so that the
// rebalance does not wait for it.
func (g *Group) removeFromFullGroup(s *step.Step, memberID string) {
	g.dropPending(memberID)
	if m := g.byID[memberID]; m != nil {
		g.remove(s, m, "the group is full")
	}
	g.endJoinPhaseEarly(s)
}

// sharesProtocol reports whether the joining member supports a protocol that all other members
// support.
func (g *Group) sharesProtocol(request *kmsg.JoinGroupRequest) bool {
	if g.state == empty {
		return request.ProtocolType != "" && len(request.Protocols) > 0
	}
	return request.ProtocolType == g.protocolType &&
		slices.ContainsFunc(request.Protocols, func(p protocol) bool { return g.protocolCounts[p.Name] == len(g.members) })
}

func (g *Group) joinWithoutID(j *join) {
	instanceID := j.request.InstanceID
	switch {
	case instanceID != nil && g.byInstance[*instanceID] != nil:
		g.replaceStatic(j, g.byInstance[*instanceID])
	case instanceID != nil:
		g.addNewMember(j, g.newMemberID(*instanceID))
	case !RequiresMemberID(j.request):
		g.addNewMember(j, g.newMemberID(j.client.ClientID))
	case len(g.pending) >= maxPendingMembers:
		j.refuse(errcode.GroupMaxSizeReached, "")
	default:
		memberID := g.newMemberID(j.client.ClientID)
		g.addPending(j, memberID)
		j.refuse(errcode.MemberIDRequired, memberID)
	}
}

func (g *Group) joinWithID(j *join) {
	memberID := j.request.MemberID
	if g.pending[memberID] != nil {
		if j.request.InstanceID != nil {
			// Only dynamic members are given an id first. Kafka has no code for this.
			j.refuse(errcode.UnknownServerError, "")
			return
		}
		g.dropPending(memberID)
		g.addNewMember(j, memberID)
		return
	}
	m, code := g.identify(memberID, j.request.InstanceID)
	switch {
	case code != errcode.None:
		j.refuse(code, memberID)
	case g.state == preparingRebalance || !m.offers(j.protocols) || g.state == stable && m == g.leader:
		// A join by the leader starts a rebalance even if nothing changed, because that is how
		// the leader reacts to new partitions.
		g.update(j, m)
		g.park(j, m)
		g.rebalance(j.Step, j.reason("a member joined again"))
	default:
		// The member missed its last response, so repeat it.
		g.noteRequest(j.Step, m)
		j.Reply(j.ticket.With(g.joinResponse(m)))
	}
}

func (g *Group) addNewMember(j *join, memberID string) {
	if len(g.members) == 0 {
		g.protocolType = j.request.ProtocolType
	}
	m := &member{
		id:         memberID,
		instanceID: j.request.InstanceID,
		clientID:   j.client.ClientID,
		clientHost: j.client.Host,
		isNew:      true,
	}
	g.add(m)
	g.update(j, m)
	g.park(j, m)
	g.environment.Timers.SetAfter(j.Step, &m.session, newMemberTimeout)
	if g.initial != nil {
		g.initial.memberArrived = true
	}
	g.rebalance(j.Step, j.reason("a new member joined"))
}

// replaceStatic handles the restart of a static member (KIP-345). The member gets a new member
// id, which fences its old process.
func (g *Group) replaceStatic(j *join, m *member) {
	formerLeaderID := g.leaderID()
	g.answerJoin(j.Step, m, JoinError(errcode.FencedInstanceID, m.id))
	m.answerSync(j.Step, SyncError(errcode.FencedInstanceID))
	delete(g.byID, m.id)
	g.countMember(m, -1)
	m.id, m.isNew = g.newMemberID(*m.instanceID), false
	g.countMember(m, +1)
	g.byID[m.id] = m
	g.update(j, m)
	g.renewSession(j.Step, m)

	if g.state != stable || g.protocol == nil || g.selectProtocol() != *g.protocol {
		g.park(j, m)
		g.rebalance(j.Step, j.reason("a static member was replaced"))
		return
	}
	// The generation does not change, so a restarted leader must not compute a new assignment
	// (KIP-814). A client too old for SkipAssignment is told that its old member id is the
	// leader.
	response := g.joinResponse(m)
	if j.request.Version >= firstVersionSkippingAssignment {
		response.SkipAssignment = m == g.leader
	} else {
		response.LeaderID, response.Members = formerLeaderID, nil
	}
	g.writeRecord(j.Step, func(m *member) []byte { return m.assignment })
	j.Reply(j.ticket.With(response))
}

// update copies a member's timeouts and protocols from its request.
func (g *Group) update(j *join, m *member) {
	g.noteRequest(j.Step, m)
	m.sessionMillis, m.rebalanceMillis = j.request.SessionTimeoutMillis, RebalanceMillis(j.request)
	g.setProtocols(m, j.protocols)
}

func (g *Group) setProtocols(m *member, protocols []protocol) {
	g.countMember(m, -1)
	m.protocols = protocols
	g.countMember(m, +1)
}

// park holds a join until the join phase ends. If the member already has a parked join, its
// client has abandoned that one.
func (g *Group) park(j *join, m *member) {
	g.answerJoin(j.Step, m, JoinError(errcode.RebalanceInProgress, m.id))
	m.parkedJoin = j.ticket
	g.joining++
}

func (g *Group) answerJoin(s *step.Step, m *member, response *kmsg.JoinGroupResponse) {
	if m.parkedJoin != 0 {
		s.Reply(m.parkedJoin.With(response))
		m.parkedJoin = 0
		g.joining--
	}
}

// joinResponse returns a member's JoinGroup response for the current generation.
func (g *Group) joinResponse(m *member) *kmsg.JoinGroupResponse {
	response := &kmsg.JoinGroupResponse{
		Generation:   g.generation,
		ProtocolType: new(g.protocolType),
		Protocol:     g.protocol,
		LeaderID:     g.leaderID(),
		MemberID:     m.id,
	}
	if m == g.leader && (g.state == completingRebalance || g.state == stable) {
		for _, each := range g.members {
			response.Members = append(response.Members, kmsg.JoinGroupResponseMember{
				MemberID: each.id, InstanceID: each.instanceID, ProtocolMetadata: each.metadata(g.protocol),
			})
		}
	}
	return response
}

// newMemberID returns a unique member id. prefix is the client id or, for a static member, the
// instance id, which some clients use to recognize that they are the leader.
func (g *Group) newMemberID(prefix string) string {
	if len(prefix) > maxPrefixBytes {
		prefix = strings.ToValidUTF8(prefix[:maxPrefixBytes], "")
	}
	return prefix + "-" + g.environment.NewUUID()
}

func (g *Group) addPending(j *join, memberID string) {
	if g.pending == nil {
		g.pending = make(map[string]*step.Timer)
	}
	timer := &step.Timer{Fire: func(s *step.Step) {
		g.dropPending(memberID)
		g.endJoinPhaseIfAllJoined(s)
	}}
	g.pending[memberID] = timer
	g.heldBytes += len(memberID)
	g.environment.Timers.SetAfter(j.Step, timer, milliseconds(j.request.SessionTimeoutMillis))
}

func (g *Group) dropPending(memberID string) (wasPending bool) {
	timer := g.pending[memberID]
	if timer == nil {
		return false
	}
	g.environment.Timers.Stop(timer)
	g.heldBytes -= len(memberID)
	delete(g.pending, memberID)
	return true
}

func (j *join) reason(ours string) string { return withClientReason(ours, j.request.Reason) }

// withClientReason appends the reason that a client gave (KIP-800), truncated, to a reason for
// the log.
func withClientReason(ours string, clients *string) string {
	const maxReasonBytes = 255
	if clients == nil || *clients == "" {
		return ours
	}
	return ours + ": " + strings.ToValidUTF8((*clients)[:min(len(*clients), maxReasonBytes)], "")
}
