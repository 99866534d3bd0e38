package controller

import (
	"slices"

	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/minnow/minnow/internal/config"
	"github.com/minnow/minnow/metadata"
	"github.com/minnow/minnow/protocol/errcode"
)

// completeReassignment finishes a partition's reassignment if that is safe: every added replica
// is in sync, and a target replica can lead. If the replication factor decreases, all target
// replicas must be in sync, or too few copies might remain.
func (changes *partitionChanges) completeReassignment(p metadata.Partition) metadata.Partition {
	if !p.IsReassigning() {
		return p
	}
	target, original := p.TargetReplicas(), p.OriginalReplicas()
	lagging := metadata.Without(target, p.ISR...)
	if len(target) >= len(original) {
		lagging = metadata.Without(lagging, original...)
	}
	if len(lagging) > 0 || changes.firstActive(target, metadata.Without(p.ISR, p.Unverified()...)) == metadata.NoLeader {
		return p
	}
	p.Replicas, p.ISR = target, metadata.Without(p.ISR, p.Removing()...)
	return p.WithEligible(metadata.Without(p.Eligible(), p.Removing()...), nil).WithReassignment(nil, nil)
}

// alterReassignments answers AlterPartitionReassignments (KIP-455).
func (c *machine) alterReassignments(request *kmsg.AlterPartitionAssignmentsRequest) outcome {
	if sumBy(request.Topics, func(t kmsg.AlterPartitionAssignmentsRequestTopic) int { return len(t.Partitions) }) > maxRequestItems {
		return outcome{err: tooManyItems("partitions")}
	}
	mayResize := request.Version == 0 || request.AllowReplicationFactorChange
	response := &kmsg.AlterPartitionAssignmentsResponse{AllowReplicationFactorChange: mayResize}
	if len(request.Topics) == 0 {
		response.ErrorMessage = new("") // Kafka sends an empty message here, not null.
	}
	changes := c.newPartitionChanges()
	for _, requested := range request.Topics {
		answered := kmsg.AlterPartitionAssignmentsResponseTopic{Topic: requested.Topic}
		for _, wanted := range requested.Partitions {
			topic, err := c.findPartition(requested.Topic, wanted.Partition)
			switch {
			case err != nil:
			case wanted.Replicas == nil:
				err = changes.cancelReassignment(topic, wanted.Partition)
			default:
				err = changes.reassign(topic, wanted.Partition, wanted.Replicas, mayResize)
			}
			answered.Partitions = append(answered.Partitions, kmsg.AlterPartitionAssignmentsResponseTopicPartition{
				Partition: wanted.Partition, ErrorCode: errcode.Of(err), ErrorMessage: errcode.MessageOf(err),
			})
		}
		response.Topics = append(response.Topics, answered)
	}
	return changes.outcome(response)
}

// findPartition returns the topic of a partition, or an error if the partition does not exist.
func (c *machine) findPartition(name string, index int32) (*metadata.Topic, error) {
	topic := c.image.Topic(name)
	if !topic.HasPartition(index) {
		return nil, errcode.New(errcode.UnknownTopicOrPartition, "there is no such topic or partition")
	}
	return topic, nil
}

func (changes *partitionChanges) reassign(topic *metadata.Topic, index int32, target []int32, mayResize bool) error {
	if err := checkReplicas(changes.image, target); err != nil {
		return err
	}
	p := changes.current(topic, index)
	if factor := len(p.TargetReplicas()); !mayResize && len(target) != factor {
		return errcode.New(errcode.InvalidReplicationFactor,
			"the replication factor would go from %d to %d, which the request does not allow", factor, len(target))
	}
	changes.update(topic, index, p.ReassignedTo(target))
	return nil
}

