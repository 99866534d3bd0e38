// Package controlhttp serves the test controls under /api/v1/test. It is separate from
// package control so that minnowtest does not link an HTTP server.
//
// It keeps no state, and its handlers are safe for concurrent use.
package controlhttp

import (
	"context"
	"errors"
	"net/http"
	"strconv"
	"time"

	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/minnow/minnow/cmd/minnow/internal/web/httpapi"
	"github.com/minnow/minnow/internal/testcluster/control"
	"github.com/minnow/minnow/internal/testcluster/localcluster"
)

const (
	prefix         = "/api/v1/test"
	defaultTimeout = 30 * time.Second
	maxTimeout     = 10 * time.Minute
)

// handler serves one route. Its reply is sent as JSON.
type handler func(context.Context, call) (reply any, err error)

// call is one request, with the controls that it acts on.
type call struct {
	*control.Controls
	request *http.Request
}

type route struct {
	method, path string
	handle       handler
}

func routes() []route {
	return []route{
		{"POST", "/settle", withBody(settle)},
		{"GET", "/faults", listFaults},
		{"POST", "/faults", withBody(inject)},
		{"DELETE", "/faults", withBody(clearFaults)},
		{"GET", "/faults/{fault}", describeFault},
		{"DELETE", "/faults/{fault}", clearFault},
		{"POST", "/faults/{fault}/wait", withBody(waitHits)},
		{"GET", "/brokers", listBrokers},
		{"POST", "/brokers/{broker}/stop", onBroker((*control.Controls).Stop)},
		{"POST", "/brokers/{broker}/kill", onBroker((*control.Controls).Kill)},
		{"POST", "/brokers/{broker}/restart", onBroker((*control.Controls).Restart)},
		{"POST", "/brokers/{broker}/isolate", onBroker((*control.Controls).Isolate)},
		{"POST", "/brokers/{broker}/heal", onBroker((*control.Controls).Heal)},
		{"POST", "/move-leader", withBody(moveLeader)},
		{"POST", "/move-coordinator", withBody(moveCoordinator)},
		{"POST", "/rebalance", withBody(rebalance)},
		{"POST", "/advance", withBody(advance)},
		{"POST", "/reset", withBody(reset)},
	}
}

// Routes returns the routes for a cluster that has just started. If the test controls are
// off, every route returns an error that says how to turn them on.
func Routes(cluster *localcluster.Cluster) []httpapi.Route {
	controls, disabled := control.New(cluster)
	var mounted []httpapi.Route
	for _, r := range routes() {
		serve := func(w http.ResponseWriter, request *http.Request) {
			reply, err := any(nil), disabled
			if err == nil {
				reply, err = r.run(call{controls, request})
			}
			if err != nil {
				httpapi.WriteError(w, withStatus(err))
			} else {
				httpapi.WriteJSON(w, http.StatusOK, reply)
			}
		}
		mounted = append(mounted, httpapi.Route{Pattern: r.method + " " + prefix + r.path, Needs: kmsg.ACLOperationAlter, Handler: http.HandlerFunc(serve)})
	}
	return mounted
}

func (r route) run(c call) (any, error) {
	timeout := defaultTimeout
	for name, values := range c.request.URL.Query() {
		if name != "timeoutMs" {
			return nil, invalidf("there is no parameter %.100q: the only one is timeoutMs", name)
		}
		millis, err := strconv.ParseInt(values[0], 10, 64)
		if err != nil || len(values) > 1 || millis < 1 || millis > maxTimeout.Milliseconds() {
			return nil, invalidf("timeoutMs must be one whole number from 1 to %d", maxTimeout.Milliseconds())
		}
		timeout = time.Duration(millis) * time.Millisecond
	}
	ctx, cancel := context.WithTimeout(c.request.Context(), timeout)
	defer cancel()
	return r.handle(ctx, c)
}

func invalidf(format string, arguments ...any) error {
	return httpapi.Errorf(http.StatusBadRequest, string(control.Invalid), format, arguments...)
}

func withStatus(err error) error {
	if errors.Is(err, localcluster.ErrClosed) {
		return httpapi.Errorf(http.StatusServiceUnavailable, "UNAVAILABLE", "the broker is shutting down")
	}
	refusal, ok := errors.AsType[*control.Error](err)
	if !ok {
		return err
	}
	status := http.StatusNotFound
	switch refusal.Reason {
	case control.Disabled:
		status = http.StatusForbidden
	case control.Invalid:
		status = http.StatusBadRequest
	case control.Impossible:
		status = http.StatusConflict
	case control.TimedOut:
		status = http.StatusGatewayTimeout
	}
	return httpapi.Errorf(status, string(refusal.Reason), "%s", refusal.Message)
}
