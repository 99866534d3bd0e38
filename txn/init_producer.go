package txn

import "github.com/minnow/minnow/protocol/errcode"

// initProducer is an InitProducerId request for a transactional id. It returns the next
// producer epoch.
type initProducer struct {
	id            string
	timeoutMillis int32
	// held is the id and epoch of a running producer that wants a new epoch (KIP-360). A new
	// instance sends noProducer, and fences the previous instance.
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
		// If the producer sent an id, that id has expired, so start again with a new one.
		if id, ok := s.freshID(); ok {
			t = transaction{producer: producer{id, 0}, nextID: noProducerID}
			s.assignProducer(request, t, t.producer, noEpoch)
		}
	case t.isEnding():
		s.awaitMarkers(request.id)
	case !isNew && held.id != t.producer.id && (held.id != t.previousID || held.epoch < lastUsableEpoch):
		s.refuse(errcode.ProducerFenced)
	case t.state == ongoing:
		// Like Kafka, do not check the held epoch here. The client retries, and the retry is
		// checked.
		if s.abortAndFence(request.id, t) {
			s.refuse(errcode.ConcurrentTransactions)
		}
	case isNew || held.epoch == t.producer.epoch:
		if t.producer.epoch < lastUsableEpoch {
			s.assignProducer(request, t, producer{t.producer.id, t.producer.epoch + 1}, held.epoch)
		} else if id, ok := s.freshID(); ok {
			s.assignProducer(request, t, producer{id, 0}, held.epoch)
		}
	case held.epoch == t.previousEpoch:
		s.assignProducer(request, t, t.producer, t.previousEpoch)
	default:
		s.refuse(errcode.ProducerFenced)
	}
}

// assignProducer makes next the transactional id's producer, with no transaction open.
func (s *step) assignProducer(request initProducer, t transaction, next producer, previousEpoch int16) {
	t = t.withState(empty, s.now)
	t.producer, t.previousEpoch = next, previousEpoch
	t.timeoutMillis, t.startedMillis = request.timeoutMillis, noTimestamp
	s.write(request.id, t)
	s.accept(next)
}
