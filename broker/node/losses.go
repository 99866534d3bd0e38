package node

import (
	"context"
	"slices"
	"time"

	"github.com/minnow/minnow/broker/monitor/report"
	"github.com/minnow/minnow/log/datadir"
	"github.com/minnow/minnow/protocol/errcode"
)

// A broker records a loss in its own data directory, because that works before the
// records are given up even without a quorum, and while the broker is stopped. The
// other brokers then copy it, so that it still shows once that broker is gone.
const (
	// lossListName is the report in which a broker gives its own datadir.LossList.
	lossListName = "loss_list"
	// copyLossesName is a report that has a broker copy the lists of the others.
	copyLossesName = "copy_losses"
	// shareLossesInterval is how often a broker with losses compares its list with theirs.
	shareLossesInterval = 5 * time.Second
)

// Losses returns the lost records that this node knows of and no operator has acknowledged.
func (n *Node) Losses() []datadir.Loss { return n.storage.dir.Losses().List().Losses }

func (n *Node) reportLosses(desk *report.Server) {
	desk.Add(lossListName, func(context.Context) (any, error) { return n.storage.dir.Losses().List(), nil })
	desk.Add(copyLossesName, func(ctx context.Context) (any, error) {
		lists, _ := gatherLosses(ctx, desk)
		return struct{}{}, n.storage.dir.Losses().Merge(lists...)
	})
	desk.AddForCluster(report.LossesName, func(ctx context.Context) (any, error) { return clusterLosses(ctx, desk), nil })
	desk.OnAcknowledge(func(ctx context.Context, ids []string) error { return n.acknowledgeLosses(ctx, desk, ids) })
}

// gatherLosses returns the list of each live broker, this one included.
func gatherLosses(ctx context.Context, desk *report.Server) (lists []datadir.LossList, silent []int32) {
	for _, answer := range desk.Gather(ctx, lossListName) {
		var list datadir.LossList
		if answer.Decode(&list) == nil {
			lists = append(lists, list)
		} else {
			silent = append(silent, answer.Broker)
		}
	}
	return lists, silent
}

// clusterLosses writes nothing, so that it answers even if the disk does not.
func clusterLosses(ctx context.Context, desk *report.Server) report.Losses {
	lists, silent := gatherLosses(ctx, desk)
	var merged datadir.LossList
	merged.Merge(lists...)
	return report.Losses{Losses: append([]datadir.Loss{}, merged.Losses...), SilentBrokers: append([]int32{}, silent...)}
}

// acknowledgeLosses acknowledges all of ids or none. It may be repeated.
func (n *Node) acknowledgeLosses(ctx context.Context, desk *report.Server, ids []string) error {
	lists, _ := gatherLosses(ctx, desk)
	known := make(map[string]bool)
	for _, list := range lists {
		for _, loss := range list.Losses {
			known[loss.ID] = true
		}
		for _, id := range list.Acknowledged {
			known[id] = true
		}
	}
	for _, id := range ids {
		if !known[id] {
			return errcode.New(errcode.ResourceNotFound, "no loss has the id %.40q", id)
		}
	}
	if err := n.storage.dir.Losses().Merge(append(lists, datadir.LossList{Acknowledged: ids})...); err != nil {
		n.logger.Error("cannot store an acknowledgement of lost records", "error", err)
		return errcode.New(errcode.KafkaStorageError, "broker %d cannot store the acknowledgement: see its log", n.Settings().NodeID())
	}
	n.logger.Info("an operator has acknowledged lost records", "ids", ids)
	// A broker that misses this learns of it the next time that it shares its losses.
	desk.Gather(ctx, copyLossesName)
	return nil
}

// shareLosses learns of acknowledgements, and has the brokers that lack one of this
// broker's losses copy it. Without losses it does nothing.
func (n *Node) shareLosses(ctx context.Context) {
	if len(n.Losses()) == 0 {
		return
	}
	lists, _ := gatherLosses(ctx, n.reports)
	if err := n.storage.dir.Losses().Merge(lists...); err != nil {
		n.logger.Warn("cannot copy the other brokers' lists of lost records", "error", err)
	}
	sameID := func(a, b datadir.Loss) bool { return a.ID == b.ID }
	if slices.ContainsFunc(lists, func(list datadir.LossList) bool { return !slices.EqualFunc(list.Losses, n.Losses(), sameID) }) {
		n.reports.Gather(ctx, copyLossesName)
	}
}
