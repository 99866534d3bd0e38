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

const (
	// bytesPerLane is room for a position and for the removal of another. With it the
	// request limit bounds the lanes of a transaction, whose positions are one batch.
	bytesPerLane = 2000
)

// transaction is waves and the positions after them. When delivery is at least
// once, it is only waves, and what the upstream acknowledges counts.
type transaction struct {
	*session
	// touched has the lanes whose positions it moves or stores.
	touched map[*lane]bool
	added   map[target]bool
	// hasSent says that the upstream has taken records in it.
	hasSent bool
	// loneBytes is that of the last wave.
	loneBytes int
}

// forward carries out one transaction, and reports whether there is more to send at once.
func (s *session) forward(ctx context.Context) (hasMore bool, err error) {
	if err := s.resolveFor(ctx, s.dueLanes()); err != nil {
		return false, err
	}
	t := &transaction{session: s, touched: make(map[*lane]bool), added: make(map[target]bool)}
	began := time.Now()
	if err := t.readClock(ctx); err != nil {
		return false, err
	}
	if hasMore, err = t.sendWaves(ctx, began); err == nil && s.isExactlyOnce() {
		err = t.commit(ctx)
	}
	for l := range t.touched {
		if err == nil || !s.isExactlyOnce() {
			s.confirm(l)
		} else if l.standing != inDoubt {
			l.takeBack()
		}
	}
	if err != nil {
		s.window.noteFailure()
		if t.loneBytes > 0 && time.Since(began) > s.timeout*3/4 {
			s.window.noteLone(t.loneBytes, s.timeout)
		}
	}
	return hasMore, err
}

func (t *transaction) maxLanes() int { return t.requestLimit.current() / bytesPerLane }

func (t *transaction) hasRoomFor(l *lane, parcels int) bool {
	return t.touched[l] || len(t.touched)+parcels < t.maxLanes()
}

func (t *transaction) sendWaves(ctx context.Context, began time.Time) (hasMore bool, err error) {
	for {
		w := t.packWave()
		if len(w.parcels) == 0 {
			return w.hasMore, nil
		}
		t.loneBytes = w.loneBytes
		waveBegan := time.Now()
		hasRefusals, err := t.send(ctx, w.parcels)
		if err != nil {
			return false, err
		}
		if took := time.Since(waveBegan); w.loneBytes == 0 {
			t.window.noteWave(w.isFull, took)
		} else {
			t.window.noteLone(w.loneBytes, took)
		}
		if hasMore = w.hasMore || hasRefusals; !hasMore || t.slow != nil || time.Since(began) > commitAfter {
			return hasMore, nil
		}
	}
}

// send delivers a wave, and reports whether the upstream refused any of it.
func (t *transaction) send(ctx context.Context, parcels []*parcel) (hasRefusals bool, err error) {
	admitted, err := t.admit(ctx, parcels)
	if err != nil {
		return false, err
	}
	hasRefusals = len(admitted) < len(parcels)
	for i, outcome := range t.produce(ctx, admitted, t.isExactlyOnce()) {
		p := admitted[i]
		if outcome.err == nil {
			t.advance(p)
			t.hasSent = true
			continue
		}
		hasRefusals = true
		if !t.noteRefusal(p, outcome) {
			// The upstream may have the batch, so only an abort makes the outcome known.
			// Should this partition or its broker be the one at fault, the others go first.
			err = fmt.Errorf("writing to %s: %w", p.to, outcome.err)
			if errors.Is(err, errRequestTooLarge) && len(admitted) == 1 && len(p.offsets) == 1 {
				t.stop(p.lane, fmt.Sprintf("the record at offset %d takes %d bytes, and %v", p.offsets[0], len(p.records), errRequestTooLarge), len(p.records))
			} else if !isFencing(errcode.Of(outcome.err)) && ctx.Err() == nil {
				t.putOff(p.lane, err.Error())
			}
		}
	}
	return hasRefusals, err
}

// admit adds the parcels' partitions and that of the positions to the transaction,
// and returns the parcels for which the upstream allowed it.
func (t *transaction) admit(ctx context.Context, parcels []*parcel) ([]*parcel, error) {
	positions := target{t.settings.PositionsTopic, positionsPartition}
	for t.isExactlyOnce() {
		var missing []target
		if !t.added[positions] {
			missing = append(missing, positions)
		}
		for _, p := range parcels {
			if !t.added[p.to] {
				missing = append(missing, p.to)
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
		var admitted []*parcel
		for _, p := range parcels {
			if code, isRefused := refused[p.to]; !isRefused {
				admitted = append(admitted, p)
			} else if err := refusal(code, nil); !t.noteRefusal(p, outcome{err: err}) {
				t.destinations[p.to.topic].describedAt = time.Time{}
				t.putOff(p.lane, fmt.Sprintf("the upstream topic %s: %v", p.to.topic, err))
			}
		}
		if len(admitted) == len(parcels) {
			return nil, fmt.Errorf("adding %s to a transaction: %w", positions.topic, refusal(max(refused[positions], errcode.UnknownTopicOrPartition), nil))
		}
		if parcels = admitted; len(parcels) == 0 {
			break
		}
	}
	return parcels, nil
}

// advance moves a lane past a parcel that the upstream has taken, or that is empty.
func (t *transaction) advance(p *parcel) {
	l := p.lane
	if p.isDeadLetter {
		l.sentDeadLetters, l.denial = l.sentDeadLetters+int64(len(p.offsets)), ""
	} else {
		l.sentRecords += int64(len(p.offsets))
	}
	if p.restamped > 0 {
		l.sentRestamped += p.restamped
		l.isRetentionAssumed = t.destinations[p.to.topic].times.isRetentionAssumed
	}
	if p.end.Next != l.sent.Next {
		t.release(l)
	}
	l.sent, l.maxRecords = p.end, min(2*l.maxRecords, maxBatchBytes)
	t.touched[l] = true
}

// commit writes the positions and ends the transaction. If the outcome of that is
// unknown, it leaves the lanes in doubt.
func (t *transaction) commit(ctx context.Context) error {
	t.builder.Reset(batch.Plain())
	for l := range t.touched {
		t.builder.Add(batch.Record{Timestamp: noTimestamp, Key: positionKey(t.clusterID, l.Key), Value: l.sent.encode()})
	}
	var removed []protocol.TopicIDPartition
	for key := range t.obsolete {
		if len(removed) < t.maxLanes() {
			removed = append(removed, key)
			t.builder.Add(batch.Record{Timestamp: noTimestamp, Key: positionKey(t.clusterID, key)})
		}
	}
	if t.builder.Count() == 0 && len(t.added) == 0 {
		return nil
	}
	if _, err := t.admit(ctx, nil); err != nil {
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
		for l := range t.touched {
			l.standing, l.doubtOffset = inDoubt, offset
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
		p := &parcel{to: target{s.settings.PositionsTopic, positionsPartition}, leader: s.positionsLeader(), records: s.arena}
		outcome := s.produce(ctx, []*parcel{p}, isTransactional)[0]
		if outcome.err == nil {
			if outcome.appendMillis > 0 {
				s.clock = clockReading(outcome.appendMillis)
			}
			return outcome.baseOffset, nil
		}
		if !s.noteRefusedCodec(p.records, outcome) {
			return 0, fmt.Errorf("writing to %s: %w", p.to.topic, outcome.err)
		}
	}
}
