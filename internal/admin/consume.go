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

// Selection says which records of a topic to read.
type Selection struct {
	Topic string `json:"topic"`
	// Partitions is empty for all.
	Partitions []int32 `json:"partitions,omitempty"`
	// From is where to begin. Partitions that it does not name begin at their start.
	From Position `json:"from,omitempty"`
	// Search keeps the records with this text in their key, value or headers,
	// without regard to case. White space around the text is ignored.
	Search string `json:"search,omitempty"`
	// Uncommitted includes the records of open and aborted transactions.
	Uncommitted bool `json:"uncommitted,omitempty"`
}

// matcher returns the test for the selection's search.
func (s Selection) matcher() func(*kgo.Record) bool {
	needle := bytes.ToLower([]byte(cmp.Or(strings.TrimSpace(s.Search), s.Search)))
	has := func(data []byte) bool { return bytes.Contains(bytes.ToLower(data), needle) }
	return func(record *kgo.Record) bool {
		return len(needle) == 0 || has(record.Key) || has(record.Value) ||
			slices.ContainsFunc(record.Headers, func(header kgo.RecordHeader) bool { return has([]byte(header.Key)) || has(header.Value) })
	}
}

// Stream is a reading of a topic from oldest to newest. Records of one partition
// come in order.
type Stream struct {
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
	// Started, if set, is called once the places to begin at are fixed.
	Started func()
	// Progress, if set, is told how many offsets have been passed, of how many.
	Progress func(passed, total int64)
}

// Reading tells how a Stream went.
type Reading struct {
	Delivered int64
	// Held counts the offsets at the end that open transactions kept back.
	Held int64
}

// delivery passes on the records that match, up to the limit.
type delivery struct {
	Reading
	limit   int64
	matches func(*kgo.Record) bool
	emit    func([]*kgo.Record) error
}

func (d *delivery) isFull() bool { return d.limit > 0 && d.Delivered >= d.limit }

// deliver returns how many of the records it has dealt with.
func (d *delivery) deliver(records []*kgo.Record) (passed int, err error) {
	matching := make([]*kgo.Record, 0, len(records))
	for ; passed < len(records) && !d.isFull(); passed++ {
		if d.matches(records[passed]) {
			matching = append(matching, records[passed])
			d.Delivered++
		}
	}
	if len(matching) > 0 {
		err = d.emit(matching)
	}
	return passed, err
}

// Consume passes a stream's records to emit, a fetch at a time, and stops at the
// first error of emit, which it returns. The end of the context is the usual end
// of following, and is then no error.
func (c *Client) Consume(ctx context.Context, stream Stream, emit func([]*kgo.Record) error) (Reading, error) {
	switch {
	case stream.Follow && stream.Until != "":
		return Reading{}, errorf(Invalid, "a reading cannot both follow and have an end")
	case stream.Follow && stream.Group != "" && len(stream.Partitions) > 0:
		return Reading{}, errorf(Invalid, "a member of a group cannot choose its partitions")
	}
	topic, spans, err := c.locate(ctx, stream.Topic, stream.Partitions, stream.From, !stream.Uncommitted)
	if err != nil {
		return Reading{}, err
	}
	d := &delivery{limit: stream.Limit, matches: stream.matcher(), emit: emit}
	if stream.Follow {
		err = c.follow(ctx, stream, topic, spans, d)
	} else {
		err = c.readToEnd(ctx, stream, c.newScanner(topic, !stream.Uncommitted), spans, d)
	}
	return d.Reading, err
}

func (c *Client) readToEnd(ctx context.Context, stream Stream, scanner *scanner, spans []span, d *delivery) error {
	if err := c.narrow(ctx, stream, spans); err != nil {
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
		// What was delivered before an interruption must not come again.
		lasting, cancel := context.WithTimeout(context.WithoutCancel(ctx), c.timeout)
		defer cancel()
		err = cmp.Or(c.commit(lasting, stream.Group, reached), err)
	}
	if err == nil && !stream.Uncommitted && stream.Until == "" && !d.isFull() {
		d.Held = c.held(ctx, stream.Topic, spans)
	}
	return err
}

// narrow begins spans at the group's offsets, and ends them at the stream's end.
func (c *Client) narrow(ctx context.Context, stream Stream, spans []span) error {
	if stream.Group != "" {
		group, err := c.idleGroup(ctx, stream.Group)
		if err != nil {
			return err
		}
		if group.Type == shareGroup {
			return errorf(Invalid, "group %q is a share group, which has no offsets to resume from", stream.Group)
		}
		for i, span := range spans {
			if offset, committed := group.committed[protocol.TopicPartition{stream.Topic, span.partition}]; committed {
				spans[i].at = max(offset, span.start)
			}
		}
	}
	if stream.Until == "" {
		return nil
	}
	_, ends, err := c.locate(ctx, stream.Topic, stream.Partitions, stream.Until, !stream.Uncommitted)
	for i := range min(len(spans), len(ends)) {
		if !ends[i].unnamed {
			spans[i].end = ends[i].at
		}
	}
	return err
}

// scan delivers one partition after another, so that the same topic reads the same
// each time, and moves each span's place past what was delivered.
func scan(ctx context.Context, stream Stream, scanner *scanner, spans []span, d *delivery) error {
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
			dealtWith, err := d.deliver(records)
			if err != nil {
				return err
			}
			if dealtWith < len(records) {
				next = records[dealtWith].Offset
			}
			passed, span.at = passed+next-span.at, next
			if stream.Progress != nil {
				stream.Progress(passed, total)
			}
		}
	}
	return nil
}

// held counts the offsets behind transactions that have been open since spans ended.
func (c *Client) held(ctx context.Context, topic string, spans []span) (count int64) {
	ctx, cancel := c.optional(ctx)
	defer cancel()
	var keys []protocol.TopicPartition
	for _, span := range spans {
		keys = append(keys, protocol.TopicPartition{topic, span.partition})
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
