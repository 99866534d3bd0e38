// Package minnowtest gives a Go test a Kafka cluster of its own, in the test's
// process and in a few milliseconds.
//
//	func TestBilling(t *testing.T) {
//		t.Parallel()
//		kafka := minnowtest.Start(t, minnowtest.WithTopic("orders", 3), minnowtest.WithTopic("invoices", 1))
//		go billing.Run(t.Context(), kafka.Addrs())
//
//		kafka.Produce("orders", minnowtest.Record{Value: []byte("one fish")})
//		kafka.WaitSettled("billing")
//		if invoices := kafka.Records("invoices"); len(invoices) != 1 {
//			t.Errorf("got %d invoices", len(invoices))
//		}
//	}
//
// The brokers are real Minnow brokers, which any Kafka client can use. They are
// stopped, and their data removed, when the test ends. If it has failed, the end
// of their log is added to its output.
//
// No method returns an error. One that cannot do its work fails the test with the
// cause, as t.Fatal does, so call them from the test's goroutine. Each returns when
// its effect is there for clients to see, and none needs a sleep after it.
//
// Brokers have the ids 1 to N.
package minnowtest

import (
	"context"
	"fmt"
	"log/slog"
	"net"
	"strings"
	"time"

	"github.com/minnow/minnow/internal/testcluster/control"
	"github.com/minnow/minnow/internal/testcluster/localcluster"
)

// TB is the part of [testing.TB] that the package uses. A *testing.T, a *testing.B
// and the substitutes of test frameworks all implement it.
type TB interface {
	Cleanup(func())
	Errorf(format string, args ...any)
	Failed() bool
	Fatalf(format string, args ...any)
	Helper()
	Logf(format string, args ...any)
}

// Cluster is the brokers of one test. It is safe for concurrent use, but only
// [Cluster.Addrs], [Cluster.BootstrapServers], [Cluster.Dial], [Cluster.ClearFaults],
// [Injection.Hits] and [Injection.Clear] never fail the test.
type Cluster struct {
	t        TB
	timeout  time.Duration
	topics   []topic
	addrs    []string
	dial     func(ctx context.Context, network, address string) (net.Conn, error)
	controls *control.Controls
}

// Start starts one broker, or as many as [WithBrokers] says, on free ports of
// 127.0.0.1, and returns when a client's first request would succeed.
func Start(t TB, options ...Option) *Cluster {
	t.Helper()
	chosen := defaults()
	for _, option := range options {
		if option.apply != nil {
			option.apply(&chosen)
		}
	}
	c := &Cluster{t: t, timeout: chosen.timeout, topics: chosen.topics, dial: new(net.Dialer).DialContext}
	c.do("Start", func(ctx context.Context) error {
		if err := c.start(ctx, &chosen); err != nil {
			return err
		}
		return c.createTopics(ctx)
	})
	return c
}

func (c *Cluster) start(ctx context.Context, chosen *choices) error {
	plan, err := chosen.plan()
	if err != nil {
		return err
	}
	log := new(logTail)
	options := localcluster.Options{Logger: chosen.logger, NewSchemaRegistry: chosen.extension.NewSchemaRegistry}
	if options.Logger == nil {
		options.Logger = slog.New(slog.NewTextHandler(log, nil))
	}
	if chosen.inMemory {
		network := newNetwork()
		options.Listen, options.Dial, c.dial = network.listen, network.brokers.Dial, network.clients.Dial
	}
	cluster, err := localcluster.Start(ctx, plan, options)
	if err != nil {
		return err
	}
	c.t.Cleanup(func() {
		if err := cluster.Close(); err != nil {
			c.t.Errorf("minnowtest: the cluster has failed: %v", err)
		}
		if lines := log.String(); c.t.Failed() && lines != "" {
			c.t.Logf("minnowtest: the end of the brokers' log:\n%s", lines)
		}
	})
	c.addrs = cluster.Addrs()
	c.controls, err = control.New(cluster)
	if err != nil || chosen.extension.Serve == nil {
		return err
	}
	listen, address := new(net.ListenConfig).Listen, "127.0.0.1:0"
	if chosen.inMemory {
		listen, address = options.Listen, brokersHost+":0"
	}
	socket, err := listen(ctx, "tcp", address)
	if err == nil {
		chosen.extension.Serve(cluster, socket)
	}
	return err
}

func (c *Cluster) createTopics(ctx context.Context) error {
	for _, wanted := range c.topics {
		if err := c.controls.CreateTopic(ctx, wanted.name, wanted.partitions, wanted.configs); err != nil {
			return err
		}
	}
	return nil
}

// do runs a control within the timeout, and fails the test if the control fails.
func (c *Cluster) do(method string, control func(context.Context) error) {
	c.t.Helper()
	ctx, cancel := context.WithTimeout(context.Background(), c.timeout)
	defer cancel()
	if err := control(ctx); err != nil {
		if ctx.Err() != nil {
			method = fmt.Sprintf("%s, after %v", method, c.timeout)
		}
		c.t.Fatalf("minnowtest: %s: %v", method, err)
	}
}

// Addrs returns the HOST:PORT of each broker, in order of id. A broker keeps its
// address while it is stopped, and through [Cluster.Reset].
func (c *Cluster) Addrs() []string { return append([]string(nil), c.addrs...) }

// BootstrapServers returns [Cluster.Addrs] joined by commas, for the client
// setting bootstrap.servers.
func (c *Cluster) BootstrapServers() string { return strings.Join(c.addrs, ",") }

// Dial connects to a broker. After [WithoutSockets] it is the only way to, so give
// it to the client as its dialer. Otherwise it dials as a [net.Dialer] does.
func (c *Cluster) Dial(ctx context.Context, network, address string) (net.Conn, error) {
	return c.dial(ctx, network, address)
}

// WaitSettled waits until no transaction is open and every group has caught up. A group has
// caught up when it has members, has assigned every partition of its topics, and has
// committed every record in them. All of that must hold at the same moment, so one call
// covers a pipeline of several groups. On a timeout, the failure says what was still
// missing.
//
// It looks at committed offsets, so it returns as soon as the consumers commit. A share
// group has caught up when its records are acknowledged.
func (c *Cluster) WaitSettled(groups ...string) {
	c.t.Helper()
	c.do("WaitSettled", func(ctx context.Context) error { return c.controls.WaitSettled(ctx, groups) })
}

// Advance makes all stored data older by d. It returns when the retention, compaction and
// expiry of offsets, producers and transactional ids that become due have run. It also
// rolls each partition's active segment, which retention and compaction would otherwise
// skip.
//
// The time that clients see does not move, and what they write afterwards is new. Session
// and transaction timeouts are not affected: use [WithoutSockets] to test those.
func (c *Cluster) Advance(d time.Duration) {
	c.t.Helper()
	c.do("Advance", func(ctx context.Context) error { return c.controls.Advance(ctx, d) })
}

// Reset returns the cluster to where [Start] left it, on the same ports: every
// broker runs, no fault is left, and there is no data but the topics and the seed of
// its options. Old clients have stale state, so create new ones.
func (c *Cluster) Reset() {
	c.t.Helper()
	c.do("Reset", func(ctx context.Context) error { return c.controls.Reset(ctx, c.createTopics) })
}
