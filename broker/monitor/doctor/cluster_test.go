//go:build synctests

package doctor_test

import (
	"slices"
	"strings"
	"testing"
	"testing/synctest"
	"time"

	"github.com/twmb/franz-go/pkg/kadm"
	"github.com/twmb/franz-go/pkg/kgo"
	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/minnow/minnow/broker/monitor/monitortest"
	"github.com/minnow/minnow/broker/monitor/report"
	"github.com/minnow/minnow/broker/node/nodetest"
	"github.com/minnow/minnow/internal/admin"
)

// expectTitles demands exactly these findings, each as its kind and its title.
func expectTitles(t *testing.T, found report.Findings, incomplete bool, want ...string) {
	t.Helper()
	var got []string
	for _, finding := range found.Findings {
		got = append(got, finding.Kind+": "+finding.Title)
	}
	if !slices.Equal(got, want) || found.Incomplete != incomplete {
		t.Errorf("the doctor found %s", monitortest.JSON(found))
	}
}

func TestADeadBrokerAndItsTopicsAreNamed(t *testing.T) {
	trio(t, func(w *testCluster) {
		_, err := w.Admin().CreateTopic(w.T.Context(), 1, 3, map[string]*string{"min.insync.replicas": new("3")}, "strict")
		w.Must(err)
		expectTitles(w.T, diagnose(w), false)
		w.Must(w.Nodes[2].Close())
		w.Wait(15 * time.Second)
		expectTitles(w.T, diagnose(w), true,
			`under_min_isr: Topic "strict" has 1 partition below its minimum of 3 in-sync replicas.`,
			"broker_down: Broker 3 is down.",
			"under_replicated: A replica is out of sync in 2 partitions.")
	}, "minnow.topics=orders:2:3")
}

func TestALostQuorumIsNamedByTheDoctorAndInTheClusterState(t *testing.T) {
	trio(t, func(w *testCluster) {
		defer w.Network.Partition([]string{"node1", "operator"}, []string{"node2", "node3"})()
		w.Wait(15 * time.Second)
		found := diagnose(w)
		if !found.Incomplete || !slices.ContainsFunc(found.Findings, func(f report.Finding) bool { return f.Kind == report.QuorumLost }) {
			w.T.Errorf("the doctor found %s", monitortest.JSON(found))
		}
		client := w.Operator()
		defer client.Close()
		cluster, err := client.Cluster(w.T.Context())
		if w.Must(err); !cluster.QuorumLost || cluster.Brokers[0].Unresponsive || !cluster.Brokers[1].Unresponsive || cluster.Brokers[1].Bytes != nil {
			w.T.Errorf("the cluster is %s", monitortest.JSON(cluster))
		}
	})
}

func TestAFrozenControllerIsNamedByHealthAndTheDoctor(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		cluster := nodetest.NewSimulatedCluster(t)
		cluster.Nodes[3].Values["process.roles"], cluster.Nodes[3].Values["listeners"] = "controller", "CONTROLLER://node3:9093"
		cluster.Start(1, 2, 3)
		client, err := admin.New(kgo.SeedBrokers("node1:9092"), kgo.Dialer(cluster.DialContext))
		if err != nil {
			t.Fatal(err)
		}
		defer client.Close()
		expectProblems := func(want string, findings ...string) {
			t.Helper()
			<-time.After(30 * time.Second)
			if health, err := client.Health(t.Context()); err != nil || !strings.HasPrefix(health.Status+": "+strings.Join(health.Problems, "; "), want) {
				t.Errorf("health is %+v, with the error %v", health, err)
			}
			found, err := client.Doctor(t.Context())
			if err != nil {
				t.Fatal(err)
			}
			expectTitles(t, found, false, findings...)
		}
		expectProblems("healthy")
		if health, _ := client.Health(t.Context()); !health.MayGainBrokers {
			t.Error("node 3 cannot be told from a broker that has yet to register, but health rules that out")
		}
		thaw := cluster.Network.Partition([]string{"node3"}, []string{"node1", "node2"})
		expectProblems("degraded: controller 3 is down, frozen or cut off", "controller_down: Controller 3 is down, frozen or cut off.")
		thaw()
		expectProblems("healthy")
	})
}

func TestRecordsDeletedBeforeAGroupReadThemAreNamed(t *testing.T) {
	trio(t, func(w *testCluster) {
		operator := w.Admin()
		at := func(offset int64) (offsets kadm.Offsets) {
			offsets.AddOffset("orders", 0, offset, -1)
			return offsets
		}
		w.Produce(w.Client("shop", "till"), "orders", 100)
		w.Must(operator.CommitAllOffsets(w.T.Context(), "billing", at(10)))
		w.Must(operator.CommitAllOffsets(w.T.Context(), "prompt", at(90)))
		_, err := operator.DeleteRecords(w.T.Context(), at(90))
		w.Must(err)
		expect(w, report.DeletedUnread, `before group "billing" read them`, "up to 80 records", "minnow group reset billing --topic orders --to earliest")

		// The consumer skips ahead and commits, which must not hide what it has missed.
		w.Poll(w.Client("backend", "biller", kgo.ConsumerGroup("billing"), kgo.ConsumeTopics("orders")))
		w.Wait(15 * time.Second)
		expect(w, report.DeletedUnread, `before client "biller" on backend read them`, "offset 10 of partition 0", "up to 80 records")
		w.Wait(11 * time.Minute)
		expectNothing(w, "after ten minutes")
	}, "minnow.topics=orders:1:3")
}

func TestAClientThatSendsWhatMinnowLacksIsNamed(t *testing.T) {
	for phrase, request := range map[string]kmsg.Request{
		"DescribeDelegationToken is not among": &kmsg.DescribeDelegationTokenRequest{},
		"Metadata v99 is not served":           &kmsg.MetadataRequest{Version: 99},
	} {
		lone(t, func(w *testCluster) {
			connection, err := w.Machine("shop").Dial(w.T.Context(), "tcp", "node1:9092")
			w.Must(err)
			defer connection.Close()
			formatter := kmsg.NewRequestFormatter(kmsg.FormatterClientID("till"))
			for _, request := range []kmsg.Request{&kmsg.ApiVersionsRequest{}, request} {
				_, err = connection.Write(formatter.AppendRequest(nil, request, 1))
				w.Must(err)
			}
			w.Wait(time.Second)
			expect(w, report.UnsupportedRequest, `Client "till" on shop`, phrase)
		})
	}
}
