package consumer

import (
	"encoding/binary"
	"slices"

	"github.com/twmb/franz-go/pkg/kbin"
	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/minnow/minnow/groupcoord/internal/assign"
	"github.com/minnow/minnow/protocol"
)

// Classic consumers embed their subscription and their assignment as bytes in JoinGroup and
// SyncGroup. Each version of that format only adds fields, so a version above
// newestEmbeddedVersion is treated as that version.
const (
	protocolType          = "consumer"
	newestEmbeddedVersion = 3
)

func decodeSubscription(metadata []byte) (decoded kmsg.ConsumerMemberMetadata, ok bool) {
	r := kbin.Reader{Src: metadata}
	decoded.Version = r.Int16()
	for range r.ArrayLen() {
		decoded.Topics = append(decoded.Topics, r.String())
	}
	r.NullableBytes() // The data of the client's own assignor.
	// Some clients send a version number and then leave out that version's fields.
	if decoded.Version >= 1 && len(r.Src) > 0 {
		for range r.ArrayLen() {
			owned := kmsg.ConsumerMemberMetadataOwnedPartition{Topic: r.String()}
			for range r.ArrayLen() {
				owned.Partitions = append(owned.Partitions, r.Int32())
			}
			decoded.OwnedPartitions = append(decoded.OwnedPartitions, owned)
		}
	}
	if decoded.Version >= 3 && len(r.Src) > 0 {
		decoded.Generation, decoded.Rack = r.Int32(), r.NullableString()
	}
	return decoded, r.Ok() && decoded.Version >= 0
}

func (g *Group) ownedBy(subscription kmsg.ConsumerMemberMetadata) assign.Set {
	var partitions []protocol.TopicIDPartition
	for _, owned := range subscription.OwnedPartitions {
		partitions = g.appendPartitions(partitions, owned.Topic, owned.Partitions)
	}
	return assign.NewSet(partitions)
}

// decodeAssignment fails if the assignment has user data from a client-side assignor, because
// the broker's assignors could not preserve it.
func (g *Group) decodeAssignment(encoded []byte) (assign.Set, bool) {
	var decoded kmsg.ConsumerMemberAssignment
	if decoded.ReadFrom(encoded) != nil || len(decoded.UserData) > 0 {
		return nil, false
	}
	var partitions []protocol.TopicIDPartition
	for _, topic := range decoded.Topics {
		partitions = g.appendPartitions(partitions, topic.Topic, topic.Partitions)
	}
	return assign.NewSet(partitions), true
}

func (g *Group) appendPartitions(partitions []protocol.TopicIDPartition, topic string, indexes []int32) []protocol.TopicIDPartition {
	id, count := g.environment.Topics.Lookup(topic)
	if count == 0 {
		return partitions
	}
	partitions = slices.Grow(partitions, len(indexes))
	for _, index := range indexes {
		partitions = append(partitions, protocol.TopicIDPartition{TopicID: id, Partition: index})
	}
	return partitions
}

// encodeAssignment writes a set in the version of a member's subscription.
func (g *Group) encodeAssignment(set assign.Set, subscription []byte) []byte {
	var encoded kmsg.ConsumerMemberAssignment
	if len(subscription) >= 2 {
		encoded.Version = int16(min(binary.BigEndian.Uint16(subscription), newestEmbeddedVersion))
	}
	for _, topic := range g.named(set).TopicPartitions {
		encoded.Topics = append(encoded.Topics, kmsg.ConsumerMemberAssignmentTopic{Topic: topic.Topic, Partitions: topic.Partitions})
	}
	return encoded.AppendTo(nil)
}
