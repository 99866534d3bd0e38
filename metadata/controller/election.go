package controller

import (
	"slices"

	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/minnow/minnow/internal/config"
	"github.com/minnow/minnow/metadata"
	"github.com/minnow/minnow/protocol"
)

// partitionChanges collects the changes that one step of the controller makes to partitions. It
// corresponds to Kafka's PartitionChangeBuilder.
//
// Whenever a broker is fenced, registers or shuts down, or an ISR or a reassignment changes,
// the caller passes each affected partition to update. If the partition then lacks a usable
// leader, electLeader chooses one. Every change ends in store, which increases the epochs.
type partitionChanges struct {
	image    *metadata.Image
	settings *config.Settings
	// changedBroker is the new state of the broker that this step changes, if any.
	changedBroker *metadata.Broker
	// lossyBroker is the id of a broker whose replicas may have lost committed records, or -1 (NoLeader) for none.
	lossyBroker int32
	// lostEverything means that lossyBroker's replicas are empty or unusable.
	lostEverything bool
	comparisons    map[protocol.TopicIDPartition]*comparison

	configs map[*metadata.Topic]*config.Topic
	order   []*metadata.Topic
	changed map[*metadata.Topic]map[int32]metadata.Partition
	effects []effect
}

// uncleanElection is the effect of electing a replica that may lack committed records.
type uncleanElection struct {
	topic             string
	partition, leader int32
}

func (c *machine) newPartitionChanges() *partitionChanges {
	return &partitionChanges{
		image: c.image, settings: c.settings(), lossyBroker: metadata.NoLeader, comparisons: c.comparisons,
		configs: make(map[*metadata.Topic]*config.Topic), changed: make(map[*metadata.Topic]map[int32]metadata.Partition),
	}
}

// current returns a partition with the changes made so far.
func (changes *partitionChanges) current(topic *metadata.Topic, index int32) metadata.Partition {
	if partition, found := changes.changed[topic][index]; found {
		return partition
	}
	return topic.Partitions[index]
}

// update changes a partition to the state next, and returns the result. It also completes a
// finished reassignment, updates the eligible replicas, and elects a leader unless next has a
// verified leader in its ISR.
func (changes *partitionChanges) update(topic *metadata.Topic, index int32, next metadata.Partition) metadata.Partition {
	next = changes.withEligibleReplicas(changes.current(topic, index), changes.completeReassignment(next))
	if !slices.Contains(next.ISR, next.Leader) || !next.AcceptsWrites() {
		next = changes.completeReassignment(changes.electLeader(topic, index, next))
	}
	return changes.store(topic, index, next)
}

// store records next as the partition's state, and increases the epochs if anything changed. It
// clears the eligible replicas once the ISR is back at min.insync.replicas.
func (changes *partitionChanges) store(topic *metadata.Topic, index int32, next metadata.Partition) metadata.Partition {
	old := changes.current(topic, index)
	if next.AcceptsWrites() {
		eligible := next.Eligible()
		if len(eligible) > 0 && len(next.ISR) >= min(int(changes.configOf(topic).MinInSyncReplicas), len(next.Replicas)) {
			eligible = nil
		}
		next = next.WithEligible(eligible, nil)
	}
	if unverified := next.Unverified(); len(unverified) > 0 {
		next = next.WithUnverified(metadata.Without(unverified, metadata.Without(unverified, next.CompleteReplicas()...)...))
	}
	if next.Equal(old) {
		return old
	}
	next.LeaderEpoch, next.PartitionEpoch = old.LeaderEpoch, old.PartitionEpoch+1
	isNewLeadership := next.Leader != old.Leader || next.AcceptsWrites() != old.AcceptsWrites() || next.UncleanEpoch() != old.UncleanEpoch()
	// A new leader epoch also fences the fetches of a replica that was removed.
	if isNewLeadership || len(metadata.Without(old.Replicas, next.Replicas...)) > 0 {
		next.LeaderEpoch++
	}
	if changes.changed[topic] == nil {
		changes.changed[topic], changes.order = make(map[int32]metadata.Partition), append(changes.order, topic)
	}
	changes.changed[topic][index] = next
	return next
}

// withEligibleReplicas makes the replicas that have just left the ISR eligible to lead
// (KIP-966), and remembers the last leader.
func (changes *partitionChanges) withEligibleReplicas(old, next metadata.Partition) metadata.Partition {
	var eligible, lastKnown []int32
	for _, id := range next.Replicas {
		hadAll := slices.Contains(old.ISR, id) || slices.Contains(old.Eligible(), id)
		if hadAll && id != changes.lossyBroker && !slices.Contains(next.ISR, id) {
			eligible = append(eligible, id)
		}
		ledLast := id == old.Leader || slices.Contains(old.LastKnownEligible(), id)
		if ledLast && (id != changes.lossyBroker || !changes.lostEverything) {
			lastKnown = append(lastKnown, id)
		}
	}
	return next.WithEligible(eligible, lastKnown)
}

