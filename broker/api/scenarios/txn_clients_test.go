package scenarios

import (
	"errors"
	"slices"
	"strconv"
	"testing"
	"time"

	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kgo"
	"github.com/twmb/franz-go/pkg/kmsg"
	"github.com/twmb/franz-go/pkg/kversion"

	"github.com/minnow/minnow/broker/node/nodetest"
)

// clientOptions makes a franz-go producer with the id "x" speak the protocol.
func clientOptions(p nodetest.TxnProtocol, more ...kgo.Opt) []kgo.Opt {
	options := append([]kgo.Opt{kgo.TransactionalID("x"), kgo.RecordPartitioner(kgo.ManualPartitioner())}, more...)
	if !p.BumpsEpoch() {
		options = append(options, kgo.MaxVersions(kversion.V3_9_0()))
	}
	return options
}

// beginWith opens a transaction and writes the values to the partitions of "t" in turn.
func beginWith(t *testing.T, client *kgo.Client, values ...string) {
	t.Helper()
	err := client.BeginTransaction()
	for i, value := range values {
		err = errors.Join(err, client.ProduceSync(t.Context(), &kgo.Record{Topic: "t", Partition: int32(i % 3), Value: []byte(value)}).FirstErr())
	}
	if err != nil {
		t.Fatal(err)
	}
}

func mustEnd(t *testing.T, client *kgo.Client, outcome kgo.TransactionEndTry) {
	t.Helper()
	if err := client.EndTransaction(t.Context(), outcome); err != nil {
		t.Fatal(err)
	}
}

func wantConsumed(t *testing.T, client *kgo.Client, want ...string) {
	t.Helper()
	var got []string
	for _, record := range nodetest.Consume(t, client, len(want)) {
		got = append(got, string(record.Value))
	}
	if slices.Sort(got); !slices.Equal(got, slices.Sorted(slices.Values(want))) {
		t.Fatalf("consumed %q, want %q", got, want)
	}
}

func committedReader(b *nodetest.Broker, topic string) *kgo.Client {
	return b.Client(kgo.ConsumeTopics(topic), kgo.FetchIsolationLevel(kgo.ReadCommitted()))
}

func TestReadCommittedSeesOnlyCommittedTransactions(t *testing.T) {
	nodetest.InBothProtocols(t, func(t *testing.T, protocol nodetest.TxnProtocol) {
		b := nodetest.Start(t, nodetest.TxnSettings()...)
		producer, reader := b.Client(clientOptions(protocol)...), committedReader(b, "t")
		beginWith(t, producer, "aborted", "aborted", "aborted")
		mustEnd(t, producer, kgo.TryAbort)
		beginWith(t, producer, "a", "b", "c")
		wantConsumed(t, b.Client(kgo.ConsumeTopics("t")), "aborted", "aborted", "aborted", "a", "b", "c")
		if values, _ := b.Dial().ReadCommitted(); len(values) > 0 {
			t.Fatalf("read %q before the commit", values)
		}
		mustEnd(t, producer, kgo.TryCommit)
		wantConsumed(t, reader, "a", "b", "c")

		if _, epoch, err := producer.ProducerID(t.Context()); err != nil || (epoch == 2) != protocol.BumpsEpoch() {
			t.Fatalf("after two transactions the epoch is %d, %v", epoch, err)
		}
		b.Restart()
		wantConsumed(t, committedReader(b, "t"), "a", "b", "c")
	})
}

func TestNewProducerFencesTheOld(t *testing.T) {
	nodetest.InBothProtocols(t, func(t *testing.T, protocol nodetest.TxnProtocol) {
		b := nodetest.Start(t, nodetest.TxnSettings()...)
		zombie, successor := b.Client(clientOptions(protocol)...), b.Client(clientOptions(protocol)...)
		beginWith(t, zombie, "zombie", "zombie")
		beginWith(t, successor, "successor")
		if err := zombie.EndTransaction(t.Context(), kgo.TryCommit); !errors.Is(err, kerr.ProducerFenced) {
			t.Fatalf("the old producer's commit gave %v", err)
		}
		mustEnd(t, successor, kgo.TryCommit)
		w := b.Dial()
		nodetest.Eventually(t, "the transaction is complete", w.TransactionIsComplete)
		w.WantCommitted("successor")
	})
}

func TestAbandonedTransactionTimesOut(t *testing.T) {
	nodetest.InBothProtocols(t, func(t *testing.T, protocol nodetest.TxnProtocol) {
		// The sweep is off until the restart, so the write cannot lose a race with it.
		const sweep = "transaction.abort.timed.out.transaction.cleanup.interval.ms"
		b := nodetest.Start(t, nodetest.TxnSettings(sweep, "3600000")...)
		producer := b.Client(clientOptions(protocol, kgo.TransactionTimeout(time.Millisecond))...)
		beginWith(t, producer, "abandoned")
		b.Dial().MustProduce("t", 0, "held back")
		b.Values[sweep] = "5"
		b.Restart()
		wantConsumed(t, committedReader(b, "t"), "held back")
		if err := producer.EndTransaction(t.Context(), kgo.TryCommit); err == nil {
			t.Fatal("a transaction that had timed out was committed")
		}
	})
}

func TestIdleTransactionalIDExpires(t *testing.T) {
	b := nodetest.Start(t, nodetest.TxnSettings("transactional.id.expiration.ms", "1", "transaction.remove.expired.transaction.cleanup.interval.ms", "5")...)
	p := b.NewTransactor(nodetest.ClassicTxn())
	nodetest.Eventually(t, "the id has expired", func() bool {
		return len(nodetest.Ask[*kmsg.ListTransactionsResponse](p.Wire, kmsg.NewPtrListTransactionsRequest()).TransactionStates) == 0
	})
	if next := b.NewTransactor(nodetest.ClassicTxn()); next.ID == p.ID {
		t.Fatal("the expired id kept its producer id")
	}
}

func TestCopyIsExactThroughAborts(t *testing.T) {
	nodetest.InBothProtocols(t, func(t *testing.T, protocol nodetest.TxnProtocol) {
		b := nodetest.Start(t, nodetest.TxnSettings("minnow.topics", "t:3,in:1")...)
		var want []string
		for i := range 20 {
			want = append(want, strconv.Itoa(i))
		}
		w := b.Dial()
		w.MustProduce("in", 0, want...)
		session, err := kgo.NewGroupTransactSession(clientOptions(protocol,
			kgo.SeedBrokers(b.Addr()), kgo.ConsumerGroup("g"), kgo.ConsumeTopics("in"), kgo.FetchMaxWait(10*time.Millisecond))...)
		if err != nil {
			t.Fatal(err)
		}
		defer session.Close()
		for round, copied := 0, 0; copied < len(want); round++ {
			var values []string
			for _, record := range nodetest.Consume(t, session.Client(), 5) {
				values = append(values, string(record.Value))
			}
			beginWith(t, session.Client(), values...)
			committed, err := session.End(t.Context(), round%3 != 1)
			if err != nil {
				t.Fatal(err)
			}
			if committed {
				copied += len(values)
			}
		}
		nodetest.Eventually(t, "the transaction is complete", w.TransactionIsComplete)
		got, stable := w.ReadCommitted()
		if slices.Sort(got); !stable || !slices.Equal(got, slices.Sorted(slices.Values(want))) {
			t.Fatalf("the copy is %q, stable %t", got, stable)
		}
	})
}
