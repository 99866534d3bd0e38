package differential

import (
	"fmt"
	"math/rand/v2"
	"slices"

	"github.com/twmb/franz-go/pkg/kmsg"
)

// randomScenarios plays seeded sequences of valid and invalid requests, in
// random versions. Both brokers get the same sequence as long as they agree.
func randomScenarios() []scenario {
	var scenarios []scenario
	for seed := range uint64(randomSeeds) {
		for name, moves := range map[string]func(*dice) []func(){"log": logMoves, "group": groupMoves, "transaction": transactionMoves} {
			scenarios = append(scenarios, scenario{name: fmt.Sprintf("random %s %d", name, seed), play: func(s *session) {
				d := &dice{s, rand.New(rand.NewPCG(seed, 0))}
				choices := moves(d)
				for range 250 {
					pick(d, choices...)()
				}
			}})
		}
	}
	return scenarios
}

type dice struct {
	*session
	*rand.Rand
}

func pick[T any](d *dice, choices ...T) T { return choices[d.IntN(len(choices))] }

// mostly returns usual five times in six.
func mostly[T any](d *dice, usual T, others ...T) T {
	if d.IntN(6) > 0 {
		return usual
	}
	return pick(d, others...)
}

// anyVersion sends a request in a version of those that both brokers serve.
func (d *dice) anyVersion(request kmsg.Request, edits ...with) kmsg.Response {
	versions := d.shared[kmsg.Key(request.Key())]
	version := versions.oldest + int16(d.IntN(int(versions.newest-versions.oldest)+1))
	return d.send(request, append(edits, with{"Version": version})...)
}

func (d *dice) contents() []string {
	contents := make([]string, 1+d.IntN(3))
	for i := range contents {
		contents[i] = mostly(d, fmt.Sprint("key", d.IntN(3), "=", d.IntN(1000)), "keyless", "key0=")
	}
	return contents
}

func logMoves(d *dice) []func() {
	topics, ids := []string{d.topic("a", 2), d.topic("b", 2)}, []int64{d.producerID(), d.producerID()}
	for _, topic := range topics { // Minnow is stricter about a partition's very first batch.
		d.send(merge(produce(topic, 0, d.batch("first")), produce(topic, 1, d.batch("first"))))
	}
	topic := func() string { return mostly(d, topics[0], topics[1], topics[1], d.name("missing")) }
	partition := func() int32 { return mostly[int32](d, 0, 1, 1, 2) }
	var end int64
	offset := func() int64 { return end + 1 - d.Int64N(min(end+3, 15)) }
	epochs, sequences := map[int64]int16{}, map[int64]int32{}
	// Kafka's greatest timestamp counts a wholly deleted segment until its next
	// retention check, so after DeleteRecords the answer depends on the time.
	trimmed := map[string]bool{}

	write := func(topic string, partition int32, records batch) bool {
		records = records.eachRecord(func(_ int, record *kmsg.Record) { record.TimestampDelta64 = d.Int64N(100) + 4*end })
		request := produce(topic, partition, records.compressed(mostly(d, codecs()[0], codecs()...)))
		written := d.anyVersion(request, with{"Acks": pick(d, -1, 1)}).(*kmsg.ProduceResponse).Topics[0].Partitions[0]
		if topic == topics[0] && partition == 0 {
			end = max(end, written.BaseOffset)
		}
		return written.ErrorCode == 0
	}
	return []func(){
		func() { write(topic(), partition(), d.batch(d.contents()...)) },
		func() { d.anyVersion(produce(topic(), partition(), pick(d, spoiled(d.batch("a=1", "b=2"))...))) },
		func() {
			id, contents := pick(d, ids...), d.contents()
			epoch := mostly(d, epochs[id], epochs[id]+1, max(0, epochs[id]-1))
			sequence := mostly(d, sequences[id], 0, 0, sequences[id]+1, max(0, sequences[id]-int32(len(contents))))
			if write(topics[0], 0, d.batch(contents...).by(id, epoch, sequence)) && (epoch > epochs[id] || sequence >= sequences[id]) {
				epochs[id], sequences[id] = epoch, sequence+int32(len(contents))
			}
		},
		func() {
			limit := pick(d, with{}, with{"MaxBytes": 1}, with{"PartitionMaxBytes": 1})
			d.anyVersion(merge(fetch(topic(), partition(), offset()), fetch(topics[1], 1, d.Int64N(3))), limit)
		},
		func() {
			timestamp := pick(d, latest, earliest, maxTimestamp, d.origin+4*offset(), d.origin+4*offset()+50)
			topic, partition := topic(), partition()
			if timestamp == maxTimestamp && trimmed[fmt.Sprint(topic, partition)] {
				timestamp = earliest
			}
			d.anyVersion(listOffsets(topic, partition, timestamp), with{"CurrentLeaderEpoch": mostly(d, -1, 0, 1)})
		},
		func() {
			topic, partition := topic(), partition()
			trimmed[fmt.Sprint(topic, partition)] = true
			d.anyVersion(deleteRecords(topic, partition, mostly(d, offset()-8, latest, offset())))
		},
		func() {
			d.anyVersion(pick[kmsg.Request](d, endOfEpoch(topic(), partition(), 0), describeProducers(topic(), partition())))
		},
		func() {
			if d.IntN(4) == 0 {
				d.anyVersion(alterTopic(topic(), pick(d,
					set("max.message.bytes", "100"), unset("max.message.bytes"), unset("max.message.bytes"),
					set("message.timestamp.before.max.ms", "1000"), unset("message.timestamp.before.max.ms"), set("flush.ms", "never"))))
			}
		},
	}
}

