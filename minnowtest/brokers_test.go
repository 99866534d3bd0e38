package minnowtest_test

import (
	"fmt"
	"net"
	"slices"
	"strings"
	"sync/atomic"
	"testing"

	"github.com/twmb/franz-go/pkg/kgo"
	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/minnow/minnow/minnowtest"
)

// partitionAt returns the first partition of the topic "t", as one broker tells of it.
func partitionAt(t *testing.T, kafka *minnowtest.Cluster, broker int) kmsg.MetadataResponseTopicPartition {
	t.Helper()
	client := connect(t, kafka, kgo.SeedBrokers(kafka.Addrs()[broker-1]))
	defer client.Close()
	request := &kmsg.MetadataRequest{Topics: []kmsg.MetadataRequestTopic{{Topic: new("t")}}}
	response, err := request.RequestWith(bounded(t), client.SeedBrokers()[0])
	must(t, err)
	return response.Topics[0].Partitions[0]
}

func TestALoneBrokerComesBackOnItsPortWithItsData(t *testing.T) {
	t.Parallel()
	kafka := minnowtest.Start(t, minnowtest.WithTopic("t", 1))
	client := connect(t, kafka)
	must(t, send(t, client, "t", "first"))
	for _, halt := range []func(int){kafka.Stop, kafka.Kill} {
		halt(1)
		halt(1)
		if conn, err := net.Dial("tcp", kafka.Addrs()[0]); err == nil {
			conn.Close()
			t.Fatal("a stopped broker takes connections")
		}
		kafka.Restart(1)
		must(t, send(t, client, "t", "again"))
	}
	wantValues(t, kafka.Records("t"), "first", "again", "again")
}

func TestEachChangeIsInEveryBrokersMetadataWhenItReturns(t *testing.T) {
	t.Parallel()
	kafka := minnowtest.Start(t, minnowtest.WithBrokers(3), minnowtest.WithTopic("t", 1, "min.insync.replicas=2"))
	client := connect(t, kafka)
	var want []string
	for name, change := range map[string]struct{ do, undo func(int) }{
		"stop": {kafka.Stop, kafka.Restart}, "kill": {kafka.Kill, kafka.Restart}, "isolate": {kafka.Isolate, kafka.Heal},
	} {
		// One of the three is the controller.
		for victim := 1; victim <= 3; victim++ {
			kafka.MoveLeader("t", 0, victim)
			change.do(victim)
			if p := partitionAt(t, kafka, victim%3+1); p.Leader < 1 || int(p.Leader) != kafka.Leader("t", 0) || slices.Contains(p.ISR, int32(victim)) {
				t.Fatalf("after %s %d: %+v", name, victim, p)
			}
			want = append(want, fmt.Sprint(name, victim))
			kafka.Produce("t", value(want[len(want)-1]))
			change.undo(victim)
			if p := partitionAt(t, kafka, victim); len(p.ISR) != 3 {
				t.Fatalf("after undoing %s %d: %+v", name, victim, p)
			}
			want = append(want, "by a client")
			must(t, send(t, client, "t", "by a client"))
		}
	}
	wantValues(t, kafka.Records("t"), want...)
}

func TestAnIsolatedLeaderAcknowledgesWhatIsThenLost(t *testing.T) {
	t.Parallel()
	kafka := minnowtest.Start(t, minnowtest.WithBrokers(3), minnowtest.WithTopic("t", 1))
	careless := connect(t, kafka, kgo.RequiredAcks(kgo.LeaderAck()), kgo.DisableIdempotentWrite())
	must(t, send(t, careless, "t", "copied"))
	kafka.WaitRecords("t", 1)
	leader := kafka.Leader("t", 0)
	kafka.Isolate(leader)
	must(t, send(t, careless, "t", "lost"))
	kafka.Heal(leader)
	kafka.MoveLeader("t", 0, leader)
	wantValues(t, kafka.Records("t"), "copied")
}

