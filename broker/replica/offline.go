package replica

import (
	"context"
	"errors"
	"time"

	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/minnow/minnow/broker/replica/repair"
	"github.com/minnow/minnow/internal/platform/vfs"
	"github.com/minnow/minnow/log/datadir"
	"github.com/minnow/minnow/metadata"
	"github.com/minnow/minnow/protocol"
	"github.com/minnow/minnow/protocol/errcode"
)

// A replica goes offline when its log has an I/O error or damaged data. Kafka takes the whole log
// directory offline and waits for an operator. Here only the one replica stops, and recovers in steps:
//
//  1. OfflineOnStorageError fails the requests that wait on the replica, and queues it.
//  2. handleOffline has the controller remove it from the ISR, and elect another leader if it led.
//  3. repairFromPeers fetches the damaged ranges from the other replicas, with package repair.
//  4. reopen opens the log again, and the replica catches up as a follower.
//
// A partition's only replica has no peers to fetch from. quarantine.go handles that case.

// maxRepairDelay is the longest pause between two attempts to repair a replica.
const maxRepairDelay = 8 * time.Second

// repairState is allocated only for a replica that is being repaired.
type repairState struct {
	repair.Progress
	retry     retry
	lastError string
}

// OfflineOnStorageError filters the error of an operation on the partition's log. It returns nil and
// protocol errors unchanged. Any other error takes the replica offline, and is returned as
// KAFKA_STORAGE_ERROR.
func (p *Partition) OfflineOnStorageError(err error) error {
	if _, isRefusal := errors.AsType[*errcode.Error](err); err == nil || isRefusal {
		return err
	}
	if p.stepDown(offline) < offline {
		p.topic.set.reportOffline(p, err)
	}
	return errOffline
}

// repairDelay is the least time between opening a replica and repairing it. It keeps a failing disk
// from being read over and over at full speed.
const repairDelay = time.Second

// reportOffline logs that a replica has gone offline, and queues it for handleOffline.
func (s *Set) reportOffline(p *Partition, cause error) {
	s.hasOffline.Store(true)
	advice := "restart the broker once its disk works"
	p.isDamaged = errors.Is(cause, vfs.ErrCorrupt)
	if p.isDamaged && s.Quarantines() {
		advice = "its damaged records will be set aside"
	} else if p.isDamaged {
		advice = "stop the broker and " + datadir.Advice(s.Dir.Path())
	}
	s.Logger.Error("a replica is offline: it will be repaired from other replicas, or else "+advice,
		"topic", p.topic.name, "partition", p.index, "error", cause)
	s.wentOffline.add(p)
}

// handleOffline reports offline replicas to the controller and queues them for repair, or quarantines
// a partition's only replica. It returns the replicas to try again.
func (s *Set) handleOffline(ctx context.Context, broken []*Partition) (again []*Partition) {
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
		if role == offline && p.isDamaged && len(state.Replicas) == 1 && p.log != nil {
			// Start-up does not read old records, so without this mark a restart would hide the damage.
			if err := p.log.MarkDamaged(); err != nil {
				s.Logger.Warn("cannot mark a partition as damaged", "topic", p.topic.name, "partition", p.index, "error", err)
			}
		}
		if role != offline || len(state.Replicas) == 1 {
			continue // The replica has been closed, or there is no peer to repair it from.
		}
		if s.brokerEpoch.Load() != unknown && (!p.isReported || p.isElectable()) {
			p.isReported = p.reportDamage(ctx) == nil
		}
		if !p.isReported || time.Since(p.opened) < repairDelay {
			again = append(again, p)
		} else {
			s.repairs.add(p)
		}
	}
	return again
}

// reportDamage asks the controller to take this replica out of the ISR and the eligible leader replicas.
func (p *Partition) reportDamage(ctx context.Context) error {
	ctx, cancel := context.WithTimeout(ctx, controllerTimeout)
	defer cancel()
	return p.topic.set.Controller.ReportDamage(ctx, p.topic.id, p.index)
}

// repairFromPeers makes one attempt to repair each replica, and returns those to try again.
func (s *Set) repairFromPeers(ctx context.Context, broken []*Partition) (again []*Partition) {
	unreachable := make(map[int32]bool)
	for _, p := range broken {
		p.repairing.CompareAndSwap(nil, new(repairState))
		state := p.repairing.Load()
		if time.Now().Before(state.retry.at) {
			again = append(again, p)
			continue
		}
		p.files.Lock()
		target := p.forRepair(unreachable)
		var err error
		if target.IsOffline() {
			err = repair.Attempt(ctx, target, &state.Progress)
		}
		p.files.Unlock()
		if err == nil {
			s.reopen(p)
			continue
		}
		if err.Error() != state.lastError && ctx.Err() == nil {
			state.lastError = err.Error()
			s.warnings.Warn("keeping a damaged replica as it is, and trying again", "topic", p.topic.name, "partition", p.index, "error", err)
		}
		if target.IsElectable() {
			// Another complete replica may have returned since the last report, and can take over.
			_ = p.reportDamage(ctx) // The next attempt reports it again.
		}
		state.retry.schedule(repairDelay/2, maxRepairDelay)
		again = append(again, p)
	}
	return again
}

func (p *Partition) forRepair(unreachable map[int32]bool) repair.Replica {
	s := p.topic.set
	p.mu.Lock()
	defer p.mu.Unlock()
	return repair.Replica{
		NodeID: s.NodeID, BrokerEpoch: s.brokerEpoch.Load(), Topic: p.topic.name, Key: p.Key(), Assignment: p.state,
		Log: p.log, Config: p.Config, Image: s.Image, IsOffline: func() bool { return p.currentRole() == offline },
		FS: s.FS, Dir: s.Dir, Peers: s.Peers, Logger: s.Logger, Unreachable: unreachable,
	}
}

// reopen replaces a repaired replica with a newly opened one.
func (s *Set) reopen(p *Partition) {
	s.reconciling.Lock()
	defer s.reconciling.Unlock()
	description := s.image.Load().TopicByID(p.topic.id)
	if p.currentRole() != offline || description == nil {
		return
	}
	s.retire(p, closed)
	s.place(p.topic, p.index, nil)
	s.applyTopics([]*metadata.Topic{description}, map[protocol.TopicIDPartition]bool{p.Key(): true})
}

// ServeRepair answers a request for which repair.IsRequest is true.
func (s *Set) ServeRepair(request *kmsg.FetchRequest) *kmsg.FetchResponse {
	p, err := s.Partition(request.Topics[0].TopicID, request.Topics[0].Partitions[0].Partition)
	if err != nil {
		return repair.Serve(request, nil)
	}
	source := &repair.Source{Opened: p.opened, OnError: p.OfflineOnStorageError}
	if p.IsOnline() {
		source.Log = p.log
	} else if state := p.repairing.Load(); state != nil {
		source.Progress = &state.Progress
	}
	return repair.Serve(request, source)
}
