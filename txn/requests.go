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

// The first request versions with each change of behaviour.
const (
	// PRODUCER_FENCED replaces INVALID_PRODUCER_EPOCH.
	initFencedVersion     = 4
	fencedVersion         = 2
	addFromBrokersVersion = 4
	endEpochBumpVersion   = 5
)

// InitProducerID returns a producer id and epoch. With a transactional id, it also fences that
// id's earlier producers.
func (s *Service) InitProducerID(ctx context.Context, request *kmsg.InitProducerIDRequest) *kmsg.InitProducerIDResponse {
	result := s.initProducer(ctx, request)
	response := kmsg.NewPtrInitProducerIDResponse()
	response.ErrorCode = fencedCode(result.code, request.Version >= initFencedVersion)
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

// AddPartitionsToTxn adds partitions to a transaction. Up to version 3 the request comes from a
// producer. From version 4 it comes from a partition's leader, which may ask only for
// verification (KIP-890).
func (s *Service) AddPartitionsToTxn(ctx context.Context, request *kmsg.AddPartitionsToTxnRequest) *kmsg.AddPartitionsToTxnResponse {
	response := kmsg.NewPtrAddPartitionsToTxnResponse()
	if request.Version < addFromBrokersVersion {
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
			partition.ErrorCode = fencedCode(partition.ErrorCode, request.Version >= fencedVersion)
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

// add adds all the partitions or none, or only verifies them. The response has the same shape
// as Kafka's. If all partitions get the same code, it repeats the request's list, including
// duplicates. If the codes can differ, it lists each partition once.
func (s *Service) add(ctx context.Context, request addPartitions, topics []topicToAdd, allowOffsets bool) []addedTopic {
	for _, topic := range topics {
		request.partitions = appendPartitions(request.partitions, topic.Topic, topic.Partitions)
	}
	request.partitions = request.partitions.with()
	var distinct []topicToAdd
	for topic, partitions := range request.partitions.byTopic {
		distinct = append(distinct, topicToAdd{Topic: topic, Partitions: partitions})
	}

	errorCodes := map[protocol.TopicPartition]int16{}
	for _, p := range request.partitions {
		if !AllowsTransactions(p.Topic) || !allowOffsets && p.Topic == metadata.OffsetsTopic {
			errorCodes[p] = errcode.TopicAuthorizationFailed
		} else if !s.exists(p) {
			errorCodes[p] = errcode.UnknownTopicOrPartition
		}
	}
	if len(errorCodes) > 0 {
		return addedTopics(distinct, func(p protocol.TopicPartition) int16 { return cmp.Or(errorCodes[p], errcode.OperationNotAttempted) })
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
			result.Partitions = append(result.Partitions, addedPartition{Partition: partition, ErrorCode: codeOf(protocol.TopicPartition{Topic: topic.Topic, Partition: partition})})
		}
		results = append(results, result)
	}
	return results
}

// AddOffsetsToTxn adds a group's partition of __consumer_offsets to a transaction.
func (s *Service) AddOffsetsToTxn(ctx context.Context, request *kmsg.AddOffsetsToTxnRequest) *kmsg.AddOffsetsToTxnResponse {
	count := cmp.Or(s.config.Cluster.PartitionCount(metadata.OffsetsTopic), s.config.Policy.OffsetsPartitions)
	result := s.update(ctx, request.TransactionalID, addPartitions{
		id:         request.TransactionalID,
		producer:   producer{request.ProducerID, request.ProducerEpoch},
		partitions: partitionSet{{Topic: metadata.OffsetsTopic, Partition: coord.PartitionFor(request.Group, count)}},
		protocol:   protocolClassic,
	}.handle)
	response := kmsg.NewPtrAddOffsetsToTxnResponse()
	response.ErrorCode = fencedCode(result.code, request.Version >= fencedVersion)
	return response
}

// EndTxn commits or aborts a transaction. It returns once the Prepare record is committed, and
// the markers are written afterwards.
func (s *Service) EndTxn(ctx context.Context, request *kmsg.EndTxnRequest) *kmsg.EndTxnResponse {
	end := endTransaction{id: request.TransactionalID, producer: producer{request.ProducerID, request.ProducerEpoch}, commit: request.Commit}
	if request.Version >= endEpochBumpVersion {
		end.protocol = protocolEpochBump
	}
	result := s.update(ctx, end.id, end.handle)
	response := kmsg.NewPtrEndTxnResponse()
	response.ErrorCode = fencedCode(result.code, request.Version >= fencedVersion)
	response.ProducerID, response.ProducerEpoch = result.producer.id, result.producer.epoch
	return response
}

// fencedCode replaces PRODUCER_FENCED with INVALID_PRODUCER_EPOCH for clients from before
// KIP-588.
func fencedCode(code int16, supportsFenced bool) int16 {
	if code == errcode.ProducerFenced && !supportsFenced {
		return errcode.InvalidProducerEpoch
	}
	return code
}
