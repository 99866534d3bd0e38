package broker_test

import (
	"context"
	"fmt"

	"github.com/twmb/franz-go/pkg/kgo"

	"github.com/minnow/minnow/broker"
)

func ExampleStart() {
	ctx := context.Background()
	b, err := broker.Start(ctx, broker.Config{Settings: map[string]string{
		"minnow.listen":    "localhost:0",
		"minnow.ephemeral": "true",
		"minnow.topics":    "orders",
	}})
	if err != nil {
		panic(err)
	}
	defer b.Close()

	client, err := kgo.NewClient(kgo.SeedBrokers(b.Addr()), kgo.ConsumeTopics("orders"))
	if err != nil {
		panic(err)
	}
	defer client.Close()
	client.Produce(ctx, &kgo.Record{Topic: "orders", Value: []byte("one espresso")}, nil)
	fmt.Println(string(client.PollFetches(ctx).Records()[0].Value))
	// Output: one espresso
}
