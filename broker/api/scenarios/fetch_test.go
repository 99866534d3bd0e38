package scenarios

import (
	"fmt"
	"slices"
	"strings"
	"testing"

	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/minnow/minnow/broker/node/nodetest"
	"github.com/minnow/minnow/protocol/batch"
	"github.com/minnow/minnow/protocol/errcode"
)

func TestFetchStartsWithTheBatchThatHoldsTheOffset(t *testing.T) {
	w := nodetest.Start(t, "minnow.topics", "t").Dial()
	w.MustProduce("t", 0, "a")
	w.MustProduce("t", 0, "b", "c")
	for version := int16(4); version <= 18; version++ {
		request := nodetest.FetchRequest("t", 2)
		request.Version = version
		request.Topics[0].TopicID = nodetest.Ask[*kmsg.MetadataResponse](w, nodetest.MetadataRequest(12, "t")).Topics[0].TopicID
		result := w.Fetch(request)[0]
		if got := nodetest.ValuesOf(t, result.RecordBatches); !slices.Equal(got, []string{"b", "c"}) || result.HighWatermark != 3 || result.LastStableOffset != 3 {
			t.Errorf("v%d: %q below %d", version, got, result.HighWatermark)
		}
	}
}

func TestOnlyTheFirstBatchMayExceedTheSizeLimits(t *testing.T) {
	w := nodetest.Start(t, "minnow.topics", "t:3", "fetch.max.bytes", "3500").Dial()
	for _, partition := range []int32{1, 1, 2, 2} {
		w.MustProduce("t", partition, strings.Repeat("x", 1000))
	}
	for _, test := range []struct {
		maxBytes, partitionMaxBytes int32
		want                        string
	}{{1, 1 << 20, "010"}, {1 << 20, 1, "010"}, {0, 0, "010"}, {1 << 20, 1500, "011"}, {2500, 1 << 20, "020"}, {1 << 20, 1 << 20, "021"}} {
		request := nodetest.FetchRequest("t", 0, 0, 0)
		request.MaxBytes = test.maxBytes
		for i := range 3 {
			request.Topics[0].Partitions[i].PartitionMaxBytes = test.partitionMaxBytes
		}
		var got strings.Builder
		for _, result := range w.Fetch(request) {
			fmt.Fprint(&got, len(nodetest.ValuesOf(t, result.RecordBatches)))
		}
		if got.String() != test.want {
			t.Errorf("%+v: got %s batches", test, &got)
		}
	}
}

func TestFetchWaitsForItsMinimumOfBytes(t *testing.T) {
	b := nodetest.Start(t, "minnow.topics", "t:2")
	consumer, producer := b.Dial(), b.Dial()
	request := nodetest.Waiting(nodetest.FetchRequest("t", 0, 0))
	request.MinBytes = 2000
	consumer.Send(request)
	producer.MustProduce("t", 0, strings.Repeat("x", 1000))
	producer.MustProduce("t", 1, strings.Repeat("x", 1000))
	for _, result := range nodetest.Answer[*kmsg.FetchResponse](consumer, request).Topics[0].Partitions {
		if len(nodetest.ValuesOf(t, result.RecordBatches)) != 1 {
			t.Fatalf("partition %d came back empty", result.Partition)
		}
	}
}

func TestFetchDoesNotWaitForBytesThatItsLimitKeepsOut(t *testing.T) {
	w := nodetest.Start(t, "minnow.topics", "t").Dial()
	w.MustProduce("t", 0, strings.Repeat("x", 1000))
	w.MustProduce("t", 0, strings.Repeat("x", 1000))
	request := nodetest.Waiting(nodetest.FetchRequest("t", 0))
	request.MinBytes, request.Topics[0].Partitions[0].PartitionMaxBytes = 1500, 1500
	if got := nodetest.ValuesOf(t, w.Fetch(request)[0].RecordBatches); len(got) != 1 {
		t.Fatalf("got %d batches", len(got))
	}
}

func TestEmptyFetchEndsAtItsDeadline(t *testing.T) {
	request := nodetest.FetchRequest("t", 0)
	request.MaxWaitMillis = 5
	result := nodetest.Start(t, "minnow.topics", "t").Dial().Fetch(request)[0]
	if result.ErrorCode != errcode.None || result.RecordBatches == nil || result.AbortedTransactions != nil || result.PreferredReadReplica != -1 {
		t.Fatalf("got %+v", result)
	}
}

func TestFetchErrorsComeAtOnceWithEmptyRecords(t *testing.T) {
	b := nodetest.Start(t, "minnow.topics", "t")
	b.Dial().MustProduce("t", 0, "a")
	b.Restart()
	w := b.Dial()
	inEpoch := func(epoch int32) *kmsg.FetchRequest {
		request := nodetest.FetchRequest("t", 1)
		request.Topics[0].Partitions[0].CurrentLeaderEpoch = epoch
		return request
	}
	byID, follower := nodetest.FetchRequest("t", 0), nodetest.FetchRequest("t", 0)
	byID.Version, follower.ReplicaID = 13, 5
	for request, want := range map[*kmsg.FetchRequest]int16{
		nodetest.FetchRequest("t", 2):       errcode.OffsetOutOfRange,
		nodetest.FetchRequest("t", -1):      errcode.OffsetOutOfRange,
		nodetest.FetchRequest("missing", 0): errcode.UnknownTopicOrPartition,
		byID:                                errcode.UnknownTopicID,
		follower:                            errcode.NotLeaderForPartition,
		inEpoch(0):                          errcode.FencedLeaderEpoch,
		inEpoch(9):                          errcode.UnknownLeaderEpoch,
	} {
		result := w.Fetch(nodetest.Waiting(request))[0]
		if nodetest.WantCode(t, result.ErrorCode, want); result.RecordBatches == nil || result.HighWatermark != -1 {
			t.Errorf("%s came as %+v", errcode.Name(want), result)
		}
	}
}

