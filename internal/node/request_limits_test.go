package node

import (
	"runtime"
	"slices"
	"strings"
	"testing"

	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/minnow/minnow/protocol/batch"
	"github.com/minnow/minnow/protocol/errcode"
)

func TestRequestThatNamesOneThingTooOftenIsRefused(t *testing.T) {
	b := startBroker(t)
	for _, repeating := range []func(times int) kmsg.Request{
		func(times int) kmsg.Request { return &kmsg.DescribeGroupsRequest{Groups: make([]string, times)} },
		func(times int) kmsg.Request { return &kmsg.ConsumerGroupDescribeRequest{Groups: make([]string, times)} },
		func(times int) kmsg.Request {
			return &kmsg.DescribeTransactionsRequest{TransactionalIDs: make([]string, times)}
		},
		func(times int) kmsg.Request {
			return &kmsg.OffsetFetchRequest{Version: 8, Groups: make([]kmsg.OffsetFetchRequestGroup, times)}
		},
		func(times int) kmsg.Request {
			topics := []kmsg.OffsetFetchRequestGroupTopic{{Topic: "t", Partitions: make([]int32, times)}}
			return &kmsg.OffsetFetchRequest{Version: 8, Groups: []kmsg.OffsetFetchRequestGroup{{Group: "g", Topics: topics}}}
		},
		func(times int) kmsg.Request {
			topics := []kmsg.OffsetFetchRequestTopic{{Topic: "t", Partitions: []int32{0}}}
			return &kmsg.OffsetFetchRequest{Version: 2, Topics: slices.Repeat(topics, times)}
		},
	} {
		w := b.dial()
		ask[kmsg.Response](w, repeating(16))
		w.send(repeating(17))
		w.wantClosed()
	}
	eventually(t, "the log names the cause", func() bool { return strings.Count(b.log.String(), "more than 16 times") == 6 })
}

func TestRequestWithTooManyEntriesIsRefused(t *testing.T) {
	b := startBroker(t)
	w := b.dial()
	// Bytes are not entries.
	ask[*kmsg.SyncGroupResponse](w, &kmsg.SyncGroupRequest{
		Group: "g", GroupAssignment: []kmsg.SyncGroupRequestGroupAssignment{{MemberAssignment: make([]byte, 600_000)}},
	})
	w.send(&kmsg.FindCoordinatorRequest{Version: 4, CoordinatorKeys: make([]string, 500_001)})
	w.wantClosed()
	eventually(t, "the log names the cause", func() bool { return strings.Contains(b.log.String(), "more than 500000 entries") })
}

func TestWideProduceIsAnsweredInTurn(t *testing.T) {
	w := startBroker(t, "minnow.topics", "t").dial()
	narrow, wide := produceRequest("t", 0, batchOf(batch.Plain(), "a")), produceRequest("t", 0, batchOf(batch.Plain(), "b"))
	wide.Topics = append(wide.Topics, make([]kmsg.ProduceRequestTopic, 5000)...)
	requests := []kmsg.Request{narrow, wide, wide, narrow}
	w.send(requests...)
	for offset, request := range requests {
		if result := answer[*kmsg.ProduceResponse](w, request).Topics[0].Partitions[0]; result.BaseOffset != int64(offset) {
			t.Fatalf("request %d got %+v", offset, result)
		}
	}
}

func TestSessionKeepsNoNameThatIsTooLongForATopic(t *testing.T) {
	w := startBroker(t).dial()
	longest, tooLong := fetchRequest(strings.Repeat("x", 249), 0), fetchRequest(strings.Repeat("x", 250), 0)
	longest.SessionEpoch, tooLong.SessionEpoch = 0, 0
	if id := ask[*kmsg.FetchResponse](w, tooLong).SessionID; id != 0 {
		t.Fatalf("the session %d was opened", id)
	}
	if tooLong.SessionID, tooLong.SessionEpoch = ask[*kmsg.FetchResponse](w, longest).SessionID, 1; tooLong.SessionID == 0 {
		t.Fatal("no session was opened")
	}
	wantCode(t, ask[*kmsg.FetchResponse](w, tooLong).ErrorCode, errcode.FetchSessionIDNotFound)
}

func TestProduceResponseListsABoundedNumberOfRecordsAtFault(t *testing.T) {
	w := startBroker(t, "minnow.topics", "t:3", "log.cleanup.policy", "compact").dial()
	keyless := batchOf(batch.Plain(), make([]string, 6000)...)
	request := produceRequest("t", 0, keyless)
	request.Topics[0].Partitions = []kmsg.ProduceRequestTopicPartition{
		{Partition: 0, Records: keyless}, {Partition: 1, Records: keyless}, {Partition: 2, Records: keyless},
	}
	var listed []int
	for _, result := range ask[*kmsg.ProduceResponse](w, request).Topics[0].Partitions {
		wantCode(t, result.ErrorCode, errcode.InvalidRecord)
		listed = append(listed, len(result.ErrorRecords))
	}
	if want := []int{6000, 4000, 1}; !slices.Equal(listed, want) {
		t.Fatalf("listed %v records, want %v", listed, want)
	}
}

func TestHopelessCommitIsRefusedBeforeItsRecordsAreMade(t *testing.T) {
	const groupBytes, partitions = 32_000, 5000
	w := startBroker(t, "minnow.topics", "t").dial()
	ask[kmsg.Response](w, &kmsg.FindCoordinatorRequest{CoordinatorKey: "g"})
	request := &kmsg.OffsetCommitRequest{
		Version: 5, Group: strings.Repeat("g", groupBytes), Generation: -1,
		Topics: []kmsg.OffsetCommitRequestTopic{{Topic: "t", Partitions: make([]kmsg.OffsetCommitRequestTopicPartition, partitions)}},
	}
	var before, after runtime.MemStats
	runtime.ReadMemStats(&before)
	var code int16
	eventually(t, "the coordinator has loaded", func() bool {
		code = ask[*kmsg.OffsetCommitResponse](w, request).Topics[0].Partitions[0].ErrorCode
		return code != errcode.CoordinatorLoadInProgress
	})
	runtime.ReadMemStats(&after)
	wantCode(t, code, errcode.UnknownServerError)
	if allocated := after.TotalAlloc - before.TotalAlloc; allocated >= groupBytes*partitions {
		t.Fatalf("the refusal took %d bytes", allocated)
	}
}

func TestStartupTopicsMayTogetherExceedOneRequest(t *testing.T) {
	w := startBroker(t, "minnow.topics", "a:6000,b:6000").dial()
	for _, topic := range ask[*kmsg.MetadataResponse](w, metadataRequest(4, "a", "b")).Topics {
		if len(topic.Partitions) != 6000 {
			t.Errorf("%s has %d partitions", *topic.Topic, len(topic.Partitions))
		}
	}
	_, err := startWith(t.Context(), settingsOf("minnow.ephemeral", "true", "minnow.topics", "a,huge:10001"), Options{}, openDisk)
	if err == nil || !strings.Contains(err.Error(), `"huge" with so many partitions`) {
		t.Errorf("got %v", err)
	}
}
