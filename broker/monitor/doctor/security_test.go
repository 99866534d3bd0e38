//go:build synctests

package doctor_test

import (
	"errors"
	"strings"
	"testing"
	"time"

	"github.com/twmb/franz-go/pkg/kadm"
	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kgo"
	"github.com/twmb/franz-go/pkg/sasl/plain"
	"github.com/twmb/franz-go/pkg/sasl/scram"

	"github.com/minnow/minnow/broker/monitor/monitortest"
	"github.com/minnow/minnow/broker/monitor/report"
	"github.com/minnow/minnow/internal/admin"
	"github.com/minnow/minnow/protocol"
)

func as(user, password string) kgo.Opt {
	return kgo.SASL(plain.Auth{User: user, Pass: password}.AsMechanism())
}

func secured(t *testing.T, test func(*testCluster)) {
	lone(t, func(w *testCluster) {
		w.Login = []kgo.Opt{as("admin", "root")}
		test(w)
	}, "listeners=SASL_PLAINTEXT://node1:9092", "sasl.enabled.mechanisms=PLAIN", "minnow.topics=orders", "super.users=User:admin",
		`listener.name.sasl_plaintext.plain.sasl.jaas.config=PlainLoginModule required user_admin="root" user_alice="wonder";`,
		"authorizer.class.name=org.apache.kafka.metadata.authorizer.StandardAuthorizer")
}

func allow(w *testCluster, builder *kadm.ACLBuilder) {
	_, err := w.Admin().CreateACLs(w.T.Context(), builder.Allow("User:alice").AllowHosts("*").ResourcePatternType(kadm.ACLPatternLiteral))
	w.Must(err)
}

func TestDenialIsNamedUntilAnACLAllowsIt(t *testing.T) {
	secured(t, func(w *testCluster) {
		allow(w, kadm.NewACLs().Topics("orders").Operations(kadm.OpDescribe))
		producer := w.Client("shop", "till", as("alice", "wonder"), kgo.DisableIdempotentWrite())
		if err := producer.ProduceSync(w.T.Context(), &kgo.Record{Topic: "orders"}).FirstErr(); !errors.Is(err, kerr.TopicAuthorizationFailed) {
			w.T.Fatal(err)
		}
		finding := expect(w, report.AccessDenied, `"User:alice" on shop was denied WRITE on topic "orders"`, "--operation write --topic orders")
		if finding.Principal != "User:alice" || finding.Topic != "orders" {
			w.T.Errorf("it is about %q and %q", finding.Principal, finding.Topic)
		}
		allow(w, kadm.NewACLs().Topics("orders").Operations(kadm.OpWrite))
		expectNothing(w, "with the ACL")
	})
}

func TestListingThatIsMerelyFilteredIsNoDenial(t *testing.T) {
	secured(t, func(w *testCluster) {
		alice := kadm.NewClient(w.Client("shop", "till", as("alice", "wonder")))
		_, err := alice.ListTopics(w.T.Context())
		w.Must(err)
		_, err = alice.ListGroups(w.T.Context())
		w.Must(err)
		expectNothing(w, "after listings")
	})
}

func TestReportsNeedDescribeOnTheCluster(t *testing.T) {
	secured(t, func(w *testCluster) {
		alice := w.Operator(as("alice", "wonder"))
		defer alice.Close()
		for _, name := range []string{report.FindingsName, report.ClientsName, "evidence", "unknown"} {
			if answers, err := alice.Reports(w.T.Context(), name); !errors.Is(err, kerr.ClusterAuthorizationFailed) {
				w.T.Errorf("asking for %s gave %v and %v", name, answers, err)
			}
		}
		allow(w, kadm.NewACLs().Clusters().Operations(kadm.OpDescribe))
		_, err := alice.Doctor(w.T.Context())
		w.Must(err)
	})
}

func TestWrongPasswordIsNamedUntilThatClientLogsIn(t *testing.T) {
	secured(t, func(w *testCluster) {
		if w.Client("shop", "till", as("alice", "hunter2")).Ping(w.T.Context()) == nil {
			w.T.Fatal("the login succeeded")
		}
		w.Produce(w.Client("shop", "till", as("admin", "root")), "orders", 1)
		finding := expect(w, report.LoginFailed, `"till" on shop failed to log in as "User:alice"`, "password")
		if strings.Contains(monitortest.JSON(finding), "hunter2") {
			w.T.Error("the finding has the password")
		}
		w.Must(w.Client("shop", "till", as("alice", "wonder")).Ping(w.T.Context()))
		expectNothing(w, "after a good login")
	})
}

