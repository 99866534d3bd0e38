package admin

import (
	"context"
	"fmt"
	"slices"
	"sync"

	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/minnow/minnow/log/datadir"
	"github.com/minnow/minnow/protocol"
)

// The states of health.
const (
	Healthy   = "healthy"
	Degraded  = "degraded"  // everything is served, with less redundancy than planned or after a loss
	Unhealthy = "unhealthy" // something cannot be read or written
)

// Health is whether a cluster serves its clients.
type Health struct {
	// Status is healthy, degraded or unhealthy.
	Status string `json:"status"`
	// Brokers counts those that answered.
	Brokers        int `json:"brokerCount"`
	PartitionCount int `json:"partitionCount"`
	// Problems has a sentence for each thing that is wrong.
	Problems []string `json:"problems"`
	// Losses has the lost records that no operator has acknowledged.
	Losses []datadir.Loss `json:"losses"`
}

func (h *Health) report(status, format string, args ...any) {
	if h.Status != Unhealthy {
		h.Status = status
	}
	h.Problems = append(h.Problems, fmt.Sprintf(format, args...))
}

// Health checks that the quorum has a leader, that every broker answers at the
// address that it advertises and has room for records, and that every partition has
// a leader and its replicas in sync.
func (c *Client) Health(ctx context.Context) (Health, error) {
	cluster, metadata, err := c.survey(ctx)
	if err != nil {
		return Health{}, err
	}
	probing, cancel := c.optional(ctx)
	defer cancel()
	var probes sync.WaitGroup
	failures := make([]error, len(cluster.Brokers))
	views := make([]*kmsg.MetadataResponse, len(cluster.Brokers))
	for i, broker := range cluster.Brokers {
		if !broker.Fenced {
			probes.Go(func() {
				views[i], failures[i] = kmsg.NewPtrMetadataRequest().RequestWith(probing, c.kafka.Broker(int(broker.ID)))
			})
		}
	}
	var full []int32
	probes.Go(func() { full = c.fullBrokers(ctx) })
	probes.Wait()

	health := Health{Status: Healthy, PartitionCount: cluster.PartitionCount, Problems: []string{}}
	for i, broker := range cluster.Brokers {
		switch {
		case broker.Fenced:
			health.report(Degraded, "broker %d is down", broker.ID)
		case failures[i] != nil:
			health.report(Unhealthy, "broker %d does not answer at %s, the address that it advertises (%s)", broker.ID, broker.Address, rootCause(failures[i]))
		case isMissingFromAny(views, broker.ID):
			// The survey may have come from this very broker, which cannot know that it was fenced.
			health.report(Degraded, "broker %d answers, but other brokers count it as down: it may be cut off from them", broker.ID)
			health.Brokers++
		default:
			health.Brokers++
		}
	}
	for _, id := range full {
		status := Degraded
		if leadsAny(id, metadata.Topics) {
			status = Unhealthy
		}
		health.report(status, "broker %d refuses records, because its disk or its disk budget is full", id)
	}
	markFailedLeaders(metadata.Topics, cluster.Brokers, views)
	c.checkPartitions(ctx, &health, metadata.Topics)
	c.checkStalls(ctx, &health)
	c.checkLosses(ctx, &health)
	// This comes last: a request that waits for a controller holds up its connection.
	asking, cancel := c.optional(ctx)
	defer cancel()
	c.checkQuorum(asking, &health, cluster)
	return health, c.Explain(ctx.Err())
}

func (c *Client) checkQuorum(ctx context.Context, health *Health, cluster Cluster) {
	quorum, err := c.quorum(ctx)
	if KindOf(err) == Unavailable && health.Brokers > 0 {
		health.report(Unhealthy, "the metadata quorum has no leader that answers")
	}
	if err != nil {
		return
	}
	for _, node := range quorum.Nodes {
		// A node that is also a broker has been reported already.
		if _, isBroker := cluster.broker(node.ID); node.Voter && node.Unresponsive && !isBroker {
			health.report(Degraded, "controller %d is down, frozen or cut off: the quorum's leader no longer hears from it", node.ID)
		}
	}
}

func (c *Client) checkPartitions(ctx context.Context, health *Health, topics []kmsg.MetadataResponseTopic) {
	minimums := c.configOfTopics(ctx, lacking(topics), "min.insync.replicas")
	var offline, unwritable, behind []protocol.TopicPartition
	for _, topic := range topics {
		var minimum int
		_, _ = fmt.Sscan(minimums[text(topic.Topic)], &minimum) // It stays 0 if it cannot be seen.
		for _, partition := range topic.Partitions {
			switch key := (protocol.TopicPartition{text(topic.Topic), partition.Partition}); {
			case partition.Leader < 0:
				offline = append(offline, key)
			case len(partition.ISR) < min(minimum, len(partition.Replicas)):
				unwritable = append(unwritable, key)
			case len(partition.ISR) < len(partition.Replicas):
				behind = append(behind, key)
			}
		}
	}
	report := func(status, fault string, keys []protocol.TopicPartition) {
		if len(keys) > 0 {
			health.report(status, "partitions %s: %d, such as %s-%d", fault, len(keys), keys[0].Topic, keys[0].Partition)
		}
	}
	report(Unhealthy, "without a leader", offline)
	report(Unhealthy, "read-only until a second replica returns, or until minnow cluster elect-unclean", c.readOnlyPartitions(ctx, lacking(topics)))
	report(Unhealthy, "below min.insync.replicas", unwritable)
	report(Degraded, "with a replica out of sync", behind)
}

// markFailedLeaders takes the leader from each partition whose leader calls its own replica
// offline. If there is no other replica to elect, only that broker's view shows it.
func markFailedLeaders(topics []kmsg.MetadataResponseTopic, brokers []Broker, views []*kmsg.MetadataResponse) {
	offlineOn := make(map[protocol.TopicPartition][]int32)
	for i, view := range views {
		if view == nil {
			continue
		}
		for _, topic := range view.Topics {
			for _, partition := range topic.Partitions {
				if key := (protocol.TopicPartition{text(topic.Topic), partition.Partition}); slices.Contains(partition.OfflineReplicas, brokers[i].ID) {
					offlineOn[key] = append(offlineOn[key], brokers[i].ID)
				}
			}
		}
	}
	for _, topic := range topics {
		for i, partition := range topic.Partitions {
			if slices.Contains(offlineOn[protocol.TopicPartition{text(topic.Topic), partition.Partition}], partition.Leader) {
				topic.Partitions[i].Leader = -1
			}
		}
	}
}

func isMissingFromAny(views []*kmsg.MetadataResponse, broker int32) bool {
	return slices.ContainsFunc(views, func(view *kmsg.MetadataResponse) bool {
		return view != nil && !slices.ContainsFunc(view.Brokers, func(listed kmsg.MetadataResponseBroker) bool { return listed.NodeID == broker })
	})
}

func leadsAny(broker int32, topics []kmsg.MetadataResponseTopic) bool {
	return slices.ContainsFunc(topics, func(topic kmsg.MetadataResponseTopic) bool {
		return slices.ContainsFunc(topic.Partitions, func(partition kmsg.MetadataResponseTopicPartition) bool { return partition.Leader == broker })
	})
}

// lacking returns the topics that have a replica out of sync.
func lacking(topics []kmsg.MetadataResponseTopic) (found []kmsg.MetadataResponseTopic) {
	for _, topic := range topics {
		if summarize(topic).UnderReplicated > 0 {
			found = append(found, topic)
		}
	}
	return found
}
