package scenarios

import (
	"testing"

	"github.com/twmb/franz-go/pkg/kgo"
	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/minnow/minnow/broker/node/nodetest"
	"github.com/minnow/minnow/internal/coord"
	"github.com/minnow/minnow/metadata"
	"github.com/minnow/minnow/protocol/errcode"
)

func findGroupCoordinator(w *nodetest.Wire) {
	w.T.Helper()
	nodetest.WantCode(w.T, nodetest.Ask[*kmsg.FindCoordinatorResponse](w, &kmsg.FindCoordinatorRequest{CoordinatorKey: "g"}).ErrorCode, errcode.None)
}

// offsetCommitRequest commits for partition 0 of topic "t" in group "g".
func offsetCommitRequest(version int16, offset int64) *kmsg.OffsetCommitRequest {
	request := kmsg.NewPtrOffsetCommitRequest()
	request.Version, request.Group = version, "g"
	request.Topics = []kmsg.OffsetCommitRequestTopic{{Topic: "t", Partitions: []kmsg.OffsetCommitRequestTopicPartition{{Offset: offset, LeaderEpoch: -1}}}}
	return request
}

func mustCommitOffset(w *nodetest.Wire, request *kmsg.OffsetCommitRequest) {
	w.T.Helper()
	nodetest.WantCode(w.T, nodetest.Ask[*kmsg.OffsetCommitResponse](w, request).Topics[0].Partitions[0].ErrorCode, errcode.None)
}

// groupOffset returns what offsetCommitRequest stored, waiting only through a load.
func groupOffset(w *nodetest.Wire) int64 {
	w.T.Helper()
	var got kmsg.OffsetFetchResponseTopicPartition
	nodetest.Eventually(w.T, "the coordinator has loaded", func() bool {
		request := &kmsg.OffsetFetchRequest{Version: 1, Group: "g", Topics: []kmsg.OffsetFetchRequestTopic{{Topic: "t", Partitions: []int32{0}}}}
		got = nodetest.Ask[*kmsg.OffsetFetchResponse](w, request).Topics[0].Partitions[0]
		return got.ErrorCode != errcode.CoordinatorLoadInProgress
	})
	nodetest.WantCode(w.T, got.ErrorCode, errcode.None)
	return got.Offset
}

func TestFirstFetchAfterARestartHasTheCommittedOffset(t *testing.T) {
	t.Parallel()
	b := nodetest.Start(t, "minnow.topics", "t")
	findGroupCoordinator(b.Dial())
	for _, version := range []int16{0, 2, 9} {
		want := int64(version) + 100
		mustCommitOffset(b.Dial(), offsetCommitRequest(version, want))
		b.Restart()
		if got := groupOffset(b.Dial()); got != want {
			t.Errorf("after a commit at v%d the offset is %d, want %d", version, got, want)
		}
	}
}

func TestCommitsAreRecordsOfTheOffsetsTopic(t *testing.T) {
	t.Parallel()
	b := nodetest.Start(t, "minnow.topics", "t")
	w := b.Dial()
	findGroupCoordinator(w)
	mustCommitOffset(w, offsetCommitRequest(9, 42))

	record := nodetest.Consume(t, b.Client(kgo.ConsumeTopics(metadata.OffsetsTopic)), 1)[0]
	var key kmsg.OffsetCommitKey
	var value kmsg.OffsetCommitValue
	if key.ReadFrom(record.Key) != nil || value.ReadFrom(record.Value) != nil {
		t.Fatalf("cannot decode %q, %q", record.Key, record.Value)
	}
	topicID := nodetest.Ask[*kmsg.MetadataResponse](w, nodetest.MetadataRequest(12, "t")).Topics[0].TopicID
	if record.Partition != coord.PartitionFor("g", 50) || key != (kmsg.OffsetCommitKey{Version: 1, Group: "g", Topic: "t"}) ||
		value.Version != 4 || value.Offset != 42 || value.TopicID != topicID {
		t.Errorf("partition %d has %+v: %+v", record.Partition, key, value)
	}
}

func TestRecreatedTopicHasNoOffsets(t *testing.T) {
	t.Parallel()
	b := nodetest.Start(t, "minnow.topics", "t")
	w := b.Dial()
	findGroupCoordinator(w)
	// The record of a commit with its own retention has no room for the topic id.
	withRetention := offsetCommitRequest(2, 7)
	withRetention.RetentionTimeMillis = 3_600_000
	for _, commit := range []*kmsg.OffsetCommitRequest{offsetCommitRequest(9, 7), withRetention} {
		mustCommitOffset(w, commit)
		deletion := &kmsg.DeleteTopicsRequest{Version: 5, TopicNames: []string{"t"}, TimeoutMillis: 30_000}
		nodetest.WantCode(t, nodetest.Ask[*kmsg.DeleteTopicsResponse](w, deletion).Topics[0].ErrorCode, errcode.None)
		creation := &kmsg.CreateTopicsRequest{Version: 5, TimeoutMillis: 30_000, Topics: []kmsg.CreateTopicsRequestTopic{{Topic: "t", NumPartitions: 1, ReplicationFactor: 1}}}
		nodetest.WantCode(t, nodetest.Ask[*kmsg.CreateTopicsResponse](w, creation).Topics[0].ErrorCode, errcode.None)
		if got := groupOffset(w); got != -1 {
			t.Errorf("the new topic starts with the offset %d of a commit at v%d", got, commit.Version)
		}
	}
}

func TestBrokerExpiresOffsetsAndGroupsByItself(t *testing.T) {
	t.Parallel()
	w := nodetest.Start(t, "minnow.topics", "t", "offsets.retention.check.interval.ms", "10").Dial()
	findGroupCoordinator(w)
	commit := offsetCommitRequest(2, 7)
	commit.RetentionTimeMillis = 1
	mustCommitOffset(w, commit)
	nodetest.Eventually(t, "the group is gone", func() bool { return describeGroup(w, "g").ErrorCode == errcode.GroupIDNotFound })
	if got := groupOffset(w); got != -1 {
		t.Errorf("the offset is still %d", got)
	}
}
