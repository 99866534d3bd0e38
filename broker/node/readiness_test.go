//go:build synctests

package node_test

import (
	"strings"
	"testing"
	"testing/synctest"
	"time"

	"github.com/minnow/minnow/broker/node/nodetest"
	"github.com/minnow/minnow/protocol/batch"
)

func awaitReady(s *nodetest.Simulated, ids ...int32) {
	s.T.Helper()
	for _, id := range ids {
		nodetest.Eventually(s.T, "the node is ready", func() bool { return s.Nodes[id].Ready() == nil })
	}
}

func withLargeRecords(t *testing.T, replicas []int32, test func(s *nodetest.Simulated, write func())) {
	synctest.Test(t, func(t *testing.T) {
		s := nodetest.NewSimulatedCluster(t)
		s.Start(1, 2, 3)
		s.CreateTopic("t", replicas, "min.insync.replicas", "2")
		test(s, func() {
			image := s.Nodes[1].Image()
			if other := s.Nodes[2].Image(); other.Topic("t").Partitions[0].PartitionEpoch > image.Topic("t").Partitions[0].PartitionEpoch {
				image = other
			}
			s.Dial(image.Topic("t").Partitions[0].Leader).MustProduce("t", 0, strings.Repeat("x", 900_000))
		})
	})
}

func TestRollingRestartThatWaitsForReadinessFailsNoWrite(t *testing.T) {
	withLargeRecords(t, []int32{1, 2, 3}, func(s *nodetest.Simulated, write func()) {
		for _, id := range []int32{3, 2, 1} {
			s.Stop(id)
			write()
			s.LimitDownload(id, 200_000)
			s.Start(id)
			if s.Nodes[id].Ready() == nil {
				s.T.Fatalf("broker %d is ready while it is behind", id)
			}
			awaitReady(s, id)
		}
	})
}

func TestNodesBecomeReadyAfterAColdStartWithoutTheLastLeader(t *testing.T) {
	withLargeRecords(t, []int32{1, 2, 3}, func(s *nodetest.Simulated, write func()) {
		s.CreateTopic("leaderless", []int32{1, 3})
		s.Stop(3)
		write()
		s.Stop(1, 2)
		s.Start(2, 3)
		awaitReady(s, 2, 3)
		s.Start(1)
		awaitReady(s, 1, 2, 3)
	})
}

func TestReplicaThatIsBeingAddedDoesNotHoldBackReadiness(t *testing.T) {
	withLargeRecords(t, []int32{1, 2}, func(s *nodetest.Simulated, write func()) {
		write()
		s.Stop(3)
		s.Dial(1).Reassign(1, 2, 3)
		s.LimitDownload(3, 10_000)
		s.Start(3)
		if err := s.Nodes[3].Ready(); err != nil || s.HasState(1, 1, 2, 3) {
			s.T.Fatalf("during the reassignment, readiness is %v", err)
		}
	})
}

func TestNodeStaysReadyWhenItFallsBehindLater(t *testing.T) {
	withLargeRecords(t, []int32{1, 2, 3}, func(s *nodetest.Simulated, _ func()) {
		s.Stop(3)
		s.LimitDownload(3, 10_000)
		s.Start(3)
		awaitReady(s, 3)
		request := nodetest.ProduceRequest("t", 0, nodetest.BatchOf(batch.Plain(), strings.Repeat("x", 900_000)))
		s.Dial(1).Send(request)
		s.AwaitState(1, 1, 2)
		<-time.After(time.Second)
		if err := s.Nodes[3].Ready(); err != nil {
			s.T.Fatal(err)
		}
	})
}
