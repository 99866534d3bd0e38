package replica_test

import (
	"errors"
	"fmt"
	"maps"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"sync"
	"testing"

	"github.com/twmb/franz-go/pkg/kgo"

	"github.com/minnow/minnow/broker/node/nodetest"
	"github.com/minnow/minnow/internal/admin"
	"github.com/minnow/minnow/protocol/errcode"
)

// copyOfDisk returns a copy of a broker's data directory, as a snapshot of its machine would.
func copyOfDisk(b *nodetest.Broker) string {
	b.T.Helper()
	path := filepath.Join(b.T.TempDir(), "copy")
	// A file may be replaced while it is copied.
	nodetest.Eventually(b.T, "the directory is copied", func() bool {
		return os.RemoveAll(path) == nil && os.CopyFS(path, os.DirFS(b.Values["log.dirs"])) == nil
	})
	return path
}

// crash stops brokers together, and leaves them no proof of a clean shutdown.
func crash(c *nodetest.Cluster, ids ...int32) {
	c.T.Helper()
	together(c, ids, func(b *nodetest.Broker) error {
		return errors.Join(b.Kill(), os.Remove(filepath.Join(b.Values["log.dirs"], "minnow.shutdown")))
	})
}

func together(c *nodetest.Cluster, ids []int32, act func(*nodetest.Broker) error) {
	c.T.Helper()
	var running sync.WaitGroup
	for _, id := range ids {
		running.Go(func() {
			if err := act(c.Brokers[id]); err != nil {
				c.T.Errorf("broker %d: %v", id, err)
			}
		})
	}
	if running.Wait(); c.T.Failed() {
		c.T.FailNow()
	}
}

// awaitSyncedLeader returns a connection to whichever broker leads "t" with the given ISR.
func awaitSyncedLeader(c *nodetest.Cluster, isr ...int32) *nodetest.Wire {
	c.T.Helper()
	var leader int32
	nodetest.Eventually(c.T, fmt.Sprint("the ISR is ", isr), func() bool {
		state := c.Brokers[isr[0]].Image().Topic("t").Partitions[0]
		leader = state.Leader
		return state.AcceptsWrites() && slices.Equal(slices.Sorted(slices.Values(state.ISR)), isr) && len(state.Unverified()) == 0
	})
	return c.AwaitState(leader, isr...)
}

func adminOf(b *nodetest.Broker) *admin.Client {
	b.T.Helper()
	client, err := admin.New(kgo.SeedBrokers(b.Addr()))
	if err != nil {
		b.T.Fatal(err)
	}
	b.T.Cleanup(client.Close)
	return client
}

func healthOf(b *nodetest.Broker) string {
	b.T.Helper()
	health, err := adminOf(b).Health(b.T.Context())
	if err != nil {
		b.T.Fatal(err)
	}
	return health.Status + ": " + strings.Join(health.Problems, "; ")
}

func electUnclean(b *nodetest.Broker) {
	b.T.Helper()
	client := adminOf(b)
	nodetest.Eventually(b.T, "the controller holds an unclean election", func() bool {
		elections, err := client.ElectUnclean(b.T.Context(), []string{"t"})
		return err == nil && slices.Equal(elections, []admin.Election{{Topic: "t"}})
	})
}

// clusterWithOneVoter keeps its quorum while brokers 2 and 3 are down.
func clusterWithOneVoter(t *testing.T) *nodetest.Cluster {
	c := nodetest.NewCluster(t)
	for id := int32(1); id <= 3; id++ {
		values := nodetest.SettingsOf("node.id", fmt.Sprint(id), "log.dirs", t.TempDir(), "replica.fetch.backoff.ms", "20",
			"controller.listener.names", "CONTROLLER", "controller.quorum.voters", "1@node1:9093",
			"broker.session.timeout.ms", "60000", "replica.fetch.wait.max.ms", "20", "process.roles", "broker")
		if id == 1 {
			values["process.roles"], values["listeners"] = "broker,controller", "PLAINTEXT://127.0.0.1:0,CONTROLLER://127.0.0.1:9093"
			values["advertised.listeners"] = "PLAINTEXT://127.0.0.1:0,CONTROLLER://node1:9093"
		}
		c.Brokers[id] = &nodetest.Broker{T: t, Options: c.NetworkOf(id), Values: values}
		c.Brokers[id].Start()
	}
	return c
}

