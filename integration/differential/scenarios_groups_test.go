package differential

import (
	"github.com/twmb/franz-go/pkg/kmsg"
)

func groupScenarios() []scenario {
	versions := across(kmsg.JoinGroup, kmsg.SyncGroup, kmsg.Heartbeat, kmsg.LeaveGroup, kmsg.DescribeGroups)
	return []scenario{
		{name: "group of one", play: groupOfOne, across: versions},
		{name: "group refuses joins", play: joinsRefused, across: versions},
		{name: "group refuses strangers", play: unknownMembersRefused, across: versions},
		{name: "group rebalances", play: rebalances, across: versions},
		{name: "group interrupted while syncing", play: syncInterrupted, across: versions},
		{name: "group chooses a protocol", play: protocolChosen},
		{name: "group is full", play: groupFull, across: versions},
		{name: "group with a pending member", play: pendingMember},
		{name: "group with static members", play: staticMembers, across: versions},
		{name: "group fences a waiting static member", play: staticMemberFencedWhileWaiting},
		{name: "group loses a silent member", play: sessionTimeout},
		{name: "group loses a member that never syncs", play: syncTimeout},
		{name: "group loses a member that never rejoins", play: rebalanceTimeout},
		{name: "groups listed", play: groupsListed, across: across(kmsg.ListGroups)},
		{name: "groups deleted", play: groupsDeleted, across: across(kmsg.DeleteGroups)},
	}
}

func groupOfOne(s *session) {
	group := s.name("g")
	m := s.member(group, "m")
	s.send(describeGroups(group, "", group))
	m.join()
	s.send(describeGroups(group))
	m.send(m.heartbeat())
	m.join() // as if the reply had been lost
	m.send(m.sync(m))
	m.send(m.sync())
	m.send(m.heartbeat())
	s.send(describeGroups(group, s.name("missing")), with{"IncludeAuthorizedOperations": true})
	m.join()
	m.send(m.sync()) // The leader assigns nothing to anyone.
	m.send(m.leave())
	m.send(m.leave())
	m.send(m.heartbeat())
	m.send(m.sync())
	m.join()
	s.send(describeGroups(group))
	s.member(group, "next").join(with{"ProtocolType": "connect"})
	s.send(describeGroups())
}

func joinsRefused(s *session) {
	group := s.name("g")
	m, other := s.member(group, "m"), s.member(group, "other")
	refuse := func() {
		for _, edit := range []with{
			{"Group": ""},
			{"SessionTimeoutMillis": 99},
			{"SessionTimeoutMillis": -1},
			{"SessionTimeoutMillis": 1_800_001},
			{"Group": "", "SessionTimeoutMillis": 1},
			{"MemberID": "stranger"},
			{"MemberID": "stranger", "InstanceID": "i"},
			{"ProtocolType": ""},
			{"Protocols": nil},
		} {
			other.send(other.joinRequest(), edit)
		}
		s.send(describeGroups(group))
	}
	refuse()
	s.form(m)
	refuse()
	other.send(other.joinRequest(), with{"ProtocolType": "connect"})
	other.send(other.joinRequest(), with{"Name": "sticky"})
	m.send(m.joinRequest(), with{"Name": "sticky"})
	m.send(m.heartbeat())
}

func unknownMembersRefused(s *session) {
	group := s.name("g")
	m := s.member(group, "m")
	try := func() {
		for _, edit := range []with{{"Group": ""}, {"Group": s.name("missing")}, {"MemberID": ""}, {"MemberID": "stranger"}} {
			m.send(m.heartbeat(), edit)
			m.send(m.sync(), edit)
			m.send(m.leave(), edit)
		}
		for _, generation := range []int32{-1, m.generation - 1, m.generation + 1} {
			m.send(m.heartbeat(), with{"Generation": generation})
			m.send(m.sync(), with{"Generation": generation})
		}
	}
	m.join()
	try()
	m.send(m.sync(m, &member{session: m.session, id: "stranger"}))
	try()
	for _, edit := range []with{{"ProtocolType": "connect"}, {"Protocol": "sticky"}, {"ProtocolType": nil}, {"Protocol": nil}, {"InstanceID": "i"}} {
		m.send(m.sync(), edit)
	}
	m.send(m.heartbeat(), with{"InstanceID": "i"})
	m.send(m.leave(), with{"InstanceID": "i"})
	m.send(m.leave(), with{"Members": nil})
	m.send(merge(edited(m.leave(), with{"MemberID": "stranger"}), m.leave(), m.leave()))
	try()
}