// electLeader elects a partition's leader. It takes the first replica, in the order of
// Replicas, that is on an active broker and is:
//
//  1. a verified member of the ISR; or else
//  2. a verified eligible leader replica (KIP-966); or else
//  3. the last known leader, if no replica has every committed record; or else
//  4. any replica, if unclean.leader.election.enable is set or there is only one.
//
// The last two are unclean elections. If the only complete replicas running are unverified, the
// partition stays without a leader until compareLogs chooses one.
func (changes *partitionChanges) electLeader(topic *metadata.Topic, index int32, p metadata.Partition) metadata.Partition {
	if leader := changes.firstVerified(p, p.ISR); leader != metadata.NoLeader {
		p.Leader = leader
		return p
	}
	complete := p.CompleteReplicas()
	if leader := changes.firstVerified(p, complete); leader != metadata.NoLeader {
		return p.WithLeader(leader)
	}
	if slices.Contains(p.ISR, p.Leader) {
		return p // The read-only leader stays.
	}
	leader := metadata.NoLeader
	if len(complete) == 0 {
		leader = changes.firstActive(p.Replicas, p.LastKnownEligible())
	}
	awaitsComparison := changes.firstActive(p.Replicas, complete) != metadata.NoLeader
	if leader == metadata.NoLeader && !awaitsComparison && (len(p.Replicas) == 1 || changes.configOf(topic).UncleanElection) {
		leader = changes.firstActive(p.Replicas, p.Replicas)
	}
	switch {
	case leader == metadata.NoLeader:
		// No member of the ISR can lead now, so they all become eligible replicas.
		p.Leader, p.ISR = metadata.NoLeader, nil
		return p.WithEligible(complete, p.LastKnownEligible())
	case len(p.Replicas) == 1:
		return p.WithLeader(leader)
	default:
		return changes.electUnclean(topic, index, p, leader)
	}
}

// electUnclean elects a leader that may lack committed records. The other replicas are then
// allowed to truncate committed records to match its log.
func (changes *partitionChanges) electUnclean(topic *metadata.Topic, index int32, p metadata.Partition, leader int32) metadata.Partition {
	changes.effects = append(changes.effects, uncleanElection{topic: topic.Name, partition: index, leader: leader})
	if leader != p.Leader || !p.AcceptsWrites() {
		p = p.WithLeader(leader).WithEligible(nil, nil)
	}
	if changes.image.FormatLevel() < metadata.VerifiedReplicasLevel {
		return p
	}
	return p.WithUncleanEpoch(changes.current(topic, index).LeaderEpoch + 1)
}

// firstVerified returns the first replica in among that is active and verified, or NoLeader.
func (changes *partitionChanges) firstVerified(p metadata.Partition, among []int32) int32 {
	return changes.firstActive(p.Replicas, metadata.Without(among, p.Unverified()...))
}

// firstActive returns the first of replicas that is in among and on an active broker, or
// NoLeader.
func (changes *partitionChanges) firstActive(replicas, among []int32) int32 {
	for _, id := range replicas {
		if slices.Contains(among, id) && changes.broker(id).IsActive() {
			return id
		}
	}
	return metadata.NoLeader
}

func (changes *partitionChanges) broker(id int32) *metadata.Broker {
	if changes.changedBroker != nil && changes.changedBroker.ID == id {
		return changes.changedBroker
	}
	return changes.image.Broker(id)
}

func (changes *partitionChanges) configOf(topic *metadata.Topic) *config.Topic {
	if changes.configs[topic] == nil {
		changes.configs[topic] = changes.settings.Topic(topic.Configs)
	}
	return changes.configs[topic]
}

// updatePartitions calls edit on a copy of every partition, updates those for which it returns
// true, and returns the outcome.
func (changes *partitionChanges) updatePartitions(edit func(*metadata.Partition) bool) outcome {
	var partition metadata.Partition
	for topic := range changes.image.Topics() {
		for index := range int32(len(topic.Partitions)) {
			partition = changes.current(topic, index)
			if edit(&partition) {
				changes.update(topic, index, partition)
			}
		}
	}
	return changes.outcome(nil)
}

func (changes *partitionChanges) electWhereLeaderless() outcome {
	return changes.updatePartitions(func(p *metadata.Partition) bool { return !p.AcceptsWrites() })
}

// outcome returns the records of all changes, with a response that may be nil.
func (changes *partitionChanges) outcome(response kmsg.Response) outcome {
	decision := outcome{response: response, effects: changes.effects}
	for _, topic := range changes.order {
		decision.records = append(decision.records, metadata.ChangedPartitionsRecord(topic.ID, changes.changed[topic]))
	}
	return decision
}
