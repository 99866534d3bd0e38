//go:build synctests

package admin_test

import (
	"errors"
	"path/filepath"
	"strings"
	"syscall"
	"testing"
	"testing/synctest"
	"time"

	"github.com/twmb/franz-go/pkg/kgo"

	"github.com/minnow/minnow/broker/monitor/monitortest"
	"github.com/minnow/minnow/broker/node/nodetest"
	"github.com/minnow/minnow/internal/admin"
	"github.com/minnow/minnow/internal/platform/memfs"
	"github.com/minnow/minnow/log"
	"github.com/minnow/minnow/protocol"
	"github.com/minnow/minnow/protocol/batch"
	"github.com/minnow/minnow/protocol/errcode"
)

func TestHealthDoesNotBelieveABrokerThatIsCutOff(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		cluster := nodetest.NewSimulatedCluster(t)
		cluster.Start(1, 2, 3)
		client, err := admin.New(kgo.SeedBrokers("node1:9092"), kgo.Dialer(cluster.DialContext))
		if err != nil {
			t.Fatal(err)
		}
		defer client.Close()
		defer cluster.Network.Partition([]string{"node1"}, []string{"node2", "node3"})()
		nodetest.Eventually(t, "node 1 is fenced", func() bool { return cluster.Nodes[2].LiveBrokers() == 2 && cluster.Nodes[3].LiveBrokers() == 2 })

		// The first answer comes from node 1, which still lists all three brokers.
		health, err := client.Health(t.Context())
		if err != nil || health.Status == admin.Healthy || !strings.Contains(health.Problems[0], "broker 1 answers, but other brokers count it as down") {
			t.Fatalf("health is %+v, with the error %v", health, err)
		}
	})
}

func TestHealthShowsDamageToAnOnlyReplicaAfterARestart(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		cluster := nodetest.NewSimulated(t)
		broker := cluster.Add(1)
		cluster.Start(1)
		cluster.CreateTopic("t", []int32{1})
		cluster.AwaitState(1, 1).MustProduce("t", 0, "a")
		directory := log.Directory(filepath.Join(broker.Options.Disk.Path, "partitions"), protocol.TopicIDPartition{TopicID: broker.Image().Topic("t").ID})
		cluster.Stop(1)
		if err := broker.Options.Disk.Files.(*memfs.FS).FlipBit(filepath.Join(directory, "00000000000000000000.log"), batch.HeaderSize, 0); err != nil {
			t.Fatal(err)
		}
		cluster.Start(1)
		nodetest.WantCode(t, cluster.Dial(1).Fetch(nodetest.FetchRequest("t", 0))[0].ErrorCode, errcode.KafkaStorageError)
		<-time.After(time.Second)
		cluster.Stop(1)
		cluster.Start(1)

		client, err := admin.New(kgo.SeedBrokers("node1:9092"), kgo.Dialer(cluster.DialContext))
		if err != nil {
			t.Fatal(err)
		}
		defer client.Close()
		if health, err := client.Health(t.Context()); err != nil || health.Status != admin.Unhealthy {
			t.Fatalf("health is %+v, with the error %v", health, err)
		}
		_, err = client.Consume(t.Context(), admin.ConsumeOptions{Selection: admin.Selection{Topic: "t"}}, func([]*kgo.Record) error { return nil })
		if err == nil || !strings.Contains(err.Error(), "replica is damaged") || strings.Contains(err.Error(), "middle of") {
			t.Errorf("reading the damaged partition failed with: %v", err)
		}
	})
}

func TestHealthShowsAnOnlyReplicaThatIsOfflineOnAnotherBroker(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		cluster := nodetest.NewSimulatedCluster(t)
		cluster.Start(1, 2, 3)
		cluster.CreateTopic("t", []int32{2})
		leader := cluster.AwaitState(2, 2)
		cluster.Nodes[2].Options.Disk.Files.(*memfs.FS).Intercept(func(op memfs.Op) error {
			if strings.HasSuffix(op.Path, ".log") {
				return syscall.EIO
			}
			return nil
		})
		nodetest.WantCode(t, leader.Produce("t", 0, nodetest.BatchOf(batch.Plain(), "a")).ErrorCode, errcode.KafkaStorageError)

		client, err := admin.New(kgo.SeedBrokers("node1:9092"), kgo.Dialer(cluster.DialContext))
		if err != nil {
			t.Fatal(err)
		}
		defer client.Close()
		if health, err := client.Health(t.Context()); err != nil || health.Status != admin.Unhealthy {
			t.Fatalf("health is %+v, with the error %v", health, err)
		}
	})
}

