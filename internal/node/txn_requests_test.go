package node

import (
	"slices"
	"strconv"
	"testing"

	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/minnow/minnow/protocol/errcode"
)

func TestProducerIDIsNeverGivenTwice(t *testing.T) {
	b, given := startBroker(t), map[int64]bool{}
	for range 3 {
		w := b.dial()
		for range 1200 { // More than a block.
			response := ask[*kmsg.InitProducerIDResponse](w, kmsg.NewPtrInitProducerIDRequest())
			if response.ErrorCode != errcode.None || given[response.ProducerID] {
				t.Fatalf("got %+v", response)
			}
			given[response.ProducerID] = true
		}
		b.restart()
	}
}

func TestWriteAfterTheMarkerOpensNothing(t *testing.T) {
	for version, want := range map[int16]int16{
		3: errcode.InvalidTxnState, 10: errcode.InvalidTxnState, 11: errcode.TransactionAbortable, 12: errcode.InvalidProducerEpoch,
	} {
		protocol := classicTxn()
		if protocol.produce = version; version >= 12 {
			protocol = epochBumpTxn()
		}
		p := startBroker(t, txnSettings()...).newTransactor(protocol)
		p.write(0, "in time")
		late, lateElsewhere := p.next(0, "late"), p.next(1, "late")
		p.finish(true)
		wantCode(t, p.try(late), want)
		wantCode(t, p.try(lateElsewhere), want)
		p.wantCommitted("in time")
	}
}

func TestOffsetsOutsideTheTransactionAreRefused(t *testing.T) {
	p := startBroker(t, txnSettings()...).newTransactor(classicTxn())
	wantCode(t, p.tryOffset(1), errcode.TransactionAbortable)
	p.protocol.offsetCommit = 3
	wantCode(t, p.tryOffset(1), errcode.InvalidTxnState)
	p.epoch++
	wantCode(t, p.tryOffset(1), errcode.InvalidProducerEpoch)
	p.wantStableOffset(-1)
}

func TestOffsetsTakeEffectWithTheirTransaction(t *testing.T) {
	inBothProtocols(t, func(t *testing.T, protocol txnProtocol) {
		b := startBroker(t, txnSettings()...)
		p := b.newTransactor(protocol)
		p.commitOffset(1)
		_, code := p.stableOffset()
		wantCode(t, code, errcode.UnstableOffsetCommit)
		p.finish(true)
		p.wantStableOffset(1)

		p.commitOffset(2)
		p.finish(false)
		p.wantStableOffset(1)

		p.commitOffset(3)
		b.newTransactor(protocol).wantStableOffset(1)
		wantCode(t, p.tryOffset(4), errcode.InvalidProducerEpoch)
	})
}

func TestTransactionalRecordsNeedOneProducerAndItsID(t *testing.T) {
	p := startBroker(t, txnSettings()...).newTransactor(epochBumpTxn())
	request := p.next(0, "a")
	request.TransactionID = nil
	wantCode(t, p.try(request), errcode.TransactionalIDAuthorizationFailed)
	request.TransactionID = new("someone else")
	wantCode(t, p.try(request), errcode.InvalidProducerIDMapping)

	request.TransactionID = new("x")
	p.id++
	request.Topics = append(request.Topics, p.next(1, "b").Topics...)
	wantCode(t, p.try(request), errcode.InvalidProducerIDMapping)
	if state := p.transactionState(); state != "Empty" {
		t.Fatalf("the transaction is %s", state)
	}
	p.wantCommitted()
}

func TestProducerRetriesWhileThereIsNoCoordinator(t *testing.T) {
	p := &transactor{wire: startBroker(t, txnSettings()...).dial(), protocol: classicTxn()}
	wantCode(t, p.try(p.next(0, "a")), errcode.NotEnoughReplicas)
}

