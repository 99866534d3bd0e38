//go:build soak

package differential

import (
	"maps"
	"math"
	"slices"
	"testing"
	"time"

	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/minnow/minnow/integration/harness"
)

const randomSeeds = 100

func slowScenarios() []scenario {
	var scenarios []scenario
	for protocol, versions := range protocols() {
		scenarios = append(scenarios, scenario{name: "transactions run out of epochs, " + protocol, play: epochsRunOut, versions: versions})
	}
	return scenarios
}

func epochsRunOut(s *session) {
	topic, p := s.topic("a", 1), s.producer("p")
	for p.epoch < math.MaxInt16-3 {
		bumped := s.ask(p.bump()).(*kmsg.InitProducerIDResponse)
		if bumped.ProducerEpoch != p.epoch+1 {
			s.giveUp("epoch %d was bumped to %d, with error code %d", p.epoch, bumped.ProducerEpoch, bumped.ErrorCode)
		}
		p.epoch++
	}
	for range 4 {
		p.write(topic, 0, "a")
		before := p.withWrongIdentity(0, 0)
		p.commit()
		s.send(before.endRequest(true))
		s.send(before.endRequest(false))
		if p.version(kmsg.EndTxn) < 5 {
			p.initialise(p.bump())
			// At the last epoch Kafka fails this retry with UNKNOWN_SERVER_ERROR, and Minnow
			// answers it as at any other: see docs/transactions.md.
			if p.epoch != math.MaxInt16-1 {
				s.send(before.bump())
			}
		}
		s.send(p.describe())
	}
	s.send(fetchCommitted(topic, 0, 0))
}

// TestRepliesUnderOtherSettings needs a pair of brokers of its own, and the
// minute that is the shortest time for which offsets can be kept.
func TestRepliesUnderOtherSettings(t *testing.T) {
	changed := properties()
	maps.Copy(changed, harness.Properties{
		"auto.create.topics.enable":                                  "false",
		"delete.topic.enable":                                        "false",
		"num.partitions":                                             "2",
		"fetch.max.bytes":                                            "1024",
		"max.request.partition.size.limit":                           "3",
		"offsets.retention.minutes":                                  "1",
		"offsets.retention.check.interval.ms":                        "300",
		"transactional.id.expiration.ms":                             "20000",
		"transaction.remove.expired.transaction.cleanup.interval.ms": "300",
		"transaction.partition.verification.enable":                  "false",
	})
	defer func(before time.Duration) { *replyTimeout = before }(*replyTimeout)
	*replyTimeout += 2 * time.Minute
	pair := singleNodes(t, changed, "")
	t.Run("scenarios", func(t *testing.T) {
		pair.runScenarios(t, []scenario{
			{name: "topics stay as they are", play: topicsStay, across: across(kmsg.DeleteTopics)},
			{name: "the broker's limits", play: brokerLimits},
			{name: "offsets expire", play: offsetsExpire},
			{name: "transactional ids expire", play: transactionalIDsExpire},
			{name: "writes are not verified", play: writesVerified, versions: oldProtocol()},
		})
	})
}

func topicsStay(s *session) {
	s.send(metadata(s.name("missing"), "."), with{"AllowAutoTopicCreation": true})
	s.send(createTopic(s.name("a"), -1))
	s.send(deleteTopics(s.name("a"), s.name("missing")))
	s.send(metadata())
}

func brokerLimits(s *session) {
	topic := s.topic("a", 5)
	s.send(describeTopicPartitions(100, topic))
	for range 3 {
		s.send(produce(topic, 0, s.sized(442))) // Two make the limit.
	}
	s.send(fetch(topic, 0, 0))
}

