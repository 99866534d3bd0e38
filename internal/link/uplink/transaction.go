package uplink

import (
	"context"
	"errors"
	"fmt"
	"time"

	"github.com/minnow/minnow/protocol"
	"github.com/minnow/minnow/protocol/batch"
	"github.com/minnow/minnow/protocol/errcode"
)

// bytesPerSource is room for one position and one tombstone. A transaction writes its positions
// in one batch, so the request limit divided by this is the most sources that it can cover.
const bytesPerSource = 2000

// transaction is one or more rounds, followed by the positions that they reach. With
// at-least-once delivery it is only the rounds, and a batch counts as forwarded once it is
// acknowledged.
type transaction struct {
	*session
	// touched holds the sources whose positions this transaction will write.
	touched map[*sourcePartition]bool
	added   map[protocol.TopicPartition]bool
	// hasAcceptedRecords is set once the upstream has accepted a batch of this transaction.
	hasAcceptedRecords bool
	// oversizedBytes is the size of the last round's only record if that exceeded the round's size limit, or else 0.
	oversizedBytes int
}

// forward carries out one transaction, and reports whether there is more to send at once.
func (s *session) forward(ctx context.Context) (hasMore bool, err error) {
	if err := s.updateDestinations(ctx, s.dueSources()); err != nil {
		return false, err
	}
	t := &transaction{session: s, touched: make(map[*sourcePartition]bool), added: make(map[protocol.TopicPartition]bool)}
	began := time.Now()
	if err := t.readClock(ctx); err != nil {
		return false, err
	}
	hasMore, err = t.sendRounds(ctx, began)
	if err == nil && s.isExactlyOnce() {
		err = t.commit(ctx)
	}
	for src := range t.touched {
		if err == nil || !s.isExactlyOnce() {
			s.confirm(src)
		} else if src.state != commitUnknown {
			src.rollBack()
		}
	}
	if err != nil {
		s.rounds.noteFailure()
		if t.oversizedBytes > 0 && time.Since(began) > s.timeout*3/4 {
			s.rounds.noteOversized(t.oversizedBytes, s.timeout)
		}
	}
	return hasMore, err
}

func (t *transaction) maxSources() int { return t.requestLimit.current() / bytesPerSource }

func (t *transaction) hasRoomFor(src *sourcePartition, batches int) bool {
	return t.touched[src] || len(t.touched)+batches < t.maxSources()
}

func (t *transaction) sendRounds(ctx context.Context, began time.Time) (hasMore bool, err error) {
	for {
		r := t.packRound()
		if len(r.batches) == 0 {
			return r.hasMore, nil
		}
		t.oversizedBytes = r.oversizedBytes
		roundBegan := time.Now()
		hasRefusals, err := t.send(ctx, r.batches)
		if err != nil {
			return false, err
		}
		if took := time.Since(roundBegan); r.oversizedBytes == 0 {
			t.rounds.noteRound(r.isFull, took)
		} else {
			t.rounds.noteOversized(r.oversizedBytes, took)
		}
		hasMore = r.hasMore || hasRefusals
		if !hasMore || t.slowRecord != nil || time.Since(began) > commitAfter {
			return hasMore, nil
		}
	}
}

// send delivers a round, and reports whether the upstream refused any of it.
func (t *transaction) send(ctx context.Context, batches []*outgoingBatch) (hasRefusals bool, err error) {
	added, err := t.addToTransaction(ctx, batches)
	if err != nil {
		return false, err
	}
	hasRefusals = len(added) < len(batches)
	for i, outcome := range t.produce(ctx, added, t.isExactlyOnce()) {
		out := added[i]
		if outcome.err == nil {
			t.advance(out)
			t.hasAcceptedRecords = true
			continue
		}
		hasRefusals = true
		if !t.noteRefusal(out, outcome) {
			// The upstream may have the batch, so only an abort makes the outcome known.
			// Pause this source, in case its partition or leader is the cause, so that the others go first.
			err = fmt.Errorf("writing to %s-%d: %w", out.to.Topic, out.to.Partition, outcome.err)
			if errors.Is(err, errRequestTooLarge) && len(added) == 1 && len(out.offsets) == 1 {
				t.stop(out.source, fmt.Sprintf("the record at offset %d takes %d bytes, and %v", out.offsets[0], len(out.records), errRequestTooLarge), len(out.records))
			} else if !isFencing(errcode.Of(outcome.err)) && ctx.Err() == nil {
				t.retryLater(out.source, err.Error())
			}
		}
	}
	return hasRefusals, err
}

