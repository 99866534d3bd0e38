package txn

import (
	"slices"

	"github.com/minnow/minnow/protocol"
	"github.com/minnow/minnow/protocol/errcode"
)

// maxRecordBytes bounds a transaction's list of partitions. It is a little below the default
// batch limit, so that the slightly larger records that end the transaction also fit.
const maxRecordBytes = 1_000_000

// addPartitions starts a transaction, or adds partitions to the open one. With verifyOnly it
// changes nothing, and its reply lists the transaction's partitions (KIP-890).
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
	switch code := t.checkProducer(request.producer); {
	case known && t.isEnding() && !request.verifyOnly:
		// Check the producer only afterwards. EndTxn may have given it a new producer id, which
		// applies once the transaction is complete.
		s.awaitMarkers(request.id)
	case !known:
		s.refuse(errcode.InvalidProducerIDMapping)
	case code != errcode.None:
		s.refuse(code)
	case t.isEnding():
		s.awaitMarkers(request.id)
	case request.verifyOnly:
		s.reply(outcome{partitions: t.partitions})
	case t.state == ongoing && !slices.ContainsFunc(request.partitions, isMissing):
		s.accept(t.producer)
	default:
		s.extendTransaction(request, t)
	}
}

func (s *step) extendTransaction(request addPartitions, t transaction) {
	opens := t.state != ongoing
	t = t.withState(ongoing, s.now)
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
