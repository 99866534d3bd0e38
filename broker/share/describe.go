package share

import (
	"context"
	"sync"

	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/minnow/minnow/broker/share/store"
	"github.com/minnow/minnow/metadata"
	"github.com/minnow/minnow/protocol"
	"github.com/minnow/minnow/protocol/errcode"
)

const (
	// latestTimestamp asks ListOffsets for the high watermark.
	latestTimestamp = -1
	// unknownLag is the lag of a partition that the group has never fetched from.
	unknownLag = -1
)

// DescribeOffsets answers DescribeShareGroupOffsets. A group that is named twice is described once.
func (s *Service) DescribeOffsets(ctx context.Context, request *kmsg.DescribeShareGroupOffsetsRequest) kmsg.Response {
	response, seen := &kmsg.DescribeShareGroupOffsetsResponse{}, make(map[string]bool)
	for _, requested := range request.Groups {
		if seen[requested.GroupID] {
			continue
		}
		seen[requested.GroupID] = true
		topics, err := s.describe(ctx, requested)
		response.Groups = append(response.Groups, kmsg.DescribeShareGroupOffsetsResponseGroup{
			GroupID: requested.GroupID, Topics: topics, ErrorCode: errcode.Of(err), ErrorMessage: errcode.MessageOf(err),
		})
	}
	return response
}

func (s *Service) describe(
	ctx context.Context, requested kmsg.DescribeShareGroupOffsetsRequestGroup,
) (topics []kmsg.DescribeShareGroupOffsetsResponseGroupTopic, err error) {
	if requested.GroupID == "" {
		return nil, errcode.New(errcode.UnknownServerError, "the group id is empty")
	}
	entries, err := s.list(ctx, requested.GroupID)
	if err != nil {
		return nil, err
	}
	image := s.Image()
	if requested.Topics == nil {
		requested.Topics = topicsOf(image, entries)
	}
	started := make(map[protocol.TopicIDPartition]*store.Entry)
	for _, e := range entries {
		if e.Start != store.NoOffset {
			started[e.TopicIDPartition] = e
		}
	}
	ends := s.highWatermarks(ctx, image, started)
	for _, wanted := range requested.Topics {
		topic := kmsg.DescribeShareGroupOffsetsResponseGroupTopic{Topic: wanted.Topic, TopicID: idOf(image.Topic(wanted.Topic))}
		for _, index := range wanted.Partitions {
			id := protocol.TopicIDPartition{TopicID: topic.TopicID, Partition: index}
			result := kmsg.DescribeShareGroupOffsetsResponseGroupTopicPartition{Partition: index, StartOffset: store.NoOffset, Lag: unknownLag}
			if e := started[id]; e != nil && e.Err == nil {
				result.StartOffset, result.LeaderEpoch, result.Lag = e.Start, e.LeaderEpoch, ends[id]-e.Start-int64(e.Done)
			} else if e != nil {
				result.ErrorCode = errcode.Of(e.Err)
			}
			topic.Partitions = append(topic.Partitions, result)
		}
		topics = append(topics, topic)
	}
	return topics, nil
}

// topicsOf groups sorted entries by topic name, leaving out deleted topics.
func topicsOf(image *metadata.Image, entries []*store.Entry) (topics []kmsg.DescribeShareGroupOffsetsRequestGroupTopic) {
	for _, e := range entries {
		topic := image.TopicByID(e.TopicID)
		if topic == nil {
			continue
		}
		if n := len(topics); n == 0 || topics[n-1].Topic != topic.Name {
			topics = append(topics, kmsg.DescribeShareGroupOffsetsRequestGroupTopic{Topic: topic.Name})
		}
		topics[len(topics)-1].Partitions = append(topics[len(topics)-1].Partitions, e.Partition)
	}
	return topics
}

// highWatermarks gets the partitions' high watermarks from their leaders. It sets Err in each
// entry for which it gets none.
func (s *Service) highWatermarks(ctx context.Context, image *metadata.Image, entries map[protocol.TopicIDPartition]*store.Entry) map[protocol.TopicIDPartition]int64 {
	ends, requests := make(map[protocol.TopicIDPartition]int64), make(map[int32]*kmsg.ListOffsetsRequest)
	for id, e := range entries {
		source, _, err := s.leaderOf(id)
		e.Err = err
		if err == nil {
			ends[id] = source.Log().Offsets().HighWatermark
			continue
		}
		topic := image.TopicByID(id.TopicID)
		if !topic.HasPartition(id.Partition) || topic.Partitions[id.Partition].Leader == s.NodeID {
			continue
		}
		leader := topic.Partitions[id.Partition].Leader
		if requests[leader] == nil {
			requests[leader] = &kmsg.ListOffsetsRequest{Version: 7, ReplicaID: -1}
		}
		requests[leader].Topics = append(requests[leader].Topics, kmsg.ListOffsetsRequestTopic{
			Topic: topic.Name, Partitions: []kmsg.ListOffsetsRequestTopicPartition{{Partition: id.Partition, CurrentLeaderEpoch: -1, Timestamp: latestTimestamp}},
		})
	}

	for _, topic := range s.listOffsets(ctx, requests) {
		for _, p := range topic.Partitions {
			if id, _ := partitionOf(image.Topic(topic.Topic), p.Partition); entries[id] != nil && p.ErrorCode == errcode.None {
				ends[id], entries[id].Err = p.Offset, nil
			}
		}
	}
	return ends
}

// listOffsets sends each broker its request, and returns the answers that come in time.
func (s *Service) listOffsets(ctx context.Context, requests map[int32]*kmsg.ListOffsetsRequest) (topics []kmsg.ListOffsetsResponseTopic) {
	ctx, cancel := context.WithTimeout(ctx, s.client.Timeout)
	defer cancel()
	var asking sync.WaitGroup
	var mu sync.Mutex
	for leader, request := range requests {
		asking.Go(func() {
			reply, _ := s.Peers.Do(ctx, leader, request)
			if response, ok := reply.(*kmsg.ListOffsetsResponse); ok {
				mu.Lock()
				defer mu.Unlock()
				topics = append(topics, response.Topics...)
			}
		})
	}
	asking.Wait()
	return topics
}
