package controller

import (
	"slices"

	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/minnow/minnow/internal/config"
	"github.com/minnow/minnow/metadata"
	"github.com/minnow/minnow/protocol"
)

// revision collects the changes that one step makes to partitions. Every change
// of a leader, an ISR or the replicas goes through store.
type revision struct {
	image    *metadata.Image
	settings *config.Settings
	// changing is a broker as the step will leave it, if the step changes one.
	changing *metadata.Broker
	// distrusted is a broker whose replicas may lack what they once had, or NoLeader.
	distrusted int32
	// emptied says that they have nothing at all.
	emptied     bool
	comparisons map[protocol.TopicIDPartition]*comparison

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

func (c *machine) revise() *revision {
	return &revision{
		image: c.image, settings: c.settings(), distrusted: metadata.NoLeader, comparisons: c.comparisons,
		configs: make(map[*metadata.Topic]*config.Topic), changed: make(map[*metadata.Topic]map[int32]metadata.Partition),
	}
}

// current returns a partition with the changes made so far.
func (r *revision) current(topic *metadata.Topic, index int32) metadata.Partition {
	if partition, found := r.changed[topic][index]; found {
		return partition
	}
	return topic.Partitions[index]
}

// settle takes a partition to the state next, and returns what that comes to.
// It ends a reassignment that is done, elects a leader unless next has a verified one
// in its ISR, and keeps the eligible replicas up to date.
func (r *revision) settle(topic *metadata.Topic, index int32, next metadata.Partition) metadata.Partition {
	next = r.withStandbys(r.current(topic, index), r.completed(next))
	if !slices.Contains(next.ISR, next.Leader) || !next.TakesWrites() {
		next = r.completed(r.elect(topic, index, next))
	}
	return r.store(topic, index, next)
}

// store makes next the partition's state, and raises the epochs if anything changed.
func (r *revision) store(topic *metadata.Topic, index int32, next metadata.Partition) metadata.Partition {
	old := r.current(topic, index)
	if next.TakesWrites() {
		eligible := next.Eligible()
		if len(eligible) > 0 && len(next.ISR) >= min(int(r.configOf(topic).MinInSyncReplicas), len(next.Replicas)) {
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
	isNewLeadership := next.Leader != old.Leader || next.TakesWrites() != old.TakesWrites() || next.UncleanEpoch() != old.UncleanEpoch()
	// A new epoch also turns away the fetches of a replica that was dropped.
	if isNewLeadership || len(metadata.Without(old.Replicas, next.Replicas...)) > 0 {
		next.LeaderEpoch++
	}
	if r.changed[topic] == nil {
		r.changed[topic], r.order = make(map[int32]metadata.Partition), append(r.order, topic)
	}
	r.changed[topic][index] = next
	return next
}

// withStandbys notes who could lead next, should its ISR be too small or empty.
func (r *revision) withStandbys(old, next metadata.Partition) metadata.Partition {
	var eligible, lastKnown []int32
	for _, id := range next.Replicas {
		hadAll := slices.Contains(old.ISR, id) || slices.Contains(old.Eligible(), id)
		if hadAll && id != r.distrusted && !slices.Contains(next.ISR, id) {
			eligible = append(eligible, id)
		}
		ledLast := id == old.Leader || slices.Contains(old.LastKnownEligible(), id)
		if ledLast && (id != r.distrusted || !r.emptied) {
			lastKnown = append(lastKnown, id)
		}
	}
	return next.WithEligible(eligible, lastKnown)
}

// elect prefers verified replicas that have all that is committed: the ISR, and then
// the eligible ones. Among equals, the order of the replicas decides. If only unverified
// ones are running, it leaves the choice to compareLogs.
func (r *revision) elect(topic *metadata.Topic, index int32, p metadata.Partition) metadata.Partition {
	if leader := r.firstVerified(p, p.ISR); leader != metadata.NoLeader {
		p.Leader = leader
		return p
	}
	complete := p.CompleteReplicas()
	if leader := r.firstVerified(p, complete); leader != metadata.NoLeader {
		return p.WithLeader(leader)
	}
	if slices.Contains(p.ISR, p.Leader) {
		return p // The read-only leader stays.
	}
	leader := metadata.NoLeader
	if len(complete) == 0 {
		leader = r.firstActive(p.Replicas, p.LastKnownEligible())
	}
	awaitsComparison := r.firstActive(p.Replicas, complete) != metadata.NoLeader
	if leader == metadata.NoLeader && !awaitsComparison && (len(p.Replicas) == 1 || r.configOf(topic).UncleanElection) {
		leader = r.firstActive(p.Replicas, p.Replicas)
	}
	switch {
	case leader == metadata.NoLeader:
		// Any that are left in the ISR cannot lead for now, and so can only stand by.
		p.Leader, p.ISR = metadata.NoLeader, nil
		return p.WithEligible(complete, p.LastKnownEligible())
	case len(p.Replicas) == 1:
		return p.WithLeader(leader)
	default:
		return r.electUnclean(topic, index, p, leader)
	}
}

// electUnclean makes the log of one replica the partition's, whatever it lacks. From
// then on the other replicas may truncate committed records to match it.
func (r *revision) electUnclean(topic *metadata.Topic, index int32, p metadata.Partition, leader int32) metadata.Partition {
	r.effects = append(r.effects, uncleanElection{topic: topic.Name, partition: index, leader: leader})
	if leader != p.Leader || !p.TakesWrites() {
		p = p.WithLeader(leader).WithEligible(nil, nil)
	}
	if r.image.FormatLevel() < metadata.VerifiedReplicasLevel {
		return p
	}
	return p.WithUncleanEpoch(r.current(topic, index).LeaderEpoch + 1)
}

// firstVerified returns the first running replica among some that needs no comparison to lead.
func (r *revision) firstVerified(p metadata.Partition, among []int32) int32 {
	return r.firstActive(p.Replicas, metadata.Without(among, p.Unverified()...))
}

func (r *revision) firstActive(replicas, among []int32) int32 {
	for _, id := range replicas {
		if slices.Contains(among, id) && r.broker(id).IsActive() {
			return id
		}
	}
	return metadata.NoLeader
}

func (r *revision) broker(id int32) *metadata.Broker {
	if r.changing != nil && r.changing.ID == id {
		return r.changing
	}
	return r.image.Broker(id)
}

func (r *revision) configOf(topic *metadata.Topic) *config.Topic {
	if r.configs[topic] == nil {
		r.configs[topic] = r.settings.Topic(topic.Configs)
	}
	return r.configs[topic]
}

// everyPartition settles each partition for which edit returns true, and ends the revision.
func (r *revision) everyPartition(edit func(*metadata.Partition) bool) outcome {
	var partition metadata.Partition
	for topic := range r.image.Topics() {
		for index := range int32(len(topic.Partitions)) {
			if partition = r.current(topic, index); edit(&partition) {
				r.settle(topic, index, partition)
			}
		}
	}
	return r.outcome(nil)
}

func (r *revision) electWhereLeaderless() outcome {
	return r.everyPartition(func(p *metadata.Partition) bool { return !p.TakesWrites() })
}

// outcome returns the changes made, with a response.
func (r *revision) outcome(response kmsg.Response) outcome {
	decided := outcome{response: response, effects: r.effects}
	for _, topic := range r.order {
		decided.records = append(decided.records, metadata.ChangedPartitionsRecord(topic.ID, r.changed[topic]))
	}
	return decided
}
