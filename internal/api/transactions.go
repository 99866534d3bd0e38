package api

import (
	"context"

	"github.com/twmb/franz-go/pkg/kmsg"
)

func (s *Server) initProducerID(ctx context.Context, _ *Call, request *kmsg.InitProducerIDRequest) kmsg.Response {
	return s.Transactions.InitProducerID(ctx, request)
}

func (s *Server) addPartitionsToTxn(ctx context.Context, _ *Call, request *kmsg.AddPartitionsToTxnRequest) kmsg.Response {
	return s.Transactions.AddPartitionsToTxn(ctx, request)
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
