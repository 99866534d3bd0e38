package controller

import (
	"maps"
	"slices"
	"time"

	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/minnow/minnow/internal/config"
	"github.com/minnow/minnow/metadata"
	"github.com/minnow/minnow/protocol/errcode"
)

// The election types of ElectLeaders.
const (
	preferredElectionType = 0
	uncleanElectionType   = 1
)

// leadersRebalanced is the effect of giving partitions back to their first replicas.
type leadersRebalanced struct{ partitions int }

func (c *machine) electLeaders(request *kmsg.ElectLeadersRequest) outcome {
	if request.ElectionType != preferredElectionType && request.ElectionType != uncleanElectionType {
		return refuse(errcode.InvalidRequest, "there is no election type %d", request.ElectionType)
	}
	if total(request.Topics, func(t kmsg.ElectLeadersRequestTopic) int { return len(t.Partitions) }) > maxNamedPartitions {
		return refuseTooManyNamed()
	}
	asked, everything := request.Topics, request.Topics == nil
	if everything {
		for topic := range c.image.Topics() {
			asked = append(asked, kmsg.ElectLeadersRequestTopic{Topic: topic.Name, Partitions: partitionIndexes(topic)})
		}
	}
	r := c.revise()
	response := &kmsg.ElectLeadersResponse{}
	for _, wanted := range asked {
		answered := kmsg.ElectLeadersResponseTopic{Topic: wanted.Topic}
		for _, index := range wanted.Partitions {
			topic, err := c.topicWith(wanted.Topic, index)
			switch {
			case err != nil:
			case request.ElectionType == uncleanElectionType:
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

func (r *revision) electPreferred(topic *metadata.Topic, index int32) error {
	p := r.current(topic, index)
	switch {
	case p.Leader == p.Replicas[0]:
		return &errcode.Error{Code: errcode.ElectionNotNeeded, Message: "the first replica leads already"}
	case r.firstVerified(p, p.ISR) != p.Replicas[0]:
		return &errcode.Error{Code: errcode.PreferredLeaderNotAvailable, Message: "the first replica is down or not in sync"}
	}
	p.Leader = p.Replicas[0]
	r.settle(topic, index, p)
	return nil
}

// electAny holds an unclean election. A partition without a leader that takes writes gets
// the most complete of the running replicas. One whose follower has other committed
// records than its leader keeps that leader, and the follower gives its records up.
func (r *revision) electAny(topic *metadata.Topic, index int32) error {
	p, reports := r.current(topic, index), r.reportsOn(topic, index)
	hasDiverged := func(report metadata.LogReport) bool { return report.Reason == metadata.LeaderHasDiverged }
	leader := p.Leader
	if !p.TakesWrites() {
		leader = mostComplete(p, reports)
	} else if !slices.ContainsFunc(slices.Collect(maps.Values(reports)), hasDiverged) {
		return &errcode.Error{Code: errcode.ElectionNotNeeded, Message: "the partition has a leader"}
	}
	// The logs of running replicas are reported within moments. One that is not may be damaged.
	for _, among := range [][]int32{p.CompleteReplicas(), p.Replicas} {
		if leader == metadata.NoLeader {
			leader = r.firstActive(p.Replicas, among)
		}
	}
	if leader == metadata.NoLeader {
		return &errcode.Error{Code: errcode.EligibleLeadersNotAvailable, Message: "every replica is down"}
	}
	r.store(topic, index, r.electUnclean(topic, index, p, leader))
	return nil
}

// nextRebalance is zero if there is nothing to balance between.
func (c *machine) nextRebalance() time.Time {
	if c.image == nil || len(c.image.Brokers()) < 2 || !config.AutoLeaderRebalanceEnable.Get(c.static) {
		return time.Time{}
	}
	return c.lastRebalance.Add(config.LeaderImbalanceCheckIntervalSeconds.Duration(c.static))
}

// rebalanceLeaders gives the lead back to each first replica that can take it.
func (c *machine) rebalanceLeaders() outcome {
	c.lastRebalance = c.now
	r, moved := c.revise(), 0
	decided := r.everyPartition(func(p *metadata.Partition) bool {
		if p.Leader == p.Replicas[0] || r.firstVerified(*p, p.ISR) != p.Replicas[0] {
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
