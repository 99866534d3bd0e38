package differential

import (
	"strings"

	"github.com/twmb/franz-go/pkg/kmsg"
)

func metadataScenarios() []scenario {
	return []scenario{
		{name: "metadata", play: topicMetadata, across: across(kmsg.Metadata)},
		{name: "metadata by id", play: metadataByID},
		{name: "metadata creates topics", play: automaticCreation, across: across(kmsg.Metadata)},
		{name: "metadata of the cluster", play: clusterMetadata, across: across(kmsg.DescribeCluster)},
		{name: "metadata in pages", play: topicPartitionPages, across: across(kmsg.DescribeTopicPartitions)},
		{name: "metadata of coordinators", play: coordinators, across: across(kmsg.FindCoordinator)},
	}
}

func (r *run) badTopicNames() []string {
	return []string{"", ".", "..", r.name("two words"), r.name("a/b"), r.name("é"), r.name(strings.Repeat("n", 250-len(r.prefix)))}
}

func topicMetadata(s *session) {
	a, b := s.topic("a", 1), s.topic("b", 20)
	s.send(metadata())
	s.send(&kmsg.MetadataRequest{Topics: []kmsg.MetadataRequestTopic{}})
	s.send(metadata(b, a, b))
	s.send(metadata(offsetsTopic, transactionsTopic))
	s.send(metadata(s.badTopicNames()...))
	s.send(metadata(s.badTopicNames()...), with{"AllowAutoTopicCreation": true})
	s.send(metadata(a), with{"IncludeClusterAuthorizedOperations": true, "IncludeTopicAuthorizedOperations": true})
	if s.version(kmsg.Metadata) >= 4 { // Older ones would create the topic.
		s.send(metadata(a, s.name("missing"), "."), with{"IncludeTopicAuthorizedOperations": true})
		s.send(metadata(s.name("missing")))
	}
}

func metadataByID(s *session) {
	a, b := s.topic("a", 1), s.topic("b", 2)
	byID := func(topic string) *kmsg.MetadataRequest {
		return &kmsg.MetadataRequest{Topics: []kmsg.MetadataRequestTopic{{TopicID: s.topicID(topic)}}}
	}
	for version := 10; version <= int(s.version(kmsg.Metadata)); version++ {
		at := with{"Version": version}
		s.send(byID(a), at)
		s.send(merge(byID(a), byID(a), byID("missing")), at, with{"IncludeTopicAuthorizedOperations": true})
		s.send(merge(byID(a), metadata(b)), at)
		s.send(metadata(b), at, with{"TopicID": s.topicID(a)})
		s.send(metadata(b), at, with{"Topic": nil})
	}
}

func automaticCreation(s *session) {
	topic := s.name("new")
	s.send(metadata(topic), with{"AllowAutoTopicCreation": true})
	s.awaitTopic(topic)
	s.catchUp()
	s.send(describeTopicPartitions(10, topic))
	s.send(produce(topic, 0, s.batch("a")))
}

func clusterMetadata(s *session) {
	for _, endpointType := range []int{1, 2, 0, 9} {
		s.send(&kmsg.DescribeClusterRequest{}, with{"EndpointType": endpointType})
	}
	s.send(&kmsg.DescribeClusterRequest{EndpointType: 1, IncludeClusterAuthorizedOperations: true, IncludeFencedBrokers: true})
}

func topicPartitionPages(s *session) {
	a, b, c := s.topic("a", 3), s.topic("b", 2), s.topic("c", 1)
	from := func(topic string, partition int32) with {
		return with{"Cursor": &kmsg.DescribeTopicPartitionsRequestCursor{Topic: topic, Partition: partition}}
	}
	for _, limit := range []int32{2000, 6, 5, 4, 3, 1, 0, -1} {
		s.send(describeTopicPartitions(limit, c, a, b))
	}
	s.send(describeTopicPartitions(2000))
	s.send(describeTopicPartitions(2000), from(b, 1))
	s.send(describeTopicPartitions(2000), from(s.name("bb"), 0))
	s.send(describeTopicPartitions(10, a, a, s.name("aa"), offsetsTopic))
	s.send(describeTopicPartitions(3, a, s.name("aa"), b))
	s.send(describeTopicPartitions(10, s.badTopicNames()...))
	for _, partition := range []int32{0, 1, 2, 9, -1} {
		s.send(describeTopicPartitions(2, a, b, c), from(b, partition))
	}
	s.send(describeTopicPartitions(2, a, b), from(c, 0))
}

func coordinators(s *session) {
	for _, kind := range []int8{groupKey, transactionKey} {
		s.send(findCoordinator(kind, s.name("a")))
		s.send(findCoordinator(kind, ""))
		s.send(findCoordinator(kind, s.name("b"), s.name("a"), s.name("b")))
	}
	s.send(findCoordinator(groupKey, "a"), with{"CoordinatorKeys": nil})
	s.send(findCoordinator(9, s.name("a")))
	s.send(findCoordinator(-1, s.name("a")))
	s.send(findCoordinator(shareKey, "not a share partition"))
	s.send(findCoordinator(shareKey, "group:AAAAAAAAAAAAAAAAAAAAAQ:0"))
}