// addToTransaction adds the batches' partitions and the positions partition to the
// transaction. It returns the batches whose partitions the upstream accepted.
func (t *transaction) addToTransaction(ctx context.Context, batches []*outgoingBatch) ([]*outgoingBatch, error) {
	positions := protocol.TopicPartition{Topic: t.settings.PositionsTopic, Partition: positionsPartition}
	for t.isExactlyOnce() {
		var missing []protocol.TopicPartition
		if !t.added[positions] {
			missing = append(missing, positions)
		}
		for _, out := range batches {
			if !t.added[out.to] {
				missing = append(missing, out.to)
			}
		}
		if len(missing) == 0 {
			break
		}
		refused, err := t.addPartitions(ctx, missing)
		if err != nil {
			return nil, fmt.Errorf("adding partitions to a transaction: %w", err)
		}
		if len(refused) == 0 {
			for _, to := range missing {
				t.added[to] = true
			}
			break
		}
		var accepted []*outgoingBatch
		for _, out := range batches {
			if code, isRefused := refused[out.to]; !isRefused {
				accepted = append(accepted, out)
			} else if err := upstreamErrorOf(code, nil); !t.noteRefusal(out, outcome{err: err}) {
				t.destinations[out.to.Topic].describedAt = time.Time{}
				t.retryLater(out.source, fmt.Sprintf("the upstream topic %s: %v", out.to.Topic, err))
			}
		}
		if len(accepted) == len(batches) {
			return nil, fmt.Errorf("adding %s to a transaction: %w", positions.Topic, upstreamErrorOf(max(refused[positions], errcode.UnknownTopicOrPartition), nil))
		}
		batches = accepted
		if len(batches) == 0 {
			break
		}
	}
	return batches, nil
}

// advance moves a source past a batch that the upstream has accepted, or that is empty.
func (t *transaction) advance(out *outgoingBatch) {
	src := out.source
	if out.isDeadLetter {
		src.sentDeadLetters, src.denial = src.sentDeadLetters+int64(len(out.offsets)), ""
	} else {
		src.sentRecords += int64(len(out.offsets))
	}
	if out.restamped > 0 {
		src.sentRestamped += out.restamped
		src.isRetentionAssumed = t.destinations[out.to.Topic].times.isRetentionAssumed
	}
	if out.end.Next != src.sent.Next {
		t.unblock(src)
	}
	src.sent, src.maxRecords = out.end, min(2*src.maxRecords, maxBatchBytes)
	t.touched[src] = true
}

// commit writes the positions and ends the transaction. If the outcome of that is
// unknown, it marks the sources as commitUnknown.
func (t *transaction) commit(ctx context.Context) error {
	t.builder.Reset(batch.Plain())
	for src := range t.touched {
		t.builder.Add(batch.Record{Timestamp: noTimestamp, Key: positionKey(t.clusterID, src.Key), Value: src.sent.encode()})
	}
	var removed []protocol.TopicIDPartition
	for key := range t.obsolete {
		if len(removed) < t.maxSources() {
			removed = append(removed, key)
			t.builder.Add(batch.Record{Timestamp: noTimestamp, Key: positionKey(t.clusterID, key)})
		}
	}
	if t.builder.Count() == 0 && len(t.added) == 0 {
		return nil
	}
	if _, err := t.addToTransaction(ctx, nil); err != nil {
		return err
	}
	var offset int64
	if t.builder.Count() > 0 {
		var err error
		if offset, err = t.writePositions(ctx, t.builder.Finish(), true); err != nil {
			return err
		}
	}
	if err := t.commitTransaction(ctx); err != nil {
		for src := range t.touched {
			src.state, src.commitOffset = commitUnknown, offset
		}
		return fmt.Errorf("committing a transaction: %w", err)
	}
	for _, key := range removed {
		delete(t.obsolete, key)
	}
	return nil
}

// writePositions appends an uncompressed batch to the positions topic, and returns its first offset.
func (s *session) writePositions(ctx context.Context, records batch.Batch, isTransactional bool) (int64, error) {
	for {
		s.arena = s.packer.Append(s.arena[:0], records)
		out := &outgoingBatch{to: protocol.TopicPartition{Topic: s.settings.PositionsTopic, Partition: positionsPartition}, leader: s.positionsLeader(), records: s.arena}
		outcome := s.produce(ctx, []*outgoingBatch{out}, isTransactional)[0]
		if outcome.err == nil {
			if outcome.appendMillis > 0 {
				s.clock = clockReading(outcome.appendMillis)
			}
			return outcome.baseOffset, nil
		}
		if !s.noteRefusedCodec(out.records, outcome) {
			return 0, fmt.Errorf("writing to %s: %w", out.to.Topic, outcome.err)
		}
	}
}
