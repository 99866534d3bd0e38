package replica

import (
	"context"
	"slices"
	"time"

	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/minnow/minnow/internal/config"
	"github.com/minnow/minnow/protocol"
	"github.com/minnow/minnow/protocol/errcode"
)

const (
	// controllerTimeout bounds one request to the controller. controllerRetry is the pause before a
	// failed request is sent again.
	controllerTimeout = 10 * time.Second
	controllerRetry   = 200 * time.Millisecond
	// maxProposals is how many ISR changes share one request.
	maxProposals = 5000
)

// proposal is an ISR change that the leader has requested with AlterPartition (KIP-497).
//
// Only the controller changes the ISR. The leader proposes a larger one in UpdateFollower and a
// smaller one in ShrinkISRs, and learns the result from the metadata. A proposal stays pending until
// the partition epoch rises, because a request that timed out may still take effect.
type proposal struct {
	partition *Partition
	isr       []int32
	// request belongs to the goroutine that sends proposals.
	request kmsg.AlterPartitionRequestTopicPartition
}

// propose queues a request for a new ISR, unless one is pending. The caller holds mu.
func (p *Partition) propose(isr []int32, now time.Time) {
	if p.replication.proposal != nil || now.Before(p.replication.proposeAfter) {
		return
	}
	set := p.topic.set
	request := kmsg.AlterPartitionRequestTopicPartition{
		Partition: p.index, LeaderEpoch: p.state.LeaderEpoch, PartitionEpoch: p.state.PartitionEpoch,
	}
	for _, id := range isr {
		// The broker epochs let the controller refuse a follower that has restarted since it fetched
		// (KIP-903).
		member := kmsg.AlterPartitionRequestTopicPartitionNewEpochISR{BrokerID: id, BrokerEpoch: set.brokerEpoch.Load()}
		if f := p.follower(id); f != nil {
			member.BrokerEpoch = f.brokerEpoch
			// An unverified follower is one that may have lost records in a crash. Sending its broker epoch
			// would tell the controller that it has caught up.
			if slices.Contains(p.state.Unverified(), id) && !p.hasCaughtUp(f) && slices.Contains(p.state.ISR, id) {
				member.BrokerEpoch = unknown
			}
		}
		request.NewEpochISR = append(request.NewEpochISR, member)
	}
	p.replication.proposal = &proposal{partition: p, isr: isr, request: request}
	set.proposals.add(p.replication.proposal)
}

// isPending reports whether the proposal still awaits its outcome.
func (r *proposal) isPending() bool {
	r.partition.mu.Lock()
	defer r.partition.mu.Unlock()
	return r.partition.replication != nil && r.partition.replication.proposal == r
}

// sendProposals takes proposals to the controller, and returns those to send again.
func (s *Set) sendProposals(ctx context.Context, queued []*proposal) (again []*proposal) {
	queued = slices.DeleteFunc(queued, func(r *proposal) bool { return !r.isPending() })
	for sent := range slices.Chunk(queued, maxProposals) {
		results := s.alterPartitions(ctx, sent)
		for _, r := range sent {
			if result, answered := results[r.partition.Key()]; !answered || !r.handleResponse(result) {
				again = append(again, r)
			}
		}
	}
	return again
}

func (s *Set) alterPartitions(ctx context.Context, sent []*proposal) map[protocol.TopicIDPartition]kmsg.AlterPartitionResponseTopicPartition {
	request := &kmsg.AlterPartitionRequest{Version: 3, BrokerID: s.NodeID, BrokerEpoch: s.brokerEpoch.Load()}
	positions := make(map[*topic]int)
	for _, r := range sent {
		position, listed := positions[r.partition.topic]
		if !listed {
			position, positions[r.partition.topic] = len(request.Topics), len(request.Topics)
			request.Topics = append(request.Topics, kmsg.AlterPartitionRequestTopic{TopicID: r.partition.topic.id})
		}
		request.Topics[position].Partitions = append(request.Topics[position].Partitions, r.request)
	}
	ctx, cancel := context.WithTimeout(ctx, controllerTimeout)
	defer cancel()
	response, err := s.Controller.Do(ctx, request)
	answer, ok := response.(*kmsg.AlterPartitionResponse)
	if err != nil || !ok {
		return nil
	}
	results := make(map[protocol.TopicIDPartition]kmsg.AlterPartitionResponseTopicPartition)
	for _, t := range answer.Topics {
		for _, result := range t.Partitions {
			results[protocol.TopicIDPartition{TopicID: t.TopidID, Partition: result.Partition}] = result
		}
	}
	return results
}

