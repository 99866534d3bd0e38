package differential

import (
	"flag"
	"os"
	"slices"
	"testing"

	"github.com/minnow/minnow/integration/harness"
)

func TestMain(m *testing.M) {
	// Scenarios mostly wait for a broker, so more of them than cores run at once.
	_ = flag.Set("test.parallel", "8")
	os.Exit(m.Run())
}

// properties keep the internal topics small, and make background work prompt.
func properties() harness.Properties {
	return harness.Properties{
		"offsets.topic.num.partitions":         "3",
		"transaction.state.log.num.partitions": "3",
		"group.initial.rebalance.delay.ms":     "0",
		"group.min.session.timeout.ms":         "100",
		"controller.quorum.append.linger.ms":   "0",
		"group.max.size":                       "4",
		"log.initial.task.delay.ms":            "0",
		"log.retention.check.interval.ms":      "300",
		"log.cleaner.backoff.ms":               "300",

		// Members of the newer protocols get their assignments at once, and do not time out.
		"group.consumer.assignment.interval.ms":        "0",
		"group.consumer.session.timeout.ms":            "600000",
		"group.consumer.max.session.timeout.ms":        "600000",
		"group.consumer.max.size":                      "4",
		"group.share.assignment.interval.ms":           "0",
		"group.share.session.timeout.ms":               "600000",
		"group.share.max.session.timeout.ms":           "600000",
		"share.coordinator.state.topic.num.partitions": "3",

		"producer.id.expiration.check.interval.ms":                    "300",
		"transaction.abort.timed.out.transaction.cleanup.interval.ms": "300",
	}
}

func TestRepliesAreKafkas(t *testing.T) {
	pair := singleNodes(t, properties(), os.Getenv("MINNOW_TEST_KAFKA"))
	if pair.minnow != pair.kafka {
		t.Run("page", func(t *testing.T) { checkCompatibilityPage(t, pair) })
	}
	t.Run("scenarios", func(t *testing.T) {
		pair.runScenarios(t, slices.Concat(
			versionScenarios(), metadataScenarios(), topicScenarios(), produceScenarios(), fetchScenarios(),
			offsetScenarios(), groupScenarios(), commitScenarios(), configScenarios(), adminScenarios(),
			transactionScenarios(), transactionStateScenarios(), consumerScenarios(), shareScenarios(), clusterScenarios(), credentialScenarios(),
			toolScenarios(), randomScenarios(), slowScenarios(),
		))
	})
	t.Logf("compared %d replies", pair.steps)
	if playedAll := pair.steps > 0 && pair.unplayed == 0; playedAll && pair.minnow != pair.kafka {
		checkCoverage(t, pair)
	}
}
