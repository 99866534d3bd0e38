package admin

import (
	"bytes"
	"cmp"
	"context"
	"slices"
	"strings"

	"github.com/twmb/franz-go/pkg/kadm"
	"github.com/twmb/franz-go/pkg/kgo"

	"github.com/minnow/minnow/protocol"
)

// Selection says which records of a topic to read. It is shared by Consume, Records and NewPoller.
type Selection struct {
	Topic string `json:"topic"`
	// Partitions is empty for all.
	Partitions []int32 `json:"partitions,omitempty"`
	// From is where to start. A partition that it does not name is read from its first record.
	From Position `json:"from,omitempty"`
	// Search keeps the records with this text in their key, value or headers,
	// without regard to case. White space around the text is ignored.
	Search string `json:"search,omitempty"`
	// Uncommitted includes the records of open and aborted transactions.
	Uncommitted bool `json:"uncommitted,omitempty"`
	// Decoder, if set, makes Search match the decoded text too, and adds that text to a page.
	Decoder *Decoder `json:"-"`
}

// matcher returns a predicate for the records that match the search.
func (s Selection) matcher() func(*kgo.Record) bool {
	needle := bytes.ToLower([]byte(cmp.Or(strings.TrimSpace(s.Search), s.Search)))
	has := func(data []byte) bool { return bytes.Contains(bytes.ToLower(data), needle) }
	return func(record *kgo.Record) bool {
		return len(needle) == 0 || has(record.Key) || has(record.Value) ||
			slices.ContainsFunc(record.Headers, func(header kgo.RecordHeader) bool { return has([]byte(header.Key)) || has(header.Value) }) ||
			has([]byte(s.Decoder.Value(record).textOrEmpty())) || has([]byte(s.Decoder.Key(record).textOrEmpty()))
	}
}

// ConsumeOptions has the options of Consume, which reads a topic from oldest to newest.
// The records of each partition are delivered in order.
type ConsumeOptions struct {
	Selection
	// Until is where to stop. Empty means the end that the topic has now.
	Until Position
	// Follow waits for new records, in new partitions too, until the context ends.
	Follow bool
	// Limit is the most records to deliver, or 0 for no limit.
	Limit int64
	// Group resumes from a group's offsets where it has any, and commits what was
	// delivered. With Follow the reader joins the group; without, the group must
	// have no members.
	Group string
	// Started, if set, is called once the start offsets are known.
	Started func()
	// Progress, if set, is called after each fetch with the number of offsets read and to read.
	Progress func(passed, total int64)
}

// ConsumeResult is the result of Consume.
type ConsumeResult struct {
	Delivered int64
	// Held counts the offsets at the end that could not be read because of open transactions.
	Held int64
}

// recordSink passes the matching records to emit, until the limit is reached.
type recordSink struct {
	ConsumeResult
	limit   int64
	matches func(*kgo.Record) bool
	emit    func([]*kgo.Record) error
}

func (s *recordSink) isFull() bool { return s.limit > 0 && s.Delivered >= s.limit }

// deliver returns how many of the records it consumed, matching or not. That is fewer than all
// only if it reached the limit.
func (s *recordSink) deliver(records []*kgo.Record) (passed int, err error) {
	matching := make([]*kgo.Record, 0, len(records))
	for ; passed < len(records) && !s.isFull(); passed++ {
		if s.matches(records[passed]) {
			matching = append(matching, records[passed])
			s.Delivered++
		}
	}
	if len(matching) > 0 {
		err = s.emit(matching)
	}
	return passed, err
}

// Consume passes a stream's records to emit, a fetch at a time, and stops at the
// first error of emit, which it returns. With Follow, cancelling the context is the
// normal way to stop, and is not an error.
func (c *Client) Consume(ctx context.Context, stream ConsumeOptions, emit func([]*kgo.Record) error) (ConsumeResult, error) {
	switch {
	case stream.Follow && stream.Until != "":
		return ConsumeResult{}, errorf(Invalid, "following a topic cannot be combined with an end position")
	case stream.Follow && stream.Group != "" && len(stream.Partitions) > 0:
		return ConsumeResult{}, errorf(Invalid, "a member of a group cannot choose its partitions")
	}
	topic, spans, err := c.resolvePosition(ctx, stream.Topic, stream.Partitions, stream.From, !stream.Uncommitted)
	if err != nil {
		return ConsumeResult{}, err
	}
	d := &recordSink{limit: stream.Limit, matches: stream.matcher(), emit: emit}
	if stream.Follow {
		err = c.follow(ctx, stream, topic, spans, d)
	} else {
		err = c.readToEnd(ctx, stream, c.newScanner(topic, !stream.Uncommitted), spans, d)
	}
	return d.ConsumeResult, err
}

