package replica

import (
	"context"
	"errors"
	"slices"
	"time"

	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/minnow/minnow/internal/datadir"
	"github.com/minnow/minnow/internal/vfs"
	"github.com/minnow/minnow/metadata"
	"github.com/minnow/minnow/protocol/errcode"
)

// refillDelay is the least time between two attempts to replace a replica, which
// keeps a failing disk from being filled again and again at full speed.
const refillDelay = time.Second

// doubt has the records checked that a follower was sent and asks for again. A
// leader sends them unread, so if the follower refused them as damaged, it would
// otherwise be stuck until the next scrub. The caller holds mu.
func (p *Partition) doubt(offset int64, bytes int) {
	if p.isDoubted {
		return
	}
	p.isDoubted = true
	p.topic.set.tasks.start(func(ctx context.Context) {
		if _, _, err := p.log.Scrub(ctx, offset, int64(bytes)); ctx.Err() == nil {
			_ = p.Vet(err)
		}
		p.mu.Lock()
		defer p.mu.Unlock()
		p.isDoubted = false
	})
}

// noteOffline tells people of a replica that has failed, and has it replaced.
func (s *Set) noteOffline(p *Partition, cause error) {
	s.hasOffline.Store(true)
	advice := "restart the broker once its disk works"
	if p.isDamaged = errors.Is(cause, vfs.ErrCorrupt); p.isDamaged && s.Quarantines() {
		advice = "its damaged records will be set aside"
	} else if p.isDamaged {
		advice = "stop the broker and " + datadir.Advice(s.Dir.Path())
	}
	s.Logger.Error("a replica is offline: another broker's copy will replace it, or else "+advice,
		"topic", p.topic.name, "partition", p.index, "error", cause)
	s.repairs.add(p)
}

// repair has the controller take offline replicas out of their ISRs, and refills
// those that another replica then leads. It returns the ones that must wait.
func (s *Set) repair(ctx context.Context, broken []*Partition) (again []*Partition) {
	silent := make(map[int32]bool)
	for _, p := range broken {
		p.mu.Lock()
		role, state := p.role, p.state
		p.mu.Unlock()
		if role == offline && p.isDamaged && s.Quarantines() && s.isOnlyReplica(p) {
			if !s.quarantine(ctx, p) {
				again = append(again, p)
			}
			continue
		}
		if role != offline || len(state.Replicas) == 1 {
			continue // There is no other copy, or no longer a need for this one.
		}
		if s.brokerEpoch.Load() == unknown || !s.reportDamage(ctx, p, state) || time.Since(p.opened) < refillDelay ||
			!s.isServedElsewhere(ctx, p, state, silent) || !s.refill(p, state.LeaderEpoch) {
			again = append(again, p)
		}
	}
	return again
}

// reportDamage asks again only for a replica that the controller still counts on.
func (s *Set) reportDamage(ctx context.Context, p *Partition, state metadata.Partition) bool {
	if p.isReported && !slices.Contains(state.ISR, s.NodeID) && !slices.Contains(state.Eligible(), s.NodeID) {
		return true
	}
	ctx, cancel := context.WithTimeout(ctx, controllerTimeout)
	defer cancel()
	p.isReported = s.Controller.ReportDamage(ctx, p.topic.id, p.index) == nil
	return p.isReported
}

// isServedElsewhere asks the leader, since the metadata goes on naming one whose
// replica is damaged too if it is the last in the ISR. Brokers that do not answer
// are added to silent, and are not asked again.
func (s *Set) isServedElsewhere(ctx context.Context, p *Partition, state metadata.Partition, silent map[int32]bool) bool {
	if state.Leader == metadata.NoLeader || slices.Contains(state.ISR, s.NodeID) || silent[state.Leader] {
		return false
	}
	request := kmsg.NewPtrOffsetForLeaderEpochRequest()
	request.Version, request.ReplicaID = request.MaxVersion(), s.NodeID
	request.Topics = []kmsg.OffsetForLeaderEpochRequestTopic{{Topic: p.topic.name, Partitions: []kmsg.OffsetForLeaderEpochRequestTopicPartition{
		{Partition: p.index, CurrentLeaderEpoch: state.LeaderEpoch, LeaderEpoch: state.LeaderEpoch},
	}}}
	ctx, cancel := context.WithTimeout(ctx, controllerTimeout)
	defer cancel()
	response, _ := s.Peers.Do(ctx, state.Leader, request) // The next round asks again.
	answer, ok := response.(*kmsg.OffsetForLeaderEpochResponse)
	if !ok || len(answer.Topics) != 1 || len(answer.Topics[0].Partitions) != 1 {
		silent[state.Leader] = true
		return false
	}
	code := answer.Topics[0].Partitions[0].ErrorCode
	if code == errcode.KafkaStorageError {
		s.complaints.Warn("keeping a damaged replica, since its leader's is offline too",
			"topic", p.topic.name, "partition", p.index, "leader", state.Leader)
	}
	return code == errcode.None
}

// refill replaces a replica with an empty one, which copies from the leader that
// serves in an epoch. The damaged files are kept for as long as they may be the
// best copy there is.
func (s *Set) refill(p *Partition, servedEpoch int32) bool {
	s.reconciling.Lock()
	defer s.reconciling.Unlock()
	if p.currentRole() != offline {
		return true
	}
	if p.state.LeaderEpoch != servedEpoch || slices.Contains(p.state.ISR, s.NodeID) {
		return false
	}
	s.Logger.Warn("copying a damaged replica afresh", "topic", p.topic.name, "partition", p.index, "leader", p.state.Leader)
	s.drop(p)
	return true
}
