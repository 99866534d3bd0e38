package cluster

import (
	"context"
	"errors"
	"fmt"
	"math/rand/v2"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kgo"
	"github.com/twmb/franz-go/pkg/kversion"

	"github.com/minnow/minnow/integration/harness"
	"github.com/minnow/minnow/integration/history"
	"github.com/minnow/minnow/integration/workload"
)

// load is franz-go clients that work without a break, and the history of what they saw.
type load struct {
	t       *testing.T
	cluster *harness.Cluster
	history history.History

	// ctx ends with the first error, and stopping asks the writers to end after their present step.
	ctx              context.Context
	cancel           context.CancelCauseFunc
	stopping         atomic.Bool
	writers, readers sync.WaitGroup
	// progress counts the steps in which the cluster confirmed something, for each client.
	progress map[string]*atomic.Int64

	topics      []string
	transactors []*workload.Transactor
	// consumed has the values that the members of the group have read.
	consumed sync.Map
}

func newLoad(t *testing.T, cluster *harness.Cluster) *load {
	l := &load{t: t, cluster: cluster, progress: map[string]*atomic.Int64{}}
	l.ctx, l.cancel = context.WithCancelCause(t.Context())
	return l
}

// repeat calls step until the load is stopped. An error from it fails the test.
func (l *load) repeat(group *sync.WaitGroup, name string, step func() (isConfirmed bool, err error)) {
	steps := new(atomic.Int64)
	l.progress[name] = steps
	group.Go(func() {
		pace := time.NewTicker(10 * time.Millisecond)
		defer pace.Stop()
		for ; l.ctx.Err() == nil && (group == &l.readers || !l.stopping.Load()); <-pace.C {
			if isConfirmed, err := step(); err != nil {
				l.cancel(fmt.Errorf("%s: %w", name, err))
			} else if isConfirmed {
				steps.Add(1)
			}
		}
	})
}

func (l *load) awaitProgress() {
	l.t.Helper()
	const steps = 5
	goals := map[string]int64{}
	for name, done := range l.progress {
		goals[name] = done.Load() + steps
	}
	harness.Eventually(l.t, func() error {
		harness.Must(l.t, context.Cause(l.ctx))
		for name, goal := range goals {
			if l.progress[name].Load() < goal {
				return fmt.Errorf("%s makes no progress", name)
			}
		}
		return nil
	})
}

func producerOptions(more ...kgo.Opt) []kgo.Opt {
	return append(more, kgo.RecordPartitioner(kgo.ManualPartitioner()), kgo.StopProducerOnDataLossDetected(), kgo.ProducerLinger(0))
}

// sendToEachPartition produces one record to each partition of a topic, announced by note, and waits for them all.
func (l *load) sendToEachPartition(client *kgo.Client, topic, prefix string, note func(history.Partition, string) *history.Write) error {
	var records []*kgo.Record
	writes := map[*kgo.Record]*history.Write{}
	for index := range int32(partitions) {
		record := &kgo.Record{Topic: topic, Partition: index, Value: fmt.Append(nil, prefix, "-", index)}
		records, writes[record] = append(records, record), note(history.Partition{Topic: topic, Index: index}, string(record.Value))
	}
	results := client.ProduceSync(l.ctx, records...)
	for _, result := range results {
		if result.Err == nil {
			writes[result.Record].Acknowledged(result.Record.Offset)
		}
	}
	return results.FirstErr()
}

// startProducer starts an idempotent producer, none of whose records may fail.
func (l *load) startProducer(name, topic string) {
	l.topics = append(l.topics, topic)
	client, round := l.cluster.Client(l.t, producerOptions()...), 0
	l.repeat(&l.writers, name, func() (bool, error) {
		round++
		return true, l.sendToEachPartition(client, topic, fmt.Sprint(name, "-", round), func(partition history.Partition, value string) *history.Write {
			return l.history.Send(name, partition, value)
		})
	})
}

