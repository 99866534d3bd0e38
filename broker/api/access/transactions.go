package access

import (
	"slices"

	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/minnow/minnow/metadata"
	"github.com/minnow/minnow/protocol/errcode"
)

// InitProducerID needs WRITE on the transactional id. Without one it needs
// IDEMPOTENT_WRITE on the cluster, or WRITE on some topic.
func InitProducerID(c *Caller, request *kmsg.InitProducerIDRequest, serve func() *kmsg.InitProducerIDResponse) *kmsg.InitProducerIDResponse {
	var code int16
	switch {
	case request.TransactionalID != nil:
		code = unless(c.may(write, transactionalID, *request.TransactionalID), transactionDenied)
	case !c.guard.Authorizer.AllowsSome(c.image.ACLs(), c.who, write, topic):
		code = unless(c.mayCluster(idempotentWrite), clusterDenied)
	}
	if code != errcode.None {
		return &kmsg.InitProducerIDResponse{ErrorCode: code, ProducerID: -1, ProducerEpoch: -1}
	}
	return serve()
}

// AddPartitionsToTxn needs WRITE on the transactional id and on every topic, or
// it adds none. From version 4 on it is a broker's request.
func AddPartitionsToTxn(c *Caller, request *kmsg.AddPartitionsToTxnRequest, serve func() *kmsg.AddPartitionsToTxnResponse) *kmsg.AddPartitionsToTxnResponse {
	if request.Version >= 4 {
		if !c.mayCluster(clusterAction) {
			return &kmsg.AddPartitionsToTxnResponse{ErrorCode: clusterDenied}
		}
		return serve()
	}
	allowed := c.may(write, transactionalID, request.TransactionalID)
	if allowed && !slices.ContainsFunc(request.Topics, func(t kmsg.AddPartitionsToTxnRequestTopic) bool { return !c.may(write, topic, t.Topic) }) {
		return serve()
	}
	return &kmsg.AddPartitionsToTxnResponse{Topics: each(request.Topics, func(t kmsg.AddPartitionsToTxnRequestTopic) kmsg.AddPartitionsToTxnResponseTopic {
		writable, found := c.can(write, topic, t.Topic) && !metadata.IsInternal(t.Topic), c.image.Topic(t.Topic)
		return kmsg.AddPartitionsToTxnResponseTopic{Topic: t.Topic, Partitions: each(t.Partitions, func(p int32) kmsg.AddPartitionsToTxnResponseTopicPartition {
			code := errcode.OperationNotAttempted
			switch {
			case !allowed:
				code = transactionDenied
			case !writable:
				code = topicDenied
			case found == nil || p < 0 || int(p) >= len(found.Partitions):
				code = errcode.UnknownTopicOrPartition
			}
			return kmsg.AddPartitionsToTxnResponseTopicPartition{Partition: p, ErrorCode: code}
		})}
	})}
}

// AddOffsetsToTxn needs WRITE on the transactional id, and READ on the group.
func AddOffsetsToTxn(c *Caller, request *kmsg.AddOffsetsToTxnRequest, serve func() *kmsg.AddOffsetsToTxnResponse) *kmsg.AddOffsetsToTxnResponse {
	if code := c.offsetsRefusal(request.TransactionalID, request.Group); code != errcode.None {
		return &kmsg.AddOffsetsToTxnResponse{ErrorCode: code}
	}
	return serve()
}

func (c *Caller) offsetsRefusal(id, groupID string) int16 {
	if !c.may(write, transactionalID, id) {
		return transactionDenied
	}
	return unless(c.may(read, group, groupID), groupDenied)
}

