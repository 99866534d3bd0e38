package replica

import (
	"context"
	"errors"
	"slices"
	"time"

	"github.com/minnow/minnow/internal/platform/vfs"
	"github.com/minnow/minnow/log/datadir"
	"github.com/minnow/minnow/metadata"
)

// repairDelay is the least time for which a replica is open before it is mended, which
// keeps a failing disk from being read again and again at full speed.
const repairDelay = time.Second

// doubt has the records checked that a follower was sent and asks for again. A
// leader sends recent ones unread, so if the follower refused them as damaged, it would
// otherwise be stuck until the next scrub. The caller holds mu.
func (p *Partition) doubt(offset int64, bytes int) {
	if p.isDoubted {
		return
	}
	p.isDoubted = true
	p.topic.set.tasks.start(func(ctx context.Context) {
		if _, _, err := p.log.Scrub(ctx, offset, int64(bytes)); ctx.Err() == nil {
			_ = p.OfflineOnStorageError(err)
		}
		p.mu.Lock()
		defer p.mu.Unlock()
		p.isDoubted = false
	})
}

// noteOffline tells people of a replica that has failed, and has it mended.
func (s *Set) noteOffline(p *Partition, cause error) {
	s.hasOffline.Store(true)
	advice := "restart the broker once its disk works"
	if p.isDamaged = errors.Is(cause, vfs.ErrCorrupt); p.isDamaged && s.Quarantines() {
		advice = "its damaged records will be set aside"
	} else if p.isDamaged {
		advice = "stop the broker and " + datadir.Advice(s.Dir.Path())
	}
	s.Logger.Error("a replica is offline: it will be mended from other replicas, or else "+advice,
		"topic", p.topic.name, "partition", p.index, "error", cause)
	s.repairs.add(p)
}

// repair has the controller take offline replicas out of their ISRs, and then
// has them mended. It returns the ones that must wait.
func (s *Set) repair(ctx context.Context, broken []*Partition) (again []*Partition) {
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
			// Start-up reads no old records, so after a restart the partition would look sound.
			if err := p.log.MarkDamaged(); err != nil {
				s.Logger.Warn("cannot mark a partition as damaged", "topic", p.topic.name, "partition", p.index, "error", err)
			}
		}
		if role != offline || len(state.Replicas) == 1 {
			continue // There is no other copy, or no longer a need for this one.
		}
		if s.brokerEpoch.Load() == unknown || !s.reportDamage(ctx, p, state) || time.Since(p.opened) < repairDelay {
			again = append(again, p)
		} else {
			s.mends.add(p)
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
