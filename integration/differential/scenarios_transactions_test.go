package differential

import (
	"strings"

	"github.com/twmb/franz-go/pkg/kmsg"
)

func transactionScenarios() []scenario {
	every := across(kmsg.Produce, kmsg.InitProducerID, kmsg.AddOffsetsToTxn, kmsg.EndTxn, kmsg.TxnOffsetCommit)
	scenarios := []scenario{
		{name: "transactions", play: transactions, across: every, versions: newProtocol()},
		{name: "transactions initialised", play: transactionsInitialised, across: across(kmsg.InitProducerID)},
		{name: "transactions fence in every version", play: fencedInEveryVersion, across: append(every, kmsg.AddPartitionsToTxn)},
		{name: "transactions add partitions", play: partitionsAdded, across: across(kmsg.AddPartitionsToTxn), versions: oldProtocol()},
		{name: "transactions verify writes", play: writesVerified, across: across(kmsg.Produce), versions: oldProtocol()},
		{name: "transactions commit offsets", play: offsetsInTransactions, across: across(kmsg.TxnOffsetCommit), versions: oldProtocol()},
		{name: "transactions check members", play: membersInTransactions, across: across(kmsg.TxnOffsetCommit), versions: oldProtocol()},
		{name: "transactions hide offsets", play: unstableOffsets, across: across(kmsg.OffsetFetch)},
		{name: "transactions marked", play: markersWritten, across: across(kmsg.WriteTxnMarkers), versions: oldProtocol()},
		{name: "transactions listed", play: transactionsListed, across: across(kmsg.ListTransactions, kmsg.DescribeTransactions)},
	}
	for protocol, versions := range protocols() {
		scenarios = append(scenarios,
			scenario{name: "transactions keep sequences, " + protocol, play: transactionSequences, versions: versions},
			scenario{name: "transactions outlive topics and groups, " + protocol, play: deletedUnderTransaction, versions: versions})
	}
	return scenarios
}

func protocols() map[string]map[kmsg.Key]int16 {
	return map[string]map[kmsg.Key]int16{"old protocol": oldProtocol(), "new protocol": newProtocol()}
}

// transactions also mixes the protocols, since the APIs change over at different versions.
func transactions(s *session) {
	topic, group, p := s.topic("a", 2), s.name("g"), s.producer("p")
	for round, commit := range []bool{true, false, true} {
		p.write(topic, 0, "a", "b")
		p.write(topic, 1, "c")
		p.write(topic, 0, "d")
		p.writeOffset(group, topic, int64(round))
		s.send(p.describe())
		p.end(commit)
		s.send(p.describe())
		s.send(fetchOffsets(group, topic, 0))
	}
	s.send(merge(fetchCommitted(topic, 0, 0), fetchCommitted(topic, 1, 0)))
	s.send(describeProducers(topic, 0, 1))
}

func transactionsInitialised(s *session) {
	id := s.name("p")
	s.send(initProducer(new("")))
	for _, timeout := range []int{0, -1, 900_001, 900_000, 1} {
		s.send(initProducer(&id), with{"TransactionTimeoutMillis": timeout})
		s.send(describeTransactions(id))
	}
	p := s.producer("p")
	s.send(p.bump(), with{"ProducerEpoch": -1})
	s.send(p.bump(), with{"ProducerID": -1})
	for range 2 { // The second is a retry.
		s.send(p.bump())
	}
	s.send(p.withWrongIdentity(0, 1).bump())
	s.send(p.bump())
	s.send(p.describe())
	s.send(p.bump(), with{"TransactionalID": s.name("unknown")})
	s.send(describeTransactions(s.name("unknown")))
}

func fencedInEveryVersion(s *session) {
	topic, group, old := s.topic("a", 2), s.name("g"), s.producer("p")
	old.write(topic, 0, "a")
	old.writeOffset(group, topic, 1)
	s.producer("p")
	for _, request := range []kmsg.Request{
		old.produce(topic, 0, "b"), old.produce(topic, 1, "b"), old.addPartitions(topic, 1), old.addOffsets(group),
		old.commitOffset(group, topic, 0, 2), old.commitOffset(s.name("other"), topic, 0, 2),
		old.endRequest(true), old.endRequest(false), old.bump(), fetchCommitted(topic, 0, 0), old.describe(),
	} {
		s.send(request)
	}
}

