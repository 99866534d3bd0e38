package api

import (
	"maps"
	"reflect"
	"slices"

	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/minnow/minnow/internal/config"
	"github.com/minnow/minnow/protocol"
)

// A frame's size alone does not bound the work that it asks for.
const (
	// maxEntries bounds the items in all the lists of a request. One may take a
	// byte on the wire, and hundreds to answer.
	maxEntries = 500_000
	// memoryPerEntry is how much of a memory limit it takes to allow one.
	memoryPerEntry = 2 << 10
	// maxMentions is how often a request may name the same thing, in the APIs
	// where each mention copies all that the broker knows of it.
	maxMentions = 16
)

// checkLimits refuses a request that would cost far more to answer than to send.
func checkLimits(request kmsg.Request, bodyBytes int, settings *config.Settings) error {
	allowed := int(min(maxEntries, settings.MemoryShare(memoryPerEntry)))
	name := kmsg.NameForKey(request.Key())
	// Each entry takes a byte at least, so everyday requests are not counted.
	if bodyBytes > allowed && countEntries(reflect.ValueOf(request).Elem()) > allowed {
		return protocol.Malformed("a %s request has more than %d entries: split it", name, allowed)
	}
	if isRepetitive(request) {
		return protocol.Malformed("a %s request names the same group, transaction or partition more than %d times", name, maxMentions)
	}
	return nil
}

// countEntries returns how many items the lists within a decoded value hold.
func countEntries(value reflect.Value) (count int) {
	switch {
	case value.Kind() == reflect.Struct:
		for _, field := range value.Fields() {
			count += countEntries(field)
		}
	case value.Kind() == reflect.Slice && value.Type().Elem().Kind() != reflect.Uint8:
		count = value.Len()
		for i := 0; i < value.Len() && count <= maxEntries; i++ {
			count += countEntries(value.Index(i))
		}
	}
	return count
}

// repeats reports whether a value occurs more than maxMentions times.
func repeats[T comparable](values []T) bool {
	if len(values) <= maxMentions {
		return false
	}
	counts := make(map[T]int)
	return slices.ContainsFunc(values, func(value T) bool {
		counts[value]++
		return counts[value] > maxMentions
	})
}

// repeatsPartition is repeats for the partitions of a list of topics.
func repeatsPartition[T any](topics []T, describe func(T) (topicKey, []int32)) bool {
	named := make(map[topicKey][]int32)
	for _, topic := range topics {
		key, partitions := describe(topic)
		named[key] = append(named[key], partitions...)
	}
	return slices.ContainsFunc(slices.Collect(maps.Values(named)), repeats)
}

func isRepetitive(request kmsg.Request) bool {
	var groups []string
	switch request := request.(type) {
	case *kmsg.DescribeGroupsRequest:
		groups = request.Groups
	case *kmsg.ConsumerGroupDescribeRequest:
		groups = request.Groups
	case *kmsg.ShareGroupDescribeRequest:
		groups = request.GroupIDs
	case *kmsg.DescribeShareGroupOffsetsRequest:
		for _, group := range request.Groups {
			groups = append(groups, group.GroupID)
		}
	case *kmsg.DescribeTransactionsRequest:
		return repeats(request.TransactionalIDs)
	case *kmsg.DescribeProducersRequest:
		return repeatsPartition(request.Topics, func(topic kmsg.DescribeProducersRequestTopic) (topicKey, []int32) {
			return topicKey{name: topic.Topic}, topic.Partitions
		})
	case *kmsg.OffsetFetchRequest:
		return isRepetitiveOffsetFetch(request)
	}
	return repeats(groups)
}

func isRepetitiveOffsetFetch(request *kmsg.OffsetFetchRequest) bool {
	var groups []string
	for _, group := range request.Groups {
		if repeatsPartition(group.Topics, func(topic kmsg.OffsetFetchRequestGroupTopic) (topicKey, []int32) {
			return topicKey{name: topic.Topic, id: topic.TopicID}, topic.Partitions
		}) {
			return true
		}
		groups = append(groups, group.Group)
	}
	return repeats(groups) || repeatsPartition(request.Topics, func(topic kmsg.OffsetFetchRequestTopic) (topicKey, []int32) {
		return topicKey{name: topic.Topic}, topic.Partitions
	})
}
