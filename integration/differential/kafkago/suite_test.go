//go:build soak

package kafkago

import (
	"net"
	"strings"
	"testing"

	"github.com/minnow/minnow/integration/harness"
)

// The suite fixes the broker's address, id and advertised host.
const address = "127.0.0.1:9092"

// Of the tests that need a broker, these are left out:
//
//   - For ACLs: TestClientCreateACLs, TestClientDeleteACLs and TestClientDescribeACLs.
//   - For quotas: TestClientAlterClientQuotas.
//   - For SASL: TestSASL, TestUnsupportedSASLMechanism, TestAlterUserScramCredentials,
//     TestDescribeUserScramCredentials, and one subtest of TestWriter.
//   - Those that fail on Apache Kafka too: TestClientElectLeaders, TestReaderReadCompactedMessage,
//     and the subtests named below.
//   - Those that skip themselves: TestClientAddOffsetsToTxn, TestClientAddPartitionsToTxn,
//     TestClientInitProducerId, TestClientTxnOffsetCommit, TestConsumerGroupWithMissingTopic,
//     TestReadTruncatedMessages and TestConn/nettest.
//
// So are the tests that dial a port in the hope that nothing listens there.
const rootTests = `
	TestBatchDontExpectEOF TestClient TestClientAlterConfigs TestClientApiVersions
	TestClientAlterPartitionReassignments TestClientAlterPartitionReassignmentsMultiTopics
	TestClientCreatePartitions TestClientCreatePartitionsNoAssignments TestClientCreateTopics
	TestClientDeleteGroups TestClientDeleteOffset TestClientDeleteTopics TestClientDescribeConfigs
	TestClientDescribeGroups TestClientFetch TestClientFetchCompressed TestClientFindCoordinator
	TestClientHeartbeat TestClientIncrementalAlterConfigs TestClientJoinGroup TestClientLeaveGroup
	TestClientListGroups TestClientListOffsets TestClientListPartitionReassignments TestClientMetadata
	TestClientOffsetCommit TestClientPipeline TestClientProduce TestClientProduceAndConsume
	TestClientProduceCompressed TestClientProduceEmptyRecords TestClientProduceNilRecords
	TestClientRawProduce TestClientRawProduceCompressed TestClientRawProduceEmptyRecords
	TestClientRawProduceNilRecords TestClientSyncGroup TestCloseLeavesGroup TestConn TestConnCreateTopics
	TestConsumerGroup TestConsumerGroupWithGroupTopicsMultiple TestConsumerGroupWithGroupTopicsSingle
	TestConsumerGroupWithTopic TestDialer TestDialerResolver TestDialerTLS TestOffsetFetchRequestWithNoTopic
	TestOffsetFetchRequestWithOneTopic TestReadPartitionsNoTopic TestReader TestReaderConsumerGroup
	TestReaderOnNonZeroPartition TestReaderTruncatedResponse TestRebalanceTooManyConsumers
	TestWriteV2RecordBatch TestWriter`

func leftOut() []string {
	return []string{
		"TestWriter/SASL",
		"TestConn/nettest",
		// These panic in the suite's own code, on any broker.
		"TestReaderConsumerGroup/(verify_offset_committed|consumer_group_commits_on_close)",
		// Each of two readers must get 12 records, from three partitions of eight.
		"TestReaderConsumerGroup/^consumer_group_rebalance$",
		// These create a deleted topic again by asking for it, and expect to be quicker than the broker.
		"TestConn/test_delete_topics",
		// This one dials port 9999.
		"TestWriter/running_out_of_max_attempts",
	}
}

func TestKafkaGoSuite(t *testing.T) {
	listener, err := net.Listen("tcp", address)
	if err != nil {
		t.Fatalf("kafka-go's tests need %s for their broker; stop what listens there: %v", address, err)
	}
	harness.Must(t, listener.Close())

	properties := harness.SingleNode(t, harness.Properties{
		"advertised.listeners": "PLAINTEXT://localhost:9092",
		"message.max.bytes":    "200000000",
	})
	_, controller, _ := strings.Cut(properties["listeners"], ",")
	properties["listeners"] = "PLAINTEXT://" + address + "," + controller
	harness.StartMinnow(t, properties, "--profile", "kafka")

	const module = "github.com/segmentio/kafka-go"
	for _, suite := range []harness.GoSuite{
		{Package: module, Tests: strings.Fields(rootTests), Without: leftOut()},
		{Package: module + "/compress", Tests: []string{"TestCompressedMessages", "TestMixedCompressedMessages"}},
		{Package: module + "/topics", Tests: []string{"TestListReNil", "TestListRe"}},
	} {
		suite.Parallel, suite.Env = 16, []string{"KAFKA_VERSION=4.4.0", "KAFKA_SKIP_NETTEST=1"}
		suite.Run(t)
	}
}
