package replica

import (
	"context"
	"fmt"
	"time"

	"github.com/minnow/minnow/internal/config"
	"github.com/minnow/minnow/log"
	"github.com/minnow/minnow/log/datadir"
	"github.com/minnow/minnow/metadata"
	"github.com/minnow/minnow/protocol"
)

// quarantineRetryDelay is the pause after a quarantine that failed or found no damage. It is long
// because each attempt reads the whole partition.
const quarantineRetryDelay = time.Minute

// Quarantines reports whether the broker repairs a partition's only replica without an operator, by
// giving up the damaged records.
func (s *Set) Quarantines() bool { return config.QuarantineEnable.Get(s.Settings()) }

// isOnlyReplica uses the image, because a replica has no state before Serve.
func (s *Set) isOnlyReplica(p *Partition) bool {
	description := s.image.Load().TopicByID(p.topic.id)
	return description != nil && len(description.Partitions[p.index].Replicas) == 1
}

// quarantine moves the damaged batches of a partition's only replica to quarantine files, records
// their offsets as lost, and opens the replica again. It returns false if it is too soon for another
// attempt.
func (s *Set) quarantine(ctx context.Context, p *Partition) bool {
	key := p.Key()
	if time.Now().Before(s.quarantineRetries[key]) {
		return false
	}
	delete(s.quarantineRetries, key)
	s.reconciling.Lock()
	if p.currentRole() != offline {
		s.reconciling.Unlock()
		return true
	}
	s.retire(p, closed)
	s.place(p.topic, p.index, nil)
	s.dropping[key] = true
	s.reconciling.Unlock()

	if repaired, err := s.repairFiles(ctx, p); ctx.Err() != nil {
		return true
	} else if err != nil || !repaired {
		s.quarantineRetries[key] = time.Now().Add(quarantineRetryDelay)
		s.Logger.Error("a replica was not repaired, and is opened as it is", "topic", p.topic.name, "partition", p.index, "error", err)
	}

	s.reconciling.Lock()
	defer s.reconciling.Unlock()
	delete(s.dropping, key)
	image := s.image.Load()
	if description := image.TopicByID(key.TopicID); description != nil {
		s.applyTopics([]*metadata.Topic{description}, map[protocol.TopicIDPartition]bool{key: true})
	} else if image.WasDeleted(key.TopicID) {
		_ = s.removeStored(key) // Otherwise the next Load does.
	}
	return true
}

func (s *Set) repairFiles(ctx context.Context, p *Partition) (repaired bool, err error) {
	if p.log != nil {
		// Closing writes a checkpoint. That helps the repair, but is not required.
		_ = p.log.CloseForRepair()
	}
	bounds, _ := s.Dir.Manifest().Get(p.Key())
	found, err := log.Inspect(ctx, log.InspectOptions{
		FS: s.FS, Root: s.Dir.PartitionsPath(), Topic: p.topic.name, Key: p.Key(), Bounds: bounds, Journal: s.Dir.Journal(),
	})
	if err != nil || !found.Damaged() {
		return false, err
	}
	if found.IsMissing() {
		return false, fmt.Errorf("%s is missing or empty: %s", log.Directory(s.Dir.PartitionsPath(), p.Key()), datadir.MissingAdvice(s.Dir.Path()))
	}
	if err := s.recordLosses(found.Losses()); err != nil {
		return false, err
	}
	if err := found.Repair(ctx, p.Config()); err != nil {
		return false, err
	}
	s.Logger.Warn("repaired a replica", "topic", p.topic.name, "partition", p.index)
	return true, nil
}

// recordLoss durably lists ranges of acknowledged records as lost, for health, the
// doctor and the metrics to show until an operator acknowledges them. The cause is
// one of datadir's, and an end that is not known is datadir.UnknownOffset.
//
// Call it before the records are given up, and keep them if it fails. It syncs a
// file, so the caller must not hold mu.
func (p *Partition) recordLoss(cause string, ranges ...log.Range) error {
	var losses []datadir.Loss
	for _, lost := range ranges {
		losses = append(losses, datadir.Loss{Topic: p.topic.name, Partition: p.index, First: lost.First, Last: lost.Last, Cause: cause})
	}
	return p.topic.set.recordLosses(losses)
}

func (s *Set) recordLosses(losses []datadir.Loss) error {
	if err := s.Dir.Losses().Record(losses...); err != nil {
		return fmt.Errorf("recording a loss: %w", err)
	}
	for _, loss := range losses {
		message := "giving up acknowledged records"
		switch loss.Cause {
		case datadir.LossQuarantine:
			message = "giving up damaged records, whose offsets will be skipped"
		case datadir.LossAbortedTransaction:
			message = "aborting a transaction whose marker may be among the damaged records"
		}
		s.Logger.Error(message, "topic", loss.Topic, "partition", loss.Partition, "first", loss.First, "last", loss.Last,
			"cause", loss.Cause, "detail", loss.Detail)
	}
	return nil
}