// groupMoves never leaves a request waiting: one that starts a rebalance is
// followed by the joins that complete it.
func groupMoves(d *dice) []func() {
	topic, group := d.topic("a", 2), d.name("g")
	members := []*member{d.member(group, "a"), d.member(group, "b"), d.member(group, "c").static("i")}
	var joined []*member
	assigned := false
	wrongly := func() with {
		return mostly(d, with{}, with{"Generation": d.IntN(4) - 1}, with{"MemberID": "stranger"}, with{"InstanceID": "i"}, with{"Group": d.name("missing")})
	}
	rebalance := func() {
		m := pick(d, members...)
		known := d.ask(describeGroups(group)).(*kmsg.DescribeGroupsResponse).Groups[0]
		present := map[string]bool{}
		for _, described := range known.Members {
			present[described.MemberID] = true
		}
		var others []*member
		for _, other := range members {
			if other != m && present[other.id] {
				others = append(others, other)
			}
		}
		if !present[m.id] {
			m.id = ""
		}
		m.metadata = (&kmsg.ConsumerMemberMetadata{Topics: []string{topic}, UserData: fmt.Append(nil, d.Uint64())}).AppendTo(nil)
		awaits := []func(){m.startJoin()}
		if len(others) > 0 {
			d.awaitGroup(group, "PreparingRebalance", len(others)+1)
		}
		for _, other := range others {
			awaits = append(awaits, other.startJoin())
		}
		for _, await := range awaits {
			await()
		}
		joined, assigned = slices.Concat(others, []*member{m}), false
	}
	return []func(){
		rebalance,
		func() {
			if !assigned && len(joined) > 0 {
				syncAll(joined)
				assigned = true
			}
			if assigned {
				d.anyVersion(pick(d, members...).sync(), wrongly())
			}
		},
		func() { d.anyVersion(pick(d, members...).heartbeat(), wrongly()) },
		func() { d.anyVersion(pick(d, members...).commit(topic, d.Int64N(99)), wrongly()) },
		func() { d.anyVersion(commitOffset(group, topic, d.Int32N(3), d.Int64N(99))) },
		func() {
			d.anyVersion(pick(d, fetchOffsets(group, topic, 0, 1), edited(fetchOffsets(group, topic, 1), with{"RequireStable": true})))
		},
		func() {
			// Kafka would choose the next of two leaders by the hashes of their random ids.
			if m := pick(d, members...); !m.leads || len(joined) < len(members) {
				d.anyVersion(m.leave())
			}
		},
		func() {
			d.anyVersion(pick[kmsg.Request](d, describeGroups(group), &kmsg.ListGroupsRequest{}, deleteGroups(group), deleteOffset(group, topic, 1)))
		},
	}
}

// syncAll has every member offer the assignment, since any of them may be the leader.
func syncAll(members []*member) {
	var awaits []func() kmsg.Response
	for _, m := range members {
		awaits = append(awaits, m.start(m.sync(members...)))
	}
	for _, await := range awaits {
		await()
	}
}

func transactionMoves(d *dice) []func() {
	topic, group := d.topic("a", 2), d.name("g")
	d.send(merge(produce(topic, 0, d.batch("first")), produce(topic, 1, d.batch("first"))))
	producers := []*producer{d.producer("old"), d.producer("new"), d.producer("either")}
	next := func() *producer {
		i := d.IntN(len(producers))
		d.versions = []map[kmsg.Key]int16{oldProtocol(), newProtocol(), pick(d, oldProtocol(), newProtocol())}[i]
		p := producers[i]
		return mostly(d, p, p, p.withWrongIdentity(0, -1), p.withWrongIdentity(0, 1))
	}
	return []func(){
		func() { next().write(topic, d.Int32N(2), d.contents()...) },
		func() { next().write(topic, 0, d.contents()...) },
		func() { next().append(topic, d.Int32N(2), d.contents()...) },
		func() { next().writeOffset(group, topic, d.Int64N(99)) },
		func() { next().end(d.IntN(2) == 0) },
		func() { next().end(d.IntN(2) == 0) },
		func() {
			if p := next(); d.IntN(2) == 0 {
				p.initialise(pick(d, p.bump(), initProducer(&p.transactionalID)))
			}
		},
		func() {
			partition := d.Int32N(2)
			end := d.send(listOffsets(topic, partition, latest), with{"IsolationLevel": 1}).(*kmsg.ListOffsetsResponse).Topics[0].Partitions[0].Offset
			d.send(fetchCommitted(topic, partition, max(0, end-d.Int64N(12))))
		},
		func() {
			d.send(pick[kmsg.Request](d, next().describe(), describeProducers(topic, 0, 1), listTransactions(),
				edited(fetchOffsets(group, topic, 0), with{"RequireStable": d.IntN(2) == 0})))
		},
	}
}