func partitionsAdded(s *session) {
	a, b, p, q := s.topic("a", 3), s.topic("b", 1), s.producer("p"), s.producer("q")
	verify := with{"VerifyOnly": true}
	for _, request := range []*kmsg.AddPartitionsToTxnRequest{
		p.addPartitions(a, 0, 3),
		p.addPartitions(s.name("missing"), 0),
		p.addPartitions(a, -1),
		edited(p.addPartitions(a, 0), with{"TransactionalID": ""}),
		edited(p.addPartitions(a, 0), verify),
		p.addPartitions(a),
		p.addPartitions(a, 1, 0, 1),
		p.addPartitions(a, 0),
		edited(p.addPartitions(a, 0, 2), verify),
		edited(p.withWrongIdentity(0, 1).addPartitions(a, 0), verify),
		edited(p.withWrongIdentity(1<<40, 0).addPartitions(a, 0), verify),
		merge(p.addPartitions(b, 0), q.addPartitions(a, 2)),
	} {
		s.send(request)
		s.send(describeTransactions(p.transactionalID, q.transactionalID))
	}
}

func writesVerified(s *session) {
	topic, p := s.topic("a", 3), s.producer("p")
	p.append(topic, 0, "before any partition was added")
	s.send(p.addPartitions(topic, 1))
	s.send(merge(p.produce(topic, 1, "added"), p.produce(topic, 2, "not added"), p.produce(topic, 3, "missing")))
	s.send(p.produce(topic, 1, "a"), with{"TransactionID": nil})
	s.send(p.produce(topic, 2, "a", "b"), with{"TransactionID": s.name("unknown")})
	s.send(p.produce(topic, 2, "a", "b"), with{"TransactionID": ""})
	s.send(merge(p.produce(topic, 0, "a"), s.producer("q").produce(topic, 2, "b")))
	s.send(produce(topic, 1, s.batch("not transactional").by(p.id, p.epoch, 1)))
	p.commit()
	s.send(produce(topic, 1, s.batch("late").by(p.id, p.epoch, 1).flagged(transactionalFlag)), with{"TransactionID": p.transactionalID})
	s.send(merge(fetchCommitted(topic, 0, 0), fetchCommitted(topic, 1, 0), fetchCommitted(topic, 2, 0)))
	s.send(p.describe())
}

func transactionSequences(s *session) {
	topic, p := s.topic("a", 2), s.producer("p")
	write := func(partition, sequence int32) {
		s.send(p.addPartitions(topic, partition))
		records := s.batch("a").by(p.id, p.epoch, sequence).flagged(transactionalFlag)
		s.send(produce(topic, partition, records), with{"TransactionID": p.transactionalID})
	}
	s.send(merge(produce(topic, 0, s.batch("first")), produce(topic, 1, s.batch("first"))))
	write(1, 5) // as a producer that the partition has not seen
	for _, sequence := range []int32{0, 0, 2, 1} {
		write(0, sequence)
	}
	p.commit()
	for _, sequence := range []int32{1, 2, 0} {
		write(0, sequence)
	}
	p.abort()
	p.initialise(p.bump())
	write(0, 3)
	write(0, 0)
	s.send(describeProducers(topic, 0, 1))
}

func offsetsInTransactions(s *session) {
	topic, group, p := s.topic("a", 2), s.name("g"), s.producer("p")
	s.send(p.commitOffset(group, topic, 0, 1)) // before the group was added
	s.send(describeGroups(group))
	s.send(p.addOffsets(group), with{"TransactionalID": ""})
	s.send(p.addOffsets(group))
	for _, edit := range []with{
		{"TransactionalID": s.name("unknown")},
		{"Partition": 2},
		{"Topics": nil},
		{"Metadata": strings.Repeat("m", 4097)},
		{"Metadata": nil, "LeaderEpoch": 4},
		{"Generation": 1, "MemberID": "stranger"},
		{"Group": s.name("missing"), "Generation": 1},
	} {
		s.send(p.commitOffset(group, topic, 1, 2), edit)
	}
	s.send(merge(p.commitOffset(group, topic, 0, 3), p.commitOffset(group, topic, 5, 3), p.commitOffset(group, s.name("missing"), 0, 3)))
	s.send(describeGroups(group))
	p.commit()
	s.send(fetchOffsets(group, ""))

	// Of two commits, the later write wins, and not the later to take effect.
	p.writeOffset(group, topic, 4)
	s.send(commitOffset(group, topic, 0, 5))
	p.commit()
	s.send(fetchOffsets(group, topic, 0))
}

