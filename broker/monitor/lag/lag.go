// Package lag counts the records that consumers have yet to read. A partition's leader
// counts them for whoever asks, and a group's coordinator asks the leaders on behalf of
// the metrics and the doctor. Package admin applies the same rules from a client's side.
//
// The package keeps no state, and its functions may be called concurrently.
package lag

import (
	"context"
	"maps"
	"math"
	"slices"
	"sync"
	"time"

	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/minnow/minnow/broker/monitor/report"
	"github.com/minnow/minnow/broker/replica"
	"github.com/minnow/minnow/groupcoord"
	"github.com/minnow/minnow/log"
	"github.com/minnow/minnow/metadata"
	"github.com/minnow/minnow/protocol"
)

// countingTime is how long one request may spend on reading batch headers. After that it
// gets upper bounds, and the next request carries on where this one stopped.
const countingTime = 250 * time.Millisecond

// Counter counts records in the partitions that this broker leads, for one request.
type Counter struct {
	mayHaveTransactions bool
	budget              log.CountBudget
}

// NewCounter returns a Counter whose time starts now.
func NewCounter(image *metadata.Image) *Counter {
	return &Counter{
		mayHaveTransactions: image.Topic(metadata.TransactionsTopic) != nil,
		budget:              log.CountBudget{Deadline: time.Now().Add(countingTime)},
	}
}

// Answer adds record counts to one partition of an OffsetForLeaderEpoch response, if the
// request has Minnow's field that asks for them.
func (c *Counter) Answer(partition *replica.Partition, request *kmsg.OffsetForLeaderEpochRequestTopicPartition, response *kmsg.OffsetForLeaderEpochResponseTopicPartition) {
	if ranges, isRequested := report.RequestedRanges(request); isRequested {
		if counts, ok := c.count(partition, ranges); ok {
			counts.AddTo(response)
		}
	}
}

// count counts the records in some ranges of a partition. It returns false if this broker
// is not the leader, or if its high watermark may be behind that of an earlier or later leader.
func (c *Counter) count(partition *replica.Partition, ranges []report.OffsetRange) (report.PartitionCounts, bool) {
	const anyEpoch = -1
	if _, err := partition.LeaderEpoch(anyEpoch); err != nil || !partition.IsHighWatermarkCurrent() || partition.IsCutOff() {
		return report.PartitionCounts{}, false
	}
	answer := report.PartitionCounts{LogStartOffset: partition.Log().Offsets().Start}
	for _, offsets := range ranges {
		records, isExact := partition.Log().CountRecords(offsets.From, offsets.To, c.mayHaveTransactions, &c.budget)
		answer.Counts = append(answer.Counts, report.RecordCount{Records: records, AtMost: !isExact})
	}
	return answer, true
}

// Cluster is how a broker reaches the leaders of partitions.
type Cluster struct {
	// Self is this broker's node id.
	Self     int32
	Image    *metadata.Image
	Replicas *replica.Set
	// Send sends a request to another broker.
	Send func(ctx context.Context, nodeID int32, request kmsg.Request) (kmsg.Response, error)
}

