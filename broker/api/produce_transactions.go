package api

import (
	"context"
	"slices"

	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/minnow/minnow/broker/replica"
	"github.com/minnow/minnow/internal/config"
	"github.com/minnow/minnow/metadata"
	"github.com/minnow/minnow/protocol"
	"github.com/minnow/minnow/protocol/batch"
	"github.com/minnow/minnow/protocol/errcode"
)

// This file verifies transactional writes (KIP-890). If a write opened a transaction in a partition
// that the coordinator does not know of, no marker would ever end it, and read_committed consumers
// would be blocked forever. So before a transaction's first write to a partition, the leader asks the
// coordinator. With transaction version 2, the same request also adds the partition to the
// transaction.

var errNoTransactionalID = errcode.New(errcode.TransactionalIDAuthorizationFailed, "transactional records need a transactional id in their request")

// transactionalWrite describes the producer of a transactional Produce or TxnOffsetCommit.
type transactionalWrite struct {
	transactionalID string
	producerID      int64
	producerEpoch   int16
	// supportsAbortable says that the client understands TRANSACTION_ABORTABLE.
	supportsAbortable bool
	// addsPartitions says that the client speaks transaction version 2, and leaves
	// it to the leader to add partitions to the transaction.
	addsPartitions bool
}

func (s *Server) mustVerify(write transactionalWrite) bool {
	return write.addsPartitions || config.TransactionPartitionVerificationEnable.Get(s.Settings())
}

// verify asks the coordinator whether partitions are in the producer's open transaction, or has it add
// them. It returns an error code for each.
func (s *Server) verify(ctx context.Context, write transactionalWrite, partitions []protocol.TopicPartition) map[protocol.TopicPartition]int16 {
	entry := kmsg.AddPartitionsToTxnRequestTransaction{
		TransactionalID: write.transactionalID, ProducerID: write.producerID, ProducerEpoch: write.producerEpoch, VerifyOnly: !write.addsPartitions,
	}
	for _, p := range partitions {
		entry.Topics = append(entry.Topics, kmsg.AddPartitionsToTxnRequestTransactionTopic{Topic: p.Topic, Partitions: []int32{p.Partition}})
	}
	request := kmsg.NewPtrAddPartitionsToTxnRequest()
	request.Version, request.Transactions = request.MaxVersion(), []kmsg.AddPartitionsToTxnRequestTransaction{entry}

	codes := make(map[protocol.TopicPartition]int16, len(partitions))
	for _, p := range partitions {
		codes[p] = errcode.CoordinatorNotAvailable
	}
	response := s.Router.AddPartitionsToTxn(ctx, s.Transactions, request)
	if response == nil || len(response.Transactions) == 0 {
		return codes
	}
	for _, topic := range response.Transactions[0].Topics {
		for _, result := range topic.Partitions {
			codes[protocol.TopicPartition{Topic: topic.Topic, Partition: result.Partition}] = write.translate(result.ErrorCode)
		}
	}
	return codes
}

// translate turns a coordinator's error code into one that the producer expects from a partition
// leader.
func (w transactionalWrite) translate(code int16) int16 {
	switch {
	case code == errcode.ProducerFenced:
		return errcode.InvalidProducerEpoch
	case code == errcode.TransactionAbortable && !w.supportsAbortable:
		return errcode.InvalidTxnState
	case code == errcode.NotCoordinator, code == errcode.OperationNotAttempted:
		return errcode.CoordinatorNotAvailable
	default:
		return code
	}
}

// produceError returns the error that a Produce response carries for a code from verify.
func (w transactionalWrite) produceError(code int16) error {
	switch {
	case code == errcode.None:
		return nil
	case code == errcode.InvalidTxnState:
		return errcode.New(code, "the partition is not part of an open transaction of this producer")
	case code == errcode.CoordinatorNotAvailable, code == errcode.CoordinatorLoadInProgress,
		code == errcode.ConcurrentTransactions && !w.addsPartitions:
		// This is the only code that every producer retries without looking for another broker.
		return errcode.New(errcode.NotEnoughReplicas, "the transaction's coordinator cannot confirm the write yet: %s", errcode.Name(code))
	default:
		return &errcode.Error{Code: code}
	}
}

