//go:build synctests

package minnowtest_test

import (
	"context"
	"errors"
	"net"
	"sync/atomic"
	"syscall"
	"testing"
	"testing/synctest"
	"time"

	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kgo"

	"github.com/minnow/minnow/minnowtest"
)

func TestAClusterFailsOverOnFakeTime(t *testing.T) {
	t.Parallel()
	synctest.Test(t, func(t *testing.T) {
		kafka := minnowtest.Start(t, minnowtest.WithoutSockets(), minnowtest.WithBrokers(3), minnowtest.WithTopic("t", 1),
			minnowtest.WithSetting("offsets.topic.num.partitions", "3"))
		member(t, kafka, "g", "t", ignore)
		client := connect(t, kafka)
		must(t, send(t, client, "t", "first"))
		leader := kafka.Leader("t", 0)
		kafka.Kill(leader)
		must(t, send(t, client, "t", "second"))
		kafka.Restart(leader)
		kafka.WaitSettled("g")
		wantValues(t, kafka.Records("t"), "first", "second")
		kafka.Advance(8 * day)
		wantValues(t, kafka.Records("t"))
		kafka.Reset()
	})
}

func TestDelaysAndSessionTimeoutsPassOnFakeTime(t *testing.T) {
	t.Parallel()
	synctest.Test(t, func(t *testing.T) {
		kafka := minnowtest.Start(t, minnowtest.WithoutSockets(), minnowtest.WithTopic("t", 1), minnowtest.WithTimeout(time.Hour),
			minnowtest.WithSetting("minnow.profile", "kafka"), minnowtest.WithSetting("offsets.topic.replication.factor", "1"))
		kafka.Inject(minnowtest.Fault{API: "Produce", Delay: 7 * time.Second, Times: 1})
		began := time.Now()
		if must(t, send(t, connect(t, kafka), "t", "x")); time.Since(began).Round(time.Second) != 7*time.Second {
			t.Errorf("the produce took %v", time.Since(began))
		}

		var isDead atomic.Bool
		slow := []kgo.Opt{kgo.HeartbeatInterval(3 * time.Second), kgo.FetchMaxWait(5 * time.Second), kgo.RetryBackoffFn(func(int) time.Duration { return time.Second })}
		member(t, kafka, "g", "t", ignore, append(slow, kgo.ClientID("doomed"), kgo.Dialer(func(ctx context.Context, network, address string) (net.Conn, error) {
			if isDead.Load() {
				return nil, syscall.ECONNREFUSED
			}
			return kafka.Dial(ctx, network, address)
		}))...)
		kafka.WaitSettled("g")
		isDead.Store(true)
		kafka.Inject(minnowtest.Fault{ClientID: "doomed", Disconnect: true})
		kafka.Produce("t", value("for the successor"))
		began = time.Now()
		member(t, kafka, "g", "t", ignore, slow...)
		if kafka.WaitSettled("g"); time.Since(began) < 40*time.Second {
			t.Errorf("the successor took over after %v, within the session timeout", time.Since(began))
		}
	})
}

func TestATimeoutNamesWhatIsInTheWay(t *testing.T) {
	t.Parallel()
	synctest.Test(t, func(t *testing.T) {
		f := startFailing(t, minnowtest.WithoutSockets(), minnowtest.WithTimeout(time.Second), minnowtest.WithTopic("t", 1), minnowtest.WithTopic("wide", 12))
		settle := func() { f.WaitSettled("g") }
		f.want(`WaitSettled, after 1s: timed out: there is no group "g"`, settle)
		f.want(`the topic "t" has 0 of 2 records`, func() { f.WaitRecords("t", 2) })
		f.want(`timed out: there is no topic "u"`, func() { f.WaitRecords("u", 1) })
		f.want("0 of 1 requests have met the fault", func() { f.Inject(minnowtest.Fault{API: "DeleteGroups", Disconnect: true}).WaitHits(1) })

		consumer := connect(t, f.Cluster, kgo.ConsumerGroup("g"), kgo.ConsumeTopics("t"), kgo.DisableAutoCommit())
		f.want("", func() { settle(); f.Produce("t", value("a"), value("b")) })
		f.want(`the group "g" has committed nothing for t-0, which ends at 2`, settle)
		must(t, consumer.CommitRecords(bounded(t), consumer.PollRecords(bounded(t), 1).Records()...))
		producer := connect(t, f.Cluster, kgo.TransactionalID("x"))
		must(t, producer.BeginTransaction())
		must(t, send(t, producer, "t", "c"))
		f.want(`the transaction of "x" is open (Ongoing); the group "g" is at offset 1 of t-0, which ends at 3`, settle)
		must(t, producer.EndTransaction(bounded(t), kgo.TryAbort))

		f.want("", func() { f.Inject(minnowtest.Fault{API: "JoinGroup", Delay: time.Hour}); f.Rebalance("g") })
		f.want(`the group "g" is rebalancing (PreparingRebalance)`, settle)
		f.ClearFaults()
		consumer.Close()
		f.want(`the group "g" has no members`, settle)
		f.want("has no members", func() { f.Rebalance("g") })

		connect(t, f.Cluster, kgo.ConsumerGroup("many"), kgo.ConsumeTopics("wide"))
		for partition := range int32(12) {
			f.want("", func() { f.Produce("wide", minnowtest.Record{Partition: partition}) })
		}
		f.want("wide-9, which ends at 1; and 2 more", func() { f.WaitSettled("many") })
	})
}

func TestAFetchThatIsAlreadyWaitingMeetsANewFault(t *testing.T) {
	t.Parallel()
	synctest.Test(t, func(t *testing.T) {
		kafka := minnowtest.Start(t, minnowtest.WithoutSockets(), minnowtest.WithTopic("t", 2))
		client := connect(t, kafka, kgo.ConsumeTopics("t"), kgo.FetchMaxWait(10*time.Second))
		kafka.Produce("t", minnowtest.Record{Partition: 0}, minnowtest.Record{Partition: 1})
		for polled := 0; polled < 2; {
			polled += client.PollFetches(bounded(t)).NumRecords()
		}
		// The fetch that now waits is one of a session, and need not name the partition.
		synctest.Wait()
		broken := kafka.Inject(minnowtest.Fault{API: "Fetch", Topic: "t", Partitions: []int32{1}, Error: "TOPIC_AUTHORIZATION_FAILED"})
		kafka.Produce("t", minnowtest.Record{Partition: 1})
		if fetches := client.PollFetches(bounded(t)); !errors.Is(fetches.Err(), kerr.TopicAuthorizationFailed) || fetches.NumRecords() > 0 {
			t.Fatalf("got %d records and %v", fetches.NumRecords(), fetches.Err())
		}
		broken.Clear()
		for ctx := bounded(t); client.PollFetches(ctx).NumRecords() == 0; {
			must(t, ctx.Err())
		}
	})
}

// On fake time only waiting takes time, so this counts what no machine could speed up.
func TestAStartWaitsForNoTickOfRaft(t *testing.T) {
	t.Parallel()
	for range 20 {
		synctest.Test(t, func(t *testing.T) {
			began := time.Now()
			minnowtest.Start(t, minnowtest.WithoutSockets(), minnowtest.WithBrokers(3), minnowtest.WithTopic("t", 1))
			if waited := time.Since(began); waited >= 100*time.Millisecond {
				t.Errorf("the start waited %v", waited)
			}
		})
	}
}
