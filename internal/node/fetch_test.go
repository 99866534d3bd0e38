package node

import (
	"fmt"
	"slices"
	"strings"
	"testing"

	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/minnow/minnow/protocol/batch"
	"github.com/minnow/minnow/protocol/errcode"
)

// waiting makes a fetch wait for longer than any test does.
func waiting(request *kmsg.FetchRequest) *kmsg.FetchRequest {
	request.MaxWaitMillis = int32(10 * patience.Milliseconds())
	return request
}

func TestFetchStartsWithTheBatchThatHoldsTheOffset(t *testing.T) {
	w := startBroker(t, "minnow.topics", "t").dial()
	w.mustProduce("t", 0, "a")
	w.mustProduce("t", 0, "b", "c")
	for version := int16(4); version <= 18; version++ {
		request := fetchRequest("t", 2)
		request.Version = version
		request.Topics[0].TopicID = ask[*kmsg.MetadataResponse](w, metadataRequest(12, "t")).Topics[0].TopicID
		result := w.fetch(request)[0]
		if got := valuesOf(t, result.RecordBatches); !slices.Equal(got, []string{"b", "c"}) || result.HighWatermark != 3 || result.LastStableOffset != 3 {
			t.Errorf("v%d: %q below %d", version, got, result.HighWatermark)
		}
	}
}

func TestOnlyTheFirstBatchMayExceedTheSizeLimits(t *testing.T) {
	w := startBroker(t, "minnow.topics", "t:3", "fetch.max.bytes", "3500").dial()
	for _, partition := range []int32{1, 1, 2, 2} {
		w.mustProduce("t", partition, strings.Repeat("x", 1000))
	}
	for _, test := range []struct {
		maxBytes, partitionMaxBytes int32
		want                        string
	}{{1, 1 << 20, "010"}, {1 << 20, 1, "010"}, {0, 0, "010"}, {1 << 20, 1500, "011"}, {2500, 1 << 20, "020"}, {1 << 20, 1 << 20, "021"}} {
		request := fetchRequest("t", 0, 0, 0)
		request.MaxBytes = test.maxBytes
		for i := range 3 {
			request.Topics[0].Partitions[i].PartitionMaxBytes = test.partitionMaxBytes
		}
		var got strings.Builder
		for _, result := range w.fetch(request) {
			fmt.Fprint(&got, len(valuesOf(t, result.RecordBatches)))
		}
		if got.String() != test.want {
			t.Errorf("%+v: got %s batches", test, &got)
		}
	}
}

func TestFetchWaitsForItsMinimumOfBytes(t *testing.T) {
	b := startBroker(t, "minnow.topics", "t:2")
	consumer, producer := b.dial(), b.dial()
	request := waiting(fetchRequest("t", 0, 0))
	request.MinBytes = 2000
	consumer.send(request)
	producer.mustProduce("t", 0, strings.Repeat("x", 1000))
	producer.mustProduce("t", 1, strings.Repeat("x", 1000))
	for _, result := range answer[*kmsg.FetchResponse](consumer, request).Topics[0].Partitions {
		if len(valuesOf(t, result.RecordBatches)) != 1 {
			t.Fatalf("partition %d came back empty", result.Partition)
		}
	}
}

func TestFetchDoesNotWaitForBytesThatItsLimitKeepsOut(t *testing.T) {
	w := startBroker(t, "minnow.topics", "t").dial()
	w.mustProduce("t", 0, strings.Repeat("x", 1000))
	w.mustProduce("t", 0, strings.Repeat("x", 1000))
	request := waiting(fetchRequest("t", 0))
	request.MinBytes, request.Topics[0].Partitions[0].PartitionMaxBytes = 1500, 1500
	if got := valuesOf(t, w.fetch(request)[0].RecordBatches); len(got) != 1 {
		t.Fatalf("got %d batches", len(got))
	}
}

func TestEmptyFetchEndsAtItsDeadline(t *testing.T) {
	request := fetchRequest("t", 0)
	request.MaxWaitMillis = 5
	result := startBroker(t, "minnow.topics", "t").dial().fetch(request)[0]
	if result.ErrorCode != errcode.None || result.RecordBatches == nil || result.AbortedTransactions != nil || result.PreferredReadReplica != -1 {
		t.Fatalf("got %+v", result)
	}
}

func TestFetchErrorsComeAtOnceWithEmptyRecords(t *testing.T) {
	b := startBroker(t, "minnow.topics", "t")
	b.dial().mustProduce("t", 0, "a")
	b.restart()
	w := b.dial()
	inEpoch := func(epoch int32) *kmsg.FetchRequest {
		request := fetchRequest("t", 1)
		request.Topics[0].Partitions[0].CurrentLeaderEpoch = epoch
		return request
	}
	byID, follower := fetchRequest("t", 0), fetchRequest("t", 0)
	byID.Version, follower.ReplicaID = 13, 5
	for request, want := range map[*kmsg.FetchRequest]int16{
		fetchRequest("t", 2):       errcode.OffsetOutOfRange,
		fetchRequest("t", -1):      errcode.OffsetOutOfRange,
		fetchRequest("missing", 0): errcode.UnknownTopicOrPartition,
		byID:                       errcode.UnknownTopicID,
		follower:                   errcode.NotLeaderForPartition,
		inEpoch(0):                 errcode.FencedLeaderEpoch,
		inEpoch(9):                 errcode.UnknownLeaderEpoch,
	} {
		result := w.fetch(waiting(request))[0]
		if wantCode(t, result.ErrorCode, want); result.RecordBatches == nil || result.HighWatermark != -1 {
			t.Errorf("%s came as %+v", errcode.Name(want), result)
		}
	}
}

