//go:build synctests

package node_test

import (
	"errors"
	"testing"
	"testing/synctest"
	"time"

	"github.com/minnow/minnow/broker/node/nodetest"
	"github.com/minnow/minnow/internal/platform/memfs"
	"github.com/minnow/minnow/metadata/quorum"
)

// Nodes 1 and 3 are a majority, and neither has the topic that 2 and 3 have committed.
func TestRestoredVoterDoesNotOutvoteOneThatStartsAMomentLater(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		cluster := nodetest.NewSimulatedCluster(t)
		cluster.Start(1, 2, 3)
		cluster.Stop(1)
		disk, store := cluster.Nodes[3].Options.Disk, quorum.NewMemory()
		state, err := disk.Metadata.Load()
		if err = errors.Join(err, store.Save(state)); err != nil {
			t.Fatal(err)
		}
		copied := nodetest.InMemory(disk.Files.(*memfs.FS).Copy(), store)
		cluster.CreateTopic("t", []int32{2})
		cluster.Stop(2, 3)

		cluster.Nodes[3].Options.Disk = copied
		late := make(chan error, 1)
		time.AfterFunc(time.Second, func() { late <- cluster.Nodes[2].TryStart() })
		cluster.Start(1, 3)
		if err := <-late; err != nil {
			t.Fatal(err)
		}
		for id, started := range cluster.Nodes {
			if started.Image().Topic("t") == nil {
				t.Errorf("node %d does not know the topic", id)
			}
		}
	})
}
