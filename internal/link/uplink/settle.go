package uplink

import (
	"context"
	"fmt"
	"math"
	"time"

	"github.com/minnow/minnow/log"
	"github.com/minnow/minnow/protocol/batch"
)

// settle learns the positions of the lanes that do not know theirs: it fences
// whoever could still move them, and then reads them.
func (s *session) settle(ctx context.Context) error {
	var lanes []*lane
	from, mustFence, now := int64(math.MaxInt64), false, time.Now()
	for _, l := range s.lanes {
		if l.standing != settled && !now.Before(l.retryAt) {
			lanes = append(lanes, l)
			from, mustFence = min(from, l.doubtOffset), mustFence || l.standing == inherited
		}
	}
	if len(lanes) == 0 {
		return nil
	}
	if s.ledger == nil || from < s.ledger.from {
		s.ledger = newLedger(s.clusterID, from)
	}
	if err := s.fenceAndRead(ctx, mustFence); err != nil {
		return err
	}
	for _, l := range lanes {
		if l.standing == inherited {
			l.standing = fenced // Once is enough, or two brokers could fence each other for ever.
		}
		s.adopt(l)
	}
	image := s.node.Image()
	for key, value := range s.ledger.positions {
		if value != nil && image.WasDeleted(key.TopicID) {
			s.discardPosition(key)
		}
	}
	s.ledger = nil
	return nil
}

// fenceAndRead brings the ledger up to a point after which, if mustFence is set, no
// other broker commits a transaction that it began as an old leader.
func (s *session) fenceAndRead(ctx context.Context, mustFence bool) error {
	isFenced := map[int32]bool{s.nodeID: true}
	var others []int32
	for _, broker := range s.node.Image().Brokers() {
		others = append(others, broker.ID)
	}
	for {
		for _, id := range others {
			if mustFence && !isFenced[id] {
				if _, err := s.raiseEpoch(ctx, id, transactionTimeout); err != nil {
					return fmt.Errorf("fencing the uplink of broker %d: %w", id, err)
				}
			}
			isFenced[id] = true
		}
		// A write of its own is the one sure way to an offset past all that is committed:
		// a leader that has just been elected may know of a lower high watermark.
		last, err := s.announce(ctx)
		if err == nil {
			s.ledger.reopen()
			err = s.readLedger(ctx, last)
		}
		if err != nil || !mustFence {
			return err
		}
		// A broker that has been removed from the cluster may yet be running.
		others = others[:0]
		for id, isListed := range s.ledger.nodes {
			if isListed && !isFenced[id] {
				others = append(others, id)
			}
		}
		if len(others) == 0 {
			return nil
		}
	}
}

// announce writes this broker's record to the positions topic, and returns its offset.
func (s *session) announce(ctx context.Context) (int64, error) {
	s.builder.Reset(batch.Plain())
	s.builder.Add(batch.Record{Timestamp: noTimestamp, Key: nodeKey(s.clusterID, s.nodeID), Value: []byte(nodeValue)})
	return s.writePositions(ctx, s.builder.Finish(), false)
}

// adopt settles a lane by what the ledger says.
func (s *session) adopt(l *lane) {
	if s.ledger.isOpen(l.Key) {
		s.putOff(l, "another producer has a transaction open on its position")
		return
	}
	value := s.ledger.positions[l.Key]
	if value == nil {
		if l.standing != inDoubt && l.committed.LeaderEpoch != noEpoch {
			l.mustStore = true
			s.noteEvent(EventPositionsLost, l.Topic, l.Key.Partition,
				fmt.Sprintf("the upstream has no position: going on from offset %d, so the last records may arrive twice", l.committed.Next))
		}
		s.release(l)
		s.moveTo(l, l.committed)
		return
	}
	stored, err := decodePosition(value)
	if err != nil {
		s.stop(l, fmt.Sprintf("the record %s in %s %v", positionKey(s.clusterID, l.Key), s.settings.PositionsTopic, err), 0)
		return
	}
	s.release(l)
	if l.standing == inDoubt && stored == l.sent {
		s.confirm(l)
	} else {
		s.resume(l, stored)
	}
}

// resume settles a lane at a stored position, unless that is not one in this log.
func (s *session) resume(l *lane, stored position) {
	switch marked := l.committed; {
	case !s.belongsToLog(l, stored):
		// The mark is stored beside the log, so it is true of whatever the log has become.
		s.noteEvent(EventRewound, l.Topic, l.Key.Partition, fmt.Sprintf(
			"the upstream has records up to offset %d that this log does not, as after a restore or an unclean election: going on from offset %d, so some may arrive twice",
			stored.Next-1, marked.Next))
		stored.Next, stored.LeaderEpoch, stored.LastOffset, stored.LastChecksum = marked.Next, marked.LeaderEpoch, noOffset, 0
		l.mustStore = true
	case stored.Next < marked.Next:
		s.noteEvent(EventRewound, l.Topic, l.Key.Partition,
			fmt.Sprintf("the upstream's position has gone back from offset %d to %d, from where records are sent again", marked.Next, stored.Next))
	}
	s.moveTo(l, stored)
}

// belongsToLog reports whether the offsets below a position still mean the records
// that were forwarded. Epochs show a truncation. A restored copy of the data
// directory uses the same epochs again, which only the checksum shows.
func (s *session) belongsToLog(l *lane, stored position) bool {
	records := l.Log()
	end := records.Offsets().End
	if stored.LeaderEpoch != noEpoch {
		_, end = records.EndOfEpoch(stored.LeaderEpoch)
	}
	if stored.Next > end {
		return false
	}
	// Retention and compaction may have removed the record, which proves nothing.
	_, data, err := s.read(l, stored.LastOffset, log.ToLogEnd, 0)
	if err != nil || len(data) == 0 {
		return true
	}
	belongs := true
	if b, _, err := batch.Next(data); err == nil && b.Verify() == nil {
		_ = batch.Scan(b, func(record *batch.Record) bool {
			belongs = record.Offset != stored.LastOffset || checksumOf(record) == stored.LastChecksum
			return record.Offset < stored.LastOffset
		})
	}
	return belongs
}
