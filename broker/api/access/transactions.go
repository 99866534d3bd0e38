package access

import (
	"slices"

	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/minnow/minnow/metadata"
	"github.com/minnow/minnow/protocol"
	"github.com/minnow/minnow/protocol/errcode"
)

// InitProducerID needs WRITE on the transactional id. Without one it needs
// IDEMPOTENT_WRITE on the cluster, or WRITE on some topic.
func InitProducerID(c *Checker, request *kmsg.InitProducerIDRequest, handle func() *kmsg.InitProducerIDResponse) *kmsg.InitProducerIDResponse {
	var code int16
	switch {
	case request.TransactionalID != nil:
		code = c.denial(write, transactionalID, *request.TransactionalID)
	case !c.policy.Authorizer.AllowsSome(c.image.ACLs(), c.subject, write, topic):
		code = c.clusterDenial(idempotentWrite)
	}
	if code != errcode.None {
		return &kmsg.InitProducerIDResponse{ErrorCode: code, ProducerID: -1, ProducerEpoch: -1}
	}
	return handle()
}

// AddPartitionsToTxn needs WRITE on the transactional id and on every topic. Otherwise no partition is
// added. From version 4 on only brokers send it, and it needs CLUSTER_ACTION.
func AddPartitionsToTxn(c *Checker, request *kmsg.AddPartitionsToTxnRequest, handle func() *kmsg.AddPartitionsToTxnResponse) *kmsg.AddPartitionsToTxnResponse {
	if request.Version >= 4 {
		if !c.authorizeCluster(clusterAction) {
			return &kmsg.AddPartitionsToTxnResponse{ErrorCode: clusterDenied}
		}
		return handle()
	}
	allowed := c.authorize(write, transactionalID, request.TransactionalID)
	if allowed && !slices.ContainsFunc(request.Topics, func(t kmsg.AddPartitionsToTxnRequestTopic) bool { return !c.authorize(write, topic, t.Topic) }) {
		return handle()
	}
	return &kmsg.AddPartitionsToTxnResponse{Topics: mapSlice(request.Topics, func(t kmsg.AddPartitionsToTxnRequestTopic) kmsg.AddPartitionsToTxnResponseTopic {
		writable, found := c.allowed(write, topic, t.Topic) && !metadata.IsInternal(t.Topic), c.image.Topic(t.Topic)
		return kmsg.AddPartitionsToTxnResponseTopic{Topic: t.Topic, Partitions: mapSlice(t.Partitions, func(p int32) kmsg.AddPartitionsToTxnResponseTopicPartition {
			code := errcode.OperationNotAttempted
			switch {
			case !allowed:
				code = transactionDenied
			case !writable:
				code = topicDenied
			case !found.HasPartition(p):
				code = errcode.UnknownTopicOrPartition
			}
			return kmsg.AddPartitionsToTxnResponseTopicPartition{Partition: p, ErrorCode: code}
		})}
	})}
}

// AddOffsetsToTxn needs WRITE on the transactional id, and READ on the group.
func AddOffsetsToTxn(c *Checker, request *kmsg.AddOffsetsToTxnRequest, handle func() *kmsg.AddOffsetsToTxnResponse) *kmsg.AddOffsetsToTxnResponse {
	return unlessDenied(c.offsetsDenial(request.TransactionalID, request.Group), request, handle)
}

func (c *Checker) offsetsDenial(id, groupID string) int16 {
	if !c.authorize(write, transactionalID, id) {
		return transactionDenied
	}
	return c.denial(read, group, groupID)
}

// TxnOffsetCommit needs WRITE on the transactional id, and READ on the group and on each topic.
func TxnOffsetCommit(c *Checker, request *kmsg.TxnOffsetCommitRequest, handle func() *kmsg.TxnOffsetCommitResponse) *kmsg.TxnOffsetCommitResponse {
	requestCode := c.offsetsDenial(request.TransactionalID, request.Group)
	refused := removeDenied(&request.Topics,
		func(t *kmsg.TxnOffsetCommitRequestTopic) int16 {
			if requestCode != errcode.None {
				return requestCode
			}
			return c.topicDenial(read, t.Topic, t.TopicID, request.Version >= 6)
		},
		refusal[kmsg.TxnOffsetCommitResponseTopic])
	if len(request.Topics) == 0 {
		return &kmsg.TxnOffsetCommitResponse{Topics: refused}
	}
	response := handle()
	response.Topics = append(refused, response.Topics...)
	return response
}

// EndTxn needs WRITE on the transactional id.
func EndTxn(c *Checker, request *kmsg.EndTxnRequest, handle func() *kmsg.EndTxnResponse) *kmsg.EndTxnResponse {
	if !c.authorize(write, transactionalID, request.TransactionalID) {
		return &kmsg.EndTxnResponse{ErrorCode: transactionDenied, ProducerID: -1, ProducerEpoch: -1}
	}
	return handle()
}

// WriteTxnMarkers needs CLUSTER_ACTION, which brokers have. If there is an authorizer, ALTER on the
// cluster is enough too, for an operator who aborts a transaction.
func WriteTxnMarkers(c *Checker, request *kmsg.WriteTxnMarkersRequest, handle func() *kmsg.WriteTxnMarkersResponse) *kmsg.WriteTxnMarkersResponse {
	// A request to the schema registry writes no markers, and the registry checks the ACLs on its subject.
	_, isForSchemas := protocol.Tag(&request.UnknownTags, protocol.SchemaClientTag)
	if isForSchemas && len(request.Markers) == 0 || c.policy.Authorizer != nil && c.allowedOnCluster(alter) || c.authorizeCluster(clusterAction) {
		return handle()
	}
	return new(refusal[kmsg.WriteTxnMarkersResponse](request, clusterDenied))
}

// DescribeTransactions needs DESCRIBE on each transactional id, and shows only the topics that the
// client may describe.
func DescribeTransactions(c *Checker, request *kmsg.DescribeTransactionsRequest, handle func() *kmsg.DescribeTransactionsResponse) *kmsg.DescribeTransactionsResponse {
	refused := removeDenied(&request.TransactionalIDs,
		func(id *string) int16 { return c.denial(describe, transactionalID, *id) },
		func(id *string, code int16) kmsg.DescribeTransactionsResponseTransactionState {
			return kmsg.DescribeTransactionsResponseTransactionState{TransactionalID: *id, ErrorCode: code}
		})
	response := handle()
	for i := range response.TransactionStates {
		filter(&response.TransactionStates[i].Topics, func(t kmsg.DescribeTransactionsResponseTransactionStateTopic) bool { return c.CanDescribe(t.Topic) })
	}
	response.TransactionStates = append(response.TransactionStates, refused...)
	return response
}

// ListTransactions shows only the transactional ids that the client may describe.
func ListTransactions(c *Checker, _ *kmsg.ListTransactionsRequest, handle func() *kmsg.ListTransactionsResponse) *kmsg.ListTransactionsResponse {
	response := handle()
	filter(&response.TransactionStates, func(t kmsg.ListTransactionsResponseTransactionState) bool {
		return c.allowed(describe, transactionalID, t.TransactionalID)
	})
	return response
}
