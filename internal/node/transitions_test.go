package node

import (
	"testing"

	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/minnow/minnow/protocol/batch"
	"github.com/minnow/minnow/protocol/errcode"
)

// listOffset asks for an offset of the first partition of "t".
func (w *wire) listOffset(version int16, isolation int8, timestamp int64) kmsg.ListOffsetsResponseTopicPartition {
	w.t.Helper()
	return ask[*kmsg.ListOffsetsResponse](w, &kmsg.ListOffsetsRequest{
		Version: version, ReplicaID: -1, IsolationLevel: isolation, Topics: []kmsg.ListOffsetsRequestTopic{
			{Topic: "t", Partitions: []kmsg.ListOffsetsRequestTopicPartition{{CurrentLeaderEpoch: -1, Timestamp: timestamp}}},
		},
	}).Topics[0].Partitions[0]
}

func TestOpenTransactionBoundsLookupsAndItsEndTakesOneOffset(t *testing.T) {
	inBothProtocols(t, func(t *testing.T, protocol txnProtocol) {
		p := startBroker(t, txnSettings()...).newTransactor(protocol)
		want := func(isolation int8, timestamp, offset int64) {
			t.Helper()
			if got := p.listOffset(7, isolation, timestamp); got.ErrorCode != errcode.None || got.Offset != offset {
				t.Fatalf("isolation %d at %d: got %+v, want the offset %d", isolation, timestamp, got, offset)
			}
		}
		const uncommitted, committed, latest = 0, 1, -1
		want(uncommitted, latest, 0)
		p.write(0, "a")
		want(uncommitted, latest, 1)
		want(uncommitted, 0, 0)
		want(committed, latest, 0)
		want(committed, 0, -1)
		p.finish(false)
		want(committed, latest, 2)
		p.write(0, "b")
		p.finish(true)
		want(committed, latest, 4)
	})
}

func TestLostLeadershipEndsWaitsAndLeavesAWritesOutcomeOpen(t *testing.T) {
	c := startCluster(t)
	c.createTopic([]int32{1, 2, 3})
	producer, consumer, admin := c.brokers[1].dial(), c.brokers[1].dial(), c.brokers[1].dial()
	producer.mustProduce("t", 0, "a")
	c.stall(3)
	write, read := produceRequest("t", 0, batchOf(batch.Plain(), "b")), waiting(fetchRequest("t", 1))
	write.TimeoutMillis = 3_600_000
	consumer.send(read)
	producer.send(write)
	eventually(t, "the record is appended", func() bool { return admin.fetch(fetchRequest("t", 2))[0].ErrorCode == errcode.None })
	admin.reassign(2)
	if result := answer[*kmsg.ProduceResponse](producer, write).Topics[0].Partitions[0]; result.ErrorCode != errcode.RequestTimedOut || result.BaseOffset != 1 {
		t.Errorf("the write got %+v", result)
	}
	wantCode(t, answer[*kmsg.FetchResponse](consumer, read).Topics[0].Partitions[0].ErrorCode, errcode.NotLeaderForPartition)
}
