//go:build synctests

package doctor_test

import (
	"fmt"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/twmb/franz-go/pkg/kadm"
	"github.com/twmb/franz-go/pkg/kgo"

	"github.com/minnow/minnow/broker/monitor/monitortest"
	"github.com/minnow/minnow/broker/monitor/report"
)

func TestConsumerBehindAnOpenTransactionIsNamedUntilThatEnds(t *testing.T) {
	trio(t, func(w *testCluster) {
		producer := w.Client("shop", "till", kgo.TransactionalID("till-1"), kgo.TransactionTimeout(5*time.Minute))
		w.Must(producer.BeginTransaction())
		w.Produce(producer, "orders", 1)
		w.Produce(w.Client("shop", "plain"), "orders", 3)
		w.Poll(w.Client("backend", "dirty", kgo.ConsumeTopics("orders")))
		w.Wait(20 * time.Second)
		expectNothing(w, "while nobody waits for the transaction")

		w.Poll(w.Client("backend", "careful", kgo.ConsumeTopics("orders"), kgo.FetchIsolationLevel(kgo.ReadCommitted())))
		w.Wait(20 * time.Second)
		if finding := expect(w, report.OpenTransaction, `"careful" on backend`, "offset 0 of partition 0", "4 records", "5 min"); finding.TransactionalID != "till-1" {
			w.T.Errorf("it blames %q", finding.TransactionalID)
		}
		w.Must(producer.EndTransaction(w.T.Context(), kgo.TryCommit))
		w.Wait(time.Second)
		expectNothing(w, "after the commit")
	}, "minnow.topics=orders:1:3")
}

func TestTopicCreatedByATypoIsNamedUntilItIsResolved(t *testing.T) {
	for name, resolve := range map[string]func(*testCluster){
		"deleted": func(w *testCluster) {
			_, err := w.Admin().DeleteTopic(w.T.Context(), "ordres")
			w.Must(err)
		},
		"corrected": func(w *testCluster) { w.Produce(w.Client("shop", "till"), "orders", 1) },
		"read":      func(w *testCluster) { w.Poll(w.Client("backend", "biller", kgo.ConsumeTopics("ordres"))) },
		"long idle": func(w *testCluster) { w.Wait(10 * time.Minute) },
	} {
		t.Run(name, func(t *testing.T) {
			lone(t, func(w *testCluster) {
				producer := w.Client("shop", "till", kgo.AllowAutoTopicCreation())
				w.Produce(producer, "ordres", 2)
				producer.Close()
				// The same client id on the same machine, but not the one at fault.
				waiting := w.Poll(w.Client("shop", "till", kgo.ConsumeTopics("orders")))
				w.Wait(6 * time.Second)
				expect(w, report.TopicTypo, `"ordres" was created on first use`, `typo for "orders"`, `"till" on shop`, "2 records")
				waiting.Close()
				resolve(w)
				w.Wait(time.Second)
				expectNothing(w, "afterwards")
			}, "minnow.topics=orders")
		})
	}
}

func TestTypoInOneSendOfAWorkingProducerIsNamed(t *testing.T) {
	lone(t, func(w *testCluster) {
		producer := w.Client("shop", "till", kgo.AllowAutoTopicCreation())
		for _, topic := range []string{"orders", "ordres", "orders"} {
			w.Produce(producer, topic, 1)
			w.Wait(2 * time.Second)
		}
		expect(w, report.TopicTypo, `"ordres" was created`)
	}, "minnow.topics=orders")
}

func TestOfTwoCreatedTopicsOnlyTheLaterIsSuspected(t *testing.T) {
	lone(t, func(w *testCluster) {
		w.Poll(w.Client("backend", "biller", kgo.ConsumeTopics("order-events"), kgo.AllowAutoTopicCreation()))
		w.Wait(time.Second)
		w.Produce(w.Client("shop", "till", kgo.AllowAutoTopicCreation()), "order_event", 1)
		w.Produce(w.Client("shop", "till", kgo.AllowAutoTopicCreation()), "Order-Events", 1)
		w.Wait(5 * time.Second)
		expect(w, report.TopicTypo, `"Order-Events" was created`, `typo for "order-events"`)
	})
}

func TestRefusedRecordsAreNamedUntilOneIsTaken(t *testing.T) {
	lone(t, func(w *testCluster) {
		_, err := w.Admin().CreateTopic(w.T.Context(), 1, 1, map[string]*string{"max.message.bytes": new("200")}, "orders")
		w.Must(err)
		producer := w.Client("shop", "till", kgo.ProducerBatchCompression(kgo.NoCompression()))
		if producer.ProduceSync(w.T.Context(), &kgo.Record{Topic: "orders", Value: make([]byte, 300)}).FirstErr() == nil {
			w.T.Fatal("the record was taken")
		}
		w.Wait(5 * time.Second)
		expect(w, report.RefusedRecords, `"orders"`, `"till" on shop`, "MESSAGE_TOO_LARGE", "max.message.bytes")
		w.Produce(producer, "orders", 1)
		expectNothing(w, "once a record has been taken")
	})
}

