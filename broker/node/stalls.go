package node

import (
	"context"
	"slices"
	"sync"
	"time"

	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/minnow/minnow/broker/monitor/report"
	"github.com/minnow/minnow/internal/platform/stall"
	"github.com/minnow/minnow/metadata"
)

const (
	// ownStallName names the report on a broker's own disk, which is a list of one Stall or none.
	ownStallName = "own-stall"
	// liveStallTimeout is longer than a broker waits for its disk before it answers. A fenced broker
	// gets less time: it answers at once if its disk has stalled, and otherwise it is probably
	// unreachable.
	liveStallTimeout   = 3 * time.Second
	fencedStallTimeout = 500 * time.Millisecond
)

func (n *Node) addStallReports(reports *report.Server) {
	reports.AddForCluster(ownStallName, func(ctx context.Context) (any, error) { return n.ownStall(ctx), nil })
	reports.AddForCluster(report.StallsName, func(ctx context.Context) (any, error) { return n.gatherStalls(ctx), nil })
}

// CheckDisk touches the disk, and waits up to two seconds for it to answer.
func (n *Node) CheckDisk(ctx context.Context) stall.State { return n.storage.stalls.Check(ctx) }

func (n *Node) ownStall(ctx context.Context) []report.Stall {
	state := n.CheckDisk(ctx)
	if state.Waited == 0 {
		return nil
	}
	return []report.Stall{{Broker: n.Settings().NodeID(), Seconds: int64(state.Waited.Seconds()), IsPastTimeout: state.IsStalled}}
}

// gatherStalls asks every broker whether its disk has stalled. It includes fenced brokers, because a
// stall gets a broker fenced.
func (n *Node) gatherStalls(ctx context.Context) []report.Stall {
	brokers := n.Image().Brokers()
	stalls := make([][]report.Stall, len(brokers))
	var requests sync.WaitGroup
	for i, broker := range brokers {
		requests.Go(func() {
			stalls[i] = n.stallOf(ctx, broker)
			if len(stalls[i]) > 0 {
				stalls[i][0].IsFenced = broker.Fenced
			}
		})
	}
	requests.Wait()
	return slices.Concat(stalls...)
}

// stallOf returns nothing for a broker that does not answer. The health check and the doctor report
// such a broker anyway.
func (n *Node) stallOf(ctx context.Context, broker *metadata.Broker) (stalls []report.Stall) {
	if broker.ID == n.Settings().NodeID() {
		return n.ownStall(ctx)
	}
	ctx, cancel := context.WithTimeout(ctx, liveStallTimeout)
	defer cancel()
	var response kmsg.Response
	if request := report.NewRequest(ownStallName); broker.Fenced {
		ctx, cancel := context.WithTimeout(ctx, fencedStallTimeout)
		defer cancel()
		response, _ = n.peers.DoOnce(ctx, broker, request)
	} else {
		response, _ = n.peers.Do(ctx, broker.ID, request)
	}
	if described, isAnswered := response.(*kmsg.DescribeClusterResponse); isAnswered {
		if answers, err := report.Answers(described); err == nil {
			_ = answers[0].Decode(&stalls)
		}
	}
	return stalls
}
