package admin

import (
	"cmp"
	"context"
	"maps"
	"slices"
	"sync"

	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/minnow/minnow/broker/monitor/report"
	"github.com/minnow/minnow/protocol"
)

// measureLag gives described groups their topics, a row for every partition of those
// topics, and their lag. The number of requests does not depend on the number of groups.
func (c *Client) measureLag(ctx context.Context, groups groupSet) {
	names := make(map[string]bool)
	for _, group := range groups {
		maps.Copy(names, group.topicSet)
	}
	ctx, cancel := c.withShortTimeout(ctx)
	defer cancel()
	var starts, ends partitionValues
	topics := make(map[string]kmsg.MetadataResponseTopic)
	// Asking for the topics by name would be logged as a denial for each that the user may not see.
	if response, err := c.metadata(ctx, nil); err == nil {
		read := slices.DeleteFunc(response.Topics, func(topic kmsg.MetadataResponseTopic) bool { return !names[stringOf(topic.Topic)] })
		for _, topic := range read {
			topics[stringOf(topic.Topic)] = topic
		}
		for _, group := range groups {
			group.keepOnly(topics)
		}
		starts, ends = c.logBounds(ctx, ledPartitions(read...))
	}

	batch := newCountBatch()
	for _, group := range groups {
		group.completeRows(topics)
		for i := range group.Offsets {
			row := &group.Offsets[i]
			from := starts.of(row.key())
			if from != nil && row.Offset != nil {
				*from = max(*from, *row.Offset)
			}
			row.EndOffset = ends.of(row.key())
			row.offsetsLeft, row.count = distance(from, row.EndOffset), batch.add(row.key(), from, row.EndOffset)
		}
	}
	c.countRecords(ctx, batch)
	for _, group := range groups {
		group.sumLag()
	}
}

// logBounds returns the log start offsets and the high watermarks that the leaders gave.
func (c *Client) logBounds(ctx context.Context, keys []protocol.TopicPartition) (starts, ends partitionValues) {
	// Both are asked for at once, or a leader that hangs would use up the time of the second.
	var listing sync.WaitGroup
	listing.Go(func() { starts, _ = c.listOffsets(ctx, keys, logStart, false) })
	ends, _ = c.listOffsets(ctx, keys, logEnd, false)
	listing.Wait()
	return starts, ends
}

func (o GroupOffset) key() protocol.TopicPartition {
	return protocol.TopicPartition{Topic: o.Topic, Partition: o.Partition}
}

// keepOnly drops the topics that do not exist or that the user may not describe. A topic that is
// assigned to a member is taken to exist, so without it the lag is only a lower bound.
func (g *GroupDetail) keepOnly(visible map[string]kmsg.MetadataResponseTopic) {
	maps.DeleteFunc(g.topicSet, func(name string, _ bool) bool { return visible[name].Topic == nil })
	for i, member := range g.Members {
		g.Members[i].Assignment = slices.DeleteFunc(member.Assignment, func(assigned TopicPartitions) bool { return !g.topicSet[assigned.Topic] })
		g.LagAtLeast = g.LagAtLeast || len(g.Members[i].Assignment) < len(member.Assignment)
	}
}

// completeRows adds a row for each partition of the group's topics that has no commit, and names
// each row's member.
func (g *GroupDetail) completeRows(topics map[string]kmsg.MetadataResponseTopic) {
	g.Topics = nonNil(slices.Sorted(maps.Keys(g.topicSet)))

	owners := make(map[protocol.TopicPartition][]string)
	for _, name := range g.Topics {
		for key := range partitionsOf(topics[name]) {
			owners[key] = nil
		}
	}
	for _, member := range g.Members {
		for _, assigned := range member.Assignment {
			for _, partition := range assigned.Partitions {
				key := protocol.TopicPartition{Topic: assigned.Topic, Partition: partition}
				owners[key] = append(owners[key], member.ID)
			}
		}
	}
	for key := range owners {
		if _, hasCommit := g.committed[key]; !hasCommit {
			g.Offsets = append(g.Offsets, GroupOffset{Topic: key.Topic, Partition: key.Partition})
		}
	}
	for i, row := range g.Offsets {
		if members := owners[row.key()]; len(members) == 1 {
			g.Offsets[i].MemberID = members[0]
		}
	}
	slices.SortFunc(g.Members, func(a, b Member) int { return cmp.Compare(a.ID, b.ID) })
	slices.SortFunc(g.Offsets, func(a, b GroupOffset) int { return a.key().Compare(b.key()) })
}

// sumLag sets the lag of each row, of each topic and of the whole group.
func (g *GroupDetail) sumLag() {
	byTopic := make(map[string][]*report.RecordCount)
	for i := range g.Offsets {
		row := &g.Offsets[i]
		count := row.lag(g.Type)
		row.Lag, row.LagAtMost = sumCounts(count)
		byTopic[row.Topic] = append(byTopic[row.Topic], count)
	}
	var all []*report.RecordCount
	for _, topic := range g.Topics {
		counts := byTopic[topic]
		if counts == nil {
			counts = []*report.RecordCount{nil} // The topic's partitions are not known.
		}
		topicLag := TopicLag{Topic: topic}
		topicLag.Lag, topicLag.LagAtMost = sumCounts(counts...)
		g.TopicLags, all = append(g.TopicLags, topicLag), append(all, counts...)
	}
	if g.LagAtLeast {
		all = slices.DeleteFunc(all, func(count *report.RecordCount) bool { return count != nil && count.AtMost })
	}
	if len(all) > 0 || g.LagAtLeast {
		g.Lag, g.LagAtMost = sumCounts(all...)
	}
}

// lag returns the row's lag, or nil if its leader did not answer.
func (o GroupOffset) lag(groupType string) *report.RecordCount {
	if o.count == nil {
		return nil
	}
	count := *o.count
	if groupType == shareGroup {
		// A share group may have finished records beyond its start offset, which only its
		// coordinator knows. That figure counts offsets, so it is exact if each is a record.
		isDense := !count.AtMost && o.Offset != nil && count.Records == *o.EndOffset-*o.Offset
		count.Records = min(*o.offsetsLeft, *cmp.Or(o.shareLag, o.offsetsLeft))
		count.AtMost = !isDense || o.shareLag == nil
	}
	// Without a commit, a consumer may be anywhere in the partition, or may start at its end.
	count.AtMost = count.Records > 0 && (count.AtMost || o.Offset == nil)
	return &count
}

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
	ctx, cancel := c.withShortTimeout(ctx)
	defer cancel()
	batch := newCountBatch()
	var counts []*report.RecordCount
	for _, change := range changes {
		counts = append(counts, batch.add(protocol.TopicPartition{Topic: change.Topic, Partition: change.Partition}, change.From, &change.To))
	}
	c.countRecords(ctx, batch)
	return sumCounts(counts...)
}
