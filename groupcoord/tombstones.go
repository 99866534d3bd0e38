package groupcoord

import (
	"github.com/minnow/minnow/groupcoord/internal/step"
	"github.com/minnow/minnow/protocol"
)

const (
	batchOverheadBytes  = 61
	recordOverheadBytes = 24
	// maxTombstoneBatchBytes keeps the steps of a large deletion short, so that it does not
	// delay requests.
	maxTombstoneBatchBytes = 512 << 10
)

// tombstones fills a step with as many deletions as one batch holds.
type tombstones struct {
	*step.Step
	remainingBytes int
}

func (m *machine) newTombstones(s *step.Step) *tombstones {
	return &tombstones{s, min(m.config.MaxBatchBytes, maxTombstoneBatchBytes) - batchOverheadBytes}
}

// keep reports whether the records added after the first count fit in the batch, and removes
// them if not. The first records of a step are always kept, so that every batch makes progress.
func (t *tombstones) keep(count int) bool {
	size := 0
	for _, record := range t.Records[count:] {
		size += recordOverheadBytes + len(record.Key)
	}
	if count > 0 && size > t.remainingBytes {
		t.Records = t.Records[:count]
		return false
	}
	t.remainingBytes -= size
	return true
}

// deleteOffsets deletes as many of a group's offsets as fit, and reports whether
// that was all of them.
func (t *tombstones) deleteOffsets(id string, partitions []protocol.TopicPartition) bool {
	for _, partition := range partitions {
		t.Write(encodeOffsetKey(offsetKey{id, partition}), nil)
		if !t.keep(len(t.Records) - 1) {
			return false
		}
	}
	return true
}

// deleteGroup deletes a group without members, and reports whether that fitted.
func (t *tombstones) deleteGroup(empty group) bool {
	count := len(t.Records)
	empty.WriteTombstone(t.Step)
	return t.keep(count)
}
