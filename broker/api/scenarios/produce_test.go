package scenarios

import (
	"fmt"
	"slices"
	"strings"
	"testing"

	"github.com/twmb/franz-go/pkg/kgo"
	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/minnow/minnow/broker/node/nodetest"
	"github.com/minnow/minnow/protocol/batch"
	"github.com/minnow/minnow/protocol/errcode"
)

func TestRecordsOfEveryCodecSurviveARestart(t *testing.T) {
	b := nodetest.Start(t)
	var sent []*kgo.Record
	for _, codec := range []kgo.CompressionCodec{
		kgo.NoCompression(), kgo.GzipCompression(), kgo.SnappyCompression(), kgo.Lz4Compression(), kgo.ZstdCompression(),
	} {
		records := []*kgo.Record{
			{Topic: "t", Key: []byte("key"), Value: []byte(strings.Repeat("value", 20_000))},
			{Topic: "t", Headers: []kgo.RecordHeader{{Key: "null"}, {Key: "h", Value: []byte("v")}}},
			{Topic: "t", Key: []byte{}, Value: []byte{}},
		}
		producer := b.Client(kgo.AllowAutoTopicCreation(), kgo.DisableIdempotentWrite(), kgo.ProducerBatchCompression(codec))
		if err := producer.ProduceSync(t.Context(), records...).FirstErr(); err != nil {
			t.Fatal(err)
		}
		sent = append(sent, records...)
	}
	b.Restart()
	describe := func(r *kgo.Record) string {
		return fmt.Sprintf("%d %d %#v %#v %#v", r.Offset, r.Timestamp.UnixMilli(), r.Key, r.Value, r.Headers)
	}
	for i, got := range nodetest.Consume(t, b.Client(kgo.ConsumeTopics("t")), len(sent)) {
		if len(got.Headers) == 0 {
			got.Headers = nil
		}
		if describe(got) != describe(sent[i]) {
			t.Fatalf("record %d came back as %.200s", i, describe(got))
		}
	}
}

func TestPipelinedRequestsTakeEffectAndAreAnsweredInOrder(t *testing.T) {
	w := nodetest.Start(t, "minnow.topics", "t").Dial()
	var requests []kmsg.Request
	for i := range 300 {
		requests = append(requests, nodetest.ProduceRequest("t", 0, nodetest.BatchOf(batch.Plain(), "v")))
		if i%140 == 0 {
			requests = append(requests, nodetest.FetchRequest("t", 0))
		}
	}
	w.Send(requests...)
	var produced int64
	for _, request := range requests {
		switch response := nodetest.Answer[kmsg.Response](w, request).(type) {
		case *kmsg.ProduceResponse:
			if got := response.Topics[0].Partitions[0].BaseOffset; got != produced {
				t.Fatalf("produce %d got offset %d", produced, got)
			}
			produced++
		case *kmsg.FetchResponse:
			if got := response.Topics[0].Partitions[0].HighWatermark; got != produced {
				t.Fatalf("the fetch after %d produces saw %d", produced, got)
			}
		}
	}
}

func TestAcksZeroIsSilentUntilItFails(t *testing.T) {
	w := nodetest.Start(t, "minnow.topics", "t").Dial()
	request := nodetest.ProduceRequest("t", 0, nodetest.BatchOf(batch.Plain(), "quiet"))
	request.Acks = 0
	w.Send(request)
	w.ExpectNoResponse()
	wait := nodetest.FetchRequest("t", 0)
	wait.MaxWaitMillis = int32(nodetest.Timeout.Milliseconds())
	if got := nodetest.ValuesOf(t, w.Fetch(wait)[0].RecordBatches); !slices.Equal(got, []string{"quiet"}) {
		t.Fatalf("fetched %q", got)
	}
	request.Topics[0].Topic = "missing"
	w.Send(request)
	w.WantClosed()
}

