package node

import (
	"context"
	"net"
	"sync"
	"testing"

	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/minnow/minnow/protocol/errcode"
)

func TestReplicaThatArrivesDuringAVerificationTakesNoUnverifiedWrite(t *testing.T) {
	c := startCluster(t, "offsets.topic.replication.factor", "1",
		"transaction.state.log.replication.factor", "1", "transaction.state.log.min.isr", "1")
	var coordinator int32
	w := c.brokers[1].dial()
	eventually(t, "the id has a coordinator", func() bool {
		found := ask[*kmsg.FindCoordinatorResponse](w, &kmsg.FindCoordinatorRequest{Version: 3, CoordinatorKey: "x", CoordinatorType: 1})
		coordinator = found.NodeID
		return found.ErrorCode == errcode.None
	})
	source, target := coordinator%3+1, (coordinator+1)%3+1

	// The target's verification lasts for as long as it cannot reach the coordinator.
	verifying, resume := make(chan struct{}), make(chan struct{})
	announce, b := sync.OnceFunc(func() { close(verifying) }), c.brokers[target]
	dial, coordinatorAddress := b.network.Dial, c.brokers[coordinator].Addr()
	b.network.Dial = func(ctx context.Context, network, address string) (net.Conn, error) {
		if address == coordinatorAddress {
			announce()
			select {
			case <-resume:
			case <-ctx.Done():
			}
		}
		return dial(ctx, network, address)
	}
	c.stop(target)
	b.start()
	c.createTopic([]int32{source})
	c.awaitState(source, source)
	growth := topicGrowth(3, "t", 2)
	growth.Topics[0].Assignment = []kmsg.CreatePartitionsRequestTopicAssignment{{Replicas: []int32{target}}}
	wantCode(t, ask[*kmsg.CreatePartitionsResponse](b.dial(), growth).Topics[0].ErrorCode, errcode.None)

	p := c.brokers[coordinator].newTransactor(epochBumpTxn())
	request := p.next(0, "unverified")
	request.Topics = append(request.Topics, p.next(1, "verified").Topics...)
	w = b.dial()
	w.send(request)
	<-verifying
	c.brokers[source].dial().reassign(target)
	reader := c.awaitState(target, target)
	close(resume)
	code := produceCode(answer[*kmsg.ProduceResponse](w, request))
	p.finish(false)
	if result := reader.fetch(fetchRequest("t", 0))[0]; result.LastStableOffset != result.HighWatermark {
		t.Errorf("the last stable offset is stuck at %d of %d", result.LastStableOffset, result.HighWatermark)
	}
	wantCode(t, code, errcode.NotLeaderForPartition)
}
