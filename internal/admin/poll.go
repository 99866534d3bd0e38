package admin

import (
	"context"
	"slices"

	"github.com/twmb/franz-go/pkg/kgo"

	"github.com/minnow/minnow/protocol"
)

// Poller follows a topic one fetch at a time. Unlike a consumer it reads nothing ahead, so it
// holds no records between calls. One goroutine at a time may use it.
type Poller struct {
	scanner *scanner
	// selected is empty for all partitions, including those that are added later.
	selected []int32
	spans    []offsetRange
	sink     recordSink
	// next is the index of the range that is read next, so that a busy partition does not starve the others.
	next int
}

// NewPoller resolves the start offsets. The Poller delivers at most limit records, unless that is 0.
func (c *Client) NewPoller(ctx context.Context, selection Selection, limit int64) (*Poller, error) {
	topic, spans, err := c.resolvePosition(ctx, selection.Topic, selection.Partitions, selection.From, !selection.Uncommitted)
	if err != nil {
		return nil, err
	}
	return &Poller{
		scanner: c.newScanner(topic, !selection.Uncommitted), selected: selection.Partitions, spans: spans,
		sink: recordSink{limit: limit, matches: selection.matcher()},
	}, nil
}

// IsDone reports whether the limit has been reached.
func (p *Poller) IsDone() bool { return p.sink.isFull() }

// Poll reports whether there are records to read. It fails if the topic is deleted or access
// is denied, and ignores other errors, so that a tail survives a broker's restart.
func (p *Poller) Poll(ctx context.Context) (hasRecords bool, err error) {
	for ; p.next < len(p.spans); p.next++ {
		if p.spans[p.next].at < p.spans[p.next].end {
			return true, nil
		}
	}
	ctx, cancel := context.WithTimeout(ctx, recheckInterval)
	defer cancel()
	if err := p.scanner.refresh(ctx); KindOf(err) == NotFound || KindOf(err) == Denied {
		return false, err
	}
	topic := &p.scanner.topic
	for len(p.selected) == 0 && len(p.spans) < len(topic.Partitions) {
		p.spans = append(p.spans, offsetRange{partition: int32(len(p.spans))})
	}
	online := slices.DeleteFunc(ledPartitions(*topic), func(key protocol.TopicPartition) bool {
		return len(p.selected) > 0 && !slices.Contains(p.selected, key.Partition)
	})
	ends, err := p.scanner.client.listOffsets(ctx, online, logEnd, p.scanner.committed)
	if KindOf(err) == Denied {
		return false, err
	}
	for i, span := range slices.Backward(p.spans) {
		if end, known := ends[protocol.TopicPartition{Topic: stringOf(topic.Topic), Partition: span.partition}]; known && end > span.at {
			p.spans[i].end, p.next, hasRecords = end, i, true
		}
	}
	return hasRecords, nil
}

// Read passes the matching records of one fetch to emit. Call it only after Poll has returned true.
func (p *Poller) Read(ctx context.Context, emit func([]*kgo.Record) error) error {
	span := &p.spans[p.next]
	p.next++
	records, next, err := p.scanner.fetch(ctx, span.partition, span.at, span.end)
	if KindOf(err) == Unavailable {
		return nil // The next Poll retries this partition.
	} else if err != nil {
		return err
	}
	span.at, p.sink.emit = next, emit
	_, err = p.sink.deliver(records)
	return err
}
