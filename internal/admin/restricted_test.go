//go:build synctests

package admin_test

import (
	"errors"
	"strings"
	"testing"
	"time"

	"github.com/twmb/franz-go/pkg/kadm"
	"github.com/twmb/franz-go/pkg/kgo"
	"github.com/twmb/franz-go/pkg/sasl/plain"

	"github.com/minnow/minnow/broker/monitor/monitortest"
	"github.com/minnow/minnow/internal/admin"
)

func loginAs(user string) kgo.Opt {
	return kgo.SASL(plain.Auth{User: user, Pass: "secret"}.AsMechanism())
}

// withRestrictedUser runs a test with the client of a user who may describe every group and
// transactional id, and the topic "orders", but not the topic "salaries".
func withRestrictedUser(t *testing.T, size int, test func(*monitortest.Cluster, *admin.Client)) {
	t.Helper()
	listeners := "listeners=SASL_PLAINTEXT://node{id}:9092"
	if size > 1 {
		listeners += ",PLAINTEXT://node{id}:9094,CONTROLLER://node{id}:9093"
	}
	settings := []string{
		listeners, "minnow.topics=orders:1:1,salaries:1:1", "sasl.enabled.mechanisms=PLAIN", "super.users=User:admin;User:ANONYMOUS",
		`listener.name.sasl_plaintext.plain.sasl.jaas.config=PlainLoginModule required user_admin="secret" user_alice="secret";`,
		"authorizer.class.name=org.apache.kafka.metadata.authorizer.StandardAuthorizer",
		"offsets.topic.replication.factor=1", "transaction.state.log.replication.factor=1", "transaction.state.log.min.isr=1",
	}
	monitortest.Run(t, size, settings, func(w *monitortest.Cluster) {
		w.Login = []kgo.Opt{loginAs("admin")}
		_, err := w.Admin().CreateACLs(w.T.Context(), kadm.NewACLs().Topics("orders").Groups("*").TransactionalIDs("*").
			Operations(kadm.OpDescribe).Allow("User:alice").AllowHosts("*").ResourcePatternType(kadm.ACLPatternLiteral))
		w.Must(err)
		w.Wait(time.Second)
		alice := w.Operator(loginAs("alice"))
		defer alice.Close()
		test(w, alice)
	})
}

func TestLagWithoutHiddenTopicsIsALowerBound(t *testing.T) {
	withRestrictedUser(t, 1, func(w *monitortest.Cluster, alice *admin.Client) {
		ctx, producer := w.T.Context(), w.Client("shop", "till", w.Login...)
		w.Produce(producer, "orders", 300)
		w.Produce(producer, "salaries", 90)
		for _, group := range []string{"idle", "running", "visible", "uncommitted"} {
			if group != "uncommitted" {
				w.Must(w.Admin().CommitAllOffsets(ctx, group, offsetsIn("orders", 0)))
			}
			if group == "running" || group == "uncommitted" {
				w.Poll(w.Client("backend", group, loginAs("admin"), kgo.ConsumerGroup(group), kgo.ConsumeTopics("orders", "salaries"), kgo.DisableAutoCommit()))
			}
		}
		w.Must(w.Admin().CommitAllOffsets(ctx, "idle", offsetsIn("salaries", 0)))
		w.Poll(w.Client("backend", "sharing", loginAs("admin"), kgo.ShareGroup("sharing"), kgo.ConsumeTopics("salaries")))
		w.Wait(20 * time.Second)

		expect := func(client *admin.Client, want map[string]string) {
			groups, err := client.Groups(ctx)
			w.Must(err)
			for _, listed := range groups {
				described, err := client.DescribeGroup(ctx, listed.Name)
				w.Must(err)
				if client == alice && strings.Contains(monitortest.JSON(described), "salaries") {
					w.T.Errorf("a hidden topic is named in %s", monitortest.JSON(described))
				}
				for _, group := range []admin.Group{listed, described.Group} {
					got := figure(group.Lag, group.LagAtMost)
					if group.LagAtLeast {
						got = "at least " + got
					}
					if got != want[group.Name] {
						w.T.Errorf("the lag of %s is %s, want %s", group.Name, got, want[group.Name])
					}
				}
			}
			if len(groups) != len(want) {
				w.T.Errorf("the groups are %s", monitortest.JSON(groups))
			}
		}
		expect(alice, map[string]string{"idle": "at least 300", "running": "at least 300", "visible": "300", "uncommitted": "at least 0", "sharing": "at least 0"})
		operator := w.Operator(w.Login...)
		defer operator.Close()
		expect(operator, map[string]string{"idle": "390", "running": "at most 390", "visible": "300", "uncommitted": "at most 390", "sharing": "0"})
	})
}

func TestARestrictedUserIsToldOfACoordinatorThatIsDown(t *testing.T) {
	withRestrictedUser(t, 3, func(w *monitortest.Cluster, alice *admin.Client) {
		ctx, names := w.T.Context(), []string{"a", "b", "c"} // One falls into each partition.
		for _, name := range names {
			w.Must(w.Admin().CommitAllOffsets(ctx, name, offsetsIn("orders", 0)))
			_, _, err := w.Client("shop", "till", loginAs("admin"), kgo.TransactionalID(name)).ProducerID(ctx)
			w.Must(err)
		}
		if alice.GroupsMayBeMissing(ctx) || alice.TransactionsMayBeMissing(ctx) {
			w.T.Error("a list of a healthy cluster is incomplete")
		}
		w.Must(w.Nodes[2].Close())
		w.Wait(15 * time.Second)
		if !alice.GroupsMayBeMissing(ctx) || !alice.TransactionsMayBeMissing(ctx) {
			w.T.Error("a list that lacks a coordinator is complete")
		}
		var kinds []admin.Kind
		for _, name := range names {
			if _, err := alice.DescribeGroup(ctx, name); err != nil {
				kinds = append(kinds, admin.KindOf(err))
			}
		}
		if len(kinds) != 1 || kinds[0] != admin.Unavailable {
			w.T.Errorf("the errors are %v", kinds)
		}
	})
}

func TestOptionalLookupsCauseNoDenials(t *testing.T) {
	withRestrictedUser(t, 1, func(w *monitortest.Cluster, alice *admin.Client) {
		ctx := w.T.Context()
		w.Poll(w.Client("backend", "biller", loginAs("admin"), kgo.ConsumerGroup("billing"), kgo.ConsumeTopics("orders", "salaries")))
		w.Wait(10 * time.Second)
		_, clusterErr := alice.Cluster(ctx)
		health, healthErr := alice.Health(ctx)
		_, topicsErr := alice.Topics(ctx)
		_, topicErr := alice.DescribeTopic(ctx, "orders")
		_, groupsErr := alice.Groups(ctx)
		_, transactionsErr := alice.Transactions(ctx)
		w.Must(errors.Join(clusterErr, healthErr, topicsErr, topicErr, groupsErr, transactionsErr))
		denials := &w.Nodes[0].Recorder().Denials
		if denials.Load() != 0 || !health.Partial {
			w.T.Errorf("%d denials, and health is %+v", denials.Load(), health)
		}
		if _, err := alice.TopicConfigs(ctx, "orders"); admin.KindOf(err) != admin.Denied || denials.Load() != 1 {
			w.T.Errorf("what the user asked for gave %v and %d denials", err, denials.Load())
		}
	})
}
