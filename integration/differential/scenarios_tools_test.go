package differential

import (
	"fmt"
	"path/filepath"

	"github.com/twmb/franz-go/pkg/kgo"
	"github.com/twmb/franz-go/pkg/kmsg"
)

func toolScenarios() []scenario {
	return []scenario{
		{name: "tools for topics", play: topicsTool},
		{name: "tools for configs", play: configsTool},
		{name: "tools for the broker's configs", play: brokerConfigsTool, alone: true},
		{name: "tools for records", play: recordTools},
		{name: "tools for groups", play: groupsTool},
		{name: "tools for the cluster", play: clusterTools},
		{name: "tools for transactions", play: transactionsTool},
		{name: "tools on the internal topics", play: internalTopicFormatters, alone: true},
		{name: "tools on a segment", play: segmentDumped},
	}
}

func topicsTool(s *session) {
	s.tool("topics --create --topic ~a --partitions 2 --config retention.ms=-1")
	s.tool("topics --create --topic ~a")
	s.tool("topics --create --topic ~a --if-not-exists")
	s.tool("topics --create --topic ~b --replica-assignment 1,1")
	s.tool("topics --create --topic ~c --replication-factor 2")
	s.tool("topics --alter --topic ~a --partitions 3")
	s.tool("topics --alter --topic ~a --partitions 1")
	s.tool("topics --list")
	s.tool("topics --describe --topic ~a")
	s.tool("topics --describe --topic ~.* --under-replicated-partitions")
	s.tool("topics --describe --topic ~missing")
	s.tool("topics --delete --topic ~a,~b")
	s.tool("topics --list --exclude-internal")
}

func configsTool(s *session) {
	s.topic("a", 1)
	s.tool("configs --topic ~a --alter --add-config retention.ms=-1,cleanup.policy=[compact,delete]")
	s.tool("configs --topic ~a --alter --add-config retention.ms=soon")
	s.tool("configs --topic ~a --describe")
	s.tool("configs --topic ~a --alter --delete-config retention.ms")
	s.tool("configs --topic ~a --describe --all")
	s.tool("configs --topic ~missing --describe")
}

func brokerConfigsTool(s *session) {
	s.tool("configs --broker 1 --alter --add-config log.retention.ms=999999999")
	s.tool("configs --broker-defaults --alter --add-config log.retention.ms=888888888")
	s.tool("configs --broker 1 --alter --add-config node.id=2")
	s.tool("configs --entity-type brokers --describe")
	s.tool("configs --broker 1 --alter --delete-config log.retention.ms")
	s.tool("configs --broker-defaults --alter --delete-config log.retention.ms")
}

func recordTools(s *session) {
	s.topic("a", 1)
	s.tool("console-producer --topic ~a --sync --reader-property parse.key=true --reader-property parse.headers=true",
		typing("h:1\tk\tone\nh:2,i:3\tl\ttwo\nh:4\tk\tthree\n"))
	s.tool("console-consumer --topic ~a --group ~g --from-beginning --max-messages 3 --formatter-property print.key=true " +
		"--formatter-property print.headers=true --formatter-property print.offset=true --formatter-property print.timestamp=true")
	s.tool("consumer-groups --describe --group ~g")
	s.tool("log-dirs --describe --topic-list ~a")
	for _, offset := range []int{2, 9} {
		s.tool("delete-records --offset-json-file " + s.file(fmt.Sprintf(`{"partitions": [{"topic": "~a", "partition": 0, "offset": %d}]}`, offset)))
	}
	for _, time := range []string{"earliest", "latest", "1"} {
		s.tool("get-offsets --topic ~a --time " + time)
	}
	s.tool("console-consumer --topic ~a --partition 0 --offset earliest --max-messages 1")
}

func groupsTool(s *session) {
	topic := s.topic("a", 1)
	s.send(produce(topic, 0, s.batch("a", "b", "c", "d")))
	m := s.member(s.name("g"), "m").subscribed(topic)
	m.join()
	assignment := kmsg.ConsumerMemberAssignment{Topics: []kmsg.ConsumerMemberAssignmentTopic{{Topic: topic, Partitions: []int32{0}}}}
	m.ask(m.sync(m), with{"MemberAssignment": assignment.AppendTo(nil)})
	m.send(m.commit(topic, 1))
	s.tool("consumer-groups --list --state --type")
	s.tool("groups --list")
	for _, view := range []string{"--offsets --verbose", "--members --verbose", "--state"} {
		s.tool("consumer-groups --describe --group ~g " + view)
	}
	s.tool("consumer-groups --reset-offsets --group ~g --topic ~a --to-earliest --execute")
	s.tool("consumer-groups --delete-offsets --group ~g --topic ~a")
	s.tool("consumer-groups --delete --group ~g")

	m.send(m.leave())
	for _, target := range []string{"--to-latest --dry-run", "--shift-by 2 --execute", "--by-duration P1D --execute"} {
		s.tool("consumer-groups --reset-offsets --group ~g --topic ~a " + target)
	}
	s.tool("consumer-groups --describe --group ~g")
	s.tool("consumer-groups --delete --group ~g")
	s.tool("consumer-groups --describe --group ~g")
}

