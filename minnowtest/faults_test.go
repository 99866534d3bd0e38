package minnowtest_test

import (
	"errors"
	"fmt"
	"testing"
	"time"

	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kgo"
	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/minnow/minnow/minnowtest"
)

func TestALostAcknowledgementDuplicatesARecordUnlessTheProducerIsIdempotent(t *testing.T) {
	t.Parallel()
	for _, late := range []string{"", "REQUEST_TIMED_OUT"} {
		kafka := minnowtest.Start(t, minnowtest.WithTopic("plain", 1), minnowtest.WithTopic("idempotent", 1))
		for topic, client := range map[string]*kgo.Client{"plain": connect(t, kafka, kgo.DisableIdempotentWrite()), "idempotent": connect(t, kafka)} {
			lost := kafka.Inject(minnowtest.Fault{API: "Produce", Topic: topic, LoseAck: true, Error: late, Times: 1})
			if must(t, send(t, client, topic, "x")); lost.Hits() != 1 {
				t.Errorf("%d hits", lost.Hits())
			}
		}
		wantValues(t, kafka.Records("plain"), "x", "x")
		wantValues(t, kafka.Records("idempotent"), "x")
	}
}

func TestAnErrorFailsOnlyThePartitionsAndTheClientThatItNames(t *testing.T) {
	t.Parallel()
	kafka := minnowtest.Start(t, minnowtest.WithTopic("t", 2), minnowtest.WithTopic("u", 2))
	denied := kafka.Inject(minnowtest.Fault{API: "produce", Topic: "t", Partitions: []int32{1}, ClientID: "victim", Error: "POLICY_VIOLATION"})
	refusals := func(id string) (refused []string) {
		client := connect(t, kafka, kgo.ClientID(id), kgo.RecordPartitioner(kgo.ManualPartitioner()), kgo.DisableIdempotentWrite())
		records := []*kgo.Record{{Topic: "t"}, {Topic: "t", Partition: 1}, {Topic: "u", Partition: 1}}
		for _, result := range client.ProduceSync(bounded(t), records...) {
			if result.Err != nil {
				refused = append(refused, fmt.Sprint(result.Record.Topic, result.Record.Partition, errors.Is(result.Err, kerr.PolicyViolation)))
			}
		}
		return refused
	}
	victim, bystander := refusals("victim"), refusals("bystander")
	denied.Clear()
	if cleared := refusals("victim"); fmt.Sprint(victim, bystander, cleared) != "[t1 true] [] []" || len(kafka.Records("t")) != 5 {
		t.Errorf("refused: %v, %v, %v; t has %d records", victim, bystander, cleared, len(kafka.Records("t")))
	}
}

func TestFaultsForTheSameRequestsPlayInOrder(t *testing.T) {
	t.Parallel()
	kafka := minnowtest.Start(t, minnowtest.WithBrokers(2))
	kafka.Inject(minnowtest.Fault{API: "ListGroups", Broker: 1, Error: "COORDINATOR_LOAD_IN_PROGRESS", Times: 2})
	kafka.Inject(minnowtest.Fault{API: "ListGroups", Broker: 1, Disconnect: true, Times: 1})
	kafka.Inject(minnowtest.Fault{API: "LIST_GROUPS", Broker: 1, Error: "-1", Times: 1})
	var outcomes []string
	for _, broker := range []int{2, 1, 1, 1, 1, 1} {
		if response, err := once(t, kafka, broker, kmsg.NewPtrListGroupsRequest()); err != nil {
			outcomes = append(outcomes, "closed")
		} else {
			outcomes = append(outcomes, nameOf(response.(*kmsg.ListGroupsResponse).ErrorCode))
		}
	}
	if got := fmt.Sprint(outcomes); got != "[NONE COORDINATOR_LOAD_IN_PROGRESS COORDINATOR_LOAD_IN_PROGRESS closed UNKNOWN_SERVER_ERROR NONE]" {
		t.Error(got)
	}
}

