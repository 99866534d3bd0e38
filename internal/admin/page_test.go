package admin

import (
	"fmt"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/twmb/franz-go/pkg/kgo"
	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/minnow/minnow/protocol/batch"
)

func valuesOf(records []Record) (values []string) {
	for _, record := range records {
		values = append(values, *record.Value)
	}
	return values
}

func TestGoingBackGivesTheSamePageWhenTimestampsTie(t *testing.T) {
	var records []NewRecord
	for i := range int64(60) {
		records = append(records, NewRecord{Partition: new(int32(i % 3)), Timestamp: new(i / 25), Value: new(fmt.Sprint(i))})
	}
	client := withRecords(t, records)
	read := func(from Position, backward bool) Page {
		page, err := client.Records(t.Context(), PageQuery{Selection: Selection{Topic: "t", From: from}, Backward: backward, Limit: 7})
		if err != nil {
			t.Fatal(err)
		}
		return page
	}
	for page := read(Latest, true); page.More; page = read(page.Next, true) {
		again := valuesOf(read(read(page.Next, true).Previous, false).Records)
		slices.Reverse(again)
		if want := valuesOf(page.Records); !slices.Equal(again, want) {
			t.Fatalf("came back to %v, want %v", again, want)
		}
	}
}

func TestASearchOfALargeTopicKeepsItsOrderAcrossPages(t *testing.T) {
	// The only match of partition 0 lies behind more than one page's scan budget, from either end.
	client := withRecords(t, []NewRecord{
		{Partition: new(int32(1)), Timestamp: new(int64(1)), Value: new("match yesterday")},
		{Partition: new(int32(1)), Timestamp: new(int64(9)), Value: new("match tomorrow")},
	})
	producer, err := client.NewProducer(t.Context(), "t", kgo.ProducerBatchCompression(kgo.Lz4Compression()))
	if err != nil {
		t.Fatal(err)
	}
	defer producer.Close()
	filler := slices.Repeat([][]byte{[]byte(strings.Repeat("x", 256<<10))}, MaxScanBytes/(256<<10)*3/2)
	for _, value := range slices.Concat(filler, [][]byte{[]byte("match today")}, filler) {
		producer.Send(t.Context(), &kgo.Record{Value: value, Timestamp: time.UnixMilli(5)}, func(_ *kgo.Record, err error) {
			if err != nil {
				t.Error(err)
			}
		})
	}
	if err := producer.Flush(t.Context()); err != nil {
		t.Fatal(err)
	}
	want := []string{"match yesterday", "match today", "match tomorrow"}
	for _, backward := range []bool{false, true} {
		got, pages := allPages(t, client, PageQuery{Selection: Selection{Topic: "t", Search: "match"}, Backward: backward, Limit: 50})
		if !slices.Equal(valuesOf(got), want) || pages < 2 {
			t.Errorf("backward %v: got %q in %d pages", backward, valuesOf(got), pages)
		}
		slices.Reverse(want)
	}
}

func TestTimestampsInMicrosecondsOrNanosecondsAreReadAsTheyWereWritten(t *testing.T) {
	client := withRecords(t, nil)
	if err := client.AlterTopic(t.Context(), "t", TopicChange{Configs: map[string]*string{"message.timestamp.after.max.ms": new("9223372036854775807")}}); err != nil {
		t.Fatal(err)
	}
	want := []int64{1_700_000_000_000_123, 5, 1_700_000_000_000_123_456}
	var builder batch.Builder
	builder.Reset(batch.Plain())
	for _, timestamp := range want {
		builder.Add(batch.Record{Timestamp: timestamp})
	}
	topic, err := client.topicMetadata(t.Context(), "t")
	if err != nil {
		t.Fatal(err)
	}
	request := &kmsg.ProduceRequest{Acks: -1, TimeoutMillis: 10_000, Topics: []kmsg.ProduceRequestTopic{
		{Topic: "t", TopicID: topic.TopicID, Partitions: []kmsg.ProduceRequestTopicPartition{{Records: builder.Finish()}}},
	}}
	if response, err := request.RequestWith(t.Context(), client.kafka); err != nil || response.Topics[0].Partitions[0].ErrorCode != 0 {
		t.Fatal(response, err)
	}
	for _, mode := range []string{"scan", "follow", "within a broker"} {
		if mode == "within a broker" {
			client.LimitMemory(MemoryLimits{PageBytes: MaxPageBytes, RecordBytes: MaxPageBytes})
		}
		var got []int64
		_, err := client.Consume(t.Context(), ConsumeOptions{Selection: Selection{Topic: "t"}, Follow: mode == "follow", Limit: 3}, func(records []*kgo.Record) error {
			for _, record := range records {
				got = append(got, RecordOf(record).Timestamp)
			}
			return nil
		})
		if err != nil || !slices.Equal(got, want) {
			t.Errorf("%s: got %v, %v", mode, got, err)
		}
	}
}
