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

		"producer.id.expiration.check.interval.ms":                    "300",
		"transaction.abort.timed.out.transaction.cleanup.interval.ms": "300",
	}
}

func TestRepliesAreKafkas(t *testing.T) {
	j := newJudge(t, properties())
	t.Run("scenarios", func(t *testing.T) {
		j.hear(t, slices.Concat(
			versionScenarios(), metadataScenarios(), topicScenarios(), produceScenarios(), fetchScenarios(),
			offsetScenarios(), groupScenarios(), commitScenarios(), configScenarios(), adminScenarios(),
			transactionScenarios(), transactionStateScenarios(), toolScenarios(), randomScenarios(), slowScenarios(),
		))
	})
	t.Logf("compared %d replies", j.steps)
}
