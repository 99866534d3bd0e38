package doctor

import (
	"fmt"

	"github.com/minnow/minnow/broker/monitor/report"
	"github.com/minnow/minnow/internal/config"
	"github.com/minnow/minnow/internal/platform/wording"
)

// cappedReplication finds the topics that still have fewer replicas than their creator asked for.
func (c *cluster) cappedReplication() (found []report.Finding) {
	for topic := range c.image.Topics() {
		if replicas := len(topic.Partitions[0].Replicas); replicas < topic.RequestedReplicas {
			found = append(found, report.Finding{
				Kind: report.CappedReplication, Severity: report.SeverityWarning, Time: c.now, Topic: topic.Name,
				Title:    fmt.Sprintf("Topic %q has %s, but %d were asked for.", topic.Name, wording.Count(replicas, "replica"), topic.RequestedReplicas),
				Evidence: fmt.Sprintf("The cluster had too few brokers when the topic was created, and now has %s.", wording.Count(len(c.image.Brokers()), "broker")),
				Remedy: fmt.Sprintf("If there should be more brokers, check that they share one %s, and then add replicas with kafka-reassign-partitions.sh. "+
					"If not, create the topic with a replication factor of %d. To have such a topic refused, set %s=false.",
					config.ControllerQuorumVoters, replicas, config.CapReplicationFactor),
			})
		}
	}
	return found
}

// minISRs returns min.insync.replicas for the topics in which this broker leads a partition
// that has a replica out of sync.
func (b Broker) minISRs() map[string]int {
	minimums := make(map[string]int)
	for topic := range b.Image.Topics() {
		for index, state := range topic.Partitions {
			if state.Leader != b.NodeID || len(state.ISR) == len(state.Replicas) {
				continue
			}
			if partition, err := b.Replicas.Partition(topic.ID, int32(index)); err == nil {
				minimums[topic.Name] = int(partition.Config().MinInSyncReplicas)
			}
		}
	}
	return minimums
}

// shrunkenISRs has a finding for each topic that refuses acks=all for lack of in-sync replicas,
// and one for all the other partitions that have a replica out of sync.
func (c *cluster) shrunkenISRs() (found []report.Finding) {
	var underReplicated []string
	for topic := range c.image.Topics() {
		minimum := 0
		for _, broker := range c.brokers {
			minimum = max(minimum, broker.MinISRs[topic.Name])
		}
		var belowMinimum []string
		for index, state := range topic.Partitions {
			switch {
			case state.Leader < 0:
			case len(state.ISR) < min(minimum, len(state.Replicas)):
				belowMinimum = append(belowMinimum, fmt.Sprintf("%d (in sync: %v of %v)", index, state.ISR, state.Replicas))
			case len(state.ISR) < len(state.Replicas)-len(state.Adding()): // A replica that is still being added does not count.
				underReplicated = append(underReplicated, fmt.Sprintf("%s-%d", topic.Name, index))
			}
		}
		if len(belowMinimum) > 0 {
			found = append(found, report.Finding{
				Kind: report.UnderMinISR, Severity: report.SeverityError, Time: c.now, Topic: topic.Name,
				Title:    fmt.Sprintf("Topic %q has %s below its minimum of %d in-sync replicas.", topic.Name, wording.Count(len(belowMinimum), "partition"), minimum),
				Evidence: fmt.Sprintf("Producers with acks=all are refused, and consumers get no new records, in partition %s.", joinFirst(belowMinimum)),
				Remedy:   fmt.Sprintf("Bring back the replicas that `minnow topic describe %s` shows out of sync, or lower the topic's min.insync.replicas.", shellArgument(topic.Name, "TOPIC")),
			})
		}
	}
	if len(underReplicated) > 0 {
		found = append(found, report.Finding{
			Kind: report.UnderReplicated, Severity: report.SeverityWarning, Time: c.now,
			Title:    fmt.Sprintf("A replica is out of sync in %s.", wording.Count(len(underReplicated), "partition")),
			Evidence: fmt.Sprintf("Records have fewer copies than planned in %s.", joinFirst(underReplicated)),
			Remedy:   "Start the brokers that `minnow cluster status` shows as down. A broker that has just started catches up by itself.",
		})
	}
	return found
}