func TestAWholeClusterComesBackOneBrokerAtATime(t *testing.T) {
	t.Parallel()
	f := startFailing(t, minnowtest.WithBrokers(3), minnowtest.WithTopic("t", 1))
	f.want("", func() { f.Produce("t", value("kept")); f.Kill(1); f.Stop(2) })
	f.want("most of the brokers are stopped", func() { f.MoveLeader("t", 0, 3) })
	f.want("", func() { f.Kill(3); f.Restart(1); f.Restart(2) })
	f.want("broker 3 is stopped", func() { f.MoveLeader("t", 0, 3) })
	var records []minnowtest.Record
	f.want("", func() { f.Restart(3); records = f.Records("t") })
	wantValues(t, records, "kept")
}

func TestALeaderMovesToABrokerThatHadNoReplica(t *testing.T) {
	t.Parallel()
	kafka := minnowtest.Start(t, minnowtest.WithBrokers(3), minnowtest.WithSetting("default.replication.factor", "1"), minnowtest.WithTopic("t", 1))
	kafka.Produce("t", value("carried"))
	before := kafka.Leader("t", 0)
	after := kafka.MoveLeader("t", 0, minnowtest.AnyBroker)
	if p := partitionAt(t, kafka, before); after == before || !slices.Equal(p.Replicas, []int32{int32(after)}) || int(p.Leader) != after {
		t.Errorf("from %d to %d: %+v", before, after, p)
	}
	wantValues(t, kafka.Records("t"), "carried")
}

func TestCoordinatorsMoveUnderTheirClients(t *testing.T) {
	t.Parallel()
	kafka := minnowtest.Start(t, minnowtest.WithBrokers(3), minnowtest.WithTopic("t", 1),
		minnowtest.WithSetting("offsets.topic.num.partitions", "3"), minnowtest.WithSetting("transaction.state.log.num.partitions", "3"))
	member(t, kafka, "g", "t", ignore)
	producer := connect(t, kafka, kgo.TransactionalID("x"))
	must(t, producer.BeginTransaction())
	must(t, send(t, producer, "t", "x"))
	group, transaction := kafka.GroupCoordinator("g"), kafka.TransactionCoordinator("x")
	for kind, moved := range []struct {
		key      string
		from, to int
	}{
		{"g", group, kafka.MoveGroupCoordinator("g", minnowtest.AnyBroker)},
		{"x", transaction, kafka.MoveTransactionCoordinator("x", transaction%3+1)},
	} {
		response, err := once(t, kafka, moved.from, &kmsg.FindCoordinatorRequest{CoordinatorType: int8(kind), CoordinatorKeys: []string{moved.key}})
		must(t, err)
		if found := int(response.(*kmsg.FindCoordinatorResponse).Coordinators[0].NodeID); found != moved.to || found == moved.from {
			t.Errorf("%+v: clients find %d", moved, found)
		}
	}
	must(t, producer.EndTransaction(bounded(t), kgo.TryCommit))
	kafka.WaitSettled("g")
}

func TestKillAnswersNothingThatIsUnderWay(t *testing.T) {
	t.Parallel()
	kafka := minnowtest.Start(t, minnowtest.WithBrokers(3), minnowtest.WithTopic("t", 1))
	leader := kafka.Leader("t", 0)
	var answered atomic.Bool
	held := kafka.Inject(minnowtest.Fault{API: "ListOffsets", Delay: waitTimeout})
	done := make(chan struct{})
	go func() {
		defer close(done)
		_, err := once(t, kafka, leader, kmsg.NewPtrListOffsetsRequest())
		answered.Store(err == nil)
	}()
	held.WaitHits(1)
	kafka.Kill(leader)
	if <-done; answered.Load() {
		t.Error("a killed broker answered")
	}
	if servers := kafka.BootstrapServers(); servers != strings.Join(kafka.Addrs(), ",") || len(kafka.Addrs()) != 3 {
		t.Errorf("the addresses are %s", servers)
	}
}
