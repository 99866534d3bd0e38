package scenarios

import (
	"slices"
	"testing"

	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/minnow/minnow/broker/node/nodetest"
	"github.com/minnow/minnow/protocol/errcode"
)

func TestClientsFindTheVersionsThatTheyRequire(t *testing.T) {
	advertised := map[kmsg.Key]kmsg.ApiVersionsResponseApiKey{}
	for _, api := range nodetest.Ask[*kmsg.ApiVersionsResponse](nodetest.Start(t).Dial(), &kmsg.ApiVersionsRequest{}).ApiKeys {
		advertised[kmsg.Key(api.ApiKey)] = api
	}
	for client, needs := range map[string]map[kmsg.Key][]int16{
		"librdkafka 1.8": {
			kmsg.Produce: {0, 3, 7}, kmsg.Fetch: {4, 10}, kmsg.ListOffsets: {1}, kmsg.FindCoordinator: {0}, kmsg.JoinGroup: {0},
			kmsg.SyncGroup: {0}, kmsg.Heartbeat: {0}, kmsg.LeaveGroup: {0}, kmsg.OffsetFetch: {1}, kmsg.OffsetCommit: {1, 2},
			kmsg.InitProducerID: {0}, kmsg.AddPartitionsToTxn: {0}, kmsg.AddOffsetsToTxn: {0}, kmsg.EndTxn: {0, 1},
		},
		"kafka-go 0.4.47": {
			kmsg.Metadata: {1}, kmsg.JoinGroup: {1}, kmsg.OffsetCommit: {2}, kmsg.CreateTopics: {0}, kmsg.DeleteTopics: {0},
		},
		"sarama 1.40":      {kmsg.OffsetCommit: {1}, kmsg.DescribeConfigs: {0}},
		"kafka-python 2.0": {kmsg.Metadata: {0}, kmsg.Produce: {8}, kmsg.Fetch: {11}},
		"kafkajs": {
			kmsg.Produce: {7}, kmsg.Fetch: {11}, kmsg.Metadata: {6}, kmsg.JoinGroup: {5}, kmsg.OffsetCommit: {5}, kmsg.DeleteTopics: {1}, kmsg.EndTxn: {1},
		},
		// It takes topic ids from Metadata, for every API that goes by them.
		"franz-go": {kmsg.Metadata: {10}, kmsg.Produce: {13}, kmsg.Fetch: {13}, kmsg.OffsetCommit: {10}, kmsg.OffsetFetch: {10}},
	} {
		for key, versions := range needs {
			if api, listed := advertised[key]; !listed || slices.Min(versions) < api.MinVersion || slices.Max(versions) > api.MaxVersion {
				t.Errorf("%s needs %s %v, and finds %+v", client, key.Name(), versions, api)
			}
		}
	}
}

// This is how kafka-python guesses a broker's release.
func TestOldestMetadataIsAnsweredBehindAnUnansweredAPIVersions(t *testing.T) {
	w, versions, metadata := nodetest.Start(t).Dial(), &kmsg.ApiVersionsRequest{}, nodetest.MetadataRequest(0)
	w.Send(versions, metadata)
	nodetest.WantCode(t, nodetest.Answer[*kmsg.ApiVersionsResponse](w, versions).ErrorCode, errcode.None)
	if brokers := nodetest.Answer[*kmsg.MetadataResponse](w, metadata).Brokers; len(brokers) != 1 {
		t.Errorf("got %+v", brokers)
	}
}

func TestNewClusterSteersProducersToTransactionVersion2(t *testing.T) {
	request := &kmsg.ApiVersionsRequest{Version: 4, ClientSoftwareName: "a", ClientSoftwareVersion: "1"}
	versions := nodetest.Ask[*kmsg.ApiVersionsResponse](nodetest.Start(t).Dial(), request)
	steers := slices.ContainsFunc(versions.FinalizedFeatures, func(f kmsg.ApiVersionsResponseFinalizedFeature) bool {
		return f.Name == "transaction.version" && f.MaxVersionLevel == 2
	})
	if !steers || versions.FinalizedFeaturesEpoch < 0 {
		t.Errorf("finalized %+v at %d", versions.FinalizedFeatures, versions.FinalizedFeaturesEpoch)
	}
}
