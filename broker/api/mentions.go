package api

import (
	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/minnow/minnow/internal/config"
	"github.com/minnow/minnow/protocol"
)

// checkMentions refuses a request that names one thing so often that its response would be many
// times the broker's state. Kafka answers each mention, but no client sends more than one.
func checkMentions(request kmsg.Request, mentions int, settings *config.Settings) error {
	const least, most, memoryPerMention = 2, 16, 32 << 20
	if allowed := min(max(settings.MemoryShare(memoryPerMention), least), most); int64(mentions) > allowed {
		return protocol.Malformed("a %s request names the same group, transaction or partition more than %d times", kmsg.NameForKey(request.Key()), allowed)
	}
	return nil
}

// tally counts how often each key is named.
type tally[Key comparable] struct {
	counts map[Key]int
	most   int
}

func (t *tally[Key]) add(key Key) {
	if t.counts == nil {
		t.counts = make(map[Key]int)
	}
	t.counts[key]++
	t.most = max(t.most, t.counts[key])
}

func mostFrequent(names []string) int {
	var named tally[string]
	for _, name := range names {
		named.add(name)
	}
	return named.most
}

func groupMentions(request *kmsg.DescribeGroupsRequest) int { return mostFrequent(request.Groups) }

func consumerGroupMentions(request *kmsg.ConsumerGroupDescribeRequest) int {
	return mostFrequent(request.Groups)
}

func shareGroupMentions(request *kmsg.ShareGroupDescribeRequest) int {
	return mostFrequent(request.GroupIDs)
}

func transactionMentions(request *kmsg.DescribeTransactionsRequest) int {
	return mostFrequent(request.TransactionalIDs)
}

func shareOffsetMentions(request *kmsg.DescribeShareGroupOffsetsRequest) int {
	var groups tally[string]
	for _, group := range request.Groups {
		groups.add(group.GroupID)
	}
	return groups.most
}

func producerMentions(request *kmsg.DescribeProducersRequest) int {
	var partitions tally[fetchKey]
	for _, topic := range request.Topics {
		for _, index := range topic.Partitions {
			partitions.add(fetchKey{topicKey{name: topic.Topic}, index})
		}
	}
	return partitions.most
}

func offsetMentions(request *kmsg.OffsetFetchRequest) int {
	type offsetKey struct {
		group string
		fetchKey
	}
	var groups tally[string]
	var offsets tally[offsetKey]
	for _, topic := range request.Topics {
		for _, index := range topic.Partitions {
			offsets.add(offsetKey{request.Group, fetchKey{topicKey{name: topic.Topic}, index}})
		}
	}
	for _, group := range request.Groups {
		groups.add(group.Group)
		for _, topic := range group.Topics {
			for _, index := range topic.Partitions {
				offsets.add(offsetKey{group.Group, fetchKey{topicKey{name: topic.Topic, id: topic.TopicID}, index}})
			}
		}
	}
	return max(groups.most, offsets.most)
}
