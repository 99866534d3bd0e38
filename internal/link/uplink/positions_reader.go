package uplink

import (
	"bytes"
	"context"
	"errors"
	"fmt"
	"maps"
	"time"

	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/minnow/minnow/internal/link"
	"github.com/minnow/minnow/protocol"
	"github.com/minnow/minnow/protocol/batch"
	"github.com/minnow/minnow/protocol/errcode"
)

// positionsReader collects this cluster's positions from the positions topic. It is kept
// across sessions, so that the read finishes even over a link that keeps breaking.
//
// It fetches with read_uncommitted and applies the transaction markers itself. With
// read_committed it would have to wait for every other site that lost its link in the
// middle of a transaction.
type positionsReader struct {
	clusterID string
	// The records from offset from up to next have been read.
	from, next int64
	positions  map[protocol.TopicIDPartition][]byte
	nodes      map[int32]bool
	// open has, by producer id, the transactions whose markers have not been reached.
	open map[int64]*openTransaction
}

type openTransaction struct {
	firstOffset int64
	epoch       int16
	positions   map[protocol.TopicIDPartition][]byte
}

func newPositionsReader(clusterID string, from int64) *positionsReader {
	return &positionsReader{
		clusterID: clusterID, from: from, next: from,
		positions: make(map[protocol.TopicIDPartition][]byte), nodes: make(map[int32]bool), open: make(map[int64]*openTransaction),
	}
}

// reopen prepares to continue after an interruption. Compaction may meanwhile have removed
// an aborted transaction's marker, so open transactions are read again from their start.
func (r *positionsReader) reopen() {
	for _, transaction := range r.open {
		r.next = min(r.next, transaction.firstOffset)
	}
	clear(r.open)
}

// isOpen reports whether a transaction that has not ended would move a partition's position.
func (r *positionsReader) isOpen(key protocol.TopicIDPartition) bool {
	for _, transaction := range r.open {
		if _, found := transaction.positions[key]; found {
			return true
		}
	}
	return false
}

// read reads the batches of a fetch, of which the last may be truncated.
func (r *positionsReader) read(data []byte) error {
	for len(data) > 0 {
		b, rest, err := batch.Next(data)
		if errors.Is(err, batch.ErrTruncated) {
			return nil
		}
		if err == nil {
			err = b.Verify()
		}
		if err == nil && b.LastOffset() >= r.next {
			err = r.readBatch(b)
			if err == nil {
				r.next = b.LastOffset() + 1
			}
		}
		if err != nil {
			return err
		}
		data = rest
	}
	return nil
}

func (r *positionsReader) readBatch(b batch.Batch) error {
	transaction := r.open[b.ProducerID()]
	if b.IsControl() {
		// Compaction empties a marker only once nothing of its transaction is left.
		if transaction != nil && b.Count() > 0 {
			marker, err := b.Marker()
			if err != nil {
				return err
			}
			if marker.Commit {
				maps.Copy(r.positions, transaction.positions)
			}
		}
		delete(r.open, b.ProducerID())
		return nil
	}
	return batch.Scan(b, func(record *batch.Record) bool {
		about, isOurs := parseKey(r.clusterID, record.Key)
		switch {
		case !isOurs:
		case about.isNode:
			r.nodes[about.nodeID] = record.Value != nil
		case !b.IsTransactional():
			r.positions[about.partition] = bytes.Clone(record.Value)
		default:
			if transaction == nil || transaction.epoch != b.ProducerEpoch() {
				transaction = &openTransaction{firstOffset: b.BaseOffset(), epoch: b.ProducerEpoch(), positions: make(map[protocol.TopicIDPartition][]byte)}
				r.open[b.ProducerID()] = transaction
			}
			transaction.positions[about.partition] = bytes.Clone(record.Value)
		}
		return true
	})
}

// readPositions reads the positions topic up to and including the offset last.
func (s *session) readPositions(ctx context.Context, last int64) error {
	const maxEmptyFetches = 10
	for emptyFetches := 0; s.reader.next <= last; {
		before, began := s.reader.next, time.Now()
		size := s.rounds.size(s.link.BytesPerSecond())
		data, err := s.fetchPositions(ctx, before, size)
		if errcode.Of(err) == errcode.OffsetOutOfRange {
			if s.reader.next, err = s.positionsStart(ctx); err != nil {
				s.reader.next = before
			}
		} else if err == nil {
			s.rounds.noteRound(len(data) > size/2, time.Since(began))
			err = s.reader.read(data)
		} else {
			s.rounds.noteFailure()
		}
		if s.reader.next <= before {
			emptyFetches++
			if err == nil && emptyFetches > maxEmptyFetches {
				err = fmt.Errorf("it has nothing from offset %d on, although it took a record at %d", before, last)
			}
		}
		if err != nil {
			return fmt.Errorf("reading %s: %w", s.settings.PositionsTopic, err)
		}
	}
	return nil
}

func (s *session) fetchPositions(ctx context.Context, offset int64, maxBytes int) ([]byte, error) {
	partition := kmsg.NewFetchRequestTopicPartition()
	partition.Partition, partition.FetchOffset, partition.PartitionMaxBytes = positionsPartition, offset, int32(maxBytes)
	request := kmsg.NewPtrFetchRequest()
	request.MaxWaitMillis, request.MinBytes, request.MaxBytes, request.SessionEpoch = 1000, 1, int32(maxBytes), -1
	request.Topics = []kmsg.FetchRequestTopic{{Topic: s.settings.PositionsTopic, Partitions: []kmsg.FetchRequestTopicPartition{partition}}}
	response, err := link.Request[*kmsg.FetchResponse](ctx, s.timeout, s.client.Broker(int(s.positionsLeader())), request)
	switch {
	case err != nil:
		return nil, err
	case response.ErrorCode != errcode.None:
		return nil, upstreamErrorOf(response.ErrorCode, nil)
	case len(response.Topics) != 1 || len(response.Topics[0].Partitions) != 1:
		return nil, errIncomplete
	}
	fetched := response.Topics[0].Partitions[0]
	return fetched.RecordBatches, upstreamErrorOf(fetched.ErrorCode, nil)
}

func (s *session) positionsStart(ctx context.Context) (int64, error) {
	const earliest = -2
	partition := kmsg.NewListOffsetsRequestTopicPartition()
	partition.Partition, partition.Timestamp = positionsPartition, earliest
	request := kmsg.NewPtrListOffsetsRequest()
	request.Topics = []kmsg.ListOffsetsRequestTopic{{Topic: s.settings.PositionsTopic, Partitions: []kmsg.ListOffsetsRequestTopicPartition{partition}}}
	response, err := link.Request[*kmsg.ListOffsetsResponse](ctx, s.timeout, s.client.Broker(int(s.positionsLeader())), request)
	switch {
	case err != nil:
		return 0, err
	case len(response.Topics) != 1 || len(response.Topics[0].Partitions) != 1:
		return 0, errIncomplete
	}
	found := response.Topics[0].Partitions[0]
	return found.Offset, upstreamErrorOf(found.ErrorCode, nil)
}
