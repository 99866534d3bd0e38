package exactlyonce

import (
	"strconv"
	"testing"

	"github.com/twmb/franz-go/pkg/kgo"

	"github.com/minnow/minnow/integration/harness"
)

// Kafka's TransactionalMessageCopier aborts transactions at random, is killed in each round, and in every other round
// loses its broker too.
func TestCopierKilledAgainAndAgainCopiesExactly(t *testing.T) {
	const recordsPerRound = 400
	for name, flags := range map[string][]string{
		// This one waits for stable offsets before it fences its forerunner, so only a timeout ends that one's transaction.
		"assigned":   {"--transaction-timeout", "5000"},
		"subscribed": {"--group-mode", "--use-group-metadata"},
	} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			broker := harness.StartBroker(t, harness.Properties{"transaction.abort.timed.out.transaction.cleanup.interval.ms": "500"})
			broker.CreateTopic(t, "original", 1, nil)
			broker.CreateTopic(t, "copy", 1, nil)
			producer, output := broker.Client(t), follow(t, broker, "copy")
			startCopier := func() *harness.Process {
				return harness.Start(t, harness.Tool(t, "transactional-message-copier", append([]string{
					"--broker-list", broker.Address, "--input-topic", "original", "--input-partition", "0", "--output-topic", "copy",
					"--consumer-group", "copier", "--transactional-id", "copier", "--transaction-size", "20", "--enable-random-aborts",
				}, flags...)...))
			}

			total := 0
			for round := range harness.Size(4, 40) {
				var records []*kgo.Record
				for range recordsPerRound {
					records = append(records, &kgo.Record{Topic: "original", Value: []byte(strconv.Itoa(total))})
					total++
				}
				harness.Must(t, producer.ProduceSync(harness.Context(t), records...).FirstErr())

				copier := startCopier()
				output.await(copier, output.count()+1)
				if round%2 == 1 {
					broker.Restart()
					output.await(copier, min(total, output.count()+1))
				}
				copier.Kill()
			}
			last := startCopier()
			output.await(last, total)
			last.Kill()

			requireCounting(t, "as followed", valuesOf(output.records), 0)
			final := broker.ReadCommitted(t, "copy")
			requireCounting(t, "in the end", valuesOf(final), 0)
			if len(final) != total {
				t.Errorf("the copy has %d records, want %d", len(final), total)
			}
		})
	}
}
