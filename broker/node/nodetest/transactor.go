package nodetest

import (
	"slices"
	"testing"

	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/minnow/minnow/protocol/batch"
	"github.com/minnow/minnow/protocol/errcode"
)

// TxnProtocol is the newest request versions of a transaction protocol.
type TxnProtocol struct{ Produce, OffsetCommit, End int16 }

// BumpsEpoch reports whether each transaction has an epoch of its own.
func (p TxnProtocol) BumpsEpoch() bool { return p.End >= 5 }

// ClassicTxn is the protocol in which a producer adds its partitions itself.
func ClassicTxn() TxnProtocol { return TxnProtocol{Produce: 11, OffsetCommit: 4, End: 4} }

// EpochBumpTxn is the protocol of transaction.version 2.
func EpochBumpTxn() TxnProtocol { return TxnProtocol{Produce: 12, OffsetCommit: 5, End: 5} }

// InBothProtocols runs a subtest for each transaction protocol.
func InBothProtocols(t *testing.T, test func(*testing.T, TxnProtocol)) {
	t.Run("classic", func(t *testing.T) { test(t, ClassicTxn()) })
	t.Run("epoch bump", func(t *testing.T) { test(t, EpochBumpTxn()) })
}

// TxnSettings gives a broker the topic "t" with three partitions, and small internal topics.
func TxnSettings(more ...string) []string {
	return append([]string{"minnow.topics", "t:3", "transaction.state.log.num.partitions", "2", "offsets.topic.num.partitions", "2"}, more...)
}

// Transactor is a producer with the id "x" that sends single requests, to the
// topic "t" and the group "g".
type Transactor struct {
	*Wire
	Protocol  TxnProtocol
	ID        int64
	Epoch     int16
	sequences [3]int32
}

// NewTransactor starts a producer, and so ends what the last one left open.
func (b *Broker) NewTransactor(protocol TxnProtocol) *Transactor {
	b.T.Helper()
	p := &Transactor{Wire: b.Dial(), Protocol: protocol}
	request := kmsg.NewPtrInitProducerIDRequest()
	request.Version, request.TransactionalID, request.TransactionTimeoutMillis = 5, new("x"), 600_000
	Eventually(b.T, "the producer has an epoch", func() bool {
		group := Ask[*kmsg.FindCoordinatorResponse](p.Wire, &kmsg.FindCoordinatorRequest{Version: 3, CoordinatorKey: "g"})
		Ask[*kmsg.FindCoordinatorResponse](p.Wire, &kmsg.FindCoordinatorRequest{Version: 3, CoordinatorKey: "x", CoordinatorType: 1})
		response := Ask[*kmsg.InitProducerIDResponse](p.Wire, request)
		p.ID, p.Epoch = response.ProducerID, response.ProducerEpoch
		return group.ErrorCode == errcode.None && response.ErrorCode == errcode.None
	})
	return p
}

// Add tells the coordinator of partitions, if the protocol asks for that.
func (p *Transactor) Add(partitions ...int32) {
	p.T.Helper()
	if !p.Protocol.BumpsEpoch() {
		response := Ask[*kmsg.AddPartitionsToTxnResponse](p.Wire, &kmsg.AddPartitionsToTxnRequest{
			Version: 3, TransactionalID: "x", ProducerID: p.ID, ProducerEpoch: p.Epoch,
			Topics: []kmsg.AddPartitionsToTxnRequestTopic{{Topic: "t", Partitions: partitions}},
		})
		WantCode(p.T, response.Topics[0].Partitions[0].ErrorCode, errcode.None)
	}
}

// Next returns the request that writes value as a partition's next record.
func (p *Transactor) Next(partition int32, value string) *kmsg.ProduceRequest {
	header := batch.Header{ProducerID: p.ID, ProducerEpoch: p.Epoch, BaseSequence: p.sequences[partition], Transactional: true}
	p.sequences[partition]++
	request := ProduceRequest("t", partition, BatchOf(header, value))
	request.Version, request.TransactionID = p.Protocol.Produce, new("x")
	return request
}

// Try sends a request from Next, and returns its error code.
func (p *Transactor) Try(request *kmsg.ProduceRequest) int16 {
	p.T.Helper()
	return Ask[*kmsg.ProduceResponse](p.Wire, request).Topics[0].Partitions[0].ErrorCode
}

// Write adds one record to the transaction.
func (p *Transactor) Write(partition int32, value string) {
	p.T.Helper()
	p.Add(partition)
	WantCode(p.T, p.Try(p.Next(partition, value)), errcode.None)
}

// End asks to commit or abort, and returns the error code.
func (p *Transactor) End(commit bool) int16 {
	p.T.Helper()
	response := Ask[*kmsg.EndTxnResponse](p.Wire,
		&kmsg.EndTxnRequest{Version: p.Protocol.End, TransactionalID: "x", ProducerID: p.ID, ProducerEpoch: p.Epoch, Commit: commit})
	if response.ErrorCode == errcode.None && p.Protocol.BumpsEpoch() {
		p.ID, p.Epoch, p.sequences = response.ProducerID, response.ProducerEpoch, [3]int32{}
	}
	return response.ErrorCode
}

