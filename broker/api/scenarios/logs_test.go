package scenarios

import (
	"path/filepath"
	"reflect"
	"testing"

	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/minnow/minnow/broker/node/nodetest"
	"github.com/minnow/minnow/metadata"
	"github.com/minnow/minnow/protocol/batch"
	"github.com/minnow/minnow/protocol/errcode"
)

// deleteBefore names one partition once for each offset, and returns its results.
func deleteBefore(w *nodetest.Wire, topic string, partition int32, offsets ...int64) []kmsg.DeleteRecordsResponseTopicPartition {
	w.T.Helper()
	wanted := kmsg.DeleteRecordsRequestTopic{Topic: topic}
	for _, offset := range offsets {
		wanted.Partitions = append(wanted.Partitions, kmsg.DeleteRecordsRequestTopicPartition{Partition: partition, Offset: offset})
	}
	request := &kmsg.DeleteRecordsRequest{Version: 2, Topics: []kmsg.DeleteRecordsRequestTopic{wanted}}
	return nodetest.Ask[*kmsg.DeleteRecordsResponse](w, request).Topics[0].Partitions
}

func TestDeleteRecordsRaisesTheLogStartForGood(t *testing.T) {
	b := nodetest.Start(t, "minnow.topics", "orders")
	w := b.Dial()
	w.MustProduce("orders", 0, "a", "b", "c", "d")
	nodetest.Ask[*kmsg.FindCoordinatorResponse](w, &kmsg.FindCoordinatorRequest{CoordinatorKey: "group"})
	for _, c := range []struct {
		topic        string
		partition    int32
		offsets      []int64
		lowWatermark int64
		code         int16
	}{
		{"orders", 0, []int64{5}, -1, errcode.OffsetOutOfRange},
		{"orders", 0, []int64{-2}, -1, errcode.OffsetOutOfRange},
		{"orders", 0, []int64{9, 2}, 2, errcode.None},
		{"orders", 0, []int64{1}, 2, errcode.None},
		{"orders", 0, []int64{-1}, 4, errcode.None},
		{"orders", 1, []int64{0}, -1, errcode.UnknownTopicOrPartition},
		{"missing", 0, []int64{0}, -1, errcode.UnknownTopicOrPartition},
		{metadata.OffsetsTopic, 0, []int64{0}, -1, errcode.InvalidTopicException},
	} {
		got := deleteBefore(w, c.topic, c.partition, c.offsets...)
		if len(got) != 1 || got[0].LowWatermark != c.lowWatermark || got[0].ErrorCode != c.code {
			t.Errorf("%+v: got %+v", c, got)
		}
	}
	b.Restart()
	nodetest.WantCode(t, b.Dial().Fetch(nodetest.FetchRequest("orders", 3))[0].ErrorCode, errcode.OffsetOutOfRange)
}

func TestDeleteRecordsRefusesACompactedTopic(t *testing.T) {
	for policy, code := range map[string]int16{"compact": errcode.PolicyViolation, "compact,delete": errcode.None} {
		w := nodetest.Start(t, "minnow.topics", "orders", "log.cleanup.policy", policy).Dial()
		nodetest.WantCode(t, deleteBefore(w, "orders", 0, 0)[0].ErrorCode, code)
	}
}

func TestDescribeLogDirsGivesTheSizesOfThePartitionsAskedFor(t *testing.T) {
	b := nodetest.Start(t, "minnow.topics", "orders:2")
	w, records := b.Dial(), nodetest.BatchOf(batch.Plain(), "a")
	nodetest.WantCode(t, w.Produce("orders", 1, records).ErrorCode, errcode.None)
	type sizes = []kmsg.DescribeLogDirsResponseDirTopicPartition
	all := sizes{{Partition: 0}, {Partition: 1, Size: int64(len(records))}}
	for _, c := range []struct {
		topics []kmsg.DescribeLogDirsRequestTopic
		want   sizes
	}{
		{nil, all},
		{[]kmsg.DescribeLogDirsRequestTopic{}, nil},
		{[]kmsg.DescribeLogDirsRequestTopic{{Topic: "orders", Partitions: []int32{1, 1, 7}}, {Topic: "missing", Partitions: []int32{0}}}, all[1:]},
	} {
		dir := nodetest.Ask[*kmsg.DescribeLogDirsResponse](w, &kmsg.DescribeLogDirsRequest{Version: 5, Topics: c.topics}).Dirs[0]
		var got sizes
		for _, topic := range dir.Topics {
			got = append(got, topic.Partitions...)
		}
		if !reflect.DeepEqual(got, c.want) || dir.Dir != filepath.Clean(b.Values["log.dirs"]) || dir.UsableBytes <= 0 || dir.TotalBytes < dir.UsableBytes {
			t.Errorf("%+v: got %+v", c.topics, dir)
		}
	}
}

func TestDescribeProducers(t *testing.T) {
	w := nodetest.Start(t, "minnow.topics", "orders").Dial()
	records := nodetest.BatchOf(batch.Header{ProducerID: 7, ProducerEpoch: 2}, "a", "b")
	nodetest.WantCode(t, w.Produce("orders", 0, records).ErrorCode, errcode.None)
	topics := nodetest.Ask[*kmsg.DescribeProducersResponse](w, &kmsg.DescribeProducersRequest{Topics: []kmsg.DescribeProducersRequestTopic{
		{Topic: "orders", Partitions: []int32{0, 1}}, {Topic: "missing", Partitions: []int32{0}}, {Topic: ".", Partitions: []int32{0}},
	}}).Topics
	want := []kmsg.DescribeProducersResponseTopicPartitionActiveProducer{{
		ProducerID: 7, ProducerEpoch: 2, LastSequence: 1, LastTimestamp: batch.Batch(records).MaxTimestamp(), CoordinatorEpoch: -1, CurrentTxnStartOffset: -1,
	}}
	if got := topics[0].Partitions[0].ActiveProducers; !reflect.DeepEqual(got, want) {
		t.Errorf("got %+v, want %+v", got, want)
	}
	nodetest.WantCode(t, topics[0].Partitions[1].ErrorCode, errcode.UnknownTopicOrPartition)
	nodetest.WantCode(t, topics[1].Partitions[0].ErrorCode, errcode.UnknownTopicOrPartition)
	nodetest.WantCode(t, topics[2].Partitions[0].ErrorCode, errcode.InvalidTopicException)
}
