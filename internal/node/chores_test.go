package node

import (
	"testing"

	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/minnow/minnow/protocol/batch"
	"github.com/minnow/minnow/protocol/errcode"
)

func TestCleanUpsDoNotWaitAWholeIntervalAfterAStart(t *testing.T) {
	const hour = "3600000"
	b := startBroker(t, "minnow.topics", "t", "log.retention.ms", "1", "producer.id.expiration.ms", "1",
		"log.retention.check.interval.ms", hour, "producer.id.expiration.check.interval.ms", hour, "log.initial.task.delay.ms", hour)
	wantCode(t, b.dial().produce("t", 0, batchOf(batch.Header{ProducerID: 7}, "old")).ErrorCode, errcode.None)
	b.settings["log.initial.task.delay.ms"] = "0"
	b.restart()
	w := b.dial()
	eventually(t, "the record has expired", func() bool { return w.fetch(fetchRequest("t", 1))[0].LogStartOffset == 1 })
	producers := &kmsg.DescribeProducersRequest{Topics: []kmsg.DescribeProducersRequestTopic{{Topic: "t", Partitions: []int32{0}}}}
	eventually(t, "the producer has expired", func() bool {
		return len(ask[*kmsg.DescribeProducersResponse](w, producers).Topics[0].Partitions[0].ActiveProducers) == 0
	})
}

func TestAShorterIntervalEndsTheRestThatIsUnderWay(t *testing.T) {
	b := startBroker(t, compacting("log.cleaner.backoff.ms", "3600000", "log.initial.task.delay.ms", "3600000")...)
	write := keyedWriter(t, b.client())
	write("a=1", "a=2")
	write("end=1")
	b.dial().mustEditConfigs(brokerResource, "", "log.cleaner.backoff.ms=1")
	b.wantTable("1:a=2", "2:end=1")
}

func TestRetryKeepsItsOffsetAfterRetentionHasTakenItsRecords(t *testing.T) {
	b := startBroker(t, "minnow.topics", "t", "log.retention.check.interval.ms", "1")
	w, records := b.dial(), batchOf(batch.Header{ProducerID: 7}, "once")
	w.mustProduce("t", 0, "first")
	wantCode(t, w.produce("t", 0, records).ErrorCode, errcode.None)
	w.mustEditConfigs(topicResource, "t", "retention.bytes=0")
	eventually(t, "the partition is empty", func() bool { return w.fetch(fetchRequest("t", 2))[0].LogStartOffset == 2 })
	b.restart()
	if retry := b.dial().produce("t", 0, records); retry.ErrorCode != errcode.None || retry.BaseOffset != 1 {
		t.Errorf("the retry got %+v", retry)
	}
}
