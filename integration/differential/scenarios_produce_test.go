package differential

import (
	"math"
	"time"

	"github.com/twmb/franz-go/pkg/kgo"
	"github.com/twmb/franz-go/pkg/kmsg"
)

func produceScenarios() []scenario {
	versions := across(kmsg.Produce)
	return []scenario{
		{name: "produce", play: produced, across: versions},
		{name: "produce to the wrong place", play: producedWithErrors, across: versions},
		{name: "produce to one partition twice", play: producedTwice},
		{name: "produce without acks", play: producedWithoutAcks, across: versions},
		{name: "produce bad batches", play: badBatches, across: versions},
		{name: "produce misnumbered records", play: misnumberedRecords},
		{name: "produce odd batches", play: oddBatches},
		{name: "produce against topic rules", play: topicRules},
		{name: "produce against topic rules before record errors", play: topicRules, versions: map[kmsg.Key]int16{kmsg.Produce: 7}},
		{name: "produce recompressed", play: recompressed},
		{name: "produce idempotently", play: idempotence, across: versions},
		{name: "produce across the end of sequences", play: sequenceWrap},
		{name: "produce first from the middle of a sequence", play: firstSequenceNotZero},
		{name: "produce after the producer expired", play: producerExpiry, alone: true},
		{name: "producer ids", play: producerIDs, across: across(kmsg.InitProducerID)},
	}
}

func produced(s *session) {
	a, b := s.topic("a", 2), s.topic("b", 1)
	for _, codec := range codecs() {
		s.send(produce(a, 0, s.batch("plain", "key=value", "gone=", "").compressed(codec)))
	}
	s.send(produce(a, 0, s.batch("java").compressed(kgo.SnappyCompression()).forged(xerialSnappy)))
	s.send(produce(a, 0, s.batch("headed").eachRecord(func(_ int, record *kmsg.Record) {
		record.Headers = []kmsg.Header{{Key: "h", Value: []byte("1")}, {Key: "h"}, {Key: "", Value: []byte{}}}
	})), with{"Acks": 1})
	s.send(merge(produce(b, 0, s.batch("b")), produce(a, 1, s.batch("c")), produce(a, 0, s.batch("d"))))
	s.send(merge(fetch(a, 0, 0), fetch(a, 1, 0), fetch(b, 0, 0)))
}

func producedTwice(s *session) {
	topic := s.topic("a", 1)
	s.send(merge(produce(topic, 0, s.batch("first")), produce(topic, 0, s.batch("second"))))
}

func producedWithErrors(s *session) {
	topic, records := s.topic("a", 1), s.batch("a")
	s.send(produce(s.name("missing"), 0, records))
	s.send(produce(".", 0, records))
	s.send(merge(produce(topic, 1, records), produce(topic, -1, records), produce(topic, 0, records)))
	s.send(produce(topic, 0, records), with{"TopicID": nil})
	s.ask(metadata(offsetsTopic, transactionsTopic))
	s.send(merge(produce(offsetsTopic, 0, s.batch("k=v")), produce(transactionsTopic, 0, s.batch("k=v"))))
	for _, acks := range []int{2, -2} {
		s.send(merge(produce(topic, 0, records), produce(topic, 1, records)), with{"Acks": acks})
	}
	s.send(produce(topic, 0, records), with{"Topics": nil})
	s.send(produce(topic, 0, records), with{"Partitions": nil})
	s.send(produce(topic, 0, records), with{"TransactionID": s.name("unused")})
	s.send(listOffsets(topic, 0, latest))
}

func producedWithoutAcks(s *session) {
	topic, silently := s.topic("a", 1), with{"Acks": 0}
	s.sendUnanswered(produce(topic, 0, s.batch("a")), silently)
	s.send(produce(topic, 0, s.batch("b")))
	s.send(produce(topic, 1, s.batch("nowhere")), silently)
	s.send(produce(topic, 0, s.batch()), silently)
	s.send(merge(produce(topic, 0, s.batch("kept")), produce(topic, 1, s.batch("nowhere"))), silently)
	s.awaitOffset(topic, latest, 3)
	s.send(fetch(topic, 0, 0))
}

type header = kmsg.RecordBatch

