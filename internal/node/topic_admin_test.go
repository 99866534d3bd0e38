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

func topicCreation(version int16, partitions int32, names ...string) *kmsg.CreateTopicsRequest {
	request := &kmsg.CreateTopicsRequest{Version: version, TimeoutMillis: 60_000}
	for _, name := range names {
		request.Topics = append(request.Topics, kmsg.CreateTopicsRequestTopic{Topic: name, NumPartitions: partitions, ReplicationFactor: 1})
	}
	return request
}

func topicDeletion(version int16, name string) *kmsg.DeleteTopicsRequest {
	return &kmsg.DeleteTopicsRequest{
		Version: version, TimeoutMillis: 60_000, TopicNames: []string{name}, Topics: []kmsg.DeleteTopicsRequestTopic{{Topic: &name}},
	}
}

func topicGrowth(version int16, name string, count int32) *kmsg.CreatePartitionsRequest {
	return &kmsg.CreatePartitionsRequest{
		Version: version, TimeoutMillis: 60_000, Topics: []kmsg.CreatePartitionsRequestTopic{{Topic: name, Count: count}},
	}
}

func TestTopicServesAtOnceAndComesBackEmptyInEveryVersion(t *testing.T) {
	w := startBroker(t, "auto.create.topics.enable", "false").dial()
	ids := make(map[[16]byte]bool)
	for version := range int16(8) {
		wantCode(t, ask[*kmsg.CreateTopicsResponse](w, topicCreation(version, 1, "t")).Topics[0].ErrorCode, errcode.None)
		wantCode(t, ask[*kmsg.CreatePartitionsResponse](w, topicGrowth(min(version, 3), "t", 2)).Topics[0].ErrorCode, errcode.None)
		for partition := range int32(2) {
			if result := w.produce("t", partition, batchOf(batch.Plain(), "v")); result.ErrorCode != errcode.None || result.BaseOffset != 0 {
				t.Fatalf("v%d: %+v", version, result)
			}
		}
		ids[ask[*kmsg.MetadataResponse](w, metadataRequest(12, "t")).Topics[0].TopicID] = true
		wantCode(t, ask[*kmsg.DeleteTopicsResponse](w, topicDeletion(min(version, 6), "t")).Topics[0].ErrorCode, errcode.None)
		wantCode(t, w.produce("t", 0, batchOf(batch.Plain(), "v")).ErrorCode, errcode.UnknownTopicOrPartition)
	}
	if len(ids) != 8 {
		t.Errorf("eight topics had %d ids", len(ids))
	}
}

func TestCreateTopicsAnswersWithTheTopicsConfigs(t *testing.T) {
	request := topicCreation(7, -1, "t")
	request.Topics[0].Configs = []kmsg.CreateTopicsRequestTopicConfig{{Name: "retention.ms", Value: new("5")}}
	created := ask[*kmsg.CreateTopicsResponse](startBroker(t, "num.partitions", "4").dial(), request).Topics[0]
	var configs []string
	for _, entry := range created.Configs {
		if entry.Name == "retention.ms" || entry.Name == "cleanup.policy" {
			configs = append(configs, fmt.Sprint(*entry.Value, " ", kmsg.ConfigSource(entry.Source)))
		}
	}
	if created.NumPartitions != 4 || !slices.Equal(configs, []string{"delete DEFAULT_CONFIG", "5 DYNAMIC_TOPIC_CONFIG"}) {
		t.Errorf("%d partitions, and %q", created.NumPartitions, configs)
	}
}

func TestRefusalOfAWholeRequestIsGivenForEachTopic(t *testing.T) {
	w := startBroker(t, "delete.topic.enable", "false").dial()
	tooMany := ask[*kmsg.CreateTopicsResponse](w, topicCreation(7, 6000, "a", "b")).Topics
	wantCode(t, tooMany[0].ErrorCode, errcode.PolicyViolation)
	wantCode(t, tooMany[1].ErrorCode, errcode.PolicyViolation)

	creation, growth := topicCreation(7, 1, "a"), topicGrowth(3, "a", 2)
	creation.TimeoutMillis, growth.TimeoutMillis = 0, -1
	wantCode(t, ask[*kmsg.CreateTopicsResponse](w, creation).Topics[0].ErrorCode, errcode.RequestTimedOut)
	wantCode(t, ask[*kmsg.CreateTopicsResponse](w, topicCreation(7, 1, "a")).Topics[0].ErrorCode, errcode.None)
	wantCode(t, ask[*kmsg.CreatePartitionsResponse](w, growth).Topics[0].ErrorCode, errcode.RequestTimedOut)

	wantCode(t, ask[*kmsg.DeleteTopicsResponse](w, topicDeletion(2, "a")).Topics[0].ErrorCode, errcode.InvalidRequest)
	wantCode(t, ask[*kmsg.DeleteTopicsResponse](w, topicDeletion(6, "a")).Topics[0].ErrorCode, errcode.TopicDeletionDisabled)
}