func membersInTransactions(s *session) {
	topic, group, p := s.topic("a", 1), s.name("g"), s.producer("p")
	m := s.member(group, "m").static("one")
	try := func() {
		for i, edit := range []with{
			{"Generation": m.generation, "MemberID": m.id, "InstanceID": "one"},
			{"Generation": m.generation + 1, "MemberID": m.id},
			{"Generation": m.generation},
			{"Generation": m.generation, "MemberID": "stranger"},
			{"Generation": m.generation, "MemberID": "stranger", "InstanceID": "one"},
			{"MemberID": m.id},
			{},
		} {
			p.writeOffset(group, topic, int64(i), edit)
		}
		p.commit()
		s.send(fetchOffsets(group, topic, 0))
	}
	m.join()
	try()
	m.send(m.sync(m))
	try()
	m.send(m.leave())
	try()
}

func unstableOffsets(s *session) {
	topic, group, p, q := s.topic("a", 2), s.name("g"), s.producer("p"), s.producer("q")
	look := func() {
		for _, stable := range []bool{false, true} {
			s.send(fetchOffsets(group, topic, 0, 1), with{"RequireStable": stable})
			s.send(fetchOffsets(group, ""), with{"RequireStable": stable})
		}
	}
	p.writeOffset(group, topic, 1)
	look()
	p.commit()
	p.writeOffset(group, topic, 2)
	q.writeOffset(group, topic, 3)
	look()
	q.commit()
	look()
	s.producer("p")
	look()
}

func deletedUnderTransaction(s *session) {
	kept, doomed, group, p := s.topic("kept", 1), s.topic("doomed", 1), s.name("g"), s.producer("p")
	p.write(kept, 0, "a")
	p.write(doomed, 0, "b")
	p.writeOffset(group, kept, 1)
	s.send(deleteTopics(doomed))
	s.send(deleteGroups(group))
	s.send(p.describe())
	p.commit()
	s.send(fetchCommitted(kept, 0, 0))
	s.send(fetchOffsets(group, kept, 0), with{"RequireStable": true})

	p.writeOffset(group, kept, 2)
	s.send(deleteOffset(group, kept, 0))
	s.send(fetchOffsets(group, kept, 0), with{"RequireStable": true})
	p.commit()
	s.send(fetchOffsets(group, kept, 0))
}

func markersWritten(s *session) {
	topic, p := s.topic("a", 2), s.producer("p")
	p.initialise(p.bump())
	p.write(topic, 0, "a")
	for _, request := range []*kmsg.WriteTxnMarkersRequest{
		p.marker(s.name("missing"), false, 0),
		p.marker(topic, false, 2),
		p.withWrongIdentity(0, -1).marker(topic, false, 0),
		edited(p.marker(topic, false, 0), with{"TransactionVersion": 2}),
		edited(p.marker(topic, false, 0), with{"CoordinatorEpoch": 5}),
		edited(p.marker(topic, true, 0), with{"CoordinatorEpoch": 5}),
		edited(p.marker(topic, true, 0), with{"CoordinatorEpoch": 4}),
		edited(p.marker(topic, true, 0), with{"CoordinatorEpoch": -1}),
		edited(p.withWrongIdentity(0, 1).marker(topic, true, 0), with{"CoordinatorEpoch": 5, "TransactionVersion": 2}),
		edited(p.withWrongIdentity(0, 1).marker(topic, true, 0), with{"CoordinatorEpoch": 5, "TransactionVersion": 2}),
		merge(p.marker(topic, true, 1, 2), s.producer("q").marker(topic, false, 1)),
		{},
	} {
		s.send(request)
		s.send(describeProducers(topic, 0))
	}
	s.send(fetchCommitted(topic, 0, 0))
	s.send(listOffsets(topic, 1, latest))
}

func transactionsListed(s *session) {
	topic, empty, open, done := s.topic("a", 1), s.producer("empty"), s.producer("open"), s.producer("done")
	open.write(topic, 0, "a")
	done.write(topic, 0, "b")
	done.commit()
	for _, edit := range []with{
		{},
		{"StateFilters": []string{"Ongoing", "CompleteCommit"}},
		{"StateFilters": []string{"ongoing", "nonsense", "Dead", "PrepareEpochFence"}},
		{"StateFilters": []string{"Empty", "nonsense"}},
		{"ProducerIDFilters": []int64{empty.id, done.id, 1 << 40}},
		{"ProducerIDFilters": []int64{empty.id}, "StateFilters": []string{"Ongoing"}},
		{"DurationFilterMillis": longMillis},
		{"TransactionalIDPattern": s.name("(open|done)")},
		{"TransactionalIDPattern": "open"},
		{"TransactionalIDPattern": ""},
		{"TransactionalIDPattern": "("},
	} {
		s.send(listTransactions(), edit)
	}
	s.send(describeTransactions(open.transactionalID, s.name("unknown"), "", empty.transactionalID, open.transactionalID))
	s.send(describeTransactions())
}
