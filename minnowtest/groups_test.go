package minnowtest_test

import (
	"context"
	"fmt"
	"sync"
	"sync/atomic"
	"testing"

	"github.com/twmb/franz-go/pkg/kgo"

	"github.com/minnow/minnow/minnowtest"
)

func inBothProtocols(t *testing.T, test func(t *testing.T, protocol kgo.Opt)) {
	t.Parallel()
	for name, protocol := range map[string]kgo.Opt{"classic": kgo.Balancers(kgo.RangeBalancer()), "consumer": kgo.ServerSideBalancer()} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			test(t, protocol)
		})
	}
}

func TestAPipelineIsSettledOnlyWhenItsLastStageIsDone(t *testing.T) {
	inBothProtocols(t, func(t *testing.T, protocol kgo.Opt) {
		kafka := minnowtest.Start(t, minnowtest.WithTopic("in", 3), minnowtest.WithTopic("out", 2))
		producer := connect(t, kafka)
		var done atomic.Int32
		member(t, kafka, "first", "in", func(r *kgo.Record) { _ = send(t, producer, "out", string(r.Value)) }, protocol)
		member(t, kafka, "second", "out", func(*kgo.Record) { done.Add(1) }, protocol)
		for i := range int32(30) {
			kafka.Produce("in", minnowtest.Record{Key: fmt.Append(nil, i)})
			if kafka.WaitSettled("second", "first"); done.Load() != i+1 {
				t.Fatalf("settled with %d of %d records through", done.Load(), i+1)
			}
		}
	})
}

func TestMarkersAndAbortedRecordsAreNoLag(t *testing.T) {
	t.Parallel()
	kafka := minnowtest.Start(t, minnowtest.WithTopic("t", 1))
	var seen atomic.Int32
	member(t, kafka, "g", "t", func(*kgo.Record) { seen.Add(1) })
	producer := connect(t, kafka, kgo.TransactionalID("x"))
	for _, commit := range []kgo.TransactionEndTry{kgo.TryAbort, kgo.TryCommit, kgo.TryAbort} {
		must(t, producer.BeginTransaction())
		must(t, send(t, producer, "t", "x"))
		must(t, producer.EndTransaction(bounded(t), commit))
		kafka.WaitSettled("g")
	}
	if seen.Load() != 1 {
		t.Errorf("the group saw %d records", seen.Load())
	}
}

func TestAShareGroupIsSettledWhenItHasAcknowledgedAll(t *testing.T) {
	t.Parallel()
	kafka := minnowtest.Start(t, minnowtest.WithTopic("t", 2))
	client := connect(t, kafka, kgo.ShareGroup("workers"), kgo.ConsumeTopics("t"))
	var seen atomic.Int32
	var working sync.WaitGroup
	t.Cleanup(working.Wait)
	working.Go(func() {
		for t.Context().Err() == nil {
			seen.Add(int32(client.PollFetches(t.Context()).NumRecords()))
		}
	})
	kafka.WaitSettled("workers")
	kafka.Produce("t", minnowtest.Record{Partition: 0}, minnowtest.Record{Partition: 1})
	if kafka.WaitSettled("workers"); seen.Load() != 2 {
		t.Errorf("settled after %d records", seen.Load())
	}
}

func TestARebalanceTakesPartitionsAwayAndGivesThemBack(t *testing.T) {
	inBothProtocols(t, func(t *testing.T, protocol kgo.Opt) {
		kafka := minnowtest.Start(t, minnowtest.WithTopic("t", 2))
		var revoked atomic.Int32
		owners := make(chan struct{}, 100)
		for range 2 {
			first := sync.OnceFunc(func() { owners <- struct{}{} })
			member(t, kafka, "g", "t", ignore, protocol,
				kgo.OnPartitionsAssigned(func(_ context.Context, _ *kgo.Client, assigned map[string][]int32) {
					if len(assigned["t"]) > 0 {
						first()
					}
				}),
				kgo.OnPartitionsRevoked(func(_ context.Context, _ *kgo.Client, lost map[string][]int32) { revoked.Add(int32(len(lost["t"]))) }))
		}
		<-owners
		<-owners
		kafka.Produce("t", minnowtest.Record{Partition: 0}, minnowtest.Record{Partition: 1})
		kafka.WaitSettled("g")
		revoked.Store(0)
		kafka.Rebalance("g")
		if kafka.WaitSettled("g"); revoked.Load() != 2 {
			t.Errorf("%d partitions were revoked", revoked.Load())
		}
	})
}
