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

// leadersRebalanced is the effect of moving leadership back to preferred replicas.
type leadersRebalanced struct{ partitions int }

// electLeaders answers ElectLeaders (KIP-183, KIP-460).
func (c *machine) electLeaders(request *kmsg.ElectLeadersRequest) outcome {
	if request.ElectionType != preferredElectionType && request.ElectionType != uncleanElectionType {
		return refuse(errcode.InvalidRequest, "there is no election type %d", request.ElectionType)
	}
	if sumBy(request.Topics, func(t kmsg.ElectLeadersRequestTopic) int { return len(t.Partitions) }) > maxNamedPartitions {
		return refuseTooManyNamed()
	}
	requested, everything := request.Topics, request.Topics == nil
	if everything {
		for topic := range c.image.Topics() {
			requested = append(requested, kmsg.ElectLeadersRequestTopic{Topic: topic.Name, Partitions: partitionIndexes(topic)})
		}
	}
	changes := c.newPartitionChanges()
	response := &kmsg.ElectLeadersResponse{}
	for _, wanted := range requested {
		answered := kmsg.ElectLeadersResponseTopic{Topic: wanted.Topic}
		for _, index := range wanted.Partitions {
			topic, err := c.findPartition(wanted.Topic, index)
			switch {
			case err != nil:
			case request.ElectionType == uncleanElectionType:
				err = changes.forceUncleanElection(topic, index)
			default:
				err = changes.electPreferred(topic, index)
			}
			if code := errcode.Of(err); !everything || code != errcode.ElectionNotNeeded {
				answered.Partitions = append(answered.Partitions,
					kmsg.ElectLeadersResponseTopicPartition{Partition: index, ErrorCode: code, ErrorMessage: errcode.MessageOf(err)})
			}
		}
		response.Topics = append(response.Topics, answered)
	}
	return changes.outcome(response)
}

func (changes *partitionChanges) electPreferred(topic *metadata.Topic, index int32) error {
	p := changes.current(topic, index)
	switch {
	case p.Leader == p.Replicas[0]:
		return &errcode.Error{Code: errcode.ElectionNotNeeded, Message: "the first replica leads already"}
	case changes.firstVerified(p, p.ISR) != p.Replicas[0]:
		return &errcode.Error{Code: errcode.PreferredLeaderNotAvailable, Message: "the first replica is down or not in sync"}
	}
	p.Leader = p.Replicas[0]
	changes.update(topic, index, p)
	return nil
}

// forceUncleanElection holds an unclean election that an operator asked for. A partition that accepts
// no writes gets the running replica with the most complete log. If a follower has reported that its
// committed records differ from the leader's, the leader stays, and the follower may then truncate.
func (changes *partitionChanges) forceUncleanElection(topic *metadata.Topic, index int32) error {
	p, reports := changes.current(topic, index), changes.currentReports(topic, index)
	hasDiverged := func(report metadata.LogReport) bool { return report.Reason == metadata.LeaderHasDiverged }
	leader := p.Leader
	if !p.AcceptsWrites() {
		leader = mostComplete(p, reports)
	} else if !slices.ContainsFunc(slices.Collect(maps.Values(reports)), hasDiverged) {
		return &errcode.Error{Code: errcode.ElectionNotNeeded, Message: "the partition has a leader"}
	}
	// Running replicas report their logs within moments, so one without a report may be
	// damaged. Choose such a replica only if none has reported.
	for _, among := range [][]int32{p.CompleteReplicas(), p.Replicas} {
		if leader == metadata.NoLeader {
			leader = changes.firstActive(p.Replicas, among)
		}
	}
	if leader == metadata.NoLeader {
		return &errcode.Error{Code: errcode.EligibleLeadersNotAvailable, Message: "every replica is down"}
	}
	changes.store(topic, index, changes.electUnclean(topic, index, p, leader))
	return nil
}

// nextRebalance returns when preferred leaders are next elected, or zero if there is only one
// broker or auto.leader.rebalance.enable is false.
func (c *machine) nextRebalance() time.Time {
	if c.image == nil || len(c.image.Brokers()) < 2 || !config.AutoLeaderRebalanceEnable.Get(c.static) {
		return time.Time{}
	}
	return c.lastRebalance.Add(config.LeaderImbalanceCheckIntervalSeconds.Duration(c.static))
}

// rebalanceLeaders moves leadership back to each preferred replica that is in sync.
func (c *machine) rebalanceLeaders() outcome {
	c.lastRebalance = c.now
	changes, moved := c.newPartitionChanges(), 0
	decision := changes.updatePartitions(func(p *metadata.Partition) bool {
		if p.Leader == p.Replicas[0] || changes.firstVerified(*p, p.ISR) != p.Replicas[0] {
			return false
		}
		p.Leader = p.Replicas[0]
		moved++
		return true
	})
	if moved > 0 {
		decision.effects = append(decision.effects, leadersRebalanced{moved})
	}
	return decision
}
