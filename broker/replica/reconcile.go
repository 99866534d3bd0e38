package replica

import (
	"fmt"
	"slices"
	"time"

	"github.com/minnow/minnow/log"
	"github.com/minnow/minnow/metadata"
	"github.com/minnow/minnow/protocol"
)

// Load opens and recovers the replicas that image assigns to this broker. A damaged replica goes
// offline and does not affect the others. The image must be up to date with the quorum.
func (s *Set) Load(image *metadata.Image) error {
	s.reconciling.Lock()
	defer s.reconciling.Unlock()
	stored, err := log.ListStored(s.FS, s.Dir.PartitionsPath())
	if err != nil {
		return fmt.Errorf("listing the partitions: %w", err)
	}
	s.image.Store(image)
	s.applyTopics(slices.Collect(image.Topics()), stored)
	if err := s.removeStrays(image, stored); err != nil {
		return err
	}
	s.trimJournalSoon() // After a crash, this removes the last run's files.
	return nil
}

// Serve lets the replicas lead and follow. Call it once the broker has registered. Before that, the
// image may have leader epochs that an earlier run of this broker has already used.
func (s *Set) Serve(brokerEpoch int64) {
	s.reconciling.Lock()
	defer s.reconciling.Unlock()
	s.brokerEpoch.Store(brokerEpoch)
	s.applyTopics(slices.Collect(s.image.Load().Topics()), nil)
}

// Reconcile makes the replicas match a new metadata image, like Kafka's ReplicaManager.applyDelta.
func (s *Set) Reconcile(image *metadata.Image, change metadata.Change) {
	s.reconciling.Lock()
	defer s.reconciling.Unlock()
	previous := s.image.Swap(image)
	ids := change.Topics
	// Brokers matter too: a fenced follower no longer holds back a high watermark.
	if change.All || change.BrokerConfigs || !slices.Equal(previous.Brokers(), image.Brokers()) {
		ids = nil
		for id := range s.topics {
			if image.TopicByID(id) == nil {
				ids = append(ids, id)
			}
		}
		for description := range image.Topics() {
			ids = append(ids, description.ID)
		}
	}
	var changed []*metadata.Topic
	for _, id := range ids {
		if description := image.TopicByID(id); description != nil {
			changed = append(changed, description)
		} else if t := s.topics[id]; t != nil {
			s.removeTopic(t, image.WasDeleted(id))
		}
	}
	s.applyTopics(changed, nil)
}

// applyTopics opens the replicas of these topics that are newly assigned to this broker, removes those
// that no longer are, and gives each replica its state. stored lists the partitions that have a
// directory.
func (s *Set) applyTopics(descriptions []*metadata.Topic, stored map[protocol.TopicIDPartition]bool) {
	defer s.Uplink.Reconciled()
	var unopened []*Partition
	for _, description := range descriptions {
		t := s.configure(description)
		for index, state := range description.Partitions {
			p, isWanted := t.partitions[index], slices.Contains(state.Replicas, s.NodeID)
			if p == nil && isWanted && !s.dropping[protocol.TopicIDPartition{TopicID: t.id, Partition: int32(index)}] {
				p = &Partition{topic: t, index: int32(index), state: metadata.Partition{Leader: metadata.NoLeader, LeaderEpoch: AnyEpoch}}
				p.topicSize = log.TopicSize{Partitions: int32(len(description.Partitions)), Replicas: int32(len(state.Replicas) - len(state.Removing()))}
				unopened = append(unopened, p)
			} else if p != nil && !isWanted {
				s.drop(p)
			}
		}
	}
	InParallel(unopened, func(p *Partition) { p.open(stored[p.Key()]) })
	for _, p := range unopened {
		if p.IsForwarded() && p.log != nil {
			s.Uplink.Opened(p)
		}
		s.place(p.topic, p.index, p)
	}
	if s.brokerEpoch.Load() == unknown {
		return
	}
	s.recordUncleanElections(descriptions)
	var withoutWrites []*Partition
	for _, description := range descriptions {
		for index, p := range s.topics[description.ID].partitions {
			if p == nil {
				continue
			}
			s.assign(p, description.Partitions[index])
			if !p.state.AcceptsWrites() {
				withoutWrites = append(withoutWrites, p)
			}
		}
	}
	s.startReporting(withoutWrites...)
}

// configure returns a topic, new or known, with its present size and configuration.
func (s *Set) configure(description *metadata.Topic) *topic {
	t := s.topics[description.ID]
	if t == nil {
		t = &topic{set: s, name: description.Name, id: description.ID, isForwarded: s.Settings().Forwards(description.Name)}
	}
	topicConfig := s.Settings().Topic(description.Configs)
	if t.config.Swap(topicConfig) != topicConfig {
		for _, p := range t.partitions {
			if p != nil && p.log != nil {
				p.log.SetConfig(topicConfig)
			}
		}
	}
	s.mu.Lock()
	defer s.mu.Unlock()
	s.topics[t.id] = t
	t.partitions = append(t.partitions, make([]*Partition, len(description.Partitions)-len(t.partitions))...)
	return t
}

func (s *Set) place(t *topic, index int32, p *Partition) {
	s.mu.Lock()
	defer s.mu.Unlock()
	t.partitions[index] = p
}

func (p *Partition) open(onDisk bool) {
	set := p.topic.set
	var err error
	p.opened = time.Now()
	p.log, err = log.Open(log.Options{
		FS:        set.Dir.OnVolume(set.FS),
		Root:      set.Dir.PartitionsPath(),
		Topic:     p.topic.name,
		Key:       p.Key(),
		TopicSize: p.topicSize,
		OnDisk:    onDisk,
		Manifest:  set.Dir.Manifest(),
		Journal:   set.Dir.Journal(),
		Config:    p.Config(),
		DataClock: set.DataClock,
		Logger:    set.Logger,

		LeaderEpoch: p.latestLeaderEpoch(),
	})
	if err == nil {
		err = p.restoreHighWatermark()
	}
	if err != nil {
		p.stepDown(offline)
		set.reportOffline(p, err)
	}
}

// latestLeaderEpoch uses the image, because a replica has no state before Serve.
func (p *Partition) latestLeaderEpoch() *int32 {
	description := p.topic.set.image.Load().TopicByID(p.topic.id)
	if description == nil || int(p.index) >= len(description.Partitions) {
		return nil
	}
	return new(description.Partitions[p.index].LeaderEpoch)
}

// assign gives a replica its state. In a new leader epoch it also starts the replica's fetcher or
// coordinator.
func (s *Set) assign(p *Partition, state metadata.Partition) {
	isNewEpoch, previousLeader := p.applyState(state)
	if !isNewEpoch {
		return
	}
	s.endEpoch(p, previousLeader)
	coordinator := s.coordinators[p.topic.name]
	switch role := p.currentRole(); {
	case !state.AcceptsWrites():
	case role == leading && coordinator != nil:
		coordinator.Lead(p.index, state.LeaderEpoch, &journal{partition: p, epoch: state.LeaderEpoch})
	case role == following:
		s.startFetching(state.Leader, p, state.LeaderEpoch)
	}
}

func (s *Set) endEpoch(p *Partition, leader int32) {
	s.stopFetching(leader, p)
	if coordinator := s.coordinators[p.topic.name]; coordinator != nil && leader == s.NodeID {
		coordinator.Resign(p.index)
	}
}