// TxnOffsetCommit needs what AddOffsetsToTxn does, and READ on each topic.
func TxnOffsetCommit(c *Caller, request *kmsg.TxnOffsetCommitRequest, serve func() *kmsg.TxnOffsetCommitResponse) *kmsg.TxnOffsetCommitResponse {
	whole := c.offsetsRefusal(request.TransactionalID, request.Group)
	refused := withdraw(&request.Topics,
		func(t *kmsg.TxnOffsetCommitRequestTopic) int16 {
			if whole != errcode.None {
				return whole
			}
			return c.topicRefusal(read, t.Topic, t.TopicID, request.Version >= 6)
		},
		func(t *kmsg.TxnOffsetCommitRequestTopic, code int16) kmsg.TxnOffsetCommitResponseTopic {
			return kmsg.TxnOffsetCommitResponseTopic{Topic: t.Topic, TopicID: t.TopicID, Partitions: each(t.Partitions, func(p kmsg.TxnOffsetCommitRequestTopicPartition) kmsg.TxnOffsetCommitResponseTopicPartition {
				return kmsg.TxnOffsetCommitResponseTopicPartition{Partition: p.Partition, ErrorCode: code}
			})}
		})
	if len(request.Topics) == 0 {
		return &kmsg.TxnOffsetCommitResponse{Topics: refused}
	}
	response := serve()
	response.Topics = append(refused, response.Topics...)
	return response
}

// EndTxn needs WRITE on the transactional id.
func EndTxn(c *Caller, request *kmsg.EndTxnRequest, serve func() *kmsg.EndTxnResponse) *kmsg.EndTxnResponse {
	if !c.may(write, transactionalID, request.TransactionalID) {
		return &kmsg.EndTxnResponse{ErrorCode: transactionDenied, ProducerID: -1, ProducerEpoch: -1}
	}
	return serve()
}

// WriteTxnMarkers is for a broker or, where an authorizer grants ALTER on the
// cluster, for an operator who aborts a transaction.
func WriteTxnMarkers(c *Caller, request *kmsg.WriteTxnMarkersRequest, serve func() *kmsg.WriteTxnMarkersResponse) *kmsg.WriteTxnMarkersResponse {
	if c.guard.Authorizer != nil && c.canCluster(alter) || c.mayCluster(clusterAction) {
		return serve()
	}
	return &kmsg.WriteTxnMarkersResponse{Markers: each(request.Markers, func(m kmsg.WriteTxnMarkersRequestMarker) kmsg.WriteTxnMarkersResponseMarker {
		return kmsg.WriteTxnMarkersResponseMarker{ProducerID: m.ProducerID, Topics: each(m.Topics, func(t kmsg.WriteTxnMarkersRequestMarkerTopic) kmsg.WriteTxnMarkersResponseMarkerTopic {
			return kmsg.WriteTxnMarkersResponseMarkerTopic{Topic: t.Topic, Partitions: each(t.Partitions, func(p int32) kmsg.WriteTxnMarkersResponseMarkerTopicPartition {
				return kmsg.WriteTxnMarkersResponseMarkerTopicPartition{Partition: p, ErrorCode: clusterDenied}
			})}
		})}
	})}
}

// DescribeTransactions needs DESCRIBE on each transactional id, and shows the topics with DESCRIBE.
func DescribeTransactions(c *Caller, request *kmsg.DescribeTransactionsRequest, serve func() *kmsg.DescribeTransactionsResponse) *kmsg.DescribeTransactionsResponse {
	refused := withdraw(&request.TransactionalIDs,
		func(id *string) int16 { return unless(c.may(describe, transactionalID, *id), transactionDenied) },
		func(id *string, code int16) kmsg.DescribeTransactionsResponseTransactionState {
			return kmsg.DescribeTransactionsResponseTransactionState{TransactionalID: *id, ErrorCode: code}
		})
	response := serve()
	for i := range response.TransactionStates {
		keep(&response.TransactionStates[i].Topics, func(t kmsg.DescribeTransactionsResponseTransactionStateTopic) bool { return c.Sees(t.Topic) })
	}
	response.TransactionStates = append(response.TransactionStates, refused...)
	return response
}

// ListTransactions shows the transactional ids with DESCRIBE.
func ListTransactions(c *Caller, _ *kmsg.ListTransactionsRequest, serve func() *kmsg.ListTransactionsResponse) *kmsg.ListTransactionsResponse {
	response := serve()
	keep(&response.TransactionStates, func(t kmsg.ListTransactionsResponseTransactionState) bool {
		return c.can(describe, transactionalID, t.TransactionalID)
	})
	return response
}
