package crash

import (
	"context"
	"math/rand/v2"

	"github.com/twmb/franz-go/pkg/kgo"
	"github.com/twmb/franz-go/pkg/kversion"

	"github.com/minnow/minnow/integration/harness"
	"github.com/minnow/minnow/integration/workload"
)

// transactor runs one transaction after another, across all restarts.
type transactor struct {
	sender
	workload.Transactor
}

// newTransactor takes the API versions that the client may use, which decide the transaction protocol.
func newTransactor(s *stage, id string, versions *kversion.Versions) *transactor {
	x := &transactor{sender{stage: s, name: id}, workload.Transactor{
		ID: id, History: &s.history, Partition: partition(0), TopicID: s.topicID,
		Options: s.ClientOptions(producerOptions(kgo.TransactionalID(id), kgo.MaxVersions(versions))...),
	}}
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
	if err = x.send(ctx, x.Client, 1+rand.IntN(12), transaction.Send); err == nil {
		err = retry(ctx, func() error { return x.SendOffset(ctx) })
	}
	_, err = x.End(ctx, transaction, rand.IntN(workload.Endings), err)
	return err
}

// finish returns when the last transaction has ended.
func (x *transactor) finish() {
	ctx := harness.Context(x.t)
	harness.Must(x.t, retry(ctx, func() error { return x.TakeOver(ctx) }))
}
