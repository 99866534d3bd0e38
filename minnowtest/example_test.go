package minnowtest_test

import (
	"context"
	"fmt"
	"log"
	"slices"
	"time"

	"github.com/twmb/franz-go/pkg/kgo"

	"github.com/minnow/minnow/minnowtest"
)

func Example() {
	t := new(exampleTest) // In a test, this is its *testing.T.
	defer t.end()
	kafka := minnowtest.Start(t, minnowtest.WithTopic("orders", 3))

	client, err := kgo.NewClient(kgo.SeedBrokers(kafka.Addrs()...))
	if err != nil {
		t.Fatalf("%v", err)
	}
	defer client.Close()
	client.Produce(context.Background(), &kgo.Record{Topic: "orders", Value: []byte("one fish")}, nil)

	fmt.Printf("%s\n", kafka.WaitRecords("orders", 1)[0].Value)
	// Output: one fish
}

func ExampleCluster_WaitSettled() {
	t := new(exampleTest)
	defer t.end()
	kafka := minnowtest.Start(t, minnowtest.WithTopic("orders", 3), minnowtest.WithTopic("invoices", 1))

	// The service under test writes an invoice for each order.
	billing := connect(t, kafka, kgo.ConsumerGroup("billing"), kgo.ConsumeTopics("orders"), kgo.DisableAutoCommit())
	go func() {
		ctx := context.Background()
		for orders := billing.PollFetches(ctx); !orders.IsClientClosed(); orders = billing.PollFetches(ctx) {
			for _, order := range orders.Records() {
				billing.ProduceSync(ctx, &kgo.Record{Topic: "invoices", Key: order.Key})
			}
			_ = billing.CommitUncommittedOffsets(ctx)
		}
	}()

	kafka.Produce("orders", minnowtest.Record{Key: []byte("ada")}, minnowtest.Record{Key: []byte("bo")})
	kafka.WaitSettled("billing")
	fmt.Println(len(kafka.Records("invoices")), "invoices")
	// Output: 2 invoices
}

// A producer that is not idempotent writes a record twice if an acknowledgement is lost.
func ExampleCluster_Inject() {
	t := new(exampleTest)
	defer t.end()
	kafka := minnowtest.Start(t, minnowtest.WithTopic("payments", 1))
	lost := kafka.Inject(minnowtest.Fault{API: "Produce", Topic: "payments", LoseAck: true, Times: 1})

	producer := connect(t, kafka, kgo.DisableIdempotentWrite())
	err := producer.ProduceSync(context.Background(), &kgo.Record{Topic: "payments"}).FirstErr()
	fmt.Println(err, lost.Hits(), len(kafka.Records("payments")))
	// Output: <nil> 1 2
}

func ExampleCluster_Kill() {
	t := new(exampleTest)
	defer t.end()
	kafka := minnowtest.Start(t, minnowtest.WithBrokers(3), minnowtest.WithTopic("orders", 1))
	kafka.Produce("orders", minnowtest.Record{Value: []byte("survives")})

	leader := kafka.Leader("orders", 0)
	kafka.Kill(leader)
	fmt.Printf("%v %s\n", kafka.Leader("orders", 0) != leader, kafka.Records("orders")[0].Value)
	// Output: true survives
}

func ExampleCluster_Advance() {
	t := new(exampleTest)
	defer t.end()
	kafka := minnowtest.Start(t, minnowtest.WithTopic("events", 1, "retention.ms=86400000"))

	kafka.Produce("events", minnowtest.Record{Value: []byte("yesterday")})
	kafka.Advance(20 * time.Hour)
	kafka.Produce("events", minnowtest.Record{Value: []byte("today")})
	kafka.Advance(5 * time.Hour)
	for _, record := range kafka.Records("events") {
		fmt.Printf("%d %s\n", record.Offset, record.Value)
	}
	// Output: 1 today
}

// exampleTest stands in for the *testing.T that an example lacks.
type exampleTest struct{ cleanups []func() }

func (t *exampleTest) Cleanup(f func())                { t.cleanups = append(t.cleanups, f) }
func (*exampleTest) Errorf(format string, args ...any) { log.Panicf(format, args...) }
func (*exampleTest) Fatalf(format string, args ...any) { log.Panicf(format, args...) }
func (*exampleTest) Logf(format string, args ...any)   { log.Printf(format, args...) }
func (*exampleTest) Failed() bool                      { return false }
func (*exampleTest) Helper()                           {}

func (t *exampleTest) end() {
	for _, cleanup := range slices.Backward(t.cleanups) {
		cleanup()
	}
}
