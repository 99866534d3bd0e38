package differential

import (
	"net"
	"reflect"
	"slices"
	"strconv"
	"strings"
	"sync"

	"github.com/twmb/franz-go/pkg/kmsg"
)

// The error codes that scenarios act on.
const (
	coordinatorLoadInProgress = 14
	unsupportedVersion        = 35
	concurrentTransactions    = 51
	transactionalIDNotFound   = 105
)

type versionRange struct{ oldest, newest int16 }

// side is one of the two brokers.
type side struct {
	address string
	served  map[kmsg.Key]versionRange

	// lags is true of Kafka, which answers an admin request before it has acted
	// on it. Minnow promises not to, so nothing waits for it.
	lags    bool
	marking sync.Mutex
	marker  string // a topic whose config counts the marks
	marks   int

	verifying sync.Mutex
}

func (b *side) port() int {
	_, port, _ := net.SplitHostPort(b.address)
	number, _ := strconv.Atoi(port)
	return number
}

// prepareBroker learns the broker's versions, and makes the topic that catchUp needs.
func prepareBroker(s *session) {
	s.served = map[kmsg.Key]versionRange{}
	for _, api := range s.ask(apiVersions()).(*kmsg.ApiVersionsResponse).ApiKeys {
		s.served[kmsg.Key(api.ApiKey)] = versionRange{api.MinVersion, api.MaxVersion}
	}
	s.marker = s.name("marker")
	s.ask(createTopic(s.marker, 1))
	s.awaitTopic(s.marker)
}

// loadCoordinators waits until a single node has created and loaded its internal topics.
func loadCoordinators(s *session) {
	// Consecutive last letters hash to consecutive partitions.
	for _, letter := range "abcdefghij" {
		key := s.name(string(letter))
		s.until("the group coordinator has loaded", func() bool {
			s.ask(findCoordinator(groupKey, key))
			return s.ask(fetchOffsets(key, "")).(*kmsg.OffsetFetchResponse).Groups[0].ErrorCode == 0
		})
		s.until("the transaction coordinator has loaded", func() bool {
			s.ask(findCoordinator(transactionKey, key))
			return s.transactionOf(key).ErrorCode == transactionalIDNotFound
		})
	}
	s.ask(findCoordinator(shareKey, "group:AAAAAAAAAAAAAAAAAAAAAQ:0"))
	s.awaitTopic(sharesTopic)
	s.sharer(s.name("shared"), "a", s.marker).join()
	s.catchUp()
}

// awaitEffects waits for the work that a request leaves running after its reply.
func (s *session) awaitEffects(request kmsg.Request, response kmsg.Response) {
	switch request := request.(type) {
	case *kmsg.CreateTopicsRequest, *kmsg.DeleteTopicsRequest, *kmsg.CreatePartitionsRequest,
		*kmsg.AlterConfigsRequest, *kmsg.IncrementalAlterConfigsRequest, *kmsg.AlterClientQuotasRequest:
		dryRun := reflect.ValueOf(request).Elem().FieldByName("ValidateOnly")
		if anySucceeded(response) && (!dryRun.IsValid() || !dryRun.Bool()) {
			s.catchUp()
		}
	case *kmsg.UpdateFeaturesRequest, *kmsg.CreateACLsRequest, *kmsg.DeleteACLsRequest:
		s.catchUp()
	case *kmsg.EndTxnRequest:
		s.awaitMarkers(request.TransactionalID)
	case *kmsg.InitProducerIDRequest:
		if request.TransactionalID != nil {
			s.awaitMarkers(*request.TransactionalID)
		}
	}
}

// lockTransactionalWrites keeps the transactional writes of different scenarios apart. Kafka
// verifies concurrent ones together, and then picks the error codes of all by
// the request version of one. The request must have had its edits, which may
// be what makes it transactional.
func (s *session) lockTransactionalWrites(request kmsg.Request) (done func()) {
	write, is := request.(*kmsg.ProduceRequest)
	if !s.lags || request.Key() != kmsg.TxnOffsetCommit.Int16() && (!is || write.TransactionID == nil) {
		return func() {}
	}
	s.verifying.Lock()
	return s.verifying.Unlock
}