func TestAFrozenBrokerIsReportedWhicheverBrokerTheLibraryPicks(t *testing.T) {
	monitortest.Run(t, 3, []string{"minnow.topics=orders:3:3"}, func(w *monitortest.Cluster) {
		client := w.Operator()
		defer client.Close()
		_, err := client.Health(w.T.Context())
		w.Must(err)
		// The other brokers still reach broker 3, so it is never fenced.
		defer w.Network.Partition([]string{"operator"}, []string{"node3"})()
		for range 6 {
			health, err := client.Health(w.T.Context())
			if w.Must(err); len(health.Problems) != 1 || health.Problems[0] != "broker 3 does not answer at node3:9092, the address that it advertises (timed out)" {
				w.T.Fatalf("health is %+v", health)
			}
			topic, err := client.DescribeTopic(w.T.Context(), "orders")
			if w.Must(err); topic.Unresponsive == 0 || topic.Records != nil {
				w.T.Fatalf("the topic is %+v", topic.Topic)
			}
		}
	})
}

func TestWhatHasNoCoordinatorIsNotTakenForMissing(t *testing.T) {
	settings := []string{"minnow.topics=orders:1:3", "offsets.topic.replication.factor=1", "transaction.state.log.replication.factor=1", "transaction.state.log.min.isr=1"}
	monitortest.Run(t, 3, settings, func(w *monitortest.Cluster) {
		client, names := w.Operator(), []string{"a", "b", "c"} // One falls into each partition.
		defer client.Close()
		for _, name := range names {
			w.Must(w.Admin().CommitAllOffsets(w.T.Context(), name, offsetsIn("orders", 0)))
			_, _, err := w.Client("shop", "till", kgo.TransactionalID(name)).ProducerID(w.T.Context())
			w.Must(err)
		}
		if client.GroupsMayBeMissing(w.T.Context()) || client.TransactionsMayBeMissing(w.T.Context()) {
			w.T.Error("a list of a healthy cluster is incomplete")
		}
		w.Must(w.Nodes[2].Close())
		w.Wait(15 * time.Second)
		if !client.GroupsMayBeMissing(w.T.Context()) || !client.TransactionsMayBeMissing(w.T.Context()) {
			w.T.Error("a list that lacks a coordinator is complete")
		}
		kinds := make(map[admin.Kind]int)
		for _, name := range names {
			if _, err := client.DescribeGroup(w.T.Context(), name); err != nil {
				kinds[admin.KindOf(err)]++
			}
		}
		if len(kinds) != 1 || kinds[admin.Unavailable] != 1 {
			w.T.Errorf("the errors are %v", kinds)
		}
	})
}

func TestARemovalIsRefusedIfTheNodeHasStoppedSinceItWasShown(t *testing.T) {
	monitortest.Run(t, 3, nil, func(w *monitortest.Cluster) {
		client := w.Operator()
		defer client.Close()
		shown, err := client.PlanRemoval(w.T.Context(), 3)
		w.Must(err)
		w.Must(w.Nodes[2].Close())
		w.Wait(15 * time.Second)
		if refusal, ok := errors.AsType[*admin.Error](client.Remove(w.T.Context(), shown)); !ok || refusal.Code != admin.CodeChanged {
			w.T.Fatalf("the removal gave %v", refusal)
		}
		current, err := client.PlanRemoval(w.T.Context(), 3)
		if w.Must(err); !current.RemoveVote || !current.Unregister {
			w.T.Fatalf("the refused removal left these steps: %+v", current)
		}
		w.Must(client.Remove(w.T.Context(), current))
	})
}