func rebalances(s *session) {
	group := s.name("g")
	a, b := s.member(group, "a"), s.member(group, "b")
	s.form(a)
	joined := b.startJoin()
	s.awaitGroup(group, "PreparingRebalance", 2)
	s.send(describeGroups(group))
	a.send(a.heartbeat())
	a.send(a.sync())
	a.join()
	joined()
	synced := b.start(b.sync(a, b)) // Only the leader's assignment counts.
	a.send(a.sync(b))
	synced()
	s.send(describeGroups(group))

	b.join() // A follower with nothing new causes no rebalance.
	a.send(a.heartbeat())
	b.metadata = []byte("changed")
	joined = b.startJoin()
	s.awaitGroup(group, "PreparingRebalance", 2)
	a.send(a.leave())
	joined()
	b.send(b.sync(b))
	s.send(describeGroups(group))
}

func syncInterrupted(s *session) {
	group := s.name("g")
	a, b, c := s.member(group, "a"), s.member(group, "b"), s.member(group, "c")
	s.form(a, b)
	joined := a.startJoin()
	s.awaitGroup(group, "PreparingRebalance", 2)
	b.join()
	joined()
	synced := b.start(b.sync())
	joined = c.startJoin()
	s.awaitGroup(group, "PreparingRebalance", 3)
	synced()
	a.send(a.sync(a, b))
	b.send(b.leave())
	a.join()
	joined()
	c.send(c.leave())
	a.send(a.heartbeat())
	s.send(describeGroups(group))
}

func protocolChosen(s *session) {
	group := s.name("g")
	a, b, c := s.member(group, "a"), s.member(group, "b"), s.member(group, "c")
	a.protocols = []string{"mine", "range", "sticky"}
	b.protocols = []string{"sticky", "range"}
	c.protocols = []string{"theirs", "sticky", "range"}
	s.form(a, b, c)
	s.send(describeGroups(group))
	late := s.member(group, "late")
	late.send(late.joinRequest(), with{"Name": "mine"})
}

func groupFull(s *session) {
	group := s.name("g")
	a, late := s.member(group, "a"), s.member(group, "late")
	s.form(a, s.member(group, "b"), s.member(group, "c"), s.member(group, "d"))
	late.send(late.joinRequest())
	late.send(late.joinRequest(), with{"InstanceID": "i"})
	late.send(late.joinRequest(), with{"MemberID": "stranger"})
	a.send(a.heartbeat())
}

// pendingMember has been given an id, and has not joined with it.
func pendingMember(s *session) {
	group := s.name("g")
	a, pending := s.member(group, "a"), s.member(group, "pending")
	s.form(a)
	pending.id = pending.send(pending.joinRequest()).(*kmsg.JoinGroupResponse).MemberID
	pending.generation = a.generation
	s.send(describeGroups(group))
	pending.send(pending.heartbeat())
	joined := a.startJoin()
	s.awaitGroup(group, "PreparingRebalance", 1)
	pending.send(pending.sync())
	pending.send(pending.leave())
	joined()
	pending.join()
	s.send(describeGroups(group))
}

func staticMembers(s *session) {
	group, topic := s.name("g"), s.topic("a", 1)
	if s.version(kmsg.JoinGroup) < 5 { // Older ones have no instance id.
		s.versions = map[kmsg.Key]int16{kmsg.JoinGroup: 5, kmsg.SyncGroup: 3, kmsg.Heartbeat: 3, kmsg.LeaveGroup: 3}
	}
	a, b := s.member(group, "a").static("one"), s.member(group, "b").static("two")
	s.form(a, b)
	for _, old := range []*member{b, a} {
		restarted := s.member(group, "restarted").static(*old.instance)
		restarted.metadata = []byte("changed")
		restarted.join()
		restarted.send(restarted.sync())
		for _, request := range []kmsg.Request{old.heartbeat(), old.sync(), old.joinRequest(), old.leave(), old.commit(topic, 1)} {
			old.send(request)
		}
		old.send(old.heartbeat(), with{"InstanceID": nil})
		restarted.send(restarted.heartbeat(), with{"InstanceID": nil})
		s.send(describeGroups(group))
		*old = *restarted
	}
	a.send(a.heartbeat(), with{"InstanceID": "two"})
	s.send(merge(b.leave(), edited(b.leave(), with{"InstanceID": "three"})), with{"MemberID": ""})
	a.send(a.heartbeat())
	b.join()
	a.join()
	s.send(describeGroups(group))
}

