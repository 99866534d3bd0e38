package minnowtest

import (
	"context"
	"slices"
	"time"

	"github.com/minnow/minnow/internal/testcluster/fault"
)

// Fault says which of the clients' requests go wrong, and how. A field that is left
// out matches every request. At least one of Error, Delay, Disconnect and LoseAck
// must be set.
type Fault struct {
	// API is a name from Kafka's protocol guide, such as "Produce" or "OffsetCommit".
	// Without one, a fault spares ApiVersions and SASL, so that clients can connect.
	API string
	// Topic matches the requests that name it, and Partitions narrows that. An Error
	// is given for those partitions alone, and the rest of a request is carried out.
	Topic      string
	Partitions []int32
	ClientID   string
	// Broker is the id of the broker that gets the request.
	Broker int
	// Times is how many requests the fault affects. Zero means all, until it is cleared.
	Times int

	// Error is the name of a Kafka error, such as "NOT_ENOUGH_REPLICAS", to answer with
	// in place of carrying the request out. It needs an API.
	Error string
	// Delay holds the request up, for at most an hour, before anything else happens to
	// it. Clearing the fault ends the wait.
	Delay time.Duration
	// Disconnect closes the connection in place of carrying the request out.
	Disconnect bool
	// LoseAck carries the request out, and then closes the connection in place of
	// answering. Together with Error, a Produce is appended and yet answered with that.
	LoseAck bool
}

// Injection is a [Fault] that has been injected.
type Injection struct {
	cluster *Cluster
	fault   *fault.Fault
}

// Inject applies a fault to matching requests from now on. If several faults match, the
// oldest applies, so faults with Times take effect one after another. A topic, broker, API
// or error that does not exist fails the test.
func (c *Cluster) Inject(f Fault) *Injection {
	c.t.Helper()
	spec := fault.Spec{
		API: f.API, Topic: f.Topic, Partitions: slices.Clone(f.Partitions), ClientID: f.ClientID, Broker: optionalID(f.Broker), Times: f.Times,
		Error: f.Error, DelayMillis: f.Delay.Milliseconds(), Disconnect: f.Disconnect, LoseAck: f.LoseAck,
	}
	if f.Delay%time.Millisecond > 0 {
		spec.DelayMillis++
	}
	injection := &Injection{cluster: c}
	c.do("Inject", func(context.Context) (err error) {
		injection.fault, err = c.controls.Inject(spec)
		return err
	})
	return injection
}

// ClearFaults ends every fault.
func (c *Cluster) ClearFaults() { c.controls.ClearFaults() }

// Hits returns how many requests the fault has affected. Check it, or a test may pass
// because its fault never acted.
func (i *Injection) Hits() int { return i.fault.Hits() }

// WaitHits waits until the fault has affected at least n requests.
func (i *Injection) WaitHits(n int) {
	i.cluster.t.Helper()
	i.cluster.do("WaitHits", func(ctx context.Context) error { return i.cluster.controls.WaitHits(ctx, i.fault, n) })
}

// Clear ends the fault, and releases the requests that it is delaying.
func (i *Injection) Clear() { i.cluster.controls.ClearFault(i.fault) }
