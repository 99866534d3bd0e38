package controller

import (
	"slices"

	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/minnow/minnow/internal/config"
	"github.com/minnow/minnow/metadata"
	"github.com/minnow/minnow/protocol"
	"github.com/minnow/minnow/protocol/errcode"
)

// anyEpoch is the broker epoch in an ISR proposal when the leader does not know a follower's
// epoch.
const anyEpoch = -1

// damageReport is a broker's report that its replica of a partition is corrupt.
type damageReport struct {
	incarnation
	topicID   protocol.TopicID
	partition int32
}

// alterPartition answers version 3 of AlterPartition, in which a leader proposes a new ISR
// (KIP-497, KIP-903).
func (c *machine) alterPartition(request *kmsg.AlterPartitionRequest) outcome {
	response := kmsg.NewPtrAlterPartitionResponse()
	if _, err := c.registeredBroker(incarnation{id: request.BrokerID, epoch: request.BrokerEpoch}); err != nil {
		response.ErrorCode = errcode.StaleBrokerEpoch
		return outcome{response: response}
	}
	changes := c.newPartitionChanges()
	for _, requested := range request.Topics {
		topic := c.image.TopicByID(requested.TopicID)
		answered := kmsg.AlterPartitionResponseTopic{TopidID: requested.TopicID}
		for _, proposal := range requested.Partitions {
			answer := kmsg.AlterPartitionResponseTopicPartition{Partition: proposal.Partition}
			next, code := changes.checkISR(request.BrokerID, topic, proposal)
			answer.ErrorCode = code
			if code == errcode.None {
				// Even an unchanged ISR gets a new partition epoch, which fences any earlier
				// proposal that is still in flight.
				next.PartitionEpoch++
				next = changes.update(topic, proposal.Partition, next)
				answer.LeaderID, answer.LeaderEpoch, answer.PartitionEpoch, answer.ISR = next.Leader, next.LeaderEpoch, next.PartitionEpoch, next.ISR
				if next.Leader != request.BrokerID {
					answer.ErrorCode = errcode.NewLeaderElected
				}
			}
			answered.Partitions = append(answered.Partitions, answer)
		}
		response.Topics = append(response.Topics, answered)
	}
	return changes.outcome(response)
}

// checkISR returns the partition with the proposed ISR, or the error code that rejects the
// proposal.
func (changes *partitionChanges) checkISR(sender int32, topic *metadata.Topic, proposal kmsg.AlterPartitionRequestTopicPartition) (metadata.Partition, int16) {
	if topic == nil {
		return metadata.Partition{}, errcode.UnknownTopicID
	}
	if !topic.HasPartition(proposal.Partition) {
		return metadata.Partition{}, errcode.UnknownTopicOrPartition
	}
	p := changes.current(topic, proposal.Partition)
	switch {
	case proposal.LeaderEpoch > p.LeaderEpoch || proposal.PartitionEpoch > p.PartitionEpoch:
		return p, errcode.NotController
	case proposal.LeaderEpoch < p.LeaderEpoch:
		return p, errcode.FencedLeaderEpoch
	case sender != p.Leader || !p.AcceptsWrites():
		return p, errcode.InvalidRequest
	case proposal.PartitionEpoch < p.PartitionEpoch:
		return p, errcode.InvalidUpdateVersion
	}
	var isr []int32
	for _, member := range proposal.NewEpochISR {
		if !slices.Contains(p.Replicas, member.BrokerID) || slices.Contains(isr, member.BrokerID) {
			return p, errcode.InvalidRequest
		}
		isr = append(isr, member.BrokerID)
	}
	if !slices.Contains(isr, p.Leader) {
		return p, errcode.InvalidRequest
	}
	for _, member := range proposal.NewEpochISR {
		// An existing ISR member may stay across a restart. A new member must still have the
		// broker epoch in which it caught up, because it may since have restarted with an empty
		// disk (KIP-903).
		broker := changes.broker(member.BrokerID)
		isCurrent := broker.IsActive() && (member.BrokerEpoch == anyEpoch || member.BrokerEpoch == broker.Epoch)
		if !isCurrent && !slices.Contains(p.ISR, member.BrokerID) {
			return p, errcode.IneligibleReplica
		}
		// A leader sends an unverified replica's epoch only after that replica has caught up.
		if isCurrent && member.BrokerEpoch != anyEpoch && slices.Contains(p.Unverified(), member.BrokerID) {
			p = p.WithUnverified(metadata.Without(p.Unverified(), member.BrokerID))
		}
	}
	p.ISR = isr
	return p, errcode.None
}

// decide removes a corrupt replica from the ISR and the eligible replicas.
func (message damageReport) decide(c *machine) outcome {
	if _, err := c.registeredBroker(message.incarnation); err != nil {
		return outcome{err: err}
	}
	changes := c.newPartitionChanges()
	topic := c.image.TopicByID(message.topicID)
	if !topic.HasPartition(message.partition) {
		return changes.outcome(nil)
	}
	p := topic.Partitions[message.partition]
	others := metadata.Without(p.CompleteReplicas(), message.id)
	if len(others) == 0 {
		return changes.outcome(nil)
	}
	// A corrupt log can be repaired, but a replica that was removed is no longer trusted to
	// have the committed records. So do not remove it if that would leave a single replica
	// whose broker may be dead.
	if len(others) == 1 && slices.Contains(p.CompleteReplicas(), message.id) {
		if other := c.image.Broker(others[0]); other == nil || other.Fenced {
			return changes.outcome(nil)
		}
		if !c.heardSinceDamageReport(others[0], message.id) {
			return refuse(errcode.ReplicaNotAvailable, "waiting for a heartbeat of broker %d, which has the only other complete replica", others[0])
		}
	}
	// Treat the broker as fenced here, so that not even an unclean election chooses it.
	changes.changedBroker, changes.lossyBroker, changes.lostEverything = &metadata.Broker{ID: message.id, Fenced: true}, message.id, true
	// The new partition epoch fences any proposal in flight that would add the replica back.
	p.ISR, p.PartitionEpoch = metadata.Without(p.ISR, message.id), p.PartitionEpoch+1
	changes.update(topic, message.partition, p)
	return changes.outcome(nil)
}

// heardSinceDamageReport reports whether broker id has sent a heartbeat since reporter began to
// report damage. The reporter retries until it gets an answer.
func (c *machine) heardSinceDamageReport(id, reporter int32) bool {
	if c.now.Sub(c.damageReported[reporter]) > config.BrokerSessionTimeoutMs.Duration(c.static) {
		c.damageReported[reporter] = c.now
	}
	return c.lastHeard[id].After(c.damageReported[reporter])
}