// handleResponse applies the controller's response, and reports whether the proposal needs no further
// request. If the response shows a newer partition state, the proposal stays pending until that state
// arrives in the metadata, because it may be the proposed change.
func (r *proposal) handleResponse(result kmsg.AlterPartitionResponseTopicPartition) (isFinal bool) {
	switch result.ErrorCode {
	case errcode.None, errcode.InvalidUpdateVersion, errcode.FencedLeaderEpoch, errcode.NewLeaderElected:
		return true
	}
	r.partition.update(func() {
		p := r.partition
		isFinal = p.replication == nil || p.replication.proposal != r
		if isFinal {
			return
		}
		isFinal = result.ErrorCode != errcode.IneligibleReplica
		if isFinal {
			p.replication.proposal, p.replication.proposeAfter = nil, time.Now().Add(controllerRetry)
			return
		}
		// An earlier copy of the request could still arrive after the follower has become eligible again.
		// Proposing the unchanged ISR raises the partition epoch, which fences that copy.
		r.request.NewEpochISR = slices.DeleteFunc(slices.Clone(r.request.NewEpochISR),
			func(member kmsg.AlterPartitionRequestTopicPartitionNewEpochISR) bool {
				return !slices.Contains(p.state.ISR, member.BrokerID)
			})
	})
	return isFinal
}

// ShrinkISRs asks the controller to drop the followers that have lagged for
// longer than replica.lag.time.max.ms.
func (s *Set) ShrinkISRs() {
	now, maxLag := time.Now(), s.maxLag()
	for _, p := range s.ofTopics(func(t *topic) bool { return t.hasLedOthers.Load() }) {
		p.update(func() {
			if p.replication == nil {
				return
			}
			end := p.log.Offsets().End
			inSync := slices.DeleteFunc(slices.Clone(p.state.ISR), func(id int32) bool {
				f := p.follower(id)
				return f != nil && f.end != end && now.Sub(f.caughtUp) > maxLag
			})
			if len(inSync) < len(p.state.ISR) {
				p.propose(inSync, now)
			}
		})
	}
}

func (s *Set) maxLag() time.Duration { return config.ReplicaLagTimeMaxMs.Duration(s.Settings()) }

// isEligibleForISR reports whether a follower's broker is unfenced, is not shutting down, and has not
// restarted since its last fetch (KIP-841).
func (p *Partition) isEligibleForISR(f *follower) bool {
	broker := p.topic.set.image.Load().Broker(f.id)
	return broker != nil && !broker.Fenced && !broker.ShuttingDown && broker.Epoch == f.brokerEpoch
}

// hasCaughtUp reports whether a live follower has every record that may be committed.
func (p *Partition) hasCaughtUp(f *follower) bool {
	return f.end >= max(p.log.Offsets().HighWatermark, p.epochStart) && p.isEligibleForISR(f)
}

// isElectable reports whether the controller counts on this replica to have every committed record: it
// is in the ISR or among the eligible leader replicas (KIP-966). A replica that is not electable can
// become so, within this leader epoch, only after it has fetched up to the leader's purged offset.
func (p *Partition) isElectable() bool {
	p.mu.Lock()
	defer p.mu.Unlock()
	self := p.topic.set.NodeID
	return slices.Contains(p.state.ISR, self) || slices.Contains(p.state.Eligible(), self)
}

func (p *Partition) isInSync(replicaID int32) bool {
	p.mu.Lock()
	defer p.mu.Unlock()
	return slices.Contains(p.state.ISR, replicaID)
}