// Finish ends the transaction and waits for its markers.
func (p *Transactor) Finish(commit bool) {
	p.T.Helper()
	WantCode(p.T, p.End(commit), errcode.None)
	Eventually(p.T, "the transaction is complete", p.TransactionIsComplete)
}

// TransactionState returns the state of the transactional id "x".
func (w *Wire) TransactionState() string {
	w.T.Helper()
	return Ask[*kmsg.DescribeTransactionsResponse](w, &kmsg.DescribeTransactionsRequest{TransactionalIDs: []string{"x"}}).TransactionStates[0].State
}

// TransactionIsComplete reports whether the last transaction of "x" has all its markers.
func (w *Wire) TransactionIsComplete() bool {
	state := w.TransactionState()
	return state == "CompleteCommit" || state == "CompleteAbort"
}

// ReadCommitted returns what a read_committed consumer gets from "t", partition
// by partition, and whether no open transaction holds it back.
func (w *Wire) ReadCommitted() (values []string, stable bool) {
	w.T.Helper()
	request := FetchRequest("t", 0, 0, 0)
	request.IsolationLevel = 1
	stable = true
	for _, partition := range w.Fetch(request) {
		WantCode(w.T, partition.ErrorCode, errcode.None)
		stable = stable && partition.LastStableOffset == partition.HighWatermark
		aborting := map[int64]bool{}
		for rest := partition.RecordBatches; len(rest) > 0; {
			next, after, err := batch.Next(rest)
			if err != nil {
				w.T.Fatal(err)
			}
			for _, aborted := range partition.AbortedTransactions {
				aborting[aborted.ProducerID] = aborting[aborted.ProducerID] || aborted.FirstOffset == next.BaseOffset()
			}
			if next.IsControl() {
				delete(aborting, next.ProducerID())
			} else if !aborting[next.ProducerID()] {
				values = append(values, ValuesOf(w.T, next)...)
			}
			rest = after
		}
	}
	return values, stable
}

// WantCommitted ends the test unless ReadCommitted gives exactly these values, with no transaction open.
func (w *Wire) WantCommitted(want ...string) {
	w.T.Helper()
	if got, stable := w.ReadCommitted(); !stable || !slices.Equal(got, want) {
		w.T.Fatalf("read_committed gives %q, stable %t; want %q", got, stable, want)
	}
}

// TryOffset sends an offset without telling the coordinator of the group, and returns the error code.
func (p *Transactor) TryOffset(offset int64) int16 {
	p.T.Helper()
	request := kmsg.NewPtrTxnOffsetCommitRequest()
	request.Version, request.TransactionalID, request.Group = p.Protocol.OffsetCommit, "x", "g"
	request.ProducerID, request.ProducerEpoch = p.ID, p.Epoch
	request.Topics = []kmsg.TxnOffsetCommitRequestTopic{{Topic: "t", Partitions: []kmsg.TxnOffsetCommitRequestTopicPartition{{Offset: offset}}}}
	return Ask[*kmsg.TxnOffsetCommitResponse](p.Wire, request).Topics[0].Partitions[0].ErrorCode
}

// CommitOffset adds an offset of the group to the transaction.
func (p *Transactor) CommitOffset(offset int64) {
	p.T.Helper()
	if !p.Protocol.BumpsEpoch() {
		request := &kmsg.AddOffsetsToTxnRequest{Version: 4, TransactionalID: "x", ProducerID: p.ID, ProducerEpoch: p.Epoch, Group: "g"}
		WantCode(p.T, Ask[*kmsg.AddOffsetsToTxnResponse](p.Wire, request).ErrorCode, errcode.None)
	}
	WantCode(p.T, p.TryOffset(offset), errcode.None)
}

// StableOffset returns the offset of the group "g" for the first partition of "t".
func (w *Wire) StableOffset() (offset int64, code int16) {
	w.T.Helper()
	response := Ask[*kmsg.OffsetFetchResponse](w, &kmsg.OffsetFetchRequest{
		Version: 7, Group: "g", RequireStable: true, Topics: []kmsg.OffsetFetchRequestTopic{{Topic: "t", Partitions: []int32{0}}},
	})
	WantCode(w.T, response.ErrorCode, errcode.None)
	return response.Topics[0].Partitions[0].Offset, response.Topics[0].Partitions[0].ErrorCode
}

// WantStableOffset ends the test unless StableOffset gives this offset.
func (w *Wire) WantStableOffset(want int64) {
	w.T.Helper()
	if got, code := w.StableOffset(); got != want || code != errcode.None {
		w.T.Fatalf("the group's offset is %d, %s; want %d", got, errcode.Name(code), want)
	}
}
