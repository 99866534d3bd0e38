package scenarios

import (
	"testing"

	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/minnow/minnow/internal/node/nodetest"
	"github.com/minnow/minnow/protocol/errcode"
)

// reconnect gives the producer a new connection, and returns the one that it gave up.
func reconnect(b *nodetest.Broker, p *nodetest.Transactor) (abandoned *nodetest.Wire) {
	abandoned, p.Wire = p.Wire, b.Dial()
	return abandoned
}

func TestLateEndTxnDoesNotEndTheNextTransaction(t *testing.T) {
	b := nodetest.Start(t, nodetest.TxnSettings()...)
	p := b.NewTransactor(nodetest.ClassicTxn())
	p.Write(0, "committed")
	abandoned := reconnect(b, p)
	p.Finish(true)
	p.Write(0, "aborted")

	late := &kmsg.EndTxnRequest{Version: 4, TransactionalID: "x", ProducerID: p.ID, ProducerEpoch: p.Epoch, Commit: true}
	abandoned.Send(late, late)
	abandoned.WantClosed()
	p.Finish(false)
	p.WantCommitted("committed")
}

func TestLateEndTxnIsRefusedByACoordinatorThatLeftAndCameBack(t *testing.T) {
	c := startMarkerCluster(t, []int32{2})
	move := func(replicas ...int32) {
		request := kmsg.NewPtrAlterPartitionAssignmentsRequest()
		request.Topics = []kmsg.AlterPartitionAssignmentsRequestTopic{
			{Topic: "__transaction_state", Partitions: []kmsg.AlterPartitionAssignmentsRequestTopicPartition{{Replicas: replicas}}},
		}
		nodetest.Ask[*kmsg.AlterPartitionAssignmentsResponse](c.Brokers[2].Dial(), request)
		c.coordinator = replicas[0]
		w := c.Brokers[c.coordinator].Dial()
		nodetest.Eventually(t, "the coordinator has moved", func() bool { return w.TransactionState() == "Ongoing" })
	}
	p, abandoned := c.producer, c.producer.Wire
	p.Add(0)
	move(3)
	c.end(true)
	c.awaitCompletion()
	c.write("open", 1)
	move(1)

	abandoned.Send(&kmsg.EndTxnRequest{Version: 4, TransactionalID: "x", ProducerID: p.ID, ProducerEpoch: p.Epoch, Commit: true})
	abandoned.WantClosed()
	c.end(false)
}

func TestLateWritesOfAnAbortedTransactionDoNotJoinTheNext(t *testing.T) {
	b := nodetest.Start(t, nodetest.TxnSettings()...)
	p := b.NewTransactor(nodetest.ClassicTxn())
	p.Write(0, "aborted")
	p.CommitOffset(1)
	lateRecord, forRecord := p.Next(1, "aborted too"), reconnect(b, p)
	p.Finish(false)
	forOffset := reconnect(b, p)
	p.Add(1)
	p.Write(0, "committed")
	p.CommitOffset(2)

	forRecord.Send(lateRecord)
	forRecord.WantClosed()
	forOffset.Send(&kmsg.TxnOffsetCommitRequest{
		Version: 4, TransactionalID: "x", Group: "g", ProducerID: p.ID, ProducerEpoch: p.Epoch, Generation: -1,
		Topics: []kmsg.TxnOffsetCommitRequestTopic{{Topic: "t", Partitions: []kmsg.TxnOffsetCommitRequestTopicPartition{{Offset: 9}}}},
	})
	forOffset.WantClosed()
	p.Finish(true)
	p.WantCommitted("committed")
	p.WantStableOffset(2)
}

func TestLateInitProducerIDDoesNotFenceTheProducerThatSentIt(t *testing.T) {
	b := nodetest.Start(t, nodetest.TxnSettings()...)
	abandoned := b.Dial()
	nodetest.Ask[*kmsg.MetadataResponse](abandoned, nodetest.MetadataRequest(12))
	p := b.NewTransactor(nodetest.EpochBumpTxn())
	p.Write(0, "committed")
	abandoned.Send(&kmsg.InitProducerIDRequest{Version: 5, TransactionalID: new("x"), TransactionTimeoutMillis: 60_000, ProducerID: -1, ProducerEpoch: -1})
	abandoned.WantClosed()
	p.Finish(true)
	p.WantCommitted("committed")
}

func TestLateOffsetCommitDoesNotReplaceALaterOne(t *testing.T) {
	b := nodetest.Start(t, nodetest.TxnSettings()...)
	abandoned := b.NewTransactor(nodetest.ClassicTxn()).Wire // The group has a coordinator now.
	join := kmsg.NewPtrConsumerGroupHeartbeatRequest()
	join.Version, join.Group, join.MemberID, join.RebalanceTimeoutMillis = 1, "g", "m", 60_000
	join.SubscribedTopicNames, join.Topics = []string{"t"}, []kmsg.ConsumerGroupHeartbeatRequestTopic{}
	joined := nodetest.Ask[*kmsg.ConsumerGroupHeartbeatResponse](abandoned, join)
	nodetest.WantCode(t, joined.ErrorCode, errcode.None)
	commit := func(offset int64) *kmsg.OffsetCommitRequest {
		return &kmsg.OffsetCommitRequest{Version: 9, Group: "g", MemberID: "m", Generation: joined.MemberEpoch, Topics: []kmsg.OffsetCommitRequestTopic{
			{Topic: "t", Partitions: []kmsg.OffsetCommitRequestTopicPartition{{Offset: offset}}},
		}}
	}
	w := b.Dial()
	nodetest.WantCode(t, nodetest.Ask[*kmsg.OffsetCommitResponse](w, commit(7)).Topics[0].Partitions[0].ErrorCode, errcode.None)
	abandoned.Send(commit(3))
	abandoned.WantClosed()
	w.WantStableOffset(7)
}

func TestClientWithAPoolOfConnectionsLosesOnlyOne(t *testing.T) {
	b := nodetest.Start(t, nodetest.TxnSettings()...)
	p := b.NewTransactor(nodetest.ClassicTxn())
	first := reconnect(b, p)
	p.Write(0, "committed")
	first.Send(&kmsg.EndTxnRequest{Version: 4, TransactionalID: "x", ProducerID: p.ID, ProducerEpoch: p.Epoch, Commit: true})
	first.WantClosed()
	second := reconnect(b, p)
	p.Finish(true)
	p.Wire = second
	p.Write(0, "committed too")
	p.Finish(true)
	p.WantCommitted("committed", "committed too")
}
