package txn

import (
	"context"

	"github.com/minnow/minnow/internal/coord"
	"github.com/minnow/minnow/protocol/errcode"
)

// endTransaction is an EndTxn request. Its reply has the producer id and epoch for the next
// transaction.
type endTransaction struct {
	id       string
	producer producer
	commit   bool
	protocol int16
}

// writeMarkers is the effect that writes a transaction's commit or abort marker to all its
// partitions.
type writeMarkers struct {
	id               string
	transaction      transaction
	coordinatorEpoch int32
}

// perform writes the markers, and then completes the transaction.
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
	switch code := t.checkProducer(request.producer); {
	case !known:
		s.refuse(errcode.InvalidProducerIDMapping)
	case request.protocol == protocolEpochBump:
		s.endWithEpochBump(request, t)
	case code != errcode.None:
		s.refuse(code)
	case t.state == ongoing:
		s.end(request, t)
	default:
		s.answerRetriedEnd(request, t)
	}
}

// endWithEpochBump handles EndTxn in protocol version 2 (KIP-890). Ending a transaction
// increases the epoch, so a retry is recognized by its epoch being one behind.
func (s *step) endWithEpochBump(request endTransaction, t transaction) {
	isCurrent := request.producer == t.producer
	followsBump := request.producer.id == t.producer.id && int(request.producer.epoch)+1 == int(t.producer.epoch)
	followsNewID := request.producer == producer{t.previousID, lastUsableEpoch} && t.producer.epoch == 0
	switch {
	case t.isEnding():
		s.answerRetriedEnd(request, t)
	case request.producer.id != t.producer.id && !followsNewID:
		s.refuse(errcode.InvalidProducerIDMapping)
	case (followsBump || followsNewID) && t.isComplete():
		s.answerRetriedEnd(request, t)
	case !isCurrent:
		s.refuse(errcode.ProducerFenced)
	case t.state == ongoing || !request.commit:
		// An abort is valid without an open transaction, because the producer may not know
		// whether its first write arrived.
		s.end(request, t)
	default:
		s.refuse(errcode.InvalidTxnState)
	}
}

// answerRetriedEnd answers an EndTxn for a transaction that is no longer open. The request is
// never parked, because by the time it ran again it could end the next transaction.
func (s *step) answerRetriedEnd(request endTransaction, t transaction) {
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
	if decided, ok := s.prepareEnd(request.id, t, request.commit, request.protocol); ok {
		s.accept(decided.nextProducer())
	}
}

// prepareEnd writes the PrepareCommit or PrepareAbort record, and requests the markers. It
// returns false if it must first wait for a new producer id.
func (s *step) prepareEnd(id string, t transaction, commit bool, protocol int16) (transaction, bool) {
	if t.state != ongoing {
		t.startedMillis = s.now.Data.UnixMilli()
	}
	if commit {
		t = t.withState(prepareCommit, s.now)
	} else {
		t = t.withState(prepareAbort, s.now)
	}
	t.protocol = protocol
	if protocol == protocolEpochBump {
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

// nextProducer returns the producer id and epoch that apply once t is complete.
func (t transaction) nextProducer() producer {
	if t.nextID != noProducerID {
		return producer{t.nextID, 0}
	}
	return t.producer
}

func (s *step) writeMarkers(id string, t transaction) {
	s.output.Effects = append(s.output.Effects, writeMarkers{id: id, transaction: t, coordinatorEpoch: s.epoch})
}

// resumeEnding continues a transaction that was loaded in a Prepare state. It writes the
// Prepare record again before it requests the markers. Another replica may have a Complete
// record that the previous coordinator never committed. If that replica were elected next, it
// would start the next transaction while this coordinator's markers are still in flight.
// Committing a record in this leader epoch rules that out.
func (s *step) resumeEnding(id string) {
	t := s.transactions[id]
	s.write(id, t)
	s.writeMarkers(id, t)
}

// complete writes the Complete record once all markers are written, and resumes the requests
// that waited for it.
func (s *step) complete(id string) {
	t := s.transactions[id]
	switch t.state {
	case prepareCommit:
		t = t.withState(completeCommit, s.now)
	case prepareAbort:
		t = t.withState(completeAbort, s.now)
	default:
		return
	}
	t.producer, t.nextID, t.partitions = t.nextProducer(), noProducerID, nil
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
