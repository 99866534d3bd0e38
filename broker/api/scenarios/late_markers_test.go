package scenarios

import (
	"bytes"
	"context"
	"encoding/binary"
	"net"
	"sync"
	"syscall"
	"testing"

	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/minnow/minnow/broker/node/nodetest"
	"github.com/minnow/minnow/metadata"
	"github.com/minnow/minnow/protocol/errcode"
)

// markerTap keeps a copy of the WriteTxnMarkers requests that a broker sends. While
// it is cut, they fail without reaching the other broker.
type markerTap struct {
	mu     sync.Mutex
	cut    bool
	frames [][]byte
}

type tappedConn struct {
	net.Conn
	tap *markerTap
}

func (c tappedConn) Write(frame []byte) (int, error) {
	c.tap.mu.Lock()
	defer c.tap.mu.Unlock()
	if len(frame) >= 6 && binary.BigEndian.Uint16(frame[4:]) == uint16(kmsg.WriteTxnMarkers) {
		if c.tap.frames = append(c.tap.frames, bytes.Clone(frame)); c.tap.cut {
			return 0, syscall.ETIMEDOUT
		}
	}
	return c.Conn.Write(frame)
}

func (tap *markerTap) setCut(cut bool) {
	tap.mu.Lock()
	defer tap.mu.Unlock()
	tap.cut = cut
}

func (tap *markerTap) sent() [][]byte {
	tap.mu.Lock()
	defer tap.mu.Unlock()
	return tap.frames
}

// markerCluster has its transaction coordinator on broker 1, followed by broker 3.
// Broker 2 leads "t" and __consumer_offsets.
type markerCluster struct {
	*nodetest.Cluster
	tap                 markerTap
	producer            *nodetest.Transactor
	coordinator, leader int32
}

func startMarkerCluster(t *testing.T, replicas []int32) *markerCluster {
	c := &markerCluster{Cluster: nodetest.StartCluster(t, "min.insync.replicas", "1"), coordinator: 1, leader: 2}
	first := c.Brokers[1]
	dial := first.Options.Dial
	first.Options.Dial = func(ctx context.Context, network, address string) (net.Conn, error) {
		socket, err := dial(ctx, network, address)
		if err != nil || address != c.Brokers[2].Addr() {
			return socket, err
		}
		return tappedConn{socket, &c.tap}, nil
	}
	c.Stop(1)
	first.Start()
	c.create(metadata.TransactionsTopic, 1, 3)
	c.create(metadata.OffsetsTopic, replicas...)
	c.create("t", replicas...)
	c.producer = first.NewTransactor(nodetest.ClassicTxn())
	return c
}

func (c *markerCluster) create(topic string, replicas ...int32) {
	request := nodetest.TopicCreation(7, -1, topic)
	request.Topics[0].ReplicationFactor = -1
	request.Topics[0].ReplicaAssignment = []kmsg.CreateTopicsRequestTopicReplicaAssignment{{Replicas: replicas}}
	nodetest.WantCode(c.T, nodetest.Ask[*kmsg.CreateTopicsResponse](c.Brokers[2].Dial(), request).Topics[0].ErrorCode, errcode.None)
}

// write adds a record and an offset to the producer's transaction.
func (c *markerCluster) write(value string, offset int64) {
	p, atLeader := c.producer, c.Brokers[c.leader].Dial()
	p.Wire = c.Brokers[c.coordinator].Dial()
	p.Add(0)
	add := &kmsg.AddOffsetsToTxnRequest{Version: 4, TransactionalID: "x", ProducerID: p.ID, ProducerEpoch: p.Epoch, Group: "g"}
	nodetest.WantCode(c.T, nodetest.Ask[*kmsg.AddOffsetsToTxnResponse](p.Wire, add).ErrorCode, errcode.None)
	p.Wire = atLeader
	request := p.Next(0, value)
	nodetest.Eventually(c.T, "the record is written", func() bool { return p.Try(request) == errcode.None })
	nodetest.Eventually(c.T, "the offset is written", func() bool { return p.TryOffset(offset) == errcode.None })
}

