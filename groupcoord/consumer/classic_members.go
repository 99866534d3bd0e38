package consumer

import (
	"slices"

	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/minnow/minnow/groupcoord/classic"
	"github.com/minnow/minnow/groupcoord/internal/assign"
	"github.com/minnow/minnow/groupcoord/internal/step"
	"github.com/minnow/minnow/internal/coord"
	"github.com/minnow/minnow/protocol/errcode"
)

// This file serves members of a consumer group that still use the classic protocol. Such a
// member is never the leader, and its requests are never parked. Its JoinGroup does the work of
// a ConsumerGroupHeartbeat, its generation is its member epoch, its SyncGroup fetches its
// assignment, and its Heartbeat tells it when to join again.

// Join answers a classic member's JoinGroup.
func (g *Group) Join(s *step.Step, ticket classic.JoinTicket, client coord.Client, request *kmsg.JoinGroupRequest) {
	s.Reply(ticket.With(g.join(s, client, request)))
}

func (g *Group) join(s *step.Step, client coord.Client, request *kmsg.JoinGroupRequest) *kmsg.JoinGroupResponse {
	if code := g.validateClassicJoin(request); code != errcode.None {
		return classic.JoinError(code, "")
	}
	var c *change
	switch isNew := request.MemberID == ""; {
	case isNew && request.InstanceID != nil:
		c = g.beginChange(g.environment.NewUUID(), g.byInstance[*request.InstanceID])
	case isNew && classic.RequiresMemberID(request):
		return classic.JoinError(errcode.MemberIDRequired, g.environment.NewUUID())
	case isNew:
		c = g.beginChange(g.environment.NewUUID(), nil)
	default:
		if _, err := g.identify(request.MemberID, request.InstanceID); err != nil && request.InstanceID != nil {
			return classic.JoinError(errcode.Of(err), "")
		}
		c = g.beginChange(request.MemberID, nil)
	}
	protocols := classic.CopyProtocols(request.Protocols)
	embedded, ok := decodeSubscription(protocols[0].Metadata)
	if !ok {
		return classic.JoinError(errcode.UnknownServerError, "")
	}
	update(&c.instanceID, request.InstanceID)
	update(&c.rackID, embedded.Rack)
	c.topics, c.regex, c.clientID, c.clientHost = assign.SortedNames(embedded.Topics), "", client.ClientID, client.Host
	c.isClassic, c.protocols = true, protocols
	c.sessionMillis, c.rebalanceMillis = request.SessionTimeoutMillis, classic.RebalanceMillis(request)

	owned := g.ownedBy(embedded)
	if c.predecessor != nil && !c.predecessor.isClassic && g.mayDowngrade([]*member{c.predecessor}, len(g.members)) {
		g.downgradeWithSuccessor(s, c, owned)
	} else {
		g.writeChange(s, c, &owned)
		s.Then(func() {
			m := g.members[c.id]
			g.environment.Timers.Stop(&m.rebalance)
			g.startRebalanceTimeout(s, m, &m.sync)
		})
	}
	return &kmsg.JoinGroupResponse{MemberID: c.id, Generation: c.epoch, ProtocolType: new(protocolType), Protocol: &protocols[0].Name}
}

func (g *Group) validateClassicJoin(request *kmsg.JoinGroupRequest) int16 {
	isCommon := func(p kmsg.JoinGroupRequestProtocol) bool {
		return g.summary.protocols[p.Name] == g.summary.classicMembers
	}
	switch {
	case !g.environment.Upgrade && !g.environment.Downgrade:
		return errcode.InconsistentGroupProtocol
	case g.checkSize(request.MemberID, request.InstanceID) != nil:
		return errcode.GroupMaxSizeReached
	case !classic.IsStorable(request):
		return errcode.InvalidRequest
	case request.ProtocolType != protocolType || !slices.ContainsFunc(request.Protocols, isCommon):
		return errcode.InconsistentGroupProtocol
	}
	return errcode.None
}

func (g *Group) identifyClassic(memberID string, instanceID *string, generation int32) (*member, int16) {
	switch m, err := g.identify(memberID, instanceID); {
	case err != nil:
		return nil, errcode.Of(err)
	case !m.isClassic:
		return nil, errcode.UnknownMemberID
	case generation != m.epoch:
		return nil, errcode.IllegalGeneration
	default:
		return m, errcode.None
	}
}

// Sync answers a classic member's SyncGroup.
func (g *Group) Sync(s *step.Step, ticket classic.SyncTicket, request *kmsg.SyncGroupRequest) {
	m, code := g.identifyClassic(request.MemberID, request.InstanceID, request.Generation)
	switch {
	case code != errcode.None:
		s.Reply(ticket.With(classic.SyncError(code)))
	case request.ProtocolType != nil && *request.ProtocolType != protocolType, request.Protocol != nil && *request.Protocol != m.protocols[0].Name:
		s.Reply(ticket.With(classic.SyncError(errcode.InconsistentGroupProtocol)))
	case m.epoch < g.plan.AssignmentEpoch && m.state != unrevoked:
		s.Reply(ticket.With(classic.SyncError(g.requestRejoin(s, m))))
	default:
		g.environment.Timers.Stop(&m.sync)
		m.connection.Update(s)
		g.renewSession(s, m)
		s.Reply(ticket.With(&kmsg.SyncGroupResponse{
			ProtocolType: request.ProtocolType, Protocol: request.Protocol, MemberAssignment: g.encodeAssignment(m.assigned, m.protocols[0].Metadata),
		}))
	}
}

// Heartbeat returns the code for a classic member's Heartbeat.
func (g *Group) Heartbeat(s *step.Step, request *kmsg.HeartbeatRequest) int16 {
	m, code := g.identifyClassic(request.MemberID, request.InstanceID, request.Generation)
	if code != errcode.None {
		return code
	}
	m.connection.Update(s)
	g.renewSession(s, m)
	if m.epoch < g.plan.AssignmentEpoch || m.state == unrevoked || m.state == unreleased && !g.isWaiting(m) || g.needsClassicJoin() {
		return g.requestRejoin(s, m)
	}
	return errcode.None
}

// needsClassicJoin reports whether a new target assignment is due and all members are classic.
// Only a JoinGroup can then trigger the assignment.
func (g *Group) needsClassicJoin() bool {
	return g.summary.classicMembers == len(g.members) && g.plan.IsTargetStale(g.summary.subscribed())
}

func (g *Group) requestRejoin(s *step.Step, m *member) int16 {
	if !m.rebalance.IsRunning() {
		g.startRebalanceTimeout(s, m, &m.rebalance)
	}
	return errcode.RebalanceInProgress
}

// Leave removes members of either protocol for a LeaveGroup, and returns a code for each.
func (g *Group) Leave(s *step.Step, leavers []kmsg.LeaveGroupRequestMember) []int16 {
	codes := make([]int16, len(leavers))
	var members []*member
	seen := make(map[*member]bool)
	for i, leaver := range leavers {
		m, err := g.identify(leaver.MemberID, leaver.InstanceID)
		codes[i] = errcode.Of(err)
		if codes[i] == errcode.FencedInstanceID && leaver.MemberID == "" {
			// An operator removes a static member by its instance id alone.
			m, codes[i] = g.byInstance[*leaver.InstanceID], errcode.None
		}
		if m != nil && !seen[m] {
			members, seen[m] = append(members, m), true
		}
	}
	if len(members) > 0 {
		g.remove(s, "it left", members...)
	}
	return codes
}
