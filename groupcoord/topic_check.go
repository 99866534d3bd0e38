package groupcoord

import (
	"slices"

	"github.com/minnow/minnow/protocol"
	"github.com/minnow/minnow/protocol/errcode"
)

// topicChange is one topic of an OffsetCommit, TxnOffsetCommit or OffsetDelete request. All
// three have the same shape, and return a code for each partition.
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

// checkedTopics is a request's topics, split by whether their partitions exist. Only the
// accepted ones reach the machine.
type checkedTopics struct {
	refused, accepted []topicChange
}

// checkTopics resolves topics by name or by id, and refuses partitions that do not exist.
func (s *Service) checkTopics(topics []topicChange, byID bool) checkedTopics {
	var result checkedTopics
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

// fail sets the error code of every accepted partition.
func (c checkedTopics) fail(code int16) {
	for _, topic := range c.accepted {
		for i := range topic.partitions {
			topic.partitions[i].code = code
		}
	}
}

// merged returns all partitions in the order of Kafka's responses: refused partitions first,
// and then the accepted ones, with one entry for each topic.
func (c checkedTopics) merged() []topicChange {
	if len(c.refused) == 0 {
		return c.accepted
	}
	type identity struct {
		name string
		id   protocol.TopicID
	}
	var merged []topicChange
	indexes := make(map[identity]int)
	for _, topic := range slices.Concat(c.refused, c.accepted) {
		if index, seen := indexes[identity{topic.name, topic.id}]; seen {
			merged[index].partitions = append(merged[index].partitions, topic.partitions...)
		} else {
			indexes[identity{topic.name, topic.id}] = len(merged)
			merged = append(merged, topic)
		}
	}
	return merged
}
