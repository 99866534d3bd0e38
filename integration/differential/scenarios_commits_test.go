package differential

import (
	"strings"

	"github.com/twmb/franz-go/pkg/kmsg"
)

func commitScenarios() []scenario {
	versions := across(kmsg.OffsetFetch, kmsg.OffsetCommit)
	return []scenario{
		{name: "commits", play: commits, across: versions},
		{name: "commits refused", play: commitsRefused, across: versions},
		{name: "commits by members", play: commitsByMembers, across: versions},
		{name: "commits deleted", play: commitsDeleted, across: across(kmsg.OffsetDelete)},
	}
}

func commits(s *session) {
	a, b, group, other := s.topic("a", 3), s.topic("b", 1), s.name("g"), s.name("other")
	s.send(fetchOffsets(group, a, 0))
	s.send(fetchOffsets(group, ""))
	s.send(merge(commitOffset(group, b, 0, 5), commitOffset(group, a, 1, 6), commitOffset(group, a, 0, 7), commitOffset(group, a, 0, 3)))
	s.send(fetchOffsets(group, a, 2, 1, 0, 0, 9, -1))
	s.send(fetchOffsets(group, ""))
	s.send(fetchOffsets(group, a))
	s.send(fetchOffsets(group, s.name("missing"), 0))
	for _, edit := range []with{
		{"Metadata": nil},
		{"Metadata": ""},
		{"Metadata": strings.Repeat("m", 4096)},
		{"Metadata": strings.Repeat("é", 4096)},
		{"LeaderEpoch": 7},
		{"LeaderEpoch": -7},
		{"Offset": -1},
		{"Offset": -9},
		{"RetentionTimeMillis": longMillis},
	} {
		s.send(commitOffset(group, a, 0, 1), edit)
		s.send(fetchOffsets(group, a, 0), with{"RequireStable": true})
	}
	s.send(commitOffset(other, b, 0, 9))
	s.send(merge(fetchOffsets(other, ""), fetchOffsets(s.name("missing"), b, 0), fetchOffsets(group, b, 0), fetchOffsets(other, a, 0)))
	s.send(fetchOffsets(group, a, 0), with{"MemberID": "stranger", "MemberEpoch": 4})
	s.send(fetchOffsets(group, a, 0), with{"Groups": nil})
	s.send(describeGroups(group))
}

func commitsRefused(s *session) {
	topic, group := s.topic("a", 2), s.name("g")
	refuse := func() {
		for _, edit := range []with{
			{"Generation": 0},
			{"Generation": 1, "MemberID": "stranger"},
			{"Partition": 2},
			{"Partition": -1},
			{"Partitions": nil},
			{"Topics": nil},
		} {
			s.send(commitOffset(group, topic, 0, 1), edit)
		}
		s.send(commitOffset(group, s.name("missing"), 0, 1))
		s.send(describeGroups(group))
	}
	refuse()
	s.send(commitOffset(group, topic, 0, 2), with{"MemberID": "stranger"})
	s.send(commitOffset(group, topic, 0, 3), with{"InstanceID": "i", "Generation": -5})
	refuse()
	large := edited(commitOffset(group, topic, 1, 4), with{"Metadata": strings.Repeat("m", 4097)})
	s.send(merge(commitOffset(group, topic, 0, 4), large, commitOffset(group, topic, 2, 4), commitOffset(group, s.name("missing"), 0, 4)))
	s.send(fetchOffsets(group, topic, 0, 1))
	s.send(commitOffset(group, topic, 0, 5), with{"TopicID": nil})
	s.send(fetchOffsets(group, topic, 0), with{"TopicID": nil})
}

func commitsByMembers(s *session) {
	topic, group := s.topic("a", 1), s.name("g")
	a, b := s.member(group, "a"), s.member(group, "b")
	var offset int64
	try := func() {
		for _, edit := range []with{
			{},
			{"Generation": a.generation + 1},
			{"Generation": -1},
			{"Generation": -1, "MemberID": ""},
			{"MemberID": ""},
			{"MemberID": "stranger"},
			{"InstanceID": "i"},
		} {
			offset++
			a.send(a.commit(topic, offset), edit)
		}
		s.send(fetchOffsets(group, topic, 0))
	}
	a.join()
	try()
	a.send(a.sync(a))
	try()
	joined := b.startJoin()
	s.awaitGroup(group, "PreparingRebalance", 2)
	try()
	a.send(a.leave())
	joined()
	b.send(b.leave())
	try()
}

func commitsDeleted(s *session) {
	a, b, group := s.topic("a", 2), s.topic("b", 1), s.name("g")
	both := func(group string) {
		s.send(merge(commitOffset(group, a, 0, 1), commitOffset(group, a, 1, 1), commitOffset(group, b, 0, 1)))
	}
	try := func(group string) {
		s.send(merge(deleteOffset(group, a, 0), deleteOffset(group, a, 5), deleteOffset(group, b, 0), deleteOffset(group, s.name("missing"), 0)))
		s.send(fetchOffsets(group, ""))
	}
	try(group)
	s.send(deleteOffset("", a, 0))
	s.send(deleteOffset(group, s.name("missing"), 0))
	both(group)
	try(group)
	try(group)
	s.send(deleteOffset(group, a, 0), with{"Topics": nil})

	both(group)
	subscriber := s.member(group, "m").subscribed(a)
	s.form(subscriber)
	try(group)
	subscriber.send(subscriber.leave())
	try(group)

	both(s.name("opaque"))
	s.form(s.member(s.name("opaque"), "m"))
	try(s.name("opaque"))

	both(s.name("connect"))
	s.member(s.name("connect"), "m").join(with{"ProtocolType": "connect"})
	try(s.name("connect"))
}
