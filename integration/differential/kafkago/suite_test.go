//go:build soak

package kafkago

import (
	"errors"
	"net"
	"strings"
	"testing"

	"github.com/twmb/franz-go/pkg/kadm"

	"github.com/minnow/minnow/integration/harness"
)

// The suite fixes the broker's addresses, id and advertised host.
const (
	address     = "127.0.0.1:9092"
	saslAddress = "127.0.0.1:9093"
)

// Of the tests that need a broker, these are left out:
//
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
	TestWriteV2RecordBatch TestWriter
	TestClientCreateACLs TestClientDeleteACLs TestClientDescribeACLs TestClientAlterClientQuotas
	TestAlterUserScramCredentials TestDescribeUserScramCredentials TestUnsupportedSASLMechanism`

func leftOut() []string {
	return []string{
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
	for _, fixed := range []string{address, saslAddress} {
		listener, err := net.Listen("tcp", fixed)
		if err != nil {
			t.Fatalf("kafka-go's tests need %s for their broker; stop what listens there: %v", fixed, err)
		}
		harness.Must(t, listener.Close())
	}

	const security = "org.apache.kafka.common.security."
	properties := harness.SingleNode(t, harness.Properties{
		"advertised.listeners":           "PLAINTEXT://localhost:9092,SASL://localhost:9093",
		"listener.security.protocol.map": "PLAINTEXT:PLAINTEXT,SASL:SASL_PLAINTEXT,CONTROLLER:PLAINTEXT",
		"message.max.bytes":              "200000000",
		"authorizer.class.name":          "org.apache.kafka.metadata.authorizer.StandardAuthorizer",
		"allow.everyone.if.no.acl.found": "true",
		"sasl.enabled.mechanisms":        "PLAIN,SCRAM-SHA-256,SCRAM-SHA-512",

		"listener.name.sasl.plain.sasl.jaas.config":         security + `plain.PlainLoginModule required user_adminplain="admin-secret";`,
		"listener.name.sasl.scram-sha-256.sasl.jaas.config": security + "scram.ScramLoginModule required;",
		"listener.name.sasl.scram-sha-512.sasl.jaas.config": security + "scram.ScramLoginModule required;",
	})
	_, controller, _ := strings.Cut(properties["listeners"], ",")
	properties["listeners"] = "PLAINTEXT://" + address + ",SASL://" + saslAddress + "," + controller
	broker := harness.StartMinnow(t, properties, "--profile", "kafka")
	altered, err := broker.Admin(t).AlterUserSCRAMs(harness.Context(t), nil, []kadm.UpsertSCRAM{
		{User: "adminscram256", Password: "admin-secret-256", Mechanism: kadm.ScramSha256, Iterations: 4096},
		{User: "adminscram512", Password: "admin-secret-512", Mechanism: kadm.ScramSha512, Iterations: 4096},
	})
	harness.Must(t, errors.Join(err, altered.Error()))

	const module = "github.com/segmentio/kafka-go"
	for _, suite := range []harness.GoSuite{
		{Package: module, Tests: strings.Fields(rootTests), Without: leftOut()},
		{Package: module + "/sasl", Tests: []string{"TestSASL"}},
		{Package: module + "/compress", Tests: []string{"TestCompressedMessages", "TestMixedCompressedMessages"}},
		{Package: module + "/topics", Tests: []string{"TestListReNil", "TestListRe"}},
	} {
		suite.Parallel, suite.Env = 16, []string{"KAFKA_VERSION=4.4.0", "KAFKA_SKIP_NETTEST=1"}
		suite.Run(t)
	}
}
