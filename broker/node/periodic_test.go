package node_test

import (
	"testing"

	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/minnow/minnow/broker/node/nodetest"
	"github.com/minnow/minnow/protocol/batch"
	"github.com/minnow/minnow/protocol/errcode"
)

func TestCleanUpsDoNotWaitAWholeIntervalAfterAStart(t *testing.T) {
	const hour = "3600000"
	b := nodetest.Start(t, "minnow.topics", "t", "log.retention.ms", "1", "producer.id.expiration.ms", "1",
		"log.retention.check.interval.ms", hour, "producer.id.expiration.check.interval.ms", hour, "log.initial.task.delay.ms", hour)
	nodetest.WantCode(t, b.Dial().Produce("t", 0, nodetest.BatchOf(batch.Header{ProducerID: 7}, "old")).ErrorCode, errcode.None)
	b.Values["log.initial.task.delay.ms"] = "0"
	b.Restart()
	w := b.Dial()
	nodetest.Eventually(t, "the record has expired", func() bool { return w.Fetch(nodetest.FetchRequest("t", 1))[0].LogStartOffset == 1 })
	producers := &kmsg.DescribeProducersRequest{Topics: []kmsg.DescribeProducersRequestTopic{{Topic: "t", Partitions: []int32{0}}}}
	nodetest.Eventually(t, "the producer has expired", func() bool {
		return len(nodetest.Ask[*kmsg.DescribeProducersResponse](w, producers).Topics[0].Partitions[0].ActiveProducers) == 0
	})
}

func TestAShorterIntervalEndsTheWaitInProgress(t *testing.T) {
	b := nodetest.Start(t, compacting("log.cleaner.backoff.ms", "3600000", "log.initial.task.delay.ms", "3600000")...)
	write := keyedWriter(t, b.Client())
	write("a=1", "a=2")
	write("end=1")
	b.Dial().MustEditConfigs(kmsg.ConfigResourceTypeBroker, "", "log.cleaner.backoff.ms=1")
	wantTable(b, "1:a=2", "2:end=1")
}

func TestRetryKeepsItsOffsetAfterRetentionHasTakenItsRecords(t *testing.T) {
	b := nodetest.Start(t, "minnow.topics", "t", "log.retention.check.interval.ms", "1")
	w, records := b.Dial(), nodetest.BatchOf(batch.Header{ProducerID: 7}, "once")
	w.MustProduce("t", 0, "first")
	nodetest.WantCode(t, w.Produce("t", 0, records).ErrorCode, errcode.None)
	w.MustEditConfigs(kmsg.ConfigResourceTypeTopic, "t", "retention.bytes=0")
	nodetest.Eventually(t, "the partition is empty", func() bool { return w.Fetch(nodetest.FetchRequest("t", 2))[0].LogStartOffset == 2 })
	b.Restart()
	if retry := b.Dial().Produce("t", 0, records); retry.ErrorCode != errcode.None || retry.BaseOffset != 1 {
		t.Errorf("the retry got %+v", retry)
	}
}
