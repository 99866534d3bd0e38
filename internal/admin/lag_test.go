//go:build synctests

package admin_test

import (
	"fmt"
	"testing"
	"time"

	"github.com/twmb/franz-go/pkg/kadm"
	"github.com/twmb/franz-go/pkg/kgo"
	"github.com/twmb/franz-go/pkg/kmsg"
	"github.com/twmb/franz-go/pkg/kversion"
	"github.com/twmb/franz-go/pkg/sasl/plain"

	"github.com/minnow/minnow/broker/monitor/monitortest"
)

func figure(value *int64, atMost bool) string {
	switch {
	case value == nil:
		return "unknown"
	case atMost:
		return fmt.Sprint("at most ", *value)
	}
	return fmt.Sprint(*value)
}

func expectRecords(w *monitortest.Cluster, topic, want string, options ...kgo.Opt) {
	w.T.Helper()
	client := w.Operator(options...)
	defer client.Close()
	described, err := client.DescribeTopic(w.T.Context(), topic)
	w.Must(err)
	if got := figure(described.Records, described.RecordsAtMost); got != want {
		w.T.Errorf("%s has %s records, want %s", topic, got, want)
	}
}

// expectLag takes the group's lag, followed by that in each topic.
func expectLag(w *monitortest.Cluster, group, want string) {
	w.T.Helper()
	client := w.Operator()
	defer client.Close()
	described, err := client.DescribeGroup(w.T.Context(), group)
	w.Must(err)
	got := figure(described.Lag, described.LagAtMost)
	for _, topic := range described.TopicLags {
		got += fmt.Sprintf(", %s %s", topic.Topic, figure(topic.Lag, topic.LagAtMost))
	}
	if got != want {
		w.T.Errorf("the lag of %s is %q, want %q", group, got, want)
	}
}

func offsetsIn(topic string, offsets ...int64) (all kadm.Offsets) {
	for partition, offset := range offsets {
		all.AddOffset(topic, int32(partition), offset, -1)
	}
	return all
}

func TestLagCoversPartitionsWithoutACommitAndNotDeletedRecords(t *testing.T) {
	monitortest.Run(t, 3, []string{"minnow.topics=orders:3:1,logs:1:3"}, func(w *monitortest.Cluster) {
		operator, producer := w.Admin(), w.Client("shop", "till", kgo.RecordPartitioner(kgo.RoundRobinPartitioner()))
		w.Produce(producer, "orders", 600)
		w.Produce(producer, "logs", 1000)
		w.Must(operator.CommitAllOffsets(w.T.Context(), "billing", offsetsIn("orders", 200)))
		expectLag(w, "billing", "at most 400, orders at most 400")

		w.Must(operator.CommitAllOffsets(w.T.Context(), "billing", offsetsIn("orders", 200, 150, 200)))
		w.Must(operator.CommitAllOffsets(w.T.Context(), "billing", offsetsIn("logs", 10)))
		_, err := operator.DeleteRecords(w.T.Context(), offsetsIn("logs", 900))
		w.Must(err)
		expectLag(w, "billing", "150, logs 100, orders 50")

		w.Must(w.Nodes[2].Close())
		w.Wait(15 * time.Second)
		expectLag(w, "billing", "unknown, logs 100, orders unknown")
		expectRecords(w, "orders", "unknown")
	})
}

func TestRecordsLeavesOutMarkersAndAbortedRecords(t *testing.T) {
	monitortest.Run(t, 1, []string{"minnow.topics=orders"}, func(w *monitortest.Cluster) {
		producer := w.Client("shop", "till", kgo.TransactionalID("till"))
		for i := range 60 {
			w.Must(producer.BeginTransaction())
			w.Produce(producer, "orders", 3)
			w.Must(producer.EndTransaction(w.T.Context(), i%3 != 0))
		}
		w.Wait(time.Second)
		expectRecords(w, "orders", "120")

		// Without tagged fields Minnow gives only offsets, as other brokers do.
		versions := kversion.Stable()
		versions.SetMaxKeyVersion(kmsg.OffsetForLeaderEpoch.Int16(), 3)
		expectRecords(w, "orders", "at most 240", kgo.MaxVersions(versions))

		w.Must(producer.BeginTransaction())
		w.Produce(producer, "orders", 5)
		expectRecords(w, "orders", "at most 125")
	})
}

func TestTheMembersOfAGroupThatCannotBeDescribedAreUnknown(t *testing.T) {
	settings := []string{
		"minnow.topics=orders", "listeners=SASL_PLAINTEXT://node1:9092", "sasl.enabled.mechanisms=PLAIN", "super.users=User:admin",
		`listener.name.sasl_plaintext.plain.sasl.jaas.config=PlainLoginModule required user_admin="secret" user_alice="secret";`,
		"authorizer.class.name=org.apache.kafka.metadata.authorizer.StandardAuthorizer",
	}
	as := func(user string) kgo.Opt { return kgo.SASL(plain.Auth{User: user, Pass: "secret"}.AsMechanism()) }
	monitortest.Run(t, 1, settings, func(w *monitortest.Cluster) {
		w.Login = []kgo.Opt{as("admin")}
		// DESCRIBE on the cluster lists every group, and describes none.
		_, err := w.Admin().CreateACLs(w.T.Context(), kadm.NewACLs().Clusters().Operations(kadm.OpDescribe).Allow("User:alice").AllowHosts("*").ResourcePatternType(kadm.ACLPatternLiteral))
		w.Must(err)
		w.Poll(w.Client("backend", "biller", as("admin"), kgo.ConsumerGroup("billing"), kgo.ConsumeTopics("orders")))
		w.Wait(10 * time.Second)
		for user, want := range map[string]string{"admin": "1", "alice": "unknown"} {
			client := w.Operator(as(user))
			groups, err := client.Groups(w.T.Context())
			client.Close()
			if w.Must(err); figure(groups[0].MemberCount, false) != want {
				w.T.Errorf("%s should see %s members in %s", user, want, monitortest.JSON(groups))
			}
		}
	})
}
