//go:build synctests

package scenarios

import (
	"fmt"
	"testing"
	"time"

	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/minnow/minnow/broker/monitor/monitortest"
	"github.com/minnow/minnow/broker/node/nodetest"
	"github.com/minnow/minnow/metadata"
	"github.com/minnow/minnow/protocol/batch"
	"github.com/minnow/minnow/protocol/errcode"
)

// withReplicas runs a test on fake time, in which the given brokers hold "t" and the
// internal topics. The first of them leads. It passes a client's connection to that one.
func withReplicas(t *testing.T, size int, replicas []int32, test func(*monitortest.Cluster, *nodetest.Wire)) {
	monitortest.Run(t, size, nil, func(world *monitortest.Cluster) {
		conn, err := world.Machine("client").Dial(world.T.Context(), "tcp", fmt.Sprintf("node%d:9092", replicas[0]))
		world.Must(err)
		defer func() { _ = conn.Close() }()
		w := &nodetest.Wire{Conn: conn, T: world.T}
		request := nodetest.TopicCreation(7, -1, "t", metadata.OffsetsTopic, metadata.TransactionsTopic, metadata.ShareStateTopic)
		for i := range request.Topics {
			request.Topics[i].ReplicationFactor = -1
			request.Topics[i].ReplicaAssignment = []kmsg.CreateTopicsRequestTopicReplicaAssignment{{Replicas: replicas}}
		}
		nodetest.WantCode(world.T, nodetest.Ask[*kmsg.CreateTopicsResponse](w, request).Topics[0].ErrorCode, errcode.None)
		world.Wait(time.Second)
		w.MustProduce("t", 0, "first")
		test(world, w)
	})
}

// unconfirmedAnswers returns the codes of the answers that need no commit.
func unconfirmedAnswers(w *nodetest.Wire) map[string]int16 {
	produce := nodetest.ProduceRequest("t", 0, nodetest.BatchOf(batch.Plain(), "with acks=1"))
	produce.Acks = 1
	describe := &kmsg.DescribeTransactionsRequest{TransactionalIDs: []string{"x"}}
	return map[string]int16{
		"produce":       nodetest.ProduceCode(nodetest.Ask[*kmsg.ProduceResponse](w, produce)),
		"fetch beyond":  w.Fetch(nodetest.FetchRequest("t", 100))[0].ErrorCode,
		"latest offset": w.ListOffset(7, 0, -1).ErrorCode,
		"heartbeat":     nodetest.Ask[*kmsg.HeartbeatResponse](w, &kmsg.HeartbeatRequest{Version: 4, Group: "g", MemberID: "m"}).ErrorCode,
		"offsets":       nodetest.Ask[*kmsg.OffsetFetchResponse](w, &kmsg.OffsetFetchRequest{Version: 7, Group: "g"}).ErrorCode,
		"transaction":   nodetest.Ask[*kmsg.DescribeTransactionsResponse](w, describe).TransactionStates[0].ErrorCode,
	}
}

func wantAnswers(w *nodetest.Wire, want map[string]int16) {
	w.T.Helper()
	for name, code := range unconfirmedAnswers(w) {
		if code != want[name] {
			w.T.Errorf("%s: got %s, want %s", name, errcode.Name(code), errcode.Name(want[name]))
		}
	}
}

func TestLeaderThatIsCutOffStopsAnsweringFromItsOwnState(t *testing.T) {
	withReplicas(t, 3, []int32{1, 2, 3}, func(world *monitortest.Cluster, w *nodetest.Wire) {
		world.Network.Partition([]string{"node1"}, []string{"node2", "node3"})
		world.Wait(3100 * time.Millisecond)
		wantAnswers(w, map[string]int16{
			"produce": errcode.NotLeaderForPartition, "fetch beyond": errcode.NotLeaderForPartition, "latest offset": errcode.OffsetNotAvailable,
			"heartbeat": errcode.NotCoordinator, "offsets": errcode.NotCoordinator, "transaction": errcode.NotCoordinator,
		})
	})
}

func TestLeaderWithoutAControllerGoesOnUnlessItHasLostItsFollowersToo(t *testing.T) {
	for name, replicas := range map[string][]int32{"it is the only replica": {1}, "its follower still fetches": {1, 2}} {
		t.Run(name, func(t *testing.T) {
			withReplicas(t, 5, replicas, func(world *monitortest.Cluster, w *nodetest.Wire) {
				world.Network.Partition([]string{"node1", "node2"}, []string{"node3", "node4", "node5"})
				world.Wait(20 * time.Second)
				answers := unconfirmedAnswers(w)
				if answers["produce"] != errcode.None || answers["offsets"] != errcode.None || answers["latest offset"] != errcode.None {
					t.Errorf("the leader answers %v", answers)
				}
			})
		})
	}
}

func TestOneOfTwoVotersGoesOnAloneSinceNobodyCanReplaceIt(t *testing.T) {
	withReplicas(t, 2, []int32{1, 2}, func(world *monitortest.Cluster, w *nodetest.Wire) {
		before := unconfirmedAnswers(w)
		nodetest.WantCode(world.T, before["produce"], errcode.None)
		world.Network.Partition([]string{"node1"}, []string{"node2"})
		world.Wait(20 * time.Second)
		wantAnswers(w, before)
	})
}

func TestShareLeaderStopsAcquiringBeforeAnotherIsChosen(t *testing.T) {
	withReplicas(t, 3, []int32{1, 2, 3}, func(world *monitortest.Cluster, w *nodetest.Wire) {
		start := &kmsg.AlterShareGroupOffsetsRequest{GroupID: "g", Topics: []kmsg.AlterShareGroupOffsetsRequestTopic{
			{Topic: "t", Partitions: []kmsg.AlterShareGroupOffsetsRequestTopicPartition{{}}},
		}}
		nodetest.WantCode(world.T, nodetest.Ask[*kmsg.AlterShareGroupOffsetsResponse](w, start).ErrorCode, errcode.None)
		w.MustProduce("t", 0, make([]string, 1000)...)
		topicID, epoch := world.Nodes[0].Image().Topic("t").ID, int32(-1)
		acquireOne := func() (result kmsg.ShareFetchResponseTopicPartition) {
			epoch++
			response := nodetest.Ask[*kmsg.ShareFetchResponse](w, &kmsg.ShareFetchRequest{
				Version: 2, GroupID: new("g"), MemberID: new("m"), ShareSessionEpoch: epoch, MaxBytes: 1 << 20, MaxRecords: 1, BatchSize: 1, ShareAcquireMode: 1,
				Topics: []kmsg.ShareFetchRequestTopic{{TopicID: topicID, Partitions: []kmsg.ShareFetchRequestTopicPartition{{}}}},
			})
			return response.Topics[0].Partitions[0]
		}
		if result := acquireOne(); len(result.AcquiredRecords) != 1 {
			world.T.Fatalf("the leader answers %+v", result)
		}

		world.Network.Partition([]string{"node1"}, []string{"node2", "node3"})
		for world.Nodes[1].Image().Topic("t").Partitions[0].Leader == 1 {
			world.Wait(time.Millisecond)
		}
		if result := acquireOne(); len(result.AcquiredRecords) > 0 || result.ErrorCode != errcode.NotLeaderForPartition {
			world.T.Errorf("the replaced leader answers %s, with %v", errcode.Name(result.ErrorCode), result.AcquiredRecords)
		}
	})
}
