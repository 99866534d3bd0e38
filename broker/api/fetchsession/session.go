// Package fetchsession implements incremental fetch sessions (KIP-227), as Kafka's FetchSession
// and FetchSessionCache do. A session remembers the partitions of one consumer or follower, and the
// offsets that it was last sent. A request then names only the partitions whose position changed,
// and a response only those with new records, new offsets or an error.
//
// The number of sessions and of their partitions is limited. A client that gets no session goes on
// with full fetches.
//
// A Cache is safe for concurrent use. Lock order: a session, then the Cache.
package fetchsession

import (
	"container/list"
	"slices"
	"sync"
	"time"

	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/minnow/minnow/broker/replica"
	"github.com/minnow/minnow/protocol"
)

// Key is a partition as a Fetch names it: by topic name before version 13, and then by id (KIP-516).
type Key struct {
	Topic     string
	TopicID   protocol.TopicID
	Partition int32
}

// Position is what a client wants from one partition.
type Position struct {
	Key
	// LastTopicName is the name that the topic had when the session last found it.
	LastTopicName string

	Offset, LogStart              int64
	MaxBytes                      int32
	LeaderEpoch, LastFetchedEpoch int32
	// Sent is what the session's last response said about the partition.
	Sent Offsets
}

// Offsets is the state of a partition that a response reports.
type Offsets struct {
	// IsKnown is false before the first response, and after an error.
	IsKnown                             bool
	HighWatermark, LastStable, LogStart int64
	// Forwarded is the uplink's progress, which only followers are sent.
	Forwarded string
}

// Result is what a fetch found in one partition.
type Result struct {
	Key
	// TopicName is empty if the topic does not exist.
	TopicName  string
	Offsets    Offsets
	HasRecords bool
	// MustSend is set for an error, a diverging epoch or a preferred read replica.
	MustSend bool
}

type session struct {
	id         int32
	usesIDs    bool
	isFollower bool

	// The Cache's lock guards these. size is the number of partitions that the Cache counts.
	lastUsed time.Time
	lruEntry *list.Element
	size     int

	mu        sync.Mutex
	nextEpoch int32
	// order holds each *Position. A partition that returns records moves to the back, so that the
	// size limit of a response starves none of them.
	order      list.List
	partitions map[Key]*list.Element
}

func positionOf(topic *kmsg.FetchRequestTopic, wanted *kmsg.FetchRequestTopicPartition) Position {
	return Position{
		Key:    Key{topic.Topic, topic.TopicID, wanted.Partition},
		Offset: wanted.FetchOffset, LogStart: wanted.LogStartOffset, MaxBytes: wanted.PartitionMaxBytes,
		LeaderEpoch: max(wanted.CurrentLeaderEpoch, replica.AnyEpoch), LastFetchedEpoch: wanted.LastFetchedEpoch,
	}
}

// PositionsOf appends the partitions of a request without a session to the empty slice positions.
// As in a session, a repeated partition has the place of its first entry and the values of its last.
func PositionsOf(request *kmsg.FetchRequest, positions []Position) []Position {
	places := make(map[Key]int)
	for i := range request.Topics {
		topic := &request.Topics[i]
		for j := range topic.Partitions {
			position := positionOf(topic, &topic.Partitions[j])
			if place, isRepeated := places[position.Key]; isRepeated {
				positions[place] = position
			} else {
				places[position.Key] = len(positions)
				positions = append(positions, position)
			}
		}
	}
	return positions
}

// update applies the changes in a request, and appends all of the session's partitions to positions.
func (s *session) update(request *kmsg.FetchRequest, positions []Position) []Position {
	isNew := s.partitions == nil
	if isNew {
		s.partitions = make(map[Key]*list.Element)
	}
	for _, topic := range request.Topics {
		for _, partition := range topic.Partitions {
			wanted := positionOf(&topic, &partition)
			if s.partitions[wanted.Key] == nil {
				s.partitions[wanted.Key] = s.order.PushBack(new(Position))
			}
			position := s.partitions[wanted.Key].Value.(*Position)
			wanted.Sent, wanted.LastTopicName = position.Sent, position.LastTopicName
			*position = wanted
		}
	}
	for _, topic := range request.ForgottenTopics {
		for _, index := range topic.Partitions {
			key := Key{topic.Topic, topic.TopicID, index}
			if element := s.partitions[key]; element != nil && !isNew {
				s.order.Remove(element)
				delete(s.partitions, key)
			}
		}
	}
	positions = slices.Grow(positions, s.order.Len())
	for element := s.order.Front(); element != nil; element = element.Next() {
		positions = append(positions, *element.Value.(*Position))
	}
	return positions
}

// record stores a partition's result, and reports whether an incremental response must include it.
func (s *session) record(result Result, isIncremental bool) bool {
	element := s.partitions[result.Key]
	if element == nil {
		return false // A later request of this session has removed the partition.
	}
	position := element.Value.(*Position)
	if result.TopicName != "" {
		position.LastTopicName = result.TopicName
	}
	if result.HasRecords && isIncremental {
		s.order.MoveToBack(element)
	}
	hasChanged := position.Sent != result.Offsets
	position.Sent = result.Offsets
	return hasChanged || result.HasRecords || result.MustSend
}