// awaitCommitted waits until a broker's own replica of "t" knows that end is committed.
func awaitCommitted(b *nodetest.Broker, end int64) {
	b.T.Helper()
	nodetest.Eventually(b.T, "the follower knows the high watermark", func() bool {
		p, err := b.Replicas().Partition(b.Image().Topic("t").ID, 0)
		return err == nil && p.Log().Offsets().HighWatermark == end
	})
}

func TestMostCompleteLogWinsWhenTheLeaderComesBackFromACopy(t *testing.T) {
	for _, minISR := range []string{"1", "2"} {
		t.Run("minimum ISR "+minISR, func(t *testing.T) {
			t.Parallel()
			c := nodetest.StartCluster(t)
			c.CreateTopic([]int32{1, 2, 3}, "min.insync.replicas", minISR)
			w := c.Brokers[1].Dial()
			w.MustProduce("t", 0, "a")
			old := copyOfDisk(c.Brokers[1])
			w.MustProduce("t", 0, "b")
			crash(c, 1, 2, 3)
			c.Brokers[1].Values["log.dirs"] = old
			together(c, []int32{1, 2, 3}, (*nodetest.Broker).TryStart)
			awaitSyncedLeader(c, 1, 2, 3).AwaitValues(0, "a", "b")
		})
	}
}

func TestCopyOfACleanlyStoppedNodeCatchesUpWithItsCluster(t *testing.T) {
	t.Parallel()
	c := nodetest.StartCluster(t, nearest()...)
	c.CreateTopic([]int32{1, 2, 3}, "min.insync.replicas", "2")
	c.Brokers[1].Dial().MustProduce("t", 0, "a")
	c.Stop(3)
	old := copyOfDisk(c.Brokers[3])
	c.Brokers[3].Start()
	c.AwaitState(1, 1, 2, 3).MustProduce("t", 0, "b")
	c.Stop(3)
	c.Brokers[3].Values["log.dirs"] = old
	c.Brokers[3].Start()
	c.AwaitState(1, 1, 2, 3)
	c.Brokers[3].Dial().AwaitValues(0, "a", "b")
}

func TestCopyStartedBesideItsNodeIsRefused(t *testing.T) {
	for name, start := range map[string]func(*testing.T) *nodetest.Cluster{
		"one of three voters": func(t *testing.T) *nodetest.Cluster { return nodetest.StartCluster(t, "broker.rack", "") },
		"the only voter":      clusterWithOneVoter,
	} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			c := start(t)
			c.CreateTopic([]int32{1, 2, 3}, "min.insync.replicas", "2")
			w := c.Brokers[1].Dial()
			w.MustProduce("t", 0, "a")
			second := &nodetest.Broker{T: t, Options: c.NetworkOf(9), Values: maps.Clone(c.Brokers[1].Values)}
			second.Values["log.dirs"] = copyOfDisk(c.Brokers[1])
			w.MustProduce("t", 0, "b")
			if err := second.TryStart(); err == nil || !strings.Contains(err.Error(), "another process is already running as this node") {
				t.Fatalf("the copy started with %v", err)
			}
			w.MustProduce("t", 0, "c")
			c.AwaitState(1, 1, 2, 3).AwaitValues(0, "a", "b", "c")
		})
	}
}

