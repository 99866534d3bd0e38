package differential

import (
	"github.com/twmb/franz-go/pkg/kgo"
	"github.com/twmb/franz-go/pkg/kmsg"
)

func fetchScenarios() []scenario {
	versions := across(kmsg.Fetch)
	return []scenario{
		{name: "fetch", play: fetched, across: versions},
		{name: "fetch from the wrong place", play: fetchedWithErrors, across: versions},
		{name: "fetch within limits", play: fetchLimits, across: versions},
		{name: "fetch with a limit inside a batch", play: fetchLimitInsideBatch},
		{name: "fetch and wait", play: fetchWaits, across: versions},
		{name: "fetch in a session", play: fetchSession, across: versions},
		{name: "fetch in a session with trouble", play: fetchSessionTrouble, across: versions},
		{name: "fetch committed", play: fetchIsolation, across: versions},
		{name: "fetch nested aborts", play: nestedAborts},
	}
}

func fetched(s *session) {
	a, b := s.topic("a", 2), s.topic("b", 1)
	s.send(fetch(a, 0, 0))
	s.send(produce(a, 0, s.batch("a", "b", "c")))
	s.send(produce(a, 0, s.batch("d", "e")))
	s.send(produce(b, 0, s.batch("z").compressed(kgo.ZstdCompression())))
	for offset := int64(-2); offset <= 6; offset++ {
		s.send(fetch(a, 0, offset))
	}
	s.send(merge(fetch(a, 1, 0), fetch(b, 0, 0), fetch(a, 0, 3)))
	s.send(merge(fetch(a, 0, 0), fetch(a, 0, 3)))
	s.send(fetch(a, 0, 3), with{"Rack": "elsewhere", "LogStartOffset": 2})
	s.send(deleteRecords(a, 0, 1))
	s.send(fetch(a, 0, 0))
	s.send(fetch(a, 0, 1))
}

func fetchedWithErrors(s *session) {
	topic := s.topic("a", 1)
	s.send(produce(topic, 0, s.batch("a")))
	s.send(fetch(s.name("missing"), 0, 0))
	s.send(fetch(".", 0, 0))
	s.send(merge(fetch(topic, 1, 0), fetch(topic, 0, 0), fetch(topic, -1, 0), fetch(s.name("missing"), 0, 0)))
	s.send(fetch(topic, 0, 0), with{"Topics": nil})
	s.send(fetch(topic, 0, 0), with{"Partitions": nil})
	s.send(fetch(topic, 0, 0), with{"TopicID": nil})
	s.send(fetch(topic, 0, 0), with{"IsolationLevel": 2})
	s.send(fetchCommitted(topic, 0, 9))
	for _, epoch := range []int{0, 1, -2} {
		s.send(fetch(topic, 0, 0), with{"CurrentLeaderEpoch": epoch})
		s.send(fetch(topic, 0, 1), with{"LastFetchedEpoch": epoch})
		s.send(fetch(topic, 0, 5), with{"LastFetchedEpoch": epoch})
	}
	for _, replica := range []int{-2, 7} {
		if s.version(kmsg.Fetch) < 15 {
			s.send(fetch(topic, 0, 0), with{"ReplicaID": replica})
		} else {
			s.send(fetch(topic, 0, 0), with{"ID": replica})
		}
	}
}

func fetchLimits(s *session) {
	topic, records := s.topic("a", 3), s.sized(30)
	size := len(records.bytes())
	for range 3 {
		s.send(merge(produce(topic, 1, records), produce(topic, 2, records)))
	}
	all := merge(fetch(topic, 0, 0), fetch(topic, 2, 0), fetch(topic, 1, 0))
	for _, limit := range []int{-1, 0, 1, size, 2 * size, 3 * size, 4 * size} {
		s.send(all, with{"MaxBytes": limit, "PartitionMaxBytes": megabyte})
		s.send(all, with{"MaxBytes": megabyte, "PartitionMaxBytes": limit})
	}
}

func fetchLimitInsideBatch(s *session) {
	topic, records := s.topic("a", 2), s.sized(30)
	size := len(records.bytes())
	for range 3 {
		s.send(merge(produce(topic, 0, records), produce(topic, 1, records)))
	}
	for _, limit := range []int{size - 1, size + 1, 2*size - 1, 4*size + 20} {
		s.send(merge(fetch(topic, 0, 0), fetch(topic, 1, 0)), with{"MaxBytes": limit})
		s.send(merge(fetch(topic, 0, 0), fetch(topic, 1, 0)), with{"PartitionMaxBytes": limit})
	}
}

func fetchWaits(s *session) {
	topic, consumer := s.topic("a", 2), s.client("consumer")
	briefly, patiently := with{"MinBytes": megabyte, "MaxWaitMillis": 20}, with{"MinBytes": 100, "MaxWaitMillis": longMillis}
	s.send(fetch(topic, 0, 0), briefly)

	// The first batch alone is below the minimum, so the reply must hold both.
	await := consumer.start(merge(fetch(topic, 0, 0), fetch(topic, 1, 0)), patiently)
	s.send(produce(topic, 1, s.batch("a")))
	s.send(produce(topic, 0, s.batch("b")))
	await()

	s.send(fetch(topic, 0, 0), briefly)
	s.send(fetch(topic, 0, 1), patiently, with{"MinBytes": 0})
	s.send(fetch(topic, 0, 1), patiently, with{"MaxWaitMillis": -1})
	s.send(fetch(topic, 0, 1), patiently, with{"Topics": nil})
	s.send(merge(fetch(topic, 0, 1), fetch(topic, 1, 9)), patiently)
	s.send(fetch(topic, 5, 0), patiently)
}

