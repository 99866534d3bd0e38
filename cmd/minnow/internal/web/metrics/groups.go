package metrics

import (
	"context"
	"maps"
	"slices"

	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/minnow/minnow/broker/monitor"
	"github.com/minnow/minnow/broker/monitor/lag"
	"github.com/minnow/minnow/broker/node"
	"github.com/minnow/minnow/protocol/errcode"
	"github.com/minnow/minnow/txn"
)

func (s *scrape) transactions(ctx context.Context, service *txn.Service) {
	ctx, cancel := context.WithTimeout(ctx, scrapeTimeout/4)
	defer cancel()
	listed := service.ListTransactions(ctx, &kmsg.ListTransactionsRequest{StateFilters: []string{"Ongoing"}, DurationFilterMillis: -1})
	if listed.ErrorCode == errcode.None {
		s.count(gauge("open_transactions", "Open transactions that this broker coordinates."), int64(len(listed.TransactionStates)))
	}
}

// sums adds up values by a pair of labels. Long group names that are equal after truncation
// therefore share one series.
type sums map[[2]string]int64

// largestOf returns the labels of the series that fit into a family.
func (s *scrape) largestOf(kind string, values sums) [][2]string {
	labels := slices.SortedFunc(maps.Keys(values), func(a, b [2]string) int { return slices.Compare(a[:], b[:]) })
	return largest(s, kind, labels, func(labels [2]string) int64 { return values[labels] })
}

func (s *scrape) groups(ctx context.Context, n *node.Node) {
	groups := n.Groups().Summaries(ctx, true)
	states, members, lags := make(sums), make(sums), make(sums)
	for _, group := range groups {
		states[[2]string{group.Type, group.State}]++
		if group.Type != "share" {
			members[[2]string{monitor.Truncate(group.ID)}] += int64(len(group.Members))
		}
	}
	cluster := lag.Cluster{Self: n.Settings().NodeID(), Image: n.Image(), Replicas: n.Replicas(), Send: n.Peers().Do}
	isUpperBound := make(map[[2]string]bool)
	for _, measured := range cluster.Measure(ctx, groups) {
		labels := [2]string{monitor.Truncate(measured.Group), measured.Topic}
		lags[labels] += measured.Records
		isUpperBound[labels] = isUpperBound[labels] || measured.AtMost
	}
	for labels, count := range states {
		s.count(gauge("groups", "Groups that this broker coordinates.", "type", "state"), count, labels[:]...)
	}
	for _, labels := range s.largestOf("group", members) {
		s.count(gauge("group_members", "Members of a classic or consumer group.", "group"), members[labels], labels[0])
	}
	for _, labels := range s.largestOf("group_lag", lags) {
		s.count(gauge("group_lag_records", "Records of a topic that a group has yet to read.", "group", "topic"), lags[labels], labels[:]...)
		s.flag(gauge("group_lag_at_most", "1 if the group's lag is only an upper bound.", "group", "topic"), isUpperBound[labels], labels[:]...)
	}
}
