package metadata

import (
	"errors"
	"maps"
	"slices"

	"google.golang.org/protobuf/proto"

	"github.com/minnow/minnow/metadata/internal/record"
	"github.com/minnow/minnow/protocol"
)

// snapshotRecords returns records that rebuild the image when applied to an empty one.
func snapshotRecords(image *Image) []*record.Record {
	records := []*record.Record{
		FormatRecord(image.formatLevel),
		ClusterRecord(image.clusterID, image.secret),
		FeaturesRecord(image.features, image.featuresEpoch),
		ProducerIDsRecord(image.nextProducerID),
	}
	// Brokers come before topics, or registering them would raise leader epochs.
	for _, broker := range image.brokers {
		records = append(records, BrokerRecord(broker))
	}
	for _, id := range slices.Sorted(maps.Keys(image.brokerConfigs)) {
		records = append(records, BrokerConfigsRecord(id, image.brokerConfigs[id]))
	}
	for id := range image.ConfiguredGroups() {
		records = append(records, GroupConfigsRecord(id, image.GroupConfigs(id)))
	}
	records = append(records, image.scramRecords()...)
	for entity, rates := range image.quotas.All() {
		records = append(records, QuotaRecord(entity, rates))
	}
	for binding := range image.acls.All() {
		records = append(records, ACLRecord(binding, false))
	}
	for topic := range image.Topics() {
		records = append(records, TopicRecord(topic))
	}
	return records
}

// Encode returns the image as a snapshot. The snapshot contains secrets.
func (i *Image) Encode() ([]byte, error) {
	snapshot := &record.Snapshot{Offset: i.offset, Records: snapshotRecords(i)}
	for _, id := range i.DeletedTopics() {
		snapshot.DeletedTopicIds = append(snapshot.DeletedTopicIds, id[:]...)
	}
	return record.Encode(snapshot)
}

// DecodeImage reverses Encode. Empty input gives the image of a cluster that has no records yet.
func DecodeImage(encoded []byte) (*Image, error) {
	const what = "the metadata snapshot"
	var snapshot record.Snapshot
	if err := proto.Unmarshal(encoded, &snapshot); err != nil {
		return nil, applyError(what, err)
	}
	d := NewDelta(EmptyImage())
	for _, r := range snapshot.GetRecords() {
		if err := d.applyRecord(r); err != nil {
			return nil, applyError(what, err)
		}
	}
	for id := range slices.Chunk(snapshot.GetDeletedTopicIds(), topicIDBytes) {
		if len(id) != topicIDBytes {
			return nil, applyError(what, errors.New("a deleted topic's id is cut short"))
		}
		d.image.deletions = d.image.deletions.with(protocol.TopicID(id))
	}
	d.image.offset = snapshot.GetOffset()
	image, _ := d.Finish()
	return image, nil
}
