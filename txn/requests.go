package txn

import (
	"cmp"
	"context"

	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/minnow/minnow/internal/coord"
	"github.com/minnow/minnow/metadata"
	"github.com/minnow/minnow/protocol"
	"github.com/minnow/minnow/protocol/errcode"
)

// The request versions at which something changes.
const (
	// PRODUCER_FENCED replaces INVALID_PRODUCER_EPOCH.
	initKnowsFenced  = 4
	othersKnowFenced = 2
	addIsFromBrokers = 4
	endBumpsTheEpoch = 5
)

// InitProducerID answers the request of that name.
func (s *Service) InitProducerID(ctx context.Context, request *kmsg.InitProducerIDRequest) *kmsg.InitProducerIDResponse {
	result := s.initProducer(ctx, request)
	response := kmsg.NewPtrInitProducerIDResponse()
	response.ErrorCode = fencedAs(result.code, request.Version >= initKnowsFenced)
	response.ProducerID, response.ProducerEpoch = result.producer.id, result.producer.epoch
	return response
}

func (s *Service) initProducer(ctx context.Context, request *kmsg.InitProducerIDRequest) outcome {
	id, held, timeoutMillis := request.TransactionalID, producer{request.ProducerID, request.ProducerEpoch}, request.TransactionTimeoutMillis
	switch {
	case (held.id == noProducerID) != (held.epoch == noEpoch), id != nil && *id == "":
		return refusal(errcode.InvalidRequest)
	case id == nil:
		if fresh := s.nextProducerID(ctx); fresh != noProducerID {
			return outcome{producer: producer{fresh, 0}}
		}
		return refusal(errcode.CoordinatorLoadInProgress)
	case timeoutMillis <= 0 || int64(timeoutMillis) > s.config.Policy.MaxTimeout.Milliseconds():
		return refusal(errcode.InvalidTransactionTimeout)
	}
	return s.update(ctx, *id, initProducer{id: *id, timeoutMillis: timeoutMillis, held: held}.handle)
}

// AddPartitionsToTxn answers the request of that name: a producer's up to
// version 3, and from version 4 a partition leader's, which may only verify.
func (s *Service) AddPartitionsToTxn(ctx context.Context, request *kmsg.AddPartitionsToTxnRequest) *kmsg.AddPartitionsToTxnResponse {
	response := kmsg.NewPtrAddPartitionsToTxnResponse()
	if request.Version < addIsFromBrokers {
		response.Topics = s.addForProducer(ctx, request)
	} else {
		for _, entry := range request.Transactions {
			response.Transactions = append(response.Transactions, s.addForLeader(ctx, entry))
		}
	}
	return response
}

type (
	topicToAdd     = kmsg.AddPartitionsToTxnRequestTransactionTopic
	addedTopic     = kmsg.AddPartitionsToTxnResponseTransactionTopic
	addedPartition = kmsg.AddPartitionsToTxnResponseTransactionTopicPartition
)

func (s *Service) addForProducer(ctx context.Context, request *kmsg.AddPartitionsToTxnRequest) (results []kmsg.AddPartitionsToTxnResponseTopic) {
	var topics []topicToAdd
	for _, topic := range request.Topics {
		topics = append(topics, topicToAdd(topic))
	}
	add := addPartitions{id: request.TransactionalID, producer: producer{request.ProducerID, request.ProducerEpoch}, protocol: protocolClassic}
	for _, topic := range s.add(ctx, add, topics, false) {
		result := kmsg.AddPartitionsToTxnResponseTopic{Topic: topic.Topic}
		for _, partition := range topic.Partitions {
			partition.ErrorCode = fencedAs(partition.ErrorCode, request.Version >= othersKnowFenced)
			result.Partitions = append(result.Partitions, kmsg.AddPartitionsToTxnResponseTopicPartition(partition))
		}
		results = append(results, result)
	}
	return results
}

func (s *Service) addForLeader(ctx context.Context, entry kmsg.AddPartitionsToTxnRequestTransaction) kmsg.AddPartitionsToTxnResponseTransaction {
	add := addPartitions{
		id:         entry.TransactionalID,
		producer:   producer{entry.ProducerID, entry.ProducerEpoch},
		protocol:   protocolEpochBump,
		verifyOnly: entry.VerifyOnly,
	}
	return kmsg.AddPartitionsToTxnResponseTransaction{TransactionalID: entry.TransactionalID, Topics: s.add(ctx, add, entry.Topics, true)}
}

