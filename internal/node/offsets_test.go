package node

import (
	"testing"

	"github.com/twmb/franz-go/pkg/kgo"
	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/minnow/minnow/internal/coord"
	"github.com/minnow/minnow/metadata"
	"github.com/minnow/minnow/protocol/errcode"
)

func (w *wire) findGroupCoordinator() {
	w.t.Helper()
	wantCode(w.t, ask[*kmsg.FindCoordinatorResponse](w, &kmsg.FindCoordinatorRequest{CoordinatorKey: "g"}).ErrorCode, errcode.None)
}

// offsetCommitRequest commits for partition 0 of topic "t" in group "g".
func offsetCommitRequest(version int16, offset int64) *kmsg.OffsetCommitRequest {
	request := kmsg.NewPtrOffsetCommitRequest()
	request.Version, request.Group = version, "g"
	request.Topics = []kmsg.OffsetCommitRequestTopic{{Topic: "t", Partitions: []kmsg.OffsetCommitRequestTopicPartition{{Offset: offset, LeaderEpoch: -1}}}}
	return request
}

func (w *wire) mustCommitOffset(request *kmsg.OffsetCommitRequest) {
	w.t.Helper()
	wantCode(w.t, ask[*kmsg.OffsetCommitResponse](w, request).Topics[0].Partitions[0].ErrorCode, errcode.None)
}

// groupOffset returns what offsetCommitRequest stored, waiting only through a load.
func (w *wire) groupOffset() int64 {
	w.t.Helper()
	var got kmsg.OffsetFetchResponseTopicPartition
	eventually(w.t, "the coordinator has loaded", func() bool {
		request := &kmsg.OffsetFetchRequest{Version: 1, Group: "g", Topics: []kmsg.OffsetFetchRequestTopic{{Topic: "t", Partitions: []int32{0}}}}
		got = ask[*kmsg.OffsetFetchResponse](w, request).Topics[0].Partitions[0]
		return got.ErrorCode != errcode.CoordinatorLoadInProgress
	})
	wantCode(w.t, got.ErrorCode, errcode.None)
	return got.Offset
}

func TestFirstFetchAfterARestartHasTheCommittedOffset(t *testing.T) {
	t.Parallel()
	b := startBroker(t, "minnow.topics", "t")
	b.dial().findGroupCoordinator()
	for _, version := range []int16{0, 2, 9} {
		want := int64(version) + 100
		b.dial().mustCommitOffset(offsetCommitRequest(version, want))
		b.restart()
		if got := b.dial().groupOffset(); got != want {
			t.Errorf("after a commit at v%d the offset is %d, want %d", version, got, want)
		}
	}
}

func TestCommitsAreRecordsOfTheOffsetsTopic(t *testing.T) {
	t.Parallel()
	b := startBroker(t, "minnow.topics", "t")
	w := b.dial()
	w.findGroupCoordinator()
	w.mustCommitOffset(offsetCommitRequest(9, 42))

	record := consume(t, b.client(kgo.ConsumeTopics(metadata.OffsetsTopic)), 1)[0]
	var key kmsg.OffsetCommitKey
	var value kmsg.OffsetCommitValue
	if key.ReadFrom(record.Key) != nil || value.ReadFrom(record.Value) != nil {
		t.Fatalf("cannot decode %q, %q", record.Key, record.Value)
	}
	topicID := ask[*kmsg.MetadataResponse](w, metadataRequest(12, "t")).Topics[0].TopicID
	if record.Partition != coord.PartitionFor("g", 50) || key != (kmsg.OffsetCommitKey{Version: 1, Group: "g", Topic: "t"}) ||
		value.Version != 4 || value.Offset != 42 || value.TopicID != topicID {
		t.Errorf("partition %d has %+v: %+v", record.Partition, key, value)
	}
}

func TestRecreatedTopicHasNoOffsets(t *testing.T) {
	t.Parallel()
	b := startBroker(t, "minnow.topics", "t")
	w := b.dial()
	w.findGroupCoordinator()
	// The record of a commit with its own retention has no room for the topic id.
	withRetention := offsetCommitRequest(2, 7)
	withRetention.RetentionTimeMillis = 3_600_000
	for _, commit := range []*kmsg.OffsetCommitRequest{offsetCommitRequest(9, 7), withRetention} {
		w.mustCommitOffset(commit)
		deletion := &kmsg.DeleteTopicsRequest{Version: 5, TopicNames: []string{"t"}, TimeoutMillis: 30_000}
		wantCode(t, ask[*kmsg.DeleteTopicsResponse](w, deletion).Topics[0].ErrorCode, errcode.None)
		creation := &kmsg.CreateTopicsRequest{Version: 5, TimeoutMillis: 30_000, Topics: []kmsg.CreateTopicsRequestTopic{{Topic: "t", NumPartitions: 1, ReplicationFactor: 1}}}
		wantCode(t, ask[*kmsg.CreateTopicsResponse](w, creation).Topics[0].ErrorCode, errcode.None)
		if got := w.groupOffset(); got != -1 {
			t.Errorf("the new topic starts with the offset %d of a commit at v%d", got, commit.Version)
		}
	}
}

func TestBrokerExpiresOffsetsAndGroupsByItself(t *testing.T) {
	t.Parallel()
	w := startBroker(t, "minnow.topics", "t", "offsets.retention.check.interval.ms", "10").dial()
	w.findGroupCoordinator()
	commit := offsetCommitRequest(2, 7)
	commit.RetentionTimeMillis = 1
	w.mustCommitOffset(commit)
	eventually(t, "the group is gone", func() bool { return w.describeGroup("g").ErrorCode == errcode.GroupIDNotFound })
	if got := w.groupOffset(); got != -1 {
		t.Errorf("the offset is still %d", got)
	}
}