// transactionalBatch returns the first batch in records, and whether it is transactional. Malformed
// records count as not transactional, and batch.Validate rejects them later.
func transactionalBatch(records []byte) (batch.Batch, bool) {
	first, _, err := batch.Next(records)
	return first, err == nil && first.Magic() == batch.Magic && first.IsTransactional()
}

func (p *produce) isTransactional() bool {
	return slices.ContainsFunc(p.batches, func(b produceBatch) bool {
		_, isTransactional := transactionalBatch(b.records)
		return isTransactional
	})
}

// verifyTransaction verifies the request's transactional batches, with at most one request to the
// coordinator. It blocks the connection's reader meanwhile, so that no later produce overtakes this
// one. It rejects the batches that fail, and returns an error to reject the whole request.
func (p *produce) verifyTransaction(ctx context.Context) error {
	if !p.isTransactional() {
		return nil
	}
	write, batches, err := p.transactionalBatches()
	switch {
	case err != nil:
		return err
	case len(batches) > 0 && p.server.isLateWrite(&p.call, write):
		return errLateRequest
	case !p.server.mustVerify(write):
		return nil
	}

	var unverified []protocol.TopicPartition
	for _, b := range batches {
		p.reject(b, p.beginVerification(write, b))
		if b.guard.Needed() {
			unverified = append(unverified, b.name())
		}
	}
	if len(unverified) == 0 {
		return nil
	}
	codes := p.server.verify(ctx, write, unverified)
	for _, b := range batches {
		p.reject(b, write.produceError(codes[b.name()]))
	}
	return nil
}

func (b *produceBatch) name() protocol.TopicPartition {
	return protocol.TopicPartition{Topic: b.topic.Name, Partition: b.result.Partition}
}

// transactionalBatches returns the transactional batches for replicas on this broker, and their producer.
func (p *produce) transactionalBatches() (write transactionalWrite, batches []*produceBatch, err error) {
	request := p.request
	if request.TransactionID == nil {
		return write, nil, errNoTransactionalID
	}
	write = transactionalWrite{transactionalID: *request.TransactionID, supportsAbortable: request.Version >= 11, addsPartitions: request.Version >= 12}
	for i := range p.batches {
		b := &p.batches[i]
		header, isTransactional := transactionalBatch(b.records)
		if b.topic == nil || b.replicaErr != nil || !isTransactional || header.ProducerID() < 0 {
			continue
		}
		if len(batches) > 0 && (header.ProducerID() != write.producerID || header.ProducerEpoch() != write.producerEpoch) {
			return write, nil, errcode.New(errcode.InvalidProducerIDMapping, "one request has transactional records of more than one producer")
		}
		write.producerID, write.producerEpoch = header.ProducerID(), header.ProducerEpoch()
		batches = append(batches, b)
	}
	return write, batches, nil
}

// beginVerification gets the batch's guard from the log. The guard is not needed if the producer
// already has an open transaction in the partition.
func (p *produce) beginVerification(write transactionalWrite, b *produceBatch) (err error) {
	if metadata.IsInternal(b.topic.Name) {
		return errInternalTopic(b.topic) // Asking the coordinator would add the partition to the transaction.
	}
	if _, err := b.replica.LeaderEpoch(replica.AnyEpoch); err != nil {
		return err
	}
	var transactionVersion int16
	if write.addsPartitions {
		transactionVersion = 2
	}
	header, _ := transactionalBatch(b.records)
	b.guard, err = b.replica.Log().BeginVerification(write.producerID, write.producerEpoch, header.BaseSequence(), transactionVersion, p.server.DataClock.Now())
	return err
}
