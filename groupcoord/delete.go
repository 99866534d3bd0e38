package groupcoord

import (
	"cmp"
	"context"
	"maps"
	"slices"

	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/minnow/minnow/groupcoord/internal/step"
	"github.com/minnow/minnow/protocol"
	"github.com/minnow/minnow/protocol/errcode"
)

// DeleteGroups deletes empty groups with their offsets.
func (s *Service) DeleteGroups(ctx context.Context, request *kmsg.DeleteGroupsRequest) *kmsg.DeleteGroupsResponse {
	response := &kmsg.DeleteGroupsResponse{}
	indexes := make(map[string]int)
	byPartition := make(map[int32][]string)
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
			codes, err := call(ctx, s, partition, (*machine).deleteGroups, ids)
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

// deleteGroups deletes as many of the groups as fit in one batch, in order, and returns a
// code for each one that it finished. That may be none, if a group has many offsets.
func (m *machine) deleteGroups(s *step.Step, ids []string) ([]int16, error) {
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
					// Start this group in the next batch, where all of it may fit.
					s.Records = s.Records[:written]
				}
				return codes, nil
			}
			codes = append(codes, errcode.None)
		}
	}
	return codes, nil
}

// deleteOffsets is the part of an OffsetDelete request that reaches the machine.
type deleteOffsets struct {
	group  string
	topics []topicChange
}

// OffsetDelete deletes a group's offsets for topics that it no longer consumes (KIP-496).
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
	changes := s.checkTopics(topics, false)
	subscribed, err := call(ctx, s, s.partitionFor(request.Group), (*machine).deleteOffsets, deleteOffsets{request.Group, changes.accepted})
	if err != nil {
		return &kmsg.OffsetDeleteResponse{ErrorCode: codeFor(err)}
	}
	for i, inUse := range subscribed {
		if inUse {
			checkedTopics{accepted: changes.accepted[i : i+1]}.fail(errcode.GroupSubscribedToTopic)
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

// deleteOffsets returns, for each topic, whether it was skipped because the group is subscribed to it.
func (m *machine) deleteOffsets(s *step.Step, message deleteOffsets) ([]bool, error) {
	owner := m.groups[message.group]
	if owner == nil {
		return nil, &errcode.Error{Code: errcode.GroupIDNotFound}
	}
	if code := cmp.Or(owner.ValidateOffsetDelete(), m.checkKeyBytes(message.group, message.topics)); code != errcode.None {
		return nil, &errcode.Error{Code: code}
	}
	inUse := make([]bool, len(message.topics))
	for i, topic := range message.topics {
		inUse[i] = owner.IsSubscribed(topic.name)
		if inUse[i] {
			continue
		}
		for _, change := range topic.partitions {
			if key := (protocol.TopicPartition{Topic: topic.name, Partition: change.partition}); m.offsets.of(message.group)[key] != nil {
				s.Write(encodeOffsetKey(offsetKey{message.group, key}), nil)
			}
		}
	}
	return inUse, nil
}
