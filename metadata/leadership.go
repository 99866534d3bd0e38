package metadata

import (
	"time"

	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/minnow/minnow/internal/config"
	"github.com/minnow/minnow/protocol/errcode"
)

// The election types of ElectLeaders.
const (
	electPreferred = 0
	electUnclean   = 1
)

// leadersRebalanced is the effect of giving partitions back to their first replicas.
type leadersRebalanced struct{ partitions int }

func (c *controller) electLeaders(request *kmsg.ElectLeadersRequest) outcome {
	if request.ElectionType != electPreferred && request.ElectionType != electUnclean {
		return refuse(errcode.InvalidRequest, "there is no election type %d", request.ElectionType)
	}
	if total(request.Topics, func(t kmsg.ElectLeadersRequestTopic) int { return len(t.Partitions) }) > maxNamedPartitions {
		return refuseTooManyNamed()
	}
	asked, everything := request.Topics, request.Topics == nil
	if everything {
		for topic := range c.image.Topics() {
			asked = append(asked, kmsg.ElectLeadersRequestTopic{Topic: topic.Name, Partitions: topic.indexes()})
		}
	}
	r := c.revise()
	r.unclean = request.ElectionType == electUnclean
	response := &kmsg.ElectLeadersResponse{}
	for _, wanted := range asked {
		answered := kmsg.ElectLeadersResponseTopic{Topic: wanted.Topic}
		for _, index := range wanted.Partitions {
			topic, err := c.image.topicWith(wanted.Topic, index)
			switch {
			case err != nil:
			case r.unclean:
				err = r.electAny(topic, index)
			default:
				err = r.electPreferred(topic, index)
			}
			if code := errcode.Of(err); !everything || code != errcode.ElectionNotNeeded {
				answered.Partitions = append(answered.Partitions,
					kmsg.ElectLeadersResponseTopicPartition{Partition: index, ErrorCode: code, ErrorMessage: errcode.MessageOf(err)})
			}
		}
		response.Topics = append(response.Topics, answered)
	}
	return r.outcome(response)
}

func (r *revision) electPreferred(topic *Topic, index int32) error {
	p := r.current(topic, index)
	switch {
	case p.Leader == p.Replicas[0]:
		return &errcode.Error{Code: errcode.ElectionNotNeeded, Message: "the first replica leads already"}
	case r.firstActive(p.Replicas[:1], p.ISR) == NoLeader:
		return &errcode.Error{Code: errcode.PreferredLeaderNotAvailable, Message: "the first replica is down or not in sync"}
	}
	p.Leader = p.Replicas[0]
	r.settle(topic, index, p)
	return nil
}

func (r *revision) electAny(topic *Topic, index int32) error {
	p := r.current(topic, index)
	switch {
	case p.Leader != NoLeader:
		return &errcode.Error{Code: errcode.ElectionNotNeeded, Message: "the partition has a leader"}
	case r.settle(topic, index, p).Leader == NoLeader:
		return &errcode.Error{Code: errcode.EligibleLeadersNotAvailable, Message: "every replica is down"}
	}
	return nil
}

// nextRebalance is zero if there is nothing to balance between.
func (c *controller) nextRebalance() time.Time {
	if c.image == nil || len(c.image.brokers) < 2 || !config.AutoLeaderRebalanceEnable.Get(c.static) {
		return time.Time{}
	}
	return c.lastRebalance.Add(config.LeaderImbalanceCheckIntervalSeconds.Duration(c.static))
}

// rebalanceLeaders gives the lead back to each first replica that can take it.
func (c *controller) rebalanceLeaders() outcome {
	c.lastRebalance = c.now
	r, moved := c.revise(), 0
	decided := r.everyPartition(func(p *Partition) bool {
		if p.Leader == p.Replicas[0] || r.firstActive(p.Replicas[:1], p.ISR) == NoLeader {
			return false
		}
		p.Leader = p.Replicas[0]
		moved++
		return true
	})
	if moved > 0 {
		decided.effects = append(decided.effects, leadersRebalanced{moved})
	}
	return decided
}
