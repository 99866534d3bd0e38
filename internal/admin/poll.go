package admin

import (
	"context"
	"slices"

	"github.com/twmb/franz-go/pkg/kgo"
	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/minnow/minnow/protocol"
)

// Poller follows a topic one fetch at a time. Unlike a consumer it reads nothing ahead, so it
// holds no records between calls. One goroutine at a time may use it.
type Poller struct {
	scanner  *scanner
	isOfAll  bool
	spans    []span
	delivery delivery
	// turn is the span that is read next, so that a busy partition does not starve the others.
	turn int
}

// NewPoller fixes the places to begin at. It delivers at most limit records, unless that is 0.
func (c *Client) NewPoller(ctx context.Context, selection Selection, limit int64) (*Poller, error) {
	topic, spans, err := c.locate(ctx, selection.Topic, selection.Partitions, selection.From, !selection.Uncommitted)
	if err != nil {
		return nil, err
	}
	return &Poller{
		scanner: c.newScanner(topic, !selection.Uncommitted), isOfAll: len(selection.Partitions) == 0, spans: spans,
		delivery: delivery{limit: limit, matches: selection.matcher()},
	}, nil
}

// IsDone reports whether the limit has been reached.
func (p *Poller) IsDone() bool { return p.delivery.isFull() }

// Poll reports whether there are records to read. It outlasts a broker's restart, but not the topic's deletion.
func (p *Poller) Poll(ctx context.Context) (hasRecords bool, err error) {
	for ; p.turn < len(p.spans); p.turn++ {
		if p.spans[p.turn].at < p.spans[p.turn].end {
			return true, nil
		}
	}
	ctx, cancel := context.WithTimeout(ctx, recheckInterval)
	defer cancel()
	if err := p.scanner.refresh(ctx); KindOf(err) == NotFound {
		return false, errorf(NotFound, "topic %q was deleted while it was being read", text(p.scanner.topic.Topic))
	} else if KindOf(err) == Denied {
		return false, err
	}
	topic := &p.scanner.topic
	for p.isOfAll && len(p.spans) < len(topic.Partitions) {
		p.spans = append(p.spans, span{partition: int32(len(p.spans))})
	}
	ends, err := p.scanner.client.listOffsets(ctx, p.ledKeys(topic), logEnd, p.scanner.committed)
	if KindOf(err) == Denied {
		return false, err
	}
	for i, span := range slices.Backward(p.spans) {
		if end, known := ends[protocol.TopicPartition{text(topic.Topic), span.partition}]; known && end > span.at {
			p.spans[i].end, p.turn, hasRecords = end, i, true
		}
	}
	return hasRecords, nil
}

func (p *Poller) ledKeys(topic *kmsg.MetadataResponseTopic) (keys []protocol.TopicPartition) {
	for _, span := range p.spans {
		if topic.Partitions[span.partition].Leader >= 0 {
			keys = append(keys, protocol.TopicPartition{text(topic.Topic), span.partition})
		}
	}
	return keys
}

// Read passes the matching records of one fetch to emit. Poll must have reported some.
func (p *Poller) Read(ctx context.Context, emit func([]*kgo.Record) error) error {
	span := &p.spans[p.turn]
	p.turn++
	records, next, err := p.scanner.fetch(ctx, span.partition, span.at, span.end)
	if KindOf(err) == Unavailable {
		return nil // The next Poll finds the partition again.
	} else if err != nil {
		return err
	}
	span.at, p.delivery.emit = next, emit
	_, err = p.delivery.deliver(records)
	return err
}
