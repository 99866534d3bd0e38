package admin

import (
	"context"
	"maps"
	"slices"

	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/minnow/minnow/broker/monitor/report"
	"github.com/minnow/minnow/protocol"
)

// countBatch collects ranges of offsets, so that each leader can count them all in one request.
type countBatch struct {
	ranges  map[protocol.TopicPartition][]report.OffsetRange
	results map[protocol.TopicPartition][]*report.RecordCount
}

func newCountBatch() *countBatch {
	return &countBatch{
		ranges:  make(map[protocol.TopicPartition][]report.OffsetRange),
		results: make(map[protocol.TopicPartition][]*report.RecordCount),
	}
}

// add returns the number of records between two offsets, or nil if either is unknown. The
// number starts as their difference, which is an upper bound, and countRecords corrects it.
func (b *countBatch) add(key protocol.TopicPartition, from, to *int64) *report.RecordCount {
	if from == nil || to == nil {
		return nil
	}
	if *from >= *to {
		return &report.RecordCount{}
	}
	count := &report.RecordCount{Records: *to - *from, AtMost: true}
	b.ranges[key] = append(b.ranges[key], report.OffsetRange{From: *from, To: *to})
	b.results[key] = append(b.results[key], count)
	return count
}

// countRecords asks the leaders for the true counts of a batch. Only Minnow gives them, so
// with any other broker, or after a failure, the upper bounds stay.
func (c *Client) countRecords(ctx context.Context, batch *countBatch) {
	if len(batch.ranges) == 0 {
		return
	}
	request := kmsg.NewPtrOffsetForLeaderEpochRequest()
	for _, key := range slices.SortedFunc(maps.Keys(batch.ranges), protocol.TopicPartition.Compare) {
		report.AddCountRequest(request, key, batch.ranges[key])
	}
	for _, shard := range c.kafka.RequestSharded(ctx, request) {
		response, isAnswered := shard.Resp.(*kmsg.OffsetForLeaderEpochResponse)
		if shard.Err != nil || !isAnswered {
			continue
		}
		for key, answer := range report.CountsIn(response) {
			for i := range min(len(answer.Counts), len(batch.results[key])) {
				*batch.results[key][i] = answer.Counts[i]
			}
		}
	}
}

// sumCounts adds counts up, in the form that results have. The sum is nil if any count is.
func sumCounts(counts ...*report.RecordCount) (records *int64, atMost bool) {
	records = new(int64)
	for _, count := range counts {
		if count == nil {
			return nil, false
		}
		*records += count.Records
		atMost = atMost || count.AtMost
	}
	return records, atMost
}

// CountDeleted returns how many records a truncation would delete, and whether that is only an upper bound.
func (c *Client) CountDeleted(ctx context.Context, changes []OffsetChange) (records *int64, atMost bool) {
	ctx, cancel := c.optional(ctx)
	defer cancel()
	batch := newCountBatch()
	var counts []*report.RecordCount
	for _, change := range changes {
		counts = append(counts, batch.add(protocol.TopicPartition{Topic: change.Topic, Partition: change.Partition}, change.From, &change.To))
	}
	c.countRecords(ctx, batch)
	return sumCounts(counts...)
}