func TestCommittedRecordsAreServedAfterARestartBelowTheMinimumISR(t *testing.T) {
	t.Parallel()
	c := clusterWithOneVoter(t)
	c.CreateTopic([]int32{1, 2, 3}, "min.insync.replicas", "2")
	c.Brokers[1].Dial().MustProduce("t", 0, "a", "b")
	c.Stop(2)
	c.Stop(3)
	nodetest.WantCode(t, produceWith(c.AwaitState(1, 1), 1, 60_000, "uncommitted").ErrorCode, errcode.None)
	c.Stop(1)
	c.Brokers[1].Start()
	c.AwaitState(1, 1).AwaitValues(0, "a", "b")

	// After a crash nothing shows that the disk is not an old copy, so it only serves reads.
	crash(c, 1)
	c.Brokers[1].Start()
	w := c.AwaitState(1, 1)
	w.AwaitValues(0, "a", "b")
	nodetest.WantCode(t, produceWith(w, 1, 60_000, "refused").ErrorCode, errcode.NotEnoughReplicas)
	nodetest.WantCode(t, w.Fetch(nodetest.FetchRequest("t", 9))[0].ErrorCode, errcode.NotLeaderForPartition)
	if got := healthOf(c.Brokers[1]); !strings.HasPrefix(got, "unhealthy") || !strings.Contains(got, "read-only") {
		t.Errorf("health says %q", got)
	}
	c.Brokers[3].Start()
	awaitSyncedLeader(c, 1, 3).AwaitValues(0, "a", "b")
}

// restoreLastReplica has broker 2, the last in the ISR, lead from a copy that lacks "b". Broker 3 has that, and is down.
func restoreLastReplica(t *testing.T) (*nodetest.Cluster, *nodetest.Wire) {
	t.Parallel()
	c := clusterWithOneVoter(t)
	c.CreateTopic([]int32{2, 3})
	w := c.Brokers[2].Dial()
	w.MustProduce("t", 0, "a")
	old := copyOfDisk(c.Brokers[2])
	w.MustProduce("t", 0, "b")
	awaitCommitted(c.Brokers[3], 2)
	c.Stop(3)
	c.Stop(2)
	c.Brokers[2].Values["log.dirs"] = old
	c.Brokers[2].Start()
	return c, awaitSyncedLeader(c, 2)
}

func TestFollowerTakesOverFromALeaderThatLacksCommittedRecords(t *testing.T) {
	c, _ := restoreLastReplica(t)
	c.Brokers[3].Start()
	c.AwaitState(3, 2, 3).AwaitValues(0, "a", "b")
}

func TestFollowerGivesUpCommittedRecordsOnlyAfterAnUncleanElection(t *testing.T) {
	c, w := restoreLastReplica(t)
	w.MustProduce("t", 0, "other")
	follower := c.Brokers[3]
	follower.Start()
	follower.AwaitLog("keeping committed records that the leader lacks")
	awaitCommitted(follower, 2)
	if got := healthOf(c.Brokers[1]); strings.HasPrefix(got, "Online") {
		t.Errorf("health says %q", got)
	}
	electUnclean(c.Brokers[1])
	c.AwaitState(2, 2, 3).AwaitValues(0, "a", "other")
	if losses := follower.Losses(); len(losses) != 1 || losses[0].First != 1 || losses[0].Last != 1 {
		t.Errorf("the losses are %+v", losses)
	}
}

func TestUncleanElectionRecordsWhereTheLossBegins(t *testing.T) {
	t.Parallel()
	c := clusterWithOneVoter(t)
	c.CreateTopic([]int32{3, 2})
	c.Brokers[3].Dial().MustProduce("t", 0, "a")
	c.Stop(2)
	c.AwaitState(3, 3).MustProduce("t", 0, "lost")
	c.Stop(3)
	c.Brokers[2].Start()
	electUnclean(c.Brokers[1])
	c.AwaitState(2, 2).AwaitValues(0, "a")
	if losses := c.Brokers[2].Losses(); len(losses) != 1 || losses[0].First != 1 {
		t.Errorf("the losses are %+v", losses)
	}
	c.Brokers[3].Start()
	c.AwaitState(2, 2, 3).AwaitValues(0, "a")
}