func TestPipelinedWritesStayInOrderBehindAVerification(t *testing.T) {
	inBothProtocols(t, func(t *testing.T, protocol txnProtocol) {
		p := startBroker(t, txnSettings()...).newTransactor(protocol)
		var want []string
		for range 10 {
			p.add(0)
			var requests []kmsg.Request
			for range 5 {
				want = append(want, strconv.Itoa(len(want)))
				requests = append(requests, p.next(0, want[len(want)-1]))
			}
			p.send(requests...)
			for _, request := range requests {
				wantCode(t, answer[*kmsg.ProduceResponse](p.wire, request).Topics[0].Partitions[0].ErrorCode, errcode.None)
			}
			p.finish(true)
		}
		p.wantCommitted(want...)
	})
}

func TestOpenTransactionIsCommittedAfterARestartOnAnotherConnection(t *testing.T) {
	inBothProtocols(t, func(t *testing.T, protocol txnProtocol) {
		b := startBroker(t, txnSettings()...)
		p := b.newTransactor(protocol)
		p.write(0, "before")
		p.commitOffset(7)
		b.restart()
		p.wire = b.dial()
		if values, stable := p.readCommitted(); len(values) > 0 || stable {
			t.Fatalf("an open transaction reads as %q, stable %t", values, stable)
		}
		p.write(0, "after")
		p.finish(true)
		p.wantCommitted("before", "after")
		p.wantStableOffset(7)
	})
}

func TestTransactionEndsThoughItsTopicWasDeleted(t *testing.T) {
	p := startBroker(t, txnSettings()...).newTransactor(epochBumpTxn())
	p.write(0, "a")
	p.commitOffset(1)
	deleted := ask[*kmsg.DeleteTopicsResponse](p.wire, &kmsg.DeleteTopicsRequest{Version: 5, TopicNames: []string{"t"}, TimeoutMillis: 30_000})
	wantCode(t, deleted.Topics[0].ErrorCode, errcode.None)
	p.finish(true)
	p.wantStableOffset(-1)
}

func TestOperatorAbortsAHangingTransaction(t *testing.T) {
	b := startBroker(t, txnSettings("transaction.partition.verification.enable", "false")...)
	p := b.newTransactor(classicTxn())
	wantCode(t, p.try(p.next(0, "unknown to the coordinator")), errcode.None)
	p.mustProduce("t", 0, "held back")
	if values, stable := p.readCommitted(); len(values) > 0 || stable {
		t.Fatalf("a hanging transaction reads as %q, stable %t", values, stable)
	}
	abort := func(epoch int16, coordinatorEpoch int32, topic string, partitions ...int32) (codes []int16) {
		response := ask[*kmsg.WriteTxnMarkersResponse](p.wire, &kmsg.WriteTxnMarkersRequest{Version: 1, Markers: []kmsg.WriteTxnMarkersRequestMarker{{
			ProducerID: p.id, ProducerEpoch: epoch, CoordinatorEpoch: coordinatorEpoch,
			Topics: []kmsg.WriteTxnMarkersRequestMarkerTopic{{Topic: topic, Partitions: partitions}},
		}}})
		for _, partition := range response.Markers[0].Topics[0].Partitions {
			codes = append(codes, partition.ErrorCode)
		}
		return codes
	}
	got := slices.Concat(abort(1, 5, "t", 0, 9), abort(1, 4, "t", 0), abort(0, 5, "t", 0), abort(-1, 5, "t", 1), abort(1, 5, "__transaction_state", 0, 1))
	if want := []int16{
		errcode.None, errcode.UnknownTopicOrPartition, errcode.TransactionCoordinatorFenced, errcode.InvalidProducerEpoch,
		errcode.UnknownServerError, errcode.None, errcode.None,
	}; !slices.Equal(got, want) {
		t.Fatalf("got codes %v, want %v", got, want)
	}
	p.wantCommitted("held back")

	b.restart() // The coordinator loads past the markers in its own log.
	if state := b.dial().transactionState(); state != "Empty" {
		t.Fatalf("the transaction is %q", state)
	}
}
