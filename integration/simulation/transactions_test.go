//go:build synctests

package simulation

import (
	"context"
	"errors"
	"fmt"
	"time"

	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kgo"
	"github.com/twmb/franz-go/pkg/kversion"

	"github.com/minnow/minnow/integration/history"
	"github.com/minnow/minnow/integration/workload"
)

// transactor runs one transaction after another, whatever became of the last.
type transactor struct {
	sender
	workload.Transactor
	// isOld makes it speak the protocol before KIP-890, in which one epoch has many transactions.
	isOld bool
}

func oldProtocol() kgo.Opt { return kgo.MaxVersions(kversion.V3_5_0()) }

func (w *world) newTransactor(name string, isOld bool) *transactor {
	options := append(producerOptions(w.clientMachine(name, true)), kgo.TransactionalID(name), kgo.TransactionTimeout(8*time.Second))
	if isOld {
		options = append(options, oldProtocol())
	}
	return &transactor{w.newSender(name), workload.Transactor{
		ID: name, Options: options, History: &w.history, Partition: eventsPartition(0), TopicID: w.eventsID,
	}, isOld}
}

func (x *transactor) step(ctx context.Context) bool {
	// A producer that outlasts the coordinator's retries keeps its epoch.
	ctx, cancel := context.WithTimeout(ctx, oneOf(x.rng, 12*time.Second, 45*time.Second))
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
	row := x.nextRow()
	if err = x.sendAll(ctx, transaction, row); err == nil {
		err = x.SendOffset(ctx)
	}
	if err == nil && x.isOld {
		x.offerOpenTransaction()
	}
	choice := x.rng.IntN(workload.Endings)
	if workload.Aborts(choice, err) {
		x.abortedValues.Store(string(row.Value), true)
	}
	x.note("%s: ending the transaction up to record %d with offset %d, choice %d", x.name, x.sent, x.Offset, choice)
	if committed, err = x.End(ctx, transaction, choice, err); committed {
		x.count("committed transactions", 1)
	}
	return committed, err
}

// transactionalKeyPrefix begins the table's keys that transactions write.
const transactionalKeyPrefix = "transactional-"

// nextRow returns the transaction's record for the table. Two share each key, so that
// compaction can remove whole transactions, and then their markers.
func (x *transactor) nextRow() *kgo.Record {
	group := x.Offset / 2
	return &kgo.Record{
		Topic: tableTopic, Partition: int32(group % partitions),
		Key: fmt.Append(nil, transactionalKeyPrefix, x.name, "-", group), Value: fmt.Append(nil, x.name, "-", x.Offset),
	}
}

func (x *transactor) offerOpenTransaction() {
	resume := make(chan struct{})
	select {
	case x.openTransactions <- resume:
		<-resume
	default:
	}
}

func (x *transactor) sendAll(ctx context.Context, transaction *history.Transaction, row *kgo.Record) (err error) {
	count := 2 + x.rng.IntN(5)
	results := make(chan error, count)
	x.Client.Produce(ctx, row, func(_ *kgo.Record, err error) { results <- err })
	for range count - 1 {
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
