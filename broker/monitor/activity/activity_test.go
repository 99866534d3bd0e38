//go:build synctests

package activity_test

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

func TestCountersOfTheBrokersAddUpToWhatClientsDid(t *testing.T) {
	monitortest.Run(t, 3, []string{"minnow.topics=orders:3:3,jobs:1:3,quiet:1:3", "share.coordinator.state.topic.num.partitions=1"}, func(w *monitortest.Cluster) {
		producer := w.Client("shop", "till")
		w.Poll(w.Client("backend", "worker", kgo.ShareGroup("workers"), kgo.ConsumeTopics("jobs")))
		w.Poll(w.Client("backend", "biller", kgo.ConsumeTopics("orders")))
		w.Poll(w.Client("node1", "minnow-http", kgo.ConsumeTopics("orders")))
		w.Wait(15 * time.Second)
		w.Produce(producer, "orders", 30)
		w.Produce(producer, "jobs", 4)
		w.Wait(3 * time.Second)

		var total report.Traffic
		byTopic := make(map[string][2]int64)
		for _, counters := range monitortest.Reports[report.Counters](w, report.CountersName) {
			total.BytesIn, total.BytesOut = total.BytesIn+counters.BytesIn, total.BytesOut+counters.BytesOut
			total.RecordsIn, total.RecordsOut = total.RecordsIn+counters.RecordsIn, total.RecordsOut+counters.RecordsOut
			for _, topic := range counters.Topics {
				byTopic[topic.Topic] = [2]int64{byTopic[topic.Topic][0] + topic.RecordsIn, byTopic[topic.Topic][1] + topic.RecordsOut}
			}
			if counters.Requests == 0 || counters.Connections == 0 || counters.MemoryBytes == 0 || counters.CPUSeconds == 0 || !counters.Time.After(counters.StartedAt) {
				t.Errorf("a broker's counters are %s", monitortest.JSON(counters))
			}
		}
		if total.RecordsIn != 34 || total.RecordsOut != 34 || total.BytesIn == 0 || total.BytesOut != total.BytesIn || fmt.Sprint(byTopic) != "map[jobs:[4 4] orders:[30 30]]" {
			t.Errorf("the sums are %+v and %v", total, byTopic)
		}
	})
}

func TestClientsShowWhatEachConnectionDoesUntilItCloses(t *testing.T) {
	monitortest.Run(t, 1, []string{"minnow.topics=orders"}, func(w *monitortest.Cluster) {
		app := w.Client("shop", "<b>till</b>", kgo.SoftwareNameAndVersion("till", "1.2"), kgo.ConsumerGroup("billing"), kgo.ConsumeTopics("orders"))
		w.Produce(w.Poll(app), "orders", 3)
		w.Must(w.Client("node1", "minnow-http").Ping(w.T.Context()))
		w.Wait(time.Second)
		doings := func() (doings []string) {
			for _, c := range monitortest.Reports[report.Clients](w, report.ClientsName)[0].Connections {
				if strings.HasPrefix(c.Address, "operator:") {
					continue
				}
				if c.ClientID != "<b>till</b>" || c.Software != "till" || c.SoftwareVersion != "1.2" || c.Principal != "User:ANONYMOUS" ||
					c.Listener != "PLAINTEXT" || c.Internal || c.Requests < 2 || c.LastRequestAt.Before(c.ConnectedAt) {
					t.Errorf("a connection is %s", monitortest.JSON(c))
				}
				doings = append(doings, fmt.Sprint(c.Produces, c.RecordsIn, c.Consumes, c.RecordsOut, " ", c.Group))
			}
			return doings
		}
		for _, want := range []string{"[orders] 3 [] 0 ", "[] 0 [orders] 3 ", "[] 0 [] 0 billing"} {
			if got := doings(); !slices.Contains(got, want) {
				t.Errorf("%q is not among %q", want, got)
			}
		}
		app.Close()
		w.Wait(time.Second)
		if got := doings(); len(got) > 0 {
			t.Errorf("%q are left", got)
		}
	})
}

func TestOnlyTheRequestsOfApplicationsAreCounted(t *testing.T) {
	monitortest.Run(t, 3, []string{"minnow.topics=orders:3:3"}, func(w *monitortest.Cluster) {
		w.Poll(w.Client("node1", "minnow-http", kgo.ConsumeTopics("orders")))
		w.Wait(10 * time.Second)
		// The first broker has had the question for this report.
		for _, counters := range monitortest.Reports[report.Counters](w, report.CountersName)[1:] {
			if counters.Requests != 0 {
				w.T.Errorf("an idle broker has had %d requests", counters.Requests)
			}
		}
	})
}

