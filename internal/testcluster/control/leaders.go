package control

import (
	"context"
	"fmt"
	"slices"

	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/minnow/minnow/broker/node"
	"github.com/minnow/minnow/internal/coord"
	"github.com/minnow/minnow/metadata"
	"github.com/minnow/minnow/protocol/errcode"
)

// Leader returns the broker that leads a partition, or metadata.NoLeader.
func (c *Controls) Leader(name string, index int32) (int32, error) {
	topic, err := c.topic(name, index)
	if err != nil {
		return 0, err
	}
	return topic.Partitions[index].Leader, nil
}

// MoveLeader makes a broker the preferred replica and the leader of a partition, and
// returns its id once every broker knows. If the broker has no replica, the leader's
// replica is reassigned to it. If wanted is nil, any other running broker is chosen.
func (c *Controls) MoveLeader(ctx context.Context, name string, index int32, wanted *int32) (int32, error) {
	if err := c.lock(ctx); err != nil {
		return 0, err
	}
	defer c.unlock()
	topic, err := c.topic(name, index)
	if err != nil {
		return 0, err
	}
	p := topic.Partitions[index]
	to, err := c.chooseLeader(p, wanted)
	if err != nil {
		return 0, err
	}
	if p.Leader == metadata.NoLeader {
		return 0, errorf(Impossible, "%s-%d has no leader to copy it from: restart one of the brokers %v", name, index, p.Replicas)
	}
	dropped := to
	if !slices.Contains(p.Replicas, to) {
		dropped = p.Leader
	}
	replicas := append([]int32{to}, metadata.Without(p.Replicas, dropped)...)
	return to, await(ctx, func() error { return c.stepTowards(ctx, name, index, replicas) })
}

// chooseLeader validates the wanted leader or, if there is none, picks one, preferring the ISR.
func (c *Controls) chooseLeader(p metadata.Partition, wanted *int32) (int32, error) {
	candidates := slices.Clone(p.ISR)
	for _, b := range c.cluster.Brokers() {
		candidates = append(candidates, b.ID)
	}
	candidates = slices.DeleteFunc(candidates, func(id int32) bool { return id == p.Leader })
	if wanted != nil {
		if _, err := c.broker(*wanted); err != nil {
			return 0, err
		}
		candidates = []int32{*wanted}
	}
	if !c.hasMajority() {
		return 0, errorf(Impossible, "nothing can move while most of the brokers are stopped or isolated")
	}
	for _, id := range candidates {
		if b, _ := c.broker(id); b.Node != nil && !b.Isolated {
			return id, nil
		}
	}
	if wanted == nil {
		return 0, errorf(Impossible, "there is no other running broker to move to")
	}
	return 0, errorf(Impossible, "broker %d is stopped or isolated, so it cannot lead", *wanted)
}

// stepTowards takes the next step, a reassignment or an election, towards a partition that has
// the given replicas and is led by the first. It returns nil once that is so.
func (c *Controls) stepTowards(ctx context.Context, name string, index int32, replicas []int32) error {
	nodes, err := c.connectedNodes()
	if err != nil {
		return err
	}
	topic, err := c.topic(name, index)
	if err != nil {
		return err
	}
	var step kmsg.Request
	switch p := topic.Partitions[index]; {
	case p.IsReassigning():
	case !slices.Equal(p.Replicas, replicas):
		step = &kmsg.AlterPartitionAssignmentsRequest{Topics: []kmsg.AlterPartitionAssignmentsRequestTopic{
			{Topic: name, Partitions: []kmsg.AlterPartitionAssignmentsRequestTopicPartition{{Partition: index, Replicas: replicas}}},
		}}
	case p.Leader == replicas[0]:
		return c.checkLeaderKnown(nodes, topic, index)
	case slices.Contains(p.ISR, replicas[0]):
		step = &kmsg.ElectLeadersRequest{Version: 2, Topics: []kmsg.ElectLeadersRequestTopic{{Topic: name, Partitions: []int32{index}}}}
	}
	if step != nil {
		// An error code in the response can be ignored, because the next poll tries again.
		if _, err := nodes[0].Metadata().Do(ctx, step); err != nil {
			return fmt.Errorf("the controller does not answer: %w", err)
		}
	}
	return fmt.Errorf("broker %d is not yet in sync for %s-%d", replicas[0], name, index)
}

