package cluster

import (
	"fmt"
	"math/rand/v2"
	"os"
	"slices"
	"testing"
	"time"

	"github.com/minnow/minnow/integration/harness"
	"github.com/minnow/minnow/integration/history"
)

const (
	topic      = "replicated"
	partitions = 6
)

// duration is how long a test that runs for a time is to run.
func duration(t *testing.T) time.Duration {
	t.Helper()
	text := os.Getenv("MINNOW_TEST_DURATION")
	if text == "" {
		return harness.Size(10*time.Second, 10*time.Minute)
	}
	parsed, err := time.ParseDuration(text)
	harness.Must(t, err)
	return parsed
}

// startWithTopic starts three nodes on default settings, with a topic that each acknowledgement has on two of them.
func startWithTopic(t *testing.T) *harness.Cluster {
	t.Helper()
	cluster := harness.StartCluster(t, 3, nil)
	cluster.CreateTopic(t, topic, partitions, harness.Properties{"min.insync.replicas": "2"})
	cluster.AwaitHealthy()
	return cluster
}

// Idempotent Java and librdkafka producers write while nodes are killed, frozen and restarted. No send fails, and
// each record is stored once, in order, at the offset that its producer was told.
func TestProducersSurviveKillsPausesAndRollingRestarts(t *testing.T) {
	cluster := startWithTopic(t)
	var record history.History
	pumps := startPumps(t, cluster, &record)
	awaitProgress := func() {
		for _, pump := range pumps {
			pump.awaitProgress()
		}
	}
	// Half the faults strike the controller.
	victim := func() *harness.Broker {
		if rand.IntN(2) == 0 {
			return cluster.Node(cluster.Quorum().LeaderID)
		}
		return cluster.Nodes[rand.IntN(len(cluster.Nodes))]
	}
	faults := []func(){
		func() { // The producers carry on while the node is dead.
			node := victim()
			node.Kill()
			awaitProgress()
			node.Restart()
		},
		func() { // The node wakes up believing that it still leads.
			node := victim()
			resume := node.Pause()
			awaitReplaced(cluster, node)
			resume()
		},
		func() { // The node is back before anyone has missed it.
			victim().Restart()
		},
		func() {
			for _, node := range cluster.Nodes {
				if result := node.Stop(); result.ExitCode != 0 && !harness.TestingKafka() {
					t.Fatalf("node %d exited with code %d after SIGTERM", node.ID, result.ExitCode)
				}
				node.Restart()
				cluster.AwaitHealthy()
			}
		},
	}

	awaitProgress()
	struck := 0
	for end := time.Now().Add(duration(t)); struck < len(faults) || time.Now().Before(end); struck++ {
		faults[struck%len(faults)]()
		cluster.AwaitHealthy()
		awaitProgress()
	}
	for _, pump := range pumps {
		pump.finish(t)
	}

	for _, stored := range cluster.ReadCommitted(t, topic) {
		record.Read(history.FinalReader, history.Partition{Topic: topic, Index: stored.Partition}, stored.Offset, string(stored.Value))
	}
	t.Logf("%d faults; %v", struck, &record)
	if found := record.Check(); len(found) > 0 {
		t.Errorf("%d faults, the first of them: %v", len(found), found[:min(len(found), 20)])
	}
}

// otherNode returns a node other than node.
func otherNode(cluster *harness.Cluster, node *harness.Broker) *harness.Broker {
	return cluster.Nodes[int(node.ID)%len(cluster.Nodes)]
}

// awaitReplaced waits until other nodes lead all partitions of the topic, and node is no longer listed.
func awaitReplaced(cluster *harness.Cluster, node *harness.Broker) {
	other := otherNode(cluster, node)
	other.Await(func() error {
		metadata, err := other.Metadata()
		if err != nil {
			return err
		}
		leaders := other.Leaders(topic)
		if len(metadata.Brokers) == len(cluster.Nodes) || slices.Contains(leaders, node.ID) || slices.Contains(leaders, -1) {
			return fmt.Errorf("node %d is gone, and there are %d brokers and the leaders %v", node.ID, len(metadata.Brokers), leaders)
		}
		return nil
	})
}
