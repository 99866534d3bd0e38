package rebuild

import (
	"bytes"
	"cmp"
	"fmt"
	"maps"
	"math"
	"slices"

	"github.com/minnow/minnow/log/datadir"
	"github.com/minnow/minnow/metadata"
	"github.com/minnow/minnow/protocol"
)

// Running clients may have seen epochs and producer ids that are on no surviving disk. They
// ignore metadata with a lower epoch, and their producer ids must not be assigned again. So
// both are raised by a margin.
const (
	epochMargin      = 10_000
	producerIDMargin = 1 << 32
)

// Findings is how the disks differ from the metadata. Partitions are named as TOPIC-N.
type Findings struct {
	// TopicsAdded were on disk and not in the metadata, so their configs are lost.
	TopicsAdded []string `json:"topicsAdded"`
	// TopicsGrown have more partitions on disk.
	TopicsGrown []string `json:"topicsGrown"`
	// TopicsLeftOut stay on disk but are not served, because their name is unknown or belongs to a newer topic.
	TopicsLeftOut []ID `json:"topicsLeftOut"`
	// PartitionsEmptied had all their replicas on lost brokers.
	PartitionsEmptied []string `json:"partitionsEmptied"`
	// PartitionsBehind had all their in-sync replicas on lost brokers, and may lack records.
	PartitionsBehind []string `json:"partitionsBehind"`
	// TopicsHeld get their configs from a backup, but with retention and compaction turned off.
	TopicsHeld     []HeldTopic `json:"topicsHeld"`
	NextProducerID int64       `json:"nextProducerId"`

	// losses has one entry for each partition that is emptied or behind.
	losses []datadir.Loss
}

// nodeReplica is a surveyed replica, with the node that has it.
type nodeReplica struct {
	Replica
	node int32
}

// storedTopic combines what all the surveys say about one topic.
type storedTopic struct {
	id                            ID
	name                          string
	partitions, replicationFactor int32
	maxTimestamp                  int64
	replicas                      map[int32][]nodeReplica
}

type reconciler struct {
	base *metadata.Image
	// configs overrides the configs that base has for some topics.
	configs map[ID]map[string]string
	// surviving lists the brokers that have a survey. brokers lists those, and then the lost brokers.
	surviving, brokers []int32
	coordinatorEpoch   int32
	unseenEpochs       int32
	findings           Findings
}

// Reconcile returns base, amended to agree with the surveyed disks. Brokers without a
// survey count as lost.
func Reconcile(base *metadata.Image, surveys []*Survey) (*metadata.Image, *Findings, error) {
	return reconcile(base, surveys, nil)
}

func reconcile(base *metadata.Image, surveys []*Survey, configs map[ID]map[string]string) (*metadata.Image, *Findings, error) {
	r := &reconciler{base: base, configs: configs, findings: Findings{
		TopicsAdded: []string{}, TopicsGrown: []string{}, TopicsLeftOut: []ID{}, PartitionsEmptied: []string{}, PartitionsBehind: []string{},
		TopicsHeld: []HeldTopic{},
	}}
	amendment := metadata.Amendment{Directories: make(map[int32][16]byte), NextProducerID: base.NextProducerID()}
	for _, survey := range surveys {
		if len(survey.Replicas) > 0 || base.Broker(survey.NodeID) != nil {
			amendment.Directories[survey.NodeID] = survey.DirectoryID
		}
		amendment.NextProducerID = max(amendment.NextProducerID, survey.MaxProducerID+1)
		r.coordinatorEpoch = max(r.coordinatorEpoch, survey.MaxCoordinatorEpoch)
		r.unseenEpochs = max(r.unseenEpochs, survey.UnseenEpochs)
	}
	amendment.NextProducerID += producerIDMargin
	r.findings.NextProducerID = amendment.NextProducerID
	r.surviving = slices.Sorted(maps.Keys(amendment.Directories))
	r.brokers = slices.Concat(r.surviving, unsurveyed(base, surveys))

	stored, err := collectTopics(base, surveys)
	if err != nil {
		return nil, nil, err
	}
	for _, topic := range r.oneTopicPerName(stored) {
		amendment.Topics = append(amendment.Topics, r.placePartitions(topic))
	}
	image, err := base.Amend(amendment)
	return image, &r.findings, err
}

// unsurveyed returns the brokers of an image that have no survey.
func unsurveyed(image *metadata.Image, surveys []*Survey) (ids []int32) {
	for _, broker := range image.Brokers() {
		if !slices.ContainsFunc(surveys, func(s *Survey) bool { return s.NodeID == broker.ID }) {
			ids = append(ids, broker.ID)
		}
	}
	return ids
}

