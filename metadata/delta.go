package metadata

import (
	"bytes"
	"errors"
	"fmt"
	"maps"
	"slices"

	iradix "github.com/hashicorp/go-immutable-radix/v2"
	"google.golang.org/protobuf/proto"

	"github.com/minnow/minnow/internal/platform/vfs"
	"github.com/minnow/minnow/metadata/internal/record"
	"github.com/minnow/minnow/protocol"
)

// ErrNewerFormat is not damage: the records are sound, and beyond this code.
var ErrNewerFormat = errors.New("the metadata was written by a newer Minnow: run that version or a later one")

// Delta is an image in the making, and the only place where records take
// effect: for the controller, for commits, and for snapshots. It copies what it
// changes, and shares the rest with the image that it started from. After an
// error it must be dropped.
type Delta struct {
	image  Image
	topics *iradix.Txn[*Topic]
	names  *iradix.Txn[string]
	change Change
	// ConfigsChanged says that the configs of a topic or a broker were set.
	ConfigsChanged bool
	// ReplayBytes is the work done that the size of the records does not show,
	// as quorum.Application wants it.
	ReplayBytes int
}

// topicReplayBytes is what rewriting one topic adds to ReplayBytes. It is a
// quarter of a small topic in a snapshot, so that few restarts write one.
const topicReplayBytes = 12

const topicIDBytes = len(protocol.TopicID{})

func NewDelta(base *Image) *Delta {
	return &Delta{image: *base, topics: base.topics.Txn(), names: base.names.Txn()}
}

func (d *Delta) Finish() (*Image, Change) {
	image := d.image
	image.topics, image.names = d.topics.CommitOnly(), d.names.CommitOnly()
	slices.SortFunc(d.change.Topics, func(a, b protocol.TopicID) int { return bytes.Compare(a[:], b[:]) })
	d.change.Topics = slices.Compact(d.change.Topics)
	return &image, d.change
}

// Apply takes in the record that the log has at offset.
func (d *Delta) Apply(offset int64, encoded []byte) error {
	var decoded record.Record
	err := proto.Unmarshal(encoded, &decoded)
	if err == nil && offset != d.image.offset {
		err = fmt.Errorf("record %d is due", d.image.offset)
	}
	if err == nil {
		err = d.applyRecord(&decoded)
	}
	if err != nil {
		return unusable(fmt.Sprintf("metadata record %d", offset), err)
	}
	d.image.offset++
	return nil
}

// ApplyBatch applies the records of one entry of the Raft log.
func (d *Delta) ApplyBatch(encoded []byte) error {
	var batch record.Batch
	if err := proto.Unmarshal(encoded, &batch); err != nil {
		return unusable("an entry of the metadata log", err)
	}
	for position, encodedRecord := range batch.GetRecords() {
		if err := d.Apply(batch.GetOffset()+int64(position), encodedRecord); err != nil {
			return err
		}
	}
	return nil
}

// Brokers returns the registered brokers as of the last applied record.
func (d *Delta) Brokers() []*Broker { return d.image.brokers }

// unusable classes what stored metadata could not be applied for.
func unusable(what string, cause error) error {
	if errors.Is(cause, ErrNewerFormat) {
		return cause
	}
	return fmt.Errorf("%w: %s cannot be applied: %w", vfs.ErrCorrupt, what, cause)
}