func TestPartitionOfADeadBrokerIsNamed(t *testing.T) {
	trio(t, func(w *testCluster) {
		w.Must(w.Nodes[2].Close())
		w.Wait(5 * time.Second)
		found := diagnose(w)
		expectTitles(w.T, found, true, `offline_partitions: Topic "orders" has 1 partition without a leader.`, "broker_down: Broker 3 is down.")
		if evidence := found.Findings[0].Evidence; !strings.Contains(evidence, "broker 3") {
			w.T.Errorf("the evidence is %q", evidence)
		}
		if answered := diagnose(w).Brokers; !slices.Equal(answered, []int32{1, 2}) {
			w.T.Errorf("the evidence is that of %v", answered)
		}
	}, "minnow.topics=orders:3:1")
}

func TestBrokerThatTheOthersCannotReachIsNamed(t *testing.T) {
	monitortest.Run(t, 2, []string{"advertised.listeners=PLAINTEXT://nowhere{id}:9092"}, func(w *testCluster) {
		expect(w, report.SilentBroker, "Broker 2", "nowhere2:9092")
	})
}

// Each client here shows some part of a finding's pattern.
func TestHealthyWorkloadYieldsNothing(t *testing.T) {
	trio(t, func(w *testCluster) {
		ctx := w.T.Context()
		producer := w.Client("shop", "kgo", kgo.AllowAutoTopicCreation())
		w.Produce(producer, "orders", 9)
		w.Produce(producer, "archive", 9)

		// One group has read all of a quiet topic, and starts again where it left off.
		archivist := []kgo.Opt{kgo.ConsumerGroup("archivists"), kgo.ConsumeTopics("archive")}
		first := w.Client("backend", "kgo", archivist...)
		for read := 0; read < 9; {
			read += first.PollFetches(ctx).NumRecords()
		}
		w.Must(first.CommitUncommittedOffsets(ctx))
		first.Close()
		w.Poll(w.Client("backend", "kgo", append(archivist, fromEnd())...))
		// Others start at the end of a busy topic and of an empty one, or tail without a group.
		w.Poll(w.Client("backend", "kgo", kgo.ConsumerGroup("live"), kgo.ConsumeTopics("orders"), fromEnd()))
		w.Poll(w.Client("backend", "kgo", kgo.ConsumerGroup("patient"), kgo.ConsumeTopics("empty"), fromEnd(), kgo.ServerSideBalancer()))
		w.Poll(w.Client("laptop", "kgo", kgo.ConsumeTopics("archive"), fromEnd()))
		w.Poll(w.Client("backend", "kgo", kgo.ConsumeTopics("payments"), kgo.FetchIsolationLevel(kgo.ReadCommitted())))

		transactor := w.Client("shop", "kgo", kgo.TransactionalID("payments"))
		tools := w.Client("monitor", "kgo", kgo.MetadataMinAge(10*time.Millisecond))
		watcher := kadm.NewClient(w.Client("sidecar", "kgo", kgo.MetadataMinAge(10*time.Millisecond)))
		for second := range 25 {
			if second%8 == 1 { // Members come and go.
				member := w.Poll(w.Client("annex", "kgo", kgo.ConsumerGroup("live"), kgo.ConsumeTopics("orders")))
				time.AfterFunc(6*time.Second, member.Close)
			}
			w.Must(transactor.BeginTransaction())
			w.Produce(transactor, "payments", 3)
			w.Produce(producer, "orders", 6)
			w.Produce(producer, fmt.Sprint("orders-", second%3), 1)
			w.Produce(producer, "order", 1)

			w.Must(tools.Ping(ctx))
			_, err := kadm.NewClient(tools).Lag(ctx)
			w.Must(err)
			_, err = kadm.NewClient(tools).FetchOffsetsForTopics(ctx, "live", "orders", "archive")
			w.Must(err)
			_, err = watcher.ListTopics(ctx, "orders")
			w.Must(err)

			w.Wait(time.Second)
			expectNothing(w, fmt.Sprintf("after %d s", second+1))
			w.Must(transactor.EndTransaction(ctx, second%4 != 0))
		}
	}, "minnow.topics=orders:3:3,archive:3:3,empty:1:3,payments:3:3")
}
