package api

import (
	"context"
	"maps"
	"reflect"
	"slices"

	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/minnow/minnow/internal/config"
	"github.com/minnow/minnow/protocol"
	"github.com/minnow/minnow/protocol/budget"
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

// What a request and its response are taken to need, for the broker's budgets.
const (
	// maxDecodedRatio is how many times its frame a decoded request can be.
	maxDecodedRatio = 40
	// entryBytes is what an item of a request's lists takes until it has been answered.
	entryBytes = 512
	// listingBytes stands in for a response whose size is known only once it has been made.
	listingBytes = 256 << 10
)

// awaitRoomForResponse holds back the requests that can get a long response to a few bytes,
// and that change nothing if they never run. Metadata, which knows its size, waits by itself.
func awaitRoomForResponse(ctx context.Context, account *budget.Account, key int16) error {
	switch kmsg.Key(key) {
	case kmsg.DescribeTopicPartitions, kmsg.DescribeLogDirs, kmsg.DescribeProducers, kmsg.DescribeConfigs, kmsg.ListConfigResources,
		kmsg.ListGroups, kmsg.DescribeGroups, kmsg.ConsumerGroupDescribe, kmsg.ShareGroupDescribe, kmsg.OffsetFetch,
		kmsg.DescribeShareGroupOffsets, kmsg.ListTransactions, kmsg.DescribeTransactions, kmsg.ListPartitionReassignments,
		kmsg.DescribeACLs, kmsg.DescribeClientQuotas, kmsg.DescribeUserSCRAMCredentials:
		return account.Await(ctx, listingBytes)
	case kmsg.ShareFetch:
		// It takes its turn, but holds nothing while it waits for records. A client that leaves
		// ends the wait, and its acknowledgements still count.
		_ = account.Await(ctx, listingBytes)
		account.Release()
		return nil
	default:
		return nil
	}
}

// weigh returns the memory that a decoded request holds. It refuses one that would cost far
// more to answer than to send.
func weigh(request kmsg.Request, bodyBytes int, settings *config.Settings) (memoryBytes int64, err error) {
	allowed := int(min(maxEntries, settings.MemoryShare(memoryPerEntry)))
	name := kmsg.NameForKey(request.Key())
	entries := 0
	// Each entry takes a byte at least, so everyday requests are not counted.
	if bodyBytes > budget.FreeBytes/entryBytes {
		entries = countEntries(reflect.ValueOf(request).Elem())
	}
	if entries > allowed {
		return 0, protocol.Malformed("a %s request has more than %d entries: split it", name, allowed)
	}
	if isRepetitive(request) {
		return 0, protocol.Malformed("a %s request names the same group, transaction or partition more than %d times", name, maxMentions)
	}
	return int64(bodyBytes) + int64(entries)*entryBytes, nil
}

// countEntries returns how many items the lists within a decoded value hold.
func countEntries(value reflect.Value) (count int) {
	switch {
	case value.Kind() == reflect.Struct:
		for i := range value.NumField() { //nolint:modernize // Value.Fields builds a StructField for each, on every request.
			count += countEntries(value.Field(i))
		}
	case isList(value):
		if count = value.Len(); count == 0 || !hasLists(value.Index(0)) {
			break
		}
		for i := 0; i < value.Len() && count <= maxEntries; i++ {
			count += countEntries(value.Index(i))
		}
	}
	return count
}

func isList(value reflect.Value) bool {
	return value.Kind() == reflect.Slice && value.Type().Elem().Kind() != reflect.Uint8
}

// hasLists reports whether a value of this one's type could hold entries.
func hasLists(value reflect.Value) bool {
	if value.Kind() == reflect.Struct {
		for i := range value.NumField() { //nolint:modernize // Value.Fields builds a StructField for each, on every request.
			if hasLists(value.Field(i)) {
				return true
			}
		}
	}
	return isList(value)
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