func (d *Delta) applyRecord(r *record.Record) error {
	switch kind := r.GetKind().(type) {
	case *record.Record_FormatRaised:
		if d.image.formatLevel = kind.FormatRaised.GetLevel(); d.image.formatLevel > LatestFormatLevel {
			return ErrNewerFormat
		}
	case *record.Record_ClusterFounded:
		if d.image.clusterID != "" {
			return errors.New("the cluster has an id already")
		}
		d.image.clusterID = kind.ClusterFounded.GetClusterId()
		copy(d.image.secret[:], kind.ClusterFounded.GetSecret())
	case *record.Record_FeaturesSet:
		d.setFeatures(kind.FeaturesSet)
	case *record.Record_BrokerRegistered:
		d.registerBroker(kind.BrokerRegistered)
	case *record.Record_BrokerStateSet:
		return d.setBrokerState(kind.BrokerStateSet)
	case *record.Record_BrokerUnregistered:
		d.image.brokers = slices.DeleteFunc(slices.Clone(d.image.brokers), func(b *Broker) bool { return b.ID == kind.BrokerUnregistered.GetId() })
	case *record.Record_BrokerConfigsSet:
		d.setBrokerConfigs(kind.BrokerConfigsSet)
	case *record.Record_ScramCredentialSet:
		return d.setScramCredential(kind.ScramCredentialSet)
	case *record.Record_QuotaSet:
		return d.setQuota(kind.QuotaSet)
	case *record.Record_AclSet:
		d.setACL(kind.AclSet)
	case *record.Record_GroupConfigsSet:
		d.setGroupConfigs(kind.GroupConfigsSet)
	case *record.Record_TopicCreated:
		return d.createTopic(kind.TopicCreated)
	case *record.Record_TopicConfigsSet:
		return d.setTopicConfigs(kind.TopicConfigsSet)
	case *record.Record_TopicDeleted:
		return d.deleteTopic(kind.TopicDeleted)
	case *record.Record_PartitionsAdded:
		return d.addPartitions(kind.PartitionsAdded)
	case *record.Record_PartitionsChanged:
		return d.changePartitions(kind.PartitionsChanged)
	case *record.Record_ProducerIdsReserved:
		if kind.ProducerIdsReserved.GetNext() < d.image.nextProducerID {
			return errors.New("it takes back producer ids")
		}
		d.image.nextProducerID = kind.ProducerIdsReserved.GetNext()
	default:
		return fmt.Errorf("format level %d has no record of its kind", d.image.formatLevel)
	}
	return nil
}

func (d *Delta) setFeatures(set *record.FeaturesSet) {
	d.image.features, d.image.featuresEpoch = make(map[string]int16), set.GetEpoch()
	for name, level := range set.GetLevels() {
		d.image.features[name] = int16(level)
	}
}

func (d *Delta) registerBroker(registered *record.BrokerRegistered) {
	d.putBroker(DecodeBroker(registered))
	d.editPartitions(func(_ *Topic, partition *Partition) bool {
		if partition.Leader != registered.GetId() {
			return false
		}
		partition.LeaderEpoch++
		partition.PartitionEpoch++
		return true
	})
}

func (d *Delta) setBrokerState(set *record.BrokerStateSet) error {
	known := d.image.Broker(set.GetId())
	if known == nil {
		return fmt.Errorf("broker %d is not registered", set.GetId())
	}
	broker := *known
	broker.Fenced, broker.ShuttingDown = set.GetFenced(), set.GetShuttingDown()
	d.putBroker(&broker)
	return nil
}

func (d *Delta) putBroker(broker *Broker) {
	brokers := slices.Clone(d.image.brokers)
	if position, found := d.image.findBroker(broker.ID); found {
		brokers[position] = broker
	} else {
		brokers = slices.Insert(brokers, position, broker)
	}
	d.image.brokers = slices.Clip(brokers)
}

// editPartitions offers edit a copy of every partition, and keeps those that it says it changed.
func (d *Delta) editPartitions(edit func(*Topic, *Partition) bool) {
	var edited []*Topic
	d.topics.Root().Walk(func(_ []byte, topic *Topic) bool {
		if next := editTopic(topic, edit); next != topic {
			edited = append(edited, next)
		}
		return false
	})
	for _, topic := range edited {
		d.putTopic(topic)
	}
}

func editTopic(topic *Topic, edit func(*Topic, *Partition) bool) *Topic {
	next := topic
	var partition Partition
	for index := range topic.Partitions {
		if partition = topic.Partitions[index]; !edit(topic, &partition) {
			continue
		}
		if next == topic {
			next = new(*topic)
			next.Partitions = slices.Clone(topic.Partitions)
		}
		next.Partitions[index] = partition
	}
	return next
}

// forgetEligible answers a change of the minimum ISR, after which a leader may
// commit what the eligible replicas lack. Without writes nothing is committed.
func forgetEligible(_ *Topic, partition *Partition) bool {
	if !partition.TakesWrites() || len(partition.Eligible()) == 0 {
		return false
	}
	*partition = partition.WithEligible(nil, nil)
	return true
}