func TestADisconnectComesBeforeTheWorkAndALostAcknowledgementAfterIt(t *testing.T) {
	t.Parallel()
	f := startFailing(t)
	for topic, fault := range map[string]minnowtest.Fault{"undone": {Disconnect: true}, "done": {LoseAck: true}} {
		fault.API, fault.Topic = "CreateTopics", topic
		f.want("", func() { f.Inject(fault) })
		request := &kmsg.CreateTopicsRequest{TimeoutMillis: 60_000, Topics: []kmsg.CreateTopicsRequestTopic{{Topic: topic, NumPartitions: 1, ReplicationFactor: 1}}}
		if _, err := once(t, f.Cluster, 1, request); err == nil {
			t.Errorf("%s was answered", topic)
		}
	}
	f.want("", func() { f.Records("done") })
	f.want("there is no topic", func() { f.Records("undone") })
}

func TestADelayHoldsARequestUntilItIsCleared(t *testing.T) {
	t.Parallel()
	kafka := minnowtest.Start(t, minnowtest.WithTopic("t", 1))
	held := kafka.Inject(minnowtest.Fault{API: "Produce", Delay: time.Hour})
	acknowledged := make(chan error, 1)
	connect(t, kafka).Produce(bounded(t), &kgo.Record{Topic: "t", Value: []byte("late")}, func(_ *kgo.Record, err error) { acknowledged <- err })
	held.WaitHits(1)
	kafka.Produce("t", value("early"))
	kafka.ClearFaults()
	must(t, <-acknowledged)
	wantValues(t, kafka.Records("t"), "early", "late")
}

func TestReplicationMeetsOnlyFaultsThatNameABrokerAsTheClient(t *testing.T) {
	t.Parallel()
	kafka := minnowtest.Start(t, minnowtest.WithBrokers(2), minnowtest.WithTopic("t", 1))
	clients := kafka.Inject(minnowtest.Fault{Disconnect: true})
	follower := kafka.Inject(minnowtest.Fault{API: "Fetch", ClientID: fmt.Sprint("broker-", 3-kafka.Leader("t", 0)), Delay: time.Millisecond})
	if kafka.Produce("t", value("x")); clients.Hits() != 0 || follower.Hits() == 0 {
		t.Errorf("%d hits for clients, %d for the follower", clients.Hits(), follower.Hits())
	}
}

func TestAFaultThatCouldNeverActIsRefused(t *testing.T) {
	t.Parallel()
	f := startFailing(t, minnowtest.WithTopic("t", 1))
	for want, fault := range map[string]minnowtest.Fault{
		"does nothing":                      {API: "Produce"},
		`no API named "Prodce"`:             {API: "Prodce", Disconnect: true},
		"does not serve":                    {API: "LeaderAndISR", Disconnect: true},
		`no error named "BROKEN"`:           {API: "Produce", Error: "BROKEN"},
		`no error named "NONE"`:             {API: "Produce", Error: "NONE"},
		"needs an API":                      {Error: "NOT_LEADER_OR_FOLLOWER"},
		`there is no topic "u"`:             {Topic: "u", Disconnect: true},
		"has no partition 1":                {Topic: "t", Partitions: []int32{1}, Disconnect: true},
		"needs a topic":                     {Partitions: []int32{0}, Disconnect: true},
		"there is no broker 2":              {Broker: 2, Disconnect: true},
		"cannot match Heartbeat by topic":   {API: "Heartbeat", Topic: "t", Disconnect: true},
		"match DeleteTopics by partition":   {API: "DeleteTopics", Topic: "t", Partitions: []int32{0}, Disconnect: true},
		"cannot answer DescribeTransaction": {API: "DescribeTransactions", Error: "NOT_COORDINATOR"},
		"only a Produce":                    {API: "EndTxn", Error: "NOT_COORDINATOR", LoseAck: true},
		"cannot also":                       {Disconnect: true, LoseAck: true},
		"cannot act -1 times":               {Disconnect: true, Times: -1},
		"between 0 and an hour":             {Delay: 2 * time.Hour},
	} {
		f.want(want, func() { f.Inject(fault) })
	}
	f.want("will never meet it", func() { f.Inject(minnowtest.Fault{Disconnect: true, Times: 1}).WaitHits(2) })
}
