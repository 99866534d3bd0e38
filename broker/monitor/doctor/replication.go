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
