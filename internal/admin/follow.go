package admin

import (
	"cmp"
	"context"
	"errors"
	"math"
	"time"

	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kgo"
	"github.com/twmb/franz-go/pkg/kmsg"
)

// recheckInterval is how often a reader that waits for records checks whether its topic
// has new partitions or was deleted.
const recheckInterval = time.Second

// liveReader implements Consume with Follow set. It is a regular consumer, and may join a group.
type liveReader struct {
	client *Client
	stream ConsumeOptions
	// scanner has the topic's metadata.
	scanner  *scanner
	consumer *kgo.Client
}

func (c *Client) follow(ctx context.Context, stream ConsumeOptions, topic kmsg.MetadataResponseTopic, spans []offsetRange, d *recordSink) error {
	consumer, err := c.newKafkaClient(consumerOptions(stream, spans)...)
	if err != nil {
		return err
	}
	defer consumer.Close()
	defer c.watchForFencing(ctx)()
	if stream.Started != nil {
		stream.Started()
	}
	f := &liveReader{client: c, stream: stream, scanner: c.newScanner(topic, false), consumer: consumer}
	for err == nil && !d.isFull() {
		err = f.deliverUntilRecheck(ctx, d)
		if err == nil && !d.isFull() {
			err = f.recheck(ctx)
		}
		if ctx.Err() != nil {
			err = nil
			break
		}
	}
	if stream.Group != "" {
		commitCtx, cancel := context.WithTimeout(context.WithoutCancel(ctx), c.timeout)
		defer cancel()
		err = cmp.Or(err, c.failure(consumer.CommitMarkedOffsets(commitCtx), "", "commit the offsets of group %q", stream.Group))
	}
	return err
}

func consumerOptions(stream ConsumeOptions, spans []offsetRange) []kgo.Opt {
	starts := make(map[int32]kgo.Offset)
	for _, span := range spans {
		starts[span.partition] = kgo.NewOffset().At(span.at)
	}
	options := []kgo.Opt{kgo.FetchIsolationLevel(isolation(!stream.Uncommitted)), kgo.FetchMaxBytes(4 * fetchBytes), kgo.FetchMaxWait(time.Second)}
	if stream.Group == "" {
		return append(options, kgo.ConsumePartitions(map[string]map[int32]kgo.Offset{stream.Topic: starts}))
	}
	startIfNoCommit := func(_ context.Context, assigned map[string]map[int32]kgo.Offset) (map[string]map[int32]kgo.Offset, error) {
		for partition, offset := range assigned[stream.Topic] {
			if start, known := starts[partition]; known && offset.EpochOffset().Offset < 0 {
				assigned[stream.Topic][partition] = start
			}
		}
		return assigned, nil
	}
	return append(options, kgo.ConsumeTopics(stream.Topic), kgo.ConsumerGroup(stream.Group), kgo.AdjustFetchOffsetsFn(startIfNoCommit),
		// Range is the assignor that the default consumers of all the main clients offer.
		kgo.Balancers(kgo.CooperativeStickyBalancer(), kgo.RangeBalancer()),
		kgo.AutoCommitMarks(), kgo.AutoCommitInterval(time.Second))
}

func (r *liveReader) deliverUntilRecheck(ctx context.Context, d *recordSink) error {
	polling, cancel := context.WithTimeout(ctx, recheckInterval)
	defer cancel()
	for polling.Err() == nil && !d.isFull() {
		fetches := r.consumer.PollFetches(polling)
		records := fetches.Records()
		if err := r.refetchTimestamps(ctx, records); err != nil {
			return err
		}
		passed, err := d.deliver(records)
		if err != nil {
			return err
		}
		if r.stream.Group != "" {
			r.consumer.MarkCommitRecords(records[:passed]...)
		}
		for _, failed := range fetches.Errors() {
			if err := r.client.failure(failed.Err, "", "read topic %q", r.stream.Topic); isPermanent(err) {
				return err
			}
		}
	}
	return nil
}

// refetchTimestamps does for a consumer's records what restoreTimestamps does for a scanner's.
// A consumer does not expose its batches, so the affected records are fetched again.
// A timestamp that has overflowed shows by not being a whole millisecond.
func (r *liveReader) refetchTimestamps(ctx context.Context, records []*kgo.Record) error {
	type recordID struct {
		partition int32
		offset    int64
	}
	exact := make(map[recordID]time.Time)
	for _, record := range records {
		if record.Timestamp.Nanosecond()%int(time.Millisecond) == 0 || int(record.Partition) >= len(r.scanner.topic.Partitions) {
			continue
		}
		id := recordID{record.Partition, record.Offset}
		if _, known := exact[id]; !known {
			fetched, _, err := r.scanner.fetch(ctx, id.partition, id.offset, math.MaxInt64)
			if err != nil {
				return err
			}
			for _, again := range fetched {
				exact[recordID{again.Partition, again.Offset}] = again.Timestamp
			}
		}
		record.Timestamp = cmp.Or(exact[id], record.Timestamp)
	}
	return nil
}

// isPermanent reports whether a consumer's error will persist on retry. A missing topic
// does not count, because recheck handles it.
func isPermanent(err error) bool {
	_, lostData := errors.AsType[*kgo.ErrDataLoss](err)
	rejoins := errors.Is(err, kerr.UnknownMemberID) || errors.Is(err, kerr.IllegalGeneration) || errors.Is(err, kerr.RebalanceInProgress)
	return !errors.Is(err, context.Canceled) && !lostData && !rejoins && KindOf(err) != Unavailable && KindOf(err) != NotFound
}

func (r *liveReader) recheck(ctx context.Context) error {
	ctx, cancel := context.WithTimeout(ctx, recheckInterval)
	defer cancel()
	known := len(r.scanner.topic.Partitions)
	// Other errors are ignored, so that following survives a broker's restart.
	if err := r.scanner.refresh(ctx); KindOf(err) == NotFound || KindOf(err) == Denied {
		return err
	}
	if len(r.scanner.topic.Partitions) == known || len(r.stream.Partitions) > 0 {
		return nil
	}
	added := make(map[int32]kgo.Offset)
	for _, partition := range r.scanner.topic.Partitions[known:] {
		added[partition.Partition] = kgo.NewOffset().AtStart()
	}
	if r.stream.Group == "" {
		r.consumer.AddConsumePartitions(map[string]map[int32]kgo.Offset{r.stream.Topic: added})
	}
	r.consumer.ForceMetadataRefresh()
	return nil
}
