package api

import (
	"context"

	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/minnow/minnow/broker/replica"
	"github.com/minnow/minnow/internal/config"
	"github.com/minnow/minnow/log"
	"github.com/minnow/minnow/metadata"
	"github.com/minnow/minnow/protocol"
	"github.com/minnow/minnow/protocol/batch"
	"github.com/minnow/minnow/protocol/errcode"
)

// A write that opens a transaction in a partition which the coordinator does not
// know of would never get a marker, and would hold back read_committed consumers
// for good. So the leader asks before a transaction's first write.

var errNoTransactionalID = errcode.New(errcode.TransactionalIDAuthorizationFailed, "transactional records need a transactional id in their request")

// transactionalWrite is a request that writes within a transaction.
type transactionalWrite struct {
	transactionalID string
	producerID      int64
	producerEpoch   int16
	// knowsAbortable says that the client understands TRANSACTION_ABORTABLE.
	knowsAbortable bool
	// addsPartitions says that the client speaks transaction version 2, and leaves
	// it to the leader to add partitions to the transaction.
	addsPartitions bool
}

func (s *Server) mustVerify(write transactionalWrite) bool {
	return write.addsPartitions || config.TransactionPartitionVerificationEnable.Get(s.Settings())
}

// verify makes sure that partitions are in the writer's open transaction, and
// returns a code for each.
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
			codes[protocol.TopicPartition{topic.Topic, result.Partition}] = write.translate(result.ErrorCode)
		}
	}
	return codes
}

// translate turns the coordinator's code into one that the writer expects of a leader.
func (w transactionalWrite) translate(code int16) int16 {
	switch {
	case code == errcode.ProducerFenced:
		return errcode.InvalidProducerEpoch
	case code == errcode.TransactionAbortable && !w.knowsAbortable:
		return errcode.InvalidTxnState
	case code == errcode.NotCoordinator, code == errcode.OperationNotAttempted:
		return errcode.CoordinatorNotAvailable
	default:
		return code
	}
}

// produceRefusal returns what a producer is told of a verification's code.
func (w transactionalWrite) produceRefusal(code int16) error {
	switch {
	case code == errcode.None:
		return nil
	case code == errcode.InvalidTxnState:
		return errcode.New(code, "the partition is not part of an open transaction of this producer")
	case code == errcode.CoordinatorNotAvailable, code == errcode.CoordinatorLoadInProgress,
		code == errcode.ConcurrentTransactions && !w.addsPartitions:
		// The one code that every producer retries without looking for another broker.
		return errcode.New(errcode.NotEnoughReplicas, "the transaction's coordinator cannot confirm the write yet: %s", errcode.Name(code))
	default:
		return &errcode.Error{Code: code}
	}
}

// clearance is the verdict on the transactional batch for one partition.
type clearance struct {
	// guard has the log check that no marker has arrived since the verification.
	guard   log.VerificationGuard
	refusal error
}

// clearances is nil for a request that needs no verification.
type clearances map[*replica.Partition]clearance

// of returns the verdict on the records for a replica, which may be nil. One that
// came to this broker while the coordinator was asked has not been verified.
func (c clearances) of(partition *replica.Partition, records []byte) clearance {
	verdict, judged := c[partition]
	if !judged && c != nil && partition != nil {
		if first, transactional := transactionalBatch(records); transactional && first.ProducerID() >= 0 {
			verdict.refusal = errcode.New(errcode.NotLeaderForPartition, "the partition came to this broker during the request: send the batch again")
		}
	}
	return verdict
}

// transactionalBatch returns the batch in records if it is transactional. Records
// that are not one whole batch of the stored format are left for batch.Admit to refuse.
func transactionalBatch(records []byte) (batch.Batch, bool) {
	first, _, err := batch.Next(records)
	return first, err == nil && first.Magic() == batch.Magic && first.IsTransactional()
}

func hasTransactionalRecords(request *kmsg.ProduceRequest) bool {
	for i := range request.Topics {
		for j := range request.Topics[i].Partitions {
			if _, ok := transactionalBatch(request.Topics[i].Partitions[j].Records); ok {
				return true
			}
		}
	}
	return false
}

// clearTransaction verifies a request's transactional batches, with one call to
// the coordinator at most. It blocks the connection's reader meanwhile, so that
// no later produce overtakes this one. An error refuses the whole request.
func (s *Server) clearTransaction(ctx context.Context, call *Call, image *metadata.Image, request *kmsg.ProduceRequest) (clearances, error) {
	if !hasTransactionalRecords(request) {
		return nil, nil
	}
	if request.TransactionID == nil {
		return nil, errNoTransactionalID
	}
	write := transactionalWrite{transactionalID: *request.TransactionID, knowsAbortable: request.Version >= 11, addsPartitions: request.Version >= 12}
	batches := s.transactionalBatches(image, request)
	for i, sent := range batches {
		if i > 0 && (sent.ProducerID() != write.producerID || sent.ProducerEpoch() != write.producerEpoch) {
			return nil, errcode.New(errcode.InvalidProducerIDMapping, "one request has transactional records of more than one producer")
		}
		write.producerID, write.producerEpoch = sent.ProducerID(), sent.ProducerEpoch()
	}
	if len(batches) > 0 && s.isLateWrite(call, write) {
		return nil, errLateRequest
	}
	if !s.mustVerify(write) {
		return nil, nil
	}

	verdicts := make(clearances, len(batches))
	var unverified []protocol.TopicPartition
	for _, sent := range batches {
		verdict := s.beginVerification(write, sent)
		if verdicts[sent.partition] = verdict; verdict.guard.Needed() {
			unverified = append(unverified, sent.name)
		}
	}
	if len(unverified) == 0 {
		return verdicts, nil
	}
	codes := s.verify(ctx, write, unverified)
	for _, sent := range batches {
		if refusal := write.produceRefusal(codes[sent.name]); refusal != nil {
			verdicts[sent.partition] = clearance{refusal: refusal}
		}
	}
	return verdicts, nil
}

type sentBatch struct {
	batch.Batch
	name      protocol.TopicPartition
	partition *replica.Partition
}

// transactionalBatches returns those of a request that are for replicas here.
func (s *Server) transactionalBatches(image *metadata.Image, request *kmsg.ProduceRequest) (batches []sentBatch) {
	for _, sent := range request.Topics {
		topic, _ := topicKey{name: sent.Topic, id: sent.TopicID}.find(image, request.Version >= 13)
		for _, p := range sent.Partitions {
			records, transactional := transactionalBatch(p.Records)
			if partition, err := s.replicaOf(topic, p.Partition); err == nil && transactional && records.ProducerID() >= 0 {
				batches = append(batches, sentBatch{records, protocol.TopicPartition{topic.Name, p.Partition}, partition})
			}
		}
	}
	return batches
}

func (s *Server) beginVerification(write transactionalWrite, sent sentBatch) clearance {
	if metadata.IsInternal(sent.name.Topic) {
		// Asking the coordinator would add the partition to the transaction.
		return clearance{refusal: errcode.New(errcode.InvalidTopicException, "only the broker writes to %s", sent.name.Topic)}
	}
	if _, err := sent.partition.LeaderEpoch(replica.AnyEpoch); err != nil {
		return clearance{refusal: err}
	}
	var transactionVersion int16
	if write.addsPartitions {
		transactionVersion = 2
	}
	guard, err := sent.partition.Log().BeginVerification(write.producerID, write.producerEpoch, sent.BaseSequence(), transactionVersion, s.DataClock.Now())
	return clearance{guard: guard, refusal: err}
}
