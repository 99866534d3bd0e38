package replica

import (
	"fmt"
	"slices"

	"github.com/minnow/minnow/internal/config"
	"github.com/minnow/minnow/internal/datadir"
	"github.com/minnow/minnow/log"
	"github.com/minnow/minnow/metadata"
)

// Load recovers the replicas that image gives this broker. A damaged one goes
// offline, and the others serve.
func (s *Set) Load(image *metadata.Image, settings *config.Settings) error {
	stored, err := log.Stored(s.FS, s.Dir.PartitionsPath())
	if err != nil {
		return fmt.Errorf("listing the partitions: %w", err)
	}
	s.host(slices.Collect(image.Topics()), settings, stored)
	return s.sweep(image, stored)
}

// Reconcile makes the replicas match image, given what has changed in it.
func (s *Set) Reconcile(image *metadata.Image, change metadata.Change, settings *config.Settings) {
	var changed []*metadata.Topic
	for _, id := range change.Topics {
		if wanted := image.TopicByID(id); wanted != nil {
			changed = append(changed, wanted)
		} else if image.WasDeleted(id) {
			s.remove(id)
		}
	}
	if change.BrokerConfigs {
		changed = slices.Collect(image.Topics())
	}
	s.host(changed, settings, nil)
}

// host opens the replicas of some topics that are not yet open, and gives all of
// them their state and configuration.
func (s *Set) host(wanted []*metadata.Topic, settings *config.Settings, stored map[datadir.Key]bool) {
	topics, partitions := make([]*topic, len(wanted)), make([][]*Partition, len(wanted))
	var unopened []*Partition
	for i, description := range wanted {
		topics[i] = s.configure(description, settings)
		partitions[i] = make([]*Partition, len(description.Partitions))
		copy(partitions[i], topics[i].partitions)
		for index, state := range description.Partitions {
			if partitions[i][index] == nil && slices.Contains(state.Replicas, s.NodeID) {
				p := &Partition{topic: topics[i], index: int32(index), refusal: errNotLeader}
				p.state.Leader, p.state.LeaderEpoch = -1, -1
				partitions[i][index], unopened = p, append(unopened, p)
			}
		}
	}
	inParallel(unopened, func(p *Partition) { p.open(stored[p.key()]) })

	for i, t := range topics {
		s.mu.Lock()
		s.topics[t.id], t.partitions = t, partitions[i]
		s.mu.Unlock()
		for index, p := range t.partitions {
			if p != nil {
				s.assign(p, wanted[i].Partitions[index])
			}
		}
	}
}

// configure returns a topic, new or known, with its present configuration.
func (s *Set) configure(description *metadata.Topic, settings *config.Settings) *topic {
	t := s.topics[description.ID]
	if t == nil {
		t = &topic{set: s, name: description.Name, id: description.ID}
	}
	topicConfig := settings.Topic(description.Configs)
	if t.config.Swap(topicConfig) != topicConfig {
		for _, p := range t.partitions {
			if p != nil && p.log != nil {
				p.log.SetConfig(topicConfig)
			}
		}
	}
	return t
}

func (p *Partition) key() datadir.Key { return datadir.Key{TopicID: p.topic.id, Partition: p.index} }

func (p *Partition) open(onDisk bool) {
	set := p.topic.set
	opened, err := log.Open(log.Options{
		FS:       set.FS,
		Root:     set.Dir.PartitionsPath(),
		Topic:    p.topic.name,
		Key:      p.key(),
		OnDisk:   onDisk,
		Manifest: set.Dir.Manifest(),
		Config:   p.Config(),
		Logger:   set.Logger,
	})
	if err != nil {
		p.takeOffline(err)
		return
	}
	p.log = opened
}

func (s *Set) assign(p *Partition, state metadata.Partition) {
	resigned, elected := p.adopt(state)
	coordinator := s.coordinators[p.topic.name]
	if coordinator != nil && resigned {
		coordinator.Resign(p.index)
	}
	if coordinator != nil && elected {
		coordinator.Lead(p.index, state.LeaderEpoch, &journal{partition: p, epoch: state.LeaderEpoch})
	}
}

// remove stops the replicas of a deleted topic at once, and deletes their files
// in the background. If that is cut short, the next Load finishes it.
func (s *Set) remove(id [16]byte) {
	s.mu.Lock()
	t := s.topics[id]
	delete(s.topics, id)
	s.mu.Unlock()
	if t == nil {
		return
	}
	hosted := slices.DeleteFunc(slices.Clone(t.partitions), func(p *Partition) bool { return p == nil })
	for _, p := range hosted {
		_ = p.stop(errUnknown)
		if coordinator := s.coordinators[t.name]; coordinator != nil {
			coordinator.Resign(p.index)
		}
	}
	s.removals.Go(func() {
		for _, p := range hosted {
			if err := p.removeFiles(); err != nil {
				s.Logger.Error("cannot remove the files of a deleted topic", "topic", t.name, "partition", p.index, "error", err)
			}
		}
	})
}

func (p *Partition) removeFiles() error {
	if p.log != nil {
		return p.log.Remove()
	}
	return p.topic.set.removeStored(p.key())
}

func (s *Set) removeStored(key datadir.Key) error {
	if err := log.RemoveStored(s.FS, s.Dir.PartitionsPath(), key); err != nil {
		return err
	}
	s.Dir.Manifest().Delete(key)
	return nil
}

// sweep deals with the partitions on disk that no topic claims. Only a committed
// deletion allows their removal: otherwise it may be the metadata that is wrong.
func (s *Set) sweep(image *metadata.Image, stored map[datadir.Key]bool) error {
	keys := s.Dir.Manifest().Keys()
	for key := range stored {
		if _, listed := s.Dir.Manifest().Get(key); !listed {
			keys = append(keys, key)
		}
	}
	for _, key := range keys {
		if image.WasDeleted(key.TopicID) {
			if err := s.removeStored(key); err != nil {
				return fmt.Errorf("removing the files of a deleted topic: %w", err)
			}
		} else if _, err := s.Partition(key.TopicID, key.Partition); err != nil {
			s.Logger.Warn("a partition on disk belongs to no topic of this broker, and is left as it is",
				"topicID", fmt.Sprintf("%x", key.TopicID), "partition", key.Partition)
		}
	}
	return s.Dir.Manifest().Flush()
}
