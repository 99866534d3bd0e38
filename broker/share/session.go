package share

import (
	"maps"
	"math"
	"slices"

	"github.com/minnow/minnow/internal/config"
	"github.com/minnow/minnow/protocol"
	"github.com/minnow/minnow/protocol/errcode"
)

const (
	// The epochs of the requests that open and close a session.
	openingEpoch = 0
	closingEpoch = -1

	// maxMemberIDBytes is the length of a UUID as text.
	maxMemberIDBytes = 36
	// maxSessionPartitions bounds what one member may fetch from on one broker.
	maxSessionPartitions = 20_000
)

// group is a share group's state on this broker. It exists while the group has a session here,
// or has changes to store. The service's mutex guards it.
type group struct {
	service    *Service
	id         string
	sessions   map[string]*session
	partitions map[protocol.TopicIDPartition]*partition
	// dirty holds the partitions with changes that are not part of any write yet.
	dirty  map[*partition]struct{}
	saving bool
}

// session is one member's share session on this broker. The service's mutex guards it.
type session struct {
	group      *group
	member     string
	connection uint64
	nextEpoch  int32
	ended      bool
	wanted     map[protocol.TopicIDPartition]*subscription
}

// subscription is a partition in a session.
type subscription struct {
	// loaded is set once this session has compared the state in memory with the store. An
	// operator may have reset the stored state since this broker read it.
	loaded bool
	// reported is set while the last response for this partition had no error.
	reported bool
}

// checkIDs checks the ids of a request.
func checkIDs(groupID, memberID *string) error {
	switch {
	case groupID == nil:
		return errcode.New(errcode.InvalidRequest, "the request has no group id")
	case memberID == nil || *memberID == "" || len(*memberID) > maxMemberIDBytes:
		return errcode.New(errcode.InvalidRequest, "a member id must have from 1 to %d bytes", maxMemberIDBytes)
	}
	return nil
}

// openSession starts a member's session. Any earlier session of the member ends, but the member
// keeps its acquired records. The caller holds mu.
func (s *Service) openSession(groupID, member string, connection uint64) (*session, error) {
	g := s.groups[groupID]
	if g != nil && g.sessions[member] != nil {
		g.sessions[member].unregister()
	}
	if limit := config.GroupShareMaxShareSessions.Get(s.Settings()); s.sessionCount >= int(limit) {
		return nil, errcode.New(errcode.ShareSessionLimitReached, "the broker has its group.share.max.share.sessions of %d", limit)
	}
	if g == nil {
		g = &group{
			service: s, id: groupID, sessions: make(map[string]*session),
			partitions: make(map[protocol.TopicIDPartition]*partition), dirty: make(map[*partition]struct{}),
		}
		s.groups[groupID] = g
	}
	opened := &session{group: g, member: member, connection: connection, nextEpoch: 1, wanted: make(map[protocol.TopicIDPartition]*subscription)}
	if s.sessions[connection] == nil {
		s.sessions[connection] = make(map[*session]struct{})
	}
	g.sessions[member], s.sessions[connection][opened] = opened, struct{}{}
	s.sessionCount++
	return opened, nil
}

// continueSession returns a member's session, and checks and advances its epoch. The caller
// holds mu.
func (s *Service) continueSession(groupID, member string, epoch int32) (*session, error) {
	var found *session
	if g := s.groups[groupID]; g != nil {
		found = g.sessions[member]
	}
	switch {
	case epoch == openingEpoch:
		return nil, errcode.New(errcode.InvalidShareSessionEpoch, "only a fetch can open a share session")
	case found == nil:
		return nil, errcode.New(errcode.ShareSessionNotFound, "the member has no share session on this broker")
	case epoch == closingEpoch:
	case epoch != found.nextEpoch:
		return nil, errcode.New(errcode.InvalidShareSessionEpoch, "the session's next epoch is %d, not %d", found.nextEpoch, epoch)
	default:
		found.nextEpoch = epoch%math.MaxInt32 + 1
	}
	return found, nil
}

// Disconnected ends the sessions of a connection that has closed.
func (s *Service) Disconnected(connection uint64) {
	s.mu.Lock()
	defer s.mu.Unlock()
	for orphan := range s.sessions[connection] {
		orphan.end()
	}
}

// end closes the session, and releases the member's records for other members to acquire.
func (sess *session) end() {
	sess.unregister()
	g := sess.group
	limits := g.service.policyOf(g.id).limits
	for _, p := range g.partitions {
		if p.window.Release(sess.member, limits) {
			p.changed()
		}
	}
	g.dropIfUnused()
}

func (sess *session) unregister() {
	s := sess.group.service
	sess.ended = true
	delete(sess.group.sessions, sess.member)
	delete(s.sessions[sess.connection], sess)
	if len(s.sessions[sess.connection]) == 0 {
		delete(s.sessions, sess.connection)
	}
	s.sessionCount--
}

// subscribe changes the partitions that the session fetches from.
func (sess *session) subscribe(added, forgotten []protocol.TopicIDPartition) error {
	for _, id := range added {
		if sess.wanted[id] != nil {
			continue
		}
		if len(sess.wanted) == maxSessionPartitions {
			return errcode.New(errcode.InvalidRequest, "a share session may have %d partitions", maxSessionPartitions)
		}
		sess.wanted[id] = &subscription{}
	}
	for _, id := range forgotten {
		delete(sess.wanted, id)
	}
	return nil
}

// rotation returns the session's partitions. Each request starts with a different one, so that
// a busy partition cannot starve the others.
func (sess *session) rotation() []protocol.TopicIDPartition {
	ids := slices.SortedFunc(maps.Keys(sess.wanted), protocol.TopicIDPartition.Compare)
	if len(ids) == 0 {
		return nil
	}
	first := int(sess.nextEpoch-1) % len(ids)
	return slices.Concat(ids[first:], ids[:first])
}

func (g *group) dropIfUnused() {
	if len(g.sessions) > 0 || g.saving {
		return
	}
	for _, p := range g.partitions {
		p.close(errNotLeader)
	}
	delete(g.service.groups, g.id)
}
