//go:build synctests

package admin_test

import (
	"testing"
	"testing/synctest"

	"github.com/twmb/franz-go/pkg/kgo"

	"github.com/minnow/minnow/internal/admin"
	"github.com/minnow/minnow/internal/node/nodetest"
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

		// The client sends each request to another broker, so some checks begin with the stale one.
		for range 20 {
			if health, err := client.Health(t.Context()); err != nil || health.Status == admin.Healthy {
				t.Fatalf("health is %+v, with the error %v", health, err)
			}
		}
	})
}
