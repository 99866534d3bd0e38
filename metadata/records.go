package metadata

import (
	"errors"
	"maps"
	"slices"

	"github.com/minnow/minnow/metadata/internal/record"
	"github.com/minnow/minnow/protocol"
)

// LatestFormatLevel is the newest version of record.proto that this release supports.
const LatestFormatLevel = 2

// VerifiedReplicasLevel is the format level from which partitions record their
// unverified replicas and their last unclean election.
const VerifiedReplicasLevel = 2

// SchemaRegistryLevel is the format level from which every node knows SchemasTopic and the topic
// configs for schema validation.
const SchemaRegistryLevel = 2

// FormatRecord sets the format level.
func FormatRecord(level uint32) *record.Record {
	return &record.Record{Kind: &record.Record_FormatRaised{FormatRaised: &record.FormatRaised{Level: level}}}
}

// ClusterRecord sets the cluster's id and secret. A log has only one.
func ClusterRecord(id string, secret [16]byte) *record.Record {
	return &record.Record{Kind: &record.Record_ClusterFounded{ClusterFounded: &record.ClusterFounded{ClusterId: id, Secret: secret[:]}}}
}

// FeaturesRecord replaces the finalized feature levels.
func FeaturesRecord(levels map[string]int16, epoch int64) *record.Record {
	set := &record.FeaturesSet{Levels: make(map[string]int32), Epoch: epoch}
	for name, level := range levels {
		if level > 0 {
			set.Levels[name] = int32(level)
		}
	}
	return &record.Record{Kind: &record.Record_FeaturesSet{FeaturesSet: set}}
}

// BrokerRecord registers a broker, replacing any earlier registration of its id.
func BrokerRecord(broker *Broker) *record.Record {
	registered := &record.BrokerRegistered{
		Id: broker.ID, Epoch: broker.Epoch, DirectoryId: broker.DirectoryID[:], Rack: broker.Rack,
		Fenced: broker.Fenced, ShuttingDown: broker.ShuttingDown, Nonce: broker.Nonce,
	}
	for _, endpoint := range broker.Endpoints {
		registered.Endpoints = append(registered.Endpoints,
			&record.Endpoint{Listener: endpoint.Listener, Host: endpoint.Host, Port: endpoint.Port})
	}
	return &record.Record{Kind: &record.Record_BrokerRegistered{BrokerRegistered: registered}}
}

// DecodeBroker reverses BrokerRecord.
func DecodeBroker(registered *record.BrokerRegistered) *Broker {
	broker := &Broker{
		ID: registered.GetId(), Epoch: registered.GetEpoch(), Rack: registered.GetRack(),
		Fenced: registered.GetFenced(), ShuttingDown: registered.GetShuttingDown(), Nonce: registered.GetNonce(),
	}
	copy(broker.DirectoryID[:], registered.GetDirectoryId())
	for _, endpoint := range registered.GetEndpoints() {
		broker.Endpoints = append(broker.Endpoints,
			Endpoint{Listener: endpoint.GetListener(), Host: endpoint.GetHost(), Port: endpoint.GetPort()})
	}
	return broker
}

// BrokerStateRecord sets whether a registered broker is fenced or shutting down.
func BrokerStateRecord(broker *Broker) *record.Record {
	set := &record.BrokerStateSet{Id: broker.ID, Fenced: broker.Fenced, ShuttingDown: broker.ShuttingDown}
	return &record.Record{Kind: &record.Record_BrokerStateSet{BrokerStateSet: set}}
}

// UnregistrationRecord removes a broker's registration.
func UnregistrationRecord(id int32) *record.Record {
	return &record.Record{Kind: &record.Record_BrokerUnregistered{BrokerUnregistered: &record.BrokerUnregistered{Id: id}}}
}

// BrokerConfigsRecord replaces all the dynamic configs of a broker, or the ClusterWide ones.
func BrokerConfigsRecord(id int32, configs map[string]string) *record.Record {
	set := &record.BrokerConfigsSet{Id: id, Configs: encodeConfigs(configs)}
	return &record.Record{Kind: &record.Record_BrokerConfigsSet{BrokerConfigsSet: set}}
}

// TopicRecord creates a topic.
func TopicRecord(topic *Topic) *record.Record {
	created := &record.TopicCreated{
		Id: topic.ID[:], Name: topic.Name, Configs: encodeConfigs(topic.Configs), Partitions: encodeRuns(topic.Partitions),
		RequestedReplicas: int32(topic.RequestedReplicas),
	}
	return &record.Record{Kind: &record.Record_TopicCreated{TopicCreated: created}}
}

// TopicConfigsRecord replaces all the overrides of a topic.
func TopicConfigsRecord(id protocol.TopicID, configs map[string]string) *record.Record {
	set := &record.TopicConfigsSet{Id: id[:], Configs: encodeConfigs(configs)}
	return &record.Record{Kind: &record.Record_TopicConfigsSet{TopicConfigsSet: set}}
}

