package log

import (
	"slices"

	"github.com/minnow/minnow/log/producer"
	"github.com/minnow/minnow/protocol/batch"
)

// noHorizon is the delete horizon of a batch that has nothing to expire.
const noHorizon = -1

// filter returns the compacted form of a batch, or nil if nothing is left, and whether that differs
// from the batch. It must be called for the batches in log order.
func (m *merge) filter(b batch.Batch) (left batch.Batch, changed bool, err error) {
	switch {
	case b.BaseOffset() >= m.mapped:
		return b, false, nil
	case b.LastOffset() < m.start:
		return nil, true, nil
	case b.IsControl():
		return m.filterMarker(b)
	}
	left, changed, err = m.filterRecords(b)
	if left != nil && b.IsTransactional() {
		// Even an empty batch opens a transaction when the log is replayed, so its marker must stay.
		m.unfinished[b.ProducerID()] = true
	}
	return left, changed, err
}

// filterMarker keeps a marker as long as any batch of its transaction is left. It then keeps it for
// delete.retention.ms more, for consumers that read such a batch before it was removed.
func (m *merge) filterMarker(b batch.Batch) (left batch.Batch, changed bool, err error) {
	if m.unfinished[b.ProducerID()] {
		delete(m.unfinished, b.ProducerID())
		return b, false, nil
	}
	if m.isAborted(b) {
		m.finishedAborts = append(m.finishedAborts, b.BaseOffset())
	}
	switch horizon := m.horizonOf(b); {
	case horizon == noHorizon:
		left, err = m.builder.Filter(b, m.deleteHorizon, func(*batch.Record) bool { return true })
		return left, true, err
	case !m.hasPassed(horizon) || b.LastOffset() >= m.purgeLimit || m.mustKeepEmpty(b):
		// A marker that must stay is not emptied, because some clients mishandle empty batches.
		return b, false, nil
	}
	m.purged = max(m.purged, b.LastOffset()+1)
	return nil, true, nil
}

func (c *compaction) filterRecords(b batch.Batch) (left batch.Batch, changed bool, err error) {
	horizon, aborted := c.horizonOf(b), c.isAborted(b)
	expired := horizon != noHorizon && c.hasPassed(horizon) && b.LastOffset() < c.purgeLimit
	count, tombstones := int32(0), false
	c.kept = c.kept[:0]
	err = batch.Scan(b, func(record *batch.Record) bool {
		// A record without a key is from before the topic was compacted. Kafka drops it too.
		drop := aborted || record.Key == nil || c.keys.Supersedes(record.Key, record.Offset)
		if !drop && record.Value == nil && expired {
			drop, c.purged = true, max(c.purged, record.Offset+1)
		}
		c.kept = append(c.kept, !drop)
		if !drop {
			count, tombstones = count+1, tombstones || record.Value == nil
		}
		return true
	})
	if err != nil || count == 0 && !c.mustKeepEmpty(b) {
		return nil, true, err
	}

	// A tombstone's retention starts once the records that it deletes are gone. For a whole batch that
	// is true only if the pass has mapped all its keys.
	stamp := tombstones && horizon == noHorizon && b.LastOffset() < c.mapped
	switch {
	case stamp:
		horizon = c.deleteHorizon
	case count == b.Count():
		return b, false, nil
	case !tombstones:
		horizon = noHorizon
	}
	index := -1
	left, err = c.builder.Filter(b, horizon, func(*batch.Record) bool {
		index++
		return c.kept[index]
	})
	return left, true, err
}

// horizonOf returns the delete horizon that an earlier pass gave a batch. A horizon in the dirty part
// of the log can only have come from a client, and is ignored.
func (c *compaction) horizonOf(b batch.Batch) int64 {
	if horizon, ok := b.DeleteHorizon(); ok && b.LastOffset() < c.dirty {
		return horizon
	}
	return noHorizon
}

// mustKeepEmpty reports whether a batch must stay even if all its records are removed. The last batch
// of the cleaned range lets a consumer reach the end offset. A producer's last batch preserves its
// epoch and sequence number for replicas that replay the log.
func (c *compaction) mustKeepEmpty(b batch.Batch) bool {
	end := b.LastOffset() + 1
	if end == c.end {
		return true
	}
	tail, known := c.producers[b.ProducerID()]
	return known && (tail.end == end || tail.end == noOffset && b.IsControl() && b.ProducerEpoch() == tail.epoch)
}

// isAborted reports whether a batch belongs to an aborted transaction, or ends one.
func (c *compaction) isAborted(b batch.Batch) bool {
	if !b.IsTransactional() {
		return false
	}
	sought := producer.Abort{ProducerID: b.ProducerID(), MarkerOffset: b.BaseOffset()}
	i, _ := slices.BinarySearchFunc(c.aborted, sought, compareAborts)
	return i < len(c.aborted) && c.aborted[i].ProducerID == b.ProducerID() && c.aborted[i].FirstOffset <= b.BaseOffset()
}

// hasPassed reports whether a delete horizon has passed. It measures from when the horizon was set,
// because the wall clock may have jumped since.
func (c *compaction) hasPassed(horizon int64) bool {
	waitMillis := min(c.deleteRetentionMillis, max(horizon, 0))
	return c.log.clock.Between(horizon-waitMillis, c.nowMillis) >= waitMillis
}
