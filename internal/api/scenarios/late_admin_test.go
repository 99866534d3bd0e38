//go:build synctests

package scenarios

import (
	"testing"
	"time"

	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/minnow/minnow/internal/node/nodetest"
	"github.com/minnow/minnow/internal/observe/observetest"
	"github.com/minnow/minnow/protocol/errcode"
)

func dialNode(world *observetest.World, address string) *nodetest.Wire {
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
	observetest.Run(t, 1, []string{"minnow.topics=t"}, func(world *observetest.World) {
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
	observetest.Run(t, 3, []string{"minnow.topics=t:1:3"}, func(world *observetest.World) {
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
