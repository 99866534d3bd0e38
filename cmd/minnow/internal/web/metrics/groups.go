package metrics

import (
	"context"

	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/minnow/minnow/broker/monitor"
	"github.com/minnow/minnow/broker/monitor/lag"
	"github.com/minnow/minnow/broker/node"
	"github.com/minnow/minnow/protocol/errcode"
	"github.com/minnow/minnow/txn"
)

func (s *scrape) transactions(ctx context.Context, service *txn.Service) {
	ctx, cancel := context.WithTimeout(ctx, patience/4)
	defer cancel()
	listed := service.ListTransactions(ctx, &kmsg.ListTransactionsRequest{StateFilters: []string{"Ongoing"}, DurationFilterMillis: -1})
	if listed.ErrorCode == errcode.None {
		s.count(gauge("open_transactions", "Open transactions that this broker coordinates."), int64(len(listed.TransactionStates)))
	}
}

// sums adds up values by two labels, in the order in which those first appear. Long
// names that differ only past their cut thus share a series.
type sums struct {
	rows  []sum
	index map[[2]string]int
}

type sum struct {
	labels [2]string
	value  int64
}

func (s *sums) add(first, second string, value int64) {
	labels := [2]string{first, second}
	if position, isKnown := s.index[labels]; isKnown {
		s.rows[position].value += value
		return
	}
	if s.index == nil {
		s.index = make(map[[2]string]int)
	}
	s.index[labels], s.rows = len(s.rows), append(s.rows, sum{labels, value})
}

func (s *scrape) groups(ctx context.Context, n *node.Node) {
	groups := n.Groups().Summaries(ctx, true)
	var states, members, lags sums
	for _, group := range groups {
		id := monitor.Truncate(group.ID)
		if states.add(group.Type, group.State, 1); group.Type != "share" {
			members.add(id, "", int64(len(group.Members)))
		}
	}
	cluster := lag.Cluster{Self: n.Settings().NodeID(), Image: n.Image(), Replicas: n.Replicas(), Send: n.Peers().Do}
	isUpperBound := make(map[[2]string]bool)
	for _, measured := range cluster.Measure(ctx, groups) {
		id := monitor.Truncate(measured.Group)
		lags.add(id, measured.Topic, measured.Records)
		if measured.AtMost {
			isUpperBound[[2]string{id, measured.Topic}] = true
		}
	}
	value := func(row sum) int64 { return row.value }
	for _, row := range states.rows {
		s.count(gauge("groups", "Groups that this broker coordinates.", "type", "state"), row.value, row.labels[:]...)
	}
	for _, row := range largest(s, "group", members.rows, value) {
		s.count(gauge("group_members", "Members of a classic or consumer group.", "group"), row.value, row.labels[0])
	}
	for _, row := range largest(s, "group_lag", lags.rows, value) {
		s.count(gauge("group_lag_records", "Records of a topic that a group has yet to read.", "group", "topic"), row.value, row.labels[:]...)
		s.flag(gauge("group_lag_at_most", "1 if the group's lag is only an upper bound.", "group", "topic"), isUpperBound[row.labels], row.labels[:]...)
	}
}
