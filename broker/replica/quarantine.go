package replica

import (
	"context"
	"fmt"
	"time"

	"github.com/minnow/minnow/internal/config"
	"github.com/minnow/minnow/log"
	"github.com/minnow/minnow/log/datadir"
	"github.com/minnow/minnow/metadata"
	"github.com/minnow/minnow/protocol"
)

// quarantineRetryDelay is how long a partition is left alone after a repair that
// failed or found nothing, since each attempt reads all of it.
const quarantineRetryDelay = time.Minute

// Quarantines reports whether a partition's only replica is repaired by itself.
func (s *Set) Quarantines() bool { return config.QuarantineEnable.Get(s.Settings()) }

// isOnlyReplica goes by the image, since a replica has no state before Serve.
func (s *Set) isOnlyReplica(p *Partition) bool {
	description := s.image.Load().TopicByID(p.topic.id)
	return description != nil && len(description.Partitions[p.index].Replicas) == 1
}

// quarantine puts a partition's only replica back in service, without the offsets
// that are damaged. It reports false if that has to wait.
func (s *Set) quarantine(ctx context.Context, p *Partition) bool {
	key := p.key()
	if time.Now().Before(s.quarantineRetries[key]) {
		return false
	}
	delete(s.quarantineRetries, key)
	s.reconciling.Lock()
	if p.currentRole() != offline {
		s.reconciling.Unlock()
		return true
	}
	s.retire(p, closed)
	s.place(p.topic, p.index, nil)
	s.dropping[key] = true
	s.reconciling.Unlock()

	if repaired, err := s.repairFiles(ctx, p); ctx.Err() != nil {
		return true
	} else if err != nil || !repaired {
		s.quarantineRetries[key] = time.Now().Add(quarantineRetryDelay)
		s.Logger.Error("a replica was not repaired, and is opened as it is", "topic", p.topic.name, "partition", p.index, "error", err)
	}

	s.reconciling.Lock()
	defer s.reconciling.Unlock()
	delete(s.dropping, key)
	image := s.image.Load()
	if description := image.TopicByID(key.TopicID); description != nil {
		s.host([]*metadata.Topic{description}, map[protocol.TopicIDPartition]bool{key: true})
	} else if image.WasDeleted(key.TopicID) {
		_ = s.removeStored(key) // Otherwise the next Load does.
	}
	return true
}

func (s *Set) repairFiles(ctx context.Context, p *Partition) (repaired bool, err error) {
	if p.log != nil {
		// Its last checkpoint helps the repair, which can also do without.
		_ = p.log.CloseForRepair()
	}
	bounds, _ := s.Dir.Manifest().Get(p.key())
	found, err := log.Inspect(ctx, log.InspectOptions{
		FS: s.FS, Root: s.Dir.PartitionsPath(), Topic: p.topic.name, Key: p.key(), Bounds: bounds,
	})
	if err != nil || !found.Damaged() {
		return false, err
	}
	if found.IsMissing() {
		return false, fmt.Errorf("%s is missing or empty: %s", log.Directory(s.Dir.PartitionsPath(), p.key()), datadir.MissingAdvice(s.Dir.Path()))
	}
	if err := s.recordLosses(found.Losses()); err != nil {
		return false, err
	}
	if err := found.Repair(ctx, p.Config()); err != nil {
		return false, err
	}
	s.Logger.Warn("repaired a replica", "topic", p.topic.name, "partition", p.index)
	return true, nil
}

// Capture returns every replica's log as it is at one instant, with the image
// that they then match. The caller must release the captures.
func (s *Set) Capture() (*metadata.Image, []*log.Capture, error) {
	s.reconciling.Lock()
	defer s.reconciling.Unlock()
	if len(s.dropping) > 0 {
		return nil, nil, fmt.Errorf("%d replicas are being repaired or removed: try again shortly", len(s.dropping))
	}
	var logs []*log.Log
	for _, p := range s.all() {
		if p.currentRole() >= offline {
			return nil, nil, fmt.Errorf("partition %s-%d is offline: stop the broker and %s", p.topic.name, p.index, datadir.Advice(s.Dir.Path()))
		}
		logs = append(logs, p.log)
	}
	captures, err := log.CaptureTogether(logs)
	return s.image.Load(), captures, err
}
