package scenarios

import (
	"context"
	"fmt"
	"net"
	"slices"
	"sync"
	"testing"

	"github.com/twmb/franz-go/pkg/kgo"
	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/minnow/minnow/broker/node/nodetest"
	"github.com/minnow/minnow/protocol/errcode"
)

func TestReplicaThatArrivesDuringAVerificationTakesNoUnverifiedWrite(t *testing.T) {
	c := nodetest.StartCluster(t, "offsets.topic.replication.factor", "1",
		"transaction.state.log.replication.factor", "1", "transaction.state.log.min.isr", "1")
	var coordinator int32
	w := c.Brokers[1].Dial()
	nodetest.Eventually(t, "the id has a coordinator", func() bool {
		found := nodetest.Ask[*kmsg.FindCoordinatorResponse](w, &kmsg.FindCoordinatorRequest{Version: 3, CoordinatorKey: "x", CoordinatorType: 1})
		coordinator = found.NodeID
		return found.ErrorCode == errcode.None
	})
	source, target := coordinator%3+1, (coordinator+1)%3+1

	// The target's verification lasts for as long as it cannot reach the coordinator.
	verifying, resume := make(chan struct{}), make(chan struct{})
	announce, b := sync.OnceFunc(func() { close(verifying) }), c.Brokers[target]
	dial, coordinatorAddress := b.Options.Dial, c.Brokers[coordinator].Addr()
	b.Options.Dial = func(ctx context.Context, network, address string) (net.Conn, error) {
		if address == coordinatorAddress {
			announce()
			select {
			case <-resume:
			case <-ctx.Done():
			}
		}
		return dial(ctx, network, address)
	}
	c.Stop(target)
	b.Start()
	c.CreateTopic([]int32{source})
	c.AwaitState(source, source)
	growth := nodetest.TopicGrowth(3, "t", 2)
	growth.Topics[0].Assignment = []kmsg.CreatePartitionsRequestTopicAssignment{{Replicas: []int32{target}}}
	nodetest.WantCode(t, nodetest.Ask[*kmsg.CreatePartitionsResponse](b.Dial(), growth).Topics[0].ErrorCode, errcode.None)

	p := c.Brokers[coordinator].NewTransactor(nodetest.EpochBumpTxn())
	request := p.Next(0, "unverified")
	request.Topics = append(request.Topics, p.Next(1, "verified").Topics...)
	w = b.Dial()
	w.Send(request)
	<-verifying
	c.Brokers[source].Dial().Reassign(target)
	reader := c.AwaitState(target, target)
	close(resume)
	code := nodetest.ProduceCode(nodetest.Answer[*kmsg.ProduceResponse](w, request))
	p.Finish(false)
	if result := reader.Fetch(nodetest.FetchRequest("t", 0))[0]; result.LastStableOffset != result.HighWatermark {
		t.Errorf("the last stable offset is stuck at %d of %d", result.LastStableOffset, result.HighWatermark)
	}
	nodetest.WantCode(t, code, errcode.NotLeaderForPartition)
}

func TestTransactionsAndGroupsSpanBrokersAndSurviveTheLossOfEach(t *testing.T) {
	nodetest.InBothProtocols(t, func(t *testing.T, protocol nodetest.TxnProtocol) {
		c := nodetest.StartCluster(t, "minnow.topics", "t:3:3")
		var seeds []string
		for _, b := range c.Brokers {
			seeds = append(seeds, b.Addr())
		}
		producer := c.Brokers[1].Client(clientOptions(protocol, kgo.SeedBrokers(seeds...))...)
		for id := int32(1); id <= 3; id++ {
			for _, outcome := range []kgo.TransactionEndTry{kgo.TryAbort, kgo.TryCommit} {
				beginWith(t, producer, slices.Repeat([]string{fmt.Sprint(id, outcome)}, 6)...)
				mustEnd(t, producer, outcome)
			}
			c.Stop(id)
			consumer := c.Brokers[id%3+1].Client(kgo.ConsumerGroup("g"), kgo.ConsumeTopics("t"), kgo.FetchIsolationLevel(kgo.ReadCommitted()))
			for _, record := range nodetest.Consume(t, consumer, 6) {
				if string(record.Value) != fmt.Sprint(id, kgo.TryCommit) {
					t.Fatalf("in round %d the group read %q", id, record.Value)
				}
			}
			if err := consumer.CommitUncommittedOffsets(t.Context()); err != nil {
				t.Fatal(err)
			}
			consumer.Close()
			c.Brokers[id].Start()
		}
	})
}