// startTransactor takes the API versions that the client may use, which decide the transaction protocol. A transaction
// may fail while a node restarts, and a new producer then takes over.
func (l *load) startTransactor(id string, topicID [16]byte, versions *kversion.Versions) {
	x := &workload.Transactor{
		ID: id, History: &l.history, Partition: history.Partition{Topic: topic}, TopicID: topicID,
		Options: l.cluster.ClientOptions(producerOptions(kgo.TransactionalID(id), kgo.MaxVersions(versions))...),
	}
	l.transactors = append(l.transactors, x)
	l.repeat(&l.writers, id, func() (bool, error) {
		committed, err := l.transact(x)
		if err != nil {
			x.Abandon()
		}
		if errors.Is(err, kerr.OutOfOrderSequenceNumber) || errors.Is(err, kerr.InvalidProducerIDMapping) {
			return false, err
		}
		return committed, nil
	})
}

func (l *load) transact(x *workload.Transactor) (committed bool, err error) {
	if err := x.TakeOver(l.ctx); err != nil {
		return false, err
	}
	transaction, err := x.Begin()
	if err != nil {
		return false, err
	}
	if err = l.sendToEachPartition(x.Client, topic, fmt.Sprint(x.ID, "-", x.Offset), transaction.Send); err == nil {
		err = x.SendOffset(l.ctx)
	}
	return x.End(l.ctx, transaction, rand.IntN(workload.Endings), err)
}

// startMember starts a read_committed member of a group, which commits what it has read.
func (l *load) startMember(name string) {
	client, polls := l.cluster.Client(l.t, kgo.ConsumerGroup("members"), kgo.ConsumeTopics(topic), kgo.FetchIsolationLevel(kgo.ReadCommitted()),
		kgo.HeartbeatInterval(200*time.Millisecond), kgo.AutoCommitInterval(200*time.Millisecond), kgo.FetchMaxWait(200*time.Millisecond)), 0
	l.repeat(&l.readers, name, func() (bool, error) {
		fetches := client.PollFetches(l.ctx)
		for _, failure := range fetches.Errors() {
			if _, isLost := errors.AsType[*kgo.ErrDataLoss](failure.Err); isLost {
				return false, failure.Err
			}
		}
		// Any rebalance may make a member seek, so to the history each poll has a reader of its own.
		polls++
		fetches.EachRecord(func(record *kgo.Record) {
			l.history.Read(fmt.Sprint(name, " in poll ", polls), history.Partition{Topic: topic, Index: record.Partition}, record.Offset, string(record.Value))
			l.consumed.Store(string(record.Value), true)
		})
		return fetches.NumRecords() > 0, nil
	})
}

// finish stops the clients, reads everything once more, and fails the test on any fault.
func (l *load) finish() {
	t := l.t
	t.Helper()
	l.stopping.Store(true)
	ctx, client := harness.Context(t), l.cluster.Client(t)
	l.writers.Wait()
	for _, x := range l.transactors {
		x.Abandon()
		harness.Eventually(t, func() error { return x.TakeOver(ctx) })
		x.Abandon()
		harness.Eventually(t, func() error { return workload.FetchOffset(ctx, client, &l.history, x.ID, x.Partition) })
	}
	for _, name := range l.topics {
		for _, stored := range l.cluster.ReadCommitted(t, name) {
			l.history.Read(history.FinalReader, history.Partition{Topic: name, Index: stored.Partition}, stored.Offset, string(stored.Value))
			if name == topic {
				l.awaitConsumed(string(stored.Value))
			}
		}
	}
	harness.Must(t, context.Cause(l.ctx))
	l.cancel(nil)
	l.readers.Wait()
	t.Log(&l.history)
	if found := l.history.Check(); len(found) > 0 {
		t.Errorf("%d faults, the first of them: %v", len(found), found[:min(len(found), 20)])
	}
}

func (l *load) awaitConsumed(value string) {
	l.t.Helper()
	harness.Eventually(l.t, func() error {
		harness.Must(l.t, context.Cause(l.ctx))
		if _, ok := l.consumed.Load(value); !ok {
			return fmt.Errorf("the group has not read %q", value)
		}
		return nil
	})
}
