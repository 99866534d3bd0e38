//go:build synctests

package scenarios

import (
	"testing"
	"time"

	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/minnow/minnow/broker/monitor/monitortest"
	"github.com/minnow/minnow/broker/node/nodetest"
	"github.com/minnow/minnow/metadata"
	"github.com/minnow/minnow/protocol/errcode"
)

func dialNode(world *monitortest.Cluster, address string) *nodetest.Wire {
	conn, err := world.Machine("client").Dial(world.T.Context(), "tcp", address)
	world.Must(err)
	world.T.Cleanup(func() { _ = conn.Close() })
	w := &nodetest.Wire{Conn: conn, T: world.T}
	nodetest.Ask[*kmsg.MetadataResponse](w, nodetest.MetadataRequest(12))
	return w
}

func recreateTopic(w *nodetest.Wire) {
	nodetest.WantCode(w.T, nodetest.Ask[*kmsg.DeleteTopicsResponse](w, nodetest.TopicDeletion(5, "t")).Topics[0].ErrorCode, errcode.None)
	nodetest.WantCode(w.T, nodetest.Ask[*kmsg.CreateTopicsResponse](w, nodetest.TopicCreation(7, 1, "t")).Topics[0].ErrorCode, errcode.None)
}

func TestLateDeleteTopicsSparesTheTopicThatWasCreatedAgain(t *testing.T) {
	monitortest.Run(t, 1, []string{"minnow.topics=t"}, func(world *monitortest.Cluster) {
		abandoned, live := dialNode(world, "node1:9092"), dialNode(world, "node1:9092")
		recreateTopic(dialNode(world, "node1:9092"))
		abandoned.Send(nodetest.TopicDeletion(5, "t"))
		world.Must(abandoned.Close())
		world.Wait(time.Second)

		began := time.Now()
		for range 10 {
			recreateTopic(live) // The topic is still there, and an older connection may delete it.
		}
		const roundTrips = 20 * 2 * time.Millisecond
		if took := time.Since(began); took > roundTrips+10*time.Millisecond {
			world.T.Errorf("a client on an older connection needed %v", took)
		}
	})
}

func TestDeleteTopicsThatWaitedForTheControllerSparesANewTopic(t *testing.T) {
	monitortest.Run(t, 3, []string{"minnow.topics=t:1:3"}, func(world *monitortest.Cluster) {
		world.Wait(time.Second)
		cutOff, request := dialNode(world, "node1:9092"), nodetest.TopicDeletion(5, "t")
		heal := world.Network.Partition([]string{"node1"}, []string{"node2", "node3"})
		world.Wait(10 * time.Second)
		request.TimeoutMillis = 60_000
		cutOff.Send(request)
		world.Wait(time.Second)
		recreateTopic(dialNode(world, "node2:9092"))
		heal()
		nodetest.WantCode(world.T, nodetest.Answer[*kmsg.DeleteTopicsResponse](cutOff, request).Topics[0].ErrorCode, errcode.UnknownTopicOrPartition)
	})
}

// joinGroup makes "m" a member of the group "g", and returns a function that makes its commits.
func joinGroup(world *monitortest.Cluster, w *nodetest.Wire) func(offset int64) *kmsg.OffsetCommitRequest {
	nodetest.Ask[*kmsg.FindCoordinatorResponse](w, &kmsg.FindCoordinatorRequest{CoordinatorKey: "g"})
	world.Wait(time.Second)
	join := kmsg.NewPtrConsumerGroupHeartbeatRequest()
	join.Version, join.Group, join.MemberID, join.RebalanceTimeoutMillis = 1, "g", "m", 60_000
	join.SubscribedTopicNames, join.Topics = []string{"t"}, []kmsg.ConsumerGroupHeartbeatRequestTopic{}
	joined := nodetest.Ask[*kmsg.ConsumerGroupHeartbeatResponse](w, join)
	nodetest.WantCode(w.T, joined.ErrorCode, errcode.None)
	return func(offset int64) *kmsg.OffsetCommitRequest {
		return &kmsg.OffsetCommitRequest{Version: 9, Group: "g", MemberID: "m", Generation: joined.MemberEpoch, Topics: []kmsg.OffsetCommitRequestTopic{
			{Topic: "t", Partitions: []kmsg.OffsetCommitRequestTopicPartition{{Offset: offset}}},
		}}
	}
}