// DeletionRecord deletes a topic.
func DeletionRecord(id protocol.TopicID) *record.Record {
	return &record.Record{Kind: &record.Record_TopicDeleted{TopicDeleted: &record.TopicDeleted{Id: id[:]}}}
}

// AddedPartitionsRecord appends partitions to a topic.
func AddedPartitionsRecord(topicID protocol.TopicID, partitions []Partition) *record.Record {
	added := &record.PartitionsAdded{TopicId: topicID[:], Partitions: encodeRuns(partitions)}
	return &record.Record{Kind: &record.Record_PartitionsAdded{PartitionsAdded: added}}
}

// ChangedPartitionsRecord replaces the state of some partitions of a topic.
func ChangedPartitionsRecord(topicID protocol.TopicID, partitions map[int32]Partition) *record.Record {
	changed := &record.PartitionsChanged{TopicId: topicID[:], Partitions: make(map[int32]*record.Partition)}
	for index, partition := range partitions {
		changed.Partitions[index] = encodePartition(partition)
	}
	return &record.Record{Kind: &record.Record_PartitionsChanged{PartitionsChanged: changed}}
}

// ProducerIDsRecord reserves every producer id below next.
func ProducerIDsRecord(next int64) *record.Record {
	reserved := &record.ProducerIDsReserved{Next: next}
	return &record.Record{Kind: &record.Record_ProducerIdsReserved{ProducerIdsReserved: reserved}}
}

func encodeConfigs(configs map[string]string) []*record.Config {
	var encoded []*record.Config
	for _, name := range slices.Sorted(maps.Keys(configs)) {
		encoded = append(encoded, &record.Config{Name: []byte(name), Value: []byte(configs[name])})
	}
	return encoded
}

func decodeConfigs(encoded []*record.Config) map[string]string {
	if len(encoded) == 0 {
		return nil
	}
	configs := make(map[string]string, len(encoded))
	for _, config := range encoded {
		configs[string(config.GetName())] = string(config.GetValue())
	}
	return configs
}

func encodePartition(p Partition) *record.Partition {
	return &record.Partition{
		Leader: p.Leader, LeaderEpoch: p.LeaderEpoch, PartitionEpoch: p.PartitionEpoch, Replicas: p.Replicas, Isr: p.ISR,
		Eligible: p.Eligible(), LastKnownEligible: p.LastKnownEligible(), Adding: p.Adding(), Removing: p.Removing(),
		Unverified: p.Unverified(), UncleanEpoch: p.UncleanEpoch(),
	}
}

func decodePartition(encoded *record.Partition) Partition {
	p := Partition{
		Leader: encoded.GetLeader(), LeaderEpoch: encoded.GetLeaderEpoch(), PartitionEpoch: encoded.GetPartitionEpoch(),
		Replicas: slices.Clip(encoded.GetReplicas()), ISR: slices.Clip(encoded.GetIsr()),
	}
	if slices.Equal(p.ISR, p.Replicas) {
		p.ISR = p.Replicas
	}
	return p.withExtras(partitionExtras{
		eligible: encoded.GetEligible(), lastKnown: encoded.GetLastKnownEligible(), unverified: encoded.GetUnverified(),
		adding: encoded.GetAdding(), removing: encoded.GetRemoving(), uncleanEpoch: encoded.GetUncleanEpoch(),
	})
}

// encodeRuns run-length encodes partitions, because neighbours often have the same state.
func encodeRuns(partitions []Partition) []*record.PartitionRun {
	var runs []*record.PartitionRun
	for index, partition := range partitions {
		if index == 0 || !partition.Equal(partitions[index-1]) {
			runs = append(runs, &record.PartitionRun{State: encodePartition(partition)})
		}
		runs[len(runs)-1].Count++
	}
	return runs
}

// decodeRuns returns a new slice with the existing partitions followed by the decoded ones.
func decodeRuns(existing []Partition, runs []*record.PartitionRun) ([]Partition, error) {
	var added uint64
	for _, run := range runs {
		added += uint64(run.GetCount())
	}
	if added == 0 || added > MaxClusterPartitions {
		return nil, errors.New("its number of partitions is out of range")
	}
	partitions := append(make([]Partition, 0, len(existing)+int(added)), existing...)
	for _, run := range runs {
		partition := decodePartition(run.GetState())
		for range run.GetCount() {
			partitions = append(partitions, partition)
		}
	}
	return partitions, nil
}

// GroupConfigsRecord replaces all the overrides of a group.
func GroupConfigsRecord(id string, configs map[string]string) *record.Record {
	set := &record.GroupConfigsSet{Id: []byte(id), Configs: encodeConfigs(configs)}
	return &record.Record{Kind: &record.Record_GroupConfigsSet{GroupConfigsSet: set}}
}