func offsetsExpire(s *session) {
	read, dropped := s.topic("read", 1), s.topic("dropped", 1)
	live, left := s.member(s.name("live"), "m").subscribed(read), s.member(s.name("left"), "m").subscribed(read)
	for _, m := range []*member{live, left} {
		s.form(m)
		m.send(merge(m.commit(read, 1), m.commit(dropped, 1)))
	}
	left.send(left.leave())
	s.send(commitOffset(s.name("kept"), read, 0, 1), with{"Version": 2, "RetentionTimeMillis": longMillis})
	s.send(commitOffset(s.name("simple"), read, 0, 1))
	s.awaitGroup(s.name("simple"), "Dead", 0)
	s.awaitGroup(left.group, "Dead", 0)
	s.until("the offset of the topic that nobody reads has expired", func() bool {
		return len(s.ask(fetchOffsets(live.group, "")).(*kmsg.OffsetFetchResponse).Groups[0].Topics) < 2
	})
	s.send(merge(fetchOffsets(live.group, ""), fetchOffsets(left.group, ""), fetchOffsets(s.name("kept"), "")))
	s.send(&kmsg.ListGroupsRequest{})
}

func transactionalIDsExpire(s *session) {
	topic, open, idle := s.topic("a", 1), s.producer("open"), s.producer("idle")
	open.write(topic, 0, "a")
	idle.write(topic, 0, "b")
	idle.commit()
	s.until("the idle id has expired", func() bool { return s.transactionOf(idle.transactionalID).ErrorCode != 0 })
	s.send(listTransactions())
	idle.write(topic, 0, "c")
	idle.abort()
	s.send(idle.bump())
	open.commit()
}

func TestToolsOnThreeNodes(t *testing.T) {
	kafka, minnow := harness.StartKafkaCluster(t, 3, nil), harness.StartMinnowCluster(t, 3, nil)
	pair := newBrokerPair(t, kafka.Node(1).Address, minnow.Node(1).Address, prepareBroker)
	pair.runScenarios(t, []scenario{{name: "tools", play: toolsOnThreeNodes, alone: true}})
}

func toolsOnThreeNodes(s *session) {
	topic := s.name("a")
	await := func(leader int32, replicas ...int32) {
		s.until("the partition has moved", func() bool {
			described := s.ask(metadata(topic)).(*kmsg.MetadataResponse).Topics[0].Partitions[0]
			return described.Leader == leader && slices.Equal(described.Replicas, replicas) && len(described.ISR) == len(replicas)
		})
		s.tool("topics --describe --topic ~a", hiding(`Isr: (\d),(\d)`)) // in the order in which they caught up
	}
	move := func(replicas string) string {
		plan := s.file(`{"version": 1, "partitions": [{"topic": "~a", "partition": 0, "replicas": [` + replicas + `]}]}`)
		s.tool("reassign-partitions --execute --throttle 10000000 --reassignment-json-file " + plan)
		return plan
	}
	s.tool("topics --create --topic ~a --replica-assignment 1:2")
	s.tool("console-producer --topic ~a --sync", typing("one\ntwo\n"))
	await(1, 1, 2)

	plan := move("3,1")
	await(1, 3, 1)
	s.tool("reassign-partitions --verify --reassignment-json-file " + plan)
	s.tool("leader-election --election-type preferred --topic ~a --partition 0")
	await(3, 3, 1)
	s.tool("leader-election --election-type preferred --topic ~a --partition 0")

	plan = move("2")
	await(2, 2)
	s.tool("reassign-partitions --list")
	s.tool("reassign-partitions --verify --reassignment-json-file " + plan)
	s.tool("console-consumer --topic ~a --partition 0 --offset earliest --max-messages 2")
	move("4")

	s.tool("cluster list-endpoints @", inAnyOrder)
	s.tool("metadata-quorum describe --status", hiding(`^(?:Leader\w+|HighWatermark|MaxFollowerLag\w*): (\S+)`))
	s.tool("metadata-quorum describe --replication", inAnyOrder, hiding(`^\d (\S+) (\d+) (\d+) .* (Leader|Follower)$`))
}
