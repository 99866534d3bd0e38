package log

import (
	"fmt"

	"github.com/minnow/minnow/log/datadir"
)

// Losses returns what Repair gives up. The caller records them before it repairs.
func (n *Inspection) Losses() []datadir.Loss {
	var losses []datadir.Loss
	topic, key := n.Topic, n.log.key
	if topic == "" {
		topic = fmt.Sprintf("%x", key.TopicID)
	}
	cause := datadir.LossQuarantine
	if n.IsMissing() {
		cause = datadir.LossMissingFiles
	}
	for _, lost := range n.Lost {
		losses = append(losses, datadir.Loss{Topic: topic, Partition: key.Partition, First: lost.First, Last: lost.Last, Cause: cause})
	}
	for _, aborted := range n.Aborted {
		losses = append(losses, datadir.Loss{
			Topic: topic, Partition: key.Partition, First: aborted.FirstOffset, Last: datadir.UnknownOffset, Cause: datadir.LossAbortedTransaction,
			Detail: fmt.Sprintf("only the records of one transaction of producer %d are affected", aborted.ProducerID),
		})
	}
	return losses
}

// IsMissing reports whether records are lost because the partition's directory is gone,
// or has neither a checkpoint nor a segment. That is what a volume looks like while it
// is not mounted, so only an operator may give them up.
func (n *Inspection) IsMissing() bool { return len(n.Lost) > 0 && n.saved == nil && len(n.sizes) == 0 }
