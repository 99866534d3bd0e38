package share

import (
	"context"
	"maps"
	"slices"

	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/minnow/minnow/broker/share/store"
	"github.com/minnow/minnow/internal/coord"
	"github.com/minnow/minnow/metadata"
	"github.com/minnow/minnow/protocol"
	"github.com/minnow/minnow/protocol/errcode"
)

// Prepare initializes a group's state for the assigned partitions that have none. It is called
// on the group's coordinator before a member is sent its assignment.
func (s *Service) Prepare(ctx context.Context, group string, assigned []protocol.TopicIDPartition) error {
	entries := make([]*store.Entry, len(assigned))
	for i, id := range assigned {
		entries[i] = &store.Entry{TopicIDPartition: id, Progress: store.Progress{Start: store.NoOffset}}
	}
	return s.withGroupLock(ctx, group, func() error {
		s.client.Create(ctx, group, entries)
		return firstError(entries)
	})
}

// DeleteState removes all the state of a share group that has no members. It is called before
// the group itself is deleted, so that a new group with the same id cannot inherit the state.
func (s *Service) DeleteState(ctx context.Context, group string) error {
	return s.whileEmpty(ctx, group, false, func() error {
		entries, err := s.list(ctx, group)
		if err != nil {
			return err
		}
		s.client.Delete(ctx, group, entries)
		return firstError(entries)
	})
}

// AlterOffsets answers AlterShareGroupOffsets.
func (s *Service) AlterOffsets(ctx context.Context, request *kmsg.AlterShareGroupOffsetsRequest) kmsg.Response {
	image, entries := s.Image(), make(map[protocol.TopicIDPartition]*store.Entry)
	for _, requested := range request.Topics {
		for _, p := range requested.Partitions {
			if id, ok := partitionOf(image.Topic(requested.Topic), p.Partition); ok {
				entries[id] = &store.Entry{TopicIDPartition: id, Progress: store.Progress{Start: p.StartOffset}}
			}
		}
	}
	err := s.whileEmpty(ctx, request.GroupID, true, func() error {
		s.client.Reset(ctx, request.GroupID, slices.Collect(maps.Values(entries)))
		return nil
	})
	response := &kmsg.AlterShareGroupOffsetsResponse{ErrorCode: errcode.Of(err), ErrorMessage: errcode.MessageOf(err)}
	if err != nil {
		return response
	}
	for _, requested := range request.Topics {
		topic := image.Topic(requested.Topic)
		results := kmsg.AlterShareGroupOffsetsResponseTopic{Topic: requested.Topic, TopicID: idOf(topic)}
		for _, p := range requested.Partitions {
			var err error = errcode.New(errcode.UnknownTopicOrPartition, "there is no such topic or partition")
			if id, ok := partitionOf(topic, p.Partition); ok {
				err = entries[id].Err
			}
			results.Partitions = append(results.Partitions,
				kmsg.AlterShareGroupOffsetsResponseTopicPartition{Partition: p.Partition, ErrorCode: errcode.Of(err), ErrorMessage: errcode.MessageOf(err)})
		}
		response.Topics = append(response.Topics, results)
	}
	return response
}

// DeleteOffsets answers DeleteShareGroupOffsets.
func (s *Service) DeleteOffsets(ctx context.Context, request *kmsg.DeleteShareGroupOffsetsRequest) kmsg.Response {
	image, response := s.Image(), &kmsg.DeleteShareGroupOffsetsResponse{}
	err := s.whileEmpty(ctx, request.GroupID, false, func() error {
		entries, err := s.list(ctx, request.GroupID)
		if err != nil {
			return err
		}
		byTopic := make(map[protocol.TopicID][]*store.Entry)
		for _, e := range entries {
			byTopic[e.TopicID] = append(byTopic[e.TopicID], e)
		}
		for _, requested := range request.Topics {
			result := kmsg.DeleteShareGroupOffsetsResponseTopic{Topic: requested.Topic}
			var err error = errcode.New(errcode.UnknownTopicOrPartition, "the group has no offsets in this topic")
			if id := idOf(image.Topic(requested.Topic)); byTopic[id] != nil {
				s.client.Delete(ctx, request.GroupID, byTopic[id])
				result.TopicID, err = id, firstError(byTopic[id])
				delete(byTopic, id)
			}
			result.ErrorCode, result.ErrorMessage = errcode.Of(err), errcode.MessageOf(err)
			response.Topics = append(response.Topics, result)
		}
		return nil
	})
	response.ErrorCode, response.ErrorMessage = errcode.Of(err), errcode.MessageOf(err)
	return response
}

// whileEmpty runs change under the group's lock, if the group has no members.
func (s *Service) whileEmpty(ctx context.Context, group string, create bool, change func() error) error {
	if group == "" {
		return errcode.New(errcode.InvalidGroupID, "the group id is empty")
	}
	return s.withGroupLock(ctx, group, func() error {
		empty, err := s.Groups.CheckShareGroup(ctx, group, create)
		if err != nil {
			return err
		}
		if !empty {
			return errcode.New(errcode.NonEmptyGroup, "the group has members: stop them first")
		}
		return change()
	})
}

func (s *Service) withGroupLock(ctx context.Context, group string, work func() error) error {
	lock := s.groupLocks[coord.PartitionFor(group, len(s.groupLocks))]
	select {
	case lock <- struct{}{}:
		defer func() { <-lock }()
		return work()
	case <-ctx.Done():
		return &errcode.Error{Code: errcode.CoordinatorNotAvailable}
	}
}

// list returns a group's stored state. Unlike the client's List, it does not create the state
// topic.
func (s *Service) list(ctx context.Context, group string) ([]*store.Entry, error) {
	if s.Image().Topic(metadata.ShareStateTopic) == nil {
		return nil, nil
	}
	return s.client.List(ctx, group)
}

func firstError(entries []*store.Entry) error {
	for _, e := range entries {
		if e.Err != nil {
			return e.Err
		}
	}
	return nil
}

// partitionOf returns a partition's id, and whether it exists. topic may be nil.
func partitionOf(topic *metadata.Topic, index int32) (protocol.TopicIDPartition, bool) {
	return protocol.TopicIDPartition{TopicID: idOf(topic), Partition: index}, topic.HasPartition(index)
}

func idOf(topic *metadata.Topic) protocol.TopicID {
	if topic == nil {
		return protocol.TopicID{}
	}
	return topic.ID
}