func (changes *partitionChanges) cancelReassignment(topic *metadata.Topic, index int32) error {
	p := changes.current(topic, index)
	if !p.IsReassigning() {
		return errcode.New(errcode.NoReassignmentInProgress, "the partition is not being reassigned")
	}
	original, verified := p.OriginalReplicas(), metadata.Without(p.CompleteReplicas(), p.Unverified()...)
	safe := changes.firstActive(original, verified) != metadata.NoLeader
	if p.Leader == metadata.NoLeader {
		safe = len(metadata.Without(original, verified...)) < len(original)
	}
	if !safe && !changes.configOf(topic).UncleanElection {
		return errcode.New(errcode.InvalidReplicaAssignment,
			"no original replica is in sync, so cancelling would lose records: wait for one, or allow unclean elections")
	}
	p.Replicas, p.ISR = original, metadata.Without(p.ISR, p.Adding()...)
	changes.update(topic, index, p.WithReassignment(nil, nil))
	return nil
}

func (c *machine) listReassignments(request *kmsg.ListPartitionReassignmentsRequest) outcome {
	if sumBy(request.Topics, func(t kmsg.ListPartitionReassignmentsRequestTopic) int { return len(t.Partitions) }) > maxNamedPartitions {
		return refuseTooManyNamed()
	}
	response := &kmsg.ListPartitionReassignmentsResponse{}
	list := func(topic *metadata.Topic, indexes []int32) {
		listed := kmsg.ListPartitionReassignmentsResponseTopic{Topic: topic.Name}
		for _, index := range indexes {
			if !topic.HasPartition(index) {
				continue
			}
			if p := topic.Partitions[index]; p.IsReassigning() {
				listed.Partitions = append(listed.Partitions, kmsg.ListPartitionReassignmentsResponseTopicPartition{
					Partition: index, Replicas: p.Replicas, AddingReplicas: p.Adding(), RemovingReplicas: p.Removing(),
				})
			}
		}
		if len(listed.Partitions) > 0 {
			response.Topics = append(response.Topics, listed)
		}
	}
	if request.Topics == nil {
		for topic := range c.image.Topics() {
			list(topic, partitionIndexes(topic))
		}
	}
	for _, requested := range request.Topics {
		if topic := c.image.Topic(requested.Topic); topic != nil {
			list(topic, requested.Partitions)
		}
	}
	return outcome{response: response}
}

func partitionIndexes(t *metadata.Topic) []int32 {
	indexes := make([]int32, len(t.Partitions))
	for index := range indexes {
		indexes[index] = int32(index)
	}
	return indexes
}

// growInternalTopics gives a new broker a replica of each internal topic's partition that has
// fewer replicas than configured. This happens only on the broker's first registration, so a
// restart does not undo an operator's draining of the broker.
func (changes *partitionChanges) growInternalTopics(newcomer int32) {
	for _, internal := range []struct {
		name   string
		factor config.Int16
	}{
		{metadata.OffsetsTopic, config.OffsetsTopicReplicationFactor},
		{metadata.TransactionsTopic, config.TransactionStateLogReplicationFactor},
		{metadata.ShareStateTopic, config.ShareStateTopicReplicationFactor},
		{metadata.SchemasTopic, config.OffsetsTopicReplicationFactor},
	} {
		topic := changes.image.Topic(internal.name)
		if topic == nil {
			continue
		}
		for _, index := range partitionIndexes(topic) {
			p := changes.current(topic, index)
			if target := p.TargetReplicas(); len(target) < int(internal.factor.Get(changes.settings)) && !slices.Contains(p.Replicas, newcomer) {
				changes.update(topic, index, p.ReassignedTo(append(target, newcomer)))
			}
		}
	}
}

// unregisterBroker removes a broker's registration. As in Kafka, the broker stays in the
// replica list of any partition that was not reassigned first.
func (c *machine) unregisterBroker(request *kmsg.UnregisterBrokerRequest) outcome {
	if c.image.Broker(request.BrokerID) == nil {
		return refuse(errcode.BrokerIDNotRegistered, "broker %d is not registered", request.BrokerID)
	}
	decision := c.fence(request.BrokerID, "is being unregistered")
	decision.records = append(decision.records, metadata.UnregistrationRecord(request.BrokerID))
	decision.response = &kmsg.UnregisterBrokerResponse{ErrorMessage: new("")}
	return decision
}