// catchUp waits until the broker has acted on all metadata committed so far.
// Kafka shows a change to readers first, and then opens partitions and applies
// configs, all before it shows the next change. So once a mark is visible that
// was written after another was visible, all that preceded both is in force.
func (s *session) catchUp() {
	if !s.lags {
		return
	}
	const counter = "delete.retention.ms"
	for range 2 {
		mark := func() int {
			s.marking.Lock()
			defer s.marking.Unlock()
			s.marks++
			s.ask(alterTopic(s.marker, set(counter, strconv.Itoa(s.marks))))
			return s.marks
		}()
		s.until("Kafka has applied its metadata", func() bool {
			config := s.ask(describeConfigs(topicResource, s.marker, counter)).(*kmsg.DescribeConfigsResponse).Resources[0].Configs[0]
			seen, _ := strconv.Atoi(*config.Value)
			return config.Source == kmsg.ConfigSourceDynamicTopicConfig && seen >= mark
		})
	}
}

// awaitNewTopics catches up once for all the topics that a scenario has just made.
func (s *session) awaitNewTopics() {
	if s.behind {
		s.behind = false
		s.catchUp()
	}
}

// awaitTopic waits for a topic that is being created automatically.
func (s *session) awaitTopic(topic string) {
	s.until(topic+" exists", func() bool {
		return s.ask(metadata(topic)).(*kmsg.MetadataResponse).Topics[0].ErrorCode == 0
	})
}

// awaitMarkers waits until a transaction that is ending has ended.
func (s *session) awaitMarkers(transactionalID string) {
	if strings.HasSuffix(transactionalID, heldSuffix) {
		return
	}
	s.until("the markers are written", func() bool {
		return !strings.HasPrefix(s.transactionOf(transactionalID).State, "Prepare")
	})
}

func (s *session) transactionOf(transactionalID string) kmsg.DescribeTransactionsResponseTransactionState {
	return s.ask(describeTransactions(transactionalID)).(*kmsg.DescribeTransactionsResponse).TransactionStates[0]
}

// awaitGroup waits until a group is in a state, with so many members.
func (s *session) awaitGroup(group, state string, members int) {
	s.until("the group is "+state+" with "+strconv.Itoa(members)+" members", func() bool {
		described := s.ask(describeGroups(group)).(*kmsg.DescribeGroupsResponse).Groups[0]
		return described.State == state && len(described.Members) == members
	})
}

// awaitOffset waits until ListOffsets gives an offset for partition 0.
func (s *session) awaitOffset(topic string, timestamp, offset int64) {
	s.until("the offset is "+strconv.FormatInt(offset, 10), func() bool {
		return s.ask(listOffsets(topic, 0, timestamp)).(*kmsg.ListOffsetsResponse).Topics[0].Partitions[0].Offset == offset
	})
}

// awaitsProducerIDs reports whether Kafka asks for a retry because it is
// fetching a block of producer ids from its controller.
func awaitsProducerIDs(response kmsg.Response) bool {
	initialised, is := response.(*kmsg.InitProducerIDResponse)
	return is && initialised.ErrorCode == coordinatorLoadInProgress
}

func anySucceeded(response kmsg.Response) bool {
	return slices.Contains(errorCodes(response), 0)
}

// deleteTopics removes the run's topics, so that listings and Kafka's periodic tasks stay small.
func (s *session) deleteTopics(ids map[string][16]byte) {
	var names []string
	for name := range ids {
		if !strings.HasPrefix(name, "__") {
			names = append(names, name)
		}
	}
	if len(names) > 0 {
		s.ask(deleteTopics(names...))
	}
}
