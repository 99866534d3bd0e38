package scenarios

import (
	"testing"
	"time"

	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/minnow/minnow/broker/node/nodetest"
	"github.com/minnow/minnow/broker/replica"
	"github.com/minnow/minnow/log"
	"github.com/minnow/minnow/metadata"
	"github.com/minnow/minnow/protocol/batch"
	"github.com/minnow/minnow/protocol/errcode"
)

func internalTopics() []string {
	return []string{metadata.OffsetsTopic, metadata.TransactionsTopic, metadata.ShareStateTopic}
}

// startWithInternalTopics returns a broker on which each internal topic has one partition.
func startWithInternalTopics(t *testing.T, protocol nodetest.TxnProtocol) (*nodetest.Broker, *nodetest.Transactor) {
	b := nodetest.Start(t, "minnow.topics", "t:3", "offsets.topic.num.partitions", "1",
		"transaction.state.log.num.partitions", "1", "share.coordinator.state.topic.num.partitions", "1")
	if _, err := b.Topics().InternalTopic(t.Context(), metadata.ShareStateTopic); err != nil {
		t.Fatal(err)
	}
	return b, b.NewTransactor(protocol)
}

func TestRefusedWriteToAnInternalTopicLeavesNoMarker(t *testing.T) {
	nodetest.InBothProtocols(t, func(t *testing.T, protocol nodetest.TxnProtocol) {
		_, p := startWithInternalTopics(t, protocol)
		p.Write(1, "kept")
		for _, topic := range internalTopics() {
			request := p.Next(0, "refused")
			request.Topics[0].Topic = topic
			nodetest.WantCode(t, p.Try(request), errcode.InvalidTopicException)
		}
		for _, topic := range []string{metadata.TransactionsTopic, metadata.ShareStateTopic} {
			added := nodetest.Ask[*kmsg.AddPartitionsToTxnResponse](p.Wire, &kmsg.AddPartitionsToTxnRequest{
				Version: 5, Transactions: []kmsg.AddPartitionsToTxnRequestTransaction{{
					TransactionalID: "x", ProducerID: p.ID, ProducerEpoch: p.Epoch,
					Topics: []kmsg.AddPartitionsToTxnRequestTransactionTopic{{Topic: topic, Partitions: []int32{0}}},
				}},
			})
			nodetest.WantCode(t, added.Transactions[0].Topics[0].Partitions[0].ErrorCode, errcode.TopicAuthorizationFailed)
			aborted := nodetest.Ask[*kmsg.WriteTxnMarkersResponse](p.Wire, &kmsg.WriteTxnMarkersRequest{Version: 1, Markers: []kmsg.WriteTxnMarkersRequestMarker{{
				ProducerID: p.ID, ProducerEpoch: p.Epoch, Topics: []kmsg.WriteTxnMarkersRequestMarkerTopic{{Topic: topic, Partitions: []int32{0}}},
			}}})
			nodetest.WantCode(t, aborted.Markers[0].Topics[0].Partitions[0].ErrorCode, errcode.None)
		}
		p.Finish(true)
		p.WantCommitted("kept")
		for _, topic := range internalTopics() {
			for _, stored := range p.Stored(topic) {
				if stored.IsControl() {
					t.Errorf("%s has a marker at offset %d", topic, stored.BaseOffset())
				}
			}
		}
	})
}

func TestEveryCoordinatorLoadsALogThatHoldsAStrayMarker(t *testing.T) {
	b, _ := startWithInternalTopics(t, nodetest.ClassicTxn())
	for _, topic := range internalTopics() {
		partition, err := b.Replicas().Partition(b.Image().Topic(topic).ID, 0)
		if err != nil {
			t.Fatal(err)
		}
		options := log.AppendOptions{LeaderEpoch: replica.AnyEpoch, Now: time.Now(), Origin: log.FromCoordinator}
		if _, err := partition.Append(batch.NewMarker(5, 0, batch.Marker{}, options.Now.UnixMilli()), replica.Write{AppendOptions: options}); err != nil {
			t.Fatal(err)
		}
	}
	b.Restart()
	w := b.Dial()
	summary := &kmsg.ReadShareGroupStateSummaryRequest{GroupID: "g", Topics: []kmsg.ReadShareGroupStateSummaryRequestTopic{
		{TopicID: b.Image().Topic("t").ID, Partitions: []kmsg.ReadShareGroupStateSummaryRequestTopicPartition{{}}},
	}}
	nodetest.Eventually(t, "all three coordinators answer", func() bool {
		return w.TransactionState() == "Empty" &&
			nodetest.Ask[*kmsg.OffsetFetchResponse](w, &kmsg.OffsetFetchRequest{Version: 7, Group: "g"}).ErrorCode == errcode.None &&
			nodetest.Ask[*kmsg.ReadShareGroupStateSummaryResponse](w, summary).Topics[0].Partitions[0].ErrorCode == errcode.None
	})
}
