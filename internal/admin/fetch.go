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

// fetchBytes is what one fetch asks for. A larger batch still comes whole.
const fetchBytes = 1 << 20

// scanner reads stretches of one topic's partitions. Unlike a consumer it learns
// how far each fetch went, past markers, aborted records and compacted gaps, so it
// knows when it has reached an end.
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
// go on from, which is greater than from.
func (s *scanner) fetch(ctx context.Context, partition int32, from, to int64) (records []*kgo.Record, next int64, err error) {
	name, stale := text(s.topic.Topic), false
	err = s.client.retry(ctx, func() (err error) {
		if stale {
			if err := s.refresh(ctx); err != nil {
				return err
			}
		}
		stale = true
		records, next, err = s.fetchOnce(ctx, partition, from, to)
		if errors.Is(err, kerr.UnknownTopicOrPartition) || errors.Is(err, kerr.UnknownTopicID) {
			err = kerr.NotLeaderForPartition // The next metadata tells whether it moved or went.
		}
		return s.client.failure(err, "", "read partition %d of %q at offset %d", partition, name, from)
	})
	if past := slices.IndexFunc(records, func(record *kgo.Record) bool { return record.Offset >= to }); past >= 0 {
		records = records[:past]
	}
	return records, min(next, to), err
}

func (s *scanner) refresh(ctx context.Context) error {
	topic, err := s.client.topicMetadata(ctx, text(s.topic.Topic))
	if err != nil {
		return err
	}
	if topic.TopicID != s.topic.TopicID || len(topic.Partitions) < len(s.topic.Partitions) {
		return errorf(NotFound, "topic %q was deleted while it was being read", text(topic.Topic))
	}
	s.topic = topic
	return nil
}

func (s *scanner) fetchOnce(ctx context.Context, partition int32, from, to int64) ([]*kgo.Record, int64, error) {
	name, leader := text(s.topic.Topic), s.topic.Partitions[partition].Leader
	if leader < 0 {
		return nil, 0, kerr.LeaderNotAvailable
	}
	wanted := kmsg.NewFetchRequestTopicPartition()
	wanted.Partition, wanted.FetchOffset, wanted.PartitionMaxBytes = partition, from, s.fetchBytes
	request := kmsg.NewPtrFetchRequest()
	request.MaxBytes, request.IsolationLevel = s.fetchBytes, isolationLevel(s.committed)
	request.Topics = []kmsg.FetchRequestTopic{{Topic: name, TopicID: s.topic.TopicID, Partitions: []kmsg.FetchRequestTopicPartition{wanted}}}
	response, err := request.RequestWith(ctx, s.client.kafka.Broker(int(leader)))
	if err != nil {
		return nil, 0, err
	}
	if len(response.Topics) != 1 || len(response.Topics[0].Partitions) != 1 {
		// A broker that is throttling the client answers with nothing.
		return nil, 0, cmp.Or(kerr.ErrorForCode(response.ErrorCode), error(kerr.RequestTimedOut))
	}
	answer := &response.Topics[0].Partitions[0]
	if memory := s.client.memory; memory != nil {
		if answer.RecordBatches, err = memory.excerpt(ctx, answer.RecordBatches, from); err != nil {
			return nil, 0, err
		}
	}
	options := kgo.ProcessFetchPartitionOpts{Topic: name, Partition: partition, Offset: from, IsolationLevel: isolation(s.committed)}
	fetched, next := kgo.ProcessFetchPartition(options, answer, s.decompressor, nil)
	switch {
	case next > from:
		return fetched.Records, next, restoreTimestamps(fetched.Records, answer.RecordBatches)
	case errors.Is(fetched.Err, kerr.OffsetOutOfRange):
		// Retention has overtaken the reader, or the log has lost its end.
		key := protocol.TopicPartition{name, partition}
		starts, err := s.client.listOffsets(ctx, []protocol.TopicPartition{key}, logStart, false)
		if starts[key] > from {
			return nil, starts[key], nil
		}
		return nil, to, err
	case fetched.Err != nil:
		return nil, 0, fetched.Err
	case answer.HighWatermark < to || s.committed && answer.LastStableOffset < to:
		return nil, 0, kerr.OffsetNotAvailable // A new leader has yet to learn how far its log is committed.
	}
	return nil, to, nil // Compaction has left nothing here.
}

// restoreTimestamps corrects the timestamps that kgo has decoded wrongly. kgo converts
// them to nanoseconds, which overflows for a producer that sent microseconds or
// nanoseconds in place of milliseconds. records must be in the order of their offsets.
func restoreTimestamps(records []*kgo.Record, batches []byte) error {
	for b, rest, cut := batch.Next(batches); cut == nil; b, rest, cut = batch.Next(rest) {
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
