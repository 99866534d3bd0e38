// Package workload holds the clients' work that the crash tests and the simulation
// share. It notes what it does in a history, and leaves waiting and retries to its
// callers, which run on real time and on fake time.
package workload

import (
	"context"

	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kgo"
	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/minnow/minnow/integration/history"
)

// Endings is the number of choices that Transactor.End takes.
const Endings = 10

// Transactor runs transactions of its caller's records and an offset of the group
// that has the name of its transactional id. It is not safe for concurrent use.
type Transactor struct {
	ID string
	// Options are those of each producer, with ID as the transactional id.
	Options []kgo.Opt
	History *history.History
	// Partition is the one whose offset is committed, of the topic with TopicID.
	Partition history.Partition
	TopicID   [16]byte

	// Client is the present producer, from TakeOver until Abandon.
	Client *kgo.Client
	// Offset is that of the latest transaction.
	Offset int64
}

// TakeOver starts a producer if there is none, which ends whatever the last one left open.
func (x *Transactor) TakeOver(ctx context.Context) (err error) {
	if x.Client != nil {
		return nil
	}
	if x.Client, err = kgo.NewClient(x.Options...); err != nil {
		return err
	}
	if _, _, err = x.Client.ProducerID(ctx); err != nil {
		x.Abandon()
	}
	return err
}

// Abandon closes the producer, if there is one, without ending its transaction.
func (x *Transactor) Abandon() {
	if x.Client != nil {
		x.Client.Close()
		x.Client = nil
	}
}

// Begin starts a transaction that is to have the next offset.
func (x *Transactor) Begin() (*history.Transaction, error) {
	if err := x.Client.BeginTransaction(); err != nil {
		return nil, err
	}
	transaction := x.History.Begin(x.ID)
	x.Offset++
	transaction.CommitOffset(x.ID, x.Partition, x.Offset)
	return transaction, nil
}

// SendOffset makes the requests itself, since franz-go makes them only for a member of a group.
func (x *Transactor) SendOffset(ctx context.Context) error {
	producerID, epoch, err := x.Client.ProducerID(ctx)
	if err != nil {
		return err
	}

	add := kmsg.NewPtrAddOffsetsToTxnRequest()
	add.TransactionalID, add.Group, add.ProducerID, add.ProducerEpoch = x.ID, x.ID, producerID, epoch
	added, err := add.RequestWith(ctx, x.Client)
	if err != nil {
		return err
	}
	if err := kerr.ErrorForCode(added.ErrorCode); err != nil {
		return err
	}

	offset := kmsg.NewTxnOffsetCommitRequestTopicPartition()
	offset.Partition, offset.Offset = x.Partition.Index, x.Offset
	commit := kmsg.NewPtrTxnOffsetCommitRequest()
	commit.TransactionalID, commit.Group, commit.ProducerID, commit.ProducerEpoch = x.ID, x.ID, producerID, epoch
	commit.Topics = []kmsg.TxnOffsetCommitRequestTopic{
		{Topic: x.Partition.Topic, TopicID: x.TopicID, Partitions: []kmsg.TxnOffsetCommitRequestTopicPartition{offset}},
	}
	committed, err := commit.RequestWith(ctx, x.Client)
	if err != nil {
		return err
	}
	return kerr.ErrorForCode(committed.Topics[0].Partitions[0].ErrorCode)
}

// Aborts reports whether End, given a choice and a failure, will never ask for a commit.
func Aborts(choice int, failure error) bool { return failure != nil || choice <= 2 }

// End commits for most choices below Endings, aborts for some, and for one leaves the
// transaction to the next producer. So it does after a failure, which it returns.
func (x *Transactor) End(ctx context.Context, transaction *history.Transaction, choice int, failure error) (committed bool, err error) {
	switch {
	case failure != nil || choice == 0:
		transaction.Aborted()
		x.Abandon()
		return false, failure
	case Aborts(choice, nil):
		transaction.Aborted()
		return false, x.Client.EndTransaction(ctx, kgo.TryAbort)
	}
	if err := x.Client.EndTransaction(ctx, kgo.TryCommit); err != nil {
		return false, err
	}
	transaction.Committed()
	return true, nil
}
