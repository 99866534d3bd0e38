package node_test

import (
	"os"
	"sync/atomic"
	"testing"
	"time"

	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/minnow/minnow/broker/node/nodetest"
	"github.com/minnow/minnow/internal/platform/dataclock"
	"github.com/minnow/minnow/protocol/batch"
	"github.com/minnow/minnow/protocol/errcode"
)

const decade = 10 * 365 * 24 * time.Hour

// clockedBroker is a broker on a machine whose wall clock is off by as much as a test says.
type clockedBroker struct {
	*nodetest.Broker
	off atomic.Int64
}

func startClocked(t *testing.T, off time.Duration) *clockedBroker {
	settings := nodetest.SettingsOf(nodetest.TxnSettings("log.dirs", t.TempDir(), "minnow.durability", "os", "transaction.abort.timed.out.transaction.cleanup.interval.ms", "1")...)
	b := &clockedBroker{Broker: &nodetest.Broker{T: t, Values: settings}}
	b.powerUp(off)
	b.Start()
	return b
}

func (b *clockedBroker) wall() time.Time { return time.Now().Add(time.Duration(b.off.Load())) }

func (b *clockedBroker) powerUp(off time.Duration) {
	b.off.Store(int64(off))
	b.Options.Clock = dataclock.New(dataclock.Options{Earliest: time.Now().Add(-time.Hour), Wall: b.wall})
}

func (b *clockedBroker) reboot(off time.Duration) {
	if err := b.Close(); err != nil {
		b.T.Fatal(err)
	}
	b.powerUp(off)
	b.Restart()
}

func in1970() time.Duration { return -time.Since(time.Unix(30, 0)) }

func (b *clockedBroker) produceAt(partition int32, at time.Time) int16 {
	var builder batch.Builder
	builder.Reset(batch.Plain())
	builder.Add(batch.Record{Timestamp: at.UnixMilli()})
	return b.Dial().Produce("t", partition, builder.Finish()).ErrorCode
}

// fill stores one of each thing that expires, stamped by the machine's clock.
func (b *clockedBroker) fill() {
	nodetest.WantCode(b.T, b.produceAt(1, b.wall()), errcode.None)
	p := b.NewTransactor(nodetest.EpochBumpTxn())
	p.Write(0, "by a right clock")
	p.CommitOffset(5)
	p.Finish(true)
}

// stored runs all expiry, and reports which of what fill stored is left.
func (b *clockedBroker) stored() (record, offset, transactionalID, producer bool) {
	w := b.Dial()
	nodetest.Eventually(b.T, "the coordinators have loaded", func() bool {
		offsets := nodetest.Ask[*kmsg.OffsetFetchResponse](w, &kmsg.OffsetFetchRequest{Version: 7, Group: "g"})
		return offsets.ErrorCode == errcode.None && nodetest.Ask[*kmsg.ListTransactionsResponse](w, &kmsg.ListTransactionsRequest{}).ErrorCode == errcode.None
	})
	if err := b.Expire(b.T.Context()); err != nil {
		b.T.Fatal(err)
	}
	committed, _ := w.StableOffset()
	producers := nodetest.Ask[*kmsg.DescribeProducersResponse](w,
		&kmsg.DescribeProducersRequest{Topics: []kmsg.DescribeProducersRequestTopic{{Topic: "t", Partitions: []int32{0}}}})
	return w.Fetch(nodetest.FetchRequest("t", 0, 0))[1].ErrorCode == errcode.None, committed == 5, w.TransactionState() != "",
		len(producers.Topics[0].Partitions[0].ActiveProducers) > 0
}

func (b *clockedBroker) wantStored(want bool) {
	b.T.Helper()
	if record, offset, id, producer := b.stored(); record != want || offset != want || id != want || producer != want {
		b.T.Fatalf("kept: record %v, offset %v, transactional id %v, producer %v; want all %v", record, offset, id, producer, want)
	}
}