func (d *Delta) setBrokerConfigs(set *record.BrokerConfigsSet) {
	configs := make(map[int32]map[string]string)
	maps.Copy(configs, d.image.brokerConfigs)
	if configs[set.GetId()] = decodeConfigs(set.GetConfigs()); configs[set.GetId()] == nil {
		delete(configs, set.GetId())
	}
	if configs[ClusterWide][MinISRConfig] != d.image.brokerConfigs[ClusterWide][MinISRConfig] {
		d.editPartitions(forgetEligible)
	}
	d.image.brokerConfigs, d.change.BrokerConfigs, d.ConfigsChanged = configs, true, true
}

func (d *Delta) createTopic(created *record.TopicCreated) error {
	_, nameTaken := d.topics.Get([]byte(created.GetName()))
	_, idTaken := d.names.Get(created.GetId())
	if nameTaken || idTaken || len(created.GetId()) != topicIDBytes {
		return fmt.Errorf("topic %q with id %x is not a new one", created.GetName(), created.GetId())
	}
	partitions, err := decodeRuns(nil, created.GetPartitions())
	if err != nil {
		return err
	}
	topic := &Topic{
		Name: created.GetName(), ID: protocol.TopicID(created.GetId()), Configs: decodeConfigs(created.GetConfigs()), Partitions: partitions,
		RequestedReplicas: int(created.GetRequestedReplicas()),
	}
	d.names.Insert(created.GetId(), topic.Name)
	d.image.partitionCount += len(partitions)
	d.putTopic(topic)
	return nil
}

func (d *Delta) setTopicConfigs(set *record.TopicConfigsSet) error {
	topic, err := d.copyOfTopic(set.GetId())
	if err != nil {
		return err
	}
	minISR := topic.Configs[MinISRConfig]
	topic.Configs, d.ConfigsChanged = decodeConfigs(set.GetConfigs()), true
	if topic.Configs[MinISRConfig] != minISR {
		topic = *editTopic(&topic, forgetEligible)
	}
	d.putTopic(&topic)
	return nil
}

func (d *Delta) deleteTopic(deleted *record.TopicDeleted) error {
	topic, err := d.copyOfTopic(deleted.GetId())
	if err != nil {
		return err
	}
	d.topics.Delete([]byte(topic.Name))
	d.names.Delete(topic.ID[:])
	d.image.partitionCount -= len(topic.Partitions)
	d.image.deletions = d.image.deletions.with(topic.ID)
	d.change.Topics = append(d.change.Topics, topic.ID)
	return nil
}

func (d *Delta) addPartitions(added *record.PartitionsAdded) error {
	topic, err := d.copyOfTopic(added.GetTopicId())
	if err != nil {
		return err
	}
	before := len(topic.Partitions)
	if topic.Partitions, err = decodeRuns(topic.Partitions, added.GetPartitions()); err != nil {
		return err
	}
	d.image.partitionCount += len(topic.Partitions) - before
	d.putTopic(&topic)
	return nil
}

func (d *Delta) changePartitions(changed *record.PartitionsChanged) error {
	topic, err := d.copyOfTopic(changed.GetTopicId())
	if err != nil {
		return err
	}
	topic.Partitions = slices.Clone(topic.Partitions)
	for index, state := range changed.GetPartitions() {
		if index < 0 || int(index) >= len(topic.Partitions) {
			return fmt.Errorf("topic %q has no partition %d", topic.Name, index)
		}
		topic.Partitions[index] = decodePartition(state)
	}
	d.putTopic(&topic)
	return nil
}

// copyOfTopic returns a copy that still shares its configs and partitions.
func (d *Delta) copyOfTopic(id []byte) (Topic, error) {
	name, found := d.names.Get(id)
	if !found {
		return Topic{}, fmt.Errorf("no topic has id %x", id)
	}
	topic, _ := d.topics.Get([]byte(name))
	return *topic, nil
}

func (d *Delta) putTopic(topic *Topic) {
	d.topics.Insert([]byte(topic.Name), topic)
	d.change.Topics = append(d.change.Topics, topic.ID)
	d.ReplayBytes += topicReplayBytes + len(topic.Partitions)/4
}
