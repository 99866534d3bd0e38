package node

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

	"github.com/minnow/minnow/protocol/errcode"
)

// testCluster is three brokers, each in a rack named for its id. Controllers find
// each other by name, so every listener can take any free port.
type testCluster struct {
	t       *testing.T
	brokers map[int32]*testBroker

	mu          sync.Mutex
	controllers map[string]string
	// stalled brokers reach the controllers, but no other broker.
	stalled map[int32]bool
	dialled map[int32][]net.Conn
}

// startCluster returns when every broker knows the others.
func startCluster(t *testing.T, settings ...string) *testCluster {
	t.Helper()
	c := formCluster(t, settings...)
	for _, b := range c.brokers {
		w := b.dial()
		eventually(t, "every broker knows the others", func() bool { return len(ask[*kmsg.MetadataResponse](w, metadataRequest(12)).Brokers) == 3 })
	}
	return c
}

func newCluster(t *testing.T) *testCluster {
	return &testCluster{
		t: t, brokers: map[int32]*testBroker{}, controllers: map[string]string{}, stalled: map[int32]bool{}, dialled: map[int32][]net.Conn{},
	}
}

func formCluster(t *testing.T, settings ...string) *testCluster {
	t.Helper()
	c := newCluster(t)
	var starts sync.WaitGroup
	var errs [3]error
	for id := int32(1); id <= 3; id++ {
		b := &testBroker{t: t, storage: openDisk, log: &logBuffer{}, network: c.networkOf(id), settings: settingsOf(append([]string{
			"node.id", fmt.Sprint(id), "broker.rack", fmt.Sprint("rack", id), "log.dirs", t.TempDir(),
			"listeners", "PLAINTEXT://127.0.0.1:0,CONTROLLER://127.0.0.1:9093",
			"controller.quorum.voters", "1@node1:9093,2@node2:9093,3@node3:9093",
			"offsets.topic.num.partitions", "3", "transaction.state.log.num.partitions", "3",
			"group.initial.rebalance.delay.ms", "0", "replica.fetch.backoff.ms", "20",
			// A busy test machine must not pass for a dead broker.
			"broker.session.timeout.ms", "60000",
		}, settings...)...)}
		c.brokers[id] = b
		starts.Go(func() { errs[id-1] = b.tryStart() })
	}
	starts.Wait()
	if err := errors.Join(errs[:]...); err != nil {
		t.Fatal(err)
	}
	return c
}

func (c *testCluster) networkOf(id int32) Options {
	return Options{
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

// stall keeps brokers from fetching, until the function that it returns is called.
func (c *testCluster) stall(ids ...int32) (resume func()) {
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

func (c *testCluster) stop(id int32) {
	c.t.Helper()
	if err := c.brokers[id].Close(); err != nil {
		c.t.Fatal(err)
	}
}

// createTopic makes "t", with one partition on the given replicas. Each of
// configs is a key and its value.
func (c *testCluster) createTopic(replicas []int32, configs ...string) {
	c.t.Helper()
	topic := kmsg.CreateTopicsRequestTopic{
		Topic: "t", NumPartitions: -1, ReplicationFactor: -1,
		ReplicaAssignment: []kmsg.CreateTopicsRequestTopicReplicaAssignment{{Replicas: replicas}},
	}
	for i := 0; i < len(configs); i += 2 {
		topic.Configs = append(topic.Configs, kmsg.CreateTopicsRequestTopicConfig{Name: configs[i], Value: &configs[i+1]})
	}
	request := &kmsg.CreateTopicsRequest{Version: 7, TimeoutMillis: 60_000, Topics: []kmsg.CreateTopicsRequestTopic{topic}}
	wantCode(c.t, ask[*kmsg.CreateTopicsResponse](c.brokers[replicas[0]].dial(), request).Topics[0].ErrorCode, errcode.None)
}

// awaitState waits until a broker knows of a leader and an ISR for "t", and
// returns a connection to it.
func (c *testCluster) awaitState(leader int32, isr ...int32) *wire {
	c.t.Helper()
	w := c.brokers[leader].dial()
	eventually(c.t, fmt.Sprintf("%d leads %v", leader, isr), func() bool {
		state := ask[*kmsg.MetadataResponse](w, metadataRequest(12, "t")).Topics[0].Partitions[0]
		return state.Leader == leader && slices.Equal(slices.Sorted(slices.Values(state.ISR)), isr)
	})
	return w
}

// reassign moves "t" to other replicas.
func (w *wire) reassign(replicas ...int32) {
	w.t.Helper()
	request := kmsg.NewPtrAlterPartitionAssignmentsRequest()
	request.Topics = []kmsg.AlterPartitionAssignmentsRequestTopic{
		{Topic: "t", Partitions: []kmsg.AlterPartitionAssignmentsRequestTopicPartition{{Replicas: replicas}}},
	}
	wantCode(w.t, ask[*kmsg.AlterPartitionAssignmentsResponse](w, request).Topics[0].Partitions[0].ErrorCode, errcode.None)
}

// awaitValues waits until a broker serves exactly these values of "t", from an offset on.
func (w *wire) awaitValues(from int64, want ...string) {
	w.t.Helper()
	eventually(w.t, fmt.Sprintf("the partition holds %.20q", want), func() bool {
		return slices.Equal(valuesOf(w.t, w.fetch(fetchRequest("t", from))[0].RecordBatches), want)
	})
}
