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
