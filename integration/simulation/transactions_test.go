//go:build synctests

package simulation

import (
	"context"
	"errors"
	"time"

	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kgo"

	"github.com/minnow/minnow/integration/history"
	"github.com/minnow/minnow/integration/workload"
)

// transactor runs one transaction after another, whatever became of the last.
type transactor struct {
	sender
	workload.Transactor
}

func (w *world) newTransactor(name string, options []kgo.Opt) *transactor {
	options = append(producerOptions(options), kgo.TransactionalID(name), kgo.TransactionTimeout(8*time.Second))
	return &transactor{w.newSender(name), workload.Transactor{
		ID: name, Options: options, History: &w.history, Partition: eventsPartition(0), TopicID: w.eventsID,
	}}
}

func (x *transactor) step(ctx context.Context) bool {
	ctx, cancel := context.WithTimeout(ctx, 12*time.Second)
	defer cancel()
	committed, err := false, x.TakeOver(ctx)
	if err == nil {
		err = x.fetchOffset(ctx, x.Client, x.name)
	}
	if err == nil {
		committed, err = x.transact(ctx)
	}
	if errors.Is(err, kerr.OutOfOrderSequenceNumber) {
		x.fail("%s: %v", x.name, err)
	}
	if err != nil {
		x.note("%s: %v", x.name, err)
		x.Abandon()
	}
	return committed
}

func (x *transactor) transact(ctx context.Context) (committed bool, err error) {
	transaction, err := x.Begin()
	if err != nil {
		return false, err
	}
	if err = x.sendAll(ctx, transaction); err == nil {
		err = x.SendOffset(ctx)
	}
	choice := x.rng.IntN(workload.Endings)
	x.note("%s: ending the transaction up to record %d with offset %d, choice %d", x.name, x.sent, x.Offset, choice)
	if committed, err = x.End(ctx, transaction, choice, err); committed {
		x.count("committed transactions", 1)
	}
	return committed, err
}

func (x *transactor) sendAll(ctx context.Context, transaction *history.Transaction) (err error) {
	count := 1 + x.rng.IntN(5)
	results := make(chan error, count)
	for range count {
		x.send(ctx, x.Client, transaction.Send, func(err error) { results <- err })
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

func (x *transactor) finish() {
	x.Abandon()
	x.eventually(x.name+" has a successor", x.TakeOver)
	x.Abandon()
	x.eventually(x.name+" has a stable offset", func(ctx context.Context) error { return x.fetchOffset(ctx, x.admin, x.name) })
}
