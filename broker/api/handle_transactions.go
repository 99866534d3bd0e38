package api

import (
	"context"

	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/minnow/minnow/metadata"
	"github.com/minnow/minnow/protocol"
	"github.com/minnow/minnow/protocol/errcode"
)

func (s *Server) initProducerID(ctx context.Context, _ *Call, request *kmsg.InitProducerIDRequest) kmsg.Response {
	return s.Transactions.InitProducerID(ctx, request)
}

func (s *Server) addPartitionsToTxn(ctx context.Context, _ *Call, request *kmsg.AddPartitionsToTxnRequest) kmsg.Response {
	return s.Transactions.AddPartitionsToTxn(ctx, request)
}

func (s *Server) addOffsetsToTxn(ctx context.Context, _ *Call, request *kmsg.AddOffsetsToTxnRequest) kmsg.Response {
	return s.Transactions.AddOffsetsToTxn(ctx, request)
}

func (s *Server) endTxn(ctx context.Context, _ *Call, request *kmsg.EndTxnRequest) kmsg.Response {
	return s.Transactions.EndTxn(ctx, request)
}

func (s *Server) describeTransactions(ctx context.Context, _ *Call, request *kmsg.DescribeTransactionsRequest) kmsg.Response {
	return s.Transactions.DescribeTransactions(ctx, request)
}

func (s *Server) listTransactions(ctx context.Context, _ *Call, request *kmsg.ListTransactionsRequest) kmsg.Response {
	return s.Transactions.ListTransactions(ctx, request)
}

func (s *Server) txnOffsetCommit(ctx context.Context, _ *Call, request *kmsg.TxnOffsetCommitRequest) kmsg.Response {
	write := transactionalWrite{
		transactionalID: request.TransactionalID,
		producerID:      request.ProducerID,
		producerEpoch:   request.ProducerEpoch,
		knowsAbortable:  request.Version >= 4,
		addsPartitions:  request.Version >= 5,
	}
	return s.Groups.TxnOffsetCommit(ctx, request, func(ctx context.Context, partition int32) error {
		if !s.mustVerify(write) {
			return nil
		}
		name := protocol.TopicPartition{metadata.OffsetsTopic, partition}
		if code := s.verify(ctx, write, []protocol.TopicPartition{name})[name]; code != errcode.None {
			return &errcode.Error{Code: code}
		}
		return nil
	})
}

func (s *Server) writeTxnMarkers(ctx context.Context, _ *Call, request *kmsg.WriteTxnMarkersRequest) kmsg.Response {
	return s.Router.WriteMarkers(ctx, request)
}

func isLateInitProducerID(s *Server, _ context.Context, call *Call, r *kmsg.InitProducerIDRequest) bool {
	id := r.TransactionalID
	return id != nil && s.isLateAtCoordinator(call, metadata.TransactionsTopic, *id, orderKey{api: kmsg.InitProducerID, name: *id})
}

// isLateAddPartitionsToTxn checks only requests from producers. From version 4 on, the sender is a
// broker.
func isLateAddPartitionsToTxn(s *Server, _ context.Context, call *Call, r *kmsg.AddPartitionsToTxnRequest) bool {
	return r.Version < 4 && s.isLateAtCoordinator(call, metadata.TransactionsTopic, r.TransactionalID, orderKey{kmsg.EndTxn, "", r.ProducerID, r.ProducerEpoch})
}

func isLateAddOffsetsToTxn(s *Server, _ context.Context, call *Call, r *kmsg.AddOffsetsToTxnRequest) bool {
	return s.isLateAtCoordinator(call, metadata.TransactionsTopic, r.TransactionalID, orderKey{kmsg.EndTxn, "", r.ProducerID, r.ProducerEpoch})
}

// isLateEndTxn checks only versions before 5. From then on each transaction has its own producer epoch
// (KIP-890).
func isLateEndTxn(s *Server, _ context.Context, call *Call, r *kmsg.EndTxnRequest) bool {
	return r.Version < 5 && s.isLateAtCoordinator(call, metadata.TransactionsTopic, r.TransactionalID, orderKey{kmsg.EndTxn, "", r.ProducerID, r.ProducerEpoch})
}

func isLateTxnOffsetCommit(s *Server, _ context.Context, call *Call, r *kmsg.TxnOffsetCommitRequest) bool {
	return r.Version < 5 && s.isLateAtCoordinator(call, metadata.OffsetsTopic, r.Group, orderKey{kmsg.TxnOffsetCommit, r.Group, r.ProducerID, r.ProducerEpoch})
}

func transactionMentions(request *kmsg.DescribeTransactionsRequest) int {
	return mostFrequent(request.TransactionalIDs)
}
