package metrics

import (
	"context"
	"sync"

	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/minnow/minnow/broker/monitor"
	"github.com/minnow/minnow/broker/node"
	"github.com/minnow/minnow/groupcoord"
	"github.com/minnow/minnow/protocol"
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
	ends := logEnds(ctx, n, groups)
	var states, members, lags sums
	for _, group := range groups {
		id := monitor.Truncate(group.ID)
		if states.add(group.Type, group.State, 1); group.Type != "share" {
			members.add(id, "", int64(len(group.Members)))
		}
		// A sum over some partitions would pass for the lag of all.
		unknown := make(map[string]bool)
		for _, committed := range group.Offsets {
			if end, exists := ends[protocol.TopicPartition{committed.Topic, committed.Partition}]; exists && end < 0 {
				unknown[committed.Topic] = true
			}
		}
		for _, committed := range group.Offsets {
			if end, exists := ends[protocol.TopicPartition{committed.Topic, committed.Partition}]; exists && committed.Offset >= 0 && !unknown[committed.Topic] {
				lags.add(id, committed.Topic, max(0, end-committed.Offset))
			}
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
		s.count(gauge("group_lag_records", "Offsets between a group's commits and the log ends of a topic.", "group", "topic"), row.value, row.labels[:]...)
	}
}

// logEnds returns the log end of each existing partition for which a group has an
// offset, or -1 if its leader did not say. It asks other brokers with
// OffsetForLeaderEpoch which, unlike ListOffsets, a broker's ACLs always allow.
func logEnds(ctx context.Context, n *node.Node, groups []groupcoord.Summary) map[protocol.TopicPartition]int64 {
	image := n.Image()
	ends, requests := make(map[protocol.TopicPartition]int64), make(map[int32]*kmsg.OffsetForLeaderEpochRequest)
	for _, group := range groups {
		for _, committed := range group.Offsets {
			key, topic := protocol.TopicPartition{committed.Topic, committed.Partition}, image.Topic(committed.Topic)
			if _, isKnown := ends[key]; isKnown || topic == nil || key.Partition < 0 || int(key.Partition) >= len(topic.Partitions) {
				continue
			}
			ends[key] = -1
			if state := &topic.Partitions[key.Partition]; state.Leader != n.Settings().NodeID() {
				requests[state.Leader] = askForEnd(requests[state.Leader], key, state.LeaderEpoch)
			} else if partition, err := n.Replicas().Partition(topic.ID, key.Partition); err == nil && partition.Log() != nil {
				ends[key] = partition.Log().Offsets().End
			}
		}
	}
	var mu sync.Mutex
	var asking sync.WaitGroup
	for leader, request := range requests {
		asking.Go(func() {
			answer, err := n.Peers().Do(ctx, leader, request)
			response, ok := answer.(*kmsg.OffsetForLeaderEpochResponse)
			if err != nil || !ok {
				return
			}
			mu.Lock()
			defer mu.Unlock()
			for _, topic := range response.Topics {
				for _, partition := range topic.Partitions {
					ends[protocol.TopicPartition{topic.Topic, partition.Partition}] = partition.EndOffset
				}
			}
		})
	}
	asking.Wait()
	return ends
}

// askForEnd adds a partition to a request, which may be nil.
func askForEnd(request *kmsg.OffsetForLeaderEpochRequest, key protocol.TopicPartition, epoch int32) *kmsg.OffsetForLeaderEpochRequest {
	if request == nil {
		request = kmsg.NewPtrOffsetForLeaderEpochRequest()
		request.Version = request.MaxVersion()
	}
	if len(request.Topics) == 0 || request.Topics[len(request.Topics)-1].Topic != key.Topic {
		request.Topics = append(request.Topics, kmsg.OffsetForLeaderEpochRequestTopic{Topic: key.Topic})
	}
	last := &request.Topics[len(request.Topics)-1]
	last.Partitions = append(last.Partitions, kmsg.OffsetForLeaderEpochRequestTopicPartition{Partition: key.Partition, CurrentLeaderEpoch: epoch, LeaderEpoch: epoch})
	return request
}