func TestSessionCarriesOnlyChangesAndStarvesNoPartition(t *testing.T) {
	w := nodetest.Start(t, "minnow.topics", "t:2").Dial()
	request := nodetest.FetchRequest("t", 0, 0)
	request.SessionEpoch, request.MaxBytes = 0, 1
	opened := nodetest.Ask[*kmsg.FetchResponse](w, request)
	if opened.SessionID == 0 || len(opened.Topics[0].Partitions) != 2 {
		t.Fatalf("opened with %+v", opened)
	}
	request.SessionID, request.Topics = opened.SessionID, nil
	next := func() (values []string) {
		request.SessionEpoch++
		for _, topic := range nodetest.Ask[*kmsg.FetchResponse](w, request).Topics {
			for _, result := range topic.Partitions {
				values = append(values, fmt.Sprint(result.Partition, nodetest.ValuesOf(t, result.RecordBatches)))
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
	w.MustProduce("t", 0, "a")
	w.MustProduce("t", 1, "b")
	want("0 [a]", "1 []")
	want("1 [b]")
	want("0 [a]")
	request.ForgottenTopics = []kmsg.FetchRequestForgottenTopic{{Topic: "t", Partitions: []int32{1}}}
	want("0 [a]")

	nodetest.WantCode(t, nodetest.Ask[*kmsg.FetchResponse](w, request).ErrorCode, errcode.InvalidFetchSessionEpoch)
	request.SessionEpoch = -1
	nodetest.Ask[*kmsg.FetchResponse](w, request)
	request.SessionEpoch = 6
	nodetest.WantCode(t, nodetest.Ask[*kmsg.FetchResponse](w, request).ErrorCode, errcode.FetchSessionIDNotFound)
}

func TestSessionIsDeclinedWhenAllSlotsAreInUse(t *testing.T) {
	w := nodetest.Start(t, "minnow.topics", "t:2", "max.incremental.fetch.session.cache.slots", "1").Dial()
	request := nodetest.FetchRequest("t", 0, 0)
	request.SessionEpoch = 0
	first, second := nodetest.Ask[*kmsg.FetchResponse](w, request), nodetest.Ask[*kmsg.FetchResponse](w, request)
	if first.SessionID == 0 || second.SessionID != 0 || len(second.Topics[0].Partitions) != 2 {
		t.Fatalf("got %+v, then %+v", first, second)
	}
}

func TestListOffsetsFindsRecordsNotBatches(t *testing.T) {
	w := nodetest.Start(t, "minnow.topics", "t").Dial()
	var builder batch.Builder
	builder.Reset(batch.Plain())
	for _, timestamp := range []int64{100, 300, 200, 900, 400} {
		builder.Add(batch.Record{Timestamp: timestamp})
	}
	w.Produce("t", 0, builder.Finish())
	list := func(version int16, timestamp int64) kmsg.ListOffsetsResponseTopicPartition {
		return nodetest.Ask[*kmsg.ListOffsetsResponse](w, &kmsg.ListOffsetsRequest{Version: version, ReplicaID: -1, Topics: []kmsg.ListOffsetsRequestTopic{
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
	nodetest.WantCode(t, list(6, -3).ErrorCode, errcode.UnsupportedVersion)
	if got := list(0, -1).OldStyleOffsets; !slices.Equal(got, []int64{5}) {
		t.Errorf("v0 got %v", got)
	}
}

func TestEachRestartBeginsALeaderEpoch(t *testing.T) {
	b := nodetest.Start(t, "minnow.topics", "t")
	b.Dial().MustProduce("t", 0, "a", "b")
	b.Restart()
	w := b.Dial()
	w.MustProduce("t", 0, "c")
	for epoch, wantEnd := range map[int32]int64{0: 2, 1: 3, 2: -1} {
		result := nodetest.Ask[*kmsg.OffsetForLeaderEpochResponse](w, &kmsg.OffsetForLeaderEpochRequest{Version: 4, Topics: []kmsg.OffsetForLeaderEpochRequestTopic{
			{Topic: "t", Partitions: []kmsg.OffsetForLeaderEpochRequestTopicPartition{{CurrentLeaderEpoch: -1, LeaderEpoch: epoch}}},
		}}).Topics[0].Partitions[0]
		if result.ErrorCode != errcode.None || result.EndOffset != wantEnd {
			t.Errorf("epoch %d: got %+v, want the end %d", epoch, result, wantEnd)
		}
	}
	diverged := nodetest.FetchRequest("t", 3)
	diverged.Topics[0].Partitions[0].LastFetchedEpoch = 0
	if got := w.Fetch(nodetest.Waiting(diverged))[0].DivergingEpoch; got.Epoch != 0 || got.EndOffset != 2 {
		t.Errorf("a fetch past the end of its epoch got %+v", got)
	}
}
