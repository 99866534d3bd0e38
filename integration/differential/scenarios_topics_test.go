package differential

import (
	"strings"

	"github.com/twmb/franz-go/pkg/kmsg"
)

func topicScenarios() []scenario {
	return []scenario{
		{name: "topics created", play: topicsCreated, across: across(kmsg.CreateTopics)},
		{name: "topics refused", play: topicsRefused, across: across(kmsg.CreateTopics)},
		{name: "topics deleted", play: topicsDeleted, across: across(kmsg.DeleteTopics)},
		{name: "topics deleted by id", play: topicsDeletedByID},
		{name: "topics recreated", play: topicsRecreated},
		{name: "topics grown", play: topicsGrown, across: across(kmsg.CreatePartitions)},
	}
}

// placed creates a topic from partition numbers, each followed by its replicas.
func placed(topic string, assignment ...[]int32) *kmsg.CreateTopicsRequest {
	request := edited(createTopic(topic, -1), with{"ReplicationFactor": -1})
	for _, entry := range assignment {
		request.Topics[0].ReplicaAssignment = append(request.Topics[0].ReplicaAssignment,
			kmsg.CreateTopicsRequestTopicReplicaAssignment{Partition: entry[0], Replicas: entry[1:]})
	}
	return request
}

func topicsCreated(s *session) {
	s.send(createTopic(s.name("checked"), 2, "retention.ms=5"), with{"ValidateOnly": true})
	s.send(merge(
		createTopic(s.name("z"), 3, "cleanup.policy=compact, delete", "retention.ms=-1", "segment.bytes= 2000000"),
		edited(createTopic(s.name("defaults"), -1), with{"ReplicationFactor": -1}),
		placed(s.name("placed"), []int32{1, 1}, []int32{0, 1}),
		createTopic(s.name("bad"), 0),
		createTopic(s.name("Z"), 1),
		createTopic(s.name("a.b"), 1),
		createTopic(s.name(strings.Repeat("n", 249-len(s.prefix))), 1),
	))
	s.send(metadata())
	s.send(createTopic(s.name("z"), 1))
	s.send(createTopic(s.name("z"), 0), with{"ValidateOnly": true})
	s.send(createTopic(s.name("a_b"), 1))
	s.send(createTopic(s.name("a"), 1), with{"Topics": nil})
}

func topicsRefused(s *session) {
	topic := s.name("a")
	for _, name := range append(s.badTopicNames(), offsetsTopic, "__cluster_metadata") {
		s.send(createTopic(name, 1))
	}
	for _, partitions := range []int32{0, -2, 10_001, 1<<31 - 1} {
		s.send(createTopic(topic, partitions))
	}
	for _, replicas := range []int{0, -2, 2, 1<<15 - 1} {
		s.send(createTopic(topic, 1), with{"ReplicationFactor": replicas})
	}
	for _, assignment := range [][][]int32{{{0}}, {{0, 2}}, {{0, -1}}, {{0, 1, 1}}, {{1, 1}}, {{-1, 1}}, {{0, 1}, {0, 1}}, {{0, 1}, {2, 1}}} {
		s.send(placed(topic, assignment...))
	}
	s.send(placed(topic, []int32{0, 1}), with{"NumPartitions": 1})
	s.send(placed(topic, []int32{0, 1}), with{"ReplicationFactor": 1})
	for _, config := range []string{"nonsense=1", "retention.ms=soon", "retention.ms", "segment.bytes=200", "log.retention.ms=5", "=1"} {
		s.send(createTopic(topic, 1, config))
	}
	s.send(createTopic(topic, 0, "nonsense=1"))
	s.send(createTopic(".", 0, "nonsense=1"))
	s.send(merge(createTopic(topic, 1), createTopic(s.name("b"), 0), createTopic(topic, 2)))
	s.send(merge(createTopic(topic, 6000), createTopic(s.name("b"), 6000)), with{"ValidateOnly": true})
	s.send(metadata())
}

func topicsDeleted(s *session) {
	a, b, c := s.topic("a", 1), s.topic("b", 2), s.topic("c", 1)
	s.send(deleteTopics(b, s.name("missing"), a))
	s.send(deleteTopics(a))
	s.send(deleteTopics(c, c))
	s.send(deleteTopics(s.badTopicNames()...))
	s.send(deleteTopics())
	s.send(metadata())
}

func topicsDeletedByID(s *session) {
	a, b := s.topic("a", 1), s.topic("b", 1)
	byID := func(topic string) *kmsg.DeleteTopicsRequest {
		return edited(deleteTopics(topic), with{"Topic": nil, "TopicID": s.topicID(topic)})
	}
	s.send(byID("missing"))
	s.send(merge(byID(a), byID(a)))
	s.send(merge(byID(a), deleteTopics(a)))
	s.send(deleteTopics(a), with{"TopicID": s.topicID(a)})
	s.send(deleteTopics(a), with{"Topic": nil})
	s.send(merge(byID(a), deleteTopics(b)))
	s.send(byID(a))
	s.send(metadata())
}

func topicsRecreated(s *session) {
	topic, group := s.topic("a", 2, "retention.ms=-1"), s.name("g")
	old := with{"TopicID": s.topicID(topic)}
	s.send(produce(topic, 0, s.batch("old")))
	s.send(commitOffset(group, topic, 0, 1))
	s.send(deleteTopics(topic))
	s.until("the topic's offsets are gone", func() bool {
		return s.ask(fetchOffsets(group, topic, 0), with{"Version": 9}).(*kmsg.OffsetFetchResponse).Groups[0].Topics[0].Partitions[0].Offset < 0
	})
	use := func(edits ...with) {
		s.send(produce(topic, 0, s.batch("new")), edits...)
		s.send(fetch(topic, 0, 0), edits...)
		s.send(fetchOffsets(group, topic, 0), edits...)
	}
	use()
	use(with{"Version": 9})
	s.send(createTopic(topic, 1))
	use(old)
	use()
	s.send(metadata(topic))
	s.send(describeConfigs(topicResource, topic, "retention.ms"))
}

func topicsGrown(s *session) {
	a, b := s.topic("a", 2), s.topic("b", 1)
	for _, count := range []int32{2, 1, 0, -1, 1<<31 - 1} {
		s.send(createPartitions(a, count))
	}
	for _, assignment := range [][][]int32{{}, {{}}, {{2}}, {{1, 1}}, {{1}, {1}}} {
		request := createPartitions(a, 3, assignment...)
		if len(assignment) == 0 {
			edited(request, with{"Assignment": []kmsg.CreatePartitionsRequestTopicAssignment{}})
		}
		s.send(request)
	}
	s.send(merge(createPartitions(s.name("missing"), 2), createPartitions(".", 2)))
	s.send(merge(createPartitions(a, 3), createPartitions(a, 4)))
	s.send(createPartitions(a, 9), with{"ValidateOnly": true})
	s.send(createPartitions(a, 9), with{"Topics": nil})
	s.send(merge(createPartitions(b, 3, []int32{1}, []int32{1}), createPartitions(a, 3)))
	s.send(metadata(a, b))
	s.send(produce(a, 2, s.batch("a")))
}
