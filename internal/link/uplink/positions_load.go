package uplink

import (
	"context"
	"fmt"
	"math"
	"time"

	"github.com/minnow/minnow/log"
	"github.com/minnow/minnow/protocol/batch"
)

// loadPositions finds the stored position of each source that does not know it. It first
// fences every broker that could still change those positions, and then reads the positions
// topic.
func (s *session) loadPositions(ctx context.Context) error {
	var sources []*sourcePartition
	from, mustFence, now := int64(math.MaxInt64), false, time.Now()
	for _, src := range s.sources {
		if src.state != positionKnown && !now.Before(src.retryAt) {
			sources = append(sources, src)
			from, mustFence = min(from, src.commitOffset), mustFence || src.state == needsFencing
		}
	}
	if len(sources) == 0 {
		return nil
	}
	if s.reader == nil || from < s.reader.from {
		s.reader = newPositionsReader(s.clusterID, from)
	}
	if err := s.fenceAndRead(ctx, mustFence); err != nil {
		return err
	}
	for _, src := range sources {
		if src.state == needsFencing {
			src.state = positionUnread // Fence only once, or two brokers could fence each other for ever.
		}
		s.applyStoredPosition(src)
	}
	image := s.node.Image()
	for key, value := range s.reader.positions {
		if value != nil && image.WasDeleted(key.TopicID) {
			s.discardPosition(key)
		}
	}
	s.reader = nil
	return nil
}

// fenceAndRead reads the positions topic to its end. If mustFence is set, it first bumps
// the other brokers' producer epochs, so that no old leader can commit a position
// afterwards.
func (s *session) fenceAndRead(ctx context.Context, mustFence bool) error {
	isFenced := map[int32]bool{s.nodeID: true}
	var others []int32
	for _, broker := range s.node.Image().Brokers() {
		others = append(others, broker.ID)
	}
	for {
		for _, id := range others {
			if mustFence && !isFenced[id] {
				if _, err := s.bumpEpoch(ctx, id, transactionTimeout); err != nil {
					return fmt.Errorf("fencing the uplink of broker %d: %w", id, err)
				}
			}
			isFenced[id] = true
		}
		// Write a record to learn an offset beyond everything committed. ListOffsets would not do,
		// because a newly elected leader upstream may report a lower high watermark.
		last, err := s.writeNodeRecord(ctx)
		if err == nil {
			s.reader.reopen()
			err = s.readPositions(ctx, last)
		}
		if err != nil || !mustFence {
			return err
		}
		// A broker that has been removed from the cluster may still be running.
		others = others[:0]
		for id, isListed := range s.reader.nodes {
			if isListed && !isFenced[id] {
				others = append(others, id)
			}
		}
		if len(others) == 0 {
			return nil
		}
	}
}

// writeNodeRecord writes this broker's record to the positions topic, and returns its offset.
func (s *session) writeNodeRecord(ctx context.Context) (int64, error) {
	s.builder.Reset(batch.Plain())
	s.builder.Add(batch.Record{Timestamp: noTimestamp, Key: nodeKey(s.clusterID, s.nodeID), Value: []byte(nodeValue)})
	return s.writePositions(ctx, s.builder.Finish(), false)
}

// applyStoredPosition sets a source's position from what was read in the positions topic.
func (s *session) applyStoredPosition(src *sourcePartition) {
	if s.reader.isOpen(src.Key) {
		s.retryLater(src, "another producer has a transaction open on its position")
		return
	}
	value := s.reader.positions[src.Key]
	if value == nil {
		if src.state != commitUnknown && src.committed.LeaderEpoch != noEpoch {
			src.mustStore = true
			s.noteEvent(EventPositionsLost, src.Topic, src.Key.Partition,
				fmt.Sprintf("the upstream has no position: going on from offset %d, so the last records may arrive twice", src.committed.Next))
		}
		s.unblock(src)
		s.moveTo(src, src.committed)
		return
	}
	stored, err := decodePosition(value)
	if err != nil {
		s.stop(src, fmt.Sprintf("the record %s in %s %v", positionKey(s.clusterID, src.Key), s.settings.PositionsTopic, err), 0)
		return
	}
	s.unblock(src)
	if src.state == commitUnknown && stored == src.sent {
		s.confirm(src)
	} else {
		s.resume(src, stored)
	}
}

// resume continues a source from a stored position. If that position does not match the
// local log, it continues from the local forwarding mark instead.
func (s *session) resume(src *sourcePartition, stored position) {
	switch marked := src.committed; {
	case !s.belongsToLog(src, stored):
		// The mark is stored with the log, so it is valid even after a restore or a truncation.
		s.noteEvent(EventRewound, src.Topic, src.Key.Partition, fmt.Sprintf(
			"the upstream has records up to offset %d that this log does not, as after a restore or an unclean election: going on from offset %d, so some may arrive twice",
			stored.Next-1, marked.Next))
		stored.Next, stored.LeaderEpoch, stored.LastOffset, stored.LastChecksum = marked.Next, marked.LeaderEpoch, noOffset, 0
		src.mustStore = true
	case stored.Next < marked.Next:
		s.noteEvent(EventRewound, src.Topic, src.Key.Partition,
			fmt.Sprintf("the upstream's position has gone back from offset %d to %d, from where records are sent again", marked.Next, stored.Next))
	}
	s.moveTo(src, stored)
}

// belongsToLog reports whether the local log still has the records that a position says
// were forwarded. The leader epoch reveals a truncation (as in KIP-320). A restored copy of
// the data directory reuses epochs, so only the checksum reveals that.
func (s *session) belongsToLog(src *sourcePartition, stored position) bool {
	partitionLog := src.Log()
	end := partitionLog.Offsets().End
	if stored.LeaderEpoch != noEpoch {
		_, end = partitionLog.EndOfEpoch(stored.LeaderEpoch)
	}
	if stored.Next > end {
		return false
	}
	// Retention and compaction may have removed the record, which proves nothing.
	_, data, err := s.read(src, stored.LastOffset, log.ToLogEnd, 0)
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
