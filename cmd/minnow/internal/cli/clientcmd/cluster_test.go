package clientcmd

import (
	"crypto/rand"
	"fmt"
	"strings"
	"testing"

	"github.com/minnow/minnow/cmd/minnow/internal/cli"
	"github.com/minnow/minnow/internal/admin"
)

// loads returns "REPLICAS/LEADERS" for each broker.
func (s shell) loads() string {
	var loads []string
	for _, broker := range decode[admin.Cluster](s, "cluster status").Brokers {
		loads = append(loads, fmt.Sprintf("%d/%d", broker.Replicas, broker.Leaders))
	}
	return strings.Join(loads, " ")
}

func (s shell) expectLoads(want string) {
	s.Helper()
	if got := s.loads(); got != want {
		s.Fatalf("the loads are %s, want %s", got, want)
	}
}

func TestRebalanceEvensLoadOntoABrokerThatHasNone(t *testing.T) {
	t.Parallel()
	s := startCluster(t, 4)
	must(t, s.cluster.Stop(4))
	s.eventually("health", "broker 4 is down")
	s.ok("topic create t -p 12 -r 2")
	s.ok("cluster drain 4 -y")
	var input strings.Builder
	for i := range 300 {
		fmt.Fprintf(&input, "%d:%[1]d\n", i)
	}
	s.with(input.String()).ok("produce t -K :")
	records := s.ok("consume t --json")
	ready, err := s.cluster.Launch(4)
	must(t, err)
	must(t, ready(t.Context()))
	s.ok("health --wait 1m")

	s.ok("cluster rebalance --dry-run", "4 0 -> 6 0 -> 3")
	s.expect(cli.ExitUsage, "cluster rebalance", "pass --yes")
	s.ok("cluster rebalance --yes --throttle 10MiB")
	s.eventually("cluster rebalance", "The cluster is balanced.")
	s.expectLoads("6/3 6/3 6/3 6/3")
	s.prints("consume t --json", records)

	s.expect(cli.ExitFailure, "cluster remove 4 -y", "still has replicas", "cluster drain")
	s.expect(cli.ExitNotFound, "cluster drain 9 -y", "no broker 9")
	s.expect(cli.ExitFailure, "cluster drain 2 3 4 -y", "--shrink")
	s.ok("cluster drain 4 -y")
	s.ok("cluster remove 4 -y", "no longer votes")
	s.expect(cli.ExitFailure, "cluster remove 4 -y", "stop it first")
	must(t, s.cluster.Stop(4))
	s.eventually("cluster remove 4 -y", "Removed node 4")
	s.ok("health --wait 1m", "healthy: 3 brokers")
	// A drain places each replica in turn, which now and then leaves 9, 8 and 7.
	s.ok("cluster rebalance -y")
	s.eventually("cluster rebalance", "The cluster is balanced.")
	s.expectLoads("8/4 8/4 8/4")
	s.ok("cluster drain 2 3 --shrink -y", "1 8 -> 12")
	s.eventually("cluster status", "12 12")
	s.prints("consume t --json", records)
}

func TestPromoteGivesAnObserverAVote(t *testing.T) {
	t.Parallel()
	s := startCluster(t, 3)
	s.ok("cluster remove 3 -y", "no longer votes")
	s.ok("cluster status", "observer")
	s.expect(cli.ExitNotFound, "cluster promote 9", "no node 9")
	for range 2 {
		s.prints("cluster promote 3", "Node 3 is a voter.\n")
		for _, node := range decode[admin.Cluster](s, "cluster status").Quorum.Nodes {
			if !node.Voter {
				t.Errorf("node %d has no vote", node.ID)
			}
		}
	}
}

func TestAnInterruptedDrainLeavesNoMoveAndNoThrottle(t *testing.T) {
	t.Parallel()
	s := startCluster(t, 2)
	s.ok("topic create t -r 1")
	for range 3 {
		value := make([]byte, 900<<10)
		rand.Read(value)
		s.with(string(value)).ok("produce t --whole")
	}
	before, leader := s.loads(), decode[admin.TopicDetail](s, "topic describe t").Partitions[0].Leader
	start := func() job {
		drain := s.background(fmt.Sprintf("cluster drain %d --throttle 1KiB --json -y", leader))
		s.eventually("cluster status", "Moving: 1")
		s.eventually("topic describe t", "throttled.replicas")
		return drain
	}
	expectAsBefore := func() {
		t.Helper()
		s.eventually("cluster status", "State: ok NODE")
		s.eventually("topic describe t --all-configs", "leader.replication.throttled.replicas - default")
		s.expectLoads(before)
	}
	drain := start()
	s.expect(cli.ExitFailure, "cluster rebalance -y", "being moved already", "cluster cancel")
	drain.interrupt()
	if code, stderr := drain.wait(); code != cli.ExitFailure || !strings.Contains(stderr, "the others were called off") {
		t.Fatalf("exit %d, %s", code, stderr)
	}
	expectAsBefore()

	drain = start()
	s.ok("cluster cancel -y", "Called off 1 move")
	expectAsBefore()
	drain.interrupt()
	if code, stderr := drain.wait(); code != cli.ExitFailure {
		t.Fatalf("a drain that was called off exits with %d, %s", code, stderr)
	}
}

func TestHealthTellsDegradedFromUnhealthy(t *testing.T) {
	t.Parallel()
	s := startCluster(t, 3, "minnow.topics=t:1:3")
	s.eventually("health --json", `{"status":"healthy","brokerCount":3,"partitionCount":1,"problems":[],"losses":[]}`)
	must(t, s.cluster.Stop(3))
	s.eventually("health", "degraded: 2 brokers, 1 partition broker 3 is down partitions with a replica out of sync: 1, such as t-0")
	s.expect(cli.ExitFailure, "health")
	s.ok("health --allow-degraded")
	s.expect(cli.ExitFailure, "cluster rebalance -y", "broker 3 is down")
	s.ok("topic list", "1 under-replicated")
	s.ok("topic alter t -c min.insync.replicas=3")
	s.eventually("health --allow-degraded", "below min.insync.replicas: 1")
	s.expect(cli.ExitFailure, "health --allow-degraded", "unhealthy")
	must(t, s.cluster.Kill(2))
	s.eventually("health --timeout 1s", "quorum has no leader")
	s.eventually("health --timeout 1s", "unhealthy: 1 broker,")
}
