package clients

import (
	"fmt"
	"slices"
	"strings"
	"testing"

	"github.com/twmb/franz-go/pkg/kadm"

	"github.com/minnow/minnow/integration/harness"
)

// The Java client speaks version 2 of the transaction protocol, and the others here the first.
func TestTransactionsCommitAbortAndFence(t *testing.T) {
	for _, client := range allClients() {
		if !slices.Contains([]string{"java", "confluent-kafka", "kafkajs", "aiokafka", "sarama"}, client.name) {
			continue
		}
		t.Run(client.name, func(t *testing.T) {
			t.Parallel()
			broker := harness.StartBroker(t, nil)
			topics := []string{client.name + "-orders", client.name + "-payments"}
			for _, topic := range topics {
				broker.CreateTopic(t, topic, 2, nil)
			}
			group := client.name + "-pipeline"

			// The script ends with transactions whose offsets must not replace that of the last commit.
			ends := []string{"commit", "abort", "commit", "fence", "commit", "fence", "abort"}
			wantOutcomes := []string{"committed", "aborted", "committed", "fenced", "committed", "fenced", "aborted"}
			const lastCommit = 4
			var script []transaction
			var all, committed []record
			for i, end := range ends {
				label := fmt.Sprint(i, " ", end)
				records := slices.Concat(sampleRecords(topics[0], label, 10), sampleRecords(topics[1], label, 10))
				script = append(script, transaction{records, position{topics[0], 1, int64(i)}, end})
				if all = append(all, records...); end == "commit" {
					committed = append(committed, records...)
				}
			}

			outcomes := client.driver.(transactor).transact(t, broker.Address, client.name+"-writer", group, script)
			if !slices.Equal(outcomes, wantOutcomes) {
				t.Fatalf("the transactions ended as %q, want %q", outcomes, wantOutcomes)
			}

			if log := broker.Stderr(); strings.Contains(log, "one that the client gave up") {
				t.Errorf("the client's ordinary use of its connections was taken for a late request:\n%s", log)
			}

			broker.Restart()

			offsets, err := broker.Admin(t).FetchOffsets(kadm.RequireStable(harness.Context(t)), group)
			harness.Must(t, err)
			if offset, _ := offsets.Lookup(topics[0], 1); offset.Err != nil || offset.At != lastCommit {
				t.Errorf("the group's offset is %+v, want %d", offset, lastCommit)
			}

			stored := franz{}.records(slices.Concat(broker.ReadCommitted(t, topics[0]), broker.ReadCommitted(t, topics[1])))
			requireContents(t, "committed", stored, committed)
			requireSendOrder(t, stored)
			consumeAndCheck(t, broker, client, subscription{topics: topics, group: client.name + "-strict", readCommitted: true}, stored)

			everything := franz{}.consume(t, broker.Address, subscription{topics: topics, group: client.name + "-lax", count: len(all)})
			requireContents(t, "read_uncommitted", everything, all)
		})
	}
}
