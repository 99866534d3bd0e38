package uplink

import (
	"bytes"
	"context"
	"errors"
	"fmt"
	"time"

	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/minnow/minnow/protocol"
	"github.com/minnow/minnow/protocol/batch"
	"github.com/minnow/minnow/protocol/errcode"
)

// ledger is what a stretch of the positions topic says about this cluster. It
// outlasts a session, so that a link which keeps breaking still gets to the end.
//
// It reads uncommitted records, and goes by the markers itself. A read_committed
// reader would have to wait for every site that has lost its link in a transaction.
type ledger struct {
	clusterID string
	// The records from offset from up to next have been taken in.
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

func newLedger(clusterID string, from int64) *ledger {
	return &ledger{
		clusterID: clusterID, from: from, next: from,
		positions: make(map[protocol.TopicIDPartition][]byte), nodes: make(map[int32]bool), open: make(map[int64]*openTransaction),
	}
}

// reopen prepares to read on after a break, during which compaction may have
// removed an aborted transaction's marker. So open ones are read again.
func (l *ledger) reopen() {
	for _, transaction := range l.open {
		l.next = min(l.next, transaction.firstOffset)
	}
	clear(l.open)
}

// isOpen reports whether a transaction that has not ended would move a partition's position.
func (l *ledger) isOpen(key protocol.TopicIDPartition) bool {
	for _, transaction := range l.open {
		if _, found := transaction.positions[key]; found {
			return true
		}
	}
	return false
}

// takeIn reads the batches of a fetch, of which the last may be cut short.
func (l *ledger) takeIn(data []byte) error {
	for len(data) > 0 {
		b, rest, err := batch.Next(data)
		if errors.Is(err, batch.ErrTruncated) {
			return nil
		}
		if err == nil {
			err = b.Verify()
		}
		if err == nil && b.LastOffset() >= l.next {
			if err = l.takeInBatch(b); err == nil {
				l.next = b.LastOffset() + 1
			}
		}
		if err != nil {
			return err
		}
		data = rest
	}
	return nil
}

func (l *ledger) takeInBatch(b batch.Batch) error {
	transaction := l.open[b.ProducerID()]
	if b.IsControl() {
		// Compaction empties a marker only once nothing of its transaction is left.
		if transaction != nil && b.Count() > 0 {
			marker, err := b.Marker()
			if err != nil {
				return err
			}
			for key, value := range transaction.positions {
				if marker.Commit {
					l.positions[key] = value
				}
			}
		}
		delete(l.open, b.ProducerID())
		return nil
	}
	return batch.Scan(b, func(record *batch.Record) bool {
		about, isOurs := parseKey(l.clusterID, record.Key)
		switch {
		case !isOurs:
		case about.isNode:
			l.nodes[about.nodeID] = record.Value != nil
		case !b.IsTransactional():
			l.positions[about.partition] = bytes.Clone(record.Value)
		default:
			if transaction == nil || transaction.epoch != b.ProducerEpoch() {
				transaction = &openTransaction{firstOffset: b.BaseOffset(), epoch: b.ProducerEpoch(), positions: make(map[protocol.TopicIDPartition][]byte)}
				l.open[b.ProducerID()] = transaction
			}
			transaction.positions[about.partition] = bytes.Clone(record.Value)
		}
		return true
	})
}

// readLedger takes in the positions topic up to and including the offset last.
func (s *session) readLedger(ctx context.Context, last int64) error {
	const maxEmptyFetches = 10
	for emptyFetches := 0; s.ledger.next <= last; {
		before, began := s.ledger.next, time.Now()
		size := s.window.size(s.link.bytesPerSecond())
		data, err := s.fetchPositions(ctx, before, size)
		if errcode.Of(err) == errcode.OffsetOutOfRange {
			if s.ledger.next, err = s.positionsStart(ctx); err != nil {
				s.ledger.next = before
			}
		} else if err == nil {
			s.window.noteWave(len(data) > size/2, time.Since(began))
			err = s.ledger.takeIn(data)
		} else {
			s.window.noteFailure()
		}
		if s.ledger.next <= before {
			if emptyFetches++; err == nil && emptyFetches > maxEmptyFetches {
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
	response, err := ask[*kmsg.FetchResponse](ctx, s, s.client.Broker(int(s.positionsLeader())), request)
	switch {
	case err != nil:
		return nil, err
	case response.ErrorCode != errcode.None:
		return nil, refusal(response.ErrorCode, nil)
	case len(response.Topics) != 1 || len(response.Topics[0].Partitions) != 1:
		return nil, errIncomplete
	}
	fetched := response.Topics[0].Partitions[0]
	return fetched.RecordBatches, refusal(fetched.ErrorCode, nil)
}

func (s *session) positionsStart(ctx context.Context) (int64, error) {
	const earliest = -2
	partition := kmsg.NewListOffsetsRequestTopicPartition()
	partition.Partition, partition.Timestamp = positionsPartition, earliest
	request := kmsg.NewPtrListOffsetsRequest()
	request.Topics = []kmsg.ListOffsetsRequestTopic{{Topic: s.settings.PositionsTopic, Partitions: []kmsg.ListOffsetsRequestTopicPartition{partition}}}
	response, err := ask[*kmsg.ListOffsetsResponse](ctx, s, s.client.Broker(int(s.positionsLeader())), request)
	switch {
	case err != nil:
		return 0, err
	case len(response.Topics) != 1 || len(response.Topics[0].Partitions) != 1:
		return 0, errIncomplete
	}
	found := response.Topics[0].Partitions[0]
	return found.Offset, refusal(found.ErrorCode, nil)
}
