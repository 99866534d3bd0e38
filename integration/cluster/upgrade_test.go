package cluster

import (
	"fmt"
	"os/exec"
	"slices"
	"testing"

	"github.com/twmb/franz-go/pkg/kadm"
	"github.com/twmb/franz-go/pkg/kversion"

	"github.com/minnow/minnow/integration/harness"
)

// lateTopic is created while some nodes run the old release and some the new.
const lateTopic = "created-during-the-upgrade"

// A cluster of the first release is upgraded one node at a time while clients of every kind work, and is then killed
// and started again. Nothing is lost, duplicated or half committed.
func TestFirstReleaseUpgradesOneNodeAtATimeUnderLoad(t *testing.T) {
	// The controller is the one node that acts for the others, so it matters which release it runs.
	for _, controllerFirst := range []bool{true, false} {
		t.Run(fmt.Sprint("controller first: ", controllerFirst), func(t *testing.T) { upgradeUnderLoad(t, controllerFirst) })
	}
}

func upgradeUnderLoad(t *testing.T, controllerFirst bool) {
	newBinary := harness.MinnowBinary(t)
	cluster, install := harness.StartMinnowClusterFrom(t, harness.MinnowBinaryAt(t, harness.FirstRelease), 3, harness.Properties{
		"min.insync.replicas": "2", "offsets.topic.num.partitions": "3", "transaction.state.log.num.partitions": "3",
	})
	topicID := cluster.CreateTopic(t, topic, partitions, harness.Properties{"internal.segment.bytes": "65536"})
	load := newLoad(t, cluster)
	load.startProducer("producer", topic)
	load.startTransactor("protocol-1", topicID, kversion.V3_7_0())
	load.startTransactor("protocol-2", topicID, kversion.Stable())
	load.startMember("member-1")
	load.startMember("member-2")
	load.awaitProgress()

	controller := cluster.Node(cluster.Quorum().LeaderID)
	order := slices.DeleteFunc(slices.Clone(cluster.Nodes), func(node *harness.Broker) bool { return node == controller })
	if order = append(order, controller); controllerFirst {
		slices.Reverse(order)
	}
	for i, node := range order {
		if result := node.Stop(); result.ExitCode != 0 {
			t.Fatalf("node %d exited with code %d after SIGTERM", node.ID, result.ExitCode)
		}
		load.awaitProgress()
		install(node, newBinary)
		node.Restart()
		cluster.AwaitHealthy()
		// Each release must lead for the other, and coordinate for it.
		electPreferredLeaders(t, cluster)
		if i == 0 {
			cluster.CreateTopic(t, lateTopic, partitions, nil)
			load.startProducer("late-producer", lateTopic)
		}
		load.awaitProgress()
	}

	cluster.Restart()
	cluster.AwaitHealthy()
	load.awaitProgress()
	load.finish()
	if health := harness.Run(t, exec.Command(newBinary, "health", "--bootstrap", cluster.Address, "--wait", "1m")); health.ExitCode != 0 {
		t.Errorf("minnow health exits with %d: %s%s", health.ExitCode, health.Stdout, health.Stderr)
	}
}

func electPreferredLeaders(t *testing.T, cluster *harness.Cluster) {
	t.Helper()
	admin, ctx := cluster.Admin(t), harness.Context(t)
	harness.Eventually(t, func() error {
		if _, err := admin.ElectLeaders(ctx, kadm.ElectPreferredReplica, nil); err != nil {
			return err
		}
		metadata, err := cluster.Nodes[0].Metadata()
		if err != nil {
			return err
		}
		for _, listed := range metadata.Topics {
			for _, p := range listed.Partitions {
				if p.Leader != p.Replicas[0] {
					return fmt.Errorf("node %d leads %s-%d, whose replicas are %v", p.Leader, *listed.Topic, p.Partition, p.Replicas)
				}
			}
		}
		return nil
	})
}
