package admin

import (
	"cmp"
	"context"
	"errors"
	"slices"
	"time"

	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kgo"
	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/minnow/minnow/protocol"
	"github.com/minnow/minnow/protocol/batch"
)

// fetchBytes is the size limit of one fetch. A larger first batch is still returned whole (KIP-74).
const fetchBytes = 1 << 20

// scanner reads offset ranges of one topic with plain Fetch requests. A kgo consumer only
// returns records, so it cannot tell that a range ends in transaction markers, aborted records
// or a compacted gap. A scanner also returns the next offset, so its caller can stop at the end.
type scanner struct {
	client       *Client
	topic        kmsg.MetadataResponseTopic
	committed    bool
	fetchBytes   int32
	decompressor kgo.Decompressor
}

func (c *Client) newScanner(topic kmsg.MetadataResponseTopic, committed bool) *scanner {
	return &scanner{client: c, topic: topic, committed: committed, fetchBytes: fetchBytes, decompressor: kgo.DefaultDecompressor()}
}

// fetch returns the next records in [from, to) of a partition, and the offset to
// continue from, which is greater than from.
func (s *scanner) fetch(ctx context.Context, partition int32, from, to int64) (records []*kgo.Record, next int64, err error) {
	name, stale := stringOf(s.topic.Topic), false
	err = s.client.retry(ctx, func() (err error) {
		if stale {
			if err := s.refresh(ctx); err != nil {
				return err
			}
		}
		stale = true
		records, next, err = s.fetchOnce(ctx, partition, from, to)
		if errors.Is(err, kerr.UnknownTopicOrPartition) || errors.Is(err, kerr.UnknownTopicID) {
			err = kerr.NotLeaderForPartition // Retry. The refreshed metadata shows whether the topic was deleted.
		}
		return s.client.failure(err, "", "read partition %d of %q at offset %d", partition, name, from)
	})
	if past := slices.IndexFunc(records, func(record *kgo.Record) bool { return record.Offset >= to }); past >= 0 {
		records = records[:past]
	}
	return records, min(next, to), err
}

// refresh reloads the topic's metadata. It fails if the topic was deleted, even if its name is in use again.
func (s *scanner) refresh(ctx context.Context) error {
	topic, err := s.client.topicMetadata(ctx, stringOf(s.topic.Topic))
	if KindOf(err) == NotFound || err == nil && (topic.TopicID != s.topic.TopicID || len(topic.Partitions) < len(s.topic.Partitions)) {
		return errorf(NotFound, "topic %q was deleted while it was being read", stringOf(s.topic.Topic))
	}
	if err != nil {
		return err
	}
	s.topic = topic
	return nil
}

func (s *scanner) fetchOnce(ctx context.Context, partition int32, from, to int64) ([]*kgo.Record, int64, error) {
	name, leader := stringOf(s.topic.Topic), s.topic.Partitions[partition].Leader
	if leader < 0 {
		return nil, 0, kerr.LeaderNotAvailable
	}
	requested := kmsg.NewFetchRequestTopicPartition()
	requested.Partition, requested.FetchOffset, requested.PartitionMaxBytes = partition, from, s.fetchBytes
	request := kmsg.NewPtrFetchRequest()
	request.MaxBytes, request.IsolationLevel = s.fetchBytes, isolationLevel(s.committed)
	request.Topics = []kmsg.FetchRequestTopic{{Topic: name, TopicID: s.topic.TopicID, Partitions: []kmsg.FetchRequestTopicPartition{requested}}}
	response, err := request.RequestWith(ctx, s.client.kafka.Broker(int(leader)))
	if err != nil {
		return nil, 0, err
	}
	if len(response.Topics) != 1 || len(response.Topics[0].Partitions) != 1 {
		// A broker that is throttling the client returns an empty response.
		return nil, 0, cmp.Or(kerr.ErrorForCode(response.ErrorCode), error(kerr.RequestTimedOut))
	}
	data := &response.Topics[0].Partitions[0]
	if memory := s.client.memory; memory != nil {
		if data.RecordBatches, err = memory.excerpt(ctx, data.RecordBatches, from); err != nil {
			return nil, 0, err
		}
	}
	options := kgo.ProcessFetchPartitionOpts{Topic: name, Partition: partition, Offset: from, IsolationLevel: isolation(s.committed)}
	fetched, next := kgo.ProcessFetchPartition(options, data, s.decompressor, nil)
	switch {
	case next > from:
		return fetched.Records, next, restoreTimestamps(fetched.Records, data.RecordBatches)
	case errors.Is(fetched.Err, kerr.OffsetOutOfRange):
		// Either retention has deleted this offset, or the log was truncated below it.
		key := protocol.TopicPartition{Topic: name, Partition: partition}
		starts, err := s.client.listOffsets(ctx, []protocol.TopicPartition{key}, logStart, false)
		if starts[key] > from {
			return nil, starts[key], nil
		}
		return nil, to, err
	case fetched.Err != nil:
		return nil, 0, fetched.Err
	case data.HighWatermark < to || s.committed && data.LastStableOffset < to:
		return nil, 0, kerr.OffsetNotAvailable // A new leader's high watermark has not caught up yet (KIP-207).
	}
	return nil, to, nil // Compaction has removed the rest of the range.
}

// restoreTimestamps corrects the timestamps that kgo has decoded wrongly. kgo converts
// them to nanoseconds, which overflows for a producer that sent microseconds or
// nanoseconds in place of milliseconds. records must be in the order of their offsets.
func restoreTimestamps(records []*kgo.Record, batches []byte) error {
	for b := range batch.All(batches) {
		if b.MaxTimestamp() <= maxTimestamp {
			continue
		}
		err := batch.ScanOffsets(b, func(stored *batch.Record) bool {
			index, found := slices.BinarySearchFunc(records, stored.Offset, func(record *kgo.Record, offset int64) int { return cmp.Compare(record.Offset, offset) })
			if found {
				records[index].Timestamp = time.UnixMilli(stored.Timestamp)
			}
			return true
		})
		if err != nil {
			return err
		}
	}
	return nil
}

func isolation(committed bool) kgo.IsolationLevel {
	if committed {
		return kgo.ReadCommitted()
	}
	return kgo.ReadUncommitted()
}
