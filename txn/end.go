package txn

import (
	"context"
	"math"

	"github.com/minnow/minnow/internal/coord"
	"github.com/minnow/minnow/protocol/errcode"
)

// endTransaction commits or aborts. Its reply is an outcome, with the producer
// that is to begin the next transaction.
type endTransaction struct {
	id       string
	producer producer
	commit   bool
	protocol int16
}

// writeMarkers is the effect that ends a transaction in all its partitions.
type writeMarkers struct {
	id               string
	transaction      transaction
	coordinatorEpoch int32
}

// markersWritten follows writeMarkers.
func (e writeMarkers) perform(ctx context.Context, s *Service) operation {
	if !s.deliverMarkers(ctx, e) {
		return nil
	}
	return markersWritten(e.id).run
}

// markersWritten is the event that completes a transaction.
func markersWritten(id string) input { return input{handle: func(s *step) { s.complete(id) }} }

func (request endTransaction) handle(s *step) {
	t, known := s.transactions[request.id]
	switch {
	case !known:
		s.refuse(errcode.InvalidProducerIDMapping)
	case request.protocol == protocolEpochBump:
		s.endWithEpochBump(request, t)
	case request.producer.id != t.producer.id:
		s.refuse(errcode.InvalidProducerIDMapping)
	case request.producer.epoch != t.producer.epoch:
		s.refuse(errcode.ProducerFenced)
	case t.state == ongoing:
		s.end(request, t)
	default:
		s.repeatEnd(request, t)
	}
}

// endWithEpochBump tells a repeated request from a new one by its epoch, which
// the first attempt left behind.
func (s *step) endWithEpochBump(request endTransaction, t transaction) {
	isCurrent := request.producer == t.producer
	followsBump := request.producer.id == t.producer.id && int(request.producer.epoch)+1 == int(t.producer.epoch)
	followsNewID := request.producer == producer{t.previousID, lastUsableEpoch} && t.producer.epoch == 0
	switch {
	case t.isEnding():
		s.repeatEnd(request, t)
	case request.producer.id != t.producer.id && !followsNewID:
		s.refuse(errcode.InvalidProducerIDMapping)
	case (followsBump || followsNewID) && t.isComplete():
		s.repeatEnd(request, t)
	case !isCurrent:
		s.refuse(errcode.ProducerFenced)
	case t.state == ongoing || !request.commit:
		// A producer that cannot know whether its first write arrived aborts anyway.
		s.end(request, t)
	default:
		s.refuse(errcode.InvalidTxnState)
	}
}

// repeatEnd answers a request for a transaction that is not open. It is never
// parked: by the time it woke, the next transaction might be the one it ended.
func (s *step) repeatEnd(request endTransaction, t transaction) {
	switch {
	case t.isEnding():
		s.refuse(errcode.ConcurrentTransactions)
	case t.state == empty || request.commit != (t.state == completeCommit):
		s.refuse(errcode.InvalidTxnState)
	default:
		s.accept(t.producer)
	}
}

func (s *step) end(request endTransaction, t transaction) {
	if decided, ok := s.decide(request.id, t, request.commit, request.protocol); ok {
		s.accept(decided.successor())
	}
}

// fence aborts an ongoing transaction under a higher epoch, which shuts out its
// producer. It reports false if it has to wait for a producer id.
func (s *step) fence(id string, t transaction) bool {
	protocol := int16(protocolEpochBump)
	if s.clusterProtocol() < protocolEpochBump {
		protocol = protocolClassic
		t.producer.epoch, t.previousEpoch = nextEpoch(t.producer.epoch), noEpoch
	}
	_, ok := s.decide(id, t, false, protocol)
	return ok
}

// decide records the outcome and asks for the markers. It reports false if it
// has to wait for a producer id.
func (s *step) decide(id string, t transaction, commit bool, protocol int16) (transaction, bool) {
	if t.state != ongoing {
		t.startedMillis = s.now.Data.UnixMilli()
	}
	if commit {
		t = t.become(prepareCommit, s.now)
	} else {
		t = t.become(prepareAbort, s.now)
	}
	if t.protocol = protocol; protocol == protocolEpochBump {
		if t.producer.epoch >= lastUsableEpoch {
			nextID, ok := s.freshID()
			if !ok {
				return t, false
			}
			t.nextID = nextID
		}
		t.producer.epoch, t.previousEpoch = nextEpoch(t.producer.epoch), t.producer.epoch
	}
	s.write(id, t)
	s.writeMarkers(id, t)
	return t, true
}

// nextEpoch stops at the highest epoch, which only a client that guessed it can hold.
func nextEpoch(epoch int16) int16 { return min(epoch, math.MaxInt16-1) + 1 }

// successor returns the producer that holds the id once t is complete.
func (t transaction) successor() producer {
	if t.nextID != noProducerID {
		return producer{t.nextID, 0}
	}
	return t.producer
}

func (s *step) writeMarkers(id string, t transaction) {
	s.output.Effects = append(s.output.Effects, writeMarkers{id: id, transaction: t, coordinatorEpoch: s.epoch})
}

// resumeEnding commits the decision again before it asks for the markers. Another
// replica may hold a Complete record that the last coordinator never committed.
// Were it elected next, it would begin the next transaction with this coordinator's
// markers still on their way. A record committed in this epoch rules that out.
func (s *step) resumeEnding(id string) {
	t := s.transactions[id]
	s.write(id, t)
	s.writeMarkers(id, t)
}

func (s *step) complete(id string) {
	t := s.transactions[id]
	switch t.state {
	case prepareCommit:
		t = t.become(completeCommit, s.now)
	case prepareAbort:
		t = t.become(completeAbort, s.now)
	default:
		return
	}
	t.producer, t.nextID, t.partitions = t.successor(), noProducerID, nil
	s.write(id, t)
	s.wake(id)
}

// Refused schedules a retry if the journal rejected a record of a decided transaction.
// Any other record is retried by its client or by a sweep.
func (m *machine) Refused(now coord.Time, records []coord.Record, _ error) output {
	for _, record := range records {
		id, err := decodeKey(record.Key)
		if err != nil || !m.transactions[id].isEnding() {
			continue
		}
		retry := input{handle: func(s *step) { s.resumeEnding(id) }}
		if next, err := decodeValue(record.Value); err == nil && next.isComplete() {
			retry = markersWritten(id)
		}
		m.park(now, id, retry)
	}
	return output{}
}
