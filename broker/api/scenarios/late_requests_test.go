package scenarios

import (
	"testing"

	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/minnow/minnow/broker/node/nodetest"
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

func TestEveryLateEndTxnIsRefusedOnALinkThatKeepsFailing(t *testing.T) {
	b := nodetest.Start(t, nodetest.TxnSettings()...)
	p := b.NewTransactor(nodetest.ClassicTxn())
	for range 3 {
		p.Write(0, "committed")
		abandoned := reconnect(b, p)
		p.Finish(true)
		p.Write(0, "aborted")
		abandoned.Send(&kmsg.EndTxnRequest{Version: 4, TransactionalID: "x", ProducerID: p.ID, ProducerEpoch: p.Epoch, Commit: true})
		abandoned.WantClosed()
		p.Finish(false)
	}
	p.WantCommitted("committed", "committed", "committed")
}