func (c *Client) readToEnd(ctx context.Context, stream ConsumeOptions, scanner *scanner, spans []offsetRange, d *recordSink) error {
	if err := c.applyGroupAndUntil(ctx, stream, spans); err != nil {
		return err
	}
	if stream.Started != nil {
		stream.Started()
	}
	err := scan(ctx, stream, scanner, spans, d)
	if stream.Group != "" {
		reached := kadm.Offsets{}
		for _, span := range spans {
			reached.AddOffset(stream.Topic, span.partition, span.at, -1)
		}
		// Commit even after an interruption, so that delivered records are not delivered again.
		commitCtx, cancel := context.WithTimeout(context.WithoutCancel(ctx), c.timeout)
		defer cancel()
		err = cmp.Or(c.commit(commitCtx, stream.Group, reached), err)
	}
	if err == nil && !stream.Uncommitted && stream.Until == "" && !d.isFull() {
		d.Held = c.countHeldOffsets(ctx, stream.Topic, spans)
	}
	return err
}

// applyGroupAndUntil moves the start of each range to the group's committed offset, and its end to Until.
func (c *Client) applyGroupAndUntil(ctx context.Context, stream ConsumeOptions, spans []offsetRange) error {
	if stream.Group != "" {
		group, err := c.describeEmptyGroup(ctx, stream.Group)
		if err != nil {
			return err
		}
		if group.Type == shareGroup {
			return errorf(Invalid, "group %q is a share group, which has no offsets to resume from", stream.Group)
		}
		for i, span := range spans {
			if offset, committed := group.committed[protocol.TopicPartition{Topic: stream.Topic, Partition: span.partition}]; committed {
				spans[i].at = max(offset, span.start)
			}
		}
	}
	if stream.Until == "" {
		return nil
	}
	_, ends, err := c.resolvePosition(ctx, stream.Topic, stream.Partitions, stream.Until, !stream.Uncommitted)
	for i := range min(len(spans), len(ends)) {
		if !ends[i].isUnnamed {
			spans[i].end = ends[i].at
		}
	}
	return err
}

// scan delivers one partition after another, so that the order is the same on every run.
// It advances each range past the records that it has delivered.
func scan(ctx context.Context, stream ConsumeOptions, scanner *scanner, spans []offsetRange, d *recordSink) error {
	var passed, total int64
	for _, span := range spans {
		total += max(span.end-span.at, 0)
	}
	for i := range spans {
		for span := &spans[i]; span.at < span.end && !d.isFull(); {
			records, next, err := scanner.fetch(ctx, span.partition, span.at, span.end)
			if err != nil {
				return err
			}
			consumed, err := d.deliver(records)
			if err != nil {
				return err
			}
			if consumed < len(records) {
				next = records[consumed].Offset
			}
			passed, span.at = passed+next-span.at, next
			if stream.Progress != nil {
				stream.Progress(passed, total)
			}
		}
	}
	return nil
}

// countHeldOffsets counts the offsets between the last stable offset and the high watermark. It skips
// a partition whose last stable offset has moved since its range was resolved.
func (c *Client) countHeldOffsets(ctx context.Context, topic string, spans []offsetRange) (count int64) {
	ctx, cancel := c.withShortTimeout(ctx)
	defer cancel()
	var keys []protocol.TopicPartition
	for _, span := range spans {
		keys = append(keys, protocol.TopicPartition{Topic: topic, Partition: span.partition})
	}
	ends, _ := c.listOffsets(ctx, keys, logEnd, false)
	stables, _ := c.listOffsets(ctx, keys, logEnd, true)
	for i, key := range keys {
		if stable, known := stables[key]; known && stable == spans[i].end {
			count += max(ends[key]-stable, 0)
		}
	}
	return count
}
