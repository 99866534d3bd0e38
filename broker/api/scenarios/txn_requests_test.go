package scenarios

import (
	"slices"
	"strconv"
	"testing"

	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/minnow/minnow/broker/node/nodetest"
	"github.com/minnow/minnow/protocol/errcode"
)

func TestProducerIDIsNeverGivenTwice(t *testing.T) {
	b, given := nodetest.Start(t), map[int64]bool{}
	for range 3 {
		w := b.Dial()
		for range 1200 { // More than a block.
			response := nodetest.Ask[*kmsg.InitProducerIDResponse](w, kmsg.NewPtrInitProducerIDRequest())
			if response.ErrorCode != errcode.None || given[response.ProducerID] {
				t.Fatalf("got %+v", response)
			}
			given[response.ProducerID] = true
		}
		b.Restart()
	}
}

func TestWriteAfterTheMarkerOpensNothing(t *testing.T) {
	for version, want := range map[int16]int16{
		3: errcode.InvalidTxnState, 10: errcode.InvalidTxnState, 11: errcode.TransactionAbortable, 12: errcode.InvalidProducerEpoch,
	} {
		protocol := nodetest.ClassicTxn()
		if protocol.Produce = version; version >= 12 {
			protocol = nodetest.EpochBumpTxn()
		}
		p := nodetest.Start(t, nodetest.TxnSettings()...).NewTransactor(protocol)
		p.Write(0, "in time")
		late, lateElsewhere := p.Next(0, "late"), p.Next(1, "late")
		p.Finish(true)
		nodetest.WantCode(t, p.Try(late), want)
		nodetest.WantCode(t, p.Try(lateElsewhere), want)
		p.WantCommitted("in time")
	}
}

func TestOffsetsOutsideTheTransactionAreRefused(t *testing.T) {
	p := nodetest.Start(t, nodetest.TxnSettings()...).NewTransactor(nodetest.ClassicTxn())
	nodetest.WantCode(t, p.TryOffset(1), errcode.TransactionAbortable)
	p.Protocol.OffsetCommit = 3
	nodetest.WantCode(t, p.TryOffset(1), errcode.InvalidTxnState)
	p.Epoch++
	nodetest.WantCode(t, p.TryOffset(1), errcode.InvalidProducerEpoch)
	p.WantStableOffset(-1)
}

func TestOffsetsTakeEffectWithTheirTransaction(t *testing.T) {
	nodetest.InBothProtocols(t, func(t *testing.T, protocol nodetest.TxnProtocol) {
		b := nodetest.Start(t, nodetest.TxnSettings()...)
		p := b.NewTransactor(protocol)
		p.CommitOffset(1)
		_, code := p.StableOffset()
		nodetest.WantCode(t, code, errcode.UnstableOffsetCommit)
		p.Finish(true)
		p.WantStableOffset(1)

		p.CommitOffset(2)
		p.Finish(false)
		p.WantStableOffset(1)

		p.CommitOffset(3)
		b.NewTransactor(protocol).WantStableOffset(1)
		nodetest.WantCode(t, p.TryOffset(4), errcode.InvalidProducerEpoch)
	})
}

func TestTransactionalRecordsNeedOneProducerAndItsID(t *testing.T) {
	p := nodetest.Start(t, nodetest.TxnSettings()...).NewTransactor(nodetest.EpochBumpTxn())
	request := p.Next(0, "a")
	request.TransactionID = nil
	nodetest.WantCode(t, p.Try(request), errcode.TransactionalIDAuthorizationFailed)
	request.TransactionID = new("someone else")
	nodetest.WantCode(t, p.Try(request), errcode.InvalidProducerIDMapping)

	request.TransactionID = new("x")
	p.ID++
	request.Topics = append(request.Topics, p.Next(1, "b").Topics...)
	nodetest.WantCode(t, p.Try(request), errcode.InvalidProducerIDMapping)
	if state := p.TransactionState(); state != "Empty" {
		t.Fatalf("the transaction is %s", state)
	}
	p.WantCommitted()
}

func TestProducerRetriesWhileThereIsNoCoordinator(t *testing.T) {
	p := &nodetest.Transactor{Wire: nodetest.Start(t, nodetest.TxnSettings()...).Dial(), Protocol: nodetest.ClassicTxn()}
	nodetest.WantCode(t, p.Try(p.Next(0, "a")), errcode.NotEnoughReplicas)
}

