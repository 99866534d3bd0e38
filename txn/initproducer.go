package txn

import "github.com/minnow/minnow/protocol/errcode"

// initProducer asks for a transactional id's next epoch. Its reply is an outcome.
type initProducer struct {
	id            string
	timeoutMillis int32
	// held is what a running producer has now. A new one holds noProducer, and
	// fences whoever came before.
	held producer
}

func (request initProducer) handle(s *step) {
	t, known := s.transactions[request.id]
	held := request.held
	isNew := held == noProducer()
	switch {
	case !known && len(s.transactions) >= s.maxIDs:
		s.refuse(errcode.PolicyViolation)
	case !known:
		// Whatever the producer holds has expired, so it starts afresh.
		if id, ok := s.freshID(); ok {
			t = transaction{producer: producer{id, 0}, nextID: noProducerID}
			s.start(request, t, t.producer, noEpoch)
		}
	case t.isEnding():
		s.awaitMarkers(request.id)
	case !isNew && held.id != t.producer.id && (held.id != t.previousID || held.epoch < lastUsableEpoch):
		s.refuse(errcode.ProducerFenced)
	case t.state == ongoing:
		// Kafka does not look at the held epoch here. The retry is judged instead.
		if s.fence(request.id, t) {
			s.refuse(errcode.ConcurrentTransactions)
		}
	case isNew || held.epoch == t.producer.epoch:
		if t.producer.epoch < lastUsableEpoch {
			s.start(request, t, producer{t.producer.id, t.producer.epoch + 1}, held.epoch)
		} else if id, ok := s.freshID(); ok {
			s.start(request, t, producer{id, 0}, held.epoch)
		}
	case held.epoch == t.previousEpoch:
		s.start(request, t, t.producer, t.previousEpoch)
	default:
		s.refuse(errcode.ProducerFenced)
	}
}

// start gives the id to next, with no transaction open.
func (s *step) start(request initProducer, t transaction, next producer, previousEpoch int16) {
	t = t.become(empty, s.now)
	t.producer, t.previousEpoch = next, previousEpoch
	t.timeoutMillis, t.startedMillis = request.timeoutMillis, noTimestamp
	s.write(request.id, t)
	s.accept(next)
}
