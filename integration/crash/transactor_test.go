package crash

import (
	"context"
	"math/rand/v2"
	"slices"

	"github.com/twmb/franz-go/pkg/kgo"
	"github.com/twmb/franz-go/pkg/kmsg"
	"github.com/twmb/franz-go/pkg/kversion"

	"github.com/minnow/minnow/integration/harness"
	"github.com/minnow/minnow/integration/history"
	"github.com/minnow/minnow/integration/workload"
)

// transactor runs one transaction after another, across all restarts.
type transactor struct {
	sender
	workload.Transactor

	// addsPartitions says that the client sends AddPartitionsToTxn.
	addsPartitions bool
}

// newTransactor takes the API versions that the client may use, which decide the transaction protocol.
func newTransactor(s *fixture, id string, versions *kversion.Versions) *transactor {
	const produceAddsPartitions = 12
	produceVersion, _ := versions.LookupMaxKeyVersion(kmsg.Produce.Int16())
	x := &transactor{sender{fixture: s, name: id}, workload.Transactor{
		ID: id, History: &s.history, Partition: partition(0), TopicID: s.topicID,
		Options: s.ClientOptions(producerOptions(kgo.TransactionalID(id), kgo.MaxVersions(versions))...),
	}, produceVersion < produceAddsPartitions}
	s.t.Cleanup(x.Abandon)
	return x
}

func (x *transactor) step(ctx context.Context) error {
	if err := retry(ctx, func() error { return x.TakeOver(ctx) }); err != nil {
		return err
	}
	if err := x.fetchOffset(ctx, x.Client, x.ID); err != nil {
		return err
	}
	err := x.transact(ctx)
	if isOutage(err) {
		x.Abandon()
		return nil
	}
	return err
}

func (x *transactor) transact(ctx context.Context) error {
	transaction, err := x.Begin()
	if err != nil {
		return err
	}
	if err = x.sendRecords(ctx, transaction); err == nil {
		err = retry(ctx, func() error { return x.SendOffset(ctx) })
	}
	_, err = x.End(ctx, transaction, rand.IntN(workload.Endings), err)
	return err
}

func (x *transactor) sendRecords(ctx context.Context, transaction *history.Transaction) error {
	indexes := randomPartitions(1 + rand.IntN(12))
	// If a Produce and an AddPartitionsToTxn fail together, and the next batch of a partition was waiting for the latter,
	// franz-go 1.22 never resends the earlier batch. So each partition joins the transaction with a lone record.
	if x.addsPartitions {
		if err := x.send(ctx, x.Client, slices.Compact(slices.Sorted(slices.Values(indexes))), transaction.Send); err != nil {
			return err
		}
	}
	return x.send(ctx, x.Client, indexes, transaction.Send)
}

// finish returns when the last transaction has ended.
func (x *transactor) finish() {
	ctx := harness.Context(x.t)
	harness.Must(x.t, retry(ctx, func() error { return x.TakeOver(ctx) }))
}
