package api

import (
	"context"

	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/minnow/minnow/metadata"
	"github.com/minnow/minnow/protocol"
	"github.com/minnow/minnow/protocol/errcode"
	"github.com/minnow/minnow/txn"
)

// viaTransactions returns the handler of an API that a method of the transaction coordinator answers by itself.
func viaTransactions[Request kmsg.Request, Response kmsg.Response](method func(*txn.Service, context.Context, Request) Response) handler[Request] {
	return func(s *Server, ctx context.Context, _ *Call, request Request) kmsg.Response {
		return method(s.Transactions, ctx, request)
	}
}

func (s *Server) txnOffsetCommit(ctx context.Context, _ *Call, request *kmsg.TxnOffsetCommitRequest) kmsg.Response {
	write := transactionalWrite{
		transactionalID:   request.TransactionalID,
		producerID:        request.ProducerID,
		producerEpoch:     request.ProducerEpoch,
		supportsAbortable: request.Version >= 4,
		addsPartitions:    request.Version >= 5,
	}
	return s.Groups.TxnOffsetCommit(ctx, request, func(ctx context.Context, partition int32) error {
		if !s.mustVerify(write) {
			return nil
		}
		name := protocol.TopicPartition{Topic: metadata.OffsetsTopic, Partition: partition}
		if code := s.verify(ctx, write, []protocol.TopicPartition{name})[name]; code != errcode.None {
			return &errcode.Error{Code: code}
		}
		return nil
	})
}

func (s *Server) writeTxnMarkers(ctx context.Context, call *Call, request *kmsg.WriteTxnMarkersRequest) kmsg.Response {
	if forwarded, found := protocol.Tag(&request.UnknownTags, protocol.SchemaRegistryTag); found {
		return s.serveSchemaRegistry(ctx, call, forwarded)
	}
	if asked, found := protocol.Tag(&request.UnknownTags, protocol.SchemaClientTag); found {
		return s.serveSchemaClient(ctx, call, asked)
	}
	return s.Router.WriteMarkers(ctx, request)
}

func isLateInitProducerID(_ context.Context, s *Server, call *Call, r *kmsg.InitProducerIDRequest) bool {
	id := r.TransactionalID
	return id != nil && s.isLateAtCoordinator(call, metadata.TransactionsTopic, *id, orderKey{api: kmsg.InitProducerID, name: *id})
}

// isLateAddPartitionsToTxn checks only requests from producers. From version 4 on, the sender is a
// broker.
func isLateAddPartitionsToTxn(_ context.Context, s *Server, call *Call, r *kmsg.AddPartitionsToTxnRequest) bool {
	return r.Version < 4 && s.isLateAtCoordinator(call, metadata.TransactionsTopic, r.TransactionalID, orderKey{kmsg.EndTxn, "", r.ProducerID, r.ProducerEpoch})
}

func isLateAddOffsetsToTxn(_ context.Context, s *Server, call *Call, r *kmsg.AddOffsetsToTxnRequest) bool {
	return s.isLateAtCoordinator(call, metadata.TransactionsTopic, r.TransactionalID, orderKey{kmsg.EndTxn, "", r.ProducerID, r.ProducerEpoch})
}

// isLateEndTxn checks only versions before 5. From then on each transaction has its own producer epoch
// (KIP-890).
func isLateEndTxn(_ context.Context, s *Server, call *Call, r *kmsg.EndTxnRequest) bool {
	return r.Version < 5 && s.isLateAtCoordinator(call, metadata.TransactionsTopic, r.TransactionalID, orderKey{kmsg.EndTxn, "", r.ProducerID, r.ProducerEpoch})
}

func isLateTxnOffsetCommit(_ context.Context, s *Server, call *Call, r *kmsg.TxnOffsetCommitRequest) bool {
	return r.Version < 5 && s.isLateAtCoordinator(call, metadata.OffsetsTopic, r.Group, orderKey{kmsg.TxnOffsetCommit, r.Group, r.ProducerID, r.ProducerEpoch})
}

func transactionMentions(request *kmsg.DescribeTransactionsRequest) int {
	return mostFrequent(request.TransactionalIDs)
}