func (c *markerCluster) end(commit bool) {
	c.producer.Wire = c.Brokers[c.coordinator].Dial()
	nodetest.Eventually(c.T, "the transaction is decided", func() bool { return c.producer.End(commit) == errcode.None })
}

func (c *markerCluster) awaitCompletion() {
	nodetest.Eventually(c.T, "the transaction is complete", c.Brokers[c.coordinator].Dial().TransactionIsComplete)
}

// deliver sends old requests to the partitions' leader, once that could act on them.
func (c *markerCluster) deliver(frames [][]byte) {
	w := c.Brokers[c.leader].Dial()
	nodetest.Eventually(c.T, "the leader serves", func() bool {
		offsets := nodetest.Ask[*kmsg.OffsetFetchResponse](w, &kmsg.OffsetFetchRequest{Version: 7, Group: "g"})
		return offsets.ErrorCode == errcode.None && w.Fetch(nodetest.FetchRequest("t", 0))[0].ErrorCode == errcode.None
	})
	for _, frame := range frames {
		late := c.Brokers[c.leader].Dial()
		if _, err := late.Write(frame); err != nil {
			c.T.Fatal(err)
		}
		if _, err := late.Read(make([]byte, 1)); err != nil {
			c.T.Fatal(err)
		}
	}
}

// wantOpen checks that the last record and the offset still wait for their marker.
func (c *markerCluster) wantOpen() {
	w, request := c.Brokers[c.leader].Dial(), nodetest.FetchRequest("t", 0)
	request.IsolationLevel = 1
	if result := w.Fetch(request)[0]; result.LastStableOffset == result.HighWatermark {
		c.T.Error("a late marker has ended the transaction in t")
	}
	if _, code := w.StableOffset(); code != errcode.UnstableOffsetCommit {
		c.T.Error("a late marker has ended the transaction in " + metadata.OffsetsTopic)
	}
}

func TestLateMarkerDoesNotEndTheNextTransaction(t *testing.T) {
	replaceCoordinator := func(c *markerCluster) { c.Stop(1); c.coordinator = 3 }
	for name, test := range map[string]struct {
		replicas []int32
		// These run while the first transaction's markers cannot be sent, and while the second is open.
		whileCut, whileOpen func(*markerCluster)
	}{
		"same leader":                  {replicas: []int32{2}},
		"restarted leader":             {replicas: []int32{2}, whileOpen: func(c *markerCluster) { c.Stop(2); c.Brokers[2].Start() }},
		"new leader":                   {replicas: []int32{2, 3}, whileOpen: func(c *markerCluster) { c.Stop(2); c.leader = 3 }},
		"new coordinator writes it":    {replicas: []int32{2}, whileCut: replaceCoordinator},
		"new coordinator has the next": {replicas: []int32{2}, whileOpen: replaceCoordinator},
	} {
		t.Run(name, func(t *testing.T) {
			c := startMarkerCluster(t, test.replicas)
			c.write("committed", 1)
			c.tap.setCut(true)
			c.end(true)
			nodetest.Eventually(t, "a marker is given up", func() bool { return len(c.tap.sent()) > 0 })
			if test.whileCut != nil {
				test.whileCut(c)
			}
			c.tap.setCut(false)
			c.awaitCompletion()
			old := c.tap.sent()

			c.write("aborted", 2)
			if test.whileOpen != nil {
				test.whileOpen(c)
			}
			c.deliver(old)
			c.wantOpen()
			c.end(false)
			c.awaitCompletion()
			c.Brokers[c.leader].Dial().WantStableOffset(1)
		})
	}
}

func TestLateMarkerDoesNotActOnATopicThatWasCreatedAgain(t *testing.T) {
	c := startMarkerCluster(t, []int32{2})
	c.write("aborted", 1)
	c.end(false)
	c.awaitCompletion()
	old := c.tap.sent()
	deleted := nodetest.Ask[*kmsg.DeleteTopicsResponse](c.Brokers[2].Dial(), nodetest.TopicDeletion(5, "t"))
	nodetest.WantCode(t, deleted.Topics[0].ErrorCode, errcode.None)
	c.create("t", 2)
	c.Brokers[2].Dial().MustProduce("t", 0, "lets the producer go on with its sequence")

	c.write("open", 2)
	c.deliver(old)
	c.wantOpen()
}
