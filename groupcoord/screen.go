package groupcoord

import (
	"github.com/minnow/minnow/protocol/errcode"

	"github.com/minnow/minnow/protocol"
)

// topicChange is a topic of OffsetCommit, TxnOffsetCommit or OffsetDelete, which
// all have one shape and answer each partition with a code.
type topicChange struct {
	name       string
	id         protocol.TopicID
	partitions []partitionChange
}

type partitionChange struct {
	partition   int32
	offset      int64
	leaderEpoch int32
	metadata    string
	code        int16
}

// screened is a request's topics after a look at the cluster's metadata. Only
// the accepted ones reach the coordinator.
type screened struct {
	refused, accepted []topicChange
}

// screen resolves topics by name or by id, and refuses partitions that do not exist.
func (s *Service) screen(topics []topicChange, byID bool) screened {
	var result screened
	for _, topic := range topics {
		if byID {
			topic.name = s.topics.Name(topic.id)
		}
		id, count := s.topics.Lookup(topic.name)
		unknownCode := errcode.UnknownTopicOrPartition
		if !byID {
			topic.id = id
		} else if count == 0 || id != topic.id {
			count, unknownCode = 0, errcode.UnknownTopicID
		}
		known, unknown := topic, topic
		known.partitions, unknown.partitions = make([]partitionChange, 0, len(topic.partitions)), nil
		for _, change := range topic.partitions {
			if change.partition >= 0 && int(change.partition) < count {
				known.partitions = append(known.partitions, change)
			} else {
				change.code = unknownCode
				unknown.partitions = append(unknown.partitions, change)
			}
		}
		if count == 0 || len(unknown.partitions) > 0 {
			result.refused = append(result.refused, unknown)
		}
		if len(known.partitions) > 0 {
			result.accepted = append(result.accepted, known)
		}
	}
	return result
}

// fail gives every accepted partition a code that concerns the whole request.
func (r screened) fail(code int16) {
	for _, topic := range r.accepted {
		for i := range topic.partitions {
			topic.partitions[i].code = code
		}
	}
}

// merged returns all partitions in Kafka's order: the refused ones come first,
// and the others join the entry of their topic.
func (r screened) merged() []topicChange {
	if len(r.refused) == 0 {
		return r.accepted
	}
	type identity struct {
		name string
		id   protocol.TopicID
	}
	var merged []topicChange
	indexes := make(map[identity]int)
	for _, topics := range [][]topicChange{r.refused, r.accepted} {
		for _, topic := range topics {
			if index, seen := indexes[identity{topic.name, topic.id}]; seen {
				merged[index].partitions = append(merged[index].partitions, topic.partitions...)
			} else {
				indexes[identity{topic.name, topic.id}] = len(merged)
				merged = append(merged, topic)
			}
		}
	}
	return merged
}
