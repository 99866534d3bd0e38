package replica

import (
	"context"
	"fmt"
	"maps"
	"slices"

	"github.com/minnow/minnow/internal/platform/backoff"
	"github.com/minnow/minnow/log"
	"github.com/minnow/minnow/metadata"
	"github.com/minnow/minnow/protocol"
)

// Files are removed in the background, because removal waits for the fetch responses that are still
// being sent from them. If the broker stops first, the next Load finishes the removal.

// retire takes a replica out of service for good.
func (s *Set) retire(p *Partition, last role) {
	p.epochLock.Lock()
	p.stepDown(last)
	p.epochLock.Unlock()
	s.endEpoch(p, p.state.Leader)
}

// removeTopic stops the replicas of a topic that is no longer in the image. It removes their files
// only if the metadata records the topic's deletion.
func (s *Set) removeTopic(t *topic, wasDeleted bool) {
	s.mu.Lock()
	delete(s.topics, t.id)
	s.mu.Unlock()
	hosted := slices.DeleteFunc(slices.Clone(t.partitions), func(p *Partition) bool { return p == nil })
	for _, p := range hosted {
		s.retire(p, deleted)
	}
	s.tasks.start(func(ctx context.Context) {
		for _, p := range hosted {
			if wasDeleted {
				s.discard(ctx, p)
			} else if p.log != nil {
				_ = p.log.Close() // Nobody will read it again.
			}
		}
	})
}

// drop deletes a replica that was reassigned to another broker. If the partition has been assigned
// back by the time its files are gone, a new and empty replica is opened.
func (s *Set) drop(p *Partition) {
	s.retire(p, closed)
	s.place(p.topic, p.index, nil)
	s.dropping[p.Key()] = true
	s.tasks.start(func(ctx context.Context) {
		if !s.discard(ctx, p) {
			return
		}
		s.reconciling.Lock()
		defer s.reconciling.Unlock()
		delete(s.dropping, p.Key())
		if description := s.image.Load().TopicByID(p.topic.id); description != nil {
			s.applyTopics([]*metadata.Topic{description}, nil)
		}
	})
}

// discard removes a replica's files, and tries until that works or ctx ends.
func (s *Set) discard(ctx context.Context, p *Partition) (isGone bool) {
	p.files.Lock()
	defer p.files.Unlock()
	if p.log != nil && p.log.Remove() == nil {
		s.Dir.Manifest().Delete(p.Key()) // A log that was never synced leaves its high watermark there.
		return true
	}
	for ctx.Err() == nil {
		err := s.removeStored(p.Key())
		if err == nil {
			return true
		}
		s.warnings.Warn("cannot remove the files of a replica", "topic", p.topic.name, "partition", p.index, "error", err)
		_ = backoff.Sleep(ctx, repairDelay)
	}
	return false
}

// removeStored deletes replicas that are not open. It removes the files before the manifest's entry.
// In the other order, a crash could leave some files that look like a complete log.
func (s *Set) removeStored(keys ...protocol.TopicIDPartition) error {
	for _, key := range keys {
		if err := log.RemoveStored(s.FS, s.Dir.PartitionsPath(), key); err != nil {
			return err
		}
		s.Dir.Manifest().Delete(key)
	}
	if err := s.Dir.Journal().Forget(keys...); err != nil {
		return err
	}
	return s.Dir.Manifest().Flush()
}

// removeStrays handles the partitions on disk that are not assigned to this broker. It removes one
// only if the metadata records its deletion or reassignment. Otherwise the metadata may be what is
// wrong.
func (s *Set) removeStrays(image *metadata.Image, stored map[protocol.TopicIDPartition]bool) error {
	keys := slices.Concat(s.Dir.Manifest().Keys(), s.Dir.Journal().UnrecoveredKeys(), slices.Collect(maps.Keys(stored)))
	slices.SortFunc(keys, protocol.TopicIDPartition.Compare)
	var unwanted []protocol.TopicIDPartition
	for _, key := range slices.Compact(keys) {
		if _, err := s.Partition(key.TopicID, key.Partition); err == nil {
			continue
		}
		if known := image.TopicByID(key.TopicID); image.WasDeleted(key.TopicID) || (known != nil && int(key.Partition) < len(known.Partitions)) {
			unwanted = append(unwanted, key)
		} else {
			s.Logger.Warn("a partition on disk belongs to no topic, and is left as it is",
				"topicID", fmt.Sprintf("%x", key.TopicID), "partition", key.Partition)
		}
	}
	if err := s.removeStored(unwanted...); err != nil {
		return fmt.Errorf("removing replicas that are no longer this broker's: %w", err)
	}
	return nil
}