func staticMemberFencedWhileWaiting(s *session) {
	group := s.name("g")
	a, b := s.member(group, "a").static("one"), s.member(group, "b").static("two")
	s.form(a)
	joined := b.startJoin()
	s.awaitGroup(group, "PreparingRebalance", 2)
	second := s.member(group, "second").static("two")
	secondJoined := second.startJoin()
	joined()
	a.join()
	secondJoined()

	// The leader is assigning to an id that is replaced, so the group starts over.
	third := s.member(group, "third").static("two")
	joined = third.startJoin()
	s.awaitGroup(group, "PreparingRebalance", 2)
	second.send(second.sync())
	a.join()
	joined()
	s.send(describeGroups(group))
}

func sessionTimeout(s *session) {
	group := s.name("g")
	a, b := s.member(group, "a"), s.member(group, "b").static("two")
	s.form(a, b)
	b.id = ""
	b.join(with{"SessionTimeoutMillis": 100})
	b.ask(b.heartbeat()) // The new timeout starts here.
	s.awaitGroup(group, "PreparingRebalance", 1)
	b.send(b.heartbeat())
	a.send(a.heartbeat())
	a.join(with{"SessionTimeoutMillis": 100})
	s.awaitGroup(group, "Empty", 0)
	a.send(a.heartbeat())
	s.member(group, "next").join()
}

func syncTimeout(s *session) {
	m := s.member(s.name("g"), "m")
	m.join(with{"RebalanceTimeoutMillis": 100})
	s.awaitGroup(m.group, "Empty", 0)
	m.send(m.sync(m))
	s.send(describeGroups(m.group))
}

func rebalanceTimeout(s *session) {
	group := s.name("g")
	a, b := s.member(group, "a"), s.member(group, "b")
	timeout := with{"RebalanceTimeoutMillis": 5000} // It also bounds the wait for each sync below.
	a.join(timeout)
	a.send(a.sync(a))
	b.join(timeout)
	b.send(b.sync(b))
	a.send(a.heartbeat())
	s.send(describeGroups(group))
}

func groupsListed(s *session) {
	s.form(s.member(s.name("stable"), "m"))
	s.member(s.name("completing"), "m").join(with{"ProtocolType": "connect"})
	s.send(commitOffset(s.name("simple"), s.topic("a", 1), 0, 1))
	s.send(&kmsg.ListGroupsRequest{})
	for _, states := range [][]string{{"Stable"}, {"empty", "COMPLETINGREBALANCE"}, {" Stable "}, {"Dead", "nonsense"}, {""}} {
		s.send(&kmsg.ListGroupsRequest{StatesFilter: states})
	}
	for _, types := range [][]string{{"classic"}, {"CLASSIC", "nonsense"}, {"consumer"}, {"nonsense"}} {
		s.send(&kmsg.ListGroupsRequest{TypesFilter: types, StatesFilter: []string{"Stable"}})
	}
}

func groupsDeleted(s *session) {
	topic, simple := s.topic("a", 1), s.name("simple")
	m := s.member(s.name("g"), "m")
	s.form(m)
	m.send(m.commit(topic, 1))
	s.send(commitOffset(simple, topic, 0, 1))
	s.send(deleteGroups(m.group, simple, s.name("missing"), ""))
	m.send(m.leave())
	s.send(deleteGroups(m.group, m.group, simple))
	s.send(deleteGroups())
	s.send(describeGroups(m.group, simple))
	s.send(merge(fetchOffsets(m.group, topic, 0), fetchOffsets(simple, "")))
	s.member(m.group, "next").join()
}
