package differential

import (
	"time"

	"github.com/twmb/franz-go/pkg/kgo"
	"github.com/twmb/franz-go/pkg/kmsg"
)

func offsetScenarios() []scenario {
	return []scenario{
		{name: "offsets listed", play: offsetsListed, across: across(kmsg.ListOffsets)},
		{name: "offsets of the wrong place", play: offsetsWithErrors, across: across(kmsg.ListOffsets)},
		{name: "offsets of epochs", play: epochEnds, across: across(kmsg.OffsetForLeaderEpoch)},
		{name: "offsets after retention", play: retention},
		{name: "offsets after compaction", play: compaction},
		{name: "offsets after compaction of transactions", play: compactedTransactions},
	}
}

func offsetsListed(s *session) {
	topic := s.topic("a", 1)
	list := func(edits ...with) {
		for _, timestamp := range []int64{-7, -6, -5, -4, maxTimestamp, earliest, latest, 0} {
			s.send(listOffsets(topic, 0, timestamp), edits...)
		}
		for _, distance := range []int64{10, 11, 30, 31, 50, 51, 91} {
			s.send(listOffsets(topic, 0, s.origin+distance), edits...)
		}
	}
	list()
	s.send(produce(topic, 0, s.batch("a", "b", "c").at(s.origin+10, s.origin+30, s.origin+20)))
	s.send(produce(topic, 0, s.batch("d", "e", "f").at(s.origin+5, s.origin+50, s.origin+50).compressed(kgo.Lz4Compression())))
	s.send(produce(topic, 0, s.batch("g").at(s.origin+40)))
	list()
	s.send(deleteRecords(topic, 0, 2))
	list()
	s.send(deleteRecords(topic, 0, 5))
	list()
	s.producer("p").write(topic, 0, "open")
	s.send(produce(topic, 0, s.batch("h").at(s.origin+90)))
	list(with{"IsolationLevel": 1})
}

func offsetsWithErrors(s *session) {
	a, b := s.topic("a", 2), s.topic("b", 1)
	s.send(produce(a, 0, s.batch("untimed").at(-1)))
	s.send(listOffsets(a, 0, maxTimestamp))
	s.send(listOffsets(a, 0, 0))
	s.send(merge(listOffsets(b, 0, latest), listOffsets(a, 1, latest), listOffsets(a, 0, latest), listOffsets(a, 2, latest)))
	s.send(merge(listOffsets(s.name("missing"), 0, latest), listOffsets(".", 0, latest), listOffsets(a, -1, latest)))
	s.send(merge(listOffsets(a, 0, latest), listOffsets(a, 0, earliest), listOffsets(a, 1, latest)))
	s.send(merge(listOffsets(a, 0, latest), listOffsets(b, 0, latest), listOffsets(a, 0, latest)))
	s.send(listOffsets(a, 0, latest), with{"Topics": nil})
	s.send(listOffsets(a, 0, latest), with{"Partitions": nil})
	s.send(listOffsets(a, 0, latest), with{"IsolationLevel": 2})
	for _, number := range []int{0, 1, -2} {
		s.send(listOffsets(a, 0, latest), with{"CurrentLeaderEpoch": number})
		s.send(listOffsets(a, 0, latest), with{"ReplicaID": number})
	}
}

func epochEnds(s *session) {
	a, b := s.topic("a", 2), s.topic("b", 1)
	ask := func() {
		for _, epoch := range []int32{-2, -1, 0, 1} {
			s.send(endOfEpoch(a, 0, epoch))
		}
	}
	ask()
	s.send(produce(a, 0, s.batch("a", "b")))
	ask()
	s.send(deleteRecords(a, 0, latest))
	ask()
	s.send(merge(endOfEpoch(b, 0, 0), endOfEpoch(a, 2, 0), endOfEpoch(a, 1, 0), endOfEpoch(a, 1, 0), endOfEpoch(s.name("missing"), 0, 0)))
	s.send(endOfEpoch(a, 0, 0), with{"Topics": nil})
	for _, number := range []int{0, 1, -2} {
		s.send(endOfEpoch(a, 0, 0), with{"CurrentLeaderEpoch": number})
		s.send(endOfEpoch(a, 0, 0), with{"ReplicaID": number})
	}
}

func retention(s *session) {
	// A batch that is later than segment.ms after the first of its segment starts a new one.
	timed, sized := s.topic("timed", 1, "segment.ms=1000"), s.topic("sized", 1, "segment.ms=1000")
	for _, timestamp := range []int64{s.origin, s.origin + 900, s.origin + 2000, time.Now().UnixMilli()} {
		s.send(merge(produce(timed, 0, s.sized(30).at(timestamp)), produce(sized, 0, s.sized(30).at(timestamp))))
	}
	look := func(topic string, start int64) {
		s.awaitOffset(topic, earliest, start)
		s.send(fetch(topic, 0, start-1))
		s.send(listOffsets(topic, 0, 0))
		s.send(listOffsets(topic, 0, latest))
		s.send(describeLogDirs(topic, 0))
	}
	s.send(alterTopic(sized, set("retention.bytes", "150")))
	look(sized, 2)
	s.send(alterTopic(timed, set("retention.ms", "3600000")))
	look(timed, 3)
	s.send(alterTopic(timed, set("retention.ms", "1")))
	look(timed, 4)
	s.send(produce(timed, 0, s.batch("next")))
}

// readAll fetches a batch at a time, since Kafka ends a reply at a segment's end.
func (s *session) readAll(topic string, end int64) {
	for offset := range end {
		s.send(fetch(topic, 0, offset), with{"MaxBytes": 1})
	}
}

// compact starts a new segment, turns compaction on, and waits until the first record has gone.
func (s *session) compact(topic string) {
	s.send(produce(topic, 0, s.batch("active=segment").at(time.Now().Add(20*time.Minute).UnixMilli())), with{"Acks": 1})
	s.send(alterTopic(topic, set("cleanup.policy", "compact"), set("min.cleanable.dirty.ratio", "0")))
	s.until("the topic is compacted", func() bool {
		var first header
		data := s.ask(fetch(topic, 0, 0)).(*kmsg.FetchResponse).Topics[0].Partitions[0].RecordBatches
		return first.ReadFrom(data) == nil && (first.FirstOffset > 0 || first.NumRecords == 0)
	})
}

func compaction(s *session) {
	topic, id := s.topic("a", 1, "segment.ms=600000"), s.producerID()
	s.send(produce(topic, 0, s.batch("a=1", "b=1")))
	s.send(produce(topic, 0, s.batch("c=1", "a=2", "d=1").compressed(kgo.GzipCompression())))
	s.send(produce(topic, 0, s.batch("d=2").by(id, 0, 0))) // empty afterwards, and kept for its sequence
	s.send(produce(topic, 0, s.batch("keyless")))
	s.send(produce(topic, 0, s.batch("b=2", "c=2", "b=3", "d=3")))
	s.compact(topic)
	s.readAll(topic, 11)
	s.send(listOffsets(topic, 0, earliest))
	s.send(listOffsets(topic, 0, 0))
}

func compactedTransactions(s *session) {
	topic, p, q := s.topic("a", 1, "segment.ms=600000"), s.producer("p"), s.producer("q")
	s.send(produce(topic, 0, s.batch("a=0").at(time.Now().UnixMilli()))) // Markers carry the present time.
	p.write(topic, 0, "a=committed", "b=committed")
	q.write(topic, 0, "a=aborted")
	p.commit()
	p.write(topic, 0, "c=committed")
	p.commit()
	q.abort()
	s.compact(topic)
	s.readAll(topic, 6)
}
