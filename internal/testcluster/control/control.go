// Package control is what a test can do to the brokers of a process: wait for them,
// break them, age their data and reset them. Package minnowtest offers it to Go, and
// controlhttp to every other language.
//
// A control returns when its effect is there for any client to see, so that no test
// has to sleep. Every wait ends with its context, and then names what was missing.
//
// Controls is safe for concurrent use. Those that change brokers take turns.
package control

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"time"

	"github.com/minnow/minnow/broker/node"
	"github.com/minnow/minnow/broker/replica"
	"github.com/minnow/minnow/internal/testcluster/localcluster"
	"github.com/minnow/minnow/metadata"
)

// A wait looks again after minPoll, and then less and less often.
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
	// Impossible is a control that the cluster's present state rules out.
	Impossible Reason = "CONFLICT"
	TimedOut   Reason = "REQUEST_TIMED_OUT"
)

// Error is a control's refusal.
type Error struct {
	Reason  Reason
	Message string
}

func (e *Error) Error() string { return e.Message }

func refuse(reason Reason, format string, arguments ...any) error {
	return &Error{reason, fmt.Sprintf(format, arguments...)}
}

// Controls are those of one cluster.
type Controls struct {
	cluster   *localcluster.Cluster
	clusterID string

	// changing has an element while a control changes brokers, and guards what follows.
	changing chan struct{}
	// nextProducerID is the highest that any broker has been seen to know.
	nextProducerID int64
}

// New returns the controls of a cluster that has just started, if it has opted in.
func New(cluster *localcluster.Cluster) (*Controls, error) {
	if cluster.Faults() == nil {
		return nil, refuse(Disabled, "this broker has not opted in to the controls for tests: start it with --ephemeral or --test-controls")
	}
	return &Controls{cluster: cluster, clusterID: cluster.Nodes()[0].Image().ClusterID(), changing: make(chan struct{}, 1)}, nil
}

// takeTurn waits for the control before this one. One whose caller has given up does
// not get its turn, or it would strike whichever test runs by then.
func (c *Controls) takeTurn(ctx context.Context) error {
	select {
	case c.changing <- struct{}{}:
		if ctx.Err() == nil {
			return nil
		}
		c.endTurn()
		return refuse(TimedOut, "timed out before the control began, so nothing was done")
	case <-ctx.Done():
		return refuse(TimedOut, "timed out behind another control, so nothing was done")
	}
}

func (c *Controls) endTurn() { <-c.changing }

// await returns once obstacle returns nil. It gives up at once on an *Error, and
// takes any other error for something that may yet pass.
func await(ctx context.Context, obstacle func() error) error {
	var last error
	for pause := minPoll; ; pause = min(2*pause, maxPoll) {
		err := obstacle()
		if _, isFinal := errors.AsType[*Error](err); isFinal || err == nil {
			return err
		}
		// A look that the deadline cut short says less than the one before it.
		if last == nil || ctx.Err() == nil {
			last = err
		}
		select {
		case <-time.After(pause):
		case <-ctx.Done():
			return refuse(TimedOut, "timed out: %v", last)
		}
	}
}

// joined returns the running brokers that are not isolated or, if there are none, those that are.
func (c *Controls) joined() ([]*node.Node, error) {
	var joined []*node.Node
	for _, b := range c.cluster.Brokers() {
		if b.Node != nil && !b.Isolated {
			joined = append(joined, b.Node)
		}
	}
	if joined == nil {
		joined = c.cluster.Nodes()
	}
	if joined == nil {
		return nil, refuse(Impossible, "no broker is running")
	}
	return joined, nil
}

// witness returns a broker whose metadata is the cluster's.
func (c *Controls) witness() (*node.Node, error) {
	nodes, err := c.joined()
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
		return localcluster.Broker{}, refuse(UnknownBroker, "there is no broker %d: the only one is %d", id, brokers[0].ID)
	}
	return localcluster.Broker{}, refuse(UnknownBroker, "there is no broker %d: the ids are 1 to %d", id, len(brokers))
}

// topic returns a topic that has all the given partitions.
func (c *Controls) topic(name string, indexes ...int32) (*metadata.Topic, error) {
	n, err := c.witness()
	if err != nil {
		return nil, err
	}
	topic := n.Image().Topic(name)
	if topic == nil {
		return nil, refuse(UnknownTopic, "there is no topic %.249q", name)
	}
	for _, index := range indexes {
		if index < 0 || int(index) >= len(topic.Partitions) {
			return nil, refuse(UnknownTopic, "the topic %q has no partition %d: its last is %d", name, index, len(topic.Partitions)-1)
		}
	}
	return topic, nil
}

// leading returns a partition's leader and its replica there, or what is in the way.
func (c *Controls) leading(topic *metadata.Topic, index int32) (*node.Node, *replica.Partition, error) {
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
