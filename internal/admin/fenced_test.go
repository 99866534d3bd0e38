//go:build synctests

package admin_test

import (
	"context"
	"sync"
	"testing"
	"time"

	"github.com/twmb/franz-go/pkg/kgo"

	"github.com/minnow/minnow/broker/monitor/monitortest"
	"github.com/minnow/minnow/internal/admin"
)

func countOf[T any](items []T, err error) (int, error) { return len(items), err }

func TestReadsGoOnOnceAFrozenBrokerIsFenced(t *testing.T) {
	consume := func(options admin.ConsumeOptions) func(context.Context, *admin.Client) (int, error) {
		options.Topic, options.From = "orders", admin.Earliest
		return func(ctx context.Context, c *admin.Client) (int, error) {
			result, err := c.Consume(ctx, options, func([]*kgo.Record) error { return nil })
			return int(result.Delivered), err
		}
	}
	reads := map[string]func(context.Context, *admin.Client) (int, error){
		"groups":       func(ctx context.Context, c *admin.Client) (int, error) { return countOf(c.Groups(ctx)) },
		"transactions": func(ctx context.Context, c *admin.Client) (int, error) { return countOf(c.Transactions(ctx)) },
		"ACLs":         func(ctx context.Context, c *admin.Client) (int, error) { return countOf(c.ACLs(ctx)) },
		"consume":      consume(admin.ConsumeOptions{}),
		"follow":       consume(admin.ConsumeOptions{Follow: true, Limit: 3}),
	}
	settings := []string{"minnow.topics=orders:3:3", "super.users=User:ANONYMOUS", "authorizer.class.name=org.apache.kafka.metadata.authorizer.StandardAuthorizer"}
	monitortest.Run(t, 3, settings, func(w *monitortest.Cluster) {
		ctx, operator := w.T.Context(), w.Operator()
		defer operator.Close()
		w.Produce(w.Client("shop", "till", kgo.RecordPartitioner(kgo.RoundRobinPartitioner())), "orders", 3)
		for _, name := range []string{"a", "b", "c"} { // One falls into each partition.
			w.Must(w.Admin().CommitAllOffsets(ctx, name, offsetsIn("orders", 0)))
			_, _, err := w.Client("shop", "till", kgo.TransactionalID(name)).ProducerID(ctx)
			w.Must(err)
			_, err = operator.CreateACLs(ctx, []admin.ACL{{Principal: "User:" + name, Operation: "read", ResourceType: "topic", ResourceName: "orders"}})
			w.Must(err)
		}
		w.Wait(5 * time.Second)
		cluster, err := operator.Cluster(ctx)
		w.Must(err)
		frozen := "node3"
		if cluster.Quorum.Leader == 3 {
			frozen = "node2"
		}

		// The library picks brokers at random, so each read is made by several clients, of which some are connected already.
		var reading sync.WaitGroup
		start := make(chan struct{})
		for name, read := range reads {
			for i := range 8 {
				client := w.Operator()
				defer client.Close()
				if i%2 == 0 {
					_, err := read(ctx, client)
					w.Must(err)
				}
				reading.Go(func() {
					<-start
					began := time.Now()
					if count, err := read(ctx, client); count != 3 || err != nil || time.Since(began) > 8*time.Second {
						w.T.Error(name, i, "gave", count, "and", err, "after", time.Since(began))
					}
				})
			}
		}
		defer w.Network.Partition([]string{frozen}, []string{"node1", "node2", "node3", "operator"})()
		close(start)
		reading.Wait()
	})
}
