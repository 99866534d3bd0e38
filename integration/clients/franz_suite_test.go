package clients

import (
	"strconv"
	"testing"

	"github.com/minnow/minnow/integration/harness"
)

// This runs all of franz-go's tests that need a broker, but for those of SASL, which package security runs, and for
// TestIssueProduceBrokerTooOldFailsRecords. That one skips on Apache Kafka too, since both advertise Produce v2.
func TestFranzGoSuite(t *testing.T) {
	runFranzGoSuite(t, func(t *testing.T, settings harness.Properties) harness.Endpoint {
		return harness.StartBroker(t, settings).Endpoint
	})
}

func runFranzGoSuite(t *testing.T, start func(*testing.T, harness.Properties) harness.Endpoint) {
	t.Helper()
	for _, part := range []struct {
		name  string
		tests []string
	}{
		{"basics", []string{
			"Test848RegexBrokerResolves",
			"TestAddRemovePartitions",
			"TestClient_Produce",
			"TestClient_ProduceLargeMessages",
			"TestConsumeMaxDecompressBatchBytes",
			"TestConsumeRegex",
			"TestConsumeRegexShareSkipsInternal",
			"TestConsumeTopicRetrieval",
			"TestConsumeTopicRetrieval_Many",
			"TestDirectPartitionPurge",
			"TestGroupSimple",
			"TestHookPollStart",
			"TestIssue1034",
			"TestIssue325",
			"TestIssue337",
			"TestIssue434",
			"TestIssue523",
			"TestIssue648",
			"TestIssue769",
			"TestIssue810",
			"TestIssue831",
			"TestIssue865",
			"TestIssueFetchLargerThanBrokerMaxReadBytes",
			"TestIssueProduceSyncManualPartitionNegativeDoesNotPanic",
			"TestPauseIssue489",
			"TestPauseIssueOct2023",
			"TestPing",
			"TestPooling",
			"TestShareGroup",
			"TestShareGroupAckOnClose",
			"TestShareGroupOffsetsAdmin",
			"TestUnknownGroupOffsetFetchPinned",
		}},
		{"groups", []string{"TestGroupETL"}},
		{"transactions", []string{"TestTxnEtl"}},
		{"shares", []string{"TestShareGroupETL"}},
	} {
		t.Run(part.name, func(t *testing.T) {
			endpoint := start(t, harness.Properties{"group.share.delivery.count.limit": "10"})
			harness.GoSuite{
				Package: "github.com/twmb/franz-go/pkg/kgo",
				Tests:   part.tests,
				// Most of these tests spend their time waiting.
				Parallel: 6,
				Env: []string{
					"KGO_SEEDS=" + endpoint.Address,
					"KGO_TEST_RF=" + strconv.Itoa(int(endpoint.Replicas)),
					"KGO_TEST_RECORDS=" + harness.Size("10000", "50000"),
					"KGO_LOG_LEVEL=none",
				},
			}.Run(t)
		})
	}
}