// fetcher is the client's half of a fetch session.
type fetcher struct {
	*session
	id, epoch int32
}

func (f *fetcher) next(request *kmsg.FetchRequest, edits ...with) {
	edited(request, with{"SessionID": f.id, "SessionEpoch": f.epoch})
	if reply := f.send(request, edits...).(*kmsg.FetchResponse); reply.SessionID != 0 {
		f.id, f.epoch = reply.SessionID, f.epoch+1
	}
}

func unchanged() *kmsg.FetchRequest { return edited(fetch("", 0, 0), with{"Topics": nil}) }

func forgetting(topic string, partitions ...int32) *kmsg.FetchRequest {
	return edited(unchanged(), with{"ForgottenTopics": []kmsg.FetchRequestForgottenTopic{{Topic: topic, Partitions: partitions}}})
}

func fetchSession(s *session) {
	topic, f := s.topic("a", 3), &fetcher{session: s}
	f.next(merge(fetch(topic, 0, 0), fetch(topic, 1, 0)))
	f.next(unchanged())
	s.send(merge(produce(topic, 0, s.batch("a")), produce(topic, 1, s.batch("b")), produce(topic, 2, s.batch("c"))))
	for range 3 { // A partition that got records goes to the back of the queue.
		f.next(unchanged(), with{"MaxBytes": 1})
	}
	f.next(merge(fetch(topic, 0, 1), fetch(topic, 1, 1)))
	f.next(fetch(topic, 2, 1))
	s.send(deleteRecords(topic, 0, 1))
	f.next(unchanged())
	f.next(forgetting(topic, 1, 9))
	s.send(produce(topic, 1, s.batch("unseen")))
	f.next(unchanged(), with{"MinBytes": 1, "MaxWaitMillis": 20})
	f.next(forgetting(topic, 0, 2))
	f.next(unchanged())
}

func fetchSessionTrouble(s *session) {
	topic, f := s.topic("a", 1), &fetcher{session: s}
	f.next(unchanged())
	f.next(fetch(topic, 0, 0), with{"SessionEpoch": 1})
	f.next(merge(fetch(topic, 0, 0), fetch(topic, 5, 0), fetch(s.name("missing"), 0, 0)))
	f.next(unchanged())
	f.next(unchanged(), with{"SessionEpoch": 9})
	f.next(unchanged(), with{"SessionEpoch": -7})
	f.next(fetch(topic, 0, 9))
	if version := s.version(kmsg.Fetch); version == 12 || version == 13 { // One names topics, and the other gives ids.
		f.next(fetch(topic, 0, 0), with{"Version": 25 - version})
	}
	f.next(fetch(topic, 0, 0), with{"SessionEpoch": -1})
	f.next(unchanged())

	f = &fetcher{session: s}
	f.next(fetch(topic, 0, 0))
	replaced := *f
	f.epoch = 0
	f.next(fetch(topic, 0, 0))
	replaced.next(unchanged())
	s.send(deleteTopics(topic))
	f.next(unchanged())
	s.send(createTopic(topic, 1))
	f.next(unchanged())
}

func fetchIsolation(s *session) {
	topic, p, q := s.topic("a", 1), s.producer("p"), s.producer("q")
	read := func(offset int64) {
		s.send(fetch(topic, 0, offset))
		s.send(fetchCommitted(topic, 0, offset))
	}
	s.send(produce(topic, 0, s.batch("plain")))
	read(0)
	p.write(topic, 0, "aborted", "aborted")
	q.write(topic, 0, "committed")
	read(0)
	read(2)
	await := s.client("consumer").start(fetchCommitted(topic, 0, 1), with{"MinBytes": 1, "MaxWaitMillis": longMillis})
	// If the marker arrives during that fetch's first read, Kafka returns the records with the offsets from
	// before the marker. By the time that a later fetch has timed out, the first one is waiting.
	s.ask(fetchCommitted(topic, 0, 1), with{"MinBytes": 1, "MaxWaitMillis": 100})
	p.abort()
	await()
	q.commit()
	p.write(topic, 0, "aborted")
	p.abort()
	for offset := range int64(9) {
		read(offset)
	}
	s.send(deleteRecords(topic, 0, 2))
	read(2)
}

// nestedAborts ends transactions in the opposite order of their starts.
func nestedAborts(s *session) {
	topic, outer, inner := s.topic("a", 1), s.producer("outer"), s.producer("inner")
	outer.write(topic, 0, "a")
	inner.write(topic, 0, "b")
	inner.abort()
	outer.abort()
	outer.write(topic, 0, "open")
	inner.write(topic, 0, "beyond the last stable offset")
	inner.abort()
	s.send(fetchCommitted(topic, 0, 0))
}
