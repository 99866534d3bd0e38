//go:build synctests

package simulation

import (
	"context"
	"errors"
	"time"

	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kgo"
	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/minnow/minnow/integration/history"
)

// transactor runs transactions of records and an offset of the group that has
// its name. It commits most, aborts some, and leaves some to its successor.
type transactor struct {
	producer
	options []kgo.Opt
	offset  int64
}

func (w *world) newTransactor(name string, options []kgo.Opt) *transactor {
	options = append(producerOptions(options), kgo.TransactionalID(name), kgo.TransactionTimeout(8*time.Second))
	return &transactor{producer: producer{world: w, name: name, rng: w.random(name)}, options: options}
}

func (x *transactor) step(ctx context.Context) bool {
	ctx, cancel := context.WithTimeout(ctx, 12*time.Second)
	defer cancel()
	committed, err := false, x.takeOver(ctx)
	if err == nil {
		err = x.fetchOffset(ctx, x.client, x.name)
	}
	if err == nil {
		committed, err = x.transact(ctx)
	}
	if errors.Is(err, kerr.OutOfOrderSequenceNumber) {
		x.fail("%s: %v", x.name, err)
	}
	if err != nil {
		x.note("%s: %v", x.name, err)
		x.abandon()
	}
	return committed
}

func (x *transactor) transact(ctx context.Context) (committed bool, err error) {
	if err := x.client.BeginTransaction(); err != nil {
		return false, err
	}
	transaction := x.history.Begin(x.name)
	x.offset++
	transaction.CommitOffset(x.name, eventsPartition(0), x.offset)
	if err = x.sendAll(ctx, transaction); err == nil {
		err = x.sendOffset(ctx)
	}
	choice := x.rng.IntN(10)
	x.note("%s: ending the transaction up to record %d with offset %d, choice %d", x.name, x.sent, x.offset, choice)
	switch {
	case err != nil || choice == 0:
		transaction.Aborted()
		x.abandon()
	case choice <= 2:
		transaction.Aborted()
		err = x.client.EndTransaction(ctx, kgo.TryAbort)
	default:
		err = x.client.EndTransaction(ctx, kgo.TryCommit)
		if committed = err == nil; committed {
			transaction.Committed()
			x.count("committed transactions", 1)
		}
	}
	return committed, err
}

func (x *transactor) sendAll(ctx context.Context, transaction *history.Transaction) (err error) {
	count := 1 + x.rng.IntN(5)
	results := make(chan error, count)
	for range count {
		x.send(ctx, transaction.Send, func(err error) { results <- err })
	}
	for ; count > 0 && err == nil; count-- {
		select {
		case err = <-results:
		case <-ctx.Done():
			err = ctx.Err()
		}
	}
	return err
}

// sendOffset makes the requests itself, since franz-go makes them only for a member of a group.
func (x *transactor) sendOffset(ctx context.Context) error {
	producerID, epoch, err := x.client.ProducerID(ctx)
	if err != nil {
		return err
	}
	add := kmsg.NewPtrAddOffsetsToTxnRequest()
	add.TransactionalID, add.Group, add.ProducerID, add.ProducerEpoch = x.name, x.name, producerID, epoch
	added, err := add.RequestWith(ctx, x.client)
	if err != nil {
		return err
	}
	if err := kerr.ErrorForCode(added.ErrorCode); err != nil {
		return err
	}
	offset := kmsg.NewTxnOffsetCommitRequestTopicPartition()
	offset.Offset = x.offset
	commit := kmsg.NewPtrTxnOffsetCommitRequest()
	commit.TransactionalID, commit.Group, commit.ProducerID, commit.ProducerEpoch = x.name, x.name, producerID, epoch
	commit.Topics = []kmsg.TxnOffsetCommitRequestTopic{
		{Topic: eventsTopic, TopicID: x.eventsID, Partitions: []kmsg.TxnOffsetCommitRequestTopicPartition{offset}},
	}
	response, err := commit.RequestWith(ctx, x.client)
	if err != nil {
		return err
	}
	return kerr.ErrorForCode(response.Topics[0].Partitions[0].ErrorCode)
}

// takeOver starts a producer if there is none, which ends whatever the last one left open.
func (x *transactor) takeOver(ctx context.Context) error {
	if x.client != nil {
		return nil
	}
	x.client = newClient(x.options)
	_, _, err := x.client.ProducerID(ctx)
	if err != nil {
		x.abandon()
	}
	return err
}

func (x *transactor) abandon() {
	if x.client != nil {
		x.client.Close()
		x.client = nil
	}
}

func (x *transactor) finish() {
	x.abandon()
	x.eventually(x.name+" has a successor", x.takeOver)
	x.abandon()
	x.eventually(x.name+" has a stable offset", func(ctx context.Context) error { return x.fetchOffset(ctx, x.admin, x.name) })
}
