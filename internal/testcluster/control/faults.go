package control

import (
	"context"
	"fmt"
	"slices"

	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/minnow/minnow/broker/api"
	"github.com/minnow/minnow/internal/testcluster/fault"
)

// Inject adds a fault, after checking that its broker, topic and API exist.
func (c *Controls) Inject(spec fault.Spec) (*fault.Fault, error) {
	key, err := spec.Key()
	if err != nil {
		return nil, errorf(Invalid, "%v", err)
	}
	if spec.Broker != nil {
		if _, err := c.broker(*spec.Broker); err != nil {
			return nil, err
		}
	}
	// A fault for CreateTopics or Metadata may name a topic that does not exist yet.
	if spec.Topic != "" && key != kmsg.CreateTopics && key != kmsg.Metadata {
		if _, err := c.topic(spec.Topic, spec.Partitions...); err != nil {
			return nil, err
		}
	}
	if key != fault.AnyAPI && !api.Serves(key) {
		return nil, errorf(Invalid, "no fault can match %s, which the broker does not serve", key.Name())
	}
	injected, err := c.cluster.Faults().Add(spec)
	if err != nil {
		return nil, errorf(Invalid, "%v", err)
	}
	return injected, nil
}

// Faults returns the faults that have not been cleared, oldest first.
func (c *Controls) Faults() []*fault.Fault { return c.cluster.Faults().All() }

// Fault returns a fault that has not been cleared.
func (c *Controls) Fault(id int64) (*fault.Fault, error) {
	all := c.Faults()
	if index := slices.IndexFunc(all, func(f *fault.Fault) bool { return f.ID == id }); index >= 0 {
		return all[index], nil
	}
	return nil, errorf(UnknownFault, "there is no fault %d: it was never injected, or has been cleared", id)
}

// WaitHits waits until a fault has matched count requests.
func (c *Controls) WaitHits(ctx context.Context, f *fault.Fault, count int) error {
	if f.Times > 0 && count > f.Times {
		return errorf(Invalid, "the fault acts %d times, so %d requests will never meet it", f.Times, count)
	}
	return await(ctx, func() error {
		if hits := f.Hits(); hits < count {
			return fmt.Errorf("%d of %d requests have met the fault", hits, count)
		}
		return nil
	})
}

// ClearFault removes a fault, if it is still there.
func (c *Controls) ClearFault(cleared *fault.Fault) {
	c.cluster.Faults().Clear(func(f *fault.Fault) bool { return f == cleared })
}

// ClearFaults removes every fault.
func (c *Controls) ClearFaults() { c.cluster.Faults().Clear(func(*fault.Fault) bool { return true }) }