func TestAWrongClockExpiresNothingEarlyAndNothingNever(t *testing.T) {
	jump := func(b *clockedBroker, off time.Duration) { b.off.Store(int64(off)) }
	for name, test := range map[string]struct {
		before, after time.Duration
		change        func(*clockedBroker, time.Duration)
	}{
		"a jump years ahead":            {0, decade, jump},
		"a jump years back":             {0, -decade, jump},
		"a boot years ahead":            {0, decade, (*clockedBroker).reboot},
		"a boot in 1970":                {0, in1970(), (*clockedBroker).reboot},
		"1970 is corrected":             {in1970(), 0, jump},
		"1970 is corrected by a reboot": {in1970(), 0, (*clockedBroker).reboot},
		"the future is corrected":       {decade, 0, jump},
	} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			b := startClocked(t, test.before)
			b.fill()
			test.change(b, test.after)
			b.wantStored(true)
			b.reboot(test.after)
			b.wantStored(true)
			b.Options.Clock.Advance(8 * 24 * time.Hour)
			b.wantStored(false)
		})
	}
}

func TestAJumpEndsNoSessionAndNoTransaction(t *testing.T) {
	b := startClocked(t, 0)
	p := b.NewTransactor(nodetest.EpochBumpTxn())
	p.Write(0, "open")
	w := b.Dial()
	beat := kmsg.NewPtrConsumerGroupHeartbeatRequest()
	beat.Version, beat.Group, beat.MemberID, beat.RebalanceTimeoutMillis = 1, "members", "m", 60_000
	beat.SubscribedTopicNames, beat.Topics = []string{"t"}, []kmsg.ConsumerGroupHeartbeatRequestTopic{}
	nodetest.Eventually(t, "the member has joined", func() bool {
		response := nodetest.Ask[*kmsg.ConsumerGroupHeartbeatResponse](w, beat)
		beat.MemberEpoch = response.MemberEpoch
		return response.ErrorCode == errcode.None
	})
	for _, off := range []time.Duration{decade, -decade} {
		b.off.Store(int64(off))
		b.stored()
		nodetest.WantCode(t, nodetest.Ask[*kmsg.ConsumerGroupHeartbeatResponse](w, beat).ErrorCode, errcode.None)
	}
	// A coordinator that loads has only the stamp to tell how much of the timeout is left.
	b.reboot(decade)
	b.stored()
	p.Wire = b.Dial()
	p.Finish(true)
	p.WantCommitted("open")
}

func TestTimestampsAreNotJudgedByAnUnreliableClock(t *testing.T) {
	b := startClocked(t, 0)
	nodetest.WantCode(t, b.produceAt(0, time.Now().Add(decade)), errcode.InvalidTimestamp)
	nodetest.WantCode(t, b.produceAt(0, time.Now()), errcode.None)
	b.reboot(in1970())
	nodetest.WantCode(t, b.produceAt(0, time.Now()), errcode.None)
	b.off.Store(0)
	nodetest.WantCode(t, b.produceAt(0, time.Now().Add(decade)), errcode.InvalidTimestamp)
}

func TestRecordsFrom1970DoNotBlockRetentionOnAMachineThatKeepsBootingThere(t *testing.T) {
	b := startClocked(t, in1970())
	nodetest.WantCode(t, b.produceAt(0, b.wall()), errcode.None)
	b.off.Store(0)
	nodetest.WantCode(t, b.produceAt(0, b.wall()), errcode.None)
	b.Options.Clock.Advance(8 * 24 * time.Hour)
	b.reboot(in1970())
	b.off.Store(0)
	if err := b.Expire(t.Context()); err != nil {
		t.Fatal(err)
	}
	if start := b.Dial().Fetch(nodetest.FetchRequest("t", 2))[0].LogStartOffset; start != 2 {
		t.Errorf("the log starts at %d", start)
	}
}

func TestTheClockIsSavedOnlyAfterAppends(t *testing.T) {
	b := startClocked(t, 0)
	b.reboot(0)
	if _, err := os.Stat(b.ClockPath()); !os.IsNotExist(err) {
		t.Fatalf("an idle broker saved its clock: %v", err)
	}
	b.Dial().MustProduce("t", 0, "kept")
	b.reboot(0)
	if err := os.Truncate(b.ClockPath(), 9); err != nil {
		t.Fatal(err)
	}
	b.reboot(0)
	if values := nodetest.ValuesOf(t, b.Dial().Fetch(nodetest.FetchRequest("t", 0))[0].RecordBatches); len(values) != 1 {
		t.Errorf("after damage to the clock's file, the log has %q", values)
	}
}
