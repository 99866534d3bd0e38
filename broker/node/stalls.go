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
	"github.com/minnow/minnow/metadata/quorum"
)

const (
	// ownStallName is the report in which a broker tells of its own disk: a list of one Stall, or none.
	ownStallName = "own-stall"
	// liveStallTimeout is above the time that a broker gives its disk. A fenced broker answers
	// at once if its disk has stalled, and is more often unreachable, so it gets less.
	liveStallTimeout   = 3 * time.Second
	fencedStallTimeout = 500 * time.Millisecond
)

// watchedStore times the transactions of the metadata store, which writes its file by itself.
type watchedStore struct {
	quorum.Store
	watch *stall.Detector
}

func (s watchedStore) Save(change quorum.State) error {
	return s.watch.Sync(func() error { return s.Store.Save(change) })
}

func (n *Node) addStallReports(desk *report.Server) {
	desk.AddForCluster(ownStallName, func(ctx context.Context) (any, error) { return n.ownStall(ctx), nil })
	desk.AddForCluster(report.StallsName, func(ctx context.Context) (any, error) { return n.gatherStalls(ctx), nil })
}

func (n *Node) ownStall(ctx context.Context) []report.Stall {
	state := n.storage.watch.Check(ctx)
	if state.Waited == 0 {
		return nil
	}
	return []report.Stall{{Broker: n.Settings().NodeID(), Seconds: int64(state.Waited.Seconds()), IsPastTimeout: state.IsStalled}}
}

// gatherStalls asks the fenced brokers too, since a stall gets a broker fenced.
func (n *Node) gatherStalls(ctx context.Context) []report.Stall {
	brokers := n.Image().Brokers()
	stalls := make([][]report.Stall, len(brokers))
	var asking sync.WaitGroup
	for i, broker := range brokers {
		asking.Go(func() {
			if stalls[i] = n.stallOf(ctx, broker); len(stalls[i]) > 0 {
				stalls[i][0].IsFenced = broker.Fenced
			}
		})
	}
	asking.Wait()
	return slices.Concat(stalls...)
}

// stallOf returns nothing for a broker that does not answer, which health and the doctor notice by themselves.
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