func TestPipelinedWritesStayInOrderBehindAVerification(t *testing.T) {
	nodetest.InBothProtocols(t, func(t *testing.T, protocol nodetest.TxnProtocol) {
		p := nodetest.Start(t, nodetest.TxnSettings()...).NewTransactor(protocol)
		var want []string
		for range 10 {
			p.Add(0)
			var requests []kmsg.Request
			for range 5 {
				want = append(want, strconv.Itoa(len(want)))
				requests = append(requests, p.Next(0, want[len(want)-1]))
			}
			p.Send(requests...)
			for _, request := range requests {
				nodetest.WantCode(t, nodetest.Answer[*kmsg.ProduceResponse](p.Wire, request).Topics[0].Partitions[0].ErrorCode, errcode.None)
			}
			p.Finish(true)
		}
		p.WantCommitted(want...)
	})
}

func TestOpenTransactionIsCommittedAfterARestartOnAnotherConnection(t *testing.T) {
	nodetest.InBothProtocols(t, func(t *testing.T, protocol nodetest.TxnProtocol) {
		b := nodetest.Start(t, nodetest.TxnSettings()...)
		p := b.NewTransactor(protocol)
		p.Write(0, "before")
		p.CommitOffset(7)
		b.Restart()
		p.Wire = b.Dial()
		if values, stable := p.ReadCommitted(); len(values) > 0 || stable {
			t.Fatalf("an open transaction reads as %q, stable %t", values, stable)
		}
		p.Write(0, "after")
		p.Finish(true)
		p.WantCommitted("before", "after")
		p.WantStableOffset(7)
	})
}

func TestTransactionEndsThoughItsTopicWasDeleted(t *testing.T) {
	p := nodetest.Start(t, nodetest.TxnSettings()...).NewTransactor(nodetest.EpochBumpTxn())
	p.Write(0, "a")
	p.CommitOffset(1)
	deleted := nodetest.Ask[*kmsg.DeleteTopicsResponse](p.Wire, &kmsg.DeleteTopicsRequest{Version: 5, TopicNames: []string{"t"}, TimeoutMillis: 30_000})
	nodetest.WantCode(t, deleted.Topics[0].ErrorCode, errcode.None)
	p.Finish(true)
	p.WantStableOffset(-1)
}

func TestOperatorAbortsAHangingTransaction(t *testing.T) {
	b := nodetest.Start(t, nodetest.TxnSettings("transaction.partition.verification.enable", "false")...)
	p := b.NewTransactor(nodetest.ClassicTxn())
	nodetest.WantCode(t, p.Try(p.Next(0, "unknown to the coordinator")), errcode.None)
	p.MustProduce("t", 0, "held back")
	if values, stable := p.ReadCommitted(); len(values) > 0 || stable {
		t.Fatalf("a hanging transaction reads as %q, stable %t", values, stable)
	}
	abort := func(epoch int16, coordinatorEpoch int32, topic string, partitions ...int32) (codes []int16) {
		response := nodetest.Ask[*kmsg.WriteTxnMarkersResponse](p.Wire, &kmsg.WriteTxnMarkersRequest{Version: 1, Markers: []kmsg.WriteTxnMarkersRequestMarker{{
			ProducerID: p.ID, ProducerEpoch: epoch, CoordinatorEpoch: coordinatorEpoch,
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
	p.WantCommitted("held back")

	b.Restart()
	if state := b.Dial().TransactionState(); state != "Empty" {
		t.Fatalf("the transaction is %q", state)
	}
}

func TestOpenTransactionBoundsLookupsAndItsEndTakesOneOffset(t *testing.T) {
	nodetest.InBothProtocols(t, func(t *testing.T, protocol nodetest.TxnProtocol) {
		p := nodetest.Start(t, nodetest.TxnSettings()...).NewTransactor(protocol)
		want := func(isolation int8, timestamp, offset int64) {
			t.Helper()
			if got := p.ListOffset(7, isolation, timestamp); got.ErrorCode != errcode.None || got.Offset != offset {
				t.Fatalf("isolation %d at %d: got %+v, want the offset %d", isolation, timestamp, got, offset)
			}
		}
		const uncommitted, committed, latest = 0, 1, -1
		want(uncommitted, latest, 0)
		p.Write(0, "a")
		want(uncommitted, latest, 1)
		want(uncommitted, 0, 0)
		want(committed, latest, 0)
		want(committed, 0, -1)
		p.Finish(false)
		want(committed, latest, 2)
		p.Write(0, "b")
		p.Finish(true)
		want(committed, latest, 4)
	})
}
