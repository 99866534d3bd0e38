// Package control implements the test controls: what a test can do to the brokers in a
// process, such as wait for them, break them, age their data and reset them. Package
// minnowtest offers the controls to Go, and controlhttp offers them over HTTP.
//
// A control returns only when clients can see its effect, so tests need no sleeps. Every
// wait ends with its context, and its error then says what it was waiting for.
//
// Controls is safe for concurrent use. Controls that change brokers run one at a time.
package control

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"time"

	"github.com/minnow/minnow/broker/node"
	"github.com/minnow/minnow/broker/replica"
	"github.com/minnow/minnow/internal/platform/backoff"
	"github.com/minnow/minnow/internal/testcluster/localcluster"
	"github.com/minnow/minnow/metadata"
)

// A wait polls at an interval that doubles from minPoll to maxPoll.
const (
	minPoll = 250 * time.Microsecond
	maxPoll = 10 * time.Millisecond
)

// Reason is the class of an Error. Its values are part of the HTTP API.
type Reason string

// The reasons for which a control fails.
const (
	Disabled      Reason = "TEST_CONTROLS_DISABLED"
	Invalid       Reason = "INVALID_REQUEST"
	UnknownTopic  Reason = "UNKNOWN_TOPIC_OR_PARTITION"
	UnknownGroup  Reason = "GROUP_ID_NOT_FOUND"
	UnknownBroker Reason = "UNKNOWN_BROKER"
	UnknownFault  Reason = "UNKNOWN_FAULT"
	// Impossible means that the cluster's current state does not allow the control.
	Impossible Reason = "CONFLICT"
	TimedOut   Reason = "REQUEST_TIMED_OUT"
)

// Error is a failure of a control that retrying would not fix.
type Error struct {
	Reason  Reason
	Message string
}

func (e *Error) Error() string { return e.Message }

func errorf(reason Reason, format string, arguments ...any) error {
	return &Error{reason, fmt.Sprintf(format, arguments...)}
}

// Controls has the test controls of one cluster.
type Controls struct {
	cluster   *localcluster.Cluster
	clusterID string

	// changing is the lock of [Controls.lock], and guards nextProducerID.
	changing chan struct{}
	// nextProducerID is the highest next producer id seen on any broker. A reset continues from it.
	nextProducerID int64
}

// New returns the controls of a cluster that has just started, if it has opted in.
func New(cluster *localcluster.Cluster) (*Controls, error) {
	if cluster.Faults() == nil {
		return nil, errorf(Disabled, "this broker has not opted in to the controls for tests: start it with --ephemeral or --test-controls")
	}
	return &Controls{cluster: cluster, clusterID: cluster.Nodes()[0].Image().ClusterID(), changing: make(chan struct{}, 1)}, nil
}

// lock waits until no other control is changing brokers. It fails if ctx has ended,
// even when the lock is free, so that an abandoned control cannot affect a later test.
func (c *Controls) lock(ctx context.Context) error {
	select {
	case c.changing <- struct{}{}:
		if ctx.Err() == nil {
			return nil
		}
		c.unlock()
		return errorf(TimedOut, "timed out before the control began, so nothing was done")
	case <-ctx.Done():
		return errorf(TimedOut, "timed out behind another control, so nothing was done")
	}
}

func (c *Controls) unlock() { <-c.changing }

// await polls check until it returns nil. An *Error ends the wait at once. Any other error
// says what is not yet true, and the last one is reported if ctx ends.
func await(ctx context.Context, check func() error) error {
	var last error
	delays := backoff.Backoff{Min: minPoll, Max: maxPoll}
	for {
		err := check()
		if _, isFinal := errors.AsType[*Error](err); isFinal || err == nil {
			return err
		}
		// Keep the previous error if the deadline interrupted this check, since it says more.
		if last == nil || ctx.Err() == nil {
			last = err
		}
		if delays.Wait(ctx) != nil {
			return errorf(TimedOut, "timed out: %v", last)
		}
	}
}

// connectedNodes returns the running nodes that are not isolated. If all are isolated, it returns them all.
func (c *Controls) connectedNodes() ([]*node.Node, error) {
	var nodes []*node.Node
	for _, b := range c.cluster.Brokers() {
		if b.Node != nil && !b.Isolated {
			nodes = append(nodes, b.Node)
		}
	}
	if nodes == nil {
		nodes = c.cluster.Nodes()
	}
	if nodes == nil {
		return nil, errorf(Impossible, "no broker is running")
	}
	return nodes, nil
}

// anyNode returns a running node from which to read the cluster's metadata.
func (c *Controls) anyNode() (*node.Node, error) {
	nodes, err := c.connectedNodes()
	if err != nil {
		return nil, err
	}
	return nodes[0], nil
}

func (c *Controls) broker(id int32) (localcluster.Broker, error) {
	brokers := c.cluster.Brokers()
	if index := slices.IndexFunc(brokers, func(b localcluster.Broker) bool { return b.ID == id }); index >= 0 {
		return brokers[index], nil
	}
	if len(brokers) == 1 {
		return localcluster.Broker{}, errorf(UnknownBroker, "there is no broker %d: the only one is %d", id, brokers[0].ID)
	}
	return localcluster.Broker{}, errorf(UnknownBroker, "there is no broker %d: the ids are 1 to %d", id, len(brokers))
}

// topic returns a topic that has all the given partitions.
func (c *Controls) topic(name string, indexes ...int32) (*metadata.Topic, error) {
	n, err := c.anyNode()
	if err != nil {
		return nil, err
	}
	topic := n.Image().Topic(name)
	if topic == nil {
		return nil, errorf(UnknownTopic, "there is no topic %.249q", name)
	}
	for _, index := range indexes {
		if !topic.HasPartition(index) {
			return nil, errorf(UnknownTopic, "the topic %q has no partition %d: its last is %d", name, index, len(topic.Partitions)-1)
		}
	}
	return topic, nil
}

// leaderOf returns a partition's leader and the leader's replica. Its error says why there
// is no leader yet.
func (c *Controls) leaderOf(topic *metadata.Topic, index int32) (*node.Node, *replica.Partition, error) {
	leader, err := c.broker(topic.Partitions[index].Leader)
	if err != nil || leader.Node == nil {
		return nil, nil, fmt.Errorf("%s-%d has no running leader", topic.Name, index)
	}
	partition, err := leader.Node.Replicas().Partition(topic.ID, index)
	if err == nil {
		_, err = partition.LeaderEpoch(replica.AnyEpoch)
	}
	if err != nil {
		return nil, nil, fmt.Errorf("broker %d does not yet lead %s-%d: %w", leader.ID, topic.Name, index, err)
	}
	return leader.Node, partition, nil
}
