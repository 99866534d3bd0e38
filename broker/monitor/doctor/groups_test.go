//go:build synctests

package doctor_test

import (
	"context"
	"sync/atomic"
	"testing"
	"time"

	"github.com/twmb/franz-go/pkg/kadm"
	"github.com/twmb/franz-go/pkg/kgo"

	"github.com/minnow/minnow/broker/monitor/report"
)

// eachProtocol runs a test with the options of a member of "billing" that reads "orders".
func eachProtocol(t *testing.T, test func(t *testing.T, member func(...kgo.Opt) []kgo.Opt)) {
	for name, protocol := range map[string][]kgo.Opt{"classic": nil, "consumer": {kgo.ServerSideBalancer()}} {
		t.Run(name, func(t *testing.T) {
			test(t, func(more ...kgo.Opt) []kgo.Opt {
				return append(append([]kgo.Opt{kgo.ConsumerGroup("billing"), kgo.ConsumeTopics("orders")}, protocol...), more...)
			})
		})
	}
}

func fromEnd() kgo.Opt { return kgo.ConsumeStartOffset(kgo.NewOffset().AtEnd()) }

func TestGroupThatStartedAfterTheRecordsIsNamedUntilOneArrives(t *testing.T) {
	eachProtocol(t, func(t *testing.T, member func(...kgo.Opt) []kgo.Opt) {
		trio(t, func(w *testCluster) {
			producer := w.Client("shop", "till")
			w.Produce(producer, "orders", 12)
			w.Poll(w.Client("backend", "biller", member(fromEnd())...))
			w.Wait(15 * time.Second)
			finding := expect(w, report.StartedAtEnd, `"billing"`, `"orders"`, "skipped 12 records", "auto.offset.reset=earliest")
			if finding.Group != "billing" || finding.Topic != "orders" {
				w.T.Errorf("it is about %q and %q", finding.Group, finding.Topic)
			}
			w.Produce(producer, "orders", 1)
			w.Wait(time.Second)
			expectNothing(w, "once a record has arrived")
		}, "minnow.topics=orders:3:3")
	})
}

func TestStartAtTheEndOutlastsItsConsumerUntilTheGroupIsReset(t *testing.T) {
	lone(t, func(w *testCluster) {
		w.Produce(w.Client("shop", "till"), "orders", 5)
		consumer := w.Poll(w.Client("backend", "biller", kgo.ConsumerGroup("billing"), kgo.ConsumeTopics("orders"), fromEnd()))
		w.Wait(10 * time.Second)
		consumer.Close()
		expect(w, report.StartedAtEnd, "skipped 5 records")

		var start kadm.Offsets
		start.AddOffset("orders", 0, 0, -1)
		w.Must(w.Admin().CommitAllOffsets(w.T.Context(), "billing", start))
		expectNothing(w, "after the reset")
	}, "minnow.topics=orders")
}

func TestMemberWithoutAPartitionIsNamedUntilThereIsOne(t *testing.T) {
	eachProtocol(t, func(t *testing.T, member func(...kgo.Opt) []kgo.Opt) {
		lone(t, func(w *testCluster) {
			for range 3 {
				w.Poll(w.Client("backend", "biller", member(kgo.MetadataMaxAge(5*time.Second))...))
			}
			w.Wait(8 * time.Second)
			expectNothing(w, "in the time that a rolling restart takes")
			w.Wait(20 * time.Second)
			expect(w, report.IdleMembers, `"billing"`, "3 members subscribe to its 2 partitions", `"biller" on backend`, "--partitions 3")

			_, err := w.Admin().UpdatePartitions(w.T.Context(), 3, "orders")
			w.Must(err)
			expectNothing(w, "with a partition for each")
		}, "minnow.topics=orders:2")
	})
}

func TestMemberThatHoldsUpARebalanceIsNamedUntilItGoesOn(t *testing.T) {
	eachProtocol(t, func(t *testing.T, member func(...kgo.Opt) []kgo.Opt) {
		lone(t, func(w *testCluster) {
			release, done := context.WithCancel(w.T.Context())
			defer done()
			stall := kgo.OnPartitionsRevoked(func(context.Context, *kgo.Client, map[string][]int32) { <-release.Done() })
			w.Poll(w.Client("backend", "slow", member(stall, kgo.Balancers(kgo.RangeBalancer()))...))
			w.Wait(7 * time.Second)
			w.Poll(w.Client("annex", "eager", member(kgo.Balancers(kgo.RangeBalancer()))...))
			w.Wait(8 * time.Second)
			expectNothing(w, "early in the rebalance")
			w.Wait(15 * time.Second)
			if finding := expect(w, report.StalledRebalance, `"billing"`, `"slow" on backend`, "60 s"); finding.ClientID != "slow" {
				w.T.Errorf("it blames %q", finding.ClientID)
			}
			done()
			w.Wait(10 * time.Second)
			expectNothing(w, "after the rebalance")
		}, "minnow.topics=orders:2")
	})
}

func TestDisconnectedMemberKeepsItsPartitionAndIsNamedUntilItsSessionEnds(t *testing.T) {
	eachProtocol(t, func(t *testing.T, member func(...kgo.Opt) []kgo.Opt) {
		lone(t, func(w *testCluster) {
			w.Poll(w.Client("backend", "gone", member()...))
			w.Wait(7 * time.Second)
			w.Machine("backend").Kill()
			var assigned atomic.Int32
			count := kgo.OnPartitionsAssigned(func(_ context.Context, _ *kgo.Client, added map[string][]int32) {
				assigned.Add(int32(len(added["orders"])))
			})
			w.Poll(w.Client("annex", "successor", member(count)...))
			w.Wait(9 * time.Second)
			expect(w, report.StalledRebalance, `"billing"`, `"gone" on backend`, "disconnected", "45 s", "minnow.replace.disconnected.members.enable=true")
			if assigned.Load() > 0 {
				w.T.Error("the partition has two owners")
			}
			w.Wait(45 * time.Second)
			expectNothing(w, "after the session")
			if assigned.Load() != 1 {
				w.T.Error("the successor did not get the partition")
			}
		}, "minnow.topics=orders")
	})
}

func TestSubscriptionToAMisspeltTopicIsNamedUntilItExists(t *testing.T) {
	lone(t, func(w *testCluster) {
		w.Poll(w.Client("backend", "biller", kgo.ConsumerGroup("billing"), kgo.ConsumeTopics("ordres", "refunds", "later"), kgo.ServerSideBalancer()))
		w.Wait(20 * time.Second)
		expect(w, report.TopicTypo, `"billing" subscribes to "ordres"`, `typo for "orders"`)
		_, err := w.Admin().CreateTopic(w.T.Context(), 1, 1, nil, "ordres")
		w.Must(err)
		expectNothing(w, "once the topic has been made on purpose")
	}, "minnow.topics=orders,refunds")
}
