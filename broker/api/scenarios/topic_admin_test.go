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

func TestTopicServesAtOnceAndComesBackEmptyInEveryVersion(t *testing.T) {
	w := nodetest.Start(t, "auto.create.topics.enable", "false").Dial()
	ids := make(map[[16]byte]bool)
	for version := range int16(8) {
		nodetest.WantCode(t, nodetest.Ask[*kmsg.CreateTopicsResponse](w, nodetest.TopicCreation(version, 1, "t")).Topics[0].ErrorCode, errcode.None)
		nodetest.WantCode(t, nodetest.Ask[*kmsg.CreatePartitionsResponse](w, nodetest.TopicGrowth(min(version, 3), "t", 2)).Topics[0].ErrorCode, errcode.None)
		for partition := range int32(2) {
			if result := w.Produce("t", partition, nodetest.BatchOf(batch.Plain(), "v")); result.ErrorCode != errcode.None || result.BaseOffset != 0 {
				t.Fatalf("v%d: %+v", version, result)
			}
		}
		ids[nodetest.Ask[*kmsg.MetadataResponse](w, nodetest.MetadataRequest(12, "t")).Topics[0].TopicID] = true
		nodetest.WantCode(t, nodetest.Ask[*kmsg.DeleteTopicsResponse](w, nodetest.TopicDeletion(min(version, 6), "t")).Topics[0].ErrorCode, errcode.None)
		nodetest.WantCode(t, w.Produce("t", 0, nodetest.BatchOf(batch.Plain(), "v")).ErrorCode, errcode.UnknownTopicOrPartition)
	}
	if len(ids) != 8 {
		t.Errorf("eight topics had %d ids", len(ids))
	}
}

func TestCreateTopicsAnswersWithTheTopicsConfigs(t *testing.T) {
	request := nodetest.TopicCreation(7, -1, "t")
	request.Topics[0].Configs = []kmsg.CreateTopicsRequestTopicConfig{{Name: "retention.ms", Value: new("5")}}
	created := nodetest.Ask[*kmsg.CreateTopicsResponse](nodetest.Start(t, "num.partitions", "4").Dial(), request).Topics[0]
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
	w := nodetest.Start(t, "delete.topic.enable", "false").Dial()
	tooMany := nodetest.Ask[*kmsg.CreateTopicsResponse](w, nodetest.TopicCreation(7, 6000, "a", "b")).Topics
	nodetest.WantCode(t, tooMany[0].ErrorCode, errcode.PolicyViolation)
	nodetest.WantCode(t, tooMany[1].ErrorCode, errcode.PolicyViolation)

	creation, growth := nodetest.TopicCreation(7, 1, "a"), nodetest.TopicGrowth(3, "a", 2)
	creation.TimeoutMillis, growth.TimeoutMillis = 0, -1
	nodetest.WantCode(t, nodetest.Ask[*kmsg.CreateTopicsResponse](w, creation).Topics[0].ErrorCode, errcode.RequestTimedOut)
	nodetest.WantCode(t, nodetest.Ask[*kmsg.CreateTopicsResponse](w, nodetest.TopicCreation(7, 1, "a")).Topics[0].ErrorCode, errcode.None)
	nodetest.WantCode(t, nodetest.Ask[*kmsg.CreatePartitionsResponse](w, growth).Topics[0].ErrorCode, errcode.RequestTimedOut)

	nodetest.WantCode(t, nodetest.Ask[*kmsg.DeleteTopicsResponse](w, nodetest.TopicDeletion(2, "a")).Topics[0].ErrorCode, errcode.InvalidRequest)
	nodetest.WantCode(t, nodetest.Ask[*kmsg.DeleteTopicsResponse](w, nodetest.TopicDeletion(6, "a")).Topics[0].ErrorCode, errcode.TopicDeletionDisabled)
}

func TestDescribeTopicPartitionsPages(t *testing.T) {
	w := nodetest.Start(t, "max.request.partition.size.limit", "4").Dial()
	nodetest.Ask[*kmsg.CreateTopicsResponse](w, nodetest.TopicCreation(7, 3, "a", "c"))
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
		response := nodetest.Ask[*kmsg.DescribeTopicPartitionsResponse](w, request)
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
	b := nodetest.Start(t)
	lower := &kmsg.UpdateFeaturesRequest{FeatureUpdates: []kmsg.UpdateFeaturesRequestFeatureUpdate{{Feature: "transaction.version", MaxVersionLevel: 1}}}
	nodetest.WantCode(t, nodetest.Ask[*kmsg.UpdateFeaturesResponse](b.Dial(), lower).ErrorCode, errcode.InvalidUpdateVersion)
	lower.Version, lower.FeatureUpdates[0].UpgradeType = 2, 2
	nodetest.WantCode(t, nodetest.Ask[*kmsg.UpdateFeaturesResponse](b.Dial(), lower).ErrorCode, errcode.None)
	b.Restart()
	versions := nodetest.Ask[*kmsg.ApiVersionsResponse](b.Dial(), &kmsg.ApiVersionsRequest{Version: 3, ClientSoftwareName: "a", ClientSoftwareVersion: "1"})
	isLowered := func(f kmsg.ApiVersionsResponseFinalizedFeature) bool {
		return f.Name == "transaction.version" && f.MaxVersionLevel == 1
	}
	if !slices.ContainsFunc(versions.FinalizedFeatures, isLowered) || versions.FinalizedFeaturesEpoch <= 0 || len(versions.SupportedFeatures) != 1 {
		t.Errorf("finalized %+v at %d; supported %+v", versions.FinalizedFeatures, versions.FinalizedFeaturesEpoch, versions.SupportedFeatures)
	}
}

func TestLoneBrokerIsAQuorumOfOne(t *testing.T) {
	w := nodetest.Start(t, "node.id", "7").Dial()
	describe := func(topic string) kmsg.DescribeQuorumResponseTopicPartition {
		return nodetest.Ask[*kmsg.DescribeQuorumResponse](w, &kmsg.DescribeQuorumRequest{Version: 2, Topics: []kmsg.DescribeQuorumRequestTopic{
			{Topic: topic, Partitions: []kmsg.DescribeQuorumRequestTopicPartition{{}}},
		}}).Topics[0].Partitions[0]
	}
	nodetest.WantCode(t, describe("other").ErrorCode, errcode.UnknownTopicOrPartition)
	log := describe("__cluster_metadata")
	if log.LeaderID != 7 || len(log.CurrentVoters) != 1 || log.CurrentVoters[0].LogEndOffset != log.HighWatermark {
		t.Fatalf("%+v", log)
	}
	removal := &kmsg.RemoveRaftVoterRequest{VoterID: 7, VoterDirectoryID: log.CurrentVoters[0].ReplicaDirectoryID}
	nodetest.WantCode(t, nodetest.Ask[*kmsg.RemoveRaftVoterResponse](w, removal).ErrorCode, errcode.InvalidRequest)
	removal.VoterID = 8
	nodetest.WantCode(t, nodetest.Ask[*kmsg.RemoveRaftVoterResponse](w, removal).ErrorCode, errcode.VoterNotFound)
	addition := &kmsg.AddRaftVoterRequest{ClusterID: new("another")}
	nodetest.WantCode(t, nodetest.Ask[*kmsg.AddRaftVoterResponse](w, addition).ErrorCode, errcode.InconsistentClusterID)
}
