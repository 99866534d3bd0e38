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

// join is one JoinGroup request on its way through the group.
type join struct {
	*step.Step
	ticket  JoinTicket
	caller  coord.Client
	request *kmsg.JoinGroupRequest
	// protocols is the request's list, copied.
	protocols []protocol
}

func (j *join) refuse(code int16, memberID string) { j.Reply(j.ticket.With(JoinError(code, memberID))) }

// JoinError returns a JoinGroup response that carries only a code and an id.
func JoinError(code int16, memberID string) *kmsg.JoinGroupResponse {
	return &kmsg.JoinGroupResponse{ErrorCode: code, Generation: -1, MemberID: memberID}
}

// RequiresMemberID reports whether a new member must first be given its id, so
// that a join which it retries does not add a second member.
func RequiresMemberID(request *kmsg.JoinGroupRequest) bool {
	return request.InstanceID == nil && request.Version >= firstVersionRequiringMemberID
}

// RebalanceMillis returns a join's rebalance timeout. In v0 it is the session's.
func RebalanceMillis(request *kmsg.JoinGroupRequest) int32 {
	if request.Version == 0 {
		return request.SessionTimeoutMillis
	}
	return request.RebalanceTimeoutMillis
}

// Join answers a JoinGroup request, or parks it until the join phase ends.
func (g *Group) Join(s *step.Step, ticket JoinTicket, caller coord.Client, request *kmsg.JoinGroupRequest) {
	j := &join{Step: s, ticket: ticket, caller: caller, request: request}
	switch {
	case !g.hasSeatFor(request.MemberID):
		j.refuse(errcode.GroupMaxSizeReached, "")
		g.turnAway(s, request.MemberID)
	case !IsStorable(request):
		j.refuse(errcode.InvalidRequest, request.MemberID)
	case !g.sharesProtocol(request):
		j.refuse(errcode.InconsistentGroupProtocol, request.MemberID)
	case !g.hasRoomFor(j):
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

// turnAway drops whoever found the group full, so that nobody waits for it.
func (g *Group) turnAway(s *step.Step, memberID string) {
	g.dropPending(memberID)
	if m := g.byID[memberID]; m != nil {
		g.remove(s, m, "the group is full")
	}
	g.endJoinPhaseEarly(s)
}

// sharesProtocol reports whether the group would still have a protocol that
// every member speaks.
func (g *Group) sharesProtocol(request *kmsg.JoinGroupRequest) bool {
	if g.state == empty {
		return request.ProtocolType != "" && len(request.Protocols) > 0
	}
	return request.ProtocolType == g.protocolType &&
		slices.ContainsFunc(request.Protocols, func(p protocol) bool { return g.supporters[p.Name] == len(g.members) })
}

func (g *Group) joinWithoutID(j *join) {
	instanceID := j.request.InstanceID
	switch {
	case instanceID != nil && g.byInstance[*instanceID] != nil:
		g.replaceStatic(j, g.byInstance[*instanceID])
	case instanceID != nil:
		g.admit(j, g.newMemberID(*instanceID))
	case !RequiresMemberID(j.request):
		g.admit(j, g.newMemberID(j.caller.ClientID))
	case len(g.pending) >= maxPendingMembers:
		j.refuse(errcode.GroupMaxSizeReached, "")
	default:
		memberID := g.newMemberID(j.caller.ClientID)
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
		g.admit(j, memberID)
		return
	}
	m, code := g.identify(memberID, j.request.InstanceID)
	switch {
	case code != errcode.None:
		j.refuse(code, memberID)
	case g.state == preparingRebalance || !m.offers(j.protocols) || g.state == stable && m == g.leader:
		// A leader that changes nothing still gets a rebalance: that is how it
		// reacts to new partitions.
		g.update(j, m)
		g.park(j, m)
		g.rebalance(j.Step, j.reason("a member joined again"))
	default:
		// The member missed its response, and is told of its generation again.
		g.hear(j.Step, m)
		j.Reply(j.ticket.With(g.joined(m)))
	}
}

func (g *Group) admit(j *join, memberID string) {
	if len(g.members) == 0 {
		g.protocolType = j.request.ProtocolType
	}
	m := &member{
		id:         memberID,
		instanceID: j.request.InstanceID,
		clientID:   j.caller.ClientID,
		clientHost: j.caller.Host,
		isNew:      true,
	}
	g.add(m)
	g.update(j, m)
	g.park(j, m)
	g.setTimer(j.Step, &m.session, newMemberTimeout)
	if g.initial != nil {
		g.initial.memberArrived = true
	}
	g.rebalance(j.Step, j.reason("a new member joined"))
}

// replaceStatic gives a static member's place to its new incarnation, and fences
// the old one.
func (g *Group) replaceStatic(j *join, m *member) {
	formerLeaderID := g.leaderID()
	g.answerJoin(j.Step, m, JoinError(errcode.FencedInstanceID, m.id))
	m.answerSync(j.Step, SyncError(errcode.FencedInstanceID))
	delete(g.byID, m.id)
	g.tally(m, -1)
	m.id, m.isNew = g.newMemberID(*m.instanceID), false
	g.tally(m, +1)
	g.byID[m.id] = m
	g.update(j, m)
	g.renewSession(j.Step, m)

	if g.state != stable || g.protocol == nil || g.selectProtocol() != *g.protocol {
		g.park(j, m)
		g.rebalance(j.Step, j.reason("a static member was replaced"))
		return
	}
	// The generation stands, so a returning leader must not assign anew. A client
	// too old to be told so is left to believe that another member leads.
	response := g.joined(m)
	if j.request.Version >= firstVersionSkippingAssignment {
		response.SkipAssignment = m == g.leader
	} else {
		response.LeaderID, response.Members = formerLeaderID, nil
	}
	g.writeRecord(j.Step, func(m *member) []byte { return m.assignment })
	j.Reply(j.ticket.With(response))
}

// update takes over a member's timeouts and protocols from its request.
func (g *Group) update(j *join, m *member) {
	g.hear(j.Step, m)
	m.sessionMillis, m.rebalanceMillis = j.request.SessionTimeoutMillis, RebalanceMillis(j.request)
	g.setProtocols(m, j.protocols)
}

func (g *Group) setProtocols(m *member, protocols []protocol) {
	g.tally(m, -1)
	m.protocols = protocols
	g.tally(m, +1)
}

// park holds a join. One that the member parked earlier has been given up on.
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

// joined returns the response that tells a member of the current generation.
func (g *Group) joined(m *member) *kmsg.JoinGroupResponse {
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

// newMemberID starts the id with a static member's instance id, by which some
// clients recognise themselves as the leader, and otherwise with the client id.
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
	g.setTimer(j.Step, timer, milliseconds(j.request.SessionTimeoutMillis))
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

// withClientReason adds the start of a client's own explanation to a log line's.
func withClientReason(ours string, clients *string) string {
	const maxReasonBytes = 255
	if clients == nil || *clients == "" {
		return ours
	}
	return ours + ": " + strings.ToValidUTF8((*clients)[:min(len(*clients), maxReasonBytes)], "")
}