func TestSessionCarriesOnlyChangesAndStarvesNoPartition(t *testing.T) {
	w := startBroker(t, "minnow.topics", "t:2").dial()
	request := fetchRequest("t", 0, 0)
	request.SessionEpoch, request.MaxBytes = 0, 1
	opened := ask[*kmsg.FetchResponse](w, request)
	if opened.SessionID == 0 || len(opened.Topics[0].Partitions) != 2 {
		t.Fatalf("opened with %+v", opened)
	}
	request.SessionID, request.Topics = opened.SessionID, nil
	next := func() (values []string) {
		request.SessionEpoch++
		for _, topic := range ask[*kmsg.FetchResponse](w, request).Topics {
			for _, result := range topic.Partitions {
				values = append(values, fmt.Sprint(result.Partition, valuesOf(t, result.RecordBatches)))
			}
		}
		return values
	}
	want := func(values ...string) {
		t.Helper()
		if got := next(); !slices.Equal(got, values) {
			t.Fatalf("epoch %d: got %q, want %q", request.SessionEpoch, got, values)
		}
	}
	want()
	w.mustProduce("t", 0, "a")
	w.mustProduce("t", 1, "b")
	want("0 [a]", "1 []")
	want("1 [b]")
	want("0 [a]")
	request.ForgottenTopics = []kmsg.FetchRequestForgottenTopic{{Topic: "t", Partitions: []int32{1}}}
	want("0 [a]")

	wantCode(t, ask[*kmsg.FetchResponse](w, request).ErrorCode, errcode.InvalidFetchSessionEpoch)
	request.SessionEpoch = -1
	ask[*kmsg.FetchResponse](w, request)
	request.SessionEpoch = 6
	wantCode(t, ask[*kmsg.FetchResponse](w, request).ErrorCode, errcode.FetchSessionIDNotFound)
}

func TestSessionIsDeclinedWhenAllSlotsAreInUse(t *testing.T) {
	w := startBroker(t, "minnow.topics", "t:2", "max.incremental.fetch.session.cache.slots", "1").dial()
	request := fetchRequest("t", 0, 0)
	request.SessionEpoch = 0
	first, second := ask[*kmsg.FetchResponse](w, request), ask[*kmsg.FetchResponse](w, request)
	if first.SessionID == 0 || second.SessionID != 0 || len(second.Topics[0].Partitions) != 2 {
		t.Fatalf("got %+v, then %+v", first, second)
	}
}

func TestListOffsetsFindsRecordsNotBatches(t *testing.T) {
	w := startBroker(t, "minnow.topics", "t").dial()
	var builder batch.Builder
	builder.Reset(batch.Plain())
	for _, timestamp := range []int64{100, 300, 200, 900, 400} {
		builder.Add(batch.Record{Timestamp: timestamp})
	}
	w.produce("t", 0, builder.Finish())
	list := func(version int16, timestamp int64) kmsg.ListOffsetsResponseTopicPartition {
		return ask[*kmsg.ListOffsetsResponse](w, &kmsg.ListOffsetsRequest{Version: version, ReplicaID: -1, Topics: []kmsg.ListOffsetsRequestTopic{
			{Topic: "t", Partitions: []kmsg.ListOffsetsRequestTopicPartition{{CurrentLeaderEpoch: -1, Timestamp: timestamp, MaxNumOffsets: 1}}},
		}}).Topics[0].Partitions[0]
	}
	for timestamp, want := range map[int64][2]int64{
		-1: {5, -1}, -2: {0, -1}, -3: {3, 900}, -4: {0, -1}, -5: {-1, -1}, 0: {0, 100}, 150: {1, 300}, 301: {3, 900}, 901: {-1, -1},
	} {
		if got := list(11, timestamp); got.ErrorCode != errcode.None || [2]int64{got.Offset, got.Timestamp} != want {
			t.Errorf("at %d: got %+v, want %v", timestamp, got, want)
		}
	}
	wantCode(t, list(6, -3).ErrorCode, errcode.UnsupportedVersion)
	if got := list(0, -1).OldStyleOffsets; !slices.Equal(got, []int64{5}) {
		t.Errorf("v0 got %v", got)
	}
}

func TestEachRestartBeginsALeaderEpoch(t *testing.T) {
	b := startBroker(t, "minnow.topics", "t")
	b.dial().mustProduce("t", 0, "a", "b")
	b.restart()
	w := b.dial()
	w.mustProduce("t", 0, "c")
	for epoch, wantEnd := range map[int32]int64{0: 2, 1: 3, 2: -1} {
		result := ask[*kmsg.OffsetForLeaderEpochResponse](w, &kmsg.OffsetForLeaderEpochRequest{Version: 4, Topics: []kmsg.OffsetForLeaderEpochRequestTopic{
			{Topic: "t", Partitions: []kmsg.OffsetForLeaderEpochRequestTopicPartition{{CurrentLeaderEpoch: -1, LeaderEpoch: epoch}}},
		}}).Topics[0].Partitions[0]
		if result.ErrorCode != errcode.None || result.EndOffset != wantEnd {
			t.Errorf("epoch %d: got %+v, want the end %d", epoch, result, wantEnd)
		}
	}
	diverged := fetchRequest("t", 3)
	diverged.Topics[0].Partitions[0].LastFetchedEpoch = 0
	if got := w.fetch(waiting(diverged))[0].DivergingEpoch; got.Epoch != 0 || got.EndOffset != 2 {
		t.Errorf("a fetch past the end of its epoch got %+v", got)
	}
}
