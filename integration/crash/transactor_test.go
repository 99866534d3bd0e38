package crash

import (
	"context"
	"math/rand/v2"

	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kgo"
	"github.com/twmb/franz-go/pkg/kmsg"
	"github.com/twmb/franz-go/pkg/kversion"

	"github.com/minnow/minnow/integration/harness"
)

// transactor runs transactions of records and a group's offset. It commits most, aborts some, and leaves some to the
// next producer with its id. The group has the name of the transactional id.
type transactor struct {
	producer

	id      string
	options []kgo.Opt
	offset  int64
}

// newTransactor takes the API versions that the client may use, which decide the transaction protocol.
func newTransactor(s *stage, id string, versions *kversion.Versions) *transactor {
	x := &transactor{
		producer: producer{stage: s, name: id},
		id:       id,
		options:  s.ClientOptions(producerOptions(kgo.TransactionalID(id), kgo.MaxVersions(versions))...),
	}
	s.t.Cleanup(x.abandon)
	return x
}

func (x *transactor) step(ctx context.Context) error {
	if err := retry(ctx, func() error { return x.takeOver(ctx) }); err != nil {
		return err
	}
	if err := x.fetchOffset(ctx, x.client, x.id); err != nil {
		return err
	}
	err := x.transact(ctx)
	if isOutage(err) {
		x.abandon()
		return nil
	}
	return err
}

func (x *transactor) transact(ctx context.Context) error {
	if err := x.client.BeginTransaction(); err != nil {
		return err
	}
	transaction := x.history.Begin(x.id)
	x.offset++
	transaction.CommitOffset(x.id, partition(0), x.offset)
	err := x.send(ctx, 1+rand.IntN(12), transaction.Send)
	if err == nil {
		err = retry(ctx, func() error { return x.sendOffset(ctx) })
	}

	switch choice := rand.IntN(10); {
	case err != nil || choice == 0:
		transaction.Aborted()
		x.abandon()
	case choice <= 2:
		transaction.Aborted()
		err = x.client.EndTransaction(ctx, kgo.TryAbort)
	default:
		if err = x.client.EndTransaction(ctx, kgo.TryCommit); err == nil {
			transaction.Committed()
		}
	}
	return err
}

// takeOver starts a producer if there is none, which ends whatever the last one left open.
func (x *transactor) takeOver(ctx context.Context) (err error) {
	if x.client != nil {
		return nil
	}
	if x.client, err = kgo.NewClient(x.options...); err != nil {
		return err
	}
	if _, _, err = x.client.ProducerID(ctx); err != nil {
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

// finish returns when the last transaction has ended.
func (x *transactor) finish() {
	ctx := harness.Context(x.t)
	harness.Must(x.t, retry(ctx, func() error { return x.takeOver(ctx) }))
}

// sendOffset makes the requests itself, since franz-go makes them only for a member of a group.
func (x *transactor) sendOffset(ctx context.Context) error {
	producerID, epoch, err := x.client.ProducerID(ctx)
	if err != nil {
		return err
	}

	add := kmsg.NewPtrAddOffsetsToTxnRequest()
	add.TransactionalID, add.Group, add.ProducerID, add.ProducerEpoch = x.id, x.id, producerID, epoch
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
	commit.TransactionalID, commit.Group, commit.ProducerID, commit.ProducerEpoch = x.id, x.id, producerID, epoch
	commit.Topics = []kmsg.TxnOffsetCommitRequestTopic{
		{Topic: topic, TopicID: x.topicID, Partitions: []kmsg.TxnOffsetCommitRequestTopicPartition{offset}},
	}
	committed, err := commit.RequestWith(ctx, x.client)
	if err != nil {
		return err
	}
	return kerr.ErrorForCode(committed.Topics[0].Partitions[0].ErrorCode)
}