// add adds all of the topics' partitions or none, or verifies them. As in Kafka,
// one code for all follows the request's list, repeats included, while codes that
// can differ name each partition once.
func (s *Service) add(ctx context.Context, request addPartitions, topics []topicToAdd, allowOffsets bool) []addedTopic {
	for _, topic := range topics {
		request.partitions = appendPartitions(request.partitions, topic.Topic, topic.Partitions)
	}
	request.partitions = request.partitions.with()
	var distinct []topicToAdd
	for topic, partitions := range request.partitions.byTopic {
		distinct = append(distinct, topicToAdd{Topic: topic, Partitions: partitions})
	}

	faults := map[protocol.TopicPartition]int16{}
	for _, p := range request.partitions {
		if !TakesTransactions(p.Topic) || !allowOffsets && p.Topic == metadata.OffsetsTopic {
			faults[p] = errcode.TopicAuthorizationFailed
		} else if !s.exists(p) {
			faults[p] = errcode.UnknownTopicOrPartition
		}
	}
	if len(faults) > 0 {
		return addedTopics(distinct, func(p protocol.TopicPartition) int16 { return cmp.Or(faults[p], errcode.OperationNotAttempted) })
	}

	reply := s.update(ctx, request.id, request.handle)
	if request.verifyOnly {
		topics = distinct
	}
	return addedTopics(topics, func(p protocol.TopicPartition) int16 {
		if request.verifyOnly && reply.code == errcode.None && !reply.partitions.contains(p) {
			return errcode.TransactionAbortable
		}
		return reply.code
	})
}

func addedTopics(topics []topicToAdd, codeOf func(protocol.TopicPartition) int16) (results []addedTopic) {
	for _, topic := range topics {
		result := addedTopic{Topic: topic.Topic}
		for _, partition := range topic.Partitions {
			result.Partitions = append(result.Partitions, addedPartition{Partition: partition, ErrorCode: codeOf(protocol.TopicPartition{topic.Topic, partition})})
		}
		results = append(results, result)
	}
	return results
}

// AddOffsetsToTxn answers the request of that name.
func (s *Service) AddOffsetsToTxn(ctx context.Context, request *kmsg.AddOffsetsToTxnRequest) *kmsg.AddOffsetsToTxnResponse {
	count := cmp.Or(s.config.Cluster.PartitionCount(metadata.OffsetsTopic), s.config.Policy.OffsetsPartitions)
	result := s.update(ctx, request.TransactionalID, addPartitions{
		id:         request.TransactionalID,
		producer:   producer{request.ProducerID, request.ProducerEpoch},
		partitions: partitionSet{{metadata.OffsetsTopic, coord.PartitionFor(request.Group, count)}},
		protocol:   protocolClassic,
	}.handle)
	response := kmsg.NewPtrAddOffsetsToTxnResponse()
	response.ErrorCode = fencedAs(result.code, request.Version >= othersKnowFenced)
	return response
}

// EndTxn answers the request of that name once the outcome is committed. The
// markers follow.
func (s *Service) EndTxn(ctx context.Context, request *kmsg.EndTxnRequest) *kmsg.EndTxnResponse {
	end := endTransaction{id: request.TransactionalID, producer: producer{request.ProducerID, request.ProducerEpoch}, commit: request.Commit}
	if request.Version >= endBumpsTheEpoch {
		end.protocol = protocolEpochBump
	}
	result := s.update(ctx, end.id, end.handle)
	response := kmsg.NewPtrEndTxnResponse()
	response.ErrorCode = fencedAs(result.code, request.Version >= othersKnowFenced)
	response.ProducerID, response.ProducerEpoch = result.producer.id, result.producer.epoch
	return response
}

// fencedAs spells PRODUCER_FENCED the old way for clients that predate it.
func fencedAs(code int16, knowsFenced bool) int16 {
	if code == errcode.ProducerFenced && !knowsFenced {
		return errcode.InvalidProducerEpoch
	}
	return code
}
