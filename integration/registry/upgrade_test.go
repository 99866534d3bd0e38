package registry

import (
	"fmt"
	"strings"
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/minnow/minnow/integration/harness"
)

func TestTheRegistryStoresNothingUntilEveryNodeIsUpgraded(t *testing.T) {
	cluster, install := harness.StartMinnowClusterFrom(t, harness.MinnowBinaryAt(t, harness.FirstRelease), 3, nil)
	admin := cluster.Admin(t)
	register := func(node *harness.Broker) harness.Result {
		return runMinnow(t, node.Address, `"string"`, "schema", "register", "s", "-", "--type", "avro")
	}
	for i, node := range cluster.Nodes {
		if i > 0 {
			require.Contains(t, register(cluster.Nodes[0]).Stderr, "until every node of the cluster is upgraded")
			require.Contains(t, register(node).Stderr, "no schema registry")
			require.Zero(t, runMinnow(t, cluster.Nodes[0].Address, "", "schema", "list").ExitCode)
			_, err := admin.CreateTopic(harness.Context(t), 1, 3, map[string]*string{"confluent.value.schema.validation": new("true")}, "validated")
			require.ErrorContains(t, err, "INVALID_CONFIG")
			topics, err := admin.ListTopicsWithInternal(harness.Context(t))
			require.NoError(t, err)
			require.Empty(t, topics.Names())
		}
		require.Zero(t, node.Stop().ExitCode)
		install(node, harness.MinnowBinary(t))
		node.Restart()
		cluster.AwaitHealthy()
	}
	harness.Eventually(t, func() error {
		if result := register(cluster.Nodes[0]); !strings.Contains(result.Stdout, "with id 1") {
			return fmt.Errorf("registering gives %+v", result)
		}
		return nil
	})
}