// collectTopics returns every topic of the image or the disks, apart from deleted ones.
func collectTopics(base *metadata.Image, surveys []*Survey) (map[ID]*storedTopic, error) {
	topics := make(map[ID]*storedTopic)
	for known := range base.Topics() {
		first := known.Partitions[0]
		topics[ID(known.ID)] = &storedTopic{
			id: ID(known.ID), name: known.Name, partitions: int32(len(known.Partitions)),
			replicationFactor: int32(len(first.Replicas) - len(first.Removing())), maxTimestamp: math.MinInt64,
		}
	}
	for _, survey := range surveys {
		for _, replica := range survey.Replicas {
			if replica.Partition < 0 || replica.Partition >= maxPartitions || replica.Partitions > maxPartitions {
				return nil, fmt.Errorf("node %d has partition %d of %d of topic %q, which no cluster can have",
					survey.NodeID, replica.Partition, replica.Partitions, replica.Topic)
			}
			topic := topics[replica.TopicID]
			if topic == nil {
				topic = &storedTopic{id: replica.TopicID, maxTimestamp: math.MinInt64}
				topics[topic.id] = topic
			}
			topic.add(nodeReplica{replica, survey.NodeID})
		}
	}
	total := 0
	for id, topic := range topics {
		if base.TopicByID(protocol.TopicID(id)) == nil && base.WasDeleted(protocol.TopicID(id)) {
			delete(topics, id)
			continue
		}
		total += int(topic.partitions)
		if total > maxPartitions {
			return nil, fmt.Errorf("the surveys come to more than the %d partitions that a cluster can have", maxPartitions)
		}
	}
	return topics, nil
}

func (t *storedTopic) add(replica nodeReplica) {
	if t.replicas == nil {
		t.replicas = make(map[int32][]nodeReplica)
	}
	t.replicas[replica.Partition] = append(t.replicas[replica.Partition], replica)
	t.name, t.maxTimestamp = cmp.Or(t.name, replica.Topic), max(t.maxTimestamp, replica.MaxTimestamp)
	t.partitions = max(t.partitions, replica.Partitions, replica.Partition+1)
	t.replicationFactor = max(t.replicationFactor, replica.ReplicationFactor, 1)
}

// oneTopicPerName returns one topic for each name, in order of name. Where a topic was
// deleted and made again, that is the one with the latest record.
func (r *reconciler) oneTopicPerName(stored map[ID]*storedTopic) (chosen []*storedTopic) {
	topics := slices.SortedFunc(maps.Values(stored), func(a, b *storedTopic) int {
		return cmp.Or(cmp.Compare(a.name, b.name), cmp.Compare(b.maxTimestamp, a.maxTimestamp), bytes.Compare(a.id[:], b.id[:]))
	})
	for i, topic := range topics {
		if metadata.ValidateTopicName(topic.name) == nil && (i == 0 || topics[i-1].name != topic.name) {
			chosen = append(chosen, topic)
		} else if len(topic.replicas) > 0 {
			r.findings.TopicsLeftOut = append(r.findings.TopicsLeftOut, topic.id)
		}
	}
	return chosen
}

// placePartitions returns a topic with each partition on the brokers that have its records.
func (r *reconciler) placePartitions(stored *storedTopic) *metadata.Topic {
	topic := &metadata.Topic{Name: stored.name, ID: protocol.TopicID(stored.id), Partitions: make([]metadata.Partition, stored.partitions)}
	if known := r.base.TopicByID(protocol.TopicID(stored.id)); known == nil {
		topic.Configs, r.findings.TopicsAdded = cautiousConfigs(topic.Name), append(r.findings.TopicsAdded, topic.Name)
	} else {
		topic.Configs = known.Configs
		copy(topic.Partitions, known.Partitions)
		if len(known.Partitions) < len(topic.Partitions) {
			r.findings.TopicsGrown = append(r.findings.TopicsGrown, topic.Name)
		}
	}
	if configs, isReplaced := r.configs[stored.id]; isReplaced {
		topic.Configs = configs
	}
	for index, old := range topic.Partitions {
		holders := stored.replicas[int32(index)]
		p := r.withReplicas(old, index, holders, int(stored.replicationFactor))
		epoch := old.LeaderEpoch
		for _, holder := range holders {
			epoch = max(epoch, holder.LeaderEpoch)
		}
		if topic.Name == metadata.TransactionsTopic {
			// This topic's leader epoch is the coordinator epoch, and partitions fence markers with a lower one.
			epoch = max(epoch, r.coordinatorEpoch)
		}
		epoch += min(r.unseenEpochs, (math.MaxInt32-max(epoch, 0))/2)
		p.LeaderEpoch, p.PartitionEpoch = raiseEpoch(epoch), raiseEpoch(old.PartitionEpoch)

		candidates := mostComplete(holders)
		if len(candidates) == 0 {
			candidates = r.survivorsOf(p.Replicas)
		}
		name, complete := fmt.Sprintf("%s-%d", topic.Name, index), slices.Concat(old.ISR, old.Eligible())
		if len(candidates) == 0 {
			candidates, r.findings.PartitionsEmptied = p.Replicas, append(r.findings.PartitionsEmptied, name)
			r.noteLoss(topic.Name, index, datadir.UnknownOffset, "all of the partition's replicas were lost")
		} else if len(complete) > 0 && len(r.survivorsOf(complete)) == 0 {
			r.findings.PartitionsBehind = append(r.findings.PartitionsBehind, name)
			r.noteLoss(topic.Name, index, endOn(candidates[0], holders), "all of the partition's in-sync replicas were lost, and may have had more")
		}
		topic.Partitions[index] = p.Leaderless(candidates)
	}
	return topic
}