func clusterTools(s *session) {
	s.tool("cluster cluster-id @")
	s.tool("cluster list-endpoints @ --include-fenced-brokers")
	s.tool("features describe", hiding(`Epoch: (\d+)`))
	s.tool("features upgrade --feature transaction.version=2 --dry-run")
	s.tool("features upgrade --feature transaction.version=9")
	s.tool("broker-api-versions")
	s.tool("metadata-quorum describe --status", hiding(`^(?:LeaderEpoch|HighWatermark): (\d+)`))
}

func transactionsTool(s *session) {
	topic, open, done := s.topic("a", 1), s.producer("open"), s.producer("done")
	done.write(topic, 0, "a")
	done.commit()
	open.write(topic, 0, "b")
	s.tool("transactions list", inAnyOrder, hiding(` 1 (\d+) `))
	s.tool("transactions describe --transactional-id ~open", hiding(`open (\d+) .* (\d+) run`))
	s.tool("transactions describe --transactional-id ~unknown")
	s.tool("transactions describe-producers --topic ~a --partition 0", inAnyOrder, hiding(`^(\d+) `))
	s.tool("transactions find-hanging --topic ~a")
	s.tool("transactions abort --topic ~a --partition 0 --start-offset 1")
	s.tool("transactions abort --topic ~a --partition 0 --start-offset 2")
	s.send(fetchCommitted(topic, 0, 0))
	s.tool("transactions forceTerminateTransaction --transactionalId ~open")
	s.awaitMarkers(open.transactionalID)
	s.send(open.describe())
}

// internalTopicFormatters shows that both coordinators write Kafka's records.
func internalTopicFormatters(s *session) {
	ends := func(topic string) (offsets [3]int64) {
		for partition := range offsets {
			offsets[partition] = s.ask(listOffsets(topic, int32(partition), latest)).(*kmsg.ListOffsetsResponse).Topics[0].Partitions[0].Offset
		}
		return offsets
	}
	// read prints the records that a piece of work adds to the partition that it adds most to.
	read := func(topic, formatter string, records int, work func(), options ...toolOption) {
		before := ends(topic)
		work()
		after, busiest := ends(topic), 0
		for partition := range after {
			if after[partition]-before[partition] > after[busiest]-before[busiest] {
				busiest = partition
			}
		}
		s.tool(fmt.Sprintf("console-consumer --topic %s --partition %d --offset %d --max-messages %d --formatter org.apache.kafka.tools.consumer.%s",
			topic, busiest, before[busiest], records, formatter), options...)
	}
	topic, m := s.topic("a", 1), s.member(s.name("g"), "m").static("i")
	m.join()
	read(offsetsTopic, "GroupMetadataMessageFormatter", 1, func() { m.send(m.sync(m)) })
	read(offsetsTopic, "OffsetsMessageFormatter", 1, func() { m.send(m.commit(topic, 5)) })
	read(transactionsTopic, "TransactionLogMessageFormatter", 1, func() { s.producer("p") }, hiding(`roducerId":(\d+)`))
}

func segmentDumped(s *session) {
	topic, p := s.topic("a", 1), s.producer("p")
	s.send(produce(topic, 0, s.batch("key=value", "gone=")))
	s.send(produce(topic, 0, s.batch("packed").compressed(kgo.ZstdCompression())))
	p.write(topic, 0, "aborted")
	p.abort()

	// Kafka names a partition's directory after the topic, and Minnow adds the topic's id.
	root := s.ask(describeLogDirs(topic, 0)).(*kmsg.DescribeLogDirsResponse).Dirs[0].Dir
	var segments []string
	for _, pattern := range []string{topic + "-0", filepath.Join("partitions", fmt.Sprintf("*%x*", s.topicID(topic)))} {
		found, _ := filepath.Glob(filepath.Join(root, pattern, "*.log"))
		segments = append(segments, found...)
	}
	if len(segments) != 1 {
		s.giveUp("the partition has the segments %q", segments)
	}
	s.tool("dump-log --print-data-log --files "+segments[0], hiding(`producerId: (\d+) .* crc: (\d+)`))
}
