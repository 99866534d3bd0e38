package crash

import (
	"math/rand/v2"
	"testing"

	"github.com/minnow/minnow/integration/harness"
)

// Both coordinators fail over with their partitions. One round in five kills all three nodes at once.
func TestKillInAClusterUnderTransactions(t *testing.T) {
	cluster := harness.StartCluster(t, 3, harness.Properties{"min.insync.replicas": "2"})
	s := newFixtureOn(t, cluster.Endpoint, cluster.Nodes[0])
	round := 0
	s.killUnderTransactions(harness.Size(10, 200), func() {
		if round++; round%5 == 0 {
			cluster.Restart()
		} else {
			cluster.Nodes[rand.IntN(len(cluster.Nodes))].Restart()
		}
	})
}
