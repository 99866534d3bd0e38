//go:build synctests

package node_test

import (
	"strings"
	"testing"
	"testing/synctest"
	"time"

	"github.com/minnow/minnow/broker/node"
	"github.com/minnow/minnow/broker/node/nodetest"
	"github.com/minnow/minnow/internal/platform/memfs"
	"github.com/minnow/minnow/metadata/quorum"
)

// withGrownCluster runs a test on three nodes, of which the first names no other in its settings.
// That one is stopped, and beforeGrowth is a copy of its disk from when it was alone.
func withGrownCluster(t *testing.T, autoJoin string, test func(t *testing.T, s *nodetest.Simulated, beforeGrowth *node.Disk)) {
	synctest.Test(t, func(t *testing.T) {
		s := nodetest.NewSimulated(t)
		disk := s.Add(1).Options.Disk
		s.Start(1)
		s.Stop(1)
		state, err := disk.Metadata.Load()
		beforeGrowth := nodetest.InMemory(disk.Files.(*memfs.FS).Copy(), quorum.NewMemory())
		if err != nil || beforeGrowth.Metadata.Save(state) != nil {
			t.Fatal(err)
		}
		for _, id := range []int32{2, 3} {
			s.Add(id, "controller.quorum.bootstrap.servers", "node1:9093", "controller.quorum.auto.join.enable", autoJoin)
		}
		s.Start(1, 2, 3)
		awaitReady(s, 1, 2, 3)
		s.CreateTopic("t", []int32{1, 2, 3})
		s.Dial(1).MustProduce("t", 0, "kept")
		s.Stop(1)
		test(t, s, beforeGrowth)
	})
}

func wipe(b *nodetest.Broker) { b.Options.Disk = nodetest.InMemory(memfs.New(), quorum.NewMemory()) }

func wantRejoined(s *nodetest.Simulated) {
	s.T.Helper()
	s.Start(1)
	awaitReady(s, 1)
	status, raftID := s.Nodes[1].Metadata().Quorum()
	if self, _ := status.Member(raftID); !self.Voter || len(status.Members) != 3 {
		s.T.Fatalf("the members are %+v", status.Members)
	}
	s.Dial(1).Reassign(1)
	s.AwaitState(1, 1).AwaitValues(0, "kept")
}

func TestWipedFirstNodeRejoinsThePeersThatDialIt(t *testing.T) {
	withGrownCluster(t, "true", func(_ *testing.T, s *nodetest.Simulated, _ *node.Disk) {
		wipe(s.Nodes[1])
		wantRejoined(s)
	})
}

func TestWipedFirstNodeStopsWhenItsPeersComeBack(t *testing.T) {
	withGrownCluster(t, "true", func(t *testing.T, s *nodetest.Simulated, _ *node.Disk) {
		s.Stop(2, 3)
		wipe(s.Nodes[1])
		s.Start(1)
		s.CreateTopic("second", []int32{1})
		s.Dial(1).MustProduce("second", 0, "also kept")
		// The first to come back has only the stranger to talk to.
		started := make(chan error)
		go func() { started <- s.Nodes[2].TryStart() }()
		<-time.After(5 * time.Second)
		s.Start(3)
		if err := <-started; err != nil {
			t.Fatal(err)
		}
		s.Nodes[2].AwaitLog("has founded a cluster of its own")
		for _, err := range []error{s.Nodes[1].Close(), s.Nodes[1].TryStart()} {
			if err == nil || !strings.Contains(err.Error(), "this node is a separate cluster") {
				t.Fatalf("the first node ended with %v", err)
			}
		}
		second := s.Nodes[1].Options.Disk
		wipe(s.Nodes[1])
		wantRejoined(s)

		s.Stop(1, 2, 3)
		s.Nodes[1].Options.Disk = second
		s.Start(1)
		if count := s.Dial(1).StoredRecords("second"); count != 1 {
			t.Fatalf("the second cluster has %d records left", count)
		}
	})
}

func TestWipedOnlyVoterFoundsNoClusterWhileOthersDialIt(t *testing.T) {
	withGrownCluster(t, "false", func(t *testing.T, s *nodetest.Simulated, _ *node.Disk) {
		wipe(s.Nodes[1])
		if err := s.Nodes[1].TryStart(); err == nil {
			t.Fatal("it has started")
		}
		s.Nodes[1].AwaitLog("a cluster expects a member at its address")
	})
}

func TestFirstNodeRestoredFromBeforeTheGrowthDoesNotStart(t *testing.T) {
	withGrownCluster(t, "true", func(t *testing.T, s *nodetest.Simulated, beforeGrowth *node.Disk) {
		s.Nodes[1].Options.Disk = beforeGrowth
		if err := s.Nodes[1].TryStart(); err == nil || !strings.Contains(err.Error(), "an old copy") {
			t.Fatalf("its start ended with %v", err)
		}
	})
}

func TestBrokerWithoutAControllerListenerWaitsForNobody(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		s, began := nodetest.NewSimulated(t), time.Now()
		if s.Add(1, "listeners", "PLAINTEXT://node1:9092").Start(); time.Since(began) > 0 {
			t.Fatalf("it waited %v", time.Since(began))
		}
	})
}
