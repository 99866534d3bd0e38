package node

import (
	"slices"
	"testing"

	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/minnow/minnow/protocol/batch"
	"github.com/minnow/minnow/protocol/errcode"
)

// txnProtocol is the newest request versions of a transaction protocol.
type txnProtocol struct{ produce, offsetCommit, end int16 }

func (p txnProtocol) bumpsEpoch() bool { return p.end >= 5 }

func classicTxn() txnProtocol   { return txnProtocol{produce: 11, offsetCommit: 4, end: 4} }
func epochBumpTxn() txnProtocol { return txnProtocol{produce: 12, offsetCommit: 5, end: 5} }

func inBothProtocols(t *testing.T, test func(*testing.T, txnProtocol)) {
	t.Run("classic", func(t *testing.T) { test(t, classicTxn()) })
	t.Run("epoch bump", func(t *testing.T) { test(t, epochBumpTxn()) })
}

// txnSettings gives a broker the topic "t" with three partitions, and small internal topics.
func txnSettings(more ...string) []string {
	return append([]string{"minnow.topics", "t:3", "transaction.state.log.num.partitions", "2", "offsets.topic.num.partitions", "2"}, more...)
}

// transactor is a producer with the id "x" that sends single requests, to the
// topic "t" and the group "g".
type transactor struct {
	*wire
	protocol  txnProtocol
	id        int64
	epoch     int16
	sequences [3]int32
}

// newTransactor starts a producer, and so ends what the last one left open.
func (b *testBroker) newTransactor(protocol txnProtocol) *transactor {
	b.t.Helper()
	p := &transactor{wire: b.dial(), protocol: protocol}
	request := kmsg.NewPtrInitProducerIDRequest()
	request.Version, request.TransactionalID, request.TransactionTimeoutMillis = 5, new("x"), 600_000
	eventually(b.t, "the producer has an epoch", func() bool {
		group := ask[*kmsg.FindCoordinatorResponse](p.wire, &kmsg.FindCoordinatorRequest{Version: 3, CoordinatorKey: "g"})
		ask[*kmsg.FindCoordinatorResponse](p.wire, &kmsg.FindCoordinatorRequest{Version: 3, CoordinatorKey: "x", CoordinatorType: 1})
		response := ask[*kmsg.InitProducerIDResponse](p.wire, request)
		p.id, p.epoch = response.ProducerID, response.ProducerEpoch
		return group.ErrorCode == errcode.None && response.ErrorCode == errcode.None
	})
	return p
}

// add tells the coordinator of partitions, if the protocol asks for that.
func (p *transactor) add(partitions ...int32) {
	p.t.Helper()
	if !p.protocol.bumpsEpoch() {
		response := ask[*kmsg.AddPartitionsToTxnResponse](p.wire, &kmsg.AddPartitionsToTxnRequest{
			Version: 3, TransactionalID: "x", ProducerID: p.id, ProducerEpoch: p.epoch,
			Topics: []kmsg.AddPartitionsToTxnRequestTopic{{Topic: "t", Partitions: partitions}},
		})
		wantCode(p.t, response.Topics[0].Partitions[0].ErrorCode, errcode.None)
	}
}

// next returns the request that writes value as a partition's next record.
func (p *transactor) next(partition int32, value string) *kmsg.ProduceRequest {
	header := batch.Header{ProducerID: p.id, ProducerEpoch: p.epoch, BaseSequence: p.sequences[partition], Transactional: true}
	p.sequences[partition]++
	request := produceRequest("t", partition, batchOf(header, value))
	request.Version, request.TransactionID = p.protocol.produce, new("x")
	return request
}

func (p *transactor) try(request *kmsg.ProduceRequest) int16 {
	p.t.Helper()
	return ask[*kmsg.ProduceResponse](p.wire, request).Topics[0].Partitions[0].ErrorCode
}

func (p *transactor) write(partition int32, value string) {
	p.t.Helper()
	p.add(partition)
	wantCode(p.t, p.try(p.next(partition, value)), errcode.None)
}

func (p *transactor) end(commit bool) int16 {
	p.t.Helper()
	response := ask[*kmsg.EndTxnResponse](p.wire,
		&kmsg.EndTxnRequest{Version: p.protocol.end, TransactionalID: "x", ProducerID: p.id, ProducerEpoch: p.epoch, Commit: commit})
	if response.ErrorCode == errcode.None && p.protocol.bumpsEpoch() {
		p.id, p.epoch, p.sequences = response.ProducerID, response.ProducerEpoch, [3]int32{}
	}
	return response.ErrorCode
}