func (r *reconciler) noteLoss(topic string, index int, first int64, detail string) {
	r.findings.losses = append(r.findings.losses, datadir.Loss{
		Topic: topic, Partition: int32(index), First: first, Last: datadir.UnknownOffset, Cause: datadir.LossRecovery, Detail: detail,
	})
}

// endOn returns the end offset of a node's replica, which is 0 if it has no files.
func endOn(node int32, holders []nodeReplica) int64 {
	for _, holder := range holders {
		if holder.node == node {
			return holder.EndOffset
		}
	}
	return 0
}

// cautiousConfigs returns configs for a topic whose configs are lost. They delete no records.
func cautiousConfigs(topic string) map[string]string {
	if metadata.IsInternal(topic) {
		return map[string]string{"cleanup.policy": "compact", "compression.type": "producer", "segment.bytes": "104857600"}
	}
	return map[string]string{"cleanup.policy": "delete", "retention.ms": "-1", "retention.bytes": "-1"}
}

// raiseEpoch adds epochMargin to an epoch. If damage has made the epoch huge, it adds only 1, to
// avoid an overflow.
func raiseEpoch(epoch int32) int32 {
	if int64(epoch) > math.MaxInt32-100*epochMargin {
		return min(epoch, math.MaxInt32-1) + 1
	}
	return epoch + epochMargin
}

// withReplicas returns a partition whose replicas include every node that has its files. A
// broker that is not a replica would assume a reassignment, and delete its copy.
func (r *reconciler) withReplicas(p metadata.Partition, index int, holders []nodeReplica, replicationFactor int) metadata.Partition {
	var replicas []int32
	for _, holder := range holders {
		replicas = append(replicas, holder.node)
	}
	if len(p.Replicas) > 0 {
		if !slices.ContainsFunc(replicas, func(id int32) bool { return !slices.Contains(p.Replicas, id) }) {
			return p
		}
		replicationFactor = len(p.Replicas) - len(p.Removing())
	}
	slices.Sort(replicas)
	// Beginning at another broker for each partition spreads the leaders.
	replicas = rotated(replicas, index)
	for _, id := range slices.Concat(p.Replicas, rotated(r.surviving, index), r.brokers) {
		if len(replicas) < replicationFactor && !slices.Contains(replicas, id) {
			replicas = append(replicas, id)
		}
	}
	return p.WithReplicas(replicas)
}

func rotated(ids []int32, by int) []int32 {
	if len(ids) == 0 {
		return nil
	}
	return slices.Concat(ids[by%len(ids):], ids[:by%len(ids)])
}

func (r *reconciler) survivorsOf(ids []int32) []int32 {
	return slices.DeleteFunc(slices.Clone(ids), func(id int32) bool { return !slices.Contains(r.surviving, id) })
}

// mostComplete returns the nodes whose replicas have every committed record that any replica has.
// As in Raft, those are the longest logs among the ones that end in the latest epoch.
func mostComplete(holders []nodeReplica) (ids []int32) {
	if len(holders) == 0 {
		return nil
	}
	// A log that retention has emptied has no epoch, but everything below its start offset was committed.
	committed := slices.MaxFunc(holders, func(a, b nodeReplica) int { return cmp.Compare(a.StartOffset, b.StartOffset) }).StartOffset
	// Among equally long replicas, an intact one beats a damaged one.
	rankOfDamage := map[bool]int{true: 0, false: 1}
	compare := func(a, b nodeReplica) int {
		return cmp.Or(cmp.Compare(min(a.EndOffset, committed), min(b.EndOffset, committed)),
			cmp.Compare(a.LeaderEpoch, b.LeaderEpoch), cmp.Compare(a.EndOffset, b.EndOffset), cmp.Compare(rankOfDamage[a.Damaged], rankOfDamage[b.Damaged]))
	}
	top := slices.MaxFunc(holders, compare)
	for _, holder := range holders {
		if compare(holder, top) == 0 {
			ids = append(ids, holder.node)
		}
	}
	slices.Sort(ids)
	return ids
}