// Ask has the leader of each partition count some ranges, of which there may be none. The
// result lacks the partitions whose leader did not answer before ctx ended.
func (c Cluster) Ask(ctx context.Context, ranges map[protocol.TopicPartition][]report.OffsetRange) map[protocol.TopicPartition]report.PartitionCounts {
	answers := make(map[protocol.TopicPartition]report.PartitionCounts)
	requests := make(map[int32]*kmsg.OffsetForLeaderEpochRequest)
	counter := NewCounter(c.Image)
	for _, key := range slices.SortedFunc(maps.Keys(ranges), protocol.TopicPartition.Compare) {
		topic := c.Image.Topic(key.Topic)
		if !topic.HasPartition(key.Partition) {
			continue
		}
		if leader := topic.Partitions[key.Partition].Leader; leader != c.Self {
			if requests[leader] == nil {
				requests[leader] = kmsg.NewPtrOffsetForLeaderEpochRequest()
				requests[leader].Version = requests[leader].MaxVersion()
			}
			report.AddCountRequest(requests[leader], key, ranges[key])
		} else if partition, err := c.Replicas.Partition(topic.ID, key.Partition); err == nil {
			if counts, ok := counter.count(partition, ranges[key]); ok {
				answers[key] = counts
			}
		}
	}
	delete(requests, metadata.NoLeader)

	var mu sync.Mutex
	var asking sync.WaitGroup
	for leader, request := range requests {
		asking.Go(func() {
			answer, err := c.Send(ctx, leader, request)
			if response, ok := answer.(*kmsg.OffsetForLeaderEpochResponse); ok && err == nil {
				mu.Lock()
				defer mu.Unlock()
				maps.Copy(answers, report.CountsIn(response))
			}
		})
	}
	asking.Wait()
	return answers
}

// TopicLag is how many records of a topic a group has yet to read.
type TopicLag struct {
	Group, Topic string
	report.RecordCount
}

// position is where a group reads next in one partition.
type position struct {
	key protocol.TopicPartition
	// rangeIndex is the place of the group's range among those asked of the partition.
	rangeIndex int
	hasCommit  bool
}

// Measure returns the lag of groups, in their order, in each topic that they have offsets in
// or subscribe to. A partition without a commit counts from its start, as an upper bound.
// A topic is left out if any of its leaders did not answer, since a sum over the other
// partitions would be mistaken for the whole.
func (c Cluster) Measure(ctx context.Context, groups []groupcoord.Summary) (lags []TopicLag) {
	ranges := make(map[protocol.TopicPartition][]report.OffsetRange)
	var candidates []TopicLag
	var positions [][]position
	for _, group := range groups {
		committed := make(map[protocol.TopicPartition]int64)
		for _, offset := range group.Offsets {
			if offset.Offset >= 0 {
				committed[protocol.TopicPartition{Topic: offset.Topic, Partition: offset.Partition}] = offset.Offset
			}
		}
		for _, topic := range c.topicsOf(group) {
			var ofTopic []position
			for index := range topic.Partitions {
				key := protocol.TopicPartition{Topic: topic.Name, Partition: int32(index)}
				offset, hasCommit := committed[key]
				ofTopic = append(ofTopic, position{key, len(ranges[key]), hasCommit})
				ranges[key] = append(ranges[key], report.OffsetRange{From: offset, To: math.MaxInt64})
			}
			candidates, positions = append(candidates, TopicLag{Group: group.ID, Topic: topic.Name}), append(positions, ofTopic)
		}
	}
	answers := c.Ask(ctx, ranges)
	for i, lag := range candidates {
		if count, isKnown := total(positions[i], answers); isKnown {
			lags = append(lags, TopicLag{lag.Group, lag.Topic, count})
		}
	}
	return lags
}

// topicsOf returns the existing topics that a group has offsets in or subscribes to, by name.
func (c Cluster) topicsOf(group groupcoord.Summary) (topics []*metadata.Topic) {
	var names []string
	for _, offset := range group.Offsets {
		names = append(names, offset.Topic)
	}
	for _, member := range group.Members {
		names = append(names, member.Topics...)
	}
	slices.Sort(names)
	for _, name := range slices.Compact(names) {
		if topic := c.Image.Topic(name); topic != nil {
			topics = append(topics, topic)
		}
	}
	return topics
}

func total(positions []position, answers map[protocol.TopicPartition]report.PartitionCounts) (sum report.RecordCount, isKnown bool) {
	for _, p := range positions {
		counts := answers[p.key].Counts
		if p.rangeIndex >= len(counts) {
			return sum, false
		}
		count := counts[p.rangeIndex]
		sum.Records += count.Records
		sum.AtMost = sum.AtMost || count.AtMost || !p.hasCommit && count.Records > 0
	}
	return sum, true
}
