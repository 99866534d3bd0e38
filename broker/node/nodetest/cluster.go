package nodetest

import (
	"context"
	"errors"
	"fmt"
	"net"
	"slices"
	"strings"
	"sync"
	"syscall"
	"testing"

	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/minnow/minnow/broker/node"
	"github.com/minnow/minnow/protocol/errcode"
)

// Cluster is three brokers, each in a rack named for its id. Controllers find
// each other by name, so every listener can take any free port.
type Cluster struct {
	T       *testing.T
	Brokers map[int32]*Broker

	mu          sync.Mutex
	controllers map[string]string
	// stalled brokers reach the controllers, but no other broker.
	stalled map[int32]bool
	dialled map[int32][]net.Conn
}

// StartCluster returns when every broker knows the others.
func StartCluster(t *testing.T, settings ...string) *Cluster {
	t.Helper()
	c := FormCluster(t, settings...)
	for _, b := range c.Brokers {
		w := b.Dial()
		Eventually(t, "every broker knows the others", func() bool { return len(Ask[*kmsg.MetadataResponse](w, MetadataRequest(12)).Brokers) == 3 })
	}
	return c
}

// NewCluster returns a cluster to which the caller adds the brokers.
func NewCluster(t *testing.T) *Cluster {
	return &Cluster{
		T: t, Brokers: map[int32]*Broker{}, controllers: map[string]string{}, stalled: map[int32]bool{}, dialled: map[int32][]net.Conn{},
	}
}

// FormCluster returns when every broker has started.
func FormCluster(t *testing.T, settings ...string) *Cluster {
	t.Helper()
	c := NewCluster(t)
	var starts sync.WaitGroup
	var errs [3]error
	for id := int32(1); id <= 3; id++ {
		b := &Broker{T: t, Options: c.NetworkOf(id), Values: SettingsOf(append([]string{
			"node.id", fmt.Sprint(id), "broker.rack", fmt.Sprint("rack", id), "log.dirs", t.TempDir(),
			"listeners", "PLAINTEXT://127.0.0.1:0,CONTROLLER://127.0.0.1:9093",
			"controller.quorum.voters", "1@node1:9093,2@node2:9093,3@node3:9093",
			"offsets.topic.num.partitions", "3", "transaction.state.log.num.partitions", "3",
			"group.initial.rebalance.delay.ms", "0", "replica.fetch.backoff.ms", "20",
			// A broker on a busy test machine must not be mistaken for a dead one.
			"broker.session.timeout.ms", "60000",
		}, settings...)...)}
		c.Brokers[id] = b
		starts.Go(func() { errs[id-1] = b.TryStart() })
	}
	starts.Wait()
	if err := errors.Join(errs[:]...); err != nil {
		t.Fatal(err)
	}
	return c
}

// NetworkOf returns the Listen and Dial of a broker.
func (c *Cluster) NetworkOf(id int32) node.Options {
	return node.Options{
		Listen: func(ctx context.Context, network, address string) (net.Listener, error) {
			socket, err := new(net.ListenConfig).Listen(ctx, network, "127.0.0.1:0")
			if err == nil && strings.HasSuffix(address, ":9093") {
				c.mu.Lock()
				defer c.mu.Unlock()
				c.controllers[fmt.Sprintf("node%d:9093", id)] = socket.Addr().String()
			}
			return socket, err
		},
		Dial: func(ctx context.Context, network, address string) (net.Conn, error) {
			c.mu.Lock()
			defer c.mu.Unlock()
			if bound, ok := c.controllers[address]; ok {
				return new(net.Dialer).DialContext(ctx, network, bound)
			}
			if c.stalled[id] || strings.HasPrefix(address, "node") {
				return nil, syscall.ECONNREFUSED
			}
			socket, err := new(net.Dialer).DialContext(ctx, network, address)
			if err == nil {
				c.dialled[id] = append(c.dialled[id], socket)
			}
			return socket, err
		},
	}
}

// ControllerAddr returns the port behind a controller's name, such as "node1:9093".
func (c *Cluster) ControllerAddr(name string) string {
	c.mu.Lock()
	defer c.mu.Unlock()
	return c.controllers[name]
}

// Stall keeps brokers from fetching, until the function that it returns is called.
func (c *Cluster) Stall(ids ...int32) (resume func()) {
	set := func(stalled bool) {
		c.mu.Lock()
		defer c.mu.Unlock()
		for _, id := range ids {
			c.stalled[id] = stalled
			for _, socket := range c.dialled[id] {
				_ = socket.Close()
			}
			c.dialled[id] = nil
		}
	}
	set(true)
	return func() { set(false) }
}

// Stop closes a broker, which its Start brings back.
func (c *Cluster) Stop(id int32) {
	c.T.Helper()
	if err := c.Brokers[id].Close(); err != nil {
		c.T.Fatal(err)
	}
}

// CreateTopic makes "t", with one partition on the given replicas. Each of
// configs is a key and its value.
func (c *Cluster) CreateTopic(replicas []int32, configs ...string) {
	c.T.Helper()
	topic := kmsg.CreateTopicsRequestTopic{
		Topic: "t", NumPartitions: -1, ReplicationFactor: -1,
		ReplicaAssignment: []kmsg.CreateTopicsRequestTopicReplicaAssignment{{Replicas: replicas}},
	}
	for i := 0; i < len(configs); i += 2 {
		topic.Configs = append(topic.Configs, kmsg.CreateTopicsRequestTopicConfig{Name: configs[i], Value: &configs[i+1]})
	}
	request := &kmsg.CreateTopicsRequest{Version: 7, TimeoutMillis: 60_000, Topics: []kmsg.CreateTopicsRequestTopic{topic}}
	WantCode(c.T, Ask[*kmsg.CreateTopicsResponse](c.Brokers[replicas[0]].Dial(), request).Topics[0].ErrorCode, errcode.None)
}

// AwaitState waits until a broker knows of a leader and an ISR for "t", and
// returns a connection to it.
func (c *Cluster) AwaitState(leader int32, isr ...int32) *Wire {
	c.T.Helper()
	w := c.Brokers[leader].Dial()
	Eventually(c.T, fmt.Sprintf("%d leads %v", leader, isr), func() bool {
		state := Ask[*kmsg.MetadataResponse](w, MetadataRequest(12, "t")).Topics[0].Partitions[0]
		return state.Leader == leader && slices.Equal(slices.Sorted(slices.Values(state.ISR)), isr)
	})
	return w
}

// Reassign moves "t" to other replicas.
func (w *Wire) Reassign(replicas ...int32) {
	w.T.Helper()
	request := kmsg.NewPtrAlterPartitionAssignmentsRequest()
	request.Topics = []kmsg.AlterPartitionAssignmentsRequestTopic{
		{Topic: "t", Partitions: []kmsg.AlterPartitionAssignmentsRequestTopicPartition{{Replicas: replicas}}},
	}
	WantCode(w.T, Ask[*kmsg.AlterPartitionAssignmentsResponse](w, request).Topics[0].Partitions[0].ErrorCode, errcode.None)
}

// AwaitValues waits until a broker serves exactly these values of "t", from an offset on.
func (w *Wire) AwaitValues(from int64, want ...string) {
	w.T.Helper()
	Eventually(w.T, fmt.Sprintf("the partition holds %.20q", want), func() bool {
		return slices.Equal(ValuesOf(w.T, w.Fetch(FetchRequest("t", from))[0].RecordBatches), want)
	})
}