// spoiled returns batches that are each wrong in one way. A null one is not
// among them, because Kafka never answers it.
func spoiled(good batch) []batch {
	return []batch{
		good.damaged(func(data []byte) []byte { data[len(data)-1]++; return data }),
		good.damaged(func(data []byte) []byte { return data[:len(data)-1] }),
		good.damaged(func(data []byte) []byte { return data[:30] }),
		good.damaged(func(data []byte) []byte { return data[:5] }),
		good.damaged(func(data []byte) []byte { return data[:0] }),
		good.damaged(func(data []byte) []byte { return append(data, data...) }),
		good.damaged(func(data []byte) []byte { data[8] = 0xff; return data }), // a negative length
		good.damaged(func(data []byte) []byte { data[11] = 5; return data }),   // one below any header's
		good.damaged(legacyMessage),
		good.forged(func(h *header) { h.Magic = 3 }),
		good.forged(func(h *header) { h.FirstOffset = 5 }),
		good.forged(func(h *header) { h.NumRecords++ }),
		good.forged(func(h *header) { h.LastOffsetDelta++ }),
		good.forged(func(h *header) { h.NumRecords++; h.LastOffsetDelta++ }),
		good.forged(func(h *header) { h.NumRecords--; h.LastOffsetDelta-- }),
		good.forged(func(h *header) { h.NumRecords, h.LastOffsetDelta = 0, -1 }),
		good.forged(func(h *header) { h.NumRecords, h.LastOffsetDelta = math.MaxInt32, math.MaxInt32-1 }),
		good.forged(func(h *header) { h.Records = h.Records[:len(h.Records)/2] }),
		good.forged(func(h *header) { h.Records = nil }),
		good.forged(func(h *header) { h.Records = []byte("these bytes are not records at all") }),
		good.forged(func(h *header) { h.Attributes |= 7 }),
		good.flagged(controlFlag),
		good.flagged(transactionalFlag),
		good.by(1<<40, 0, -1),
	}
}

func badBatches(s *session) {
	topic := s.topic("a", 2)
	kinds := codecs()
	if s.version(kmsg.Produce) < s.served[kmsg.Produce].newest {
		kinds = kinds[:2]
	}
	for _, codec := range kinds {
		for _, bad := range spoiled(s.batch("a", "b").compressed(codec)) {
			s.send(produce(topic, 0, bad))
		}
	}
	for _, bad := range spoiled(s.batch("a", "b")) { // Some spoil the whole request.
		s.send(merge(produce(topic, 1, s.batch("good")), produce(topic, 0, bad), produce(topic, 2, bad)))
	}
	s.send(merge(fetch(topic, 0, 0), fetch(topic, 1, 0)))
}

func misnumberedRecords(s *session) {
	topic := s.topic("a", 1)
	for _, codec := range codecs() {
		s.send(produce(topic, 0, s.batch("a", "b").compressed(codec).eachRecord(func(i int, record *kmsg.Record) { record.OffsetDelta = int32(1 - i) })))
	}
	s.send(fetch(topic, 0, 0))
}

// oddBatches are taken, and some of them rewritten.
func oddBatches(s *session) {
	topic := s.topic("a", 1)
	for _, codec := range codecs()[:2] {
		good := s.batch("a", "b").compressed(codec)
		for _, odd := range []batch{
			good.forged(func(h *header) { h.MaxTimestamp = -1 }),
			good.forged(func(h *header) { h.MaxTimestamp += 500 }),
			good.forged(func(h *header) { h.PartitionLeaderEpoch = 9 }),
			good.at(s.origin+9, s.origin),
			good.at(-1, -1),
			good.at(0, 1),
			good.at(-5, -5),
			good.flagged(logAppendTimeFlag),
			good.flagged(deleteHorizonFlag),
			good.flagged(1 << 12),
			good.by(-1, 3, 7),
			good.eachRecord(func(_ int, record *kmsg.Record) { record.Attributes = 1 }),
			good.damaged(func(data []byte) []byte { return append(data, 1, 2, 3) }),
		} {
			reply := s.send(produce(topic, 0, odd)).(*kmsg.ProduceResponse)
			s.send(fetch(topic, 0, reply.Topics[0].Partitions[0].BaseOffset))
		}
	}
}

func topicRules(s *session) {
	compacted := s.topic("compacted", 1, "cleanup.policy=compact")
	small := s.topic("small", 1, "max.message.bytes=200", "max.decompressed.message.bytes=1000")
	stamped := s.topic("stamped", 1, "message.timestamp.type=LogAppendTime")
	recent := s.topic("recent", 1, "message.timestamp.before.max.ms=3600000", "min.insync.replicas=2")
	segmented := s.topic("segmented", 1, "segment.bytes=1048576", "max.message.bytes=2000000")
	now, tomorrow := time.Now().UnixMilli(), s.origin+48*time.Hour.Milliseconds()
	for _, codec := range codecs()[:2] {
		s.send(produce(compacted, 0, s.batch("keyless", "key=value", "keyless").compressed(codec)))
		s.send(produce(compacted, 0, s.batch("keyless", "key=value").at(now, tomorrow).compressed(codec)))
		for _, size := range []int{130, 131, 900, 1100} {
			s.send(produce(small, 0, s.sized(size).compressed(codec)))
		}
		s.send(produce(stamped, 0, s.batch("a", "b").at(1, tomorrow).compressed(codec)))
		s.send(produce(recent, 0, s.batch("old", "new", "early").at(s.origin, now, tomorrow).compressed(codec)))
		s.send(produce(recent, 0, s.batch("new").at(now).compressed(codec)))
		s.send(produce(recent, 0, s.batch("untimed").at(-1).compressed(codec)))
	}
	s.send(produce(segmented, 0, s.sized(megabyte)))
	s.send(produce(recent, 0, s.sized(megabyte+100).at(now)))
	s.send(listOffsets(stamped, 0, maxTimestamp))
}

