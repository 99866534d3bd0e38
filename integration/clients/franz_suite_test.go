package clients

import (
	"strconv"
	"testing"

	"github.com/minnow/minnow/integration/harness"
)

// Of franz-go's tests that need a broker, these are left out:
//
//   - For the consumer group protocol of KIP-848, which Minnow does not serve: Test848RegexBrokerResolves, and the
//     subtests named 848 of TestGroupSimple, TestGroupETL and TestTxnEtl.
//   - For share groups: TestShareGroup, TestShareGroupETL, TestShareGroupAckOnClose, TestShareGroupOffsetsAdmin and
//     TestConsumeRegexShareSkipsInternal.
//   - For SASL: TestSCRAMAuth, TestSCRAMAuthBadCredentials and TestOAuthAuth.
//   - TestIssueProduceBrokerTooOldFailsRecords, which skips on Apache Kafka too, since both advertise Produce v2.
func TestFranzGoSuite(t *testing.T) {
	for _, part := range []struct {
		name           string
		tests, without []string
	}{
		{"basics", []string{
			"TestAddRemovePartitions",
			"TestClient_Produce",
			"TestClient_ProduceLargeMessages",
			"TestConsumeMaxDecompressBatchBytes",
			"TestConsumeRegex",
			"TestConsumeTopicRetrieval",
			"TestConsumeTopicRetrieval_Many",
			"TestDirectPartitionPurge",
			"TestGroupSimple",
			"TestHookPollStart",
			"TestIssue325",
			"TestIssue337",
			"TestIssue434",
			"TestIssue523",
			"TestIssue648",
			"TestIssue769",
			"TestIssue810",
			"TestIssue831",
			"TestIssue865",
			"TestIssue1034",
			"TestIssueFetchLargerThanBrokerMaxReadBytes",
			"TestIssueProduceSyncManualPartitionNegativeDoesNotPanic",
			"TestPauseIssue489",
			"TestPauseIssueOct2023",
			"TestPing",
			"TestPooling",
			"TestUnknownGroupOffsetFetchPinned",
		}, []string{"TestGroupSimple/^848$"}},
		{"groups", []string{"TestGroupETL"}, []string{"TestGroupETL//^848$"}},
		{"transactions", []string{"TestTxnEtl"}, []string{"TestTxnEtl//^848$"}},
	} {
		t.Run(part.name, func(t *testing.T) {
			broker := harness.StartBroker(t, nil)
			harness.GoSuite{
				Package: "github.com/twmb/franz-go/pkg/kgo",
				Tests:   part.tests,
				Without: part.without,
				Env: []string{
					"KGO_SEEDS=" + broker.Address,
					"KGO_TEST_RF=1",
					"KGO_TEST_RECORDS=" + strconv.Itoa(harness.Size(50_000, 500_000)),
					"KGO_LOG_LEVEL=none",
				},
			}.Run(t)
		})
	}
}
