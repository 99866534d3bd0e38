package metadata

import (
	"errors"
	"maps"
	"slices"

	"google.golang.org/protobuf/proto"

	"github.com/minnow/minnow/metadata/internal/record"
	"github.com/minnow/minnow/protocol"
)

// encode gives equal messages equal bytes, whatever the order of their maps.
func encode(message proto.Message) ([]byte, error) {
	return proto.MarshalOptions{Deterministic: true}.Marshal(message)
}

func snapshotRecords(image *Image) []*record.Record {
	records := []*record.Record{
		formatRecord(image.formatLevel),
		clusterRecord(image.clusterID, image.secret),
		featuresRecord(image.features, image.featuresEpoch),
		producerIDsRecord(image.nextProducerID),
	}
	// Brokers come before topics, or registering them would raise leader epochs.
	for _, broker := range image.brokers {
		records = append(records, brokerRecord(broker))
	}
	for _, id := range slices.Sorted(maps.Keys(image.brokerConfigs)) {
		records = append(records, brokerConfigsRecord(id, image.brokerConfigs[id]))
	}
	for id := range image.ConfiguredGroups() {
		records = append(records, groupConfigsRecord(id, image.GroupConfigs(id)))
	}
	records = append(records, image.scramRecords()...)
	for entity, rates := range image.quotas.All() {
		records = append(records, quotaRecord(entity, rates))
	}
	for binding := range image.acls.All() {
		records = append(records, aclRecord(binding, false))
	}
	for topic := range image.Topics() {
		records = append(records, topicRecord(topic))
	}
	return records
}

func encodeSnapshot(image *Image) ([]byte, error) {
	snapshot := &record.Snapshot{Offset: image.offset, Records: snapshotRecords(image)}
	for _, id := range image.deletions.oldestFirst() {
		snapshot.DeletedTopicIds = append(snapshot.DeletedTopicIds, id[:]...)
	}
	return encode(snapshot)
}

func decodeSnapshot(encoded []byte) (*Image, error) {
	const what = "the metadata snapshot"
	var snapshot record.Snapshot
	if err := proto.Unmarshal(encoded, &snapshot); err != nil {
		return nil, unusable(what, err)
	}
	d := newDraft(emptyImage())
	for _, r := range snapshot.GetRecords() {
		if err := d.apply(r); err != nil {
			return nil, unusable(what, err)
		}
	}
	for id := range slices.Chunk(snapshot.GetDeletedTopicIds(), topicIDBytes) {
		if len(id) != topicIDBytes {
			return nil, unusable(what, errors.New("a deleted topic's id is cut short"))
		}
		d.image.deletions = d.image.deletions.with(protocol.TopicID(id))
	}
	d.image.offset = snapshot.GetOffset()
	image, _ := d.finish()
	return image, nil
}
