package txn

import (
	"slices"

	"github.com/minnow/minnow/protocol"
	"github.com/minnow/minnow/protocol/errcode"
)

// maxRecordBytes bounds a transaction's list of partitions. It is a little under
// the default batch limit, so that the slightly longer records which end the
// transaction fit as well.
const maxRecordBytes = 1_000_000

// addPartitions opens or widens a transaction. Its reply is an outcome, or with
// verifyOnly and a current producer the transaction's partitionSet.
type addPartitions struct {
	id         string
	producer   producer
	partitions partitionSet
	protocol   int16
	verifyOnly bool
}

func (request addPartitions) handle(s *step) {
	t, known := s.transactions[request.id]
	isMissing := func(p protocol.TopicPartition) bool { return !t.partitions.contains(p) }
	switch {
	case known && t.isEnding() && !request.verifyOnly:
		// The producer is judged afterwards: EndTxn may have given it an id that takes over only then.
		s.awaitMarkers(request.id)
	case !known || request.producer.id != t.producer.id:
		s.refuse(errcode.InvalidProducerIDMapping)
	case request.producer.epoch != t.producer.epoch:
		s.refuse(errcode.ProducerFenced)
	case t.isEnding():
		s.awaitMarkers(request.id)
	case request.verifyOnly:
		s.reply(outcome{partitions: t.partitions})
	case t.state == ongoing && !slices.ContainsFunc(request.partitions, isMissing):
		s.accept(t.producer)
	default:
		s.widen(request, t)
	}
}

func (s *step) widen(request addPartitions, t transaction) {
	opens := t.state != ongoing
	t = t.become(ongoing, s.now)
	t.partitions, t.protocol = t.partitions.with(request.partitions...), request.protocol
	if opens {
		t.startedMillis = t.updatedMillis
	}
	record := encodeRecord(request.id, t)
	if len(record.Key)+len(record.Value) > maxRecordBytes {
		s.refuse(errcode.UnknownServerError)
		return
	}
	if opens {
		s.startTimeout(s.now, request.id, t)
	}
	s.output.Records = append(s.output.Records, record)
	s.accept(t.producer)
}
