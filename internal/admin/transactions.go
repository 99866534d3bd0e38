package admin

import (
	"cmp"
	"context"
	"errors"
	"time"

	"github.com/twmb/franz-go/pkg/kadm"
	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kmsg"
)

// Ongoing is the state of a transaction that is open.
const Ongoing = "Ongoing"

// Transaction is the latest transaction of a transactional id.
type Transaction struct {
	TransactionalID string `json:"transactionalId"`
	// State is Kafka's, such as Ongoing, CompleteCommit or Empty.
	State         string `json:"state"`
	Coordinator   int32  `json:"coordinator"`
	ProducerID    int64  `json:"producerId"`
	ProducerEpoch int16  `json:"producerEpoch"`
	TimeoutMs     int32  `json:"timeoutMs"`
	// StartedAt is absent if no transaction has begun.
	StartedAt time.Time `json:"startedAt,omitzero"`
	// Topics lists the partitions of the transaction that have no commit or abort marker yet.
	Topics []TopicPartitions `json:"topics"`
}

func transactionOf(described kadm.DescribedTransaction) Transaction {
	transaction := Transaction{
		TransactionalID: described.TxnID, State: described.State, Coordinator: described.Coordinator, ProducerID: described.ProducerID,
		ProducerEpoch: described.ProducerEpoch, TimeoutMs: described.TimeoutMillis, Topics: byTopic(described.Topics),
	}
	if described.StartTimestamp >= 0 {
		transaction.StartedAt = time.UnixMilli(described.StartTimestamp).UTC()
	}
	return transaction
}

// Transactions lists the transactional ids that the caller may see.
func (c *Client) Transactions(ctx context.Context) ([]Transaction, error) {
	var described kadm.DescribedTransactions
	err := c.retry(ctx, func() error {
		listed, err := c.admin.ListTransactions(ctx, nil, nil)
		if err == nil && len(listed) > 0 {
			described, err = c.admin.DescribeTransactions(ctx, listed.TransactionalIDs()...)
		}
		return c.failure(err, "", "list transactions")
	})
	transactions := []Transaction{}
	for _, transaction := range described.Sorted() {
		if !errors.Is(transaction.Err, kerr.TransactionalIDNotFound) { // It may have expired meanwhile.
			err = cmp.Or(err, c.failure(transaction.Err, "", "describe transaction %q", transaction.TxnID))
			transactions = append(transactions, transactionOf(transaction))
		}
	}
	return transactions, err
}

// TransactionsMayBeMissing reports whether a partition of the transaction log has no leader. The
// transactional ids that it holds then have no coordinator, and no list includes them.
func (c *Client) TransactionsMayBeMissing(ctx context.Context) bool {
	return c.hasOfflinePartition(ctx, "__transaction_state")
}

// DescribeTransaction returns the latest transaction of one id.
func (c *Client) DescribeTransaction(ctx context.Context, id string) (transaction Transaction, err error) {
	err = c.retry(ctx, func() error {
		described, err := c.admin.DescribeTransactions(ctx, id)
		transaction = transactionOf(described[id])
		return c.failure(cmp.Or(err, described[id].Err), "", "describe transaction %q", id)
	})
	if KindOf(err) == NotFound {
		listed, _ := c.admin.ListTransactions(ctx, nil, nil) // On failure, the error just suggests no similar id.
		return Transaction{}, notFound(kerr.TransactionalIDNotFound, "the transactional id", id, listed.TransactionalIDs())
	}
	return transaction, err
}

// CheckOpen returns an error unless the transaction can be aborted.
func (t Transaction) CheckOpen() error {
	if t.State != Ongoing {
		return errorf(Conflict, "%q has no open transaction: its state is %s", t.TransactionalID, t.State)
	}
	return nil
}

// AbortTransaction aborts an open transaction and fences its producer. It sends
// InitProducerId for the transactional id, as a new instance of the producer would (KIP-98).
func (c *Client) AbortTransaction(ctx context.Context, id string, expected ExpectedTransaction) error {
	transaction, err := c.DescribeTransaction(ctx, id)
	if err := cmp.Or(err, transaction.CheckOpen(), expected.check(transaction)); err != nil {
		return err
	}
	request := kmsg.NewPtrInitProducerIDRequest()
	request.TransactionalID, request.TransactionTimeoutMillis = &id, transaction.TimeoutMs
	return c.retry(ctx, func() error {
		response, err := request.RequestWith(ctx, c.kafka)
		if err == nil {
			err = kerr.ErrorForCode(response.ErrorCode)
		}
		if errors.Is(err, kerr.ConcurrentTransactions) {
			return errorf(Unavailable, "the abort of %q has begun, but its markers are not all written", id)
		}
		return c.failure(err, "", "abort transaction %q", id)
	})
}
