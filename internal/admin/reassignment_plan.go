package admin

import (
	"context"
	"errors"
	"slices"

	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/minnow/minnow/internal/admin/balance"
	"github.com/minnow/minnow/protocol"
)

// Plan is the moves that would rebalance a cluster or drain a broker.
type Plan struct {
	Moves []Move `json:"moves"`
	// Bytes is how much must be copied, as far as it is known.
	Bytes   int64        `json:"bytes"`
	Brokers []BrokerLoad `json:"brokers"`
}

// Move gives a partition other replicas, or another leader.
type Move struct {
	Topic     string  `json:"topic"`
	Partition int32   `json:"partition"`
	From      []int32 `json:"from"`
	// To begins with the new leader.
	To []int32 `json:"to"`
	// Bytes is the size of the partition times the number of new replicas.
	Bytes int64 `json:"bytes"`
}

// BrokerLoad is what a broker has before a plan and after it.
type BrokerLoad struct {
	ID             int32 `json:"id"`
	ReplicasBefore int   `json:"replicasBefore"`
	ReplicasAfter  int   `json:"replicasAfter"`
	LeadersBefore  int   `json:"leadersBefore"`
	LeadersAfter   int   `json:"leadersAfter"`
}

func (m Move) key() protocol.TopicPartition {
	return protocol.TopicPartition{Topic: m.Topic, Partition: m.Partition}
}

// added returns the brokers that must copy the partition.
func (m Move) added() []int32 {
	return slices.DeleteFunc(slices.Clone(m.To), func(broker int32) bool { return slices.Contains(m.From, broker) })
}

// PlanRebalance plans moves that spread replicas and leaders evenly over the running brokers,
// within each topic and over all topics. Excluded brokers neither gain nor lose replicas.
func (c *Client) PlanRebalance(ctx context.Context, excluded []int32) (Plan, error) {
	return c.plan(ctx, excluded, func(cluster Cluster, brokers []balance.Broker, partitions []balance.Partition) error {
		for _, broker := range cluster.Brokers {
			if broker.Fenced && broker.Replicas > 0 && !slices.Contains(excluded, broker.ID) {
				return errorf(Conflict, "broker %d is down and has replicas: start it, drain it or exclude it", broker.ID)
			}
		}
		balance.Even(brokers, partitions)
		return nil
	})
}

// PlanDrain plans to move every replica off some brokers, which may be down. With
// shrink, a replica that no other broker can take is dropped.
func (c *Client) PlanDrain(ctx context.Context, drained []int32, shrink bool) (Plan, error) {
	return c.plan(ctx, drained, func(_ Cluster, brokers []balance.Broker, partitions []balance.Partition) error {
		if len(brokers) == 0 {
			return errorf(Conflict, "no other broker is running to take the replicas")
		}
		if short, ok := errors.AsType[*balance.TooFewBrokersError](balance.Drain(brokers, partitions, drained, shrink)); ok {
			return errorf(Conflict, "%v", short).withCode(CodeTooFewBrokers)
		}
		return nil
	})
}

// plan calls arrange to place the partitions on the running brokers, other than the excluded ones,
// and returns the moves that lead to that placement.
func (c *Client) plan(ctx context.Context, excluded []int32, arrange func(Cluster, []balance.Broker, []balance.Partition) error) (Plan, error) {
	if moving, err := c.reassignments(ctx); err != nil {
		return Plan{}, err
	} else if len(moving) > 0 {
		return Plan{}, errorf(Conflict, "partitions are being moved already, such as %s-%d", moving[0].Topic, moving[0].Partition).
			withCode(kerr.ReassignmentInProgress.Message)
	}
	cluster, metadata, err := c.describeCluster(ctx)
	if err != nil {
		return Plan{}, err
	}
	for _, id := range excluded {
		if _, exists := cluster.broker(id); !exists {
			return Plan{}, errorf(NotFound, "the cluster has no broker %d", id)
		}
	}
	var brokers []balance.Broker
	for _, broker := range cluster.Brokers {
		if !broker.Fenced && !slices.Contains(excluded, broker.ID) {
			brokers = append(brokers, balance.Broker{ID: broker.ID, Rack: broker.Rack})
		}
	}
	var partitions []balance.Partition
	var before []kmsg.MetadataResponseTopicPartition
	for key, partition := range partitionsOf(metadata.Topics...) {
		partitions = append(partitions, balance.Partition{Topic: key.Topic, Replicas: slices.Clone(partition.Replicas)})
		before = append(before, *partition)
	}
	if err := arrange(cluster, brokers, partitions); err != nil {
		return Plan{}, err
	}
	return diffPlacements(cluster, brokers, before, partitions, c.replicaSizes(ctx, nil))
}

// diffPlacements returns the plan that leads from one placement to another.
func diffPlacements(cluster Cluster, targets []balance.Broker, before []kmsg.MetadataResponseTopicPartition, after []balance.Partition, sizes map[int32]partitionValues) (Plan, error) {
	plan := Plan{Moves: []Move{}}
	replicas, leaders := make(map[int32]int), make(map[int32]int)
	for i, was := range before {
		move := Move{Topic: after[i].Topic, Partition: was.Partition, From: nonNil(was.Replicas), To: after[i].Replicas}
		canLead := len(move.To) > 0 && slices.ContainsFunc(targets, func(broker balance.Broker) bool { return broker.ID == move.To[0] })
		leader := was.Leader
		if !slices.Equal(move.From, move.To) || canLead && leader != move.To[0] && slices.Contains(was.ISR, move.To[0]) {
			if was.Leader < 0 {
				return Plan{}, errorf(Conflict, "%s-%d has no leader to be copied from: start one of its brokers first", move.Topic, move.Partition)
			}
			move.Bytes, leader = sizes[was.Leader][move.key()]*int64(len(move.added())), move.To[0]
			plan.Moves, plan.Bytes = append(plan.Moves, move), plan.Bytes+move.Bytes
		}
		leaders[leader]++
		for _, broker := range move.To {
			replicas[broker]++
		}
	}
	for _, broker := range cluster.Brokers {
		plan.Brokers = append(plan.Brokers, BrokerLoad{broker.ID, broker.Replicas, replicas[broker.ID], broker.Leaders, leaders[broker.ID]})
	}
	return plan, nil
}
