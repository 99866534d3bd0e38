package log

import (
	"fmt"

	"github.com/minnow/minnow/internal/datadir"
)

// Losses returns what Repair gives up. The caller records them before it repairs.
func (n *Inspection) Losses() []datadir.Loss {
	var losses []datadir.Loss
	topic, key := n.Topic, n.log.key
	if topic == "" {
		topic = fmt.Sprintf("%x", key.TopicID)
	}
	for _, lost := range n.Lost {
		losses = append(losses, datadir.Loss{Topic: topic, Partition: key.Partition, First: lost.First, Last: lost.Last, Cause: datadir.LossQuarantine})
	}
	for _, aborted := range n.Aborted {
		losses = append(losses, datadir.Loss{
			Topic: topic, Partition: key.Partition, First: aborted.FirstOffset, Last: datadir.UnknownOffset, Cause: datadir.LossAbortedTransaction,
			Detail: fmt.Sprintf("only the records of one transaction of producer %d are affected", aborted.ProducerID),
		})
	}
	return losses
}
