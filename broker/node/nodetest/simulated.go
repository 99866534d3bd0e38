//go:build synctests

package nodetest

import (
	"context"
	"errors"
	"fmt"
	"net"
	"slices"
	"sync"
	"testing"
	"time"

	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/minnow/minnow/broker/node"
	"github.com/minnow/minnow/internal/platform/memfs"
	"github.com/minnow/minnow/internal/platform/simnet"
	"github.com/minnow/minnow/metadata/quorum"
	"github.com/minnow/minnow/protocol/errcode"
)

// Simulated is nodes on a simulated network and simulated disks, for a test inside a
// testing/synctest bubble. Node N is at nodeN:9092, with its controller listener on 9093.
type Simulated struct {
	T       *testing.T
	Network *simnet.Network
	Nodes   map[int32]*Broker
	client  *simnet.Process
}

// NewSimulated returns a network to which the caller adds the nodes.
func NewSimulated(t *testing.T) *Simulated {
	network := simnet.NewNetwork(time.Millisecond)
	return &Simulated{T: t, Network: network, Nodes: map[int32]*Broker{}, client: network.Start("client")}
}

// NewSimulatedCluster returns three voters that have yet to start.
func NewSimulatedCluster(t *testing.T, settings ...string) *Simulated {
	s := NewSimulated(t)
	for id := range int32(3) {
		s.Add(id+1, append([]string{"controller.quorum.voters", "1@node1:9093,2@node2:9093,3@node3:9093"}, settings...)...)
	}
	return s
}

// Add returns a new node with an empty disk, which has yet to start.
func (s *Simulated) Add(id int32, settings ...string) *Broker {
	machine := s.Network.Start(fmt.Sprint("node", id))
	s.Nodes[id] = &Broker{
		T:       s.T,
		Options: node.Options{Listen: machine.Listen, Dial: machine.Dial, Disk: InMemory(memfs.New(), quorum.NewMemory())},
		Values: SettingsOf(append([]string{
			"node.id", fmt.Sprint(id), "listeners", fmt.Sprintf("PLAINTEXT://node%d:9092,CONTROLLER://node%[1]d:9093", id),
			"controller.listener.names", "CONTROLLER", "offsets.topic.num.partitions", "3", "transaction.state.log.num.partitions", "3",
		}, settings...)...),
	}
	return s.Nodes[id]
}

// Start starts nodes together, and returns when they are all live in each one's metadata.
func (s *Simulated) Start(ids ...int32) {
	s.T.Helper()
	errs := make([]error, len(ids))
	var starts sync.WaitGroup
	for i, id := range ids {
		starts.Go(func() { errs[i] = s.Nodes[id].TryStart() })
	}
	starts.Wait()
	if err := errors.Join(errs...); err != nil {
		s.T.Fatal(err)
	}
	for _, id := range ids {
		Eventually(s.T, "the nodes know one another", func() bool {
			return !slices.ContainsFunc(ids, func(other int32) bool {
				broker := s.Nodes[id].Image().Broker(other)
				return s.Nodes[other].Settings().IsBroker() && (broker == nil || broker.Fenced)
			})
		})
	}
}

// Stop closes nodes one after another.
func (s *Simulated) Stop(ids ...int32) {
	s.T.Helper()
	for _, id := range ids {
		if err := s.Nodes[id].Close(); err != nil {
			s.T.Fatal(err)
		}
	}
}

// DialContext connects a client's machine to an address.
func (s *Simulated) DialContext(ctx context.Context, network, address string) (net.Conn, error) {
	return s.client.Dial(ctx, network, address)
}

// Dial connects to a broker until the test ends.
func (s *Simulated) Dial(id int32) *Wire {
	s.T.Helper()
	socket, err := s.DialContext(s.T.Context(), "tcp", fmt.Sprintf("node%d:9092", id))
	if err != nil {
		s.T.Fatal(err)
	}
	s.T.Cleanup(func() { _ = socket.Close() })
	return &Wire{Conn: socket, T: s.T}
}

// CreateTopic makes a topic with one partition on the given replicas. Each of configs is a key and its value.
func (s *Simulated) CreateTopic(name string, replicas []int32, configs ...string) {
	s.T.Helper()
	topic := kmsg.CreateTopicsRequestTopic{
		Topic: name, NumPartitions: -1, ReplicationFactor: -1,
		ReplicaAssignment: []kmsg.CreateTopicsRequestTopicReplicaAssignment{{Replicas: replicas}},
	}
	for pair := range slices.Chunk(configs, 2) {
		topic.Configs = append(topic.Configs, kmsg.CreateTopicsRequestTopicConfig{Name: pair[0], Value: &pair[1]})
	}
	w := s.Dial(replicas[0])
	defer func() { _ = w.Close() }()
	request := &kmsg.CreateTopicsRequest{Version: 7, TimeoutMillis: 60_000, Topics: []kmsg.CreateTopicsRequestTopic{topic}}
	WantCode(s.T, Ask[*kmsg.CreateTopicsResponse](w, request).Topics[0].ErrorCode, errcode.None)
}

// HasState reports whether a node knows that it leads the first partition of "t" with an ISR.
func (s *Simulated) HasState(leader int32, isr ...int32) bool {
	state := s.Nodes[leader].Image().Topic("t").Partitions[0]
	return state.Leader == leader && slices.Equal(slices.Sorted(slices.Values(state.ISR)), isr)
}

// AwaitState waits until HasState holds, and returns a connection to the leader.
func (s *Simulated) AwaitState(leader int32, isr ...int32) *Wire {
	s.T.Helper()
	Eventually(s.T, fmt.Sprintf("%d leads %v", leader, isr), func() bool { return s.HasState(leader, isr...) })
	return s.Dial(leader)
}

// LimitDownload has a node read from each other broker at a rate, from its next start on.
func (s *Simulated) LimitDownload(id int32, bytesPerSecond int) {
	options := &s.Nodes[id].Options
	dial := options.Dial
	options.Dial = func(ctx context.Context, network, address string) (net.Conn, error) {
		socket, err := dial(ctx, network, address)
		if _, port, _ := net.SplitHostPort(address); err != nil || port != "9092" {
			return socket, err
		}
		return slowConn{socket, bytesPerSecond}, nil
	}
}

type slowConn struct {
	net.Conn
	bytesPerSecond int
}

func (c slowConn) Read(into []byte) (int, error) {
	count, err := c.Conn.Read(into[:min(len(into), c.bytesPerSecond/10)])
	<-time.After(time.Duration(count) * time.Second / time.Duration(c.bytesPerSecond))
	return count, err
}
