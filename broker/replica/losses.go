package replica

import (
	"fmt"

	"github.com/minnow/minnow/log"
	"github.com/minnow/minnow/log/datadir"
)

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
