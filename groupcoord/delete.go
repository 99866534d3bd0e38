package groupcoord

import (
	"cmp"
	"context"
	"maps"
	"slices"

	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/minnow/minnow/groupcoord/internal/step"
	"github.com/minnow/minnow/internal/coord"
	"github.com/minnow/minnow/protocol"
	"github.com/minnow/minnow/protocol/errcode"
)

// deleteGroups holds distinct ids. It is answered with a code for as many of the
// first ones as one batch could finish, which may be none.
type deleteGroups []string

// DeleteGroups deletes empty groups with their offsets.
func (s *Service) DeleteGroups(ctx context.Context, request *kmsg.DeleteGroupsRequest) *kmsg.DeleteGroupsResponse {
	response := &kmsg.DeleteGroupsResponse{}
	indexes := make(map[string]int)
	byPartition := make(map[int32]deleteGroups)
	for _, id := range request.Groups {
		if _, seen := indexes[id]; !seen {
			indexes[id] = len(response.Groups)
			response.Groups = append(response.Groups, kmsg.DeleteGroupsResponseGroup{Group: id})
			partition := s.partitionFor(id)
			byPartition[partition] = append(byPartition[partition], id)
		}
	}
	for _, partition := range slices.Sorted(maps.Keys(byPartition)) {
		for ids := byPartition[partition]; len(ids) > 0; {
			codes, err := call[[]int16](ctx, s, partition, coord.Client{}, ids)
			if err != nil {
				codes = slices.Repeat([]int16{codeFor(err)}, len(ids))
			}
			for i, code := range codes {
				response.Groups[indexes[ids[i]]].ErrorCode = code
			}
			ids = ids[len(codes):]
		}
	}
	return response
}

func (m *machine) deleteGroups(s *step.Step, ids deleteGroups) []int16 {
	var codes []int16
	batch := m.newTombstones(s)
	for _, id := range ids {
		owner := m.groups[id]
		switch {
		case owner == nil:
			codes = append(codes, errcode.GroupIDNotFound)
		case !owner.IsEmpty():
			codes = append(codes, errcode.NonEmptyGroup)
		default:
			written := len(s.Records)
			if !batch.deleteOffsets(id, m.offsets.partitions(id)) || !batch.deleteGroup(owner) {
				if written > 0 {
					// With a batch of its own the group may yet go all at once.
					s.Records = s.Records[:written]
				}
				return codes
			}
			codes = append(codes, errcode.None)
		}
	}
	return codes
}

// deleteOffsets is answered with an offsetsDeleted.
type deleteOffsets struct {
	group  string
	topics []topicChange
}

type offsetsDeleted struct {
	code int16
	// inUse marks the topics that were left alone, because the group consumes them.
	inUse []bool
}

// OffsetDelete deletes a group's offsets for topics that it no longer consumes.
func (s *Service) OffsetDelete(ctx context.Context, request *kmsg.OffsetDeleteRequest) *kmsg.OffsetDeleteResponse {
	if !isValidGroupID(request.Group) {
		return &kmsg.OffsetDeleteResponse{ErrorCode: errcode.InvalidGroupID}
	}
	topics := make([]topicChange, len(request.Topics))
	for i, topic := range request.Topics {
		topics[i] = topicChange{name: topic.Topic, partitions: make([]partitionChange, len(topic.Partitions))}
		for j, p := range topic.Partitions {
			topics[i].partitions[j].partition = p.Partition
		}
	}
	changes := s.screen(topics, false)
	result, err := ask[offsetsDeleted](ctx, s, request.Group, deleteOffsets{request.Group, changes.accepted})
	if err != nil {
		result.code = codeFor(err)
	}
	if result.code != errcode.None {
		return &kmsg.OffsetDeleteResponse{ErrorCode: result.code}
	}
	for i, inUse := range result.inUse {
		if inUse {
			screened{accepted: changes.accepted[i : i+1]}.fail(errcode.GroupSubscribedToTopic)
		}
	}

	response := &kmsg.OffsetDeleteResponse{}
	for _, topic := range changes.merged() {
		partitions := make([]kmsg.OffsetDeleteResponseTopicPartition, len(topic.partitions))
		for i, change := range topic.partitions {
			partitions[i].Partition, partitions[i].ErrorCode = change.partition, change.code
		}
		response.Topics = append(response.Topics, kmsg.OffsetDeleteResponseTopic{Topic: topic.name, Partitions: partitions})
	}
	return response
}

func (m *machine) deleteOffsets(s *step.Step, message deleteOffsets) offsetsDeleted {
	owner := m.groups[message.group]
	if owner == nil {
		return offsetsDeleted{code: errcode.GroupIDNotFound}
	}
	if code := cmp.Or(owner.AdmitOffsetDelete(), m.checkKeyBytes(message.group, message.topics)); code != errcode.None {
		return offsetsDeleted{code: code}
	}
	inUse := make([]bool, len(message.topics))
	for i, topic := range message.topics {
		if inUse[i] = owner.IsSubscribed(topic.name); inUse[i] {
			continue
		}
		for _, change := range topic.partitions {
			if key := (protocol.TopicPartition{topic.name, change.partition}); m.offsets.of(message.group)[key] != nil {
				s.Write(encodeOffsetKey(offsetKey{message.group, key}), nil)
			}
		}
	}
	return offsetsDeleted{inUse: inUse}
}