func mustCommit(w *nodetest.Wire, request *kmsg.OffsetCommitRequest) {
	w.T.Helper()
	nodetest.WantCode(w.T, nodetest.Ask[*kmsg.OffsetCommitResponse](w, request).Topics[0].Partitions[0].ErrorCode, errcode.None)
}

func TestLateOffsetCommitDoesNotReplaceALaterOne(t *testing.T) {
	monitortest.Run(t, 1, []string{"minnow.topics=t"}, func(world *monitortest.Cluster) {
		abandoned, live := dialNode(world, "node1:9092"), dialNode(world, "node1:9092")
		commit := joinGroup(world, live)
		mustCommit(live, commit(7))
		abandoned.Send(commit(3))
		world.Must(abandoned.Close())
		world.Wait(time.Second)
		live.WantStableOffset(7)
	})
}

func TestLateOffsetCommitOfAConsumerOutsideTheGroupDoesNotReplaceALaterOne(t *testing.T) {
	monitortest.Run(t, 1, []string{"minnow.topics=t:2"}, func(world *monitortest.Cluster) {
		abandoned, other, live := dialNode(world, "node1:9092"), dialNode(world, "node1:9092"), dialNode(world, "node1:9092")
		nodetest.Ask[*kmsg.FindCoordinatorResponse](live, &kmsg.FindCoordinatorRequest{CoordinatorKey: "g"})
		world.Wait(time.Second)
		commit := func(partition int32, offset int64) *kmsg.OffsetCommitRequest {
			return &kmsg.OffsetCommitRequest{Version: 9, Group: "g", Generation: -1, Topics: []kmsg.OffsetCommitRequestTopic{
				{Topic: "t", Partitions: []kmsg.OffsetCommitRequestTopicPartition{{Partition: partition, Offset: offset}}},
			}}
		}
		mustCommit(live, commit(0, 7))
		abandoned.Send(commit(0, 3))
		world.Must(abandoned.Close())
		world.Wait(time.Second)
		live.WantStableOffset(7)

		// A commit for another partition comes from another consumer, and says nothing about this one.
		newest := dialNode(world, "node1:9092")
		mustCommit(newest, commit(1, 1))
		live.Send(commit(0, 9))
		world.Must(live.Close())
		world.Wait(time.Second)
		other.WantStableOffset(9)
	})
}

func TestMemberMayCommitOverSeveralConnections(t *testing.T) {
	monitortest.Run(t, 1, []string{"minnow.topics=t"}, func(world *monitortest.Cluster) {
		older, newer := dialNode(world, "node1:9092"), dialNode(world, "node1:9092")
		commit := joinGroup(world, older)
		for offset, w := range []*nodetest.Wire{newer, older, newer, older} {
			mustCommit(w, commit(int64(offset)))
			w.WantStableOffset(int64(offset))
		}
	})
}

func TestMemberKeepsItsConnectionWhenItsCoordinatorGetsANewEpoch(t *testing.T) {
	withReplicas(t, 3, []int32{1, 2}, func(world *monitortest.Cluster, w *nodetest.Wire) {
		commit := joinGroup(world, w)
		mustCommit(w, commit(1))
		epoch := func() int32 { return world.Nodes[0].Image().Topic(metadata.OffsetsTopic).Partitions[0].LeaderEpoch }
		before, request := epoch(), kmsg.NewPtrAlterPartitionAssignmentsRequest()
		request.Topics = []kmsg.AlterPartitionAssignmentsRequestTopic{
			{Topic: metadata.OffsetsTopic, Partitions: []kmsg.AlterPartitionAssignmentsRequestTopicPartition{{Replicas: []int32{1, 3}}}},
		}
		nodetest.Ask[*kmsg.AlterPartitionAssignmentsResponse](w, request)
		if world.Wait(5 * time.Second); epoch() == before {
			world.T.Fatal("the reassignment has not raised the leader epoch")
		}
		mustCommit(w, commit(2))
	})
}