func TestDescribeTopicPartitionsPages(t *testing.T) {
	w := startBroker(t, "max.request.partition.size.limit", "4").dial()
	ask[*kmsg.CreateTopicsResponse](w, topicCreation(7, 3, "a", "c"))
	type cursor = kmsg.DescribeTopicPartitionsRequestCursor
	for _, test := range []struct {
		names  string
		limit  int32
		cursor *cursor
		want   string
	}{
		{"", 100, nil, "a:012 c:0 next c1"},
		{"", 100, &cursor{Topic: "b"}, "c:012"},
		{"c a a", 3, nil, "a:012 next c0"},
		{"a", 0, nil, "a:0 next a1"},
		{"a c", 2, &cursor{Topic: "a", Partition: 2}, "a:2 c:0 next c1"},
		{"a 0", 2, &cursor{Topic: "a", Partition: 9}, "a:"},
		{"c b !", 9, nil, "!:INVALID_TOPIC_EXCEPTION b:UNKNOWN_TOPIC_OR_PARTITION c:012"},
		{"a c", 9, &cursor{Topic: "b"}, "a:INVALID_REQUEST c:INVALID_REQUEST"},
		{"a", 9, &cursor{Topic: "a", Partition: -1}, "a:INVALID_REQUEST"},
	} {
		request := &kmsg.DescribeTopicPartitionsRequest{ResponsePartitionLimit: test.limit, Cursor: test.cursor}
		for name := range strings.FieldsSeq(test.names) {
			request.Topics = append(request.Topics, kmsg.DescribeTopicPartitionsRequestTopic{Topic: name})
		}
		response := ask[*kmsg.DescribeTopicPartitionsResponse](w, request)
		var got strings.Builder
		for _, topic := range response.Topics {
			fmt.Fprintf(&got, " %s:%s", *topic.Topic, strings.TrimPrefix(errcode.Name(topic.ErrorCode), "NONE"))
			for _, partition := range topic.Partitions {
				fmt.Fprint(&got, partition.Partition)
			}
		}
		if next := response.NextCursor; next != nil {
			fmt.Fprint(&got, " next ", next.Topic, next.Partition)
		}
		if got.String() != " "+test.want {
			t.Errorf("%+v: got%s", test, &got)
		}
	}
}

func TestFeatureUpdateOutlivesARestart(t *testing.T) {
	b := startBroker(t)
	lower := &kmsg.UpdateFeaturesRequest{FeatureUpdates: []kmsg.UpdateFeaturesRequestFeatureUpdate{{Feature: "transaction.version", MaxVersionLevel: 1}}}
	wantCode(t, ask[*kmsg.UpdateFeaturesResponse](b.dial(), lower).ErrorCode, errcode.InvalidUpdateVersion)
	lower.Version, lower.FeatureUpdates[0].UpgradeType = 2, 2
	wantCode(t, ask[*kmsg.UpdateFeaturesResponse](b.dial(), lower).ErrorCode, errcode.None)
	b.restart()
	versions := ask[*kmsg.ApiVersionsResponse](b.dial(), &kmsg.ApiVersionsRequest{Version: 3, ClientSoftwareName: "a", ClientSoftwareVersion: "1"})
	isLowered := func(f kmsg.ApiVersionsResponseFinalizedFeature) bool {
		return f.Name == "transaction.version" && f.MaxVersionLevel == 1
	}
	if !slices.ContainsFunc(versions.FinalizedFeatures, isLowered) || versions.FinalizedFeaturesEpoch <= 0 || len(versions.SupportedFeatures) != 1 {
		t.Errorf("finalized %+v at %d; supported %+v", versions.FinalizedFeatures, versions.FinalizedFeaturesEpoch, versions.SupportedFeatures)
	}
}

func TestLoneBrokerIsAQuorumOfOne(t *testing.T) {
	w := startBroker(t, "node.id", "7").dial()
	describe := func(topic string) kmsg.DescribeQuorumResponseTopicPartition {
		return ask[*kmsg.DescribeQuorumResponse](w, &kmsg.DescribeQuorumRequest{Version: 2, Topics: []kmsg.DescribeQuorumRequestTopic{
			{Topic: topic, Partitions: []kmsg.DescribeQuorumRequestTopicPartition{{}}},
		}}).Topics[0].Partitions[0]
	}
	wantCode(t, describe("other").ErrorCode, errcode.UnknownTopicOrPartition)
	log := describe("__cluster_metadata")
	if log.LeaderID != 7 || len(log.CurrentVoters) != 1 || log.CurrentVoters[0].LogEndOffset != log.HighWatermark {
		t.Fatalf("%+v", log)
	}
	removal := &kmsg.RemoveRaftVoterRequest{VoterID: 7, VoterDirectoryID: log.CurrentVoters[0].ReplicaDirectoryID}
	wantCode(t, ask[*kmsg.RemoveRaftVoterResponse](w, removal).ErrorCode, errcode.InvalidRequest)
	removal.VoterID = 8
	wantCode(t, ask[*kmsg.RemoveRaftVoterResponse](w, removal).ErrorCode, errcode.VoterNotFound)
	addition := &kmsg.AddRaftVoterRequest{ClusterID: new("another")}
	wantCode(t, ask[*kmsg.AddRaftVoterResponse](w, addition).ErrorCode, errcode.InconsistentClusterID)
}
