//go:build synctests

// Package monitortest runs brokers and franz-go clients on fake time and a simulated network, for
// tests of the doctor, the metrics and the reports. On that network, a machine's name is its
// address.
//
// A Cluster belongs to one test, and runs inside a testing/synctest bubble.
package monitortest

import (
	"encoding/json"
	"errors"
	"fmt"
	"strings"
	"sync"
	"testing"
	"testing/synctest"
	"time"

	"github.com/twmb/franz-go/pkg/kadm"
	"github.com/twmb/franz-go/pkg/kgo"

	"github.com/minnow/minnow/broker/node"
	"github.com/minnow/minnow/internal/admin"
	"github.com/minnow/minnow/internal/config"
	"github.com/minnow/minnow/internal/platform/memfs"
	"github.com/minnow/minnow/internal/platform/simnet"
	"github.com/minnow/minnow/metadata/quorum"
)

// Cluster is some brokers and the client machines around them. Broker N listens on nodeN:9092.
type Cluster struct {
	T       *testing.T
	Network *simnet.Network
	// Nodes is in order of id, from 1.
	Nodes []*node.Node
	// Login has the options with which the operator's clients log in.
	Login    []kgo.Opt
	machines map[string]*simnet.Process
}

// Run runs a test against a cluster of size brokers. Each setting is KEY=VALUE, where "{id}" is
// replaced by the broker's id.
func Run(t *testing.T, size int, settings []string, test func(*Cluster)) {
	t.Helper()
	synctest.Test(t, func(t *testing.T) {
		w := &Cluster{T: t, Network: simnet.NewNetwork(time.Millisecond), Nodes: make([]*node.Node, size), machines: make(map[string]*simnet.Process)}
		errs := make([]error, size)
		var starting sync.WaitGroup
		for i := range size {
			machine := w.Machine(fmt.Sprint("node", i+1))
			starting.Go(func() { w.Nodes[i], errs[i] = start(t, machine, i+1, size, settings) })
		}
		starting.Wait()
		w.Must(errors.Join(errs...))
		for _, n := range w.Nodes {
			for n.LiveBrokers() < size {
				w.Wait(10 * time.Millisecond)
			}
		}
		test(w)
	})
}

func start(t *testing.T, machine *simnet.Process, id, size int, settings []string) (*node.Node, error) {
	all := []string{
		"node.id={id}", "log.dirs=data", "listeners=PLAINTEXT://node{id}:9092", "controlled.shutdown.enable=false",
		"offsets.topic.num.partitions=3", "transaction.state.log.num.partitions=3", "group.initial.rebalance.delay.ms=0",
	}
	if size > 1 {
		var voters []string
		for voter := 1; voter <= size; voter++ {
			voters = append(voters, fmt.Sprintf("%d@node%[1]d:9093", voter))
		}
		all = append(all, "listeners=PLAINTEXT://node{id}:9092,CONTROLLER://node{id}:9093", "controller.listener.names=CONTROLLER",
			"controller.quorum.voters="+strings.Join(voters, ","))
	}
	values := make(map[string]string)
	for _, setting := range append(all, settings...) {
		key, value, _ := strings.Cut(strings.ReplaceAll(setting, "{id}", fmt.Sprint(id)), "=")
		values[key] = value
	}
	resolved, err := config.Resolve(config.Layer{Values: values})
	if err != nil {
		return nil, err
	}
	n, err := node.Start(t.Context(), node.Options{
		Settings: resolved, Listen: machine.Listen, Dial: machine.Dial, Disk: &node.Disk{Files: memfs.New(), Metadata: quorum.NewMemory()},
	})
	if err == nil {
		t.Cleanup(func() { _ = n.Close() })
	}
	return n, err
}

// Must ends the test on an error.
func (c *Cluster) Must(err error) {
	c.T.Helper()
	if err != nil {
		c.T.Fatal(err)
	}
}

// Wait lets fake time pass.
func (c *Cluster) Wait(d time.Duration) { <-time.After(d) }

// Machine returns the process on a machine.
func (c *Cluster) Machine(name string) *simnet.Process {
	if c.machines[name] == nil {
		c.machines[name] = c.Network.Start(name)
	}
	return c.machines[name]
}

// Client returns a client that runs on a machine and bootstraps from broker 1. It is closed when
// the test ends.
func (c *Cluster) Client(machine, id string, options ...kgo.Opt) *kgo.Client {
	c.T.Helper()
	client, err := kgo.NewClient(append([]kgo.Opt{kgo.SeedBrokers("node1:9092"), kgo.Dialer(c.Machine(machine).Dial), kgo.ClientID(id)}, options...)...)
	c.Must(err)
	c.T.Cleanup(client.Close)
	return client
}

// Admin returns an operator's client.
func (c *Cluster) Admin() *kadm.Client {
	return kadm.NewClient(c.Client("operator", "operator", c.Login...))
}

// Operator returns the client that Minnow's commands use. The caller closes it.
func (c *Cluster) Operator(options ...kgo.Opt) *admin.Client {
	c.T.Helper()
	client, err := admin.New(append([]kgo.Opt{kgo.SeedBrokers("node1:9092"), kgo.Dialer(c.Machine("operator").Dial)}, options...)...)
	c.Must(err)
	return client
}

// Produce writes records to a topic and waits for them.
func (c *Cluster) Produce(client *kgo.Client, topic string, count int) {
	c.T.Helper()
	records := make([]*kgo.Record, count)
	for i := range records {
		records[i] = &kgo.Record{Topic: topic, Key: fmt.Append(nil, i), Value: []byte("value")}
	}
	c.Must(client.ProduceSync(c.T.Context(), records...).FirstErr())
}

// Poll has a consumer poll until it is closed.
func (c *Cluster) Poll(client *kgo.Client) *kgo.Client {
	go func() {
		for c.T.Context().Err() == nil && !client.PollFetches(c.T.Context()).IsClientClosed() {
			client.AllowRebalance()
		}
	}()
	return client
}

// Reports returns the document of each broker that gave a report.
func Reports[Document any](w *Cluster, name string) (documents []Document) {
	w.T.Helper()
	client := w.Operator(w.Login...)
	defer client.Close()
	answers, err := client.Reports(w.T.Context(), name)
	w.Must(err)
	for _, answer := range answers {
		var document Document
		w.Must(answer.Decode(&document))
		documents = append(documents, document)
	}
	return documents
}

// JSON writes a value for a test's message.
func JSON(value any) string {
	encoded, _ := json.MarshalIndent(value, "", "  ")
	return string(encoded)
}
