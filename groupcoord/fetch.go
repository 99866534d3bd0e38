package groupcoord

import (
	"context"

	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/minnow/minnow/groupcoord/internal/step"
	"github.com/minnow/minnow/protocol"
	"github.com/minnow/minnow/protocol/errcode"
)

type (
	fetchedTopic     = kmsg.OffsetFetchResponseGroupTopic
	fetchedPartition = kmsg.OffsetFetchResponseGroupTopicPartition
)

// fetchOffsets is one group of an OffsetFetch request of any version.
type fetchOffsets struct {
	group string
	// memberID is nil and epoch is -1, unless the request is from a consumer group's member.
	memberID *string
	epoch    int32
	// topics is nil to ask for all.
	topics        []kmsg.OffsetFetchRequestGroupTopic
	requireStable bool
}

// OffsetFetch returns committed offsets. A coordinator that has not loaded its
// partition yet answers with an error, never with "no offset".
func (s *Service) OffsetFetch(ctx context.Context, request *kmsg.OffsetFetchRequest) *kmsg.OffsetFetchResponse {
	if request.Version < 8 {
		return s.fetchSingleGroup(ctx, request)
	}
	response := &kmsg.OffsetFetchResponse{}
	for _, group := range request.Groups {
		message := fetchOffsets{group: group.Group, memberID: group.MemberID, epoch: group.MemberEpoch, topics: group.Topics, requireStable: request.RequireStable}
		var unknown []fetchedTopic
		if request.Version >= 10 && group.Topics != nil {
			message.topics, unknown = s.resolveIDs(group.Topics)
		}
		topics, code := s.fetch(ctx, message)
		if code == errcode.None {
			topics = append(topics, unknown...)
		}
		response.Groups = append(response.Groups, kmsg.OffsetFetchResponseGroup{Group: group.Group, Topics: topics, ErrorCode: code})
	}
	return response
}

// fetchSingleGroup serves the versions below 8, which ask for only one group (KIP-709).
func (s *Service) fetchSingleGroup(ctx context.Context, request *kmsg.OffsetFetchRequest) *kmsg.OffsetFetchResponse {
	message := fetchOffsets{group: request.Group, epoch: -1, requireStable: request.RequireStable}
	if request.Topics != nil || request.Version < 2 {
		message.topics = make([]kmsg.OffsetFetchRequestGroupTopic, len(request.Topics))
		for i, topic := range request.Topics {
			message.topics[i].Topic, message.topics[i].Partitions = topic.Topic, topic.Partitions
		}
	}
	topics, code := s.fetch(ctx, message)
	if code != errcode.None && request.Version < 2 {
		// These versions have no top-level error code, so each partition carries it.
		for _, topic := range message.topics {
			topics = append(topics, refuseTopic(topic, code))
		}
	}
	response := &kmsg.OffsetFetchResponse{ErrorCode: code}
	for _, topic := range topics {
		partitions := make([]kmsg.OffsetFetchResponseTopicPartition, len(topic.Partitions))
		for i, partition := range topic.Partitions {
			partitions[i] = kmsg.OffsetFetchResponseTopicPartition(partition)
		}
		response.Topics = append(response.Topics, kmsg.OffsetFetchResponseTopic{Topic: topic.Topic, Partitions: partitions})
	}
	return response
}

func (s *Service) resolveIDs(topics []kmsg.OffsetFetchRequestGroupTopic) (known []kmsg.OffsetFetchRequestGroupTopic, unknown []fetchedTopic) {
	known = make([]kmsg.OffsetFetchRequestGroupTopic, 0, len(topics))
	for _, topic := range topics {
		topic.Topic = s.topics.Name(topic.TopicID)
		if topic.Topic == "" {
			unknown = append(unknown, refuseTopic(topic, errcode.UnknownTopicID))
		} else {
			known = append(known, topic)
		}
	}
	return known, unknown
}

func (s *Service) fetch(ctx context.Context, message fetchOffsets) ([]fetchedTopic, int16) {
	topics, err := call(ctx, s, s.partitionFor(message.group), (*machine).fetch, message)
	code := codeFor(err)
	if code == errcode.CoordinatorNotAvailable {
		// Older Java consumers do not retry a fetch on that code.
		code = errcode.NotCoordinator
	}
	return topics, code
}

func refuseTopic(topic kmsg.OffsetFetchRequestGroupTopic, code int16) fetchedTopic {
	refused := fetchedTopic{Topic: topic.Topic, TopicID: topic.TopicID}
	for _, partition := range topic.Partitions {
		refused.Partitions = append(refused.Partitions, noOffset(partition, code))
	}
	return refused
}

// noOffset returns the result for a partition without an offset. Its metadata is empty and not
// null, because some clients cannot read null.
func noOffset(partition int32, code int16) fetchedPartition {
	return fetchedPartition{Partition: partition, Offset: -1, LeaderEpoch: -1, Metadata: new(""), ErrorCode: code}
}

func (m *machine) fetch(_ *step.Step, message fetchOffsets) ([]fetchedTopic, error) {
	if owner := m.groups[message.group]; owner != nil {
		if code := owner.ValidateOffsetFetch(message.memberID, message.epoch); code != errcode.None {
			return nil, &errcode.Error{Code: code}
		}
	}
	if message.topics == nil {
		return m.fetchAll(message), nil
	}
	fetched := make([]fetchedTopic, len(message.topics))
	for i, topic := range message.topics {
		fetched[i] = fetchedTopic{Topic: topic.Topic, TopicID: topic.TopicID, Partitions: make([]fetchedPartition, len(topic.Partitions))}
		for j, partition := range topic.Partitions {
			fetched[i].Partitions[j] = m.fetchPartition(message, protocol.TopicPartition{Topic: topic.Topic, Partition: partition})
		}
	}
	return fetched, nil
}

func (m *machine) fetchAll(message fetchOffsets) []fetchedTopic {
	var fetched []fetchedTopic
	offsets := m.offsets.of(message.group)
	for _, partition := range m.offsets.partitions(message.group) {
		stored := offsets[partition]
		if !stored.hasCommitted || m.isOrphan(partition.Topic, stored.committed) {
			continue
		}
		if len(fetched) == 0 || fetched[len(fetched)-1].Topic != partition.Topic {
			id := stored.committed.topicID
			if id.IsZero() {
				id, _ = m.topics.Lookup(partition.Topic)
			}
			fetched = append(fetched, fetchedTopic{Topic: partition.Topic, TopicID: id})
		}
		last := &fetched[len(fetched)-1]
		last.Partitions = append(last.Partitions, m.fetchPartition(message, partition))
	}
	return fetched
}

func (m *machine) fetchPartition(message fetchOffsets, key protocol.TopicPartition) fetchedPartition {
	stored := m.offsets.of(message.group)[key]
	switch {
	case stored != nil && message.requireStable && m.hasPending(key.Topic, stored):
		return noOffset(key.Partition, errcode.UnstableOffsetCommit)
	case stored == nil || !stored.hasCommitted || m.isOrphan(key.Topic, stored.committed):
		return noOffset(key.Partition, errcode.None)
	}
	return fetchedPartition{
		Partition:   key.Partition,
		Offset:      stored.committed.offset,
		LeaderEpoch: stored.committed.leaderEpoch,
		Metadata:    new(stored.committed.metadata),
	}
}
