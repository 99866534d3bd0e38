package scenarios

import (
	"runtime"
	"slices"
	"strings"
	"testing"

	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/minnow/minnow/broker/node"
	"github.com/minnow/minnow/broker/node/nodetest"
	"github.com/minnow/minnow/protocol/batch"
	"github.com/minnow/minnow/protocol/errcode"
)

func TestRequestThatNamesOneThingTooOftenIsRefused(t *testing.T) {
	b := nodetest.Start(t)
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
		w := b.Dial()
		nodetest.Ask[kmsg.Response](w, repeating(16))
		w.Send(repeating(17))
		w.WantClosed()
	}
	nodetest.Eventually(t, "the log names the cause", func() bool { return strings.Count(b.Log.String(), "more than 16 times") == 6 })
}

func TestRequestWithTooManyEntriesIsRefused(t *testing.T) {
	b := nodetest.Start(t)
	w := b.Dial()
	// Bytes are not entries.
	nodetest.Ask[*kmsg.SyncGroupResponse](w, &kmsg.SyncGroupRequest{
		Group: "g", GroupAssignment: []kmsg.SyncGroupRequestGroupAssignment{{MemberAssignment: make([]byte, 600_000)}},
	})
	w.Send(&kmsg.FindCoordinatorRequest{Version: 4, CoordinatorKeys: make([]string, 500_001)})
	w.WantClosed()
	nodetest.Eventually(t, "the log names the cause", func() bool { return strings.Contains(b.Log.String(), "more than 500000 entries") })
}

func TestWideProduceIsAnsweredInTurn(t *testing.T) {
	w := nodetest.Start(t, "minnow.topics", "t").Dial()
	narrow, wide := nodetest.ProduceRequest("t", 0, nodetest.BatchOf(batch.Plain(), "a")), nodetest.ProduceRequest("t", 0, nodetest.BatchOf(batch.Plain(), "b"))
	wide.Topics = append(wide.Topics, make([]kmsg.ProduceRequestTopic, 5000)...)
	requests := []kmsg.Request{narrow, wide, wide, narrow}
	w.Send(requests...)
	for offset, request := range requests {
		if result := nodetest.Answer[*kmsg.ProduceResponse](w, request).Topics[0].Partitions[0]; result.BaseOffset != int64(offset) {
			t.Fatalf("request %d got %+v", offset, result)
		}
	}
}

func TestSessionKeepsNoNameThatIsTooLongForATopic(t *testing.T) {
	w := nodetest.Start(t).Dial()
	longest, tooLong := nodetest.FetchRequest(strings.Repeat("x", 249), 0), nodetest.FetchRequest(strings.Repeat("x", 250), 0)
	longest.SessionEpoch, tooLong.SessionEpoch = 0, 0
	if id := nodetest.Ask[*kmsg.FetchResponse](w, tooLong).SessionID; id != 0 {
		t.Fatalf("the session %d was opened", id)
	}
	if tooLong.SessionID, tooLong.SessionEpoch = nodetest.Ask[*kmsg.FetchResponse](w, longest).SessionID, 1; tooLong.SessionID == 0 {
		t.Fatal("no session was opened")
	}
	nodetest.WantCode(t, nodetest.Ask[*kmsg.FetchResponse](w, tooLong).ErrorCode, errcode.FetchSessionIDNotFound)
}

func TestProduceResponseListsABoundedNumberOfRecordsAtFault(t *testing.T) {
	w := nodetest.Start(t, "minnow.topics", "t:3", "log.cleanup.policy", "compact").Dial()
	keyless := nodetest.BatchOf(batch.Plain(), make([]string, 6000)...)
	request := nodetest.ProduceRequest("t", 0, keyless)
	request.Topics[0].Partitions = []kmsg.ProduceRequestTopicPartition{
		{Partition: 0, Records: keyless}, {Partition: 1, Records: keyless}, {Partition: 2, Records: keyless},
	}
	var listed []int
	for _, result := range nodetest.Ask[*kmsg.ProduceResponse](w, request).Topics[0].Partitions {
		nodetest.WantCode(t, result.ErrorCode, errcode.InvalidRecord)
		listed = append(listed, len(result.ErrorRecords))
	}
	if want := []int{6000, 4000, 1}; !slices.Equal(listed, want) {
		t.Fatalf("listed %v records, want %v", listed, want)
	}
}

func TestHopelessCommitIsRefusedBeforeItsRecordsAreMade(t *testing.T) {
	const groupBytes, partitions = 32_000, 5000
	w := nodetest.Start(t, "minnow.topics", "t").Dial()
	nodetest.Ask[kmsg.Response](w, &kmsg.FindCoordinatorRequest{CoordinatorKey: "g"})
	request := &kmsg.OffsetCommitRequest{
		Version: 5, Group: strings.Repeat("g", groupBytes), Generation: -1,
		Topics: []kmsg.OffsetCommitRequestTopic{{Topic: "t", Partitions: make([]kmsg.OffsetCommitRequestTopicPartition, partitions)}},
	}
	var before, after runtime.MemStats
	runtime.ReadMemStats(&before)
	var code int16
	nodetest.Eventually(t, "the coordinator has loaded", func() bool {
		code = nodetest.Ask[*kmsg.OffsetCommitResponse](w, request).Topics[0].Partitions[0].ErrorCode
		return code != errcode.CoordinatorLoadInProgress
	})
	runtime.ReadMemStats(&after)
	nodetest.WantCode(t, code, errcode.UnknownServerError)
	if allocated := after.TotalAlloc - before.TotalAlloc; allocated >= groupBytes*partitions {
		t.Fatalf("the refusal took %d bytes", allocated)
	}
}

func TestStartupTopicsMayTogetherExceedOneRequest(t *testing.T) {
	w := nodetest.Start(t, "minnow.topics", "a:6000,b:6000").Dial()
	for _, topic := range nodetest.Ask[*kmsg.MetadataResponse](w, nodetest.MetadataRequest(4, "a", "b")).Topics {
		if len(topic.Partitions) != 6000 {
			t.Errorf("%s has %d partitions", *topic.Topic, len(topic.Partitions))
		}
	}
	_, err := nodetest.StartNode(t.Context(), nodetest.SettingsOf("minnow.ephemeral", "true", "minnow.topics", "a,huge:10001"), node.Options{})
	if err == nil || !strings.Contains(err.Error(), `"huge" with so many partitions`) {
		t.Errorf("got %v", err)
	}
}