// finish ends the transaction and waits for its markers.
func (p *transactor) finish(commit bool) {
	p.t.Helper()
	wantCode(p.t, p.end(commit), errcode.None)
	eventually(p.t, "the transaction is complete", p.transactionIsComplete)
}

func (w *wire) transactionState() string {
	w.t.Helper()
	return ask[*kmsg.DescribeTransactionsResponse](w, &kmsg.DescribeTransactionsRequest{TransactionalIDs: []string{"x"}}).TransactionStates[0].State
}

func (w *wire) transactionIsComplete() bool {
	state := w.transactionState()
	return state == "CompleteCommit" || state == "CompleteAbort"
}

// readCommitted returns what a read_committed consumer gets from "t", partition
// by partition, and whether no open transaction holds it back.
func (w *wire) readCommitted() (values []string, stable bool) {
	w.t.Helper()
	request := fetchRequest("t", 0, 0, 0)
	request.IsolationLevel = 1
	stable = true
	for _, partition := range w.fetch(request) {
		wantCode(w.t, partition.ErrorCode, errcode.None)
		stable = stable && partition.LastStableOffset == partition.HighWatermark
		aborting := map[int64]bool{}
		for rest := partition.RecordBatches; len(rest) > 0; {
			next, after, err := batch.Next(rest)
			if err != nil {
				w.t.Fatal(err)
			}
			for _, aborted := range partition.AbortedTransactions {
				aborting[aborted.ProducerID] = aborting[aborted.ProducerID] || aborted.FirstOffset == next.BaseOffset()
			}
			if next.IsControl() {
				delete(aborting, next.ProducerID())
			} else if !aborting[next.ProducerID()] {
				values = append(values, valuesOf(w.t, next)...)
			}
			rest = after
		}
	}
	return values, stable
}

func (w *wire) wantCommitted(want ...string) {
	w.t.Helper()
	if got, stable := w.readCommitted(); !stable || !slices.Equal(got, want) {
		w.t.Fatalf("read_committed gives %q, stable %t; want %q", got, stable, want)
	}
}

func (p *transactor) tryOffset(offset int64) int16 {
	p.t.Helper()
	request := kmsg.NewPtrTxnOffsetCommitRequest()
	request.Version, request.TransactionalID, request.Group = p.protocol.offsetCommit, "x", "g"
	request.ProducerID, request.ProducerEpoch = p.id, p.epoch
	request.Topics = []kmsg.TxnOffsetCommitRequestTopic{{Topic: "t", Partitions: []kmsg.TxnOffsetCommitRequestTopicPartition{{Offset: offset}}}}
	return ask[*kmsg.TxnOffsetCommitResponse](p.wire, request).Topics[0].Partitions[0].ErrorCode
}

func (p *transactor) commitOffset(offset int64) {
	p.t.Helper()
	if !p.protocol.bumpsEpoch() {
		request := &kmsg.AddOffsetsToTxnRequest{Version: 4, TransactionalID: "x", ProducerID: p.id, ProducerEpoch: p.epoch, Group: "g"}
		wantCode(p.t, ask[*kmsg.AddOffsetsToTxnResponse](p.wire, request).ErrorCode, errcode.None)
	}
	wantCode(p.t, p.tryOffset(offset), errcode.None)
}

// stableOffset returns the offset of the group "g" for the first partition of "t".
func (w *wire) stableOffset() (offset int64, code int16) {
	w.t.Helper()
	response := ask[*kmsg.OffsetFetchResponse](w, &kmsg.OffsetFetchRequest{
		Version: 7, Group: "g", RequireStable: true, Topics: []kmsg.OffsetFetchRequestTopic{{Topic: "t", Partitions: []int32{0}}},
	})
	wantCode(w.t, response.ErrorCode, errcode.None)
	return response.Topics[0].Partitions[0].Offset, response.Topics[0].Partitions[0].ErrorCode
}

func (w *wire) wantStableOffset(want int64) {
	w.t.Helper()
	if got, code := w.stableOffset(); got != want || code != errcode.None {
		w.t.Fatalf("the group's offset is %d, %s; want %d", got, errcode.Name(code), want)
	}
}
