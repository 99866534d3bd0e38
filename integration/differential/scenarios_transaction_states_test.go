package differential

import (
	"fmt"

	"github.com/twmb/franz-go/pkg/kmsg"
)

// A situation leaves a producer's transactional id in some state. Partition 0
// of the topic is the one that its transaction has written to.
type situation struct {
	name  string
	reach func(p *producer, topic string)
}

const timedOut = "timed out"

func situations() []situation {
	return []situation{
		{"unknown", func(p *producer, _ string) { p.transactionalID += "-unknown" }},
		{"empty", func(*producer, string) {}},
		{"bumped", func(p *producer, _ string) { p.initialise(p.bump()) }},
		{"ongoing", func(p *producer, topic string) { p.write(topic, 0, "a") }},
		{"committed", func(p *producer, topic string) { p.write(topic, 0, "a"); p.commit() }},
		{"aborted", func(p *producer, topic string) { p.write(topic, 0, "a"); p.abort() }},
		{"ongoing again", func(p *producer, topic string) { p.write(topic, 0, "a"); p.commit(); p.write(topic, 0, "b") }},
		{"preparing to commit", func(p *producer, topic string) { holdMarkers(p, topic); p.commit() }},
		{"preparing to abort", func(p *producer, topic string) { holdMarkers(p, topic); p.abort() }},
		{"fenced", func(p *producer, topic string) {
			p.write(topic, 0, "a")
			p.send(initProducer(&p.transactionalID))
		}},
		{"replaced", func(p *producer, topic string) {
			p.write(topic, 0, "a")
			p.withWrongIdentity(0, 0).initialise(initProducer(&p.transactionalID))
		}},
		{timedOut, func(p *producer, topic string) {
			p.initialise(initProducer(&p.transactionalID), with{"TransactionTimeoutMillis": 1})
			p.send(p.addPartitions(topic, 0))
			p.until("the transaction has timed out", func() bool { return p.transactionOf(p.transactionalID).State == "CompleteAbort" })
		}},
	}
}

// holdMarkers opens a transaction that will stay in its Prepare state: the
// partition has heard from a later coordinator, and refuses this one's marker.
func holdMarkers(p *producer, topic string) {
	p.transactionalID += heldSuffix
	for range 2 {
		p.initialise(initProducer(&p.transactionalID))
	}
	p.send(p.marker(topic, false, 0), with{"CoordinatorEpoch": 1000})
	p.write(topic, 0, "a")
}

// transactionStateScenarios sends every request, with the right and with wrong
// ids and epochs, to a transaction in every state, under both protocols.
func transactionStateScenarios() []scenario {
	var scenarios []scenario
	for protocol, versions := range protocols() {
		for _, situation := range situations() {
			scenarios = append(scenarios, scenario{
				name: "transaction " + situation.name + ", " + protocol, versions: versions,
				play: func(s *session) { everyRequest(s, situation) },
			})
		}
	}
	return scenarios
}

func everyRequest(s *session, situation situation) {
	topic := s.topic("a", 2)
	s.send(merge(produce(topic, 0, s.batch("first")), produce(topic, 1, s.batch("first"))))
	const firstOpening = 3
	requests := []func(*producer) kmsg.Request{
		func(p *producer) kmsg.Request { return p.endRequest(true) },
		func(p *producer) kmsg.Request { return p.endRequest(false) },
		func(p *producer) kmsg.Request { return p.bump() },
		func(p *producer) kmsg.Request { return p.addPartitions(topic, 1) },
		func(p *producer) kmsg.Request { return p.addOffsets(s.name("g")) },
		func(p *producer) kmsg.Request { return p.commitOffset(s.name("g"), topic, 0, 1) },
		func(p *producer) kmsg.Request { return p.produce(topic, 0, "x", "y") },
		func(p *producer) kmsg.Request { return p.produce(topic, 1, "x", "y") },
	}
	poses := []struct {
		ids    int64
		epochs int16
	}{{0, 0}, {0, -1}, {0, 1}, {1 << 40, 0}}
	for i, request := range requests {
		for _, pose := range poses {
			if situation.name == timedOut && pose.epochs > 0 && i >= firstOpening {
				continue // It would open a transaction that races with its own timeout.
			}
			p := s.producer(fmt.Sprintf("request%d,id%+d,epoch%+d", i, pose.ids, pose.epochs))
			p.initialise(initProducer(&p.transactionalID)) // so that there is an earlier epoch
			situation.reach(p, topic)
			s.send(request(p.withWrongIdentity(pose.ids, pose.epochs)))
			s.send(p.describe())
		}
	}
}