func TestRefusedProduceHasNoOffsetAndAppendsNothing(t *testing.T) {
	w := nodetest.Start(t, "minnow.topics", "t", "message.max.bytes", "1000").Dial()
	nodetest.Ask[*kmsg.FindCoordinatorResponse](w, &kmsg.FindCoordinatorRequest{CoordinatorKey: "g"})
	good := func() []byte { return nodetest.BatchOf(batch.Plain(), "v") }
	damaged := good()
	damaged[len(damaged)-2] ^= 1
	badAcks, unknownID := nodetest.ProduceRequest("t", 0, good()), nodetest.ProduceRequest("t", 0, good())
	badAcks.Acks, unknownID.Version = 2, 13
	for request, want := range map[*kmsg.ProduceRequest]int16{
		nodetest.ProduceRequest("missing", 0, good()):                                               errcode.UnknownTopicOrPartition,
		nodetest.ProduceRequest("t", 1, good()):                                                     errcode.UnknownTopicOrPartition,
		nodetest.ProduceRequest("t", -1, good()):                                                    errcode.UnknownTopicOrPartition,
		nodetest.ProduceRequest("__consumer_offsets", 0, good()):                                    errcode.InvalidTopicException,
		nodetest.ProduceRequest("t", 0, damaged):                                                    errcode.CorruptMessage,
		nodetest.ProduceRequest("t", 0, nodetest.BatchOf(batch.Plain(), strings.Repeat("x", 1000))): errcode.MessageTooLarge,
		badAcks:   errcode.InvalidRequiredAcks,
		unknownID: errcode.UnknownTopicID,
	} {
		result := nodetest.Ask[*kmsg.ProduceResponse](w, request).Topics[0].Partitions[0]
		if nodetest.WantCode(t, result.ErrorCode, want); result.BaseOffset != -1 {
			t.Errorf("%s came with offset %d", errcode.Name(want), result.BaseOffset)
		}
	}
	if result := w.Produce("t", 0, good()); result.BaseOffset != 0 {
		t.Fatalf("the first good batch got offset %d", result.BaseOffset)
	}
}

func TestProduceIsAdvertisedFromV0ButServedFromV3(t *testing.T) {
	b := nodetest.Start(t, "minnow.topics", "t")
	w := b.Dial()
	if produce := nodetest.Ask[*kmsg.ApiVersionsResponse](w, &kmsg.ApiVersionsRequest{}).ApiKeys[0]; produce.ApiKey != 0 || produce.MinVersion != 0 {
		t.Fatalf("advertised %+v", produce)
	}
	request := nodetest.ProduceRequest("t", 0, nodetest.BatchOf(batch.Plain(), "v"))
	request.Version = 2
	w.Send(request)
	w.WantClosed()
}

func TestRetryKeepsItsOffsetAcrossARestart(t *testing.T) {
	b := nodetest.Start(t, "minnow.topics", "t")
	first, second := nodetest.BatchOf(batch.Header{ProducerID: 7}, "a", "b"), nodetest.BatchOf(batch.Header{ProducerID: 7, BaseSequence: 2}, "c")
	w := b.Dial()
	w.Produce("t", 0, first)
	w.Produce("t", 0, second)
	b.Restart()
	w = b.Dial()
	if one, two := w.Produce("t", 0, first), w.Produce("t", 0, second); one.BaseOffset != 0 || two.BaseOffset != 2 {
		t.Fatalf("retries got %+v and %+v", one, two)
	}
	if got := nodetest.ValuesOf(t, w.Fetch(nodetest.FetchRequest("t", 0))[0].RecordBatches); !slices.Equal(got, []string{"a", "b", "c"}) {
		t.Fatalf("the log holds %q", got)
	}
}

func TestLogAppendTimeIsReportedAndStored(t *testing.T) {
	w := nodetest.Start(t, "minnow.topics", "t", "log.message.timestamp.type", "LogAppendTime").Dial()
	result := w.Produce("t", 0, nodetest.BatchOf(batch.Plain(), "v"))
	stored := batch.Batch(w.Fetch(nodetest.FetchRequest("t", 0))[0].RecordBatches)
	if result.LogAppendTime <= 0 || !stored.IsLogAppendTime() || stored.MaxTimestamp() != result.LogAppendTime {
		t.Fatalf("reported %d, stored %d", result.LogAppendTime, stored.MaxTimestamp())
	}
}

func TestUnknownCodecSpoilsAnOldRequestOnlyIfItsPartitionExists(t *testing.T) {
	w := nodetest.Start(t, "minnow.topics", "t").Dial()
	const codecAt = 22
	records := nodetest.BatchOf(batch.Plain(), "v")
	records[codecAt] = 7
	for partition, want := range []int16{errcode.UnknownServerError, errcode.UnknownTopicOrPartition} {
		request := nodetest.ProduceRequest("t", int32(partition), records)
		request.Version = 5
		nodetest.WantCode(t, nodetest.ProduceCode(nodetest.Ask[*kmsg.ProduceResponse](w, request)), want)
	}
}
