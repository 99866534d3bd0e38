package controlhttp

import (
	"context"
	"net/http"
	"strconv"
	"time"

	"github.com/minnow/minnow/cmd/minnow/internal/web/httpapi"
	"github.com/minnow/minnow/internal/testcluster/control"
	"github.com/minnow/minnow/internal/testcluster/fault"
)

// withBody decodes the request's JSON body for a handler. A route that takes no body
// decodes control.Done, so that any field is refused instead of ignored.
func withBody[Body any](handle func(context.Context, call, Body) (any, error)) handler {
	return func(ctx context.Context, c call) (any, error) {
		var body Body
		if err := httpapi.ReadJSON(c.request, &body); err != nil {
			return nil, err
		}
		return handle(ctx, c, body)
	}
}

func settle(ctx context.Context, c call, wanted control.Settling) (any, error) {
	return control.Done{}, c.WaitSettled(ctx, wanted.Groups)
}

func describe(f *fault.Fault) control.Injection {
	return control.Injection{ID: f.ID, Fault: f.Spec, Hits: f.Hits()}
}

func listFaults(_ context.Context, c call) (any, error) {
	listed := control.Injections{Faults: []control.Injection{}}
	for _, f := range c.Faults() {
		listed.Faults = append(listed.Faults, describe(f))
	}
	return listed, nil
}

func inject(_ context.Context, c call, spec fault.Spec) (any, error) {
	injected, err := c.Inject(spec)
	if err != nil {
		return nil, err
	}
	return describe(injected), nil
}

func clearFaults(_ context.Context, c call, _ control.Done) (any, error) {
	c.ClearFaults()
	return control.Done{}, nil
}

func (c call) namedFault() (*fault.Fault, error) {
	text := c.request.PathValue("fault")
	id, err := strconv.ParseInt(text, 10, 64)
	if err != nil {
		return nil, httpapi.Errorf(http.StatusNotFound, string(control.UnknownFault), "there is no fault %.100q: an id is a number", text)
	}
	return c.Fault(id)
}

func describeFault(_ context.Context, c call) (any, error) {
	f, err := c.namedFault()
	if err != nil {
		return nil, err
	}
	return describe(f), nil
}

func clearFault(_ context.Context, c call) (any, error) {
	f, err := c.namedFault()
	if err != nil {
		return nil, err
	}
	c.ClearFault(f)
	return describe(f), nil
}

func waitHits(ctx context.Context, c call, wanted control.HitCount) (any, error) {
	f, err := c.namedFault()
	if err != nil {
		return nil, err
	}
	if wanted.Hits < 0 {
		return nil, invalidf("hits cannot be %d", wanted.Hits)
	}
	err = c.WaitHits(ctx, f, max(wanted.Hits, 1))
	return describe(f), err
}

func listBrokers(_ context.Context, c call) (any, error) {
	var listed control.BrokerStates
	for _, b := range c.Brokers() {
		state := "stopped"
		if b.Node != nil {
			state = "running"
		} else if b.Starting {
			state = "starting"
		}
		listed.Brokers = append(listed.Brokers, control.BrokerState{ID: b.ID, Address: b.Address, State: state, Isolated: b.Isolated})
	}
	return listed, nil
}

func onBroker(change func(*control.Controls, context.Context, int32) error) handler {
	return withBody(func(ctx context.Context, c call, _ control.Done) (any, error) {
		text := c.request.PathValue("broker")
		id, err := strconv.ParseInt(text, 10, 32)
		if err != nil {
			return nil, httpapi.Errorf(http.StatusNotFound, string(control.UnknownBroker), "there is no broker %.100q: an id is a number", text)
		}
		if err := change(c.Controls, ctx, int32(id)); err != nil {
			return nil, err
		}
		return listBrokers(ctx, c)
	})
}

func moveLeader(ctx context.Context, c call, move control.LeaderMove) (any, error) {
	id, err := c.MoveLeader(ctx, move.Topic, move.Partition, move.Broker)
	return control.Moved{Broker: id}, err
}

func moveCoordinator(ctx context.Context, c call, move control.CoordinatorMove) (any, error) {
	if (move.Group == "") == (move.TransactionalID == "") {
		return nil, invalidf("give either group or transactionalId")
	}
	id, err := c.MoveCoordinator(ctx, control.CoordinatorKey{ID: move.Group + move.TransactionalID, Transactional: move.Group == ""}, move.Broker)
	return control.Moved{Broker: id}, err
}

func rebalance(ctx context.Context, c call, wanted control.Rebalancing) (any, error) {
	return control.Done{}, c.Rebalance(ctx, wanted.Group)
}

func advance(ctx context.Context, c call, wanted control.Advancing) (any, error) {
	if wanted.Millis < 1 || wanted.Millis > control.MaxAdvance.Milliseconds() {
		return nil, invalidf("ms must be from 1 to %d, which is 100 years, not %d", control.MaxAdvance.Milliseconds(), wanted.Millis)
	}
	return control.Done{}, c.Advance(ctx, time.Duration(wanted.Millis)*time.Millisecond)
}

func reset(ctx context.Context, c call, _ control.Done) (any, error) {
	return control.Done{}, c.Reset(ctx, nil)
}
