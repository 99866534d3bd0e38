package node

import (
	"context"
	"slices"
	"time"

	"github.com/minnow/minnow/broker/monitor/report"
	"github.com/minnow/minnow/log/datadir"
	"github.com/minnow/minnow/protocol/errcode"
)

// A broker records lost records in its own data directory and not in the metadata. That way it can
// record a loss before it gives up the records, even without a quorum or while it is stopped. The
// other brokers then copy the entry, so that the loss is still reported after that broker is gone.
const (
	// lossListName names the report that holds a broker's own datadir.LossList.
	lossListName = "loss_list"
	// copyLossesName names a report that makes a broker copy the lists of the others.
	copyLossesName = "copy_losses"
	// syncLossesInterval is how often a broker with losses compares its list with theirs.
	syncLossesInterval = 5 * time.Second
)

// Losses returns the lost records that this node knows of and no operator has acknowledged.
func (n *Node) Losses() []datadir.Loss { return n.storage.dir.Losses().List().Losses }

func (n *Node) reportLosses(reports *report.Server) {
	reports.Add(lossListName, func(context.Context) (any, error) { return n.storage.dir.Losses().List(), nil })
	reports.Add(copyLossesName, func(ctx context.Context) (any, error) {
		lists, _ := gatherLosses(ctx, reports)
		return struct{}{}, n.storage.dir.Losses().Merge(lists...)
	})
	reports.AddForCluster(report.LossesName, func(ctx context.Context) (any, error) { return clusterLosses(ctx, reports), nil })
	reports.OnAcknowledge(func(ctx context.Context, ids []string) error { return n.acknowledgeLosses(ctx, reports, ids) })
}

// gatherLosses returns the list of each live broker, this one included.
func gatherLosses(ctx context.Context, reports *report.Server) (lists []datadir.LossList, silent []int32) {
	for _, answer := range reports.Gather(ctx, lossListName) {
		var list datadir.LossList
		if answer.Decode(&list) == nil {
			lists = append(lists, list)
		} else {
			silent = append(silent, answer.Broker)
		}
	}
	return lists, silent
}

// clusterLosses merges the lists of all live brokers. It writes nothing, so it works even with a
// failed disk.
func clusterLosses(ctx context.Context, reports *report.Server) report.Losses {
	lists, silent := gatherLosses(ctx, reports)
	var merged datadir.LossList
	merged.Merge(lists...)
	return report.Losses{Losses: append([]datadir.Loss{}, merged.Losses...), SilentBrokers: append([]int32{}, silent...)}
}

// acknowledgeLosses acknowledges all of ids or none. It may be repeated.
func (n *Node) acknowledgeLosses(ctx context.Context, reports *report.Server, ids []string) error {
	lists, _ := gatherLosses(ctx, reports)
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
	// A broker that misses this request gets the acknowledgement in its next syncLosses.
	reports.Gather(ctx, copyLossesName)
	return nil
}

// syncLosses copies acknowledgements from the other brokers, and makes those that lack one of this
// broker's losses copy it. It does nothing on a broker without losses.
func (n *Node) syncLosses(ctx context.Context) {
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
