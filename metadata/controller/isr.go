package controller

import (
	"slices"

	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/minnow/minnow/internal/config"
	"github.com/minnow/minnow/metadata"
	"github.com/minnow/minnow/protocol"
	"github.com/minnow/minnow/protocol/errcode"
)

// anyEpoch stands for the epoch of a follower that did not state one.
const anyEpoch = -1

// damage is a broker's word that its replica of a partition is unusable.
type damage struct {
	incarnation
	topicID   protocol.TopicID
	partition int32
}

// alterPartition takes the ISRs that a leader proposes, in version 3 of the request.
func (c *machine) alterPartition(request *kmsg.AlterPartitionRequest) outcome {
	response := kmsg.NewPtrAlterPartitionResponse()
	if _, err := c.brokerOf(incarnation{id: request.BrokerID, epoch: request.BrokerEpoch}); err != nil {
		response.ErrorCode = errcode.StaleBrokerEpoch
		return outcome{response: response}
	}
	r := c.revise()
	for _, asked := range request.Topics {
		topic := c.image.TopicByID(asked.TopicID)
		answered := kmsg.AlterPartitionResponseTopic{TopidID: asked.TopicID}
		for _, proposal := range asked.Partitions {
			answer := kmsg.AlterPartitionResponseTopicPartition{Partition: proposal.Partition}
			var next metadata.Partition
			if next, answer.ErrorCode = r.checkISR(request.BrokerID, topic, proposal); answer.ErrorCode == errcode.None {
				// Even an unchanged ISR gets a new epoch, which shuts out any earlier proposal still on its way.
				next.PartitionEpoch++
				next = r.settle(topic, proposal.Partition, next)
				answer.LeaderID, answer.LeaderEpoch, answer.PartitionEpoch, answer.ISR = next.Leader, next.LeaderEpoch, next.PartitionEpoch, next.ISR
				if next.Leader != request.BrokerID {
					answer.ErrorCode = errcode.NewLeaderElected
				}
			}
			answered.Partitions = append(answered.Partitions, answer)
		}
		response.Topics = append(response.Topics, answered)
	}
	return r.outcome(response)
}

// checkISR returns the partition with the proposed ISR, or why it cannot have it.
func (r *revision) checkISR(sender int32, topic *metadata.Topic, proposal kmsg.AlterPartitionRequestTopicPartition) (metadata.Partition, int16) {
	if topic == nil {
		return metadata.Partition{}, errcode.UnknownTopicID
	}
	if proposal.Partition < 0 || int(proposal.Partition) >= len(topic.Partitions) {
		return metadata.Partition{}, errcode.UnknownTopicOrPartition
	}
	p := r.current(topic, proposal.Partition)
	switch {
	case proposal.LeaderEpoch > p.LeaderEpoch || proposal.PartitionEpoch > p.PartitionEpoch:
		return p, errcode.NotController
	case proposal.LeaderEpoch < p.LeaderEpoch:
		return p, errcode.FencedLeaderEpoch
	case sender != p.Leader || !p.TakesWrites():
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
		// A member's place outlives a restart that lost nothing. A newcomer caught
		// up as one incarnation, and a later one may have an empty disk.
		broker := r.broker(member.BrokerID)
		isCurrent := broker.IsActive() && (member.BrokerEpoch == anyEpoch || member.BrokerEpoch == broker.Epoch)
		if !isCurrent && !slices.Contains(p.ISR, member.BrokerID) {
			return p, errcode.IneligibleReplica
		}
		// A leader states the epoch of an unverified replica only once it has caught up.
		if isCurrent && member.BrokerEpoch != anyEpoch && slices.Contains(p.Unverified(), member.BrokerID) {
			p = p.WithUnverified(metadata.Without(p.Unverified(), member.BrokerID))
		}
	}
	p.ISR = isr
	return p, errcode.None
}

func (message damage) decide(c *machine) outcome {
	if _, err := c.brokerOf(message.incarnation); err != nil {
		return outcome{err: err}
	}
	r := c.revise()
	topic := c.image.TopicByID(message.topicID)
	if topic == nil || message.partition < 0 || int(message.partition) >= len(topic.Partitions) {
		return r.outcome(nil)
	}
	p := topic.Partitions[message.partition]
	others := metadata.Without(p.CompleteReplicas(), message.id)
	if len(others) == 0 {
		return r.outcome(nil)
	}
	// A damaged log can be mended, but not counted on again once it is dropped. So it is
	// not dropped in favour of a single replica whose broker may be gone for good.
	if len(others) == 1 && slices.Contains(p.CompleteReplicas(), message.id) {
		if other := c.image.Broker(others[0]); other == nil || other.Fenced {
			return r.outcome(nil)
		}
		if !c.heardSinceDamageReport(others[0], message.id) {
			return refuse(errcode.ReplicaNotAvailable, "waiting for a heartbeat of broker %d, which has the only other complete replica", others[0])
		}
	}
	// Taking the broker for fenced keeps even an unclean election from choosing it.
	r.changing, r.distrusted, r.emptied = &metadata.Broker{ID: message.id, Fenced: true}, message.id, true
	// The new epoch shuts out a proposal on its way that would add the replica.
	p.ISR, p.PartitionEpoch = metadata.Without(p.ISR, message.id), p.PartitionEpoch+1
	r.settle(topic, message.partition, p)
	return r.outcome(nil)
}

// heardSinceDamageReport reports whether a broker has sent a heartbeat since another began
// to report damage. The reporter repeats its report until it is answered.
func (c *machine) heardSinceDamageReport(id, reporter int32) bool {
	if c.now.Sub(c.damageReported[reporter]) > config.BrokerSessionTimeoutMs.Duration(c.static) {
		c.damageReported[reporter] = c.now
	}
	return c.lastHeard[id].After(c.damageReported[reporter])
}