func TestClientWithoutCredentialsIsNamedUntilItWorks(t *testing.T) {
	secured(t, func(w *testCluster) {
		if w.Client("shop", "till").Ping(w.T.Context()) == nil {
			w.T.Fatal("no login was needed")
		}
		w.Wait(time.Second)
		expect(w, report.LoginFailed, "without logging in", "security.protocol")
		w.Produce(w.Client("shop", "till", as("admin", "root")), "orders", 1)
		expectNothing(w, "once the client works")
	})
}

func TestRefusedMechanismIsNamedUnlessTheClientFindsAnother(t *testing.T) {
	secured(t, func(w *testCluster) {
		lacking, offered := scram.Auth{User: "alice", Pass: "wonder"}.AsSha256Mechanism(), plain.Auth{User: "alice", Pass: "wonder"}.AsMechanism()
		if w.Client("shop", "till", kgo.SASL(lacking)).Ping(w.T.Context()) == nil {
			w.T.Fatal("the login succeeded")
		}
		w.Wait(time.Second)
		expect(w, report.LoginFailed, `"SCRAM-SHA-256", which is not enabled`)
		w.Must(w.Client("shop", "till", kgo.SASL(lacking, offered)).Ping(w.T.Context()))
		w.Wait(time.Second)
		expectNothing(w, "after a login by the second mechanism")
	})
}

func TestChecksOfThePortAreNoFailedLogins(t *testing.T) {
	secured(t, func(w *testCluster) {
		for _, heldFor := range []time.Duration{0, 2 * time.Minute} {
			socket, err := w.Machine("monitor").Dial(w.T.Context(), "tcp", "node1:9092")
			w.Must(err)
			w.Wait(heldFor)
			_ = socket.Close()
		}
		expectNothing(w, "after checks of the port")
	})
}

func TestWhatMinnowsToolsMayNotSeeIsNoClientError(t *testing.T) {
	secured(t, func(w *testCluster) {
		allow(w, kadm.NewACLs().Topics("orders").Operations(kadm.OpRead))
		for _, id := range []string{protocol.HTTPClientID, protocol.CommandClientID} {
			client := w.Operator(as("alice", "wonder"), kgo.ClientID(id))
			_, clusterErr := client.Cluster(w.T.Context())
			_, topicsErr := client.Topics(w.T.Context())
			_, doctorErr := client.Doctor(w.T.Context())
			client.Close()
			if w.Must(errors.Join(clusterErr, topicsErr)); admin.KindOf(doctorErr) != admin.Denied {
				w.T.Fatal("alice may ask the doctor:", doctorErr)
			}
		}
		expectNothing(w, "after a restricted user has looked around")

		before := w.Nodes[0].Recorder().Denials.Load()
		client := w.Operator(as("alice", "wonder"), kgo.ClientID(protocol.HTTPClientID))
		defer client.Close()
		if _, err := client.Doctor(w.T.Context()); err == nil || w.Nodes[0].Recorder().Denials.Load() == before {
			w.T.Error("a client that only takes the console's id is not counted, and got", err)
		}
	})
}

func TestAProducerWithoutAnyWriteACLIsToldOfTheTopic(t *testing.T) {
	secured(t, func(w *testCluster) {
		allow(w, kadm.NewACLs().Topics("orders").Operations(kadm.OpRead))
		client := w.Operator(as("alice", "wonder"))
		defer client.Close()
		producer, err := client.NewProducer(w.T.Context(), "orders")
		w.Must(err)
		defer producer.Close()
		failed := make(chan error, 1)
		producer.Send(w.T.Context(), &kgo.Record{}, func(_ *kgo.Record, err error) { failed <- err })
		if err := <-failed; err == nil || !strings.HasSuffix(err.Error(), `of "orders": no ACL allows this user that on the topic`) {
			w.T.Errorf("the error is: %v", err)
		}
		expect(w, report.AccessDenied, "has WRITE on no topic", "--operation write --topic TOPIC")
	})
}