func recompressed(s *session) {
	for _, target := range []string{"uncompressed", "gzip", "snappy", "lz4", "zstd"} {
		topic := s.topic(target, 1, "compression.type="+target)
		id := s.producerID()
		for i, codec := range codecs() {
			s.send(produce(topic, 0, s.batch("key=value", "b").at(s.origin+5, s.origin).by(id, 0, int32(2*i)).compressed(codec)))
		}
		s.send(produce(topic, 0, s.batch("old client")), with{"Version": 3})
		s.send(fetch(topic, 0, 0))
		s.send(fetch(topic, 0, 0), with{"Version": 9})
	}
	tight := s.topic("tight", 1, "compression.type=uncompressed", "max.message.bytes=200")
	s.send(produce(tight, 0, s.sized(900).compressed(kgo.GzipCompression())))
}

func idempotence(s *session) {
	topic, id := s.topic("a", 1), s.producerID()
	write := func(epoch int16, sequence int32, contents ...string) {
		s.send(produce(topic, 0, s.batch(contents...).by(id, epoch, sequence)))
	}
	write(0, 0, "a", "b")
	write(0, 0, "a", "b") // a retry
	write(0, 0, "a")      // the same start, another end
	write(0, 1, "b")
	write(0, 3, "gap")
	for sequence := range int32(5) {
		write(0, 2+sequence, "c")
	}
	write(0, 2, "c")      // the oldest retry that is remembered
	write(0, 0, "a", "b") // one that is not
	write(1, 7, "a new epoch starts at zero")
	write(2, 0, "d")
	write(0, 7, "stale")
	write(1, 0, "stale")
	write(-1, 1, "no epoch")
	s.send(deleteRecords(topic, 0, latest))
	write(2, 0, "d") // Producer state outlives the records.
	write(2, 5, "gap")
	write(2, 1, "e")
	s.send(produce(topic, 0, s.batch("stranger").by(s.producerID(), 4, 40)))
	s.send(describeProducers(topic, 0))
	s.send(fetch(topic, 0, 8))
}

func sequenceWrap(s *session) {
	topic, a, b := s.topic("a", 1), s.producerID(), s.producerID()
	s.send(produce(topic, 0, s.batch("first")))
	s.send(produce(topic, 0, s.batch("a").by(a, 0, math.MaxInt32)))
	s.send(produce(topic, 0, s.batch("a").by(a, 0, 1)))
	s.send(produce(topic, 0, s.batch("a").by(a, 0, 0)))
	for range 2 {
		s.send(produce(topic, 0, s.batch("a", "b", "c").by(b, math.MaxInt16, math.MaxInt32-1)))
	}
	s.send(produce(topic, 0, s.batch("d").by(b, math.MaxInt16, 1)))
	s.send(describeProducers(topic, 0))
}

func firstSequenceNotZero(s *session) {
	s.send(produce(s.topic("a", 1), 0, s.batch("second").by(s.producerID(), 0, 1)))
}

func producerExpiry(s *session) {
	const expiration = "producer.id.expiration.ms"
	topic, id := s.topic("a", 1), s.producerID()
	s.send(produce(topic, 0, s.batch("a").by(id, 3, 0)))
	s.producer("open").write(topic, 0, "b")
	s.send(alterConfigs(brokerResource, "", set(expiration, "1")))
	defer s.send(alterConfigs(brokerResource, "", unset(expiration)))
	s.until("the idle producer has expired", func() bool {
		return len(s.ask(describeProducers(topic, 0)).(*kmsg.DescribeProducersResponse).Topics[0].Partitions[0].ActiveProducers) < 2
	})
	s.send(describeProducers(topic, 0))
	s.send(produce(topic, 0, s.batch("c").by(id, 0, 9)))
}

func producerIDs(s *session) {
	id := s.producerID()
	s.send(initProducer(nil), with{"TransactionTimeoutMillis": -1})
	s.send(initProducer(nil), with{"ProducerID": id, "ProducerEpoch": 0})
	s.send(initProducer(nil), with{"ProducerID": id})
	s.send(initProducer(nil), with{"ProducerEpoch": 0})
}
