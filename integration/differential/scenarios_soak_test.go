//go:build soak

package differential

import (
	"maps"
	"math"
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
		before := p.posing(0, 0)
		p.commit()
		s.send(before.endRequest(true))
		s.send(before.endRequest(false))
		if p.version(kmsg.EndTxn) < 5 {
			p.initialise(p.bump())
			s.send(before.bump())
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
	defer func(before time.Duration) { *patience = before }(*patience)
	*patience += 2 * time.Minute
	j := newJudge(t, changed, "")
	t.Run("scenarios", func(t *testing.T) {
		j.hear(t, []scenario{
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