func summaries(w *monitortest.Cluster) (lines []string) {
	for _, event := range slices.Backward(monitortest.Reports[report.Timeline](w, report.TimelineName)[0].Events) {
		lines = append(lines, event.Kind+": "+event.Summary)
	}
	return lines
}

func TestTimelineTellsEachKindOfChangeInOrder(t *testing.T) {
	settings := []string{"authorizer.class.name=org.apache.kafka.metadata.authorizer.StandardAuthorizer", "super.users=User:ANONYMOUS"}
	monitortest.Run(t, 3, settings, func(w *monitortest.Cluster) {
		ctx, operator := w.T.Context(), w.Admin()
		do := func(_ any, err error) {
			t.Helper()
			w.Must(err)
			w.Wait(time.Second)
		}
		move := func(replicas ...int32) kadm.AlterPartitionAssignmentsReq {
			return kadm.AlterPartitionAssignmentsReq{"orders": {0: replicas}}
		}
		do(operator.CreateTopic(ctx, 1, 3, nil, "orders"))
		do(operator.AlterTopicConfigs(ctx, []kadm.AlterConfig{{Name: "retention.ms", Value: new("86400001")}}, "orders"))
		do(operator.AlterBrokerConfigs(ctx, []kadm.AlterConfig{{Name: "log.retention.ms", Value: new("86400001")}}))
		do(operator.CreateACLs(ctx, kadm.NewACLs().Topics("orders").Operations(kadm.OpRead).Allow("User:alice").AllowHosts("*").ResourcePatternType(kadm.ACLPatternPrefixed)))
		do(operator.AlterUserSCRAMs(ctx, nil, []kadm.UpsertSCRAM{{User: "alice", Mechanism: kadm.ScramSha256, Iterations: 4096, Password: "86400001"}}))
		do(operator.AlterClientQuotas(ctx, []kadm.AlterClientQuotaEntry{{
			Entity: kadm.ClientQuotaEntity{{Type: "user", Name: new("alice")}}, Ops: []kadm.AlterClientQuotaOp{{Key: "producer_byte_rate", Value: 1e6}},
		}}))
		do(operator.AlterPartitionAssignments(ctx, move(3)))
		do(operator.AlterPartitionAssignments(ctx, move(3, 2)))
		w.Must(w.Nodes[2].Close())
		w.Wait(5 * time.Second)
		operator = w.Admin()
		do(operator.UpdatePartitions(ctx, 2, "orders"))
		do(operator.DeleteTopic(ctx, "orders"))

		all := summaries(w)
		rest := all
		for _, want := range []string{
			`topic: Topic "orders" was created with 1 partition and 3 replicas.`,
			`config: The configuration of topic "orders" changed: retention.ms was set.`,
			`config: The configuration of all brokers changed: log.retention.ms was set.`,
			`acl: An ACL was created: ALLOW READ on prefixed topic "orders" for "User:alice" from host "*".`,
			`user: The SCRAM-SHA-256 credential of user "alice" was set.`,
			`quota: The quota of user "alice" changed.`,
			`reassignment: The replicas of "orders" changed: partition 0 is gaining [2] and losing [].`,
			`reassignment: The replicas of "orders" changed: partition 0 is now on [3 2].`,
			`broker: Broker 3 was fenced: it is down or cut off.`,
			`isr: The in-sync replicas of "orders" changed: partition 0 from [3 2] to [2].`,
			`leader: The leaders of "orders" changed: broker 2 leads partition 0.`,
			`topic: Topic "orders" grew from 1 to 2 partitions.`,
			`topic: Topic "orders" was deleted.`,
		} {
			position := slices.Index(rest, want)
			if position < 0 {
				t.Fatalf("%s is not in its place in\n%s", want, strings.Join(all, "\n"))
			}
			rest = rest[position+1:]
		}
		if text := strings.Join(all, "\n"); strings.Contains(text, "86400001") {
			t.Errorf("the timeline has a value:\n%s", text)
		}
	})
}

func TestTimelineIsBoundedAndSumsUpALargeChange(t *testing.T) {
	monitortest.Run(t, 1, nil, func(w *monitortest.Cluster) {
		operator, names := w.Admin(), make([]string, 23)
		for i := range names {
			names[i] = fmt.Sprint("t", i)
		}
		_, err := operator.CreateTopics(w.T.Context(), 1, 1, nil, names...)
		w.Must(err)
		for round := range 50 {
			_, err := operator.AlterTopicConfigs(w.T.Context(), []kadm.AlterConfig{{Name: "retention.ms", Value: new(fmt.Sprint(round + 1))}}, names...)
			w.Must(err)
		}
		if all := summaries(w); len(all) != 1000 || all[999] != "config: 3 more changes of this kind came at the same time." {
			t.Errorf("there are %d events, ending with %q", len(all), all[len(all)-1])
		}
	})
}