// checkLeaderKnown returns nil once a partition's leader is serving it and every broker knows
// that leader.
func (c *Controls) checkLeaderKnown(nodes []*node.Node, topic *metadata.Topic, index int32) error {
	for _, n := range nodes {
		known := n.Image().TopicByID(topic.ID)
		if !known.HasPartition(index) || known.Partitions[index].LeaderEpoch < topic.Partitions[index].LeaderEpoch {
			return fmt.Errorf("broker %d does not yet know the leader of %s-%d", n.Settings().NodeID(), topic.Name, index)
		}
	}
	_, _, err := c.leaderOf(topic, index)
	return err
}

// CoordinatorKey identifies a group or, if Transactional is set, a transactional id.
type CoordinatorKey struct {
	ID            string
	Transactional bool
}

// statePartition returns the partition of __consumer_offsets or __transaction_state that holds a
// key's state. It creates that topic if necessary.
func (c *Controls) statePartition(ctx context.Context, key CoordinatorKey) (topic *metadata.Topic, index int32, err error) {
	if key.ID == "" {
		return nil, 0, errorf(Invalid, "the group or transactional id is empty")
	}
	n, err := c.anyNode()
	if err != nil {
		return nil, 0, err
	}
	name := metadata.OffsetsTopic
	if key.Transactional {
		name = metadata.TransactionsTopic
	}
	if topic, err = n.Topics().InternalTopic(ctx, name); err != nil {
		return nil, 0, errorf(Impossible, "%v", err)
	}
	return topic, coord.PartitionFor(key.ID, len(topic.Partitions)), nil
}

// Coordinator returns the broker that coordinates a key, or metadata.NoLeader. The group or
// transactional id need not exist yet.
func (c *Controls) Coordinator(ctx context.Context, key CoordinatorKey) (int32, error) {
	topic, index, err := c.statePartition(ctx, key)
	if err != nil {
		return 0, err
	}
	return topic.Partitions[index].Leader, nil
}

// MoveCoordinator moves the leader of the partition that holds a key's state, and returns
// once the new coordinator has loaded it.
func (c *Controls) MoveCoordinator(ctx context.Context, key CoordinatorKey, wanted *int32) (int32, error) {
	topic, index, err := c.statePartition(ctx, key)
	if err != nil {
		return 0, err
	}
	to, err := c.MoveLeader(ctx, topic.Name, index, wanted)
	if err != nil {
		return 0, err
	}
	return to, await(ctx, func() error { return c.checkCoordinatorsLoaded(ctx) })
}

func (c *Controls) checkCoordinatorsLoaded(ctx context.Context) error {
	for _, b := range c.cluster.Brokers() {
		if b.Node == nil || b.Isolated {
			continue
		}
		groups := b.Node.Groups().ListGroups(ctx, &kmsg.ListGroupsRequest{})
		transactions := b.Node.Transactions().ListTransactions(ctx, kmsg.NewPtrListTransactionsRequest())
		if groups.ErrorCode != errcode.None || transactions.ErrorCode != errcode.None {
			return fmt.Errorf("the coordinators of broker %d are not ready", b.ID)
		}
	}
	return nil
}

// groupCoordinator returns nil, and no error, if no group has ever existed.
func (c *Controls) groupCoordinator(group string) (*node.Node, error) {
	n, err := c.anyNode()
	if err != nil {
		return nil, err
	}
	topic := n.Image().Topic(metadata.OffsetsTopic)
	if topic == nil {
		return nil, nil
	}
	n, _, err = c.leaderOf(topic, coord.PartitionFor(group, len(topic.Partitions)))
	return n, err
}

// Rebalance starts a rebalance of a group. Its members learn of it from their next heartbeat.
func (c *Controls) Rebalance(ctx context.Context, group string) error {
	unknown := errorf(UnknownGroup, "there is no group %.249q", group)
	return await(ctx, func() error {
		n, err := c.groupCoordinator(group)
		if err != nil {
			return err
		} else if n == nil {
			return unknown
		}
		err = n.Groups().Rebalance(ctx, group)
		switch errcode.Of(err) {
		case errcode.GroupIDNotFound:
			return unknown
		case errcode.InvalidRequest:
			return errorf(Impossible, "%s", *errcode.MessageOf(err))
		}
		return err
	})
}
