package metadata

import (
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

// ErrNewerFormat reports metadata that is intact, but was written in a format that this release
// does not know.
var ErrNewerFormat = errors.New("the metadata was written by a newer Minnow: run that version or a later one")

// Delta builds a new image by applying records to an existing one, like Kafka's MetadataDelta.
// It is the only place where records take effect: the controller, committed entries and
// snapshots all go through it. It copies what it changes, and shares the rest with the base
// image. After an error it must be discarded.
type Delta struct {
	image  Image
	topics *iradix.Txn[*Topic]
	names  *iradix.Txn[string]
	change Change
	// ConfigsChanged is true if a record set the configs of a topic or a broker.
	ConfigsChanged bool
	// ReplayBytes estimates the work done beyond reading the records, in bytes of snapshot that
	// take as long to load. The quorum uses it to decide when to write a snapshot.
	ReplayBytes int
}

// topicReplayBytes is what rewriting one topic adds to ReplayBytes. It is a quarter of a small
// topic's size in a snapshot, so that most broker restarts do not trigger a snapshot.
const topicReplayBytes = 12

const topicIDBytes = len(protocol.TopicID{})

// NewDelta starts a delta on top of base.
func NewDelta(base *Image) *Delta {
	return &Delta{image: *base, topics: base.topics.Txn(), names: base.names.Txn()}
}

// Finish returns the new image, and how it differs from the base.
func (d *Delta) Finish() (*Image, Change) {
	image := d.image
	image.topics, image.names = d.topics.CommitOnly(), d.names.CommitOnly()
	slices.SortFunc(d.change.Topics, protocol.TopicID.Compare)
	d.change.Topics = slices.Compact(d.change.Topics)
	return &image, d.change
}

// Apply applies one encoded record. offset must be the image's next offset.
func (d *Delta) Apply(offset int64, encoded []byte) error {
	var decoded record.Record
	err := proto.Unmarshal(encoded, &decoded)
	if err == nil && offset != d.image.offset {
		err = fmt.Errorf("expected record %d", d.image.offset)
	}
	if err == nil {
		err = d.applyRecord(&decoded)
	}
	if err != nil {
		return applyError(fmt.Sprintf("metadata record %d", offset), err)
	}
	d.image.offset++
	return nil
}

// ApplyBatch applies the records of one entry of the Raft log.
func (d *Delta) ApplyBatch(encoded []byte) error {
	var batch record.Batch
	if err := proto.Unmarshal(encoded, &batch); err != nil {
		return applyError("an entry of the metadata log", err)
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

// applyError reports stored metadata that cannot be applied as corrupt, unless it only has a
// newer format.
func applyError(what string, cause error) error {
	if errors.Is(cause, ErrNewerFormat) {
		return cause
	}
	return fmt.Errorf("%w: %s cannot be applied: %w", vfs.ErrCorrupt, what, cause)
}

func (d *Delta) applyRecord(r *record.Record) error {
	switch kind := r.GetKind().(type) {
	case *record.Record_FormatRaised:
		d.image.formatLevel = kind.FormatRaised.GetLevel()
		if d.image.formatLevel > LatestFormatLevel {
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
			return errors.New("it would reuse producer ids")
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

// registerBroker also increases the epochs of every partition that the broker leads. That keeps
// a restart to one small record, however many partitions there are.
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

// editPartitions calls edit on a copy of every partition, and stores the copies for which edit
// returns true.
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

// editTopic is editPartitions for one topic. It returns the same topic if nothing changed.
func editTopic(topic *Topic, edit func(*Topic, *Partition) bool) *Topic {
	next := topic
	var partition Partition
	for index := range topic.Partitions {
		partition = topic.Partitions[index]
		if !edit(topic, &partition) {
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

// clearEligible clears a partition's eligible leader replicas when min.insync.replicas changes,
// because the leader may then commit records that they lack (KIP-966). A partition that accepts no
// writes commits nothing, so it keeps them.
func clearEligible(_ *Topic, partition *Partition) bool {
	if !partition.AcceptsWrites() || len(partition.Eligible()) == 0 {
		return false
	}
	*partition = partition.WithEligible(nil, nil)
	return true
}

func (d *Delta) setBrokerConfigs(set *record.BrokerConfigsSet) {
	configs := make(map[int32]map[string]string)
	maps.Copy(configs, d.image.brokerConfigs)
	configs[set.GetId()] = decodeConfigs(set.GetConfigs())
	if configs[set.GetId()] == nil {
		delete(configs, set.GetId())
	}
	if configs[ClusterWide][MinISRConfig] != d.image.brokerConfigs[ClusterWide][MinISRConfig] {
		d.editPartitions(clearEligible)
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
		topic = *editTopic(&topic, clearEligible)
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
		if !topic.HasPartition(index) {
			return fmt.Errorf("topic %q has no partition %d", topic.Name, index)
		}
		topic.Partitions[index] = decodePartition(state)
	}
	d.putTopic(&topic)
	return nil
}

// copyOfTopic returns a shallow copy: the configs and partitions are still shared with the
// image.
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

func (d *Delta) setGroupConfigs(set *record.GroupConfigsSet) {
	if configs := decodeConfigs(set.GetConfigs()); configs != nil {
		d.image.groupConfigs, _, _ = d.image.groupConfigs.Insert(set.GetId(), configs)
	} else {
		d.image.groupConfigs, _, _ = d.image.groupConfigs.Delete(set.GetId())
	}
}
